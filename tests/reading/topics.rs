//! Topics that are missing, denied, deleted or grown.

use ottla::{ErrorKind, OffsetReset, Partition, ResetReason, Start};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version, eventually, scenario};

use crate::support::*;

scenario!(a_missing_topic_is_reported_and_then_read_from_its_first_record);
async fn a_missing_topic_is_reported_and_then_read_from_its_first_record(
    stage: &Stage,
) -> Result<()> {
    let topic = stage.name("topic");
    let consumer = stage
        .client()
        .await?
        .consumer()
        .offset_reset(OffsetReset::Latest);
    let mut consumers = Vec::new();
    for start in [Start::Latest, Start::Committed] {
        consumers.push(consumer.clone().assign_topic(&topic, start).build()?);
        consumers.push(
            consumer
                .clone()
                .assign(Partition::new(&topic, 0), start)
                .build()?,
        );
    }
    for consumer in &mut consumers {
        let error = expect_error(consumer).await?;
        assert_eq!(
            (error.kind(), error.topic()),
            (ErrorKind::UnknownTopic, Some(&*topic))
        );
    }
    // This would fail if a consumer had created the topic.
    stage.create_topic(&topic, 1, &[])?;
    stage.write(&topic, 0, ["first"])?;
    for consumer in &mut consumers {
        expect_texts(consumer, &["first"]).await?;
    }
    Ok(())
}

scenario!(a_missing_partition_is_reported_while_others_flow);
async fn a_missing_partition_is_reported_while_others_flow(stage: &Stage) -> Result<()> {
    let (topic, _) = numbered(stage, 0..1)?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_offsets(&mut consumer, [0]).await?;
    consumer.assign(Partition::new(&topic, 7), Start::Earliest)?;
    let error = expect_error(&mut consumer).await?;
    assert_eq!(
        (error.kind(), error.partition()),
        (ErrorKind::UnknownTopic, Some(7))
    );
    stage.write(&topic, 0, [1])?;
    expect_offsets(&mut consumer, [1]).await
}

scenario!(a_topic_that_is_created_again_is_read_from_its_start, on every version);
async fn a_topic_that_is_created_again_is_read_from_its_start(stage: &Stage) -> Result<()> {
    let topic = stage.topic(1)?;
    stage.write(&topic, 0, ["old 0", "old 1"])?;
    let mut consumer = reading(stage, &topic).await?.build()?;
    expect_texts(&mut consumer, &["old 0", "old 1"]).await?;
    stage.delete_topic(&topic)?;
    assert_eq!(
        expect_error(&mut consumer).await?.kind(),
        ErrorKind::UnknownTopic
    );
    stage.create_topic(&topic, 1, &[])?;
    stage.write(&topic, 0, ["a", "b", "c"])?;

    let reset = expect_reset(&mut consumer).await?;
    assert_eq!(
        (reset.from, reset.to, reset.reason),
        (Some(2), 0, ResetReason::TopicRecreated)
    );
    expect_texts(&mut consumer, &["a", "b", "c"]).await
}

#[test]
fn a_broker_that_denies_a_live_topic_for_a_moment_causes_no_reset() -> Result<()> {
    for version in [Version::V2_4, Version::V4_4] {
        Setup::new().version(version).run_embedded(async |stage| {
            let (cluster, (topic, _)) = (stage.cluster(), numbered(stage, 0..2)?);
            let mut consumer = reading(stage, &topic).await?.build()?;
            expect_offsets(&mut consumer, 0..2).await?;
            let denial = || Action::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            cluster.inject(When::request(Api::Fetch), denial());
            let lagging = cluster.inject(
                When::request(Api::Metadata).topic(&topic).times(4),
                denial(),
            );
            lagging.wait_until_fired(4).await;
            stage.write(&topic, 0, [2])?;
            within(seconds(1), expect_offsets(&mut consumer, [2])).await?
        })?;
    }
    Ok(())
}

#[test]
fn what_was_fetched_from_a_deleted_topic_is_not_delivered_from_its_successor() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let topic = stage.topic(2)?;
        stage.write(&topic, 0, 0..2)?;
        let mut consumer = reading(stage, &topic).await?.max_poll_records(1).build()?;
        expect_offsets(&mut consumer, [0]).await?;
        stage.delete_topic(&topic)?;
        stage.create_topic(&topic, 1, &[])?;
        stage.write(&topic, 0, ["a", "b", "c"])?;
        tokio::time::sleep(seconds(2)).await;
        assert_eq!(consumer.assignment().len(), 1);
        expect_texts(&mut consumer, &["a", "b", "c"]).await
    })
}

#[test]
fn a_denied_topic_is_reported_and_read_once_it_is_allowed() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, (topic, _)) = (stage.cluster(), numbered(stage, 0..1)?);
        let mut running = reading(stage, &topic).await?.build()?;
        expect_offsets(&mut running, [0]).await?;
        cluster.deny_topic(&topic);
        let mut starting = reading(stage, &topic).await?.build()?;
        for consumer in [&mut running, &mut starting] {
            let error = within(seconds(1), expect_error(consumer)).await??;
            assert_eq!(error.kind(), ErrorKind::Authorization);
            assert_mentions(&error, "ACLs");
        }
        cluster.allow_all();
        expect_offsets(&mut starting, [0]).await
    })
}

scenario!(a_partition_that_is_added_is_read_from_its_first_record);
async fn a_partition_that_is_added_is_read_from_its_first_record(stage: &Stage) -> Result<()> {
    let (topic, partition) = numbered(stage, 0..1)?;
    let client = ottla::Client::connect(stage.config().metadata_max_age(seconds(2))).await?;
    let mut consumer = client
        .consumer()
        .assign_topic(&topic, Start::Latest)
        .build()?;
    eventually("it is assigned", || Ok(!consumer.assignment().is_empty())).await?;
    assert_eq!(consumer.position(&partition).await?, 1);
    stage.grow_topic(&topic, 2)?;
    stage.write(&topic, 1, ["first"])?;
    expect_texts(&mut consumer, &["first"]).await
}
