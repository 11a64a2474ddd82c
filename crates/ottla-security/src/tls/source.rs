//! Where keys and certificates come from.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use ottla_protocol::Failure;

use super::misconfigured;
use super::store::Store;
use crate::{Hidden, read_file};

/// Keys or certificates in any format, which their first bytes tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// The setting that errors name.
    pub setting: &'static str,
    /// Where the bytes are.
    pub location: Location,
    /// Opens a JKS or PKCS12 store.
    pub store_password: Password,
    /// Opens a key. In a JKS store, the store's password stands in for it.
    pub key_password: Password,
}

/// Where a [`Source`] has its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// A file, or a folder of PEM files.
    Path(PathBuf),
    /// In the setting itself.
    Inline(Hidden),
}

/// A password, with the setting that holds it or would hold it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Password {
    pub setting: &'static str,
    pub value: Option<Hidden>,
}

/// A source's bytes at one moment.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Contents {
    pub(super) source: Source,
    pub(super) bytes: Hidden<Vec<u8>>,
}

pub(super) fn read_all(sources: &[Source]) -> Result<Vec<Contents>, Failure> {
    sources.iter().map(Source::read).collect()
}

impl Source {
    fn read(&self) -> Result<Contents, Failure> {
        let bytes = match &self.location {
            Location::Inline(text) => Ok(text.0.clone().into_bytes()),
            Location::Path(_) if self.is_key_given_as_path() => {
                return Err(self.problem("it holds PEM text, where a file's name is expected"));
            }
            Location::Path(path) if path.is_dir() => read_folder(path),
            Location::Path(path) => read_file(path),
        };
        let unreadable = |error| misconfigured(format!("cannot read {self}")).caused_by(error);
        Ok(Contents {
            source: self.clone(),
            bytes: Hidden(bytes.map_err(unreadable)?),
        })
    }

    pub(super) fn problem(&self, what: impl fmt::Display) -> Failure {
        misconfigured(format!("cannot use {self}: {what}"))
    }

    fn is_key_given_as_path(&self) -> bool {
        matches!(&self.location, Location::Path(path) if path.to_string_lossy().contains("-----BEGIN"))
    }
}

impl Contents {
    pub(super) fn open(&self) -> Result<Store, Failure> {
        Store::parse(&self.bytes.0, &self.source).map_err(|what| self.source.problem(what))
    }
}

#[cfg(feature = "key-stores")]
impl Password {
    pub(super) fn text(&self) -> &str {
        self.value.as_ref().map_or("", |value| &value.0)
    }

    /// What to say when it opens nothing.
    pub(super) fn does_not_fit(&self) -> String {
        match self.value {
            Some(_) => format!("{} is wrong, or the data is damaged", self.setting),
            None => format!("it is encrypted; set {}", self.setting),
        }
    }
}

/// Joins the folder's PEM certificates. Such folders also hold other files and dangling links.
fn read_folder(folder: &Path) -> io::Result<Vec<u8>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let files = paths.iter().filter(|path| path.is_file());
    let texts = files.filter_map(|path| String::from_utf8(read_file(path).ok()?).ok());
    let texts =
        texts.filter(|text| text.contains("CERTIFICATE-----") && !text.contains("KEY-----"));
    Ok(texts.collect::<Vec<_>>().join("\n").into_bytes())
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Path(path) if !self.is_key_given_as_path() => {
                write!(f, "{}={}", self.setting, path.display())
            }
            _ => f.write_str(self.setting),
        }
    }
}
