//! Places in a partition.

use ottla_protocol::{Failure, Kind, Position};

use crate::Partition;

/// Where to read a partition from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// The group's committed offset, or else as `auto.offset.reset` says.
    Committed,
    /// The first record that is still kept.
    Earliest,
    /// The end: only records that are written from now on.
    Latest,
    /// This offset.
    Offset(i64),
    /// This many offsets before the end, or the earliest if there are fewer.
    BeforeEnd(u64),
    /// The first record at or after this time, in milliseconds since the Unix epoch; or the end, if
    /// none is that recent.
    Time(i64),
}

/// A committed offset, or one to commit: that of the next record to read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offset {
    /// The partition.
    pub partition: Partition,
    /// The offset after the last record that was processed.
    pub offset: i64,
    /// Text of the application's that is stored with it.
    pub metadata: String,
}

/// The offsets between which a partition can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Watermarks {
    /// The first offset that is still kept.
    pub earliest: i64,
    /// The offset after the last one that this consumer's isolation level can read.
    pub latest: i64,
}

/// Where an assigned partition stands, as far as the consumer knows without asking.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The partition.
    pub partition: Partition,
    /// The offset of the next record to deliver, once that is known.
    pub position: Option<i64>,
    /// How many offsets lay between the position and the readable end at the last fetch.
    pub lag: Option<u64>,
    /// Whether it is paused.
    pub is_paused: bool,
}

impl Start {
    pub(super) fn into_internal(self) -> ottla_fetch::Start {
        match self {
            Self::Committed => ottla_fetch::Start::Committed,
            Self::Earliest => ottla_fetch::Start::Earliest,
            Self::Latest => ottla_fetch::Start::Latest,
            Self::Offset(offset) => ottla_fetch::Start::Offset(offset),
            Self::BeforeEnd(distance) => ottla_fetch::Start::BeforeEnd(distance),
            Self::Time(millis) => ottla_fetch::Start::Time(millis),
        }
    }
}

impl Offset {
    /// An offset without metadata.
    pub fn new(partition: Partition, offset: i64) -> Self {
        Self {
            partition,
            offset,
            metadata: String::new(),
        }
    }

    /// Stores `metadata` with the offset.
    #[must_use]
    pub fn metadata(mut self, metadata: impl Into<String>) -> Self {
        self.metadata = metadata.into();
        self
    }

    pub(super) fn position(&self) -> Position {
        Position {
            metadata: self.metadata.clone(),
            ..Position::at(self.offset)
        }
    }
}

/// To brokers and to other clients, a negative offset stands for an end of the log, or for none.
pub(crate) fn not_negative(offset: i64) -> Result<i64, Failure> {
    if offset < 0 {
        let message = format!("an offset cannot be negative, and is {offset}");
        return Err(Failure::new(Kind::Position, message));
    }
    Ok(offset)
}
