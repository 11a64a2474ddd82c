//! Routing and retries, written once, so that each operation only makes a request and reads a reply.

mod job;
mod key;
mod refusals;
mod routes;
mod run;
mod session;

pub(super) use self::job::{Job, entries};
pub(super) use self::key::{
    Key, broker_ids, by_partition, names, partition, text, topic_names, wire_brokers,
};
pub(super) use self::refusals::{accepted, invalid, left_out, refusal};
pub(super) use self::routes::{Route, metadata_request};
pub(super) use self::run::Asked;
pub(super) use self::session::Session;

/// What became of one item, before its error is told which call it belongs to.
pub(super) type Answer<V> = Result<V, ottla_protocol::Failure>;
