//! What the dispatcher asks of its driver.

use std::collections::BTreeSet;
use std::sync::Arc;

use ottla_protocol::messages::InitProducerIdRequest;
use ottla_protocol::{Broker, BrokerId, Leader, Produce, TopicName, TopicPartition};

#[cfg(doc)]
use crate::Dispatcher;
use crate::{CompressionJob, TopicLanes, TransactionEvent, TransactionRequest};

/// Tells one Produce request from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

/// What the dispatcher needs done.
#[derive(Debug)]
pub enum Output {
    /// Send this on the open connection to the broker, and answer with [`Dispatcher::on_produced`].
    Produce(BrokerId, RequestId, Produce),
    /// Connect to the broker, and answer with [`Dispatcher::on_connected`].
    Connect(BrokerId),
    /// Run this away from the dispatcher, and answer with [`Dispatcher::on_compressed`].
    Compress(CompressionJob),
    /// Send this to any broker, and answer with [`Dispatcher::on_producer_id`].
    InitProducerId(InitProducerIdRequest),
    /// Send this to its coordinator, and answer with [`Dispatcher::on_transaction_reply`].
    Coordinate(TransactionRequest),
    /// Read the topic's `min.insync.replicas`, and answer with [`Dispatcher::on_min_insync_replicas`].
    ReadMinInsyncReplicas(TopicName),
    /// Keep metadata for these topics too. Ask for it, and answer with [`Dispatcher::on_looked_up`].
    LookUp(Vec<Arc<TopicLanes>>),
    /// Keep metadata for only these topics from now on.
    Watch(BTreeSet<TopicName>),
    /// Let the broker create these topics, and no others.
    Create(BTreeSet<TopicName>),
    /// Pass on the new leader that a refusing broker named, and where that is.
    Hint(TopicPartition, Leader, Option<Broker>),
    /// Refresh the metadata.
    Refresh,
    /// Tell the application.
    Transaction(TransactionEvent),
}
