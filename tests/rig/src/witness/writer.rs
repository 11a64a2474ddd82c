//! Writing records, inside a transaction or not.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{NewRecord, Witness};

/// How batches are compressed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Codec {
    /// Not at all.
    None,
    /// With gzip.
    Gzip,
    /// With snappy, in xerial's framing.
    Snappy,
    /// With lz4.
    Lz4,
    /// With zstd.
    Zstd,
}

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Its name as a value of `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

/// Where a record was written.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
pub struct Position {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

/// Writes to one topic with Java's producer, which is idempotent unless it is told otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Writer {
    witness: Witness,
    topic: String,
    settings: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Write<'a> {
    topic: &'a str,
    settings: &'a BTreeMap<String, String>,
    records: &'a [NewRecord],
}

impl Witness {
    /// A writer to this topic.
    pub fn writer(&self, topic: &str) -> Writer {
        Writer {
            witness: self.clone(),
            topic: topic.to_owned(),
            settings: BTreeMap::new(),
        }
    }
}

impl Writer {
    /// Chooses the codec.
    pub fn codec(self, codec: Codec) -> Self {
        self.setting("compression.type", codec.name())
    }

    /// Sets a property of Java's producer, such as `batch.size`.
    pub fn setting(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    /// Writes the records in order, and returns where each one went.
    pub fn write(&self, records: &[NewRecord]) -> Result<Vec<Position>> {
        self.witness.call("write", self.arguments(records))
    }

    /// Writes the records inside a new transaction, and leaves it open.
    pub fn begin(&self, records: &[NewRecord]) -> Result<Transaction> {
        Ok(Transaction {
            id: Some(self.witness.call("begin", self.arguments(records))?),
            witness: self.witness.clone(),
        })
    }

    fn arguments<'a>(&'a self, records: &'a [NewRecord]) -> Write<'a> {
        Write {
            topic: &self.topic,
            settings: &self.settings,
            records,
        }
    }
}

/// An open transaction. Dropping it is like a crash of its producer: the transaction stays open
/// until `transaction.timeout.ms` has passed, which is ten minutes unless it was set.
#[derive(Debug)]
#[must_use = "the transaction stays open unless it is committed or aborted"]
pub struct Transaction {
    witness: Witness,
    id: Option<String>,
}

impl Transaction {
    /// Commits it, and waits for its markers.
    pub fn commit(mut self) -> Result<()> {
        self.end("commit")
    }

    /// Aborts it, and waits for its markers.
    pub fn abort(mut self) -> Result<()> {
        self.end("abort")
    }

    fn end(&mut self, command: &str) -> Result<()> {
        match self.id.take() {
            Some(id) => self.witness.call(command, json!({ "transaction": id })),
            None => Ok(()),
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // A producer left running would keep dialling ports that another test may get next.
        self.end("abandon").ok();
    }
}
