//! Where properties come from: files, pairs and the environment.

use std::ffi::OsString;
use std::path::Path;

use super::apply::Strictness;
use super::entry::{Entry, Place};
use super::file;
use crate::{Config, Error, Result};

impl Config {
    /// Reads a properties file of Java's client or of librdkafka. One file serves every producer and
    /// consumer of the client.
    ///
    /// The syntax is Java's, so a backslash is written `\\`. The text is UTF-8, or UTF-16 with a
    /// byte-order mark. What has no effect here is listed by [`Config::ignored`].
    ///
    /// # Errors
    ///
    /// A bad value, a misspelt name, two aliases that disagree, or a property that asks for what
    /// ottla cannot do. The message names the line, and never quotes a secret.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::new().load(path)
    }

    /// Takes names and values as [`Config::from_file`] takes a file's.
    ///
    /// ```
    /// let config = ottla::Config::from_pairs([
    ///     ("bootstrap.servers", "localhost:9092"),
    ///     ("schema.registry.url", "http://localhost:8081"),
    /// ])?;
    /// assert_eq!(config.ignored()[0].name, "schema.registry.url");
    /// # Ok::<(), ottla::Error>(())
    /// ```
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        Self::new().load_pairs(pairs)
    }

    /// Takes the environment variables that start with `prefix` and an underscore, as
    /// [`Config::from_file`] takes a file's properties. With `KAFKA`, `KAFKA_BOOTSTRAP_SERVERS` sets
    /// `bootstrap.servers`.
    pub fn from_env(prefix: &str) -> Result<Self> {
        Self::new().load_env(prefix)
    }

    /// Adds a file's properties, which override what was set before.
    pub fn load(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let lines = file::read(path)?.into_iter();
        self.with(
            lines.map(|line| Entry::new(&line.name, &line.value, Place::Line(path, line.number))),
        )
    }

    /// Adds names and values, which override what was set before.
    pub fn load_pairs(
        self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        let pairs = pairs.into_iter();
        self.with(pairs.map(|(name, value)| Entry::new(name.as_ref(), value.as_ref(), Place::Code)))
    }

    /// Adds environment variables, which override what was set before.
    pub fn load_env(self, prefix: &str) -> Result<Self> {
        self.with(variables(prefix, std::env::vars_os())?)
    }

    fn with<'a>(mut self, entries: impl IntoIterator<Item = Entry<'a>>) -> Result<Self> {
        self.apply(entries, Strictness::Shared)?;
        Ok(self)
    }
}

fn variables(
    prefix: &str,
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Vec<Entry<'static>>> {
    let prefix = match prefix.trim_end_matches('_') {
        "" => {
            return Err(Error::config(
                "the environment's prefix is empty; give one such as KAFKA",
            ));
        }
        stem => format!("{stem}_"),
    };
    let mut entries = Vec::new();
    for (variable, value) in environment {
        let variable = variable.to_string_lossy();
        let Some(name) = variable.strip_prefix(&prefix) else {
            continue;
        };
        let not_text = || Error::config(format!("{variable} is not UTF-8"));
        entries.push(Entry::new(
            &name.to_lowercase().replace('_', "."),
            value.to_str().ok_or_else(not_text)?,
            Place::Variable(variable.to_string()),
        ));
    }
    Ok(entries)
}
