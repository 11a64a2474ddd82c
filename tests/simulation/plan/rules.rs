//! Faults of single requests: only such as a real broker or network can produce.

use fastrand::Rng;
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::millis;

use super::{Plan, Role, pick};

/// Each error, and whether a broker can give it for a request that has taken effect.
type Errors = &'static [(ErrorCode, bool)];

const OF_WRITES: Errors = &[
    (ErrorCode::NOT_LEADER_OR_FOLLOWER, true),
    (ErrorCode::REQUEST_TIMED_OUT, true),
    (ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, true),
    (ErrorCode::NOT_ENOUGH_REPLICAS, false),
    (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, false),
];
/// These fail a record or a transaction.
const OF_WRITES_IN_A_STORM: Errors = &[
    (ErrorCode::UNKNOWN_PRODUCER_ID, false),
    (ErrorCode::INVALID_RECORD, false),
    (ErrorCode::MESSAGE_TOO_LARGE, false),
    (ErrorCode::CONCURRENT_TRANSACTIONS, false),
    (ErrorCode::TRANSACTION_ABORTABLE, false),
];
const OF_READS: Errors = &[
    (ErrorCode::NOT_LEADER_OR_FOLLOWER, false),
    (ErrorCode::FENCED_LEADER_EPOCH, false),
    (ErrorCode::UNKNOWN_LEADER_EPOCH, false),
    (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, false),
    (ErrorCode::KAFKA_STORAGE_ERROR, false),
];
const OF_COORDINATORS: Errors = &[
    (ErrorCode::NOT_COORDINATOR, true),
    (ErrorCode::COORDINATOR_NOT_AVAILABLE, true),
    (ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, false),
];
const OF_TRANSACTIONS_IN_A_STORM: Errors = &[
    (ErrorCode::UNKNOWN_SERVER_ERROR, true),
    (ErrorCode::CONCURRENT_TRANSACTIONS, false),
];

const WRITING: &[Api] = &[
    Api::Produce,
    Api::Produce,
    Api::Produce,
    Api::InitProducerId,
];
const TRANSACTING: &[Api] = &[Api::AddPartitionsToTxn, Api::EndTxn, Api::EndTxn];
const COPYING: &[Api] = &[Api::AddOffsetsToTxn, Api::TxnOffsetCommit];
const READING: &[Api] = &[
    Api::Fetch,
    Api::Fetch,
    Api::Fetch,
    Api::ListOffsets,
    Api::OffsetForLeaderEpoch,
    Api::OffsetFetch,
    Api::OffsetCommit,
];
const CLASSIC: &[Api] = &[
    Api::JoinGroup,
    Api::SyncGroup,
    Api::Heartbeat,
    Api::LeaveGroup,
];
const KIP_848: &[Api] = &[Api::ConsumerGroupHeartbeat; 3];
const FINDING: &[Api] = &[Api::ApiVersions, Api::Metadata, Api::FindCoordinator];

pub(super) fn draw(plan: &Plan, rng: &mut Rng) -> (When, Action) {
    let apis = apis_of(pick(rng, &Vec::from_iter(&plan.parts)).role, plan);
    let api = pick(rng, &apis);
    let mut when = When::request(api).skip(rng.usize(..3));
    when = match plan.is_mild() || rng.u8(..5) > 0 {
        true => when.times(rng.usize(1..4)),
        false => when.always(),
    };
    if matches!(api, Api::Produce | Api::Fetch) && rng.bool() {
        let partition = plan.any_partition(rng);
        when = when.partition(partition.topic(), partition.index());
    }
    let action = if rng.u8(..3) == 0 {
        error(api, plan, rng)
    } else {
        mishap(api, plan, rng)
    };
    (when, action)
}

fn apis_of(role: Role, plan: &Plan) -> Vec<Api> {
    let membership = if plan.group_protocol == "classic" {
        CLASSIC
    } else {
        KIP_848
    };
    match role {
        Role::Producer => [FINDING, WRITING, WRITING].concat(),
        Role::Transactor => [FINDING, WRITING, TRANSACTING].concat(),
        Role::Loner(_) => [FINDING, READING].concat(),
        Role::Member(_) | Role::Worker(_) => [FINDING, READING, membership, membership].concat(),
        Role::Copier { .. } => {
            [FINDING, READING, membership, WRITING, TRANSACTING, COPYING].concat()
        }
    }
}

fn error(api: Api, plan: &Plan, rng: &mut Rng) -> Action {
    let is_severe = !plan.is_mild() && rng.u8(..3) == 0;
    let errors = match api {
        Api::ApiVersions => return Action::Close,
        Api::Metadata => &[(ErrorCode::LEADER_NOT_AVAILABLE, false)],
        Api::FindCoordinator => &[(ErrorCode::COORDINATOR_NOT_AVAILABLE, false)],
        Api::Produce if is_severe => OF_WRITES_IN_A_STORM,
        Api::Produce => OF_WRITES,
        Api::Fetch | Api::ListOffsets | Api::OffsetForLeaderEpoch => OF_READS,
        _ if is_severe && (TRANSACTING.contains(&api) || COPYING.contains(&api)) => {
            OF_TRANSACTIONS_IN_A_STORM
        }
        _ => OF_COORDINATORS,
    };
    match pick(rng, errors) {
        (code, true) if rng.bool() => Action::ErrorAfterEffect(code),
        (code, _) => Action::Error(code),
    }
}

fn mishap(api: Api, plan: &Plan, rng: &mut Rng) -> Action {
    // A rebalance that waits in vain for a join or a sync ends in an eviction.
    let could_evict = matches!(api, Api::JoinGroup | Api::SyncGroup);
    let is_severe = !plan.is_mild() && (plan.has_evictions || !could_evict);
    let delays: &[u64] = if is_severe {
        &[50, 700, 2000, 6000, 8000, 33_000]
    } else {
        &[10, 300]
    };
    let delay = millis(pick(rng, delays));
    let mut actions = vec![
        Action::Close,
        Action::CloseAfterEffect,
        Action::CutReply(rng.usize(..60)),
        Action::Delay(delay),
        Action::DelayReply(delay),
        Action::Throttle(delay),
    ];
    if is_severe {
        let nonsense = [
            Action::ReplyBody(Vec::new()),
            Action::ReplyRaw(i32::MAX.to_be_bytes().to_vec()),
            Action::ReplyRaw(b"\0\0\0\x08nonsense".to_vec()),
        ];
        actions.extend([
            Action::Drop,
            Action::DropReply,
            Action::Omit,
            pick(rng, &nonsense),
        ]);
    }
    pick(rng, &actions)
}
