//! The requests of a transaction, in the versions that its protocol allows.

use std::collections::BTreeSet;
use std::time::Duration;

use ottla_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ottla_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ottla_protocol::messages::*;
use ottla_protocol::{
    CoordinatorApi, Produce, StrBytes, TopicPartition, Versioned, by_topic, millis, offset_fetch,
};
use ottla_records::Stamp;

/// From these versions on, a request tells the broker that the client follows KIP-890.
const PRODUCE_V2: i16 = 12;
const END_TXN_V2: i16 = 5;
const TXN_OFFSET_COMMIT_V2: i16 = 5;
/// The first version that names the group's member (KIP-447).
const TXN_OFFSET_COMMIT_WITH_MEMBER: i16 = 3;
/// The first version that names the current epoch. An older one would take the transactional id back
/// from a newer instance.
const INIT_WITH_EPOCH: i16 = 3;

/// Offsets that a transaction commits for a group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupOffsets {
    /// The group.
    pub group_id: String,
    /// The member's id, instance id and generation, unless its partitions were assigned by hand.
    pub member: Option<(StrBytes, Option<StrBytes>, i32)>,
    /// Each partition, in order, with the next offset to read and the leader epoch before it.
    pub offsets: Vec<(TopicPartition, i64, i32)>,
    /// Where the records start in each partition that went on from the group's offset with no
    /// membership to fence it.
    pub unfenced_starts: Vec<(TopicPartition, i64)>,
}

/// A request for the transaction's coordinator, or for a group's.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum TransactionRequest {
    Init(Versioned<InitProducerIdRequest>),
    AddPartitions(Versioned<AddPartitionsToTxnRequest>),
    ReadOffsets(Versioned<OffsetFetchRequest>),
    AddOffsets(Versioned<AddOffsetsToTxnRequest>),
    CommitOffsets(Versioned<TxnOffsetCommitRequest>),
    End(Versioned<EndTxnRequest>),
}

/// The reply to a [`TransactionRequest`].
#[derive(Debug)]
#[allow(missing_docs)]
pub enum TransactionReply {
    /// With whether the coordinator's cluster has turned on KIP-890's protocol.
    Init(InitProducerIdResponse, bool),
    AddPartitions(AddPartitionsToTxnResponse),
    ReadOffsets(OffsetFetchResponse),
    AddOffsets(AddOffsetsToTxnResponse),
    CommitOffsets(TxnOffsetCommitResponse),
    End(EndTxnResponse),
}

/// Who the producer is to its coordinator.
#[derive(Debug)]
pub(super) struct Signature {
    pub(super) id: StrBytes,
    pub(super) timeout: Duration,
    /// With a sequence of 0.
    pub(super) stamp: Stamp,
    /// Whether transactions follow KIP-890, where the broker enrols partitions by itself and every
    /// transaction has its own epoch.
    pub(super) is_v2: bool,
}

impl TransactionRequest {
    /// The group whose coordinator it is for, unless it is for the transaction's.
    pub fn group_id(&self) -> Option<&str> {
        match self {
            Self::ReadOffsets(read) => Some(read.request.groups.first()?.group_id.as_str()),
            Self::CommitOffsets(commit) => Some(commit.request.group_id.as_str()),
            _ => None,
        }
    }
}

impl Signature {
    pub(super) fn init(&self) -> TransactionRequest {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone().into()))
            .with_transaction_timeout_ms(millis(self.timeout))
            .with_producer_id(self.stamp.producer_id.into())
            .with_producer_epoch(self.stamp.epoch);
        let oldest = if self.stamp == Stamp::NONE {
            0
        } else {
            INIT_WITH_EPOCH
        };
        TransactionRequest::Init(Versioned::from(request).at_least(oldest))
    }

    pub(super) fn add_partitions(&self, places: &BTreeSet<TopicPartition>) -> TransactionRequest {
        let topics = by_topic(places.iter().map(|place| (&place.topic, place.partition)));
        let topics = topics.into_iter().map(|(name, partitions)| {
            AddPartitionsToTxnTopic::default()
                .with_name(name.to_wire())
                .with_partitions(partitions)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone().into())
            .with_v3_and_below_producer_id(self.stamp.producer_id.into())
            .with_v3_and_below_producer_epoch(self.stamp.epoch)
            .with_v3_and_below_topics(topics.collect());
        TransactionRequest::AddPartitions(request.into())
    }

    pub(super) fn add_offsets(&self, group_id: &str) -> TransactionRequest {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone().into())
            .with_producer_id(self.stamp.producer_id.into())
            .with_producer_epoch(self.stamp.epoch)
            .with_group_id(StrBytes::from_string(group_id.to_owned()).into());
        TransactionRequest::AddOffsets(request.into())
    }

    pub(super) fn commit_offsets(&self, group: &GroupOffsets) -> TransactionRequest {
        let partitions = group.offsets.iter().map(|(place, offset, leader_epoch)| {
            let partition = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(place.partition)
                .with_committed_offset(*offset)
                .with_committed_leader_epoch(*leader_epoch);
            (&place.topic, partition)
        });
        let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
            TxnOffsetCommitRequestTopic::default()
                .with_name(name.to_wire())
                .with_partitions(partitions)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone().into())
            .with_producer_id(self.stamp.producer_id.into())
            .with_producer_epoch(self.stamp.epoch)
            .with_group_id(StrBytes::from_string(group.group_id.clone()).into())
            .with_topics(topics.collect());

        let mut request = self.in_protocol(request, TXN_OFFSET_COMMIT_V2);
        if let Some((member_id, instance_id, generation)) = group.member.clone() {
            request.request.member_id = member_id;
            request.request.group_instance_id = instance_id;
            request.request.generation_id_or_member_epoch = generation;
            request = request.at_least(TXN_OFFSET_COMMIT_WITH_MEMBER);
        }
        TransactionRequest::CommitOffsets(request)
    }

    pub(super) fn end(&self, commit: bool) -> TransactionRequest {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone().into())
            .with_producer_id(self.stamp.producer_id.into())
            .with_producer_epoch(self.stamp.epoch)
            .with_committed(commit);
        TransactionRequest::End(self.in_protocol(request, END_TXN_V2))
    }

    pub(super) fn enclose(&self, request: &mut Produce) {
        request.transactional_id = Some(self.id.clone());
        request.versions = match self.is_v2 {
            true => PRODUCE_V2..=*request.versions.end(),
            false => *request.versions.start()..=PRODUCE_V2 - 1,
        };
    }

    fn in_protocol<R: CoordinatorApi>(&self, request: R, first_v2: i16) -> Versioned<R> {
        match self.is_v2 {
            true => Versioned::from(request).at_least(first_v2),
            false => Versioned::from(request).at_most(first_v2 - 1),
        }
    }
}

pub(super) fn read_offsets(group_id: &str, starts: &[(TopicPartition, i64)]) -> TransactionRequest {
    let places: Vec<_> = starts.iter().map(|(place, _)| place.clone()).collect();
    TransactionRequest::ReadOffsets(offset_fetch(group_id, &places).into())
}
