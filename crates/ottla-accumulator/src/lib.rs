//! The producer's logic, in two halves.
//!
//! The [`Intake`] is shared with the threads that send: they encode records straight into a
//! partition's open batch, under that partition's lock. The [`Dispatcher`] has one owner, which
//! alone gives out sequence numbers, builds requests and decides on retries. It is a state machine
//! with no socket, clock or task. This crate is internal to ottla, and its API changes freely.

mod dispatch;
mod hash;
mod intake;
mod settings;
mod transaction;

pub use dispatch::{Compressed, CompressionJob, Dispatcher, Output, RequestId};
pub use hash::{crc32, fnv1a, murmur2};
pub use intake::{
    Blocked, Claim, Destination, FailedRecords, FlushMark, Intake, MetadataWait, ProducerMeters,
    Quantity, Receipt, Sticky, TopicLanes, Undelivered, Written,
};
pub use settings::{Compression, Idempotence, Settings};
pub use transaction::{GroupOffsets, TransactionEvent, TransactionReply, TransactionRequest};
