//! Producers that a newer instance or the transaction's time-out has overtaken.

use ottla::{Error, ErrorKind, Outcome};
use ottla_testkit::Api;
use ottla_tests::{Result, Stage, scenario, seconds};

use crate::support::*;

async fn take_over(stage: &Stage, id: &str, topic: &str) -> Result<Writer> {
    Writer::start(stage.client().await?.producer(), id.to_owned(), topic).await
}

#[track_caller]
fn assert_fenced(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Fenced, "{error}");
    assert_eq!(error.outcome(), Some(Outcome::NotWritten));
}

in_both_protocols!(
    a_newer_instance_aborts_the_open_transaction_and_stops_the_older,
    v2_4 = kafka_2_4,
    v2_8 = kafka_2_8,
    v3_9 = kafka_3_9
);
async fn a_newer_instance_aborts_the_open_transaction_and_stops_the_older(
    stage: &Stage,
) -> Result<()> {
    let mut old = Writer::new(stage).await?;
    let (id, topic) = (old.id.clone(), old.topic.clone());
    let transaction = old.write("old").await?;
    let mut new = take_over(stage, &id, topic.name()).await?;

    assert_fenced(&transaction.commit().await.unwrap_err());
    let error = old.producer.begin().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fenced);
    new.commit("new").await?;
    new.expect(stage, &["new"]).await
}

in_both_protocols!(an_instance_that_was_fenced_while_idle_hears_it_from_its_next_commit);
async fn an_instance_that_was_fenced_while_idle_hears_it_from_its_next_commit(
    stage: &Stage,
) -> Result<()> {
    let mut old = Writer::new(stage).await?;
    let mut new = take_over(stage, &old.id, old.topic.name()).await?;
    new.commit("first").await?;
    let transaction = new.write("second").await?;
    assert_fenced(&old.commit("old").await.unwrap_err());
    transaction.commit().await?;
    new.expect(stage, &["first", "second"]).await
}

#[test]
fn a_fenced_producer_never_asks_for_its_id_back() -> Result<()> {
    embedded(async |stage| {
        let mut old = Writer::new(stage).await?;
        let _new = take_over(stage, &old.id, old.topic.name()).await?;
        for _ in 0..3 {
            old.commit("old").await.unwrap_err();
            tokio::time::sleep(seconds(100)).await;
        }
        assert_eq!(stage.cluster().request_count(Api::InitProducerId), 2);
        Ok(())
    })
}

/// Commits a transaction after the coordinator has aborted it for its age.
async fn commit_too_late(stage: &Stage) -> Result<(Writer, Error)> {
    let mut writer =
        Writer::with(stage, |producer| producer.transaction_timeout(seconds(5))).await?;
    let topic = writer.topic.clone();
    let transaction = writer.write("late").await?;
    // Readers get no further than the open transaction.
    stage.write(topic.name(), 0, ["behind"])?;
    settles_on(["behind"], async || stage.values(topic.name())).await?;
    let error = transaction.commit().await.unwrap_err();
    assert_mentions(&error, "transaction.timeout.ms");
    Ok((writer, error))
}

scenario!(
    a_late_commit_is_aborted_and_the_producer_goes_on,
    version_2 = version_2()
);
async fn a_late_commit_is_aborted_and_the_producer_goes_on(stage: &Stage) -> Result<()> {
    let (mut writer, error) = commit_too_late(stage).await?;
    assert!(error.aborted());
    assert_eq!(error.code(), Some(48));
    writer.commit("next").await?;
    writer.expect(stage, &["behind", "next"]).await
}

scenario!(
    a_late_commit_finds_the_producer_fenced,
    version_1 = version_1()
);
async fn a_late_commit_finds_the_producer_fenced(stage: &Stage) -> Result<()> {
    let (writer, error) = commit_too_late(stage).await?;
    assert_fenced(&error);
    writer.expect(stage, &["behind"]).await
}

#[test]
fn a_denied_transactional_id_stops_the_producer() -> Result<()> {
    embedded(async |stage| {
        let mut writer = Writer::new(stage).await?;
        stage.cluster().deny_transactional_id(&writer.id);
        let error = writer.commit("no").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authorization);
        let error = writer.producer.begin().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authorization);
        Ok(())
    })
}
