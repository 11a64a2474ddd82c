//! Records and batches, as a test writes and reads them.

use ottla::Compression;

/// A record to put into a log without a client. Text and bytes convert into one with that value.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[must_use]
pub struct SeedRecord {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub(crate) timestamp: Option<i64>,
}

impl SeedRecord {
    /// A record with this value and no key.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self {
            value: Some(value.as_ref().to_vec()),
            ..Self::default()
        }
    }

    /// A record with this key and a null value.
    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self::default().key(key)
    }

    /// Sets the key.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().to_vec());
        self
    }

    /// Adds a header. Names may repeat.
    pub fn header(mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.headers
            .push((name.as_ref().to_vec(), Some(value.as_ref().to_vec())));
        self
    }

    /// Adds a header whose value is null.
    pub fn null_header(mut self, name: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.as_ref().to_vec(), None));
        self
    }

    /// Sets the time, in milliseconds since the Unix epoch. The default is the cluster's clock.
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }
}

impl<T: AsRef<[u8]>> From<T> for SeedRecord {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// A record in a log.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// The partition's index.
    pub partition: i32,
    /// The offset.
    pub offset: i64,
    /// The time, in milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The key, unless it is null.
    pub key: Option<Vec<u8>>,
    /// The value, unless it is null.
    pub value: Option<Vec<u8>>,
    /// The headers' names and values, in order.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl StoredRecord {
    /// The value as text, for assertions. A null is empty, and invalid UTF-8 is replaced.
    pub fn value_text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

/// The header of a batch in a log.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct StoredBatch {
    /// The offset of the first record ever in the batch.
    pub base_offset: i64,
    /// The offset at which the next batch starts.
    pub end_offset: i64,
    /// How many records the batch holds.
    pub records: usize,
    /// The batch's size in bytes, with its header.
    pub size: usize,
    /// How the batch is compressed.
    pub compression: Compression,
    /// The producer's id, or -1 without idempotence.
    pub producer_id: i64,
    /// The producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The sequence number of the first record, or -1.
    pub base_sequence: i32,
    /// The epoch of the leader that appended the batch.
    pub leader_epoch: i32,
    /// Whether the batch belongs to a transaction.
    pub is_transactional: bool,
    /// Whether the batch is the marker that ends a transaction.
    pub is_marker: bool,
}
