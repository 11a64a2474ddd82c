//! What happens to the log and the brokers during a run.

use fastrand::Rng;
use ottla::Record;
use ottla_testkit::{Action, Api, Cluster, Codec, ErrorCode, SeedRecord, When};
use ottla_tests::{Result, Stage};

use super::{PARTITIONS, pick};
use crate::support::millis;
use crate::transactions::transactional;

/// Plain batches within and between transactions, of which some are aborted.
pub(super) async fn write_history(stage: &Stage, topic: &str, rng: &mut Rng) -> Result<()> {
    let mut producer = transactional(stage).await?;
    let handle = producer.topic(topic);
    for round in 0..3 {
        let transaction = producer.begin().await?;
        for partition in 0..PARTITIONS {
            let key = round.to_string();
            let record = Record::new("transacted").key(&key).partition(partition);
            transaction.send(&handle, record).await?.await?;
            append(stage.cluster(), topic, partition, rng);
        }
        match rng.bool() {
            true => transaction.commit().await?,
            false => transaction.abort().await?,
        }
    }
    Ok(producer.close().await?)
}

pub(super) fn change_log(cluster: &Cluster, topic: &str, partition: i32, rng: &mut Rng) {
    match rng.u8(0..8) {
        0 => cluster.compact(topic),
        _ => append(cluster, topic, partition, rng),
    }
}

fn append(cluster: &Cluster, topic: &str, partition: i32, rng: &mut Rng) {
    let codec = pick(rng, [Codec::None, Codec::None, Codec::Snappy, Codec::Zstd]);
    let mut records = Vec::new();
    for _ in 0..rng.usize(1..10) {
        let value = rng.u32(..).to_string().repeat(rng.usize(0..30));
        records.push(SeedRecord::new(value).key([rng.u8(0..25)]));
    }
    cluster.seed_compressed(topic, partition, codec, records);
}

pub(super) fn disturb(cluster: &Cluster, topic: &str, partition: i32, rng: &mut Rng) {
    let broker = rng.i32(1..=3);
    match rng.u8(0..12) {
        0 => cluster.restart_broker(broker),
        1 => cluster.close_connections(broker),
        2 => cluster.evict_fetch_sessions(broker),
        3 => cluster.freeze_broker(broker),
        4 => thaw_all(cluster),
        5 | 6 => cluster.move_leader(topic, partition, broker),
        _ => {
            let others = [Api::ListOffsets, Api::OffsetForLeaderEpoch, Api::Metadata];
            let api = if rng.bool() {
                Api::Fetch
            } else {
                pick(rng, others)
            };
            cluster.inject(When::request(api).times(rng.usize(1..3)), fault(api, rng));
        }
    }
}

fn fault(api: Api, rng: &mut Rng) -> Action {
    let delay = millis(rng.u64(1..900));
    let code = match api {
        Api::Metadata => ErrorCode::LEADER_NOT_AVAILABLE,
        _ => pick(
            rng,
            [
                ErrorCode::NOT_LEADER_OR_FOLLOWER,
                ErrorCode::FENCED_LEADER_EPOCH,
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ],
        ),
    };
    let actions = [
        Action::Error(code),
        Action::Omit,
        Action::Delay(delay),
        Action::DelayReply(delay),
        Action::Throttle(delay),
        Action::DropReply,
        Action::CloseAfterEffect,
        Action::CutReply(40),
        Action::ReplyBody(vec![0xff; 9]),
    ];
    pick(rng, actions)
}

pub(super) fn end(cluster: &Cluster) {
    cluster.clear_faults();
    thaw_all(cluster);
}

fn thaw_all(cluster: &Cluster) {
    for broker in cluster.brokers() {
        cluster.thaw_broker(broker);
    }
}
