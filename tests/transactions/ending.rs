//! Commits and aborts, and the requests that they take.

use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Stage, seconds};

use crate::support::*;

in_both_protocols!(
    only_committed_transactions_are_visible,
    v2_4 = kafka_2_4,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn only_committed_transactions_are_visible(stage: &Stage) -> Result<()> {
    let mut writer = Writer::new(stage).await?;
    writer.commit("first").await?;
    writer.write("aborted").await?.abort().await?;
    writer.commit("second").await?;
    drop(writer.write("dropped").await?);
    writer.commit("third").await?;
    writer.expect(stage, &["first", "second", "third"]).await?;
    Ok(writer.producer.close().await?)
}

in_both_protocols!(a_commit_spans_topics_and_partitions);
async fn a_commit_spans_topics_and_partitions(stage: &Stage) -> Result<()> {
    let mut writer = Writer::new(stage).await?;
    let wide = writer.producer.topic(stage.topic(3)?);
    let records = [0, 1, 2].map(|partition| Record::new("wide").partition(partition));
    let transaction = writer.write("narrow").await?;
    transaction.send_all(&wide, &records).await?.await?;
    assert!(stage.values(wide.name())?.is_empty());
    transaction.commit().await?;

    settles_on(["wide"; 3], async || stage.values(wide.name())).await?;
    writer.expect(stage, &["narrow"]).await
}

in_both_protocols!(empty_transactions_end_cleanly, v2_4 = kafka_2_4);
async fn empty_transactions_end_cleanly(stage: &Stage) -> Result<()> {
    let mut writer = Writer::new(stage).await?;
    for value in ["first", "second"] {
        writer.producer.begin().await?.commit().await?;
        writer.producer.begin().await?.abort().await?;
        drop(writer.producer.begin().await?);
        writer.commit(value).await?;
    }
    writer.expect(stage, &["first", "second"]).await
}

in_both_protocols!(records_that_an_abort_left_unsent_stay_out_of_the_next_transaction);
async fn records_that_an_abort_left_unsent_stay_out_of_the_next_transaction(
    stage: &Stage,
) -> Result<()> {
    let mut writer = Writer::with(stage, |producer| producer.linger(seconds(100))).await?;
    let transaction = writer.producer.begin().await?;
    let unsent = transaction.send(&writer.topic, Record::new("no")).await?;
    drop(transaction);
    writer.commit("yes").await?;
    assert!(unsent.await.unwrap_err().aborted());
    writer.expect(stage, &["yes"]).await
}

#[test]
fn an_empty_transaction_sends_nothing() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        writer.producer.begin().await?.commit().await?;
        writer.producer.begin().await?.abort().await?;
        assert_eq!(stage.cluster().request_count(Api::EndTxn), 0);
        Ok(())
    })
}

#[test]
fn a_write_that_was_refused_may_have_opened_a_transaction_which_is_aborted() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let refusal = Action::ErrorAfterEffect(ErrorCode::TRANSACTION_ABORTABLE);
        let fault = stage.cluster().inject(When::request(Api::Produce), refusal);
        assert!(writer.commit("no").await.unwrap_err().aborted());
        fault.assert_fired();
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn an_abort_waits_for_the_writes_in_flight() -> Result<()> {
    // This broker would let a write that comes after the marker into the next transaction.
    kafka_2_4().run_embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let delay = Action::Delay(seconds(5));
        let late = stage.cluster().inject(When::request(Api::Produce), delay);
        let transaction = writer.producer.begin().await?;
        transaction.send(&writer.topic, Record::new("no")).await?;
        late.wait_until_fired(1).await;
        transaction.abort().await?;
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn version_1_writes_only_to_partitions_that_the_coordinator_knows_of() -> Result<()> {
    version_1().run_embedded(async |stage| {
        let (mut writer, cluster) = (Writer::new(stage).await?, stage.cluster());
        let fault = cut_off(stage, Api::AddPartitionsToTxn);
        let transaction = writer.producer.begin().await?;
        transaction.send(&writer.topic, Record::new("a")).await?;
        fault.wait_until_fired(5).await;
        assert_eq!(cluster.request_count(Api::Produce), 0);
        fault.remove();
        transaction.commit().await?;
        writer.expect(stage, &["a"]).await
    })
}

#[test]
fn an_abort_succeeds_although_no_partition_was_ever_added() -> Result<()> {
    version_1().run_embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        writer.commit("first").await?;
        let fault = cut_off(stage, Api::AddPartitionsToTxn);
        let transaction = writer.producer.begin().await?;
        transaction.send(&writer.topic, Record::new("no")).await?;
        fault.wait_until_fired(1).await;
        transaction.abort().await?;
        fault.remove();
        writer.commit("second").await?;
        writer.expect(stage, &["first", "second"]).await
    })
}

#[test]
fn the_feature_and_not_the_offered_versions_chooses_the_protocol() -> Result<()> {
    for (setup, versions, additions) in [(version_1(), [11, 4, 4], 1), (version_2(), [13, 5, 5], 0)]
    {
        setup.run_embedded(async |stage| {
            let (mut writer, cluster) = (Writer::new(stage).await?, stage.cluster());
            let input = Input::new(stage)?;
            let mut consumer = input.consumer(stage, Ownership::Classic).await?;
            writer.copy(consumer.poll().await?).await?.commit().await?;

            let used = [Api::Produce, Api::TxnOffsetCommit, Api::EndTxn];
            assert_eq!(used.map(|api| cluster.request_versions(api)[0]), versions);
            assert_eq!(cluster.request_count(Api::AddPartitionsToTxn), additions);
            assert_eq!(cluster.request_count(Api::AddOffsetsToTxn), additions);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_busy_or_loading_coordinator_is_asked_again() -> Result<()> {
    version_1().run_embedded(async |stage| {
        let mut faults = Vec::new();
        for api in [
            Api::InitProducerId,
            Api::AddPartitionsToTxn,
            Api::AddOffsetsToTxn,
            Api::TxnOffsetCommit,
            Api::EndTxn,
        ] {
            let codes = [
                ErrorCode::CONCURRENT_TRANSACTIONS,
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                ErrorCode::COORDINATOR_NOT_AVAILABLE,
                ErrorCode::NOT_COORDINATOR,
            ];
            faults.extend(codes.map(|code| refuse(stage, api, code)));
        }
        let (mut writer, input) = (Writer::new(stage).await?, Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        writer.copy(consumer.poll().await?).await?.commit().await?;
        faults.iter().for_each(|fault| fault.assert_fired());
        input.expect_committed(stage, 1).await?;
        writer.expect(stage, &["a"]).await
    })
}

#[test]
fn a_transaction_follows_both_coordinators_when_they_move_or_die() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, cluster) = (Writer::new(stage).await?, stage.cluster());
        let (id, input) = (writer.id.clone(), Input::new(stage)?);
        let mut consumer = input.consumer(stage, Ownership::Classic).await?;
        for (value, broker) in [("a", 1), ("b", 2), ("c", 3)] {
            let transaction = writer.copy(next(&mut consumer, value).await?).await?;
            cluster.move_transaction_coordinator(&id, broker);
            cluster.move_group_coordinator(&input.group, broker);
            if broker == 3 {
                cluster.stop_broker(broker);
            }
            transaction.commit().await?;
        }
        input.expect_committed(stage, 3).await?;
        writer.expect(stage, &["a", "b", "c"]).await
    })
}

in_both_protocols!(a_time_out_above_the_brokers_limit_is_refused_by_name);
async fn a_time_out_above_the_brokers_limit_is_refused_by_name(stage: &Stage) -> Result<()> {
    let producer = stage.client().await?.producer();
    let producer = producer.transaction_timeout(seconds(1000));
    let error = producer.transactional(stage.name("id")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_mentions(&error, "transaction.max.timeout.ms");
    Ok(())
}

#[test]
fn a_start_that_times_out_names_the_cause() -> Result<()> {
    version_2().run_embedded(async |stage| {
        let loading = Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        let always = When::request(Api::InitProducerId).always();
        stage.cluster().inject(always, loading);
        let producer = stage.client().await?.producer();
        let error = producer.transactional("id").await.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Timeout, Some(14)));
        Ok(())
    })
}
