//! The ways to ask for records, and their limits.

use futures_util::{FutureExt, StreamExt};
use ottla::{Consumer, ErrorKind, Partition, Start};
use ottla_testkit::Api;
use ottla_tests::{Result, Setup, Stage, scenario};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

scenario!(each_partition_is_read_in_order_and_then_followed, on every version);
async fn each_partition_is_read_in_order_and_then_followed(stage: &Stage) -> Result<()> {
    let topic = stage.topic(3)?;
    for partition in 0..3 {
        stage.write(&topic, partition, 0..700)?;
    }
    let mut consumer = reading(stage, &topic).await?.build()?;
    let mut taken = take(&mut consumer, 2100).await?;
    taken.sort_by_key(|record| record.partition());
    let seen = taken.iter().map(|record| {
        let place = (record.topic(), record.partition(), record.offset());
        (place, record.timestamp(), text(record))
    });
    let stored = stage.read(&topic)?;
    let expected = stored.iter().map(|record| {
        let place = (&*topic, record.partition, record.offset);
        (place, record.timestamp, record.text())
    });
    assert!(seen.eq(expected));

    stage.write(&topic, 1, ["later"])?;
    expect_texts(&mut consumer, &["later"]).await?;
    Ok(consumer.close().await?)
}

/// How many records the next poll gives.
async fn poll_len(consumer: &mut Consumer) -> Result<usize> {
    Ok(finish(consumer.poll().await?).len())
}

scenario!(the_limits_of_a_poll_can_change_and_never_leave_it_empty);
async fn the_limits_of_a_poll_can_change_and_never_leave_it_empty(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    stage.write(&topic, 0, vec!["x".repeat(100); 1000])?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    assert_eq!(poll_len(&mut consumer).await?, 500);
    consumer.handle().set_max_poll_records(7)?;
    assert_eq!(poll_len(&mut consumer).await?, 7);
    consumer.set_max_poll_bytes(350)?;
    assert_eq!(poll_len(&mut consumer).await?, 3);
    consumer.set_max_poll_bytes(1)?;
    assert_eq!(poll_len(&mut consumer).await?, 1);

    let refusal = consumer.set_max_poll_records(0).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Config);
    assert_mentions(&refusal, "max.poll.records");
    expect_offsets(&mut consumer, 511..1000).await
}

scenario!(the_sizes_of_a_fetch_can_change);
async fn the_sizes_of_a_fetch_can_change(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let partition = Partition::new(&topic, 0);
    for _ in 0..8 {
        stage.write(&topic, 0, ["x".repeat(20 * KIB)])?;
    }
    let mut consumer = reading(stage, &topic).await?.build()?;
    assert_eq!(poll_len(&mut consumer).await?, 8);

    for (of_all, of_one, batches) in [(50 * KIB, MIB, 2), (MIB, 30 * KIB, 1), (MIB, MIB, 8)] {
        consumer.set_fetch_max_bytes(of_all)?;
        consumer.set_max_partition_fetch_bytes(of_one)?;
        consumer.seek(&partition, Start::Offset(0))?;
        // A later reply may have come by the time of the poll, and is then in another buffer.
        let records = consumer.poll().await?;
        let values = records.iter().filter_map(|record| record.value());
        let addresses: Vec<_> = values.map(|value| value.as_ptr().addr()).collect();
        let is_adjacent = |a: &usize, b: &usize| b.wrapping_sub(*a) < 21 * KIB;
        assert_eq!(
            addresses.chunk_by(is_adjacent).next().unwrap().len(),
            batches
        );
        records.done();
    }
    Ok(())
}

scenario!(a_fetch_waits_for_its_least_bytes_until_its_longest_wait);
async fn a_fetch_waits_for_its_least_bytes_until_its_longest_wait(stage: &Stage) -> Result<()> {
    let (topic, partition) = numbered(stage, 0..1)?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_offsets(&mut consumer, 0..1).await?;

    consumer.set_fetch_min_bytes(50 * KIB)?;
    consumer.set_fetch_max_wait(millis(1500))?;
    let asked_at = Instant::now();
    consumer.seek(&partition, Start::Offset(0))?;
    expect_offsets(&mut consumer, 0..1).await?;
    assert!(asked_at.elapsed() >= millis(1400));

    consumer.set_fetch_max_wait(seconds(200))?;
    consumer.seek(&partition, Start::Offset(0))?;
    assert!(consumer.poll().within(seconds(2)).await?.is_none());
    stage.write(&topic, 0, ["x".repeat(60 * KIB)])?;
    expect_offsets(&mut consumer, 0..2).await
}

#[test]
fn a_fetch_does_not_wait_for_more_than_its_limits_allow() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let count = fill(stage, (&topic, 0), ottla_records::Codec::None, 50, 8 * KIB)?;
        let consumer = reading(stage, &topic).await?.fetch_min_bytes(MIB);
        let mut consumer = consumer.max_partition_fetch_bytes(32 * KIB).build()?;
        within(seconds(1), take(&mut consumer, count)).await??;
        Ok(())
    })
}

scenario!(a_poll_with_a_time_out_gives_nothing_and_loses_nothing);
async fn a_poll_with_a_time_out_gives_nothing_and_loses_nothing(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_silence(&mut consumer).await?;
    stage.write(&topic, 0, 0..300)?;

    consumer.set_max_poll_records(1)?;
    let mut seen = Vec::new();
    while seen.len() < 300 {
        // Without a pause, these also meet the end of tokio's cooperative budget.
        match consumer.poll().now_or_never() {
            Some(records) => seen.extend(finish(records?)),
            None => sleep(millis(1)).await,
        }
    }
    assert!(seen.iter().map(|record| record.offset()).eq(0..300));
    assert!(consumer.poll().within(millis(0)).await?.is_none());
    Ok(())
}

scenario!(a_consumer_is_a_stream_of_polls);
async fn a_consumer_is_a_stream_of_polls(stage: &Stage) -> Result<()> {
    let (topic, _) = numbered(stage, 0..6)?;
    let consumer = reading(stage, &topic).await?.max_poll_records(1).build()?;
    let first_offset = |records: ottla::Result<_>| Ok(finish(records?)[0].offset());
    let polls: Vec<Result<_>> = consumer.map(first_offset).take(6).collect().await;
    let offsets: Result<Vec<_>> = polls.into_iter().collect();
    assert_eq!(offsets?, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

scenario!(gather_ends_at_its_size_or_its_time);
async fn gather_ends_at_its_size_or_its_time(stage: &Stage) -> Result<()> {
    let topic = stage.topic(2)?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    assert!(consumer.gather(MIB, millis(100)).await?.is_empty());
    for partition in 0..2 {
        stage.write(&topic, partition, vec!["x".repeat(100); 1000])?;
    }

    let full = consumer.gather(150_000, seconds(3000)).await?;
    assert!((149_800..=150_000).contains(&full.bytes()), "{full:?}");
    let mut count = finish(full).len();
    while count < 2000 {
        let asked_at = Instant::now();
        count += finish(consumer.gather(MIB, millis(300)).await?).len();
        assert!(asked_at.elapsed() >= millis(300));
    }
    assert_eq!(count, 2000);
    Ok(())
}

/// A consumer whose gather was dropped after it had collected offsets 0 to 999.
async fn after_dropped_gather(stage: &Stage) -> Result<(Consumer, Partition)> {
    let (topic, partition) = numbered(stage, 0..1000)?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    let dropped = timeout(seconds(1), consumer.gather(MIB, seconds(9))).await;
    assert!(dropped.is_err());
    assert_eq!(consumer.position(&partition).await?, 1000);
    Ok((consumer, partition))
}

#[test]
fn a_dropped_gather_is_taken_up_by_the_next() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (mut consumer, _) = after_dropped_gather(stage).await?;
        assert_eq!(consumer.gather(MIB, millis(0)).await?.len(), 1000);
        Ok(())
    })
}

#[test]
fn what_follows_a_dropped_gather_keeps_its_own_limits() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (mut consumer, _) = after_dropped_gather(stage).await?;
        expect_offsets(&mut consumer, 0..500).await?;

        let (mut consumer, _) = after_dropped_gather(stage).await?;
        let small = consumer.gather(20, seconds(9)).await?;
        assert!(small.bytes() <= 20 && offsets(&small)[0] == 0, "{small:?}");
        Ok(())
    })
}

#[test]
fn a_pause_or_a_seek_holds_back_what_a_dropped_gather_had() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (mut consumer, partition) = after_dropped_gather(stage).await?;
        consumer.pause(&partition)?;
        assert!(consumer.gather(MIB, seconds(1)).await?.is_empty());
        consumer.resume(&partition)?;
        expect_offsets(&mut consumer, 0..1000).await?;

        let (mut consumer, partition) = after_dropped_gather(stage).await?;
        consumer.seek(&partition, Start::Offset(998))?;
        assert_eq!(
            offsets(&consumer.gather(MIB, seconds(1)).await?),
            [998, 999]
        );
        Ok(())
    })
}

#[test]
fn an_idle_consumer_makes_one_fetch_in_each_wait_on_one_connection() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, topic) = (stage.cluster(), stage.topic(6)?);
        let mut consumer = reading(stage, &topic).await?.build()?;
        // The second wait is longer than request.timeout.ms.
        for (wait, expected) in [(millis(500), 200), (seconds(50), 2)] {
            consumer.set_fetch_max_wait(wait)?;
            sleep(seconds(1)).await;
            let fetches = cluster.request_count(Api::Fetch);
            let others = (
                cluster.request_count(Api::Metadata),
                cluster.connections_accepted(),
            );
            assert!(consumer.poll().within(seconds(100)).await?.is_none());
            let made = cluster.request_count(Api::Fetch) - fetches;
            assert!(made.abs_diff(expected) <= 1, "{made} fetches");
            assert_eq!(cluster.request_count(Api::Metadata), others.0);
            assert_eq!(cluster.connections_accepted(), others.1);
        }
        Ok(())
    })
}
