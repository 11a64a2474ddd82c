//! Random faults, after which every outcome that was reported must agree with the log.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use ottla::{Outcome, Record, Written};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Stored, Version};
use tokio::time::{Instant, sleep};

use crate::common::*;

const PARTITIONS: i32 = 3;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(4);
const TOO_LARGE: usize = 3000;

/// A send's outcome, and how long that took.
type Report = (ottla::Result<Written>, Duration);

/// `OTTLA_SEEDS=100..5000` runs other seeds than the usual few.
#[test]
fn every_outcome_is_true_and_on_time() -> Result<()> {
    for seed in ottla_tests::seeds(0..60)? {
        let version = Version::ALL[seed as usize % Version::ALL.len()];
        let setup = Setup::new().brokers(3).version(version);
        let run = setup.run_embedded(async |stage| run(stage, Rng::with_seed(seed)).await);
        run.with_context(|| format!("with seed {seed}"))?;
    }
    Ok(())
}

async fn run(stage: &Stage, mut rng: Rng) -> Result<()> {
    let name = stage.name("topic");
    stage.create_topic(&name, PARTITIONS, &[("max.message.bytes", "1500")])?;
    let settings = [
        ("delivery.timeout.ms", "4000"),
        (
            "request.timeout.ms",
            pick(&mut rng, ["500", "1500", "30000"]),
        ),
        ("batch.size", pick(&mut rng, ["0", "400", "1000000"])),
        ("buffer.memory", pick(&mut rng, ["6000", "1000000"])),
        ("linger.ms", pick(&mut rng, ["0", "5", "100"])),
        ("max.in.flight", pick(&mut rng, ["1", "5", "20"])),
        ("compression.type", pick(&mut rng, ["none", "none", "lz4"])),
        ("retries", pick(&mut rng, ["2", "1000", "1000"])),
    ];
    let (cluster, sender) = (stage.cluster(), Sender::to(stage, name, &settings).await?);

    let mut sends = Vec::new();
    for _ in 0..30 {
        disturb(cluster, &sender.name, &mut rng);
        for _ in 0..rng.usize(..15) {
            let len = if rng.u8(..40) == 0 {
                TOO_LARGE
            } else {
                rng.usize(..300)
            };
            let (key, value) = (sends.len().to_string(), text(len, rng.u64(..)));
            let (topic, partition) = (sender.topic.clone(), rng.i32(0..PARTITIONS));
            // Tasks first run in the order in which they were spawned.
            sends.push(tokio::spawn(async move {
                let started = Instant::now();
                let result = topic
                    .write(Record::new(&value).key(&key).partition(partition))
                    .await;
                (result, started.elapsed())
            }));
        }
        sleep(millis(pick(&mut rng, [1, 1, 10, 100, 1000]))).await;
    }
    let reports = try_join_all(sends).await?;

    // Requests that were held back may still land.
    heal(cluster, &sender.name);
    sleep(seconds(40)).await;
    check(&reports, &stage.read(&sender.name)?)?;

    for partition in 0..PARTITIONS {
        let last = sender
            .topic
            .write(Record::new("last").partition(partition))
            .await;
        last.context("the producer has not recovered")?;
    }
    sender.producer.close().await?;
    ensure!(sender.producer.buffered_bytes() == 0, "room has leaked");
    Ok(())
}

fn check(reports: &[Report], stored: &[Stored]) -> Result<()> {
    let (mut places, mut latest) = (BTreeMap::new(), BTreeMap::new());
    for record in stored {
        let number: usize = str::from_utf8(record.key.as_deref().unwrap_or_default())?.parse()?;
        let earlier = latest.insert(record.partition, number);
        ensure!(
            earlier < Some(number),
            "record {number} is behind {earlier:?}"
        );
        places.insert(number, (record.partition, Some(record.offset)));
    }
    for (number, (result, took)) in reports.iter().enumerate() {
        ensure!(*took <= DELIVERY_TIMEOUT, "record {number} took {took:?}");
        let place = places.get(&number);
        let is_true = match result {
            Ok(written) => place == Some(&(written.partition, written.offset)),
            Err(error) => {
                error.outcome().context("no outcome")? == Outcome::Unknown || place.is_none()
            }
        };
        ensure!(
            is_true,
            "record {number} is at {place:?}, and was reported as {result:?}"
        );
    }
    Ok(())
}

fn disturb(cluster: &Cluster, topic: &str, rng: &mut Rng) {
    let (broker, partition) = (rng.i32(1..=3), rng.i32(0..PARTITIONS));
    match rng.u8(..20) {
        0 => cluster.stop_broker(broker),
        1 => cluster.freeze_broker(broker),
        2 => cluster.close_connections(broker),
        3 => cluster.remove_leader(topic, partition),
        4 => cluster.hold_metadata(broker),
        5 | 6 => {
            cluster.start_broker(broker);
            cluster.move_leader(topic, partition, broker);
        }
        7..=9 => heal(cluster, topic),
        10 => {
            let api = pick(rng, [Api::Metadata, Api::InitProducerId, Api::ApiVersions]);
            cluster.inject(When::request(api), pick(rng, [Action::Close, Action::Drop]));
        }
        _ => {
            let when = produce().skip(rng.usize(..3)).times(rng.usize(1..4));
            let when = if rng.bool() {
                when.partition(topic, partition)
            } else {
                when
            };
            cluster.inject(when, fault(rng));
        }
    }
}

fn fault(rng: &mut Rng) -> Action {
    let delay = millis(pick(rng, [50, 700, 2000, 6000]));
    let faults = [
        Action::Close,
        Action::CloseAfterEffect,
        Action::CutReply(12),
        Action::Drop,
        Action::DropReply,
        Action::Omit,
        Action::Delay(delay),
        Action::DelayReply(delay),
        Action::Throttle(delay),
        Action::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Action::Error(ErrorCode::NOT_ENOUGH_REPLICAS),
        Action::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        Action::Error(ErrorCode::UNKNOWN_PRODUCER_ID),
        Action::Error(ErrorCode::INVALID_RECORD),
        Action::Error(ErrorCode::MESSAGE_TOO_LARGE),
        Action::ErrorAfterEffect(ErrorCode::REQUEST_TIMED_OUT),
        Action::ErrorAfterEffect(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Action::ErrorAfterEffect(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND),
    ];
    pick(rng, faults)
}

fn heal(cluster: &Cluster, topic: &str) {
    cluster.clear_faults();
    for broker in cluster.brokers() {
        cluster.start_broker(broker);
        cluster.thaw_broker(broker);
        cluster.release_metadata(broker);
    }
    for partition in 0..PARTITIONS {
        if cluster.leader(topic, partition).is_none() {
            cluster.move_leader(topic, partition, 1);
        }
    }
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there is a choice")
}
