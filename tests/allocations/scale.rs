//! Four times the job takes four times the connections, requests and memory, and no more.
//!
//! The full job has 100 brokers, 10,000 partitions, and one group of 200 members with a client
//! each. One producer writes to every partition. A member's own share is the same at any size.

use std::time::Duration;

use anyhow::ensure;
use ottla::{Client, GroupProtocol, Record};
use ottla_testkit::{Api, Cluster};
use ottla_tests::{Result, paused_runtime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const FULL: i32 = 100;
const PARTITIONS_PER_TOPIC: i32 = 100;
const LEADERS_PER_TOPIC: i32 = 10;
const MEMBERS_PER_TOPIC: i32 = 2;

/// Each client does learn of every broker, and collections grow in steps.
const MOST_GROWTH: f64 = 5.0;

const APIS: [Api; 12] = [
    Api::ApiVersions,
    Api::ConsumerGroupHeartbeat,
    Api::Fetch,
    Api::FindCoordinator,
    Api::Heartbeat,
    Api::JoinGroup,
    Api::ListOffsets,
    Api::Metadata,
    Api::OffsetCommit,
    Api::OffsetFetch,
    Api::Produce,
    Api::SyncGroup,
];

#[test]
fn a_classic_group_costs_no_more_than_its_size() -> Result<()> {
    compare_sizes(GroupProtocol::Classic)
}

#[test]
fn a_kip_848_group_costs_no_more_than_its_size() -> Result<()> {
    compare_sizes(GroupProtocol::Consumer)
}

fn compare_sizes(protocol: GroupProtocol) -> Result<()> {
    let (quarter, full) = (costs(FULL / 4, protocol)?, costs(FULL, protocol)?);
    println!("{protocol:?}: {quarter:?} for a quarter, and {full:?}");
    for ((name, quarter), (_, full)) in quarter.into_iter().zip(full) {
        ensure!(
            full as f64 <= MOST_GROWTH * quarter as f64,
            "{name} grew from {quarter} to {full}"
        );
    }
    Ok(())
}

/// The memory includes the brokers', which run on the same thread.
fn costs(size: i32, protocol: GroupProtocol) -> Result<[(&'static str, u64); 3]> {
    let runtime = paused_runtime()?;
    let cluster = runtime.block_on(async { cluster_of(size) });
    let mut outcome = Ok(());
    let counted =
        allocation_counter::measure(|| outcome = runtime.block_on(run(&cluster, protocol)));
    outcome?;
    let requests: usize = APIS.map(|api| cluster.request_count(api)).iter().sum();
    Ok([
        ("connections", cluster.connections_accepted() as u64),
        ("requests", requests as u64),
        ("peak bytes", counted.bytes_max),
    ])
}

/// As many topics as brokers.
fn cluster_of(size: i32) -> Cluster {
    let cluster = Cluster::builder()
        .brokers(size as u16)
        .broker_config("group.initial.rebalance.delay.ms", 3000)
        .in_memory();
    for number in 0..size {
        let topic = format!("topic-{number}");
        cluster.create_topic(&topic, PARTITIONS_PER_TOPIC);
        for index in 0..PARTITIONS_PER_TOPIC {
            cluster.move_leader(
                &topic,
                index,
                1 + (number + index % LEADERS_PER_TOPIC) % size,
            );
        }
    }
    cluster
}

async fn run(cluster: &Cluster, protocol: GroupProtocol) -> Result<()> {
    let (topics, mut members) = (cluster.topics(), JoinSet::new());
    for topic in &topics {
        for _ in 0..MEMBERS_PER_TOPIC {
            let member = Client::connect(cluster.config())
                .await?
                .consumer()
                .group("group");
            let member = member
                .group_protocol(protocol)
                .fetch_max_wait(Duration::from_secs(5));
            let mut member = member.subscribe([topic]).build()?;
            members.spawn(async move {
                while let Ok(records) = member.poll().await {
                    records.done();
                }
            });
        }
    }
    sleep(Duration::from_secs(15)).await;

    let producer = Client::connect(cluster.config())
        .await?
        .producer()
        .build()?;
    for topic in topics.iter().map(|name| producer.topic(name)) {
        for index in 0..PARTITIONS_PER_TOPIC {
            topic.send(Record::new("paid").partition(index)).await?;
        }
    }
    timeout(Duration::from_secs(5), producer.close()).await??;
    sleep(Duration::from_secs(6)).await;

    let commits = cluster.commits("group").into_values();
    let finished = commits.filter(|commit| commit.offset == 1).count();
    ensure!(
        finished == topics.len() * PARTITIONS_PER_TOPIC as usize,
        "only {finished} were read"
    );
    ensure!(
        cluster.members("group").len() == members.len(),
        "a member has gone"
    );
    Ok(())
}
