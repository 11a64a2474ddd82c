//! What hosted services do that Apache Kafka does not, under the default settings.

use anyhow::Result;
use ottla::{Client, Record};
use ottla_testkit::{Action, Api, When};
use tokio::time::{Instant, sleep};

use crate::gateway::Gateway;
use crate::support::{SECOND, read};

/// Azure Event Hubs hangs up on a larger request.
const EVENT_HUBS_LIMIT: usize = 1_046_528;

#[tokio::test(start_paused = true)]
async fn full_requests_fit_event_hubs_and_survive_its_slow_replies() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.cluster.create_topic("wide", 8);
    let slow = Action::DelayReply(20 * SECOND);
    let slow = gateway.cluster.inject(When::request(Api::Produce), slow);
    let producer = Client::connect(gateway.config())
        .await?
        .producer()
        .build()?;
    let topic = producer.topic("wide");
    // Together they are just under Java's limit of 1 MiB.
    let value = "a".repeat(130_800);
    let records: Vec<_> = (0..8)
        .map(|partition| Record::new(&value).partition(partition))
        .collect();
    topic.send_all(&records).await?.await?;
    slow.assert_fired();
    let largest = gateway.state().largest_request;
    assert!((900_000..=EVENT_HUBS_LIMIT).contains(&largest), "{largest}");
    // A record that Java's client would send is still sent.
    topic.write(Record::new(&"a".repeat(1_040_000))).await?;
    assert_eq!(gateway.cluster.records("wide").len(), 9);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn closing_does_not_wait_for_a_fetch_that_is_never_answered() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.cluster.create_topic("topic", 1);
    gateway.cluster.seed("topic", 0, ["a"]);
    let client = Client::connect(gateway.config()).await?;
    let mut consumer = client
        .consumer()
        .group("group")
        .subscribe(["topic"])
        .build()?;
    read(&mut consumer, 1).await?;
    let unanswered = gateway
        .cluster
        .inject(When::request(Api::Fetch).always(), Action::Drop);
    let start = Instant::now();
    consumer.close().await?;
    assert!(start.elapsed() < 5 * SECOND, "{:?}", start.elapsed());
    sleep(SECOND).await;
    unanswered.assert_fired();
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn routing_hints_in_the_client_id_arrive_unchanged() -> Result<()> {
    let gateway = Gateway::new(1);
    let id = "billing,warpstream_az=us-east-1a";
    let seen = [Api::Metadata, Api::Produce, Api::Fetch].map(|api| {
        let when = When::request(api).client_id(id);
        gateway.cluster.inject(when, Action::Delay(SECOND))
    });
    crate::support::round_trip(gateway.config().client_id(id)).await?;
    seen.iter().for_each(|rule| rule.assert_fired());
    Ok(())
}
