use std::time::Duration;

use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    FetchRequest, FetchResponse, ListOffsetsRequest, OffsetForLeaderEpochRequest,
};
use ottla_records::Header;
use ottla_testkit::{Cluster, ErrorCode, SeedRecord};
use tokio::time::Instant;

use crate::client::{Client, connect, one_partition, settle};
use crate::requests::{TOPIC, fetch, metadata, produce, text, topic_name, values};

fn len(data: &PartitionData) -> usize {
    data.records.as_ref().unwrap().len()
}

fn fetch_two_partitions() -> FetchRequest {
    let mut request = fetch(0);
    let second = request.topics[0].partitions[0].clone().with_partition(1);
    request.topics[0].partitions.push(second);
    request
}

fn partitions_with_records(response: &FetchResponse) -> Vec<i32> {
    let partitions = response
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions);
    partitions
        .filter(|data| len(data) > 0)
        .map(|data| data.partition_index)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn every_version_reads() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(TOPIC, 0, ["a", "b"]);
    let mut request = fetch(1);
    request.topics[0].topic_id = client.call(13, &metadata()).await.topics[0].topic_id;
    for version in 4..=18 {
        let response = client.call(version, &request).await;
        let records = response.responses[0].partitions[0].records.clone().unwrap();
        assert_eq!(Header::parse(&records).unwrap().unwrap().0.count, 2);
        assert_eq!(Header::verify(&records), Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fetch_waits_for_its_deadline_or_a_write() {
    let (cluster, mut client) = one_partition().await;
    let start = Instant::now();
    assert_eq!(len(&client.read(&fetch(0)).await), 0);
    assert_eq!(start.elapsed(), Duration::from_millis(500));

    client.send(12, &fetch(0)).await;
    settle().await;
    connect(&cluster, 1).await.write(11, &produce(&["a"])).await;
    assert_eq!(partitions_with_records(&client.receive(12).await), [0]);
    assert_eq!(start.elapsed(), Duration::from_millis(501));
}

#[tokio::test(start_paused = true)]
async fn a_parked_fetch_holds_up_its_connection() {
    let (cluster, mut client) = one_partition().await;
    client.send(12, &fetch(0)).await;
    client.send(11, &produce(&["a"])).await;
    settle().await;
    assert!(values(&cluster).is_empty());
    assert!(partitions_with_records(&client.receive(12).await).is_empty());
    assert_eq!(cluster.wait_for_records(TOPIC, 1).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_the_first_batch_may_pass_the_limit_and_the_last_is_cut() {
    let (cluster, mut client) = one_partition().await;
    cluster.add_partitions(TOPIC, 1);
    for partition in [0, 0, 1] {
        cluster.seed(TOPIC, partition, ["a"]);
    }
    let size = cluster.batches(TOPIC, 0)[0].size;
    for (limit, expected) in [
        (1, [size, 0]),
        (size + 5, [size + 5, 0]),
        (3 * size, [2 * size, size]),
    ] {
        let response = client
            .call(12, &fetch_two_partitions().with_max_bytes(limit as i32))
            .await;
        let lengths: Vec<usize> = response.responses[0].partitions.iter().map(len).collect();
        assert_eq!(lengths, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_remembers_rotates_and_forgets_partitions() {
    let (cluster, mut client) = one_partition().await;
    cluster.add_partitions(TOPIC, 1);
    cluster.seed(TOPIC, 0, ["a"]);
    cluster.seed(TOPIC, 1, ["b"]);
    let opened = client
        .call(
            12,
            &fetch_two_partitions()
                .with_max_bytes(1)
                .with_session_epoch(0),
        )
        .await;
    assert_eq!(partitions_with_records(&opened), [0]);
    let next = |epoch| {
        fetch(0)
            .with_topics(Vec::new())
            .with_max_bytes(1)
            .with_session_id(opened.session_id)
            .with_session_epoch(epoch)
    };

    let rotated = client.call(12, &next(1)).await;
    assert_eq!(partitions_with_records(&rotated), [1]);
    assert_eq!(rotated.responses[0].partitions.len(), 1);
    let forget = ForgottenTopic::default()
        .with_topic(topic_name())
        .with_partitions(vec![0]);
    let narrowed = client
        .call(12, &next(2).with_forgotten_topics_data(vec![forget]))
        .await;
    assert_eq!(partitions_with_records(&narrowed), [1]);

    assert_eq!(
        client.call(12, &next(2)).await.error_code,
        ErrorCode::INVALID_FETCH_SESSION_EPOCH.0
    );
    assert_eq!(
        client.call(13, &next(3)).await.error_code,
        ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR.0
    );
    cluster.evict_fetch_sessions(1);
    assert_eq!(
        client.call(12, &next(3)).await.error_code,
        ErrorCode::FETCH_SESSION_ID_NOT_FOUND.0
    );
}

#[tokio::test(start_paused = true)]
async fn offsets_outside_the_log_are_out_of_range() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(TOPIC, 0, ["a", "b", "c"]);
    cluster.delete_records(TOPIC, 0, 2);
    for offset in [1, 4] {
        assert_eq!(
            client.read(&fetch(offset)).await.error_code,
            ErrorCode::OFFSET_OUT_OF_RANGE.0
        );
    }
    assert_eq!(values(&cluster), ["c"]);
}

#[tokio::test(start_paused = true)]
async fn leader_epochs_reveal_a_truncation() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(TOPIC, 0, ["kept"]);
    cluster.seed(TOPIC, 0, ["lost"]);
    cluster.truncate(TOPIC, 0, 1);
    cluster.seed(TOPIC, 0, ["new", "newer"]);

    let mut request = fetch(2);
    for (epoch, error) in [
        (0, ErrorCode::FENCED_LEADER_EPOCH),
        (2, ErrorCode::UNKNOWN_LEADER_EPOCH),
    ] {
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        assert_eq!(client.read(&request).await.error_code, error.0);
    }
    request.topics[0].partitions[0].current_leader_epoch = 1;
    request.topics[0].partitions[0].last_fetched_epoch = 0;
    assert_eq!(client.read(&request).await.diverging_epoch.end_offset, 1);

    let topic = OffsetForLeaderTopic::default()
        .with_topic(topic_name())
        .with_partitions(vec![OffsetForLeaderPartition::default()]);
    let response = client
        .call(
            4,
            &OffsetForLeaderEpochRequest::default().with_topics(vec![topic]),
        )
        .await;
    let answer = &response.topics[0].partitions[0];
    assert_eq!((answer.leader_epoch, answer.end_offset), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_leader_sends_a_consumer_to_its_rack() {
    let cluster = Cluster::builder()
        .brokers(3)
        .racks(["a", "b", "c"])
        .in_memory();
    cluster.create_topic(TOPIC, 1);
    cluster.seed(TOPIC, 0, ["a"]);
    let request = fetch(0).with_rack_id(text("c"));
    let from_leader = connect(&cluster, 1).await.read(&request).await;
    assert_eq!(
        (from_leader.preferred_read_replica.0, len(&from_leader)),
        (3, 0)
    );
    assert!(len(&connect(&cluster, 3).await.read(&request).await) > 0);
}

async fn offset_at(client: &mut Client, version: i16, timestamp: i64) -> i64 {
    let partition = ListOffsetsPartition::default().with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default()
        .with_name(topic_name())
        .with_partitions(vec![partition]);
    let request = ListOffsetsRequest::default().with_topics(vec![topic]);
    client.call(version, &request).await.topics[0].partitions[0].offset
}

#[tokio::test(start_paused = true)]
async fn offsets_are_found_by_time() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(
        TOPIC,
        0,
        [10, 30, 20].map(|time| SeedRecord::new("a").timestamp(time)),
    );
    for version in 1..=11 {
        for (timestamp, offset) in [(-2, 0), (-1, 3), (15, 1), (31, -1)] {
            assert_eq!(offset_at(&mut client, version, timestamp).await, offset);
        }
    }
    assert_eq!(offset_at(&mut client, 7, -3).await, 1);
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_offsets_and_the_last_record_of_each_key() {
    let (cluster, _) = one_partition().await;
    cluster.seed(TOPIC, 0, [SeedRecord::new("gone").key("a")]);
    cluster.seed(
        TOPIC,
        0,
        [
            SeedRecord::new("kept").key("b"),
            SeedRecord::new("gone").key("a"),
        ],
    );
    cluster.seed(TOPIC, 0, [SeedRecord::tombstone("a")]);
    cluster.compact(TOPIC);

    let offsets: Vec<i64> = cluster
        .records(TOPIC)
        .iter()
        .map(|record| record.offset)
        .collect();
    assert_eq!(offsets, [1, 3]);
    let first = &cluster.batches(TOPIC, 0)[0];
    assert_eq!(
        (first.base_offset, first.end_offset, first.records),
        (1, 3, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn retention_deletes_old_batches() {
    let (cluster, _) = one_partition().await;
    cluster.set_topic_config(TOPIC, "retention.ms", "1000");
    cluster.seed(TOPIC, 0, ["old"]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    cluster.seed(TOPIC, 0, ["new"]);
    cluster.apply_retention(TOPIC);
    assert_eq!(cluster.offsets(TOPIC, 0), 1..2);
}

#[tokio::test(start_paused = true)]
async fn raw_and_corrupt_batches_are_served_as_they_are() {
    let (cluster, mut client) = one_partition().await;
    cluster.seed(TOPIC, 0, ["a"]);
    cluster.corrupt_batch(TOPIC, 0, 0);
    assert!(Header::verify(&client.read(&fetch(0)).await.records.unwrap()).is_err());

    assert_eq!(cluster.append_raw(TOPIC, 0, &[9; 10], 2), 1..3);
    assert_eq!(
        client.read(&fetch(1)).await.records.unwrap()[..],
        [0, 0, 0, 0, 0, 0, 0, 1, 9, 9]
    );
}

#[cfg(all(
    feature = "gzip",
    feature = "lz4",
    feature = "snappy",
    feature = "zstd"
))]
#[tokio::test(start_paused = true)]
async fn seeded_records_keep_their_parts_in_every_codec() {
    use ottla::Compression;

    let (cluster, _) = one_partition().await;
    for codec in [
        Compression::None,
        Compression::Gzip,
        Compression::Snappy,
        Compression::Lz4,
        Compression::Zstd,
    ] {
        let seed = SeedRecord::new("value")
            .key("key")
            .header("h", "1")
            .null_header("h");
        cluster.seed_compressed(TOPIC, 0, codec, [seed]);
        assert_eq!(cluster.batches(TOPIC, 0).pop().unwrap().compression, codec);
        let record = cluster.records(TOPIC).pop().unwrap();
        assert_eq!(record.key.unwrap(), b"key");
        assert_eq!(
            record.headers,
            [(b"h".to_vec(), Some(b"1".to_vec())), (b"h".to_vec(), None)]
        );
    }
}
