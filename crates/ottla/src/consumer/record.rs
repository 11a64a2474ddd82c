//! One consumed record, borrowed or owned.

use std::fmt;
use std::sync::Arc;

use ottla_fetch::{Claim, Run};
use ottla_protocol::TopicPartition;
use ottla_records::Entry;

use super::View;
use super::shared::Shared;

/// A view of one record of a [`Records`](crate::Records). It has been checked, so nothing here fails.
#[derive(Clone, Copy)]
pub struct RecordRef<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) entry: &'a Entry,
    /// The entries after it in its run.
    pub(super) later: &'a [Entry],
    pub(super) run: &'a Run,
    pub(super) shared: &'a Shared,
}

/// A copy of a record, which keeps no fetched buffer alive. Its clones share its bytes.
#[derive(Clone)]
pub struct OwnedRecord {
    bytes: Arc<[u8]>,
    entry: Entry,
    place: TopicPartition,
    log_append_time: bool,
    max_plain_len: usize,
}

/// A record's header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name. It should be UTF-8, and another producer may have written anything.
    pub name: &'a [u8],
    /// The value, which may be null.
    pub value: Option<&'a [u8]>,
}

/// A record's headers, in the order in which they were added.
#[derive(Debug, Clone)]
pub struct Headers<'a>(ottla_records::Headers<'a>);

impl<'a> RecordRef<'a> {
    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &'a str {
        self.run.place.topic.as_str()
    }

    /// The partition's index.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.run.place.partition
    }

    /// The offset.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.entry.offset
    }

    /// The record's time, in milliseconds since the Unix epoch.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.entry.timestamp
    }

    /// Whether the broker set the time, on a topic with `LogAppendTime`.
    pub fn has_log_append_time(&self) -> bool {
        self.run.log_append_time
    }

    /// The key. A null key is `None`, and differs from an empty one.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.entry.key(self.bytes)
    }

    /// The value, which is `None` in a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.entry.value(self.bytes)
    }

    /// The headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        Headers(self.entry.headers(self.bytes))
    }

    /// The value of the last header with this name, unless that is null.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.view().header(name)
    }

    /// Marks this one record as processed. Records may be marked in any order; what is committed is
    /// each partition's unbroken prefix.
    pub fn done(&self) {
        self.shared.lock().fetcher.finish(&self.claim());
    }

    /// Copies the record.
    #[inline]
    pub fn to_owned(&self) -> OwnedRecord {
        let extent = self.entry.extent();
        OwnedRecord {
            entry: self.entry.rebased(extent.start),
            bytes: self.bytes[extent].into(),
            place: self.run.place.clone(),
            log_append_time: self.run.log_append_time,
            max_plain_len: self.shared.max_plain_len,
        }
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'a> {
        View {
            place: &self.run.place,
            entry: self.entry,
            bytes: self.bytes,
            max_plain_len: self.shared.max_plain_len,
        }
    }

    pub(super) fn claim(&self) -> Claim {
        self.run.claim.narrowed(self.offset(), self.later.first())
    }
}

impl OwnedRecord {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.place.topic.as_str()
    }

    /// The partition's index.
    pub fn partition(&self) -> i32 {
        self.place.partition
    }

    /// The offset.
    pub fn offset(&self) -> i64 {
        self.entry.offset
    }

    /// The record's time, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> i64 {
        self.entry.timestamp
    }

    /// Whether the broker set the time, on a topic with `LogAppendTime`.
    pub fn has_log_append_time(&self) -> bool {
        self.log_append_time
    }

    /// The key. A null key is `None`, and differs from an empty one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.entry.key(&self.bytes)
    }

    /// The value, which is `None` in a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.entry.value(&self.bytes)
    }

    /// The headers.
    pub fn headers(&self) -> Headers<'_> {
        Headers(self.entry.headers(&self.bytes))
    }

    /// The value of the last header with this name, unless that is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.view().header(name)
    }

    /// The size of its key, value and headers.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View {
            place: &self.place,
            entry: &self.entry,
            bytes: &self.bytes,
            max_plain_len: self.max_plain_len,
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        self.0.next().map(|(name, value)| Header { name, value })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// Shows the record's place and not its contents, which may be private.
impl fmt::Debug for RecordRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RecordRef({})", self.view())
    }
}

/// Shows the record's place and not its contents, which may be private.
impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OwnedRecord({})", self.view())
    }
}
