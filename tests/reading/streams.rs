//! One stream for each partition, of which a slow one holds up no other.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use ottla::{ConsumerBuilder, ErrorKind, PartitionStream, PartitionStreams, Records};
use ottla_records::Codec;
use ottla_testkit::Api;
use ottla_tests::{Result, Setup, Stage, scenario};
use tokio::time::{sleep, timeout};

use crate::memory::two_compressed_gigabytes;
use crate::support::*;

/// The streams of the first `count` partitions, in their order.
pub(crate) async fn split(
    consumer: ConsumerBuilder,
    count: usize,
) -> Result<(PartitionStreams, Vec<PartitionStream>)> {
    let mut all = consumer.build()?.into_partition_streams();
    let mut streams = Vec::new();
    while streams.len() < count {
        streams.push(all.next().await?);
    }
    streams.sort_by_key(|stream| stream.partition().index());
    Ok((all, streams))
}

/// Finishes the stream's records, which must have these offsets.
async fn expect_range(stream: &mut PartitionStream, range: std::ops::Range<usize>) -> Result<()> {
    let mut next = range.start;
    while next < range.end {
        let records = within(seconds(100), stream.poll()).await?.unwrap();
        for record in &records {
            assert_eq!(record.partition(), stream.partition().index());
            assert_eq!(record.offset(), next as i64);
            next += 1;
        }
        records.done();
    }
    Ok(())
}

async fn hold_all(stream: &mut PartitionStream) -> Vec<Records> {
    let mut held = Vec::new();
    while let Ok(Some(records)) = timeout(seconds(5), stream.poll()).await {
        held.push(records);
    }
    held
}

scenario!(a_slow_stream_holds_up_no_other_and_loses_nothing);
async fn a_slow_stream_holds_up_no_other_and_loses_nothing(stage: &Stage) -> Result<()> {
    let topic = stage.topic(3)?;
    for partition in 0..3 {
        stage.write(&topic, partition, vec!["x".repeat(KIB); 400])?;
    }
    let consumer = reading(stage, &topic).await?.fetch_memory(128 * KIB);
    let (all, mut streams) = split(consumer, 3).await?;
    let held = streams[0].poll().await.unwrap();
    expect_range(&mut streams[1], 0..400).await?;
    expect_range(&mut streams[2], 0..400).await?;
    expect_range(&mut streams[0], finish(held).len()..400).await?;

    let mut last = streams.remove(2);
    let waiting = tokio::spawn(async move { last.next().await.is_none() });
    all.unassign(streams[0].partition())?;
    assert!(streams[0].poll().await.is_none());
    all.close().await?;
    assert!(waiting.await?);
    Ok(())
}

#[test]
fn streams_that_finish_nothing_stay_within_the_budget() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = two_compressed_gigabytes(stage)?;
        let (all, mut streams) = split(reading(stage, &topic).await?, 6).await?;
        let mut held = Vec::new();
        for stream in &mut streams {
            held.extend(hold_all(stream).await);
            assert!(all.buffered_bytes() <= 37 * MIB, "{}", all.buffered_bytes());
        }
        assert!(all.buffered_bytes() > 16 * MIB);
        Ok(())
    })
}

#[test]
fn a_stream_that_finishes_nothing_leaves_room_for_the_others() -> Result<()> {
    for codec in [Codec::None, Codec::Zstd] {
        Setup::new().run_embedded(async |stage| {
            let topic = stage.topic(2)?;
            let count = fill(stage, (&topic, 0), codec, 100, 64 * KIB)?;
            fill(stage, (&topic, 1), codec, 100, 64 * KIB)?;
            let consumer = reading(stage, &topic).await?.fetch_memory(2 * MIB);
            let (_all, mut streams) = split(consumer.decompression_memory(2 * MIB), 2).await?;
            let held = hold_all(&mut streams[0]).await;
            within(seconds(1), expect_range(&mut streams[1], 0..count)).await??;

            let (mut hoarder, next) = (streams.remove(0), held.iter().map(Records::len).sum());
            let rest = tokio::spawn(async move { expect_range(&mut hoarder, next..count).await });
            sleep(seconds(1)).await;
            held.into_iter().for_each(Records::done);
            within(seconds(1), rest).await??
        })?;
    }
    Ok(())
}

#[test]
fn a_slow_stream_gives_up_a_batch_that_is_larger_than_a_budget() -> Result<()> {
    for codec in [Codec::None, Codec::Zstd] {
        Setup::new().run_embedded(async |stage| {
            let topic = stage.topic(2)?;
            let large = fill(stage, (&topic, 0), codec, 1, 4 * MIB)?;
            let consumer = reading(stage, &topic).await?.fetch_memory(MIB);
            let (all, mut streams) = split(consumer.decompression_memory(MIB), 2).await?;
            let held = within(seconds(1), streams[0].poll()).await?.unwrap();
            let small = fill(stage, (&topic, 1), codec, 50, 64 * KIB)?;
            within(seconds(1), expect_range(&mut streams[1], 0..small)).await??;
            assert!(all.buffered_bytes() < MIB);

            let next = finish(held).len();
            within(seconds(1), expect_range(&mut streams[0], next..large)).await?
        })?;
    }
    Ok(())
}

#[test]
fn many_slow_streams_do_not_keep_the_decompression_budget() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(20)?;
        for partition in 0..20 {
            fill(stage, (&topic, partition), Codec::Zstd, 2, 256 * KIB)?;
        }
        let consumer = reading(stage, &topic).await?.decompression_memory(MIB);
        let (all, mut streams) = split(consumer.max_poll_records(1), 20).await?;
        let mut held = Vec::new();
        for stream in &mut streams {
            held.push(within(millis(300), stream.poll()).await?.unwrap());
            assert!(all.buffered_bytes() < 3 * MIB / 2);
        }
        for stream in &mut streams {
            within(millis(300), expect_range(stream, 1..64)).await??;
        }
        Ok(())
    })
}

#[test]
fn a_stalled_stream_does_not_make_an_idle_consumer_fetch_more_often() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, topic) = (stage.cluster(), stage.topic(2)?);
        let count = fill(stage, (&topic, 0), Codec::None, 10, 8 * KIB)?;
        let consumer = reading(stage, &topic).await?.max_partition_fetch_bytes(1);
        let (_all, mut streams) = split(consumer, 2).await?;
        assert!(timeout(seconds(60), streams[1].poll()).await.is_err());
        assert!(cluster.request_count(Api::Fetch) < 150);
        within(millis(200), expect_range(&mut streams[0], 0..count)).await?
    })
}

#[test]
fn a_record_wakes_only_its_own_stream() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(500)?;
        let (_all, streams) = split(reading(stage, &topic).await?, 500).await?;
        sleep(seconds(1)).await;
        let wake_ups = Arc::new(AtomicUsize::new(0));
        let mut tasks = Vec::new();
        for mut stream in streams {
            let wake_ups = wake_ups.clone();
            tasks.push(tokio::spawn(poll_fn(move |cx| {
                wake_ups.fetch_add(1, Ordering::Relaxed);
                stream
                    .poll_next_unpin(cx)
                    .map(|records| finish(records.unwrap()))
            })));
        }
        for (partition, task) in (0..20).zip(tasks) {
            sleep(millis(10)).await;
            stage.write(&topic, partition, ["x"])?;
            assert_eq!(task.await?[0].partition(), partition);
        }
        assert_eq!(wake_ups.load(Ordering::Relaxed), 500 + 20);
        Ok(())
    })
}

#[test]
fn a_streams_errors_go_to_the_caller_of_next() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..3)?;
        let (mut all, mut streams) = split(reading(stage, &topic).await?, 1).await?;
        drop(streams[0].poll().await);
        assert_eq!(all.next().await.unwrap_err().kind(), ErrorKind::Unfinished);
        expect_range(&mut streams[0], 0..3).await
    })
}
