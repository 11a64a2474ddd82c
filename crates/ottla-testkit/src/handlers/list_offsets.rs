//! The two requests that look up an offset in a log.

use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse, TopicName,
};

use super::{Call, Handler, Outcome, each_of};
use crate::ErrorCode;
use crate::error_code::wire_code;
use crate::ids::{Millis, TopicPartition, TopicRef};
use crate::log::{Isolation, Log};
use crate::state::State;

const LEADER_EPOCH_SINCE: i16 = 4;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

impl Handler for ListOffsetsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|ask| ask.partition_index);
            each_of(topic.name.as_str(), indexes)
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let isolation = Isolation::from_wire(self.isolation_level);
        let mut response = ListOffsetsResponse::default().with_throttle_time_ms(call.throttle_ms());
        for topic in &self.topics {
            let answers = topic.partitions.iter().filter_map(|ask| {
                let index = ask.partition_index;
                let found = call.fault.attempt_on(&topic.name, index, || {
                    let log =
                        leader_log(state, call, &topic.name, index, ask.current_leader_epoch)?;
                    look_up(log, ask.timestamp, isolation, call.version)
                })?;
                let error_code = wire_code(&found);
                Some(
                    found
                        .unwrap_or_default()
                        .with_partition_index(index)
                        .with_error_code(error_code),
                )
            });
            let entry = ListOffsetsTopicResponse::default().with_name(topic.name.clone());
            response
                .topics
                .push(entry.with_partitions(answers.collect()));
        }
        call.reply(&response)
    }
}

fn look_up(
    log: &Log,
    timestamp: i64,
    isolation: Isolation,
    version: i16,
) -> Result<ListOffsetsPartitionResponse, ErrorCode> {
    let no_time = -1;
    let found = match (timestamp, version) {
        (0.., _) => log.first_at(timestamp, isolation),
        (LATEST, _) => Some((log.visible_end(isolation), no_time)),
        (EARLIEST, _) | (EARLIEST_LOCAL, 8..) => Some((log.start(), no_time)),
        (MAX_TIMESTAMP, 7..) => log
            .max_timestamp()
            .and_then(|time| log.first_at(time, isolation)),
        (LATEST_TIERED, 9..) | (EARLIEST_PENDING_UPLOAD, 11..) => None,
        _ => return Err(ErrorCode::UNSUPPORTED_VERSION),
    };
    let mut answer = ListOffsetsPartitionResponse::default();
    if let Some((offset, time)) = found {
        answer.offset = offset;
        answer.timestamp = time;
        if version >= LEADER_EPOCH_SINCE {
            answer.leader_epoch = if timestamp == LATEST {
                log.leader_epoch()
            } else {
                log.epoch_at(offset)
            };
        }
    }
    Ok(answer)
}

impl Handler for OffsetForLeaderEpochRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|ask| ask.partition);
            each_of(topic.topic.as_str(), indexes)
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let mut response =
            OffsetForLeaderEpochResponse::default().with_throttle_time_ms(call.throttle_ms());
        for topic in &self.topics {
            let answers = topic.partitions.iter().filter_map(|ask| {
                let log = call.fault.attempt_on(&topic.topic, ask.partition, || {
                    leader_log(
                        state,
                        call,
                        &topic.topic,
                        ask.partition,
                        ask.current_leader_epoch,
                    )
                })?;
                let found = log.ok().and_then(|log| log.end_of_epoch(ask.leader_epoch));
                let (epoch, end_offset) = found.unwrap_or((-1, -1));
                let answer = EpochEndOffset::default()
                    .with_partition(ask.partition)
                    .with_error_code(wire_code(&log))
                    .with_leader_epoch(epoch)
                    .with_end_offset(end_offset);
                Some(answer)
            });
            let entry = OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone());
            response
                .topics
                .push(entry.with_partitions(answers.collect()));
        }
        call.reply(&response)
    }
}

pub(super) fn leader_log<'a>(
    state: &'a State,
    call: &Call,
    topic: &TopicName,
    index: i32,
    leader_epoch: i32,
) -> Result<&'a Log, ErrorCode> {
    let partition = state.partition(&TopicRef::named(topic), index)?;
    partition.check_leader(call.broker, leader_epoch)?;
    Ok(&partition.log)
}
