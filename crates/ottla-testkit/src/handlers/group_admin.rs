//! The requests that list, describe and delete groups, and delete their offsets.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest,
    DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, GroupId,
    ListGroupsRequest, ListGroupsResponse, OffsetDeleteRequest, OffsetDeleteResponse, TopicName,
};
use kafka_protocol::protocol::StrBytes;

use super::{Call, Handler, Outcome};
use crate::ErrorCode;
use crate::error_code::wire_code;
use crate::group::Group;
use crate::ids::{Millis, TopicRef, wire_text};
use crate::state::State;
use crate::state::coordinators::Coordinated;

/// Before this version of DescribeGroups, a group that does not exist is described as dead.
const NOT_FOUND_SINCE: i16 = 6;

impl Handler for ListGroupsRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let passes = |filter: &[StrBytes], value: &str| {
            filter.is_empty() || filter.iter().any(|it| it.eq_ignore_ascii_case(value))
        };
        let groups = call.fault.attempt(|| {
            let mut groups = groups_of(state, call);
            groups.retain(|group| passes(&self.states_filter, &group.group_state));
            groups.retain(|group| passes(&self.types_filter, &group.group_type));
            Ok(groups)
        });
        let response = ListGroupsResponse::default()
            .with_error_code(wire_code(&groups))
            .with_groups(groups.unwrap_or_default());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn groups_of(state: &mut State, call: &Call) -> Vec<ListedGroup> {
    let names: Vec<_> = state.groups.keys().cloned().collect();
    let listed = names.iter().filter_map(|name| {
        let listed = group(name, state, call).ok()?.listed();
        Some(listed.with_group_id(GroupId(wire_text(name))))
    });
    listed.collect()
}

impl Handler for DescribeGroupsRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.groups.iter().map(|name| {
            let described = call.fault.attempt(|| {
                let classic = group(name, state, call)?.classic();
                Ok(classic.ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?.described())
            });
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let answer = described.unwrap_or_else(|error| match error {
                ErrorCode::GROUP_ID_NOT_FOUND if call.version < NOT_FOUND_SINCE => dead,
                error => dead.with_error_code(error.0),
            });
            answer.with_group_id(name.clone())
        });
        let response = DescribeGroupsResponse::default().with_groups(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

impl Handler for ConsumerGroupDescribeRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.group_ids.iter().map(|name| {
            let described = call.fault.attempt(|| {
                if !state.settings.serves_consumer_protocol() {
                    return Err(ErrorCode::UNSUPPORTED_VERSION);
                }
                group(name, state, call)?;
                let found = state
                    .groups
                    .get_mut(name.as_str())
                    .and_then(Group::consumer);
                Ok(found
                    .ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?
                    .described(&state.topics))
            });
            let code = wire_code(&described);
            let answer = described.unwrap_or_default().with_error_code(code);
            answer.with_group_id(name.clone())
        });
        let response = ConsumerGroupDescribeResponse::default().with_groups(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

impl Handler for DeleteGroupsRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.groups_names.iter().map(|name| {
            let outcome = call.fault.attempt(|| {
                if !group(name, state, call)?.is_empty() {
                    return Err(ErrorCode::NON_EMPTY_GROUP);
                }
                Ok(state.groups.remove(name.as_str()))
            });
            DeletableGroupResult::default()
                .with_group_id(name.clone())
                .with_error_code(wire_code(&outcome))
        });
        let response = DeleteGroupsResponse::default().with_results(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

impl Handler for OffsetDeleteRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let topics = call.fault.attempt(|| {
            group(&self.group_id, state, call)?;
            let topics = self.topics.iter().map(|topic| {
                let answers = topic.partitions.iter().map(|ask| {
                    let index = ask.partition_index;
                    let outcome = delete_offset(&self.group_id, &topic.name, index, state, call);
                    OffsetDeleteResponsePartition::default()
                        .with_partition_index(index)
                        .with_error_code(wire_code(&outcome))
                });
                let entry = OffsetDeleteResponseTopic::default().with_name(topic.name.clone());
                entry.with_partitions(answers.collect())
            });
            Ok(topics.collect())
        });
        let response = OffsetDeleteResponse::default()
            .with_error_code(wire_code(&topics))
            .with_topics(topics.unwrap_or_default());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn delete_offset(
    name: &str,
    topic: &TopicName,
    index: i32,
    state: &mut State,
    call: &Call,
) -> Result<(), ErrorCode> {
    state.partition(&TopicRef::named(topic), index)?;
    let group = group(name, state, call)?;
    if group.subscribes_to(topic) {
        return Err(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC);
    }
    group.offsets.delete(&(topic.to_string(), index));
    Ok(())
}

/// The group, if it exists, this broker coordinates it, and clients may use it.
fn group<'a>(name: &str, state: &'a mut State, call: &Call) -> Result<&'a mut Group, ErrorCode> {
    state.check_coordinator(&Coordinated::group(name), call.broker)?;
    state
        .groups
        .get_mut(name)
        .ok_or(ErrorCode::GROUP_ID_NOT_FOUND)
}
