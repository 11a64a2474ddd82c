//! What the embedded cluster and Java's client read, in one form.

/// A record as another client reads it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stored {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Stored {
    /// The value as text. A null is empty.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

impl From<ottla_testkit::StoredRecord> for Stored {
    fn from(record: ottla_testkit::StoredRecord) -> Self {
        Self {
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key,
            value: record.value,
            headers: record.headers,
        }
    }
}

impl From<ottla_rig::Record> for Stored {
    fn from(record: ottla_rig::Record) -> Self {
        let headers = record.headers.into_iter();
        Self {
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key,
            value: record.value,
            headers: headers
                .map(|header| (header.key.into_bytes(), header.value))
                .collect(),
        }
    }
}
