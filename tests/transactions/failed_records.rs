//! A commit succeeds only with all of its records.

use ottla::{ErrorKind, Outcome, Record};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Stage, scenario, seconds};

use crate::support::*;

/// A writer whose topic takes batches of up to 2,000 bytes.
async fn cramped_writer(stage: &Stage) -> Result<Writer> {
    let topic = stage.name("cramped");
    stage.create_topic(&topic, 1, &[("max.message.bytes", "2000")])?;
    Writer::start(stage.client().await?.producer(), stage.name("id"), &topic).await
}

in_both_protocols!(
    a_failed_record_fails_the_commit_whether_or_not_it_was_awaited,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn a_failed_record_fails_the_commit_whether_or_not_it_was_awaited(
    stage: &Stage,
) -> Result<()> {
    let mut writer = cramped_writer(stage).await?;
    let (topic, large) = (writer.topic.clone(), "x".repeat(3000));
    for is_awaited in [false, true] {
        let transaction = writer.write("before").await?;
        let delivery = transaction.send(&topic, Record::new(&large)).await?;
        if is_awaited {
            delivery.await.unwrap_err();
        }
        transaction.send(&topic, Record::new("after")).await?;
        let error = transaction.commit().await.unwrap_err();
        assert_eq!(error.outcome(), Some(Outcome::NotWritten));
        assert_mentions(&error, "max.message.bytes");
        // A loop that goes on after `aborted()` would meet this record for ever.
        assert_eq!(error.kind(), ErrorKind::RecordTooLarge);
        writer.commit("yes").await?;
    }
    writer.expect(stage, &["yes", "yes"]).await
}

scenario!(
    a_gap_in_the_sequence_stops_the_producer_on_a_broker_that_cannot_raise_the_epoch,
    v2_4 = kafka_2_4()
);
async fn a_gap_in_the_sequence_stops_the_producer_on_a_broker_that_cannot_raise_the_epoch(
    stage: &Stage,
) -> Result<()> {
    let mut writer = cramped_writer(stage).await?;
    writer.commit("yes").await?;
    writer.commit(&"x".repeat(3000)).await.unwrap_err();
    let error = writer.producer.begin().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(&error, "Kafka 2.5");
    writer.expect(stage, &["yes"]).await
}

in_both_protocols!(a_split_batch_commits_whole, v2_4 = kafka_2_4);
async fn a_split_batch_commits_whole(stage: &Stage) -> Result<()> {
    let mut writer = cramped_writer(stage).await?;
    let values: Vec<_> = (0..100).map(|number| format!("{number:200}")).collect();
    let records: Vec<_> = values.iter().map(Record::new).collect();
    let transaction = writer.producer.begin().await?;
    transaction.send_all(&writer.topic, &records).await?;
    transaction.commit().await?;
    settles_on(&values[..], async || stage.values(writer.topic.name())).await
}

#[test]
fn a_record_that_was_never_queued_fails_the_commit() -> Result<()> {
    embedded(async |stage| {
        let (mut writer, stranger) = (Writer::new(stage).await?, Writer::new(stage).await?);
        let own = writer.topic.clone();
        for (topic, partition) in [(&own, -1), (&stranger.topic, 0)] {
            let transaction = writer.write("no").await?;
            let record = Record::new("no").partition(partition);
            let unsent = transaction.send(topic, record).await.unwrap_err();
            let error = transaction.commit().await.unwrap_err();
            assert_mentions(&error, &unsent.to_string());
        }
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn a_record_that_times_out_fails_the_commit() -> Result<()> {
    embedded(async |stage| {
        let mut writer =
            Writer::with(stage, |producer| producer.delivery_timeout(seconds(40))).await?;
        let topic = writer.topic.clone();
        let transaction = writer.write("no").await?;
        let fault = cut_off(stage, Api::Produce);
        transaction.send(&topic, Record::new("late")).await?;
        tokio::time::sleep(seconds(45)).await;
        fault.remove();
        let error = transaction.commit().await.unwrap_err();
        assert!(error.aborted());
        assert_mentions(&error, "delivery.timeout.ms");
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn a_commit_that_cannot_flush_in_time_is_aborted() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::with(stage, |producer| producer.max_block(seconds(5))).await?;
        let fault = cut_off(stage, Api::Produce);
        let error = writer.commit("no").await.unwrap_err();
        assert!(error.aborted());
        assert_mentions(&error, "max.block.ms");
        fault.remove();
        writer.commit("yes").await?;
        writer.expect(stage, &["yes"]).await
    })
}

#[test]
fn a_refused_sequence_or_epoch_aborts_instead_of_going_on_without_the_earlier_writes() -> Result<()>
{
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        let topic = writer.topic.clone();
        for code in [
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            ErrorCode::UNKNOWN_PRODUCER_ID,
            ErrorCode::TRANSACTION_ABORTABLE,
            ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::INVALID_TXN_STATE,
        ] {
            let transaction = writer.write("earlier").await?;
            let fault = refuse(stage, Api::Produce, code);
            transaction.send(&topic, Record::new("refused")).await?;
            assert!(transaction.commit().await.unwrap_err().aborted());
            fault.assert_fired();
            writer.commit("yes").await?;
        }
        writer.expect(stage, &["yes"; 5]).await
    })
}

#[test]
fn a_batch_that_an_abort_cuts_short_does_not_make_the_next_look_like_a_duplicate() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        writer.commit("first").await?;
        let refusal = Action::Error(ErrorCode::NOT_ENOUGH_REPLICAS);
        let always = When::request(Api::Produce).always();
        let fault = stage.cluster().inject(always, refusal);
        let transaction = writer.producer.begin().await?;
        transaction.send(&writer.topic, Record::new("no")).await?;
        fault.wait_until_fired(2).await;
        transaction.abort().await?;
        fault.remove();
        writer.commit("second").await?;
        writer.expect(stage, &["first", "second"]).await
    })
}

#[test]
fn a_denied_topic_fails_the_commit_as_denied() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        writer.commit("first").await?;
        stage.cluster().deny_topic(writer.topic.name());
        let error = writer.commit("no").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authorization);
        assert_eq!(error.outcome(), Some(Outcome::NotWritten));
        stage.cluster().allow_all();
        writer.commit("second").await?;
        writer.expect(stage, &["first", "second"]).await
    })
}
