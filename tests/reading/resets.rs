//! A position is replaced only on a broker's definite answer, and the application is told.

use std::time::{SystemTime, UNIX_EPOCH};

use ottla::{Consumer, ErrorKind, OffsetReset, Partition, Record, ResetReason, Start};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, scenario};

use crate::support::*;

const HOUR: i64 = 3_600_000;

/// Offsets 4 to 6 are three hours old, and 7 to 9 are new. Those before have been deleted.
async fn aged_log(stage: &Stage) -> Result<Partition> {
    let topic = stage.topic(1)?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
    let aged = |offset| Record::new("x").timestamp(if offset < 7 { now - 3 * HOUR } else { now });
    let records: Vec<_> = (0..10).map(aged).collect();
    let producer = stage.client().await?.producer().build()?;
    producer.topic(&topic).send_all(&records).await?.await?;
    stage.delete_records(&topic, 0, 4)?;
    Ok(Partition::new(topic, 0))
}

async fn consumer_at(
    stage: &Stage,
    partition: &Partition,
    start: Start,
    policy: Option<OffsetReset>,
) -> Result<Consumer> {
    let mut consumer = stage.client().await?.consumer().group(stage.name("group"));
    if let Some(policy) = policy {
        consumer = consumer.offset_reset(policy);
    }
    Ok(consumer.assign(partition.clone(), start).build()?)
}

scenario!(each_policy_chooses_its_offset_and_says_so, on every version);
async fn each_policy_chooses_its_offset_and_says_so(stage: &Stage) -> Result<()> {
    let partition = aged_log(stage).await?;
    let occasions = [
        (Start::Committed, None, ResetReason::NothingCommitted),
        (Start::Offset(1), Some(1), ResetReason::OutOfRange),
        (Start::Offset(50), Some(50), ResetReason::OutOfRange),
    ];
    for (policy, to) in [
        (OffsetReset::Earliest, 4),
        (OffsetReset::Latest, 10),
        (OffsetReset::ByDuration(millis(HOUR as u64)), 7),
    ] {
        for (start, from, reason) in occasions {
            let mut consumer = consumer_at(stage, &partition, start, Some(policy)).await?;
            let reset = expect_reset(&mut consumer).await?;
            assert_eq!((reset.from, reset.to, reset.reason), (from, to, reason));
            expect_offsets(&mut consumer, to..10).await?;
        }
    }
    Ok(())
}

scenario!(without_a_policy_a_position_out_of_range_is_an_error_until_a_seek);
async fn without_a_policy_a_position_out_of_range_is_an_error_until_a_seek(
    stage: &Stage,
) -> Result<()> {
    let partition = aged_log(stage).await?;
    for policy in [None, Some(OffsetReset::None)] {
        for (offset, words) in [(1, "3 offsets were deleted"), (50, "beyond the end")] {
            let mut consumer =
                consumer_at(stage, &partition, Start::Offset(offset), policy).await?;
            let error = expect_error(&mut consumer).await?;
            assert_eq!(
                (error.kind(), error.offset()),
                (ErrorKind::Position, Some(offset))
            );
            assert_mentions(&error, words);
            assert_mentions(&error, "auto.offset.reset");
            assert_eq!(consumer.position(&partition).await?, offset);
            consumer.seek(&partition, Start::Earliest)?;
            expect_offsets(&mut consumer, 4..10).await?;
        }
    }
    Ok(())
}

scenario!(with_nothing_committed_the_start_is_the_earliest_unless_the_policy_is_none);
async fn with_nothing_committed_the_start_is_the_earliest_unless_the_policy_is_none(
    stage: &Stage,
) -> Result<()> {
    let partition = aged_log(stage).await?;
    let mut consumer = consumer_at(stage, &partition, Start::Committed, None).await?;
    expect_offsets(&mut consumer, 4..10).await?;

    let policy = Some(OffsetReset::None);
    let mut consumer = consumer_at(stage, &partition, Start::Committed, policy).await?;
    assert_mentions(&expect_error(&mut consumer).await?, "nothing is committed");
    Ok(())
}

#[test]
fn a_partition_that_cannot_start_keeps_saying_so() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (_, partition) = numbered(stage, 0..1)?;
        let consumer = stage
            .client()
            .await?
            .consumer()
            .offset_reset(OffsetReset::None);
        let mut consumer = consumer.assign(partition, Start::Committed).build()?;
        for _ in 0..5 {
            let error = within(seconds(6), expect_error(&mut consumer)).await??;
            assert_eq!(error.kind(), ErrorKind::Position);
        }
        Ok(())
    })
}

#[test]
fn what_was_fetched_before_retention_passed_it_is_still_delivered() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = numbered(stage, 0..3)?;
        let mut consumer = reading(stage, &topic).await?.max_poll_records(1).build()?;
        expect_offsets(&mut consumer, [0]).await?;
        stage.write(&topic, 0, 3..9)?;
        stage.delete_records(&topic, 0, 8)?;
        tokio::time::sleep(seconds(2)).await;
        expect_offsets(&mut consumer, 1..3).await?;
        assert_mentions(
            &expect_error(&mut consumer).await?,
            "5 offsets were deleted",
        );
        Ok(())
    })
}

#[test]
fn no_failure_falls_through_to_the_policy() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, (_, partition)) = (stage.cluster(), numbered(stage, 0..10)?);
        let consumer = stage.client().await?.consumer().group("group");
        let consumer = consumer.assign(partition.clone(), Start::Committed);
        let mut first = consumer.clone().max_poll_records(6).build()?;
        expect_offsets(&mut first, 0..6).await?;
        first.close().await?;

        let mut faults = Vec::new();
        for (api, code) in [
            (Api::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT),
            (Api::Fetch, ErrorCode::KAFKA_STORAGE_ERROR),
        ] {
            let unknown = Action::Error(ErrorCode::UNKNOWN_SERVER_ERROR);
            for action in [
                Action::Error(code),
                unknown,
                Action::Omit,
                Action::Close,
                Action::Drop,
            ] {
                faults.push(cluster.inject(When::request(api), action));
            }
        }
        let mut second = consumer.offset_reset(OffsetReset::Latest).build()?;
        expect_offsets(&mut second, 6..10).await?;
        faults.iter().for_each(|fault| fault.assert_fired());
        Ok(())
    })
}

#[test]
fn an_old_leaders_word_does_not_reset_a_position() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let (cluster, (topic, partition)) = (stage.cluster(), numbered(stage, 0..10)?);
        let out_of_range = Action::Error(ErrorCode::OFFSET_OUT_OF_RANGE);
        cluster.inject(When::request(Api::Fetch), out_of_range);
        let asking = cluster.inject(When::request(Api::ListOffsets), Action::Delay(seconds(1)));
        let policy = Some(OffsetReset::Latest);
        let mut consumer = consumer_at(stage, &partition, Start::Offset(6), policy).await?;
        asking.wait_until_fired(1).await;
        let other = 3 - stage.leader(&topic, 0)?;
        cluster.move_leader(&topic, 0, other);
        expect_offsets(&mut consumer, 6..10).await
    })
}
