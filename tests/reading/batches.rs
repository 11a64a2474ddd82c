//! Batches that are large, old, damaged or timed by the broker.

use ottla::{Compression, ErrorKind, Partition, Record, Start};
use ottla_records::Codec;
use ottla_rig::NewRecord;
use ottla_tests::{Result, Setup, Stage, Version, scenario};
use tokio::task::block_in_place;

use crate::support::*;

scenario!(log_append_time_replaces_the_producers);
async fn log_append_time_replaces_the_producers(stage: &Stage) -> Result<()> {
    let topic = stage.name("topic");
    stage.create_topic(&topic, 1, &[("message.timestamp.type", "LogAppendTime")])?;
    let producer = stage
        .client()
        .await?
        .producer()
        .compression(Compression::Lz4)
        .build()?;
    let records = [5000, 1000, 9000].map(|time| Record::new("x").timestamp(time));
    producer.topic(&topic).send_all(&records).await?.await?;

    let taken = take(&mut reading(stage, &topic).await?.build()?, 3).await?;
    for (record, stored) in taken.iter().zip(stage.read(&topic)?) {
        assert!(record.has_log_append_time() && record.timestamp() > 9000);
        assert_eq!(record.timestamp(), stored.timestamp);
    }
    Ok(())
}

scenario!(a_batch_far_over_every_fetch_limit_gets_through);
async fn a_batch_far_over_every_fetch_limit_gets_through(stage: &Stage) -> Result<()> {
    let topic = stage.name("topic");
    stage.create_topic(&topic, 2, &[("max.message.bytes", "20000000")])?;
    let producer = stage
        .client()
        .await?
        .producer()
        .max_request_size(16 * MIB)
        .build()?;
    let large = b"0123456789abcdef".repeat(12 * MIB / 16);
    for partition in [0, 1] {
        for value in [b"before", &large[..], b"after"] {
            let record = Record::new(value).partition(partition);
            producer.topic(&topic).write(record).await?;
        }
    }

    let consumer = reading(stage, &topic)
        .await?
        .fetch_memory(MIB)
        .max_poll_bytes(KIB);
    let consumer = consumer.fetch_max_bytes(KIB).max_partition_fetch_bytes(KIB);
    let mut taken = take(&mut consumer.build()?, 6).await?;
    taken.sort_by_key(|record| record.partition());
    let values = taken.iter().filter_map(|record| record.value());
    assert!(values.eq([b"before", &large[..], b"after"].repeat(2)));
    Ok(())
}

scenario!(a_batch_over_the_largest_reply_is_named_and_stops_only_its_partition);
async fn a_batch_over_the_largest_reply_is_named_and_stops_only_its_partition(
    stage: &Stage,
) -> Result<()> {
    let topic = stage.topic(12)?;
    stage.write(&topic, 7, ["x".repeat(900 * KIB)])?;
    let consumer = reading(stage, &topic).await?;
    let mut consumer = consumer.max_response_bytes(512 * KIB).build()?;
    let error = expect_error(&mut consumer).await?;
    assert_mentions(&error, "receive.message.max.bytes");
    assert_eq!(error.partition(), Some(7));

    for partition in (0..12).filter(|partition| *partition != 7) {
        stage.write(&topic, partition, ["a"])?;
    }
    let mut count = 0;
    while count < 11 {
        match consumer.poll().await {
            Ok(records) => count += finish(records).len(),
            Err(again) => assert_eq!(again.partition(), Some(7)),
        }
    }
    consumer.seek(&Partition::new(&topic, 7), Start::Offset(1))?;
    stage.write(&topic, 7, ["after"])?;
    expect_texts(&mut consumer, &["after"]).await
}

#[test]
fn a_batch_over_the_largest_reply_is_found_among_busy_partitions() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(40)?;
        stage.write(&topic, 23, ["x".repeat(900 * KIB)])?;
        let consumer = reading(stage, &topic).await?;
        let mut consumer = consumer.max_response_bytes(512 * KIB).build()?;
        for _ in 0..2000 {
            for partition in 0..40 {
                stage.write(&topic, partition, ["a"])?;
            }
            match consumer.poll().await {
                Ok(records) => records.done(),
                Err(error) if error.partition() == Some(23) => return Ok(()),
                Err(other) => return Err(other.into()),
            }
        }
        anyhow::bail!("it was never reported")
    })
}

#[test]
fn a_reply_that_ends_within_a_batch_is_followed_at_once() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let count = fill(stage, (&topic, 0), Codec::None, 20, 8 * KIB)?;
        let consumer = reading(stage, &topic)
            .await?
            .max_partition_fetch_bytes(12 * KIB);
        within(
            millis(10),
            expect_offsets(&mut consumer.build()?, 0..count as i64),
        )
        .await?
    })
}

#[test]
fn a_batch_may_hold_hundreds_of_thousands_of_records() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        stage.write(&topic, 0, vec![""; 140_000])?;
        expect_offsets(&mut reading(stage, &topic).await?.build()?, 0..140_000).await
    })
}

/// Puts `bad` at offsets 2 and 3, between good batches.
fn a_bad_batch_stops_only_its_partition(bad: &[u8], kind: ErrorKind, words: &str) -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, topic) = (stage.cluster(), stage.topic(2)?);
        stage.write(&topic, 0, 0..2)?;
        cluster.append_raw(&topic, 0, bad, 2);
        stage.write(&topic, 0, 4..6)?;
        let consumer = reading(stage, &topic).await?;
        let mut consumer = consumer.max_decompressed_batch_bytes(MIB).build()?;

        expect_offsets(&mut consumer, 0..2).await?;
        for round in 0..3 {
            let error = expect_error(&mut consumer).await?;
            assert_eq!(
                (error.kind(), error.partition(), error.offset()),
                (kind, Some(0), Some(2))
            );
            assert_mentions(&error, &format!("offset 2 of {topic}-0"));
            assert_mentions(&error, words);
            stage.write(&topic, 1, [round])?;
            within(millis(10), expect_offsets(&mut consumer, [round])).await??;
            assert!(consumer.poll().within(seconds(4)).await?.is_none());
        }
        consumer.seek(&Partition::new(&topic, 0), Start::Offset(4))?;
        expect_offsets(&mut consumer, 4..6).await
    })
}

#[test]
fn a_wrong_checksum_is_an_error() -> Result<()> {
    let mut bad = batch_of(Codec::None, &[b"a", b"b"], |_, _| {})?;
    let value = bad.len() - 2;
    bad[value] = b'c';
    a_bad_batch_stops_only_its_partition(&bad, ErrorKind::Corrupt, "CRC-32C")
}

#[test]
fn a_body_that_does_not_decompress_is_an_error() -> Result<()> {
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let bad = batch_of(codec, &[b"a", b"b"], |_, body| body.fill(7))?;
        a_bad_batch_stops_only_its_partition(&bad, ErrorKind::Corrupt, "seek to 4")?;
    }
    Ok(())
}

#[test]
fn records_that_contradict_their_batch_are_an_error() -> Result<()> {
    let bad = batch_of(Codec::None, &[b"a", b"b"], |header, body| {
        header.count = u32::MAX;
        body.fill(0xff);
    })?;
    a_bad_batch_stops_only_its_partition(&bad, ErrorKind::Corrupt, "do not fit")
}

#[test]
fn a_batch_that_decompresses_past_its_cap_is_an_error() -> Result<()> {
    let bad = batch_of(Codec::Zstd, &[&vec![0; MIB], b"b"], |_, _| {})?;
    let setting = "max.decompressed.batch.bytes";
    a_bad_batch_stops_only_its_partition(&bad, ErrorKind::RecordTooLarge, setting)
}

#[test]
fn an_old_message_among_new_batches_is_refused_by_name() -> Result<()> {
    // An offset, a length, a checksum, the format, and a null key and value.
    let old = [&[0; 8][..], &[0, 0, 0, 14], &[0; 4], &[0, 0], &[0xff; 8]].concat();
    a_bad_batch_stops_only_its_partition(&old, ErrorKind::Unsupported, "message format 0")
}

#[test]
fn a_control_record_of_an_unknown_type_is_passed_over() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let control = batch_of(Codec::None, &[b"?"], |header, _| header.control = true)?;
        stage.cluster().append_raw(&topic, 0, &control, 1);
        stage.write(&topic, 0, ["data"])?;
        expect_offsets(&mut reading(stage, &topic).await?.build()?, [1]).await
    })
}

#[test]
fn a_header_name_need_not_be_text() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let record = ottla_testkit::SeedRecord::new("x").header([0xff], "v");
        stage.cluster().seed(&topic, 0, [record]);
        let taken = take(&mut reading(stage, &topic).await?.build()?, 1).await?;
        assert!(taken[0].headers().map(|header| header.name).eq([[0xff]]));
        Ok(())
    })
}

#[test]
#[ignore = "needs real Kafka"]
fn real_topics_in_formats_0_and_1_are_refused_by_name() -> Result<()> {
    Setup::new().version(Version::V2_8).run_real(async |stage| {
        for (release, format) in [
            ("0.9.0", "message format 0"),
            ("0.10.2", "message format 1"),
        ] {
            let (witness, topic) = (stage.kafka().witness(), stage.name("topic"));
            stage.create_topic(&topic, 1, &[("message.format.version", release)])?;
            let writer = witness.writer(&topic).setting("enable.idempotence", false);
            block_in_place(|| writer.write(&[NewRecord::new("old")]))?;

            let error = expect_error(&mut reading(stage, &topic).await?.build()?).await?;
            assert_eq!(
                (error.kind(), error.offset()),
                (ErrorKind::Unsupported, Some(0))
            );
            assert_mentions(&error, format);
        }
        Ok(())
    })
}
