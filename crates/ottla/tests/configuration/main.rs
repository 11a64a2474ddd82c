//! Reading properties, with no cluster.

mod files;
mod names;
mod secrets;

use ottla::{Config, ErrorKind, Result};

/// Reads a file with these bytes.
fn file(bytes: impl AsRef<[u8]>) -> Result<Config> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::from_file(&file)
}

/// The settings alone, without what was ignored or whose names were used.
fn settings(config: &Config) -> String {
    let text = format!("{config:?}");
    text.split_once("hooks:").unwrap().0.to_owned()
}

#[track_caller]
fn assert_same(read: Result<Config>, typed: Config) {
    assert_eq!(settings(&read.unwrap()), settings(&typed));
}

#[track_caller]
fn assert_refused(read: Result<Config>, words: &[&str]) {
    let error = read.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in: {error}");
    }
}

fn ignored(config: &Config) -> Vec<String> {
    let ignored = config.ignored().into_iter();
    ignored.map(|ignored| ignored.name).collect()
}
