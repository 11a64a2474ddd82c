//! Sharing a group with Java's and librdkafka's members.
//!
//! A classic group's first member leads it for as long as it stays.

use std::collections::BTreeSet;

use anyhow::Context;
use ottla::{Offset, Start};
use ottla_rig::{RunningTool, Tool};
use ottla_tests::Result;
use tokio::task::block_in_place;

use crate::support::*;

/// Only so that a rebalance does not take three seconds.
const QUICK_HEARTBEATS: &str = "heartbeat.interval.ms=300";
const JAVA_COOPERATIVE: &str =
    "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor";

fn java(group: &Group<'_>, properties: &[&str]) -> Tool {
    let tool = Tool::java("consumer.ConsoleConsumer", &group.stage.kafka().bootstrap());
    tool.args(["--topic", &group.topic, "--group", &group.name])
        .args(properties.iter().flat_map(|it| ["--command-property", it]))
}

fn kcat(group: &Group<'_>, properties: &[&str]) -> Tool {
    Tool::kcat(&group.stage.kafka().bootstrap())
        .args(properties.iter().flat_map(|it| ["-X", it]))
        .args(["-u", "-G", &group.name, &group.topic])
}

/// Both other clients start at the end unless something is committed.
async fn commit_the_start(group: &Group<'_>) -> Result<()> {
    let partitions = (0..PARTITIONS as i32).map(|index| group.partition(index));
    let consumer = group
        .stage
        .client()
        .await?
        .consumer()
        .group(&group.name)
        .build()?;
    for partition in partitions.clone() {
        consumer.assign(partition, Start::Earliest)?;
    }
    consumer
        .commit_offsets(partitions.map(|it| Offset::new(it, 0)))
        .await?;
    Ok(consumer.close().await?)
}

/// Waits until the coordinator shows every partition with one owner, under this assignor, and the
/// workers hold just what it shows for them.
async fn wait_for_shares(
    group: &Group<'_>,
    assignor: &str,
    ours: &[&Worker],
    others: usize,
) -> Result<()> {
    let witness = group.stage.kafka().witness();
    eventually("each partition has one owner", || {
        let Some(described) = block_in_place(|| witness.group(&group.name))? else {
            return Ok(false);
        };
        let share = |member: &ottla_rig::Member| {
            Vec::from_iter(member.assignment.iter().map(|it| it.partition))
        };
        let shares: Vec<_> = described.members.iter().map(share).collect();
        let all = shares.concat();
        Ok(described.state == "Stable"
            && described.assignor == assignor
            && shares.len() == ours.len() + others
            && shares.iter().all(|share| !share.is_empty())
            && (all.len(), BTreeSet::from_iter(&all).len()) == (PARTITIONS, PARTITIONS)
            && ours
                .iter()
                .all(|worker| shares.contains(&worker.partitions())))
    })
    .await
}

async fn wait_for_reading(peer: &RunningTool) -> Result<()> {
    let printed = peer.stdout().len();
    let has_read = || Ok(peer.stdout().len() > printed + 100);
    let read = eventually("the other client reads", has_read).await;
    read.with_context(|| peer.stderr())
}

/// Checks that no record is missing so far, and ends `peer` while nothing flows: kcat
/// commits, without printing it, a record that arrives with the signal.
async fn dismiss(
    group: &Group<'_>,
    peer: RunningTool,
    others: &[&RunningTool],
    traffic: Traffic,
    ledger: &Ledger,
) -> Result<Traffic> {
    let count = traffic.stop().await?;
    eventually("no record is missing", || {
        let mut entries = ledger.entries();
        for peer in others.iter().chain([&&peer]) {
            entries.on_printed(&peer.stdout())?;
        }
        Ok(entries.has_all(count))
    })
    .await?;
    block_in_place(|| peer.terminate())?;
    Traffic::start_at(group, millis(20), count).await
}

/// ottla joins the other client, outlives it, and then leads it.
async fn follow_and_then_lead(group: &Group<'_>, peer: Tool, assignor: &str) -> Result<()> {
    commit_the_start(group).await?;
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(20)).await?;
    let leader = peer.clone().spawn()?;
    wait_for_reading(&leader).await?;
    let worker = Worker::start(group.member().await?, &ledger)?;
    wait_for_shares(group, assignor, &[&worker], 1).await?;
    wait_for_reading(&leader).await?;
    let traffic = dismiss(group, leader, &[], traffic, &ledger).await?;
    ledger.wait_for_progress().await?;

    let follower = peer.spawn()?;
    wait_for_shares(group, assignor, &[&worker], 1).await?;
    wait_for_reading(&follower).await?;
    let traffic = dismiss(group, follower, &[], traffic, &ledger).await?;
    ledger.wait_for_progress().await?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    let entries = ledger.entries();
    assert!(entries.errors.is_empty(), "{:?}", entries.errors);
    Ok(())
}

real!(with_default_java: classic);
async fn with_default_java(group: &Group<'_>) -> Result<()> {
    // Java votes for range and ottla for cooperative-sticky. Kafka 4.4 settles that tie for range.
    follow_and_then_lead(group, java(group, &[QUICK_HEARTBEATS]), "range").await
}

real!(with_cooperative_java: classic);
async fn with_cooperative_java(group: &Group<'_>) -> Result<()> {
    let peer = java(group, &[QUICK_HEARTBEATS, JAVA_COOPERATIVE]);
    follow_and_then_lead(group, peer, "cooperative-sticky").await
}

real!(with_java_under_the_new_protocol: kip_848);
async fn with_java_under_the_new_protocol(group: &Group<'_>) -> Result<()> {
    follow_and_then_lead(group, java(group, &["group.protocol=consumer"]), "uniform").await
}

real!(with_default_librdkafka: classic);
async fn with_default_librdkafka(group: &Group<'_>) -> Result<()> {
    // The pick is cooperative whenever ottla is alone, and turns eager under it.
    follow_and_then_lead(group, kcat(group, &[QUICK_HEARTBEATS]), "range").await
}

real!(with_cooperative_librdkafka: classic);
async fn with_cooperative_librdkafka(group: &Group<'_>) -> Result<()> {
    let strategy = "partition.assignment.strategy=cooperative-sticky";
    let peer = kcat(group, &[QUICK_HEARTBEATS, strategy]);
    follow_and_then_lead(group, peer, "cooperative-sticky").await
}

real!(a_fleet_moves_over_from_java_and_the_pick_turns_cooperative: classic);
async fn a_fleet_moves_over_from_java_and_the_pick_turns_cooperative(
    group: &Group<'_>,
) -> Result<()> {
    commit_the_start(group).await?;
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(20)).await?;
    let java = java(group, &[QUICK_HEARTBEATS]).spawn()?;
    wait_for_shares(group, "range", &[], 1).await?;

    let first = Worker::start(group.member().await?, &ledger)?;
    let second = Worker::start(group.member().await?, &ledger)?;
    wait_for_shares(group, "cooperative-sticky", &[&first, &second], 1).await?;
    let kcat = kcat(group, &[QUICK_HEARTBEATS]).spawn()?;
    wait_for_shares(group, "range", &[&first, &second], 2).await?;
    wait_for_reading(&kcat).await?;
    let traffic = dismiss(group, kcat, &[&java], traffic, &ledger).await?;
    wait_for_shares(group, "cooperative-sticky", &[&first, &second], 1).await?;
    wait_for_reading(&java).await?;
    let traffic = dismiss(group, java, &[], traffic, &ledger).await?;
    ledger.wait_for_progress().await?;
    ledger.wait_for_all(traffic.stop().await?).await
}

real!(a_group_moves_to_the_new_protocol_one_member_at_a_time: classic);
async fn a_group_moves_to_the_new_protocol_one_member_at_a_time(group: &Group<'_>) -> Result<()> {
    let ledger = Ledger::default();
    let traffic = Traffic::start(group, millis(20)).await?;
    let classic = Worker::start(group.member().await?, &ledger)?;
    ledger.wait_for_progress().await?;
    let upgraded = Group {
        mode: Mode::Kip848,
        name: group.name.clone(),
        topic: group.topic.clone(),
        ..*group
    };
    let modern = Worker::start(upgraded.member().await?, &ledger)?;
    wait_for_shares(group, "uniform", &[&classic, &modern], 0).await?;
    ledger.wait_for_progress().await?;
    classic.close().await?;
    ledger.wait_for_all(traffic.stop().await?).await?;
    ledger.assert_flawless();
    Ok(())
}
