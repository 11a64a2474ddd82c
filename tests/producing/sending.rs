//! The ways to send, and what another client then reads.

use std::sync::mpsc;
use std::time::Instant;

use ottla::{ErrorKind, Header, Record};
use ottla_rig::Tool;
use ottla_tests::{Result, Setup, Stage, scenario};

use crate::common::*;

scenario!(each_record_is_where_its_outcome_says, on every version);
async fn each_record_is_where_its_outcome_says(stage: &Stage) -> Result<()> {
    let sender = Sender::new(stage, 3, &[("batch.size", "2000")]).await?;
    let mut deliveries = Vec::new();
    for number in numbers(0..3000) {
        deliveries.push(sender.topic.send(Record::new(&number).key(&number)).await?);
    }
    let mut reported = Vec::new();
    for (number, delivery) in deliveries.into_iter().enumerate() {
        let written = delivery.await?;
        reported.push((
            written.partition,
            written.offset,
            written.timestamp,
            number.to_string(),
        ));
    }
    sender.producer.close().await?;

    // The sort is stable, so each partition stays in the order of its sends.
    reported.sort_by_key(|(partition, ..)| *partition);
    let stored = stage.read(&sender.name)?.into_iter();
    let stored = stored.map(|it| (it.partition, Some(it.offset), it.timestamp, it.text()));
    assert_eq!(stored.collect::<Vec<_>>(), reported);
    Ok(())
}

scenario!(every_codec_is_read_back_from_large_batches, on every version);
async fn every_codec_is_read_back_from_large_batches(stage: &Stage) -> Result<()> {
    let name = stage.topic(1)?;
    let values: Vec<_> = (0..30).map(|seed| text(10_000, seed)).collect();
    let records: Vec<_> = values.iter().map(Record::new).collect();
    for codec in CODECS {
        let sender = Sender::to(stage, name.clone(), &[("compression.type", codec)]).await?;
        sender.topic.send_all(&records).await?.await?;
    }
    assert!(stage.values(&name)? == vec![&values[..]; CODECS.len()].concat());
    Ok(())
}

scenario!(every_way_to_send_shares_one_order);
async fn every_way_to_send_shares_one_order(stage: &Stage) -> Result<()> {
    let Sender {
        producer,
        topic,
        name,
    } = Sender::new(stage, 1, &[]).await?;
    let (told, heard) = mpsc::channel();
    drop(topic.send(Record::new("0")).await?);
    let tried = topic.try_send(Record::new("1"))?;
    let callback = move |written| told.send(written).unwrap();
    topic.send_with(Record::new("2"), callback).await?;
    let group = topic
        .send_all(&[Record::new("3"), Record::new("4")])
        .await?;
    assert_eq!(topic.write(Record::new("5")).await?.offset, Some(5));
    producer.flush().await?;

    assert_eq!(tried.await?.offset, Some(1));
    assert_eq!(heard.try_recv()??.offset, Some(2));
    assert_eq!(offsets(group.into_each().collect()).await?, [3, 4]);
    assert_eq!(stage.values(&name)?, numbers(0..6));
    Ok(())
}

scenario!(nulls_repeated_headers_and_times_arrive_unchanged);
async fn nulls_repeated_headers_and_times_arrive_unchanged(stage: &Stage) -> Result<()> {
    let sender = Sender::with_topic_settings(stage, &[("retention.ms", "-1")], &[]).await?;
    let null_header = Header {
        name: b"null",
        value: None,
    };
    let with_headers = Record::new("v")
        .header("a", "1")
        .header("b", "")
        .header("a", "2");
    let records = [
        with_headers
            .headers([null_header])
            .timestamp(1_700_000_000_000),
        Record::tombstone("gone").timestamp(5),
        Record::new("").key("").timestamp(0),
    ];
    sender.topic.send_all(&records).await?.await?;

    let stored = stage.read(&sender.name)?;
    let bytes = |text: &str| text.as_bytes().to_vec();
    let headers = [
        ("a", Some("1")),
        ("b", Some("")),
        ("a", Some("2")),
        ("null", None),
    ];
    assert_eq!(
        stored[0].headers,
        headers.map(|(name, value)| (bytes(name), value.map(bytes)))
    );
    let parts: Vec<_> = stored
        .into_iter()
        .map(|it| (it.key, it.value, it.timestamp))
        .collect();
    let expected = [
        (None, Some(bytes("v")), 1_700_000_000_000),
        (Some(bytes("gone")), None, 5),
        (Some(bytes("")), Some(bytes("")), 0),
    ];
    assert_eq!(parts, expected);
    Ok(())
}

scenario!(log_append_time_replaces_the_records_own);
async fn log_append_time_replaces_the_records_own(stage: &Stage) -> Result<()> {
    let topic_settings = [("message.timestamp.type", "LogAppendTime")];
    let sender = Sender::with_topic_settings(stage, &topic_settings, &[]).await?;
    let written = sender.topic.write(Record::new("a").timestamp(5)).await?;
    assert_ne!(written.timestamp, 5);
    assert_eq!(stage.read(&sender.name)?[0].timestamp, written.timestamp);
    Ok(())
}

scenario!(every_acks_keeps_the_order_and_only_zero_gives_no_offset);
async fn every_acks_keeps_the_order_and_only_zero_gives_no_offset(stage: &Stage) -> Result<()> {
    for (acks, offsets) in [("0", 0..0), ("1", 0..300), ("all", 0..300)] {
        let sender = Sender::new(stage, 1, &[("acks", acks), ("batch.size", "200")]).await?;
        assert_eq!(sender.write(0..300).await?, Vec::from_iter(offsets));
        sender.producer.close().await?;
        // With acks=0 the broker may still be reading.
        while stage.values(&sender.name)?.len() < 300 {
            tokio::time::sleep(millis(100)).await;
        }
        assert_eq!(stage.values(&sender.name)?, numbers(0..300));
    }
    Ok(())
}

scenario!(an_invalid_record_is_blamed_and_its_neighbours_are_not, on every version);
async fn an_invalid_record_is_blamed_and_its_neighbours_are_not(stage: &Stage) -> Result<()> {
    let sender = Sender::with_topic_settings(stage, &[("cleanup.policy", "compact")], &[]).await?;
    let records = [
        Record::new("a").key("a"),
        Record::new("no key"),
        Record::new("c").key("c"),
    ];
    let mut each = sender.topic.send_all(&records).await?.into_each();
    let mut next = || each.next().unwrap();
    not_written(next().await, ErrorKind::Broker, "can be sent again");
    not_written(next().await, ErrorKind::InvalidRecord, "key");
    not_written(next().await, ErrorKind::Broker, "can be sent again");

    sender.topic.write(Record::new("d").key("d")).await?;
    sender.producer.close().await?;
    assert_eq!(stage.values(&sender.name)?, ["d"]);
    Ok(())
}

#[test]
fn callbacks_run_in_order_and_outlive_one_that_panics() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("batch.size", "200")]).await?;
        let (told, heard) = mpsc::channel();
        for number in 0..100 {
            let told = told.clone();
            let callback = move |written: ottla::Result<ottla::Written>| {
                told.send(written.unwrap().offset.unwrap()).unwrap();
                assert_ne!(number, 7, "this callback is meant to panic");
            };
            sender.topic.send_with(Record::new("a"), callback).await?;
        }
        sender.producer.close().await?;
        assert_eq!(Vec::from_iter(heard.try_iter()), Vec::from_iter(0..100));
        assert_eq!(sender.producer.buffered_bytes(), 0);
        Ok(())
    })
}

#[test]
#[ignore = "needs real Kafka"]
fn a_quota_slows_the_producer_past_its_request_timeout_and_fails_nothing() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let client_id = stage.name("throttled");
        Tool::java("ConfigCommand", &stage.kafka().direct_bootstrap())
            .args(["--alter", "--add-config", "producer_byte_rate=20000"])
            .args(["--entity-type", "clients", "--entity-name", &client_id])
            .run()?;
        let settings = [("client.id", &*client_id), ("request.timeout.ms", "5000")];
        let sender = Sender::new(stage, 1, &settings).await?;

        // The broker averages over ten seconds, so this is eight seconds' worth too much.
        let started = Instant::now();
        sender.topic.write(Record::new(&text(360_000, 0))).await?;
        assert_eq!(sender.write(0..3).await?, [1, 2, 3]);
        assert!(started.elapsed() > seconds(5), "the quota had no effect");
        assert_eq!(stage.values(&sender.name)?[1..], numbers(0..3));
        Ok(())
    })
}
