use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    OffsetFetchRequest, TransactionalId, TxnOffsetCommitRequest,
};
use ottla_records::Stamp;
use ottla_testkit::{Cluster, ErrorCode};

use crate::client::{Client, connect, one_partition};
use crate::requests::{
    GROUP, OK, TOPIC, batch, fetch, group_id, produce_batch, text, topic_name, values,
};

/// An id and an epoch.
type Producer = (i64, i16);

const NEW: Producer = (-1, -1);
const TIMEOUT: Duration = Duration::from_secs(2);
const COMMIT: bool = true;
const ABORT: bool = false;

fn id() -> TransactionalId {
    text("copier").into()
}

fn outcome<T>(error_code: i16, value: T) -> Result<T, ErrorCode> {
    if error_code == 0 {
        Ok(value)
    } else {
        Err(ErrorCode(error_code))
    }
}

impl Client {
    async fn init(&mut self, (producer_id, epoch): Producer) -> Result<Producer, ErrorCode> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(id()))
            .with_transaction_timeout_ms(TIMEOUT.as_millis() as i32)
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch);
        let response = self.call(5, &request).await;
        outcome(
            response.error_code,
            (response.producer_id.0, response.producer_epoch),
        )
    }

    async fn add_partition(&mut self, (producer_id, epoch): Producer) -> ErrorCode {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic_name())
            .with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id())
            .with_v3_and_below_producer_id(producer_id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic]);
        let response = self.call(3, &request).await;
        ErrorCode(
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
        )
    }

    async fn write_in(
        &mut self,
        version: i16,
        (producer_id, epoch): Producer,
        sequence: i32,
    ) -> ErrorCode {
        let batch = batch(
            &["a"],
            Stamp {
                producer_id,
                epoch,
                sequence,
            },
            true,
        );
        let request = produce_batch(batch).with_transactional_id(Some(id()));
        ErrorCode(self.write(version, &request).await.error_code)
    }

    async fn commit_in(
        &mut self,
        version: i16,
        (producer_id, epoch): Producer,
        offset: i64,
    ) -> ErrorCode {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic_name())
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(id())
            .with_group_id(group_id())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_topics(vec![topic]);
        ErrorCode(self.call(version, &request).await.topics[0].partitions[0].error_code)
    }

    async fn end(
        &mut self,
        version: i16,
        (producer_id, epoch): Producer,
        committed: bool,
    ) -> Result<Producer, ErrorCode> {
        let request = EndTxnRequest::default()
            .with_transactional_id(id())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_committed(committed);
        let response = self.call(version, &request).await;
        outcome(
            response.error_code,
            (response.producer_id.0, response.producer_epoch),
        )
    }

    async fn stable_offset(&mut self) -> Result<i64, ErrorCode> {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(topic_name())
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(group_id())
            .with_topics(Some(vec![topic]))
            .with_require_stable(true);
        let answer = &self.call(7, &request).await.topics[0].partitions[0];
        outcome(answer.error_code, answer.committed_offset)
    }
}

#[tokio::test(start_paused = true)]
async fn version_1_needs_partitions_added_and_keeps_its_epoch() {
    let (cluster, mut client) = one_partition().await;
    let producer = client.init(NEW).await.unwrap();
    assert_eq!(
        client.end(4, producer, ABORT).await,
        Err(ErrorCode::INVALID_TXN_STATE)
    );
    assert_eq!(
        client.write_in(10, producer, 0).await,
        ErrorCode::INVALID_TXN_STATE
    );
    assert_eq!(
        client.write_in(11, producer, 0).await,
        ErrorCode::TRANSACTION_ABORTABLE
    );
    for (sequence, verdict) in [(0, ABORT), (1, COMMIT)] {
        assert_eq!(client.add_partition(producer).await, OK);
        assert_eq!(client.write_in(11, producer, sequence).await, OK);
        assert!(client.end(4, producer, verdict).await.is_ok());
        assert!(client.end(4, producer, verdict).await.is_ok());
        assert_eq!(
            client.end(4, producer, !verdict).await,
            Err(ErrorCode::INVALID_TXN_STATE)
        );
    }
    assert_eq!(cluster.records(TOPIC)[0].offset, 2);
    assert_eq!(cluster.all_records(TOPIC).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn version_2_bumps_the_epoch_at_every_end() {
    let (cluster, mut client) = one_partition().await;
    let first = client.init(NEW).await.unwrap();
    assert_eq!(
        client.write_in(12, first, 1).await,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
    );
    assert_eq!(client.write_in(12, first, 0).await, OK);
    let second = client.end(5, first, COMMIT).await.unwrap();
    assert_eq!(second, (first.0, 1));
    assert_eq!(client.end(5, first, COMMIT).await, Ok(second));
    assert_eq!(
        client.write_in(12, first, 1).await,
        ErrorCode::INVALID_PRODUCER_EPOCH
    );

    assert_eq!(
        client.end(5, second, COMMIT).await,
        Err(ErrorCode::INVALID_TXN_STATE)
    );
    assert_eq!(client.end(5, second, ABORT).await, Ok((first.0, 2)));
    assert_eq!(values(&cluster), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn committed_readers_stop_at_an_open_transaction_and_hear_of_aborts() {
    let (cluster, mut client) = one_partition().await;
    let producer = client.init(NEW).await.unwrap();
    client.write_in(12, producer, 0).await;
    cluster.seed(TOPIC, 0, ["behind"]);
    let request = fetch(0).with_isolation_level(1);
    let held = client.read(&request).await;
    assert_eq!(
        (
            held.last_stable_offset,
            held.high_watermark,
            held.records.unwrap().len()
        ),
        (0, 2, 0)
    );

    client.end(5, producer, ABORT).await.unwrap();
    let aborted = client.read(&request).await.aborted_transactions.unwrap();
    assert_eq!(
        (aborted[0].producer_id.0, aborted[0].first_offset),
        (producer.0, 0)
    );
    assert_eq!(values(&cluster), ["behind"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_instance_aborts_and_fences_the_first() {
    let (cluster, mut client) = one_partition().await;
    let old = client.init(NEW).await.unwrap();
    client.write_in(12, old, 0).await;
    assert_eq!(
        client.init(NEW).await,
        Err(ErrorCode::CONCURRENT_TRANSACTIONS)
    );
    assert_eq!(client.init(NEW).await, Ok((old.0, 2)));

    assert_eq!(
        client.write_in(12, old, 1).await,
        ErrorCode::INVALID_PRODUCER_EPOCH
    );
    assert_eq!(
        client.end(5, old, COMMIT).await,
        Err(ErrorCode::PRODUCER_FENCED)
    );
    assert_eq!(client.init(old).await, Err(ErrorCode::PRODUCER_FENCED));
    assert!(values(&cluster).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_producer_can_recover_only_under_version_2() {
    for level in [1, 2] {
        let cluster = Cluster::builder().transaction_version(level).in_memory();
        cluster.create_topic(TOPIC, 1);
        let mut client = connect(&cluster, 1).await;
        let producer = client.init(NEW).await.unwrap();
        client.add_partition(producer).await;
        client.write_in(11, producer, 0).await;
        tokio::time::sleep(2 * TIMEOUT).await;

        assert!(cluster.batches(TOPIC, 0)[1].is_marker);
        assert_eq!(
            client.write_in(11, producer, 1).await,
            ErrorCode::INVALID_PRODUCER_EPOCH
        );
        if level == 2 {
            assert_eq!(
                client.end(5, producer, COMMIT).await,
                Err(ErrorCode::INVALID_TXN_STATE)
            );
        }
        assert_eq!(client.init(producer).await.is_ok(), level == 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_epoch_leads_to_a_new_producer_id() {
    let cluster = Cluster::builder()
        .first_producer_epoch(i16::MAX - 1)
        .in_memory();
    cluster.create_topic(TOPIC, 1);
    let mut client = connect(&cluster, 1).await;
    let old = client.init(NEW).await.unwrap();
    client.write_in(12, old, 0).await;
    let new = client.end(5, old, COMMIT).await.unwrap();
    assert!(new.0 != old.0 && new.1 == 0);
    assert_eq!(client.end(5, old, COMMIT).await, Ok(new));
    assert_eq!(values(&cluster), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_retried_epoch_bump_gives_the_same_epoch() {
    let (_cluster, mut client) = one_partition().await;
    let producer = client.init(NEW).await.unwrap();
    assert_eq!(client.init(producer).await, Ok((producer.0, 1)));
    assert_eq!(client.init(producer).await, Ok((producer.0, 1)));
}

#[tokio::test(start_paused = true)]
async fn offsets_are_unstable_until_their_transaction_ends() {
    let (cluster, mut client) = one_partition().await;
    let producer = client.init(NEW).await.unwrap();
    assert_eq!(
        client.commit_in(4, producer, 5).await,
        ErrorCode::TRANSACTION_ABORTABLE
    );
    let add = AddOffsetsToTxnRequest::default()
        .with_transactional_id(id())
        .with_producer_id(producer.0.into())
        .with_group_id(group_id());
    client.call(4, &add).await;
    assert_eq!(client.commit_in(4, producer, 5).await, OK);
    assert_eq!(
        client.stable_offset().await,
        Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)
    );
    client.end(4, producer, ABORT).await.unwrap();
    assert_eq!(client.stable_offset().await, Ok(-1));

    assert_eq!(client.commit_in(5, producer, 6).await, OK);
    client.end(5, producer, COMMIT).await.unwrap();
    cluster.wait_for_commit(GROUP, TOPIC, 0, 6).await;
    assert_eq!(client.stable_offset().await, Ok(6));
}
