use kafka_protocol::messages::ProduceRequest;
use ottla_records::Stamp;
use ottla_testkit::{Cluster, ErrorCode};

use crate::client::{connect, one_partition};
use crate::requests::{OK, TOPIC, batch, metadata, produce, produce_batch, values};

fn idempotent(epoch: i16, sequence: i32, values: &[&str]) -> ProduceRequest {
    produce_batch(batch(
        values,
        Stamp {
            producer_id: 7,
            epoch,
            sequence,
        },
        false,
    ))
}

#[tokio::test(start_paused = true)]
async fn every_version_writes() {
    let (cluster, mut client) = one_partition().await;
    let mut request = produce(&["a"]);
    request.topic_data[0].topic_id = client.call(13, &metadata()).await.topics[0].topic_id;
    for version in 3..=13 {
        assert_eq!(
            client.write(version, &request).await.base_offset,
            i64::from(version - 3)
        );
    }
    assert_eq!(cluster.wait_for_records(TOPIC, 11).await.len(), 11);

    cluster.delete_topic(TOPIC);
    cluster.create_topic(TOPIC, 1);
    assert_eq!(
        client.write(13, &request).await.error_code,
        ErrorCode::UNKNOWN_TOPIC_ID.0
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_last_five_batches_are_known_as_duplicates() {
    let (cluster, mut client) = one_partition().await;
    for sequence in 0..6 {
        assert_eq!(
            client.write_error(&idempotent(0, sequence, &["a"])).await,
            OK
        );
    }
    assert_eq!(
        client
            .write(11, &idempotent(0, 1, &["other"]))
            .await
            .base_offset,
        1
    );
    for refused in [
        idempotent(0, 0, &["a"]),
        idempotent(0, 7, &["a"]),
        idempotent(0, 5, &["a", "b"]),
    ] {
        assert_eq!(
            client.write_error(&refused).await,
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        );
    }
    assert_eq!(values(&cluster), ["a"; 6]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_producer_may_start_anywhere_and_wraps() {
    let (cluster, mut client) = one_partition().await;
    assert_eq!(
        client
            .write_error(&idempotent(0, i32::MAX, &["a", "b"]))
            .await,
        OK
    );
    assert_eq!(client.write_error(&idempotent(0, 1, &["c"])).await, OK);

    cluster.forget_producers();
    assert_eq!(
        client
            .write(11, &idempotent(0, 1, &["c"]))
            .await
            .base_offset,
        3
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let (cluster, mut client) = one_partition().await;
    assert_eq!(client.write_error(&idempotent(0, 0, &["a"])).await, OK);
    assert_eq!(
        client.write_error(&idempotent(1, 1, &["b"])).await,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
    );
    assert_eq!(client.write_error(&idempotent(1, 0, &["b"])).await, OK);
    assert_eq!(
        client.write_error(&idempotent(0, 0, &["a"])).await,
        ErrorCode::INVALID_PRODUCER_EPOCH
    );
    assert_eq!(cluster.batches(TOPIC, 0)[1].producer_epoch, 1);
}

#[tokio::test(start_paused = true)]
async fn truncation_rolls_the_producer_back() {
    let (cluster, mut client) = one_partition().await;
    for sequence in 0..3 {
        client.write(11, &idempotent(0, sequence, &["a"])).await;
    }
    cluster.truncate(TOPIC, 0, 1);
    assert_eq!(
        client.write_error(&idempotent(0, 3, &["a"])).await,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
    );
    assert_eq!(
        client
            .write(11, &idempotent(0, 1, &["a"]))
            .await
            .base_offset,
        1
    );
}

#[tokio::test(start_paused = true)]
async fn damaged_and_doubled_batches_are_refused() {
    let (cluster, mut client) = one_partition().await;
    let mut bytes = batch(&["a"], Stamp::NONE, false).to_vec();
    let doubled = produce_batch(bytes.repeat(2).into());
    assert_eq!(
        client.write_error(&doubled).await,
        ErrorCode::INVALID_RECORD
    );
    *bytes.last_mut().unwrap() ^= 1;
    assert_eq!(
        client.write_error(&produce_batch(bytes.into())).await,
        ErrorCode::CORRUPT_MESSAGE
    );
    assert_eq!(cluster.offsets(TOPIC, 0), 0..0);
}

#[tokio::test(start_paused = true)]
async fn a_topics_settings_are_enforced() {
    let (cluster, mut client) = one_partition().await;
    cluster.set_topic_config(TOPIC, "message.timestamp.type", "LogAppendTime");
    assert_eq!(
        client.write(11, &produce(&["a"])).await.log_append_time_ms,
        cluster.now()
    );
    assert_eq!(cluster.records(TOPIC)[0].timestamp, cluster.now());

    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    let refused = client.write(11, &produce(&["a", "b"])).await;
    assert_eq!(refused.error_code, ErrorCode::INVALID_RECORD.0);
    assert_eq!(refused.record_errors[1].batch_index, 1);

    cluster.set_topic_config(TOPIC, "max.message.bytes", "65");
    assert_eq!(
        client.write_error(&produce(&["a"])).await,
        ErrorCode::MESSAGE_TOO_LARGE
    );
}

#[tokio::test(start_paused = true)]
async fn too_few_replicas_refuse_only_acks_all() {
    let cluster = Cluster::builder().brokers(3).in_memory();
    cluster.create_topic_with(TOPIC, 1, &[("min.insync.replicas", "2")]);
    cluster.set_in_sync_count(TOPIC, 0, 1);
    let mut client = connect(&cluster, 1).await;
    assert_eq!(
        client.write_error(&produce(&["all"])).await,
        ErrorCode::NOT_ENOUGH_REPLICAS
    );
    assert_eq!(
        client.write_error(&produce(&["one"]).with_acks(1)).await,
        OK
    );
    assert_eq!(values(&cluster), ["one"]);
}

#[tokio::test(start_paused = true)]
async fn an_old_leader_points_to_the_new_one() {
    let cluster = Cluster::builder().brokers(3).in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.move_leader(TOPIC, 0, 3);
    let response = connect(&cluster, 1).await.call(10, &produce(&["a"])).await;
    let answer = &response.responses[0].partition_responses[0];
    assert_eq!(answer.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER.0);
    assert_eq!(
        (
            answer.current_leader.leader_id.0,
            answer.current_leader.leader_epoch
        ),
        (3, 1)
    );
    assert!(
        cluster
            .broker_address(3)
            .starts_with(response.node_endpoints[0].host.as_str())
    );
}

#[tokio::test(start_paused = true)]
async fn without_acks_an_error_closes_the_connection() {
    let (cluster, mut client) = one_partition().await;
    client.send(9, &produce(&["a"]).with_acks(0)).await;
    cluster.wait_for_records(TOPIC, 1).await;
    cluster.remove_leader(TOPIC, 0);
    client.send(9, &produce(&["b"]).with_acks(0)).await;
    assert_eq!(client.read_to_close().await, Some(Vec::new()));
    assert_eq!(values(&cluster), ["a"]);
}
