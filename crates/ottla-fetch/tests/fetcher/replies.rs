//! What brokers say about topic "t".

use std::ops::Range;
use std::sync::Arc;

use ottla_protocol::messages::FetchResponse;
use ottla_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use ottla_protocol::{
    Broker, BrokerId, Failure, Kind, Leader, Metadata, TopicMetadata, TopicName, TopicPartition,
    Uuid,
};
use ottla_records::{BodyWriter, Codec, Header, NewRecord};

/// The leaders' epoch at the start of a test.
pub(crate) const EPOCH: i32 = 5;

pub(crate) fn topic() -> TopicName {
    TopicName::new("t")
}

pub(crate) fn place(partition: i32) -> TopicPartition {
    TopicPartition::new(topic(), partition)
}

/// Brokers 0 to 2, and a partition for each of `leaders`.
pub(crate) fn metadata(leaders: &[BrokerId], epoch: i32) -> Metadata {
    let leader = |id: &BrokerId| Leader::from_wire(*id, epoch);
    let known = TopicMetadata {
        id: Uuid::max(),
        leaders: leaders.iter().map(leader).collect(),
        ..TopicMetadata::default()
    };
    let broker = |id| (id, Broker::from_wire("kafka", 9092 + id, None).unwrap());
    Metadata {
        brokers: [0, 1, 2].map(broker).into(),
        topics: [(topic(), Arc::new(known))].into(),
        ..Metadata::default()
    }
}

pub(crate) fn topic_in(metadata: &mut Metadata) -> &mut TopicMetadata {
    Arc::make_mut(metadata.topics.get_mut(&topic()).unwrap())
}

pub(crate) fn broken_socket() -> Failure {
    Failure::new(Kind::Network, "connection reset").unanswered()
}

pub(crate) fn fetched(partitions: impl Into<Vec<PartitionData>>) -> FetchResponse {
    let topic = FetchableTopicResponse::default()
        .with_topic(topic().to_wire())
        .with_partitions(partitions.into());
    FetchResponse::default().with_responses(vec![topic])
}

pub(crate) fn data(partition: i32, batches: &[Vec<u8>]) -> PartitionData {
    PartitionData::default()
        .with_partition_index(partition)
        .with_records(Some(batches.concat().into()))
}

pub(crate) fn batch(offsets: Range<i64>) -> Vec<u8> {
    batch_in(offsets, EPOCH)
}

pub(crate) fn batch_in(offsets: Range<i64>, epoch: i32) -> Vec<u8> {
    batch_of(offsets, b"", |header| header.leader_epoch = epoch)
}

/// Each record has `size` bytes.
pub(crate) fn sized(offsets: Range<i64>, size: usize, codec: Codec) -> Vec<u8> {
    batch_of(offsets, &vec![0; size], |header| header.codec = codec)
}

pub(crate) fn batch_of(offsets: Range<i64>, key: &[u8], change: impl Fn(&mut Header)) -> Vec<u8> {
    let (mut writer, mut body) = (BodyWriter::default(), Vec::new());
    for _ in offsets.clone() {
        writer.append(&mut body, &NewRecord::new(0, Some(key), None, &[]));
    }
    let mut header = writer.header();
    header.base_offset = offsets.start;
    header.leader_epoch = EPOCH;
    change(&mut header);
    if header.codec != Codec::None {
        let plain = std::mem::take(&mut body);
        header.codec.compress(None, &plain, &mut body).unwrap();
    }
    [&header.encode(&body)[..], &body].concat()
}
