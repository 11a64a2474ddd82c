//! A new leader may lack records that have been read (KIP-320).

use ottla::{Consumer, ErrorKind, OffsetReset, Partition, ResetReason, Start};
use ottla_rig::{NewTopic, wait_for};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage};
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::support::*;

const REGROWN: [&str; 4] = ["w", "x", "y", "z"];

/// Reads offsets 0 to 5 with and without a policy. `cut` then replaces those from 3 on.
async fn truncation_is_found(
    stage: &Stage,
    topic: &str,
    cut: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut strict = reading(stage, topic).await?.build()?;
    let lenient = reading(stage, topic).await?;
    let mut lenient = lenient.offset_reset(OffsetReset::Latest).build()?;
    expect_offsets(&mut strict, 0..6).await?;
    expect_offsets(&mut lenient, 0..6).await?;
    cut()?;
    stage.write(topic, 0, REGROWN)?;

    let reset = expect_reset(&mut lenient).await?;
    assert_eq!(
        (reset.from, reset.to, reset.reason),
        (Some(6), 3, ResetReason::Truncated)
    );
    expect_texts(&mut lenient, &REGROWN).await?;

    let error = expect_error(&mut strict).await?;
    assert_eq!(
        (error.kind(), error.offset()),
        (ErrorKind::Position, Some(3))
    );
    assert_mentions(&error, "truncated to offset 3");
    strict.seek(&Partition::new(topic, 0), Start::Offset(3))?;
    expect_texts(&mut strict, &REGROWN).await
}

/// Offsets 0 to 2 and 3 to 5, in two batches.
fn two_batches(stage: &Stage) -> Result<(String, Partition)> {
    let (topic, partition) = numbered(stage, 0..3)?;
    stage.write(&topic, 0, 3..6)?;
    Ok((topic, partition))
}

#[test]
fn a_log_that_was_cut_and_has_regrown_is_noticed_through_passing_errors() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, (topic, _)) = (stage.cluster(), two_batches(stage)?);
        let checks = || When::request(Api::OffsetForLeaderEpoch).times(2);
        let faults = [
            Action::Error(ErrorCode::FENCED_LEADER_EPOCH),
            Action::Error(ErrorCode::UNKNOWN_LEADER_EPOCH),
            Action::Error(ErrorCode::OFFSET_NOT_AVAILABLE),
            Action::Omit,
        ]
        .map(|action| cluster.inject(checks(), action));
        let cut = || {
            cluster.truncate(&topic, 0, 3);
            Ok(())
        };
        truncation_is_found(stage, &topic, cut).await?;
        faults.iter().for_each(|fault| fault.assert_fired());
        Ok(())
    })
}

#[test]
#[ignore = "needs real Kafka"]
fn an_unclean_election_is_noticed() -> Result<()> {
    let setup = Setup::new().brokers(2).exclusive();
    setup.run_real(async |stage| {
        let (kafka, topic) = (stage.kafka(), stage.name("topic"));
        let unclean = NewTopic::new(&topic).placement([[1, 2]]);
        let unclean = unclean.config("unclean.leader.election.enable", true);
        block_in_place(|| kafka.witness().create_topic(&unclean))?;
        stage.write(&topic, 0, 0..3)?;
        block_in_place(|| kafka.broker(2).terminate())?;
        stage.write(&topic, 0, 3..6)?;

        let elect_the_stale_broker = || {
            stage.kill(1)?;
            stage.start(2)?;
            let leads = || Ok((stage.leader(&topic, 0).ok() == Some(2)).then_some(()));
            block_in_place(|| wait_for("an unclean election", seconds(100), leads))
        };
        truncation_is_found(stage, &topic, elect_the_stale_broker).await
    })
}

async fn by_threes(stage: &Stage, topic: &str) -> Result<Consumer> {
    Ok(reading(stage, topic).await?.max_poll_records(3).build()?)
}

#[test]
fn records_that_were_only_fetched_are_replaced_without_an_error() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = two_batches(stage)?;
        let mut consumer = by_threes(stage, &topic).await?;
        expect_offsets(&mut consumer, 0..3).await?;
        stage.cluster().truncate(&topic, 0, 3);
        stage.write(&topic, 0, REGROWN)?;
        sleep(seconds(2)).await;
        expect_texts(&mut consumer, &REGROWN).await
    })
}

#[test]
fn unfinished_records_before_the_cut_come_again() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, _) = two_batches(stage)?;
        let consumer = reading(stage, &topic).await?;
        let mut consumer = consumer.offset_reset(OffsetReset::Latest).build()?;
        let mut records = consumer.poll().await?;
        let _unfinished = records.split_off(1);
        records.done();
        stage.cluster().truncate(&topic, 0, 3);
        assert_eq!(expect_reset(&mut consumer).await?.to, 1);
        expect_offsets(&mut consumer, 1..3).await
    })
}

#[test]
fn a_committed_offset_is_checked_by_the_next_consumer() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = two_batches(stage)?;
        let consumer = stage.client().await?.consumer().group("group");
        let consumer = consumer.assign(partition, Start::Committed);
        let mut first = consumer.clone().build()?;
        expect_offsets(&mut first, 0..6).await?;
        first.close().await?;
        stage.cluster().truncate(&topic, 0, 3);
        stage.write(&topic, 0, REGROWN)?;
        let error = expect_error(&mut consumer.build()?).await?;
        assert_mentions(&error, "truncated to offset 3");
        Ok(())
    })
}

#[test]
fn a_leader_that_cannot_be_asked_proves_no_loss() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let (cluster, (topic, _)) = (stage.cluster(), two_batches(stage)?);
        let mut consumer = by_threes(stage, &topic).await?;
        expect_offsets(&mut consumer, 0..6).await?;
        // One topic, and partition 0 with no error, an epoch of -1 and an end of -1.
        let mut unknown = vec![0, 0, 0, 0, 2, topic.len() as u8 + 1];
        unknown.extend([topic.as_bytes(), &[2], &[0; 6], &[0xff; 12], &[0; 3]].concat());
        let when = When::request(Api::OffsetForLeaderEpoch);
        let answer = cluster.inject(when, Action::ReplyBody(unknown));
        cluster.move_leader(&topic, 0, 3 - stage.leader(&topic, 0)?);
        stage.write(&topic, 0, ["new"])?;
        expect_offsets(&mut consumer, [6]).await?;
        answer.assert_fired();
        assert_eq!(cluster.request_count(Api::OffsetForLeaderEpoch), 1);
        Ok(())
    })
}

#[test]
fn a_reader_ends_where_a_truncated_log_now_ends() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (topic, partition) = two_batches(stage)?;
        let parked = stage
            .cluster()
            .inject(When::request(Api::Fetch), Action::Delay(seconds(1)));
        let mut reader = reading(stage, &topic).await?.build_reader()?;
        parked.wait_until_fired(1).await;
        stage.cluster().truncate(&topic, 0, 3);
        assert_eq!(read_to_end(&mut reader).await?.len(), 3);
        assert_eq!(reader.position(&partition).await?, 3);
        Ok(())
    })
}
