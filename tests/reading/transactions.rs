//! Reading a log that transactions have written to.

use ottla::{Isolation, Partition, Record, Start, TransactionalProducer};
use ottla_tests::{Result, Setup, Stage, scenario};

use crate::support::*;

pub(crate) async fn transactional(stage: &Stage) -> Result<TransactionalProducer> {
    let producer = stage.client().await?.producer();
    Ok(producer.transactional(stage.name("writer")).await?)
}

/// Writes one record in a transaction of its own.
pub(crate) async fn transact(
    producer: &mut TransactionalProducer,
    topic: &str,
    value: &str,
    commits: bool,
) -> Result<()> {
    let topic = producer.topic(topic);
    let transaction = producer.begin().await?;
    transaction.send(&topic, Record::new(value)).await?.await?;
    match commits {
        true => transaction.commit().await?,
        false => transaction.abort().await?,
    }
    Ok(())
}

scenario!(aborted_records_and_markers_are_passed_over, on every version);
async fn aborted_records_and_markers_are_passed_over(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    let partition = Partition::new(&topic, 0);
    let (mut outer, mut inner) = (transactional(stage).await?, transactional(stage).await?);
    // The transaction that starts first ends last, so a broker lists them out of order.
    let handle = outer.topic(&topic);
    let long = outer.begin().await?;
    long.send(&handle, Record::new("void 1")).await?.await?;
    transact(&mut inner, &topic, "a", true).await?;
    transact(&mut inner, &topic, "void 2", false).await?;
    transact(&mut inner, &topic, "b", true).await?;
    stage.write(&topic, 0, ["c"])?;

    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_silence(&mut consumer).await?;
    assert_eq!(consumer.watermarks(&partition).await?.latest, 0);
    long.abort().await?;
    transact(&mut outer, &topic, "d", true).await?;
    transact(&mut outer, &topic, "void 3", false).await?;
    expect_texts(&mut consumer, &["a", "b", "c", "d"]).await?;
    while consumer.position(&partition).await? < 13 {
        assert!(consumer.poll().within(millis(50)).await?.is_none());
    }
    assert_eq!(consumer.lag(&partition).await?, 0);

    // Each reply now holds one batch: aborted records alone, or a marker without its records.
    let one_by_one = reading(stage, &topic).await?.max_partition_fetch_bytes(1);
    expect_texts(&mut one_by_one.build()?, &["a", "b", "c", "d"]).await?;

    let uncommitted = reading(stage, &topic)
        .await?
        .isolation(Isolation::ReadUncommitted);
    let all = ["void 1", "a", "void 2", "b", "c", "d", "void 3"];
    expect_texts(&mut uncommitted.build()?, &all).await
}

/// Under the old leader's epoch, the offset would lie past that epoch's end, as after a truncation.
#[test]
fn a_commit_behind_a_new_leaders_aborted_records_is_no_truncation() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..1)?;
        let mut first = reading(stage, &topic).await?.group("group").build()?;
        expect_offsets(&mut first, [0]).await?;

        let new_leader = 3 - stage.leader(&topic, 0)?;
        stage.cluster().move_leader(&topic, 0, new_leader);
        first.pause(&Partition::new(&topic, 0))?;
        transact(&mut transactional(stage).await?, &topic, "void", false).await?;
        stage.write(&topic, 0, ["unfinished"])?;
        first.resume(&Partition::new(&topic, 0))?;
        let _unfinished = first.poll().await?;
        first.close().await?;
        assert_eq!(stage.committed("group", &topic)?[&0], 3);

        let second = stage.client().await?.consumer().group("group");
        let mut second = second.assign_topic(&topic, Start::Committed).build()?;
        expect_texts(&mut second, &["unfinished"]).await
    })
}
