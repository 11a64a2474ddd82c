//! The membership requests of both group protocols.

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    SyncGroupRequest, SyncGroupResponse,
};

use super::{Call, Handler, Outcome, encode};
use crate::ErrorCode;
use crate::error_code::{Refusal, wire_code};
use crate::group::classic::{Awaited, ClassicGroup, Join};
use crate::group::consumer::{Heartbeat, JOIN_EPOCH, PartitionId, STATIC_LEAVE_EPOCH};
use crate::group::{Group, Identity};
use crate::ids::{Millis, wire_text};
use crate::state::State;
use crate::state::coordinators::Coordinated;

const BATCHED_LEAVE_SINCE: i16 = 3;
const NULL_PROTOCOL_SINCE: i16 = 7;

impl Handler for JoinGroupRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        match call.fault.attempt(|| join(self, state, call, now)) {
            Ok(awaited) => Outcome::Joining(awaited),
            Err(error) => {
                let refusal = refused_join(error).with_member_id(self.member_id.clone());
                Outcome::Reply(join_reply(Ok(refusal), call))
            }
        }
    }
}

fn join(
    request: &JoinGroupRequest,
    state: &mut State,
    call: &Call,
    now: Millis,
) -> Result<Awaited<JoinGroupResponse>, ErrorCode> {
    check_group(&request.group_id, state, call)?;
    let group = state
        .groups
        .entry(request.group_id.to_string())
        .or_default();
    group.become_classic_if_empty();
    let group = group
        .classic()
        .ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
    let configs = &state.settings.broker;
    let join = Join {
        request,
        version: call.version,
        client_id: &call.client_id,
        configs,
        now,
    };
    group.join(&join, &mut state.ids)
}

pub(crate) fn join_reply(answer: Result<JoinGroupResponse, ErrorCode>, call: &Call) -> Bytes {
    let mut response = answer.unwrap_or_else(refused_join);
    if response.error_code != 0 && call.version >= NULL_PROTOCOL_SINCE {
        response.protocol_name = None;
    }
    encode(
        &response.with_throttle_time_ms(call.throttle_ms()),
        call.version,
    )
}

fn refused_join(error: ErrorCode) -> JoinGroupResponse {
    JoinGroupResponse::default().with_error_code(error.0)
}

impl Handler for SyncGroupRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        match call
            .fault
            .attempt(|| classic_group(&self.group_id, state, call)?.sync(self, now))
        {
            Ok(awaited) => Outcome::Syncing(awaited),
            Err(error) => Outcome::Reply(sync_reply(Err(error), call)),
        }
    }
}

pub(crate) fn sync_reply(answer: Result<SyncGroupResponse, ErrorCode>, call: &Call) -> Bytes {
    let error_code = wire_code(&answer);
    let response = answer.unwrap_or_default().with_error_code(error_code);
    encode(
        &response.with_throttle_time_ms(call.throttle_ms()),
        call.version,
    )
}

impl Handler for HeartbeatRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let who = Identity {
            member_id: &self.member_id,
            instance_id: self.group_instance_id.as_deref(),
            epoch: self.generation_id,
        };
        let outcome = call
            .fault
            .attempt(|| classic_group(&self.group_id, state, call)?.heartbeat(who, now));
        let response = HeartbeatResponse::default().with_error_code(wire_code(&outcome));
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

impl Handler for LeaveGroupRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let outcome = call.fault.attempt(|| {
            check_group(&self.group_id, state, call)?;
            let mut leave = |member_id: &str, instance_id: Option<&str>| {
                let group = state.groups.get_mut(self.group_id.as_str());
                let group = group.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
                group.leave(member_id, instance_id, now)
            };
            if call.version < BATCHED_LEAVE_SINCE {
                return leave(&self.member_id, None).map(|()| Vec::new());
            }
            let answers = self.members.iter().map(|member| {
                let outcome = leave(&member.member_id, member.group_instance_id.as_deref());
                MemberResponse::default()
                    .with_member_id(member.member_id.clone())
                    .with_group_instance_id(member.group_instance_id.clone())
                    .with_error_code(wire_code(&outcome))
            });
            Ok(answers.collect())
        });
        let response = LeaveGroupResponse::default()
            .with_error_code(wire_code(&outcome))
            .with_members(outcome.unwrap_or_default())
            .with_throttle_time_ms(call.throttle_ms());
        call.reply(&response)
    }
}

impl Handler for ConsumerGroupHeartbeatRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let outcome = call
            .fault
            .attempt(|| consumer_heartbeat(self, state, call, now));
        let response = outcome.unwrap_or_else(|refusal| {
            ConsumerGroupHeartbeatResponse::default()
                .with_error_code(refusal.code.0)
                .with_error_message(refusal.message.as_deref().map(wire_text))
        });
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn consumer_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    state: &mut State,
    call: &Call,
    now: Millis,
) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
    if !state.settings.serves_consumer_protocol() {
        return Err(ErrorCode::UNSUPPORTED_VERSION.into());
    }
    if let Some(message) = defect(request, call.version) {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    check_group(&request.group_id, state, call)?;
    for topic in request.subscribed_topic_names.iter().flatten() {
        state.authorize_topic(topic)?;
    }
    if request.member_epoch == JOIN_EPOCH {
        state
            .groups
            .entry(request.group_id.to_string())
            .or_default()
            .become_consumer_if_empty();
    }
    let group = state
        .groups
        .get_mut(request.group_id.as_str())
        .and_then(Group::consumer);
    let group = group.ok_or_else(|| {
        Refusal::new(
            ErrorCode::GROUP_ID_NOT_FOUND,
            "There is no such group under this protocol.",
        )
    })?;
    let member_id = match request.member_id.as_str() {
        "" => state.ids.member_id("member"),
        id => id.to_owned(),
    };
    let configs = &state.settings.broker;
    let client_id = &call.client_id;
    let beat = Heartbeat {
        request,
        member_id: &member_id,
        client_id,
        topics: &state.topics,
        configs,
        now,
    };
    let standing = group.heartbeat(&beat)?;
    let interval = match standing.epoch {
        ..JOIN_EPOCH => 0,
        _ => configs.number("group.consumer.heartbeat.interval.ms"),
    };
    Ok(ConsumerGroupHeartbeatResponse::default()
        .with_member_id(Some(wire_text(&member_id)))
        .with_member_epoch(standing.epoch)
        .with_heartbeat_interval_ms(interval as i32)
        .with_assignment(standing.assignment.as_deref().map(wire_assignment)))
}

fn defect(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_joining = request.member_epoch == JOIN_EPOCH;
    let subscribes =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let leaves_as_static = request.member_epoch == STATIC_LEAVE_EPOCH;
    let defects = [
        (request.group_id.is_empty(), "The group id is empty."),
        (
            request.member_id.is_empty() && (version > 0 || !is_joining),
            "The member id is empty.",
        ),
        (
            request.instance_id.as_deref() == Some(""),
            "The instance id is empty.",
        ),
        (
            request.rack_id.as_deref() == Some(""),
            "The rack id is empty.",
        ),
        (
            request.member_epoch < STATIC_LEAVE_EPOCH,
            "The member epoch is below -2.",
        ),
        (
            leaves_as_static && request.instance_id.is_none(),
            "Epoch -2 needs an instance id.",
        ),
        (
            is_joining && request.rebalance_timeout_ms < 0,
            "A join needs a rebalance time-out.",
        ),
        (
            is_joining && !subscribes,
            "A join needs topics or a pattern.",
        ),
        (
            is_joining && !owns_nothing,
            "A join needs an empty list of owned partitions.",
        ),
    ];
    defects
        .into_iter()
        .find_map(|(applies, message)| applies.then_some(message))
}

fn wire_assignment(sorted: &[PartitionId]) -> Assignment {
    let topics = sorted
        .chunk_by(|(left, _), (right, _)| left == right)
        .map(|run| {
            let indexes = run.iter().map(|(_, index)| *index);
            TopicPartitions::default()
                .with_topic_id(run[0].0)
                .with_partitions(indexes.collect())
        });
    Assignment::default().with_topic_partitions(topics.collect())
}

fn check_group(name: &str, state: &mut State, call: &Call) -> Result<(), ErrorCode> {
    if name.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    state.check_coordinator(&Coordinated::group(name), call.broker)
}

fn classic_group<'a>(
    name: &str,
    state: &'a mut State,
    call: &Call,
) -> Result<&'a mut ClassicGroup, ErrorCode> {
    check_group(name, state, call)?;
    state
        .groups
        .get_mut(name)
        .and_then(Group::classic)
        .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
}
