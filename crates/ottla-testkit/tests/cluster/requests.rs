//! The requests that several files send, all for partition 0 of one topic.

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{
    FetchRequest, GroupId, MetadataRequest, OffsetCommitRequest, ProduceRequest, TopicName,
};
use kafka_protocol::protocol::StrBytes;
use ottla_records::{BodyWriter, Header, NewRecord, Stamp};
use ottla_testkit::{Cluster, ErrorCode, StoredRecord};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::client::Client;

pub(crate) const TOPIC: &str = "orders";
pub(crate) const GROUP: &str = "billing";
pub(crate) const OK: ErrorCode = ErrorCode(0);

pub(crate) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn topic_name() -> TopicName {
    text(TOPIC).into()
}

pub(crate) fn group_id() -> GroupId {
    text(GROUP).into()
}

pub(crate) fn values(cluster: &Cluster) -> Vec<String> {
    cluster
        .records(TOPIC)
        .iter()
        .map(StoredRecord::value_text)
        .collect()
}

pub(crate) fn batch(values: &[&str], stamp: Stamp, transactional: bool) -> Bytes {
    let mut writer = BodyWriter::default();
    let mut body = Vec::new();
    for value in values {
        writer.append(
            &mut body,
            &NewRecord::new(1, None, Some(value.as_bytes()), &[]),
        );
    }
    let header = Header {
        stamp,
        transactional,
        ..writer.header()
    };
    [&header.encode(&body)[..], &body].concat().into()
}

pub(crate) fn produce_batch(batch: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(batch));
    let topic = TopicProduceData::default()
        .with_name(topic_name())
        .with_partition_data(vec![partition]);
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(5_000)
        .with_topic_data(vec![topic])
}

pub(crate) fn produce(values: &[&str]) -> ProduceRequest {
    produce_batch(batch(values, Stamp::NONE, false))
}

pub(crate) fn fetch(offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default()
        .with_topic(topic_name())
        .with_partitions(vec![partition]);
    FetchRequest::default()
        .with_min_bytes(1)
        .with_max_wait_ms(500)
        .with_topics(vec![topic])
}

pub(crate) fn metadata() -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(topic_name()));
    MetadataRequest::default().with_topics(Some(vec![topic]))
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    pub(crate) async fn write(
        &mut self,
        version: i16,
        request: &ProduceRequest,
    ) -> PartitionProduceResponse {
        self.call(version, request).await.responses[0].partition_responses[0].clone()
    }

    pub(crate) async fn write_error(&mut self, request: &ProduceRequest) -> ErrorCode {
        ErrorCode(self.write(11, request).await.error_code)
    }

    pub(crate) async fn read(&mut self, request: &FetchRequest) -> PartitionData {
        self.call(12, request).await.responses[0].partitions[0].clone()
    }

    pub(crate) async fn commit(&mut self, member_id: &str, epoch: i32, offset: i64) -> ErrorCode {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(topic_name())
            .with_partitions(vec![partition]);
        let request = OffsetCommitRequest::default()
            .with_group_id(group_id())
            .with_member_id(text(member_id))
            .with_generation_id_or_member_epoch(epoch)
            .with_topics(vec![topic]);
        ErrorCode(self.call(9, &request).await.topics[0].partitions[0].error_code)
    }
}
