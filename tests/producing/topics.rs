//! Topics that appear, grow, vanish and come back.

use anyhow::ensure;
use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api, ErrorCode, Fault, When};
use ottla_tests::{Result, Setup, Stage, scenario};
use tokio::time::{Instant, sleep};

use crate::common::*;

/// A loaded machine can take long to create a topic.
const PATIENT: (&str, &str) = ("topic.metadata.propagation.max.ms", "50000");

scenario!(a_first_send_creates_its_topic, on every version);
async fn a_first_send_creates_its_topic(stage: &Stage) -> Result<()> {
    let sender = Sender::to(stage, stage.name("new"), &[PATIENT]).await?;
    sender.write(0..10).await?;
    assert_eq!(stage.values(&sender.name)?, numbers(0..10));
    Ok(())
}

scenario!(
    a_missing_topic_is_named_long_before_max_block,
    v4_4 = Setup::new().setting("auto.create.topics.enable", "false")
);
async fn a_missing_topic_is_named_long_before_max_block(stage: &Stage) -> Result<()> {
    let sender = Sender::to(stage, stage.name("missing"), &[]).await?;
    let refused = sender.topic.send(Record::new("a")).await;
    let error = not_written(
        refused,
        ErrorKind::UnknownTopic,
        "does not exist; create it",
    );
    assert_eq!(error.topic(), Some(&*sender.name));

    stage.create_topic(&sender.name, 1, &[])?;
    assert_eq!(sender.write(0..1).await?, [0]);
    Ok(())
}

scenario!(a_producer_can_be_told_not_to_create_topics);
async fn a_producer_can_be_told_not_to_create_topics(stage: &Stage) -> Result<()> {
    let settings = [("allow.auto.create.topics", "false")];
    let sender = Sender::to(stage, stage.name("missing"), &settings).await?;
    not_written(
        sender.topic.send(Record::new("a")).await,
        ErrorKind::UnknownTopic,
        &sender.name,
    );
    // This fails if the topic exists.
    stage.create_topic(&sender.name, 1, &[])
}

scenario!(a_topic_that_is_created_again_gets_the_later_records, on every version);
async fn a_topic_that_is_created_again_gets_the_later_records(stage: &Stage) -> Result<()> {
    let settings = [("allow.auto.create.topics", "false"), ONE_PER_BATCH];
    let sender = Sender::new(stage, 1, &settings).await?;
    sender.write(0..10).await?;
    stage.delete_topic(&sender.name)?;
    // Under ZooKeeper the name stays taken for a moment after the topic is no longer listed.
    while let Err(error) = stage.create_topic(&sender.name, 1, &[]) {
        ensure!(format!("{error:#}").contains("TopicExists"), error);
        sleep(millis(200)).await;
    }
    assert_eq!(sender.write(10..20).await?, Vec::from_iter(0..10));
    assert_eq!(stage.values(&sender.name)?, numbers(10..20));
    Ok(())
}

scenario!(an_added_partition_can_be_sent_to_at_once);
async fn an_added_partition_can_be_sent_to_at_once(stage: &Stage) -> Result<()> {
    let sender = Sender::new(stage, 2, &[]).await?;
    let third = Record::new("a").partition(2);
    let refused = sender.topic.send(third.clone()).await;
    not_written(
        refused,
        ErrorKind::InvalidRecord,
        "has only partitions 0 to 1",
    );
    stage.grow_topic(&sender.name, 3)?;
    assert_eq!(sender.topic.write(third).await?.partition, 2);
    assert_eq!(sender.topic.partition_count().await?, 3);
    Ok(())
}

#[test]
fn added_partitions_are_noticed_within_metadata_max_age() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 2, &[("metadata.max.age.ms", "10000")]).await?;
        assert_eq!(sender.topic.partition_count().await?, 2);
        stage.grow_topic(&sender.name, 5)?;
        sleep(seconds(11)).await;
        assert_eq!(sender.topic.partition_count().await?, 5);
        Ok(())
    })
}

#[test]
fn a_topic_that_was_long_missing_still_gets_time_to_be_created() -> Result<()> {
    embedded(async |stage| {
        let (client, name) = (stage.client().await?, stage.name("new"));
        let _consumer = client
            .consumer()
            .group("early")
            .subscribe([&name])
            .build()?;
        sleep(seconds(10)).await;
        let when = When::request(Api::Metadata).topic(&name).always();
        let creating = refuse(stage.cluster(), when, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

        let topic = client.producer().build()?.topic(&name);
        let (written, ()) = tokio::join!(topic.write(Record::new("a")), async {
            sleep(seconds(2)).await;
            creating.assert_fired();
            creating.remove();
        });
        assert_eq!(written?.offset, Some(0));
        Ok(())
    })
}

#[test]
fn a_deleted_topic_is_brought_back_only_by_a_record() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("metadata.max.age.ms", "1000")]).await?;
        sender.write(0..1).await?;
        stage.delete_topic(&sender.name)?;
        sleep(seconds(10)).await;
        assert!(!stage.cluster().topics().contains(&sender.name));
        assert_eq!(sender.write(1..2).await?, [0]);
        Ok(())
    })
}

#[test]
fn try_send_asks_for_the_metadata_that_it_lacks() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("metadata.max.age.ms", "1000")]).await?;
        for partition in 0..2 {
            let record = Record::new("a").partition(partition);
            let early = sender.topic.try_send(record.clone());
            not_written(early, ErrorKind::BufferFull, "not known yet");
            sleep(millis(200)).await;
            assert_eq!(sender.topic.try_send(record)?.await?.partition, partition);
            sleep(millis(10_100)).await;
            stage.grow_topic(&sender.name, partition + 2)?;
        }
        Ok(())
    })
}

#[test]
fn a_topic_without_a_handle_is_forgotten_and_comes_back_under_a_new_epoch() -> Result<()> {
    embedded(async |stage| {
        let settings = [("metadata.max.idle.ms", "10000")];
        let Sender {
            producer,
            topic,
            name,
        } = Sender::new(stage, 1, &settings).await?;
        topic.write(Record::new("0")).await?;
        drop(topic);
        sleep(seconds(30)).await;

        let started = Instant::now();
        producer.topic(&name).write(Record::new("1")).await?;
        assert!(started.elapsed() < seconds(1));
        assert_eq!(stamps(stage.cluster(), &name), [(0, 0), (1, 0)]);
        Ok(())
    })
}

#[test]
fn a_new_topic_is_looked_up_without_those_that_are_known() -> Result<()> {
    embedded(async |stage| {
        let (cluster, mut asked) = (stage.cluster(), Vec::new());
        let producer = stage.client().await?.producer().build()?;
        for _ in 0..300 {
            let name = stage.topic(1)?;
            let when = When::request(Api::Metadata).topic(&name).always();
            asked.push(cluster.inject(when, Action::Delay(millis(1))));
            producer.topic(name).write(Record::new("a")).await?;
        }
        let times = Vec::from_iter(asked.iter().map(Fault::fired));
        assert!(times.iter().all(|it| (1..=2).contains(it)), "{times:?}");
        Ok(())
    })
}

#[test]
fn topics_that_are_named_together_cost_one_look_up() -> Result<()> {
    embedded(async |stage| {
        let producer = stage.client().await?.producer().build()?;
        let topics = (0..50).map(|_| Ok(producer.topic(stage.topic(1)?)));
        let topics = topics.collect::<Result<Vec<_>>>()?;
        let before = stage.cluster().request_count(Api::Metadata);
        for topic in topics {
            topic.write(Record::new("a")).await?;
        }
        assert_eq!(stage.cluster().request_count(Api::Metadata), before + 1);
        Ok(())
    })
}
