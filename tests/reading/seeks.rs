//! Moving, stopping and asking about a partition's position.

use ottla::{ErrorKind, Partition, Record, Start};
use ottla_testkit::{Action, Api, SeedRecord, When};
use ottla_tests::{Result, Setup, Stage, eventually, scenario};
use tokio::time::sleep;

use crate::support::*;

scenario!(every_kind_of_seek_arrives, on every version);
async fn every_kind_of_seek_arrives(stage: &Stage) -> Result<()> {
    let topic = stage.name("topic");
    stage.create_topic(&topic, 1, &[("retention.ms", "-1")])?;
    let partition = Partition::new(&topic, 0);
    let producer = stage.client().await?.producer().build()?;
    let timed = |offset: i64| Record::new("x").timestamp(1000 * offset);
    let records: Vec<_> = (0..10).map(timed).collect();
    producer.topic(&topic).send_all(&records).await?.await?;
    stage.delete_records(&topic, 0, 2)?;

    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_offsets(&mut consumer, 2..10).await?;
    let handle = consumer.handle();
    for (start, offset) in [
        (Start::Offset(7), 7),
        (Start::Earliest, 2),
        (Start::Time(4500), 5),
        (Start::BeforeEnd(1), 9),
        (Start::BeforeEnd(100), 2),
        (Start::Time(9001), 10),
        (Start::Latest, 10),
    ] {
        handle.seek(&partition, start)?;
        assert_eq!(handle.position(&partition).await?, offset, "{start:?}");
        assert_eq!(handle.lag(&partition).await?, 10 - offset as u64);
        expect_offsets(&mut consumer, offset..10).await?;
    }
    let watermarks = handle.watermarks(&partition).await?;
    assert_eq!((watermarks.earliest, watermarks.latest), (2, 10));
    assert_eq!(handle.offset_at(&partition, 3000).await?, Some(3));
    assert_eq!(handle.offset_at(&partition, 9001).await?, None);
    stage.write(&topic, 0, ["new"])?;
    expect_offsets(&mut consumer, [10]).await
}

scenario!(the_position_and_the_lag_follow_what_is_delivered);
async fn the_position_and_the_lag_follow_what_is_delivered(stage: &Stage) -> Result<()> {
    let (topic, partition) = numbered(stage, 0..10)?;
    let mut consumer = reading(stage, &topic).await?.max_poll_records(4).build()?;
    let has_lag = || Ok(consumer.assignment().iter().any(|it| it.lag.is_some()));
    eventually("the lag is known", has_lag).await?;
    assert_eq!(consumer.position(&partition).await?, 0);
    let _held = consumer.poll().await?;
    let status = &consumer.assignment()[0];
    assert_eq!((status.position, status.lag), (Some(4), Some(6)));
    Ok(())
}

scenario!(a_paused_partition_keeps_its_place_while_others_flow);
async fn a_paused_partition_keeps_its_place_while_others_flow(stage: &Stage) -> Result<()> {
    let topic = stage.topic(2)?;
    let paused = Partition::new(&topic, 0);
    stage.write(&topic, 0, ["a", "b", "c", "d"])?;
    let mut consumer = reading(stage, &topic).await?.max_poll_records(1).build()?;
    expect_texts(&mut consumer, &["a"]).await?;
    consumer.resume(&paused)?;
    expect_texts(&mut consumer, &["b"]).await?;

    consumer.pause(&paused)?;
    assert!(consumer.assignment()[0].is_paused);
    stage.write(&topic, 1, ["other"])?;
    expect_texts(&mut consumer, &["other"]).await?;
    consumer.resume(&paused)?;
    expect_texts(&mut consumer, &["c"]).await?;

    consumer.seek(&paused, Start::Earliest)?;
    consumer.pause(&paused)?;
    expect_silence(&mut consumer).await?;
    consumer.resume(&paused)?;
    expect_texts(&mut consumer, &["a", "b", "c", "d"]).await
}

#[test]
fn a_late_answer_does_not_undo_a_seek() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = numbered(stage, 0..10)?;
        for api in [Api::ListOffsets, Api::Fetch] {
            let delay = Action::DelayReply(millis(90));
            let late = stage.cluster().inject(When::request(api), delay);
            let consumer = reading(stage, &topic).await?;
            let mut consumer = consumer.fetch_max_wait(millis(100)).build()?;
            late.wait_until_fired(1).await;
            consumer.seek(&partition, Start::Offset(8))?;
            sleep(seconds(1)).await;
            expect_offsets(&mut consumer, 8..10).await?;
            consumer.close().await?;
        }
        Ok(())
    })
}

#[test]
fn a_seek_does_not_wait_for_a_parked_fetch() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = numbered(stage, 0..3)?;
        let consumer = reading(stage, &topic).await?;
        let mut consumer = consumer.fetch_max_wait(seconds(20)).build()?;
        expect_offsets(&mut consumer, 0..3).await?;
        consumer.seek(&partition, Start::Earliest)?;
        within(millis(200), expect_offsets(&mut consumer, 0..3)).await?
    })
}

#[test]
fn a_seek_to_a_future_time_skips_nothing_that_is_written_meanwhile() -> Result<()> {
    for earlier_questions in 0..2 {
        Setup::new().run_embedded(async |stage| {
            let (cluster, (topic, partition)) = (stage.cluster(), numbered(stage, 0..3)?);
            let when = When::request(Api::ListOffsets).skip(earlier_questions);
            let late = cluster.inject(when, Action::DelayReply(seconds(1)));
            let time = cluster.now() + 5000;
            let consumer = stage.client().await?.consumer();
            let mut consumer = consumer.assign(partition, Start::Time(time)).build()?;
            late.wait_until_fired(1).await;
            cluster.seed(&topic, 0, [SeedRecord::new("new").timestamp(time)]);
            expect_texts(&mut consumer, &["new"]).await
        })?;
    }
    Ok(())
}

#[test]
fn a_seek_that_cannot_be_is_an_error() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = numbered(stage, 0..1)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        expect_offsets(&mut consumer, [0]).await?;
        let foreign = consumer.seek(&Partition::new(&topic, 1), Start::Earliest);
        assert_mentions(&foreign.unwrap_err(), "is not assigned");
        let negative = consumer.seek(&partition, Start::Offset(-1));
        assert_mentions(&negative.unwrap_err(), "cannot be negative");

        consumer.seek(&partition, Start::Offset(i64::MAX))?;
        assert_eq!(
            expect_error(&mut consumer).await?.kind(),
            ErrorKind::Position
        );
        Ok(())
    })
}
