//! Records, and reading them.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Witness;

/// A record as it is in the log.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
pub struct Record {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Its key.
    #[serde(with = "nullable_base64")]
    pub key: Option<Vec<u8>>,
    /// Its value, which a tombstone lacks.
    #[serde(with = "nullable_base64")]
    pub value: Option<Vec<u8>>,
    /// Its headers in order, repeats included.
    pub headers: Vec<Header>,
}

/// One header of a record.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Header {
    /// Its name.
    pub key: String,
    /// Its value, which may be null.
    #[serde(with = "nullable_base64")]
    pub value: Option<Vec<u8>>,
}

/// A record for a [`Writer`](crate::Writer). The default is a tombstone without a key.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize)]
#[must_use]
pub struct NewRecord {
    /// Its partition, unless Java's partitioner is to choose.
    pub partition: Option<i32>,
    /// Milliseconds since the Unix epoch, unless it is to be the time of writing.
    pub timestamp: Option<i64>,
    /// Its key.
    #[serde(with = "nullable_base64")]
    pub key: Option<Vec<u8>>,
    /// Its value.
    #[serde(with = "nullable_base64")]
    pub value: Option<Vec<u8>>,
    /// Its headers in order.
    pub headers: Vec<Header>,
}

impl NewRecord {
    /// A record with this value and nothing else.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    /// Sets the key.
    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Adds a header.
    pub fn header(mut self, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push(Header {
            key: key.to_owned(),
            value: Some(value.into()),
        });
        self
    }

    /// Sets the partition.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the timestamp.
    pub fn timestamp(mut self, milliseconds: i64) -> Self {
        self.timestamp = Some(milliseconds);
        self
    }
}

/// Which transactional records a read sees.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// No aborted record, and nothing from the first open transaction on. A transaction is open
    /// until its markers are written, which is a moment after its producer's commit returns.
    ReadCommitted,
    /// All of them.
    ReadUncommitted,
}

impl Witness {
    /// Reads a topic from its start to its present end, ordered by partition and offset.
    pub fn read(&self, topic: &str, isolation: Isolation) -> Result<Vec<Record>> {
        self.call("read", json!({ "topic": topic, "isolation": isolation }))
    }
}

mod nullable_base64 {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        bytes: &Option<Vec<u8>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let text = bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes));
        text.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<&str>::deserialize(deserializer)?;
        let bytes = text.map(|text| BASE64_STANDARD.decode(text));
        bytes.transpose().map_err(D::Error::custom)
    }
}
