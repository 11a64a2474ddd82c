//! A consumer stays within its budgets, and what fills them stops no more than it must.

use ottla::{Compression, Consumer, Partition, Record, Records};
use ottla_records::Codec;
use ottla_testkit::Api;
use ottla_tests::{Result, Setup, Stage, scenario};
use tokio::time::sleep;

use crate::support::*;

/// The default of `fetch.memory` and of `decompression.memory`.
const BUDGET: usize = 32 * MIB;

/// Six partitions of 2 GiB in all, which zstd has made a thousand times smaller.
pub(crate) fn two_compressed_gigabytes(stage: &Stage) -> Result<String> {
    let topic = stage.topic(6)?;
    for partition in 0..6 {
        fill(stage, (&topic, partition), Codec::Zstd, 342, MIB)?;
    }
    Ok(topic)
}

/// Polls without finishing anything until nothing more comes, and checks the memory on the way.
async fn hold_all(consumer: &mut Consumer, most: usize) -> Result<Vec<Records>> {
    let mut held = Vec::new();
    while let Some(records) = consumer.poll().within(seconds(10)).await? {
        held.push(records);
        assert!(
            consumer.buffered_bytes() <= most,
            "{}",
            consumer.buffered_bytes()
        );
    }
    Ok(held)
}

fn size_of(held: &[Records]) -> usize {
    held.iter().map(Records::bytes).sum()
}

#[test]
fn a_stalled_consumer_decompresses_only_what_it_was_asked_for() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = two_compressed_gigabytes(stage)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        sleep(seconds(60)).await;
        assert!((1..4 * MIB).contains(&consumer.buffered_bytes()));
        let _held = consumer.poll().await?;
        sleep(seconds(60)).await;
        assert!(consumer.buffered_bytes() < 12 * MIB);
        Ok(())
    })
}

#[test]
fn a_consumer_that_finishes_nothing_stops_at_its_budget_and_goes_on_with_room() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let compressed = two_compressed_gigabytes(stage)?;
        let plain = stage.topic(1)?;
        fill(stage, (&plain, 0), Codec::None, 50, MIB)?;
        for topic in [compressed, plain] {
            let mut consumer = reading(stage, &topic).await?.build()?;
            let held = hold_all(&mut consumer, BUDGET + 5 * MIB).await?;
            assert!(size_of(&held) > BUDGET / 2);

            let waiting = tokio::spawn(async move { take(&mut consumer, 1).await });
            sleep(seconds(1)).await;
            assert!(!waiting.is_finished());
            held.into_iter().for_each(Records::done);
            within(millis(10), waiting).await???;
        }
        Ok(())
    })
}

scenario!(a_producers_compressed_records_stay_within_small_budgets);
async fn a_producers_compressed_records_stay_within_small_budgets(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let producer = stage
        .client()
        .await?
        .producer()
        .compression(Compression::Zstd)
        .build()?;
    let zeros = vec![0; 256 * KIB];
    for _ in 0..64 {
        producer.topic(&topic).write(Record::new(&zeros)).await?;
    }
    let consumer = reading(stage, &topic).await?.fetch_memory(MIB);
    let mut consumer = consumer.decompression_memory(MIB).build()?;
    let mut count = 0;
    while count < 64 {
        let records = consumer.gather(usize::MAX, millis(200)).await?;
        assert!(consumer.buffered_bytes() < 2 * MIB);
        count += finish(records).len();
    }
    Ok(())
}

#[test]
fn a_batch_that_decompresses_past_the_budget_is_the_only_one_that_does() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(2)?;
        for partition in 0..2 {
            fill(stage, (&topic, partition), Codec::Zstd, 2, 40 * MIB)?;
        }
        let mut consumer = reading(stage, &topic).await?.build()?;
        for _ in 0..4 {
            let held = hold_all(&mut consumer, 42 * MIB).await?;
            assert_eq!(size_of(&held) / MIB, 40);
            held.into_iter().for_each(Records::done);
        }
        assert_eq!(consumer.buffered_bytes(), 0);
        Ok(())
    })
}

#[test]
fn the_index_of_tiny_records_counts_too() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let batch = batch_of(Codec::Zstd, &vec![&b""[..]; 200_000], |_, _| {})?;
        stage.cluster().append_raw(&topic, 0, &batch, 200_000);
        let (batch_size, budget) = (4 * MIB, MIB);
        let consumer = reading(stage, &topic).await?.decompression_memory(budget);
        let most = batch.len() + batch_size + budget;

        let held = hold_all(&mut consumer.clone().build()?, most).await?;
        assert!(held.len() < 100);
        let mut consumer = consumer.build()?;
        let gathered = consumer.gather(usize::MAX, seconds(10)).await?;
        assert!(!gathered.is_empty() && consumer.buffered_bytes() <= most);
        Ok(())
    })
}

#[test]
fn an_ordinary_batch_after_a_very_compressible_one_takes_only_its_own_size() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let count = fill(stage, (&topic, 0), Codec::Zstd, 1, MIB)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        take(&mut consumer, count).await?;
        let mut noise = vec![0; 100 * KIB];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        stage
            .cluster()
            .seed_compressed(&topic, 0, Compression::Zstd, [noise]);
        let _held = consumer.poll().await?;
        assert!(consumer.buffered_bytes() < MIB);
        Ok(())
    })
}

#[test]
fn a_paused_partition_holds_no_memory_and_slows_no_other() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(6)?;
        let mut count = 0;
        for partition in 0..6 {
            count = fill(stage, (&topic, partition), Codec::None, 20, 128 * KIB)?;
        }
        let consumer = reading(stage, &topic).await?.fetch_memory(2 * MIB);
        let mut consumer = consumer.max_partition_fetch_bytes(150 * KIB).build()?;
        sleep(seconds(1)).await;
        let paused = Partition::new(&topic, 0);
        consumer.pause(&paused)?;

        let others = within(millis(10), take(&mut consumer, 5 * count)).await??;
        assert!(others.iter().all(|record| record.partition() != 0));
        assert_eq!(consumer.buffered_bytes(), 0);
        consumer.resume(&paused)?;
        expect_offsets(&mut consumer, 0..count as i64).await
    })
}

#[test]
fn an_idle_broker_does_not_take_the_last_room_from_a_busy_one() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let topic = stage.topic(2)?;
        for partition in 0..2 {
            stage
                .cluster()
                .move_leader(&topic, partition, partition + 1);
        }
        fill(stage, (&topic, 1), Codec::None, 200, 8 * KIB)?;
        let mut consumer = reading(stage, &topic).await?.fetch_memory(MIB).build()?;
        let _held = hold_all(&mut consumer, 2 * MIB).await?;
        assert!(consumer.buffered_bytes() > MIB - 10 * KIB);
        Ok(())
    })
}

#[test]
fn a_stalled_consumer_stops_fetching_a_trickle() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(1)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        for number in 0..500 {
            stage.write(&topic, 0, [number])?;
            sleep(millis(100)).await;
        }
        assert!(stage.cluster().request_count(Api::Fetch) < 50);
        within(millis(10), expect_offsets(&mut consumer, 0..500)).await?
    })
}
