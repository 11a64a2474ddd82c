//! Offsets inside a transaction, and the rewind after an abort.

use ottla::{ErrorKind, Outcome, Partition, Start};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Stage, scenario, seconds};
use tokio::time::sleep;

use crate::support::*;

async fn commit_and_rewind(stage: &Stage, ownership: Ownership) -> Result<()> {
    let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
    let mut consumer = input.consumer(stage, ownership).await?;
    for (value, offset) in [("a", 1), ("b", 2)] {
        let records = next(&mut consumer, value).await?;
        writer.copy(records).await?.abort().await?;
        drop(writer.copy(next(&mut consumer, value).await?).await?);
        let records = next(&mut consumer, value).await?;
        writer.copy(records).await?.commit().await?;
        input.expect_committed(stage, offset).await?;
    }
    consumer.close().await?;
    let mut successor = input.consumer(stage, ownership).await?;
    let records = next(&mut successor, "c").await?;
    writer.copy(records).await?.commit().await?;
    writer.expect(stage, &["a", "b", "c"]).await
}

in_both_protocols!(
    a_classic_member_is_rewound_by_an_abort_and_moved_by_a_commit,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn a_classic_member_is_rewound_by_an_abort_and_moved_by_a_commit(
    stage: &Stage,
) -> Result<()> {
    commit_and_rewind(stage, Ownership::Classic).await
}

in_both_protocols!(a_kip_848_member_is_rewound_by_an_abort_and_moved_by_a_commit);
async fn a_kip_848_member_is_rewound_by_an_abort_and_moved_by_a_commit(
    stage: &Stage,
) -> Result<()> {
    commit_and_rewind(stage, Ownership::Kip848).await
}

in_both_protocols!(
    assigned_partitions_are_rewound_by_an_abort_and_moved_by_a_commit,
    v2_4 = kafka_2_4,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn assigned_partitions_are_rewound_by_an_abort_and_moved_by_a_commit(
    stage: &Stage,
) -> Result<()> {
    commit_and_rewind(stage, Ownership::Manual).await
}

scenario!(
    a_member_is_told_which_broker_its_offsets_need,
    v2_4 = kafka_2_4()
);
async fn a_member_is_told_which_broker_its_offsets_need(stage: &Stage) -> Result<()> {
    let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
    let mut consumer = input.consumer(stage, Ownership::Classic).await?;
    let transaction = writer.copy(next(&mut consumer, "a").await?).await?;
    let error = transaction.commit().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(error.outcome(), Some(Outcome::NotWritten));
    assert_mentions(&error, "Kafka 2.5");
    writer.commit("plain").await?;
    writer.expect(stage, &["plain"]).await
}

in_both_protocols!(input_that_the_fenced_instance_had_copied_is_not_copied_again);
async fn input_that_the_fenced_instance_had_copied_is_not_copied_again(
    stage: &Stage,
) -> Result<()> {
    let (mut old, input) = (Writer::new(stage).await?, Input::new(stage)?);
    let mut old_consumer = input.consumer(stage, Ownership::Manual).await?;
    // No group keeps the new instance from reading before its producer has fenced the old one.
    let mut consumer = input.consumer(stage, Ownership::Manual).await?;
    let stale = next(&mut consumer, "a").await?;
    let records = next(&mut old_consumer, "a").await?;
    old.copy(records).await?.commit().await?;

    let producer = stage.client().await?.producer();
    let mut new = Writer::start(producer, old.id.clone(), old.topic.name()).await?;
    assert!(new.copy(stale).await?.commit().await.unwrap_err().aborted());
    let records = next(&mut consumer, "b").await?;
    new.copy(records).await?.commit().await?;
    new.expect(stage, &["a", "b"]).await
}

#[test]
fn a_consumer_that_waits_for_its_producer_does_not_undo_the_old_instances_commits() -> Result<()> {
    embedded(async |stage| {
        let (mut old, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut old_consumer = input.consumer(stage, Ownership::Manual).await?;
        let waiting = input.consumer(stage, Ownership::Manual).await?;
        sleep(seconds(1)).await;
        let records = next(&mut old_consumer, "a").await?;
        old.copy(records).await?.commit().await?;
        sleep(seconds(30)).await;
        waiting.close().await?;
        input.expect_committed(stage, 1).await
    })
}

#[test]
fn outside_transactions_assigned_partitions_are_committed_once_a_record_is_done() -> Result<()> {
    version_2().run_embedded(async |stage| {
        let input = Input::new(stage)?;
        let mut consumer = input.consumer(stage, Ownership::Manual).await?;
        next(&mut consumer, "a").await?.done();
        input.expect_committed(stage, 1).await
    })
}

#[test]
fn a_seek_may_copy_committed_input_again() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let cluster = stage.cluster();
        cluster.set_committed(&input.group, &input.topic, 0, 2);
        let mut consumer = input.consumer(stage, Ownership::Manual).await?;
        let before_seek = writer.copy(next(&mut consumer, "c").await?).await?;
        consumer.seek(&Partition::new(&input.topic, 0), Start::Earliest)?;
        assert!(before_seek.commit().await.unwrap_err().aborted());

        drop(writer.copy(next(&mut consumer, "a").await?).await?);
        let records = next(&mut consumer, "a").await?;
        writer.copy(records).await?.commit().await?;
        input.expect_committed(stage, 1).await
    })
}

#[test]
fn one_transaction_commits_for_several_consumers_or_for_none() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let mut readers = Vec::new();
        for ownership in Ownership::ALL {
            let input = Input::new(stage)?;
            readers.push((input.consumer(stage, ownership).await?, input));
        }
        let third = When::request(Api::TxnOffsetCommit).skip(2);
        let refusal = Action::Error(ErrorCode::TRANSACTION_ABORTABLE);
        stage.cluster().inject(third, refusal);
        for commits in [false, true] {
            let mut transaction = writer.producer.begin().await?;
            for (consumer, _) in &mut readers {
                transaction.consume(next(consumer, "a").await?);
                transaction.consume(next(consumer, "b").await?);
            }
            assert_eq!(transaction.commit().await.is_ok(), commits);
            for (_, input) in &readers {
                let committed = stage.cluster().committed(&input.group, &input.topic, 0);
                assert_eq!(committed, commits.then_some(2));
            }
        }
        Ok(())
    })
}

#[test]
fn a_commit_cannot_pass_records_that_are_held_outside_it() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let held = next(&mut consumer, "a").await?;
        let transaction = writer.copy(next(&mut consumer, "b").await?).await?;
        assert_mentions(&transaction.commit().await.unwrap_err(), "offset 0");

        held.done();
        let records = next(&mut consumer, "b").await?;
        writer.copy(records).await?.commit().await?;
        input.expect_committed(stage, 2).await
    })
}

#[test]
fn an_abort_rewinds_even_records_that_were_marked_done() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let records = next(&mut consumer, "a").await?;
        records.iter().for_each(|record| record.done());
        writer.copy(records).await?.abort().await?;
        next(&mut consumer, "a").await.map(drop)
    })
}

#[test]
fn a_consumer_in_transactions_makes_no_automatic_commit() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let records = next(&mut consumer, "a").await?;
        writer.copy(records).await?.commit().await?;
        next(&mut consumer, "b").await?.done();
        sleep(seconds(30)).await;
        consumer.close().await?;
        assert_eq!(stage.cluster().request_count(Api::OffsetCommit), 0);
        Ok(())
    })
}

#[test]
fn an_automatic_commit_that_is_being_retried_cannot_undo_a_transactions() -> Result<()> {
    race_an_automatic_commit(Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS))
}

#[test]
fn an_automatic_commit_that_is_still_in_flight_cannot_undo_a_transactions() -> Result<()> {
    race_an_automatic_commit(Action::Delay(seconds(5)))
}

fn race_an_automatic_commit(hindrance: Action) -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let plain_commits = When::request(Api::OffsetCommit).times(3);
        let fault = stage.cluster().inject(plain_commits, hindrance.clone());
        next(&mut consumer, "a").await?.done();
        fault.wait_until_fired(1).await;

        loop {
            let transaction = writer.copy(next(&mut consumer, "b").await?).await?;
            match transaction.commit().await {
                Err(error) if error.aborted() => sleep(seconds(1)).await,
                other => break other?,
            }
        }
        sleep(seconds(30)).await;
        input.expect_committed(stage, 2).await
    })
}

#[test]
fn offsets_that_can_never_be_committed_end_the_loop_instead_of_spinning_it() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let consumer = stage.client().await?.consumer();
        let mut groupless = consumer
            .assign_topic(&input.topic, Start::Earliest)
            .build()?;
        let transaction = writer.copy(groupless.poll().await?).await?;
        let error = transaction.commit().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);

        let mut denied = input.consumer(stage, Ownership::Classic).await?;
        let transaction = writer.copy(denied.poll().await?).await?;
        stage.cluster().deny_group(&input.group);
        let error = transaction.commit().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authorization);
        writer.expect(stage, &[]).await
    })
}

#[test]
fn a_reply_that_leaves_an_offset_out_commits_nothing_until_it_is_repeated() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        let commit = When::request(Api::TxnOffsetCommit);
        let fault = stage.cluster().inject(commit, Action::Omit);
        writer.copy(consumer.poll().await?).await?.commit().await?;
        fault.assert_fired();
        input.expect_committed(stage, 1).await
    })
}
