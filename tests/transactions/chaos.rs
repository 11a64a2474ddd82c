//! The exactly-once copy under random faults. `OTTLA_SEEDS=100..5000` runs other seeds.

use std::ops::Range;
use std::time::Duration;

use anyhow::Context;
use fastrand::Rng;
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version};
use tokio::time::{sleep, timeout};

use crate::copier::{GROUP, Job, OUTPUT, PARTITIONS, Task};
use crate::support::{Ownership, SECOND};

const QUICK_SEEDS: Range<u64> = 0..25;
const ROUNDS: i32 = 12;
const RECORDS_PER_ROUND: i32 = 20;
const BROKERS: Range<i32> = 1..4;

const TRANSACTION_APIS: [Api; 6] = [
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
    Api::EndTxn,
    Api::EndTxn,
];
const OTHER_APIS: [Api; 7] = [
    Api::Produce,
    Api::Produce,
    Api::Fetch,
    Api::OffsetFetch,
    Api::FindCoordinator,
    Api::Heartbeat,
    Api::ConsumerGroupHeartbeat,
];

#[test]
fn each_record_is_copied_once_whatever_goes_wrong() -> Result<()> {
    for seed in ottla_tests::seeds(QUICK_SEEDS)? {
        let mut rng = Rng::with_seed(seed);
        let (setup, ownership) = choose_setup(&mut rng);
        eprintln!("seed {seed}: {ownership:?} on {setup:?}");
        setup
            .run_embedded(async |stage| copy_under_faults(stage, ownership, &mut rng).await)
            .with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

fn choose_setup(rng: &mut Rng) -> (Setup, Ownership) {
    let first_epoch = pick(rng, &[0, 0, i16::MAX - 10]);
    let setup = Setup::new()
        .brokers(3)
        .first_producer_epoch(first_epoch)
        .setting("group.consumer.heartbeat.interval.ms", "2000");
    let before_kip_848 = [Ownership::Classic, Ownership::Manual];
    match rng.u8(..6) {
        0 => (setup.version(Version::V2_8), pick(rng, &before_kip_848)),
        1 => (setup.version(Version::V3_9), pick(rng, &before_kip_848)),
        2 => (setup.old_transactions(), pick(rng, &Ownership::ALL)),
        _ => (setup, pick(rng, &Ownership::ALL)),
    }
}

async fn copy_under_faults(stage: &Stage, ownership: Ownership, rng: &mut Rng) -> Result<()> {
    let job = Job {
        ownership,
        records_per_poll: rng.usize(1..12),
    };
    job.create_topics(stage)?;
    let cluster = stage.cluster();
    let ids: &[&str] = match ownership {
        Ownership::Manual => &["first"],
        Ownership::Classic | Ownership::Kip848 => &["first", "second"],
    };
    let mut tasks: Vec<_> = ids
        .iter()
        .map(|id| Task::start(stage, &job, id, 0))
        .collect();

    for round in 0..ROUNDS {
        for _ in 0..rng.u8(..4) {
            harm_requests(cluster, rng);
        }
        let first = round * RECORDS_PER_ROUND;
        job.feed(stage, first..first + RECORDS_PER_ROUND)?;
        sleep(Duration::from_millis(rng.u64(..60))).await;

        let which = rng.usize(..ids.len());
        if rng.u8(..5) == 0 {
            tracing::debug!(id = ids[which], "a new instance starts");
            // The old instance lives on for a while, as a zombie.
            let new = Task::start(stage, &job, ids[which], round + 1);
            let old = std::mem::replace(&mut tasks[which], new);
            sleep(pick(rng, &[0, 0, 1, 5]) * SECOND).await;
            old.kill(stage).await?;
        } else {
            upset_cluster(cluster, ids[which], rng).await;
        }
        sleep(pick(rng, &[0, 0, 1, 2, 10, 35]) * SECOND).await;
    }

    let total = ROUNDS * RECORDS_PER_ROUND;
    let copied = timeout(1800 * SECOND, job.wait_for(stage, total)).await;
    // Whatever is still delayed has its chance to do harm.
    sleep(70 * SECOND).await;
    for task in tasks {
        task.kill(stage).await?;
    }
    copied.context("the copy is stuck")??;
    job.check(stage, total).await
}

fn harm_requests(cluster: &Cluster, rng: &mut Rng) {
    let (api, codes) = match rng.u8(..4) {
        0 => (pick(rng, &OTHER_APIS), None),
        1 => (Api::Produce, Some(&WRITE_ERRORS[..])),
        2 => (pick(rng, &TRANSACTION_APIS), None),
        _ => (pick(rng, &TRANSACTION_APIS), Some(&COORDINATOR_ERRORS[..])),
    };
    let action = match codes {
        Some(codes) => match pick(rng, codes) {
            (code, true) if rng.bool() => Action::ErrorAfterEffect(code),
            (code, _) => Action::Error(code),
        },
        None => {
            let delay = pick(rng, &[1, 8, 31, 33, 45, 65]) * SECOND;
            let actions = [
                Action::Close,
                Action::CloseAfterEffect,
                Action::Drop,
                Action::DropReply,
                Action::Delay(delay),
                Action::DelayReply(delay),
            ];
            pick(rng, &actions)
        }
    };
    let when = When::request(api).skip(rng.usize(..3));
    let fault = cluster.inject(when.times(rng.usize(1..3)), action);
    tracing::debug!(?fault);
}

/// Each error, and whether a broker can give it for a request that has taken effect.
const WRITE_ERRORS: [(ErrorCode, bool); 6] = [
    (ErrorCode::NOT_LEADER_OR_FOLLOWER, true),
    (ErrorCode::REQUEST_TIMED_OUT, true),
    (ErrorCode::NOT_ENOUGH_REPLICAS, false),
    (ErrorCode::CONCURRENT_TRANSACTIONS, false),
    (ErrorCode::UNKNOWN_PRODUCER_ID, false),
    (ErrorCode::TRANSACTION_ABORTABLE, false),
];
const COORDINATOR_ERRORS: [(ErrorCode, bool); 5] = [
    (ErrorCode::NOT_COORDINATOR, true),
    (ErrorCode::COORDINATOR_NOT_AVAILABLE, true),
    (ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, true),
    (ErrorCode::UNKNOWN_SERVER_ERROR, true),
    (ErrorCode::CONCURRENT_TRANSACTIONS, false),
];

async fn upset_cluster(cluster: &Cluster, id: &str, rng: &mut Rng) {
    let (broker, outage) = (rng.i32(BROKERS), pick(rng, &[0, 1, 8, 40, 70]) * SECOND);
    match rng.u8(..7) {
        0 => cluster.move_transaction_coordinator(id, broker),
        1 => cluster.move_group_coordinator(GROUP, broker),
        2 => cluster.move_leader(OUTPUT, rng.i32(0..PARTITIONS), broker),
        3 => cluster.close_connections(broker),
        4 => {
            if let Some(member) = rng.choice(cluster.members(GROUP)) {
                cluster.expire_member(GROUP, &member.id);
            }
        }
        5 => {
            cluster.stop_broker(broker);
            sleep(outage).await;
            cluster.start_broker(broker);
        }
        _ => {
            cluster.freeze_broker(broker);
            sleep(outage).await;
            cluster.thaw_broker(broker);
        }
    }
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}
