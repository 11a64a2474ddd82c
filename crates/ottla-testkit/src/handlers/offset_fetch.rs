use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{Call, Handler, Outcome, each_of};
use crate::error_code::wire_code;
use crate::group::{Group, Identity};
use crate::ids::{Millis, TopicPartition, TopicRef, wire_text, wire_topic};
use crate::state::State;
use crate::state::coordinators::Coordinated;
use crate::{Commit, ErrorCode};

const GROUP_ERROR_SINCE: i16 = 2;
const BATCHED_SINCE: i16 = 8;

const GROUP_ERRORS: [ErrorCode; 8] = [
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::GROUP_AUTHORIZATION_FAILED,
    ErrorCode::GROUP_ID_NOT_FOUND,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::STALE_MEMBER_EPOCH,
    ErrorCode::UNKNOWN_SERVER_ERROR,
];

impl Handler for OffsetFetchRequest {
    fn partitions(&self, state: &State, _broker: i32) -> Vec<TopicPartition> {
        let groups = self.groups.iter().cloned().chain([as_batched(self)]);
        let partitions = groups
            .flat_map(|ask| asked_topics(&ask, state))
            .flat_map(|topic| {
                let name = state.topics.label_either(&topic.name, topic.topic_id);
                each_of(name, topic.partition_indexes)
            });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let mut response = OffsetFetchResponse::default().with_throttle_time_ms(call.throttle_ms());
        let mut answer = |ask: &_| answer_group(ask, self.require_stable, state, call);
        if call.version >= BATCHED_SINCE {
            response.groups = self.groups.iter().map(answer).collect();
        } else {
            let group = answer(&as_batched(self));
            response.error_code = group.error_code;
            response.topics = group.topics.into_iter().map(as_unbatched).collect();
        }
        call.reply(&response)
    }
}

fn answer_group(
    ask: &OffsetFetchRequestGroup,
    require_stable: bool,
    state: &mut State,
    call: &Call,
) -> OffsetFetchResponseGroup {
    let admitted = admit(ask, state, call);
    let mut answer = OffsetFetchResponseGroup::default()
        .with_group_id(ask.group_id.clone())
        .with_error_code(wire_code(&admitted));
    if admitted.is_err() && call.version >= GROUP_ERROR_SINCE {
        return answer;
    }
    let group = state.groups.get(ask.group_id.as_str());
    for entry in asked_topics(ask, state) {
        let topic = TopicRef::new(&entry.name, entry.topic_id);
        let partitions = entry.partition_indexes.iter().filter_map(|&index| {
            let found = call
                .fault
                .attempt_on(&state.topics.label(&topic), index, || {
                    admitted?;
                    look_up(group, &topic, index, require_stable, state)
                })?;
            Some(answer_partition(index, found))
        });
        let topic = OffsetFetchResponseTopics::default()
            .with_name(entry.name.clone())
            .with_topic_id(entry.topic_id)
            .with_partitions(partitions.collect());
        answer.topics.push(topic);
    }
    answer
}

fn admit(ask: &OffsetFetchRequestGroup, state: &mut State, call: &Call) -> Result<(), ErrorCode> {
    if let Some(error) = call.fault.top_level_error(&GROUP_ERRORS) {
        return Err(error);
    }
    state.check_coordinator(&Coordinated::group(&ask.group_id), call.broker)?;
    let member_id = ask.member_id.as_deref().unwrap_or_default();
    let who = Identity {
        member_id,
        instance_id: None,
        epoch: ask.member_epoch,
    };
    state
        .groups
        .get(ask.group_id.as_str())
        .map_or(Ok(()), |group| group.check_fetch(who))
}

/// A null list asks for all that the group has committed.
fn asked_topics(ask: &OffsetFetchRequestGroup, state: &State) -> Vec<OffsetFetchRequestTopics> {
    if let Some(topics) = &ask.topics {
        return topics.clone();
    }
    let commits = state
        .groups
        .get(ask.group_id.as_str())
        .into_iter()
        .flat_map(|group| group.offsets.iter());
    let committed: Vec<&TopicPartition> = commits.map(|(partition, _)| partition).collect();
    let topics = committed
        .chunk_by(|left, right| left.0 == right.0)
        .filter_map(|run| {
            let name = wire_topic(&run[0].0);
            let topic = OffsetFetchRequestTopics::default()
                .with_topic_id(state.topic(&TopicRef::named(&name)).ok()?.id)
                .with_name(name)
                .with_partition_indexes(run.iter().map(|(_, index)| *index).collect());
            Some(topic)
        });
    topics.collect()
}

fn look_up<'a>(
    group: Option<&'a Group>,
    topic: &TopicRef,
    index: i32,
    require_stable: bool,
    state: &State,
) -> Result<Option<&'a Commit>, ErrorCode> {
    let name = state
        .topics
        .name_of(topic)
        .ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
    state.authorize_topic(name)?;
    let Some(group) = group else {
        return Ok(None);
    };
    let partition = (name.to_owned(), index);
    if require_stable && group.offsets.is_pending(&partition) {
        return Err(ErrorCode::UNSTABLE_OFFSET_COMMIT);
    }
    Ok(group.offsets.get(&partition))
}

fn answer_partition(
    index: i32,
    found: Result<Option<&Commit>, ErrorCode>,
) -> OffsetFetchResponsePartitions {
    let answer = OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_error_code(wire_code(&found));
    match found {
        Ok(Some(commit)) => answer
            .with_committed_offset(commit.offset)
            .with_committed_leader_epoch(commit.leader_epoch)
            .with_metadata(Some(wire_text(&commit.metadata))),
        _ => answer.with_committed_offset(-1),
    }
}

/// The one group of a request from before version 8.
fn as_batched(request: &OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.as_ref().map(|topics| {
        let topics = topics.iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name.clone())
                .with_partition_indexes(topic.partition_indexes.clone())
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default()
        .with_group_id(request.group_id.clone())
        .with_topics(topics)
}

fn as_unbatched(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default()
        .with_name(topic.name)
        .with_partitions(partitions.collect())
}
