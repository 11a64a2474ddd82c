//! Records count as processed only when the application says so.

use ottla::{Consumer, ErrorKind, Partition, Start};
use ottla_tests::{Result, Setup, Stage, scenario};

use crate::support::*;

async fn commit(consumer: &Consumer, partition: &Partition) -> Result<i64> {
    consumer.commit().await?;
    let committed = consumer.committed(partition).await?;
    Ok(committed.map_or(0, |committed| committed.offset))
}

scenario!(only_what_was_dropped_comes_again_after_one_error);
async fn only_what_was_dropped_comes_again_after_one_error(stage: &Stage) -> Result<()> {
    let (topic, partition) = numbered(stage, 0..12)?;
    let consumer = reading(stage, &topic).await?.group(stage.name("group"));
    let mut consumer = consumer.max_poll_records(10).build()?;

    let mut first = consumer.poll().await?;
    let mut dropped = first.split_off(2);
    let held = dropped.split_off(5);
    first.done();
    dropped.iter().nth(2).unwrap().done();
    drop(dropped);

    let error = expect_error(&mut consumer).await?;
    assert_eq!(
        (error.kind(), error.offset()),
        (ErrorKind::Unfinished, Some(2))
    );
    assert_eq!(commit(&consumer, &partition).await?, 2);
    expect_offsets(&mut consumer, [2, 3, 5, 6, 10, 11]).await?;
    assert_eq!(commit(&consumer, &partition).await?, 7);
    held.done();
    assert_eq!(commit(&consumer, &partition).await?, 12);
    expect_silence(&mut consumer).await
}

#[test]
fn records_that_were_each_marked_done_may_be_dropped() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..5)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        consumer
            .poll()
            .await?
            .iter()
            .for_each(|record| record.done());
        expect_silence(&mut consumer).await
    })
}

#[test]
fn a_dropped_receipt_brings_back_its_one_record() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..5)?;
        let mut consumer = reading(stage, &topic).await?.build()?;
        for (record, receipt) in consumer.poll().await?.into_owned().into_iter().rev() {
            if text(&record) != "3" {
                receipt.done();
            }
        }
        assert_eq!(consumer.buffered_bytes(), 0);
        let error = expect_error(&mut consumer).await?;
        assert_eq!(error.kind(), ErrorKind::Unfinished);
        expect_offsets(&mut consumer, [3]).await?;
        expect_silence(&mut consumer).await
    })
}

#[test]
fn a_poll_splits_into_a_lease_for_each_partition() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(3)?;
        for partition in 0..3 {
            stage.write(&topic, partition, [partition; 2])?;
        }
        let mut consumer = reading(stage, &topic).await?.build()?;
        let mut parts = consumer.poll().await?.by_partition();
        assert_eq!(parts.len(), 3);
        parts.sort_by_key(|part| part.iter().next().map(|record| record.partition()));
        parts.pop().unwrap().done();
        drop(parts);

        let error = expect_error(&mut consumer).await?;
        assert_eq!(error.kind(), ErrorKind::Unfinished);
        let mut again: Vec<_> = take(&mut consumer, 4).await?.iter().map(text).collect();
        again.sort();
        assert_eq!(again, ["0", "0", "1", "1"]);
        Ok(())
    })
}

#[test]
fn records_from_before_a_seek_no_longer_count() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = numbered(stage, 0..10)?;
        let mut consumer = reading(stage, &topic).await?.group("group").build()?;
        let mut old = consumer.poll().await?;
        consumer.seek(&partition, Start::Offset(2))?;
        let _new = consumer.poll().await?;
        old.split_off(1).done();
        drop(old);
        assert_eq!(commit(&consumer, &partition).await?, 2);
        expect_silence(&mut consumer).await
    })
}
