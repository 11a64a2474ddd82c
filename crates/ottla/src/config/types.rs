//! The settings that are a choice among names.

use std::time::Duration;

use ottla_records::Codec;

/// Which replicas must have a record before it counts as written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Acks {
    /// None: `acks=0`. A record counts as written once it is on the socket, and has no offset.
    None,
    /// The leader: `acks=1`. A record is lost if the leader fails before a follower has it.
    Leader,
    /// All that are in sync: `acks=all`.
    All,
}

/// How batches are compressed. Each codec is a feature of the same name, on by default.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// gzip, with levels 0 to 9.
    Gzip,
    /// Snappy.
    Snappy,
    /// LZ4. Levels are accepted, and all give its fast mode.
    Lz4,
    /// Zstandard, with levels up to 22.
    Zstd,
}

impl Compression {
    pub(crate) fn codec(self) -> Codec {
        match self {
            Self::None => Codec::None,
            Self::Gzip => Codec::Gzip,
            Self::Snappy => Codec::Snappy,
            Self::Lz4 => Codec::Lz4,
            Self::Zstd => Codec::Zstd,
        }
    }
}

/// Which records of transactions a consumer sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// Only those that were committed.
    ReadCommitted,
    /// Those of open and aborted transactions too.
    ReadUncommitted,
}

/// Where a consumer goes when nothing is committed, or its position is out of range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetReset {
    /// To the first record that is still kept.
    Earliest,
    /// To the end. A partition that is added while the consumer runs is still read from its start.
    Latest,
    /// To the first record that is no older than this.
    ByDuration(Duration),
    /// Nowhere: both are errors.
    None,
}

/// How the members of a group share out partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// They join in rounds, and one of them assigns. Every broker has it.
    Classic,
    /// The coordinator assigns (KIP-848). It needs Kafka 4.0.
    Consumer,
}

/// What a client does when none of the brokers that it knows answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetadataRecovery {
    /// It asks the bootstrap servers again (KIP-899), and accepts only the same cluster from them.
    Rebootstrap,
    /// It keeps trying those brokers.
    None,
}
