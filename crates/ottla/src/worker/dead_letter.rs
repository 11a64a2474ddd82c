//! The record that stands for a failed one in the dead-letter topic.

use super::verdict::chain;
use crate::{BoxError, OwnedRecord, Record};

/// Stored records outlive releases: a change to these headers needs a new version.
const VERSION: &str = "1";
const VERSION_HEADER: &str = "ottla.dead.version";
/// An error may quote its whole record, which would then be too large to write.
const MAX_ERROR_BYTES: usize = 1000;

pub(super) struct DeadLetter<'a> {
    original: &'a OwnedRecord,
    headers: Vec<(&'static str, String)>,
}

impl<'a> DeadLetter<'a> {
    pub(super) fn new(
        original: &'a OwnedRecord,
        group: Option<&str>,
        attempts: u32,
        error: &BoxError,
    ) -> Self {
        let headers = vec![
            (VERSION_HEADER, VERSION.to_owned()),
            ("ottla.dead.topic", original.topic().to_owned()),
            ("ottla.dead.partition", original.partition().to_string()),
            ("ottla.dead.offset", original.offset().to_string()),
            ("ottla.dead.timestamp", original.timestamp().to_string()),
            ("ottla.dead.group", group.unwrap_or_default().to_owned()),
            ("ottla.dead.attempts", attempts.to_string()),
            ("ottla.dead.error", explain(error)),
        ];
        Self { original, headers }
    }

    pub(super) fn is_one(record: &OwnedRecord) -> bool {
        record.header(VERSION_HEADER).is_some()
    }

    /// It has the time of its sending. With the original's, retention might delete it at once.
    pub(super) fn record(&self) -> Record<'_> {
        let original = self.original;
        let mut record = Record::from_parts(original.key(), original.value());
        record = record.headers(original.headers());
        for (name, value) in &self.headers {
            record = record.header(name, value);
        }
        record
    }
}

/// The error's message, and what its sources add to that.
fn explain(error: &BoxError) -> String {
    let mut text = error.to_string();
    for source in chain(error).skip(1).map(ToString::to_string) {
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
    text
}
