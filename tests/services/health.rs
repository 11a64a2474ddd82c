//! Why something is not moving.

use std::assert_matches;

use ottla::{Consumer, Health, Partition, Problem, Producer, Record, Start};
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Logs, Result, Setup, Stage, eventually, millis, scenario, seconds};
use tokio::time::sleep;

/// Waits until some problem is as `is_it` says, and gives its text.
async fn until(health: impl Fn() -> Health, is_it: impl Fn(&Problem) -> bool) -> Result<String> {
    let mut found = None;
    let shown = eventually("the problem shows", || {
        found = health().problems().iter().find(|it| is_it(it)).cloned();
        Ok(found.is_some())
    });
    shown.await.map_err(|error| error.context(health()))?;
    Ok(found.unwrap().to_string())
}

async fn until_healthy(health: impl Fn() -> Health) -> Result<()> {
    let healthy = eventually("it is healthy", || Ok(health().is_healthy())).await;
    healthy.map_err(|error| error.context(health()))
}

/// A producer that has written a record, and a consumer that has read it.
async fn pair(stage: &Stage, topic: &str) -> Result<(Producer, Consumer)> {
    let client = stage.client().await?;
    let producer = client.producer().buffer_memory(1 << 16).build()?;
    producer.topic(topic).write(Record::new("a")).await?;
    let consumer = client.consumer().assign_topic(topic, Start::Earliest);
    let mut consumer = consumer.build()?;
    consumer.poll().await?.done();
    Ok((producer, consumer))
}

scenario!(
    an_idle_client_notices_an_outage_and_its_end,
    alone = Setup::new().exclusive()
);
async fn an_idle_client_notices_an_outage_and_its_end(stage: &Stage) -> Result<()> {
    let client = stage.client().await?;
    let producer = client.producer().build()?;
    assert_eq!(client.health().to_string(), "healthy");
    stage.kill(1)?;
    until(
        || producer.health(),
        |it| matches!(it, Problem::NoBrokerReachable(_)),
    )
    .await?;
    assert!(!client.health().is_ready());
    stage.start(1)?;
    until_healthy(|| client.health()).await?;

    producer.close().await?;
    assert_matches!(producer.health().problems(), [Problem::Stopped(_)]);
    assert!(!producer.health().is_ready());
    Ok(())
}

#[test]
fn a_missing_leader_and_the_full_buffer_behind_it_are_named() -> Result<()> {
    Setup::new().brokers(3).run_embedded(async |stage| {
        let name = stage.topic(1)?;
        let (producer, consumer) = pair(stage, &name).await?;
        stage.cluster().remove_leader(&name, 0);
        let topic = producer.topic(&name);
        let flood = tokio::spawn(async move {
            for _ in 0..100 {
                topic.send(Record::new(&[0; 1000])).await.unwrap();
            }
        });
        let place = Partition::new(&name, 0);
        let is_leaderless = |it: &Problem| matches!(it, Problem::NoLeader(it) if *it == place);
        until(|| producer.health(), is_leaderless).await?;
        until(|| consumer.health(), is_leaderless).await?;
        let full = until(
            || producer.health(),
            |it| matches!(it, Problem::BufferFull(_)),
        )
        .await?;
        assert!(full.contains(&place.to_string()), "{full}");
        assert!(producer.health().is_ready());

        stage.cluster().move_leader(&name, 0, 1);
        flood.await?;
        until_healthy(|| producer.health()).await?;
        until_healthy(|| consumer.health()).await
    })
}

#[test]
fn a_leader_that_is_silent_or_refuses_is_named_and_logged_once() -> Result<()> {
    Setup::new().brokers(3).run_embedded(async |stage| {
        let (name, cluster) = (stage.topic(1)?, stage.cluster());
        let (producer, consumer) = pair(stage, &name).await?;
        let is_failing = |it: &Problem| matches!(it, Problem::Failing(_));
        let leader = stage.leader(&name, 0)?;
        stage.freeze(leader)?;
        producer.topic(&name).send(Record::new("b")).await?;
        let silence = format!("broker {leader} has not answered");
        assert_eq!(until(|| producer.health(), is_failing).await?, silence);
        assert_eq!(until(|| consumer.health(), is_failing).await?, silence);
        stage.thaw(leader)?;
        until_healthy(|| producer.health()).await?;
        until_healthy(|| consumer.health()).await?;

        let (logs, refusal) = (
            Logs::collect(),
            Action::Error(ErrorCode::NOT_ENOUGH_REPLICAS),
        );
        cluster.inject(When::request(Api::Produce).always(), refusal);
        producer.topic(&name).send(Record::new("c")).await?;
        sleep(seconds(60)).await;
        let refused = until(|| producer.health(), is_failing).await?;
        assert!(refused.contains("min.insync.replicas"), "{refused}");
        assert_eq!(logs.text().matches("keeps failing").count(), 1);
        Ok(())
    })
}

#[test]
fn a_throttle_is_named_with_its_broker() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, logs) = (stage.topic(1)?, Logs::collect());
        let (producer, consumer) = pair(stage, &name).await?;
        for api in [Api::Produce, Api::Fetch] {
            let throttle = Action::Throttle(seconds(10));
            stage.cluster().inject(When::request(api), throttle);
        }
        producer.topic(&name).write(Record::new("b")).await?;
        let is_throttled = |it: &Problem| matches!(it, Problem::Throttled { broker: 1, .. });
        until(|| producer.health(), is_throttled).await?;
        until(|| consumer.health(), is_throttled).await?;
        assert!(logs.text().contains("check its quotas"));
        until_healthy(|| producer.health()).await
    })
}

scenario!(a_member_is_rebalancing_until_the_other_has_let_go);
async fn a_member_is_rebalancing_until_the_other_has_let_go(stage: &Stage) -> Result<()> {
    let (name, group) = (stage.topic(2)?, stage.name("group"));
    (0..2).try_for_each(|partition| stage.write(&name, partition, ["a"]))?;
    let member = stage.client().await?.consumer().group(group);
    let member = member.heartbeat_interval(millis(200)).subscribe([&name]);
    let mut first = member.clone().max_poll_records(1).build()?;
    let held = [first.poll().await?, first.poll().await?];
    assert!(first.health().is_healthy());

    let mut second = member.build()?;
    let handles = [first.handle(), second.handle()];
    tokio::spawn(async move { tokio::join!(first.poll(), second.poll()) });
    until(
        || handles[0].health(),
        |it| matches!(it, Problem::Rebalancing),
    )
    .await?;
    held.into_iter().for_each(|records| records.done());
    eventually("it has moved", || Ok(handles[1].assignment().len() == 1)).await?;
    until_healthy(|| handles[0].health()).await?;
    until_healthy(|| handles[1].health()).await
}

scenario!(an_open_transaction_is_named_with_its_offset);
async fn an_open_transaction_is_named_with_its_offset(stage: &Stage) -> Result<()> {
    let name = stage.topic(1)?;
    let (_, consumer) = pair(stage, &name).await?;
    let builder = stage.client().await?.producer();
    let mut transactional = builder.transactional(stage.name("id")).await?;
    let topic = transactional.topic(&name);
    let transaction = transactional.begin().await?;
    transaction.send(&topic, Record::new("b")).await?.await?;
    let is_open = |it: &Problem| matches!(it, Problem::OpenTransaction { offset: 1, .. });
    until(|| consumer.health(), is_open).await?;
    transaction.commit().await?;
    until_healthy(|| consumer.health()).await
}

#[test]
fn an_old_lease_is_named_and_logged_once_and_all_else_is_quiet() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, logs) = (stage.topic(1)?, Logs::collect());
        let (_producer, mut consumer) = pair(stage, &name).await?;
        stage.write(&name, 0, ["b"])?;
        let held = consumer.poll().await?;
        sleep(seconds(29)).await;
        assert!(consumer.health().is_healthy());
        assert_eq!(logs.text(), "");

        sleep(seconds(100)).await;
        let is_held = |it: &Problem| matches!(it, Problem::RecordsHeld { offset: 1, .. });
        until(|| consumer.health(), is_held).await?;
        assert_eq!(logs.text().matches("has not been marked done").count(), 1);
        held.done();
        assert!(consumer.health().is_healthy());
        Ok(())
    })
}
