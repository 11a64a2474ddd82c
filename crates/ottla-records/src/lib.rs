//! Kafka's record batches (message format 2): an in-place writer and a checking indexer.
//!
//! A batch is a [`Header`] and a body of records, which may be compressed. The two are kept apart,
//! so that a producer can stamp the header again without touching the body. This crate is internal
//! to ottla, and its API changes freely.

mod header;
mod index;
mod varint;
mod write;

pub use header::{HEADER_LEN, Header, Stamp};
pub use index::{Entry, Headers, Indexer};
pub use ottla_compression::Codec;
pub use write::{BodyWriter, NewRecord, RecordHeader};

/// Why a batch cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The batch was written by Kafka 0.10 or older.
    #[error(
        "it is in message format {0}, from before Kafka 0.11, and ottla reads only format 2; \
         seek past it, or copy the topic with a client that still reads it"
    )]
    OldFormat(u8),
    /// The bytes differ from those that the producer wrote.
    #[error("its CRC-32C is {computed:#010x}, and its header says {stated:#010x}")]
    Checksum {
        /// The checksum in the header.
        stated: u32,
        /// The checksum of the bytes.
        computed: u32,
    },
    /// A field contradicts the format.
    #[error("{0}")]
    Malformed(&'static str),
}
