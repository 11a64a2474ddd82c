//! Requests that go unanswered, and commits whose outcome is unknown.

use std::time::Duration;

use ottla::{ErrorKind, Outcome, Record};
use ottla_rig::{ApiKey, Rule};
use ottla_testkit::{Action, Api, ErrorCode, Fault, When};
use ottla_tests::{Result, Stage, seconds};
use tokio::time::sleep;

use crate::support::*;

in_both_protocols!(
    lost_replies_change_no_outcome,
    v2_4 = kafka_2_4,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn lost_replies_change_no_outcome(stage: &Stage) -> Result<()> {
    let mut writer = Writer::new(stage).await?;
    let lose_next = |api| stage.lose_replies(api, &[1]);

    let commit = lose_next(Api::EndTxn);
    writer.commit("first").await?;
    let abort = lose_next(Api::EndTxn);
    writer.write("aborted").await?.abort().await?;
    let write = lose_next(Api::Produce);
    writer.commit("second").await?;
    writer.commit("third").await?;

    assert_eq!([commit.count(), abort.count(), write.count()], [1, 1, 1]);
    writer.expect(stage, &["first", "second", "third"]).await
}

#[test]
fn a_commit_that_arrives_late_does_not_commit_the_next_transaction() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let delay = Action::Delay(seconds(40));
        let late = stage.cluster().inject(When::request(Api::EndTxn), delay);
        writer.commit("first").await?;
        late.assert_fired();

        let transaction = writer.write("aborted").await?;
        sleep(seconds(20)).await;
        transaction.abort().await?;
        writer.commit("second").await?;
        writer.expect(stage, &["first", "second"]).await
    })
}

/// Kafka 2 does not ask the coordinator about a write, and so accepts one that comes late.
fn after_a_late_write(
    api: Api,
    check: impl AsyncFn(&Stage, Writer, Input) -> Result<()>,
) -> Result<()> {
    // It comes either before the producer has a new epoch, or after.
    for init_delay in [seconds(10), Duration::ZERO] {
        kafka_2_8().run_embedded(async |stage| {
            let mut writer =
                Writer::with(stage, |producer| producer.max_block(seconds(20))).await?;
            let (input, cluster) = (Input::new(stage)?, stage.cluster());
            let mut consumer = input.consumer(stage, Ownership::Classic).await?;
            let late = cluster.inject(When::request(api), Action::Delay(seconds(35)));
            cluster.inject(
                When::request(Api::InitProducerId),
                Action::Delay(init_delay),
            );
            let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
            assert!(transaction.commit().await.unwrap_err().aborted());
            late.assert_fired();
            sleep(seconds(30)).await;
            check(stage, writer, input).await
        })?;
    }
    Ok(())
}

#[test]
fn a_record_that_arrives_after_its_abort_is_not_committed_with_the_next_transaction() -> Result<()>
{
    after_a_late_write(Api::Produce, async |stage, mut writer, _| {
        writer.commit("next").await?;
        writer.expect(stage, &["next"]).await
    })
}

#[test]
#[ignore = "needs real Kafka"]
fn a_record_that_reaches_a_real_broker_after_its_abort_is_not_committed() -> Result<()> {
    kafka_2_8().run_real(async |stage| {
        let client_id = stage.name("late");
        let mut writer = Writer::with(stage, |producer| {
            producer.client_id(&client_id).request_timeout(seconds(3))
        })
        .await?;
        let delay = ottla_rig::Fault::DelayRequest(seconds(5));
        let rule = Rule::nth(1, ApiKey::PRODUCE, delay).client_id(&client_id);
        let late = stage.kafka().inject(rule);
        let transaction = writer.producer.begin().await?;
        transaction.send(&writer.topic, Record::new("late")).await?;
        settles_on(1, async || Ok(late.fired())).await?;
        transaction.abort().await?;

        // A broker that refuses the record leaves nothing to wait for.
        sleep(seconds(4)).await;
        writer.commit("next").await?;
        writer.expect(stage, &["next"]).await
    })
}

#[test]
fn offsets_that_arrive_after_their_abort_are_not_committed_with_the_next_transaction() -> Result<()>
{
    after_a_late_write(Api::TxnOffsetCommit, async |stage, mut writer, input| {
        let other = Input {
            topic: Input::new(stage)?.topic,
            group: input.group.clone(),
        };
        let mut consumer = other.consumer(stage, Ownership::Manual).await?;
        writer.copy(consumer.poll().await?).await?.commit().await?;
        assert!(stage.committed(&input.group, &input.topic)?.is_empty());
        Ok(())
    })
}

#[test]
fn an_unanswered_write_to_a_topic_that_is_then_deleted_does_not_hold_the_producer_up() -> Result<()>
{
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let doomed = writer.producer.topic(stage.topic(1)?);
        let fault = cut_off(stage, Api::Produce);
        let transaction = writer.producer.begin().await?;
        transaction.send(&doomed, Record::new("no")).await?;
        fault.wait_until_fired(1).await;
        stage.delete_topic(doomed.name())?;
        transaction.abort().await?;
        fault.remove();
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn an_error_that_follows_the_commit_is_not_taken_for_an_abort() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let error = Action::ErrorAfterEffect(ErrorCode::UNKNOWN_SERVER_ERROR);
        let fault = stage.cluster().inject(When::request(Api::EndTxn), error);
        writer.commit("first").await?;
        fault.assert_fired();
        writer.commit("second").await?;
        writer.expect(stage, &["first", "second"]).await
    })
}

#[test]
fn a_fence_from_a_coordinator_that_is_behind_stops_nothing() -> Result<()> {
    for code in [
        ErrorCode::PRODUCER_FENCED,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ] {
        embedded(async |stage| {
            let mut writer = Writer::new(stage).await?;
            let twice = || When::request(Api::EndTxn).times(2);
            let commit = stage.cluster().inject(twice(), Action::Error(code));
            writer.commit("first").await?;
            let abort = stage.cluster().inject(twice(), Action::Error(code));
            writer.write("aborted").await?.abort().await?;
            writer.commit("second").await?;
            commit.assert_fired();
            abort.assert_fired();
            writer.expect(stage, &["first", "second"]).await
        })?;
    }
    Ok(())
}

fn fence_for_good(stage: &Stage) {
    let fenced = Action::Error(ErrorCode::PRODUCER_FENCED);
    stage
        .cluster()
        .inject(When::request(Api::EndTxn).always(), fenced);
}

#[test]
fn a_commit_that_may_have_happened_before_the_fencing_is_unknown() -> Result<()> {
    // A coordinator gives these also when it loses its place after it has logged the commit.
    for first_answer in [
        Action::CloseAfterEffect,
        Action::ErrorAfterEffect(ErrorCode::NOT_COORDINATOR),
        Action::ErrorAfterEffect(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    ] {
        embedded(async |stage| {
            let mut writer = Writer::new(stage).await?;
            let commit = When::request(Api::EndTxn);
            stage.cluster().inject(commit, first_answer.clone());
            fence_for_good(stage);
            let error = writer.commit("a").await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Fenced);
            assert_eq!(error.outcome(), Some(Outcome::Unknown));
            let error = writer.producer.resolve().await.unwrap_err();
            assert_eq!(error.outcome(), Some(Outcome::Unknown));
            writer.expect(stage, &["a"]).await
        })?;
    }
    Ok(())
}

/// Copies "a" in a transaction whose commit gets no answer, until the fault is removed.
async fn commit_in_doubt(stage: &Stage) -> Result<(Writer, ottla::Consumer, Fault)> {
    let mut writer = Writer::with(stage, |producer| producer.max_block(seconds(5))).await?;
    let input = Input::new(stage)?;
    let mut consumer = input.consumer(stage, Ownership::Classic).await?;
    let fault = cut_off(stage, Api::EndTxn);
    let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
    let error = transaction.commit().await.unwrap_err();
    assert!(!error.aborted());
    assert_eq!(error.outcome(), Some(Outcome::Unknown));
    Ok((writer, consumer, fault))
}

#[test]
fn an_unknown_outcome_stays_unknown_until_it_is_resolved() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, mut consumer, fault) = commit_in_doubt(stage).await?;
        let error = writer.producer.begin().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        let error = writer.producer.resolve().await.unwrap_err();
        assert_eq!(error.outcome(), Some(Outcome::Unknown));

        fault.remove();
        writer.producer.resolve().await?;
        let records = next(&mut consumer, "b").await?;
        writer.copy(records).await?.commit().await?;
        writer.expect(stage, &["a", "b"]).await
    })
}

#[test]
fn an_unknown_outcome_resolves_as_aborted_once_the_transaction_has_timed_out() -> Result<()> {
    version_2().run_embedded(async |stage| {
        let (mut writer, mut consumer, fault) = commit_in_doubt(stage).await?;
        sleep(seconds(70)).await;
        fault.remove();
        assert!(writer.producer.resolve().await.unwrap_err().aborted());
        let records = next(&mut consumer, "a").await?;
        writer.copy(records).await?.commit().await?;
        writer.expect(stage, &["a"]).await
    })
}

#[test]
fn a_refusal_that_contradicts_the_commit_is_not_reported_as_an_abort() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let commit = When::request(Api::EndTxn);
        stage.cluster().inject(commit, Action::CloseAfterEffect);
        refuse(stage, Api::EndTxn, ErrorCode::TRANSACTION_ABORTABLE);
        let error = writer.commit("a").await.unwrap_err();
        assert_eq!(error.outcome(), Some(Outcome::Unknown));
        writer.expect(stage, &["a"]).await
    })
}

#[test]
fn after_an_outcome_that_nobody_can_tell_the_consumer_goes_on_from_the_groups_offsets() -> Result<()>
{
    for (first_try, following) in [(Action::CloseAfterEffect, "b"), (Action::Close, "a")] {
        embedded(async |stage| {
            let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
            let mut consumer = input.consumer(stage, Ownership::Classic).await?;
            let commit = When::request(Api::EndTxn);
            stage.cluster().inject(commit, first_try.clone());
            fence_for_good(stage);
            let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
            let error = transaction.commit().await.unwrap_err();
            assert_eq!(error.outcome(), Some(Outcome::Unknown));
            next(&mut consumer, following).await.map(drop)
        })?;
    }
    Ok(())
}

#[test]
fn close_reports_a_commit_that_is_still_in_doubt_by_its_deadline() -> Result<()> {
    embedded(async |stage| {
        let (writer, _consumer, _fault) = commit_in_doubt(stage).await?;
        let start = tokio::time::Instant::now();
        let closed = writer.producer.close().within(seconds(20)).await;
        assert_eq!(closed.unwrap_err().outcome(), Some(Outcome::Unknown));
        assert_eq!(start.elapsed().as_secs(), 20);
        Ok(())
    })
}
