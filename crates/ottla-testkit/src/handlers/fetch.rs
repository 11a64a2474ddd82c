use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse, ProducerId};
use kafka_protocol::protocol::StrBytes;

use super::metadata::{endpoint, leader_hint};
use super::{Call, Handler, Outcome, encode};
use crate::ErrorCode;
use crate::ids::{Millis, TopicPartition, TopicRef};
use crate::log::{Isolation, Log};
use crate::state::State;
use crate::state::partition::{NO_EPOCH, Partition};
use crate::state::sessions::{Plan, Wanted, is_urgent};

const FOLLOWER_READS_SINCE: i16 = 11;
const TOPIC_IDS_SINCE: i16 = 13;
const LEADER_HINTS_SINCE: i16 = 16;

const TOP_LEVEL_ERRORS: [ErrorCode; 4] = [
    ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode::INVALID_FETCH_SESSION_EPOCH,
    ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR,
    ErrorCode::UNKNOWN_SERVER_ERROR,
];

impl Handler for FetchRequest {
    fn partitions(&self, state: &State, broker: i32) -> Vec<TopicPartition> {
        let wanted = state.brokers[&broker].sessions.preview(self).into_iter();
        wanted
            .map(|wanted| (state.topics.label(&wanted.topic), wanted.ask.partition))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let plan = match plan(self, state, call) {
            Ok(plan) => plan,
            Err(error) => return call.reply(&FetchResponse::default().with_error_code(error.0)),
        };
        if call.throttle_ms() > 0 {
            let response = FetchResponse::default().with_session_id(plan.session_id);
            return call.reply(&response.with_throttle_time_ms(call.throttle_ms()));
        }
        let max_bytes = size(self.max_bytes).min(state.settings.broker.size("fetch.max.bytes"));
        Outcome::Fetching(ParkedFetch {
            plan,
            deadline: now + Millis::from(self.max_wait_ms),
            min_bytes: size(self.min_bytes),
            max_bytes,
            isolation: Isolation::from_wire(self.isolation_level),
            rack: self.rack_id.clone(),
        })
    }
}

fn plan(request: &FetchRequest, state: &mut State, call: &Call) -> Result<Plan, ErrorCode> {
    // A throttled fetch returns nothing, so it cannot be the one that opens a session.
    let has_room = call.throttle_ms() == 0;
    let slots = state
        .settings
        .broker
        .size("max.incremental.fetch.session.cache.slots");
    let capacity = if has_room { slots } else { 0 };
    let broker = state
        .brokers
        .get_mut(&call.broker)
        .ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
    let uses_topic_ids = call.version >= TOPIC_IDS_SINCE;
    let mut begin = || {
        broker
            .sessions
            .begin(request, uses_topic_ids, capacity, &mut state.ids)
    };
    match call.fault.top_level_error(&TOP_LEVEL_ERRORS) {
        Some(_) => call.fault.attempt(begin),
        None => begin(),
    }
}

/// A fetch that waits for enough bytes or for its deadline.
#[derive(Debug)]
pub(crate) struct ParkedFetch {
    pub(crate) deadline: Millis,
    plan: Plan,
    min_bytes: usize,
    max_bytes: usize,
    isolation: Isolation,
    rack: StrBytes,
}

impl ParkedFetch {
    /// The reply's body, once it is due.
    pub(crate) fn try_answer(&self, state: &mut State, call: &Call, now: Millis) -> Option<Bytes> {
        let mut answers = Vec::new();
        let mut bytes = 0;
        for wanted in &self.plan.wanted {
            let index = wanted.ask.partition;
            let name = state.topics.name_of(&wanted.topic).unwrap_or_default();
            let data = match call
                .fault
                .attempt_on(name, index, || self.read(state, call, wanted, bytes))
            {
                Some(Ok(data)) => data,
                Some(Err(error)) => refuse(state, call, wanted, error),
                None => continue,
            };
            bytes += data.records.as_ref().map_or(0, Bytes::len);
            answers.push((wanted.topic.clone(), data.with_partition_index(index)));
        }
        let is_due = now >= self.deadline
            || bytes >= self.min_bytes
            || self.plan.wanted.is_empty()
            || answers.iter().any(|(_, data)| is_urgent(data));
        if !is_due {
            return None;
        }
        state
            .broker_mut(call.broker)
            .sessions
            .finish(self.plan.session_id, &mut answers);
        let response = FetchResponse::default()
            .with_session_id(self.plan.session_id)
            .with_node_endpoints(hinted_endpoints(state, &answers))
            .with_responses(by_topic(answers));
        Some(encode(&response, call.version))
    }

    fn read(
        &self,
        state: &State,
        call: &Call,
        wanted: &Wanted,
        bytes_so_far: usize,
    ) -> Result<PartitionData, ErrorCode> {
        let ask = &wanted.ask;
        let partition = state.partition(&wanted.topic, ask.partition)?;
        if call.version >= FOLLOWER_READS_SINCE {
            partition.check_replica(call.broker, ask.current_leader_epoch)?;
        } else {
            partition.check_leader(call.broker, ask.current_leader_epoch)?;
        }
        let log = &partition.log;
        let mut data = PartitionData::default()
            .with_high_watermark(log.end())
            .with_last_stable_offset(log.visible_end(Isolation::ReadCommitted))
            .with_log_start_offset(log.start())
            .with_aborted_transactions(None);
        if let Some(replica) = self.nearer_replica(state, partition, call.broker) {
            return Ok(data.with_preferred_read_replica(BrokerId(replica)));
        }
        if let Some((epoch, end_offset)) = divergence(log, ask)? {
            data.diverging_epoch.epoch = epoch;
            data.diverging_epoch.end_offset = end_offset;
            return Ok(data);
        }
        if !(log.start()..=log.end()).contains(&ask.fetch_offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }

        let limit = size(ask.partition_max_bytes).min(self.max_bytes.saturating_sub(bytes_so_far));
        let slice = log.read(ask.fetch_offset, self.isolation, limit, bytes_so_far == 0);
        if self.isolation == Isolation::ReadCommitted {
            data.aborted_transactions = Some(aborted(log, ask.fetch_offset, slice.end_offset));
        }
        Ok(data.with_records(Some(slice.bytes.into())))
    }

    /// An in-sync follower in the client's rack, if the leader is not in it (KIP-392).
    fn nearer_replica(&self, state: &State, partition: &Partition, broker: i32) -> Option<i32> {
        let is_near = |id: &i32| state.brokers[id].rack.as_deref() == Some(self.rack.as_str());
        if partition.leader() != Some(broker) || is_near(&broker) {
            return None;
        }
        partition.in_sync.iter().copied().find(is_near)
    }
}

/// Where the client's log parts from this one, judged by the epoch of its last record (KIP-595).
fn divergence(log: &Log, ask: &FetchPartition) -> Result<Option<(i32, i64)>, ErrorCode> {
    if ask.last_fetched_epoch == NO_EPOCH || ask.fetch_offset < log.start() {
        return Ok(None);
    }
    let (epoch, end) = log
        .end_of_epoch(ask.last_fetched_epoch)
        .ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
    Ok((epoch < ask.last_fetched_epoch || end < ask.fetch_offset).then_some((epoch, end)))
}

fn aborted(log: &Log, start: i64, end: i64) -> Vec<AbortedTransaction> {
    let entries = log.producers.aborted_between(start, end).map(|aborted| {
        AbortedTransaction::default()
            .with_producer_id(ProducerId(aborted.producer_id))
            .with_first_offset(aborted.first_offset)
    });
    entries.collect()
}

fn refuse(state: &State, call: &Call, wanted: &Wanted, error: ErrorCode) -> PartitionData {
    let mut data = PartitionData::default()
        .with_error_code(error.0)
        .with_high_watermark(-1);
    let hint = leader_hint(state, &wanted.topic, wanted.ask.partition, error);
    if let Some((leader, epoch)) = hint.filter(|_| call.version >= LEADER_HINTS_SINCE) {
        data.current_leader.leader_id = BrokerId(leader);
        data.current_leader.leader_epoch = epoch;
    }
    data
}

fn hinted_endpoints(state: &State, answers: &[(TopicRef, PartitionData)]) -> Vec<NodeEndpoint> {
    let leaders = answers
        .iter()
        .map(|(_, data)| data.current_leader.leader_id.0);
    let leaders: BTreeSet<i32> = leaders.filter(|id| *id >= 0).collect();
    let endpoints = leaders.into_iter().map(|id| {
        let broker = endpoint(state, id);
        NodeEndpoint::default()
            .with_node_id(broker.node_id)
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    });
    endpoints.collect()
}

/// Only neighbours share an entry, as on a broker: a topic can appear more than once in a reply.
fn by_topic(answers: Vec<(TopicRef, PartitionData)>) -> Vec<FetchableTopicResponse> {
    let runs = answers
        .chunk_by(|(left, _), (right, _)| left == right)
        .map(|run| {
            let partitions = run.iter().map(|(_, data)| data.clone()).collect();
            let entry = FetchableTopicResponse::default().with_partitions(partitions);
            match &run[0].0 {
                TopicRef::Name(name) => entry.with_topic(name.clone()),
                TopicRef::Id(id) => entry.with_topic_id(*id),
            }
        });
    runs.collect()
}

fn size(bytes: i32) -> usize {
    usize::try_from(bytes).unwrap_or(0)
}
