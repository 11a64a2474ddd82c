//! The requests that create, grow and delete topics, and delete records.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest,
    CreateTopicsResponse, DeleteRecordsRequest, DeleteRecordsResponse, DeleteTopicsRequest,
    DeleteTopicsResponse, TopicName,
};

use super::configs::{TOPIC_SOURCE, source};
use super::list_offsets::leader_log;
use super::{Call, Handler, Outcome, each_of};
use crate::ErrorCode;
use crate::error_code::{Refusal, wire_code};
use crate::fault::WHOLE_TOPIC;
use crate::ids::{Millis, TopicPartition, TopicRef, wire_text, wire_topic};
use crate::state::State;
use crate::state::partition::NO_EPOCH;
use crate::state::topics::Layout;

const DEFAULT_PARTITIONS: i32 = -1;
const DEFAULT_REPLICAS: i16 = -1;
const LOG_END: i64 = -1;

impl Handler for CreateTopicsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        self.topics
            .iter()
            .map(|topic| (topic.name.to_string(), WHOLE_TOPIC))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.topics.iter().filter_map(|ask| {
            let create = || create_topic(ask, self.validate_only, state);
            let answer = call
                .fault
                .attempt_on(&ask.name, WHOLE_TOPIC, create)?
                .unwrap_or_else(|refusal| {
                    CreatableTopicResult::default()
                        .with_error_code(refusal.code.0)
                        .with_error_message(refusal.message.as_deref().map(wire_text))
                });
            Some(answer.with_name(ask.name.clone()))
        });
        let response = CreateTopicsResponse::default().with_topics(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn create_topic(
    ask: &CreatableTopic,
    validate_only: bool,
    state: &mut State,
) -> Result<CreatableTopicResult, Refusal> {
    state.authorize_topic(&ask.name)?;
    let layout = if ask.assignments.is_empty() {
        Layout::Spread {
            partitions: Some(ask.num_partitions).filter(|count| *count != DEFAULT_PARTITIONS),
            replicas: Some(ask.replication_factor).filter(|count| *count != DEFAULT_REPLICAS),
        }
    } else {
        let mut assignments: Vec<_> = ask.assignments.iter().collect();
        assignments.sort_by_key(|assignment| assignment.partition_index);
        Layout::Assigned(
            assignments
                .iter()
                .map(|each| plain_ids(&each.broker_ids))
                .collect(),
        )
    };
    let overrides = ask
        .configs
        .iter()
        .filter_map(|config| Some((config.name.as_str(), config.value.as_deref()?)));
    let topic = state.plan_topic(&ask.name, layout, &overrides.collect::<Vec<_>>())?;
    let configs = topic.configs.iter().map(|(name, config)| {
        CreatableTopicConfigs::default()
            .with_name(wire_text(name))
            .with_value(Some(wire_text(&config.value)))
            .with_config_source(source(config, TOPIC_SOURCE))
    });
    let answer = CreatableTopicResult::default()
        .with_error_message(None)
        .with_topic_id(topic.id)
        .with_num_partitions(topic.partition_count())
        .with_replication_factor(topic.partitions[0].replicas.len() as i16)
        .with_configs(Some(configs.collect()));
    if !validate_only {
        state.topics.insert(topic);
    }
    Ok(answer)
}

impl Handler for CreatePartitionsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        self.topics
            .iter()
            .map(|topic| (topic.name.to_string(), WHOLE_TOPIC))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.topics.iter().filter_map(|ask| {
            let grow = || grow_topic(ask, self.validate_only, state);
            let mut answer = CreatePartitionsTopicResult::default().with_name(ask.name.clone());
            if let Err(refusal) = call.fault.attempt_on(&ask.name, WHOLE_TOPIC, grow)? {
                answer.error_code = refusal.code.0;
                answer.error_message = refusal.message.as_deref().map(wire_text);
            }
            Some(answer)
        });
        let response = CreatePartitionsResponse::default().with_results(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn grow_topic(
    ask: &CreatePartitionsTopic,
    validate_only: bool,
    state: &mut State,
) -> Result<(), Refusal> {
    let assigned = ask.assignments.as_ref();
    let assigned = assigned.map(|all| all.iter().map(|each| plain_ids(&each.broker_ids)).collect());
    let partitions = state.plan_growth(
        state.topic(&TopicRef::named(&ask.name))?,
        ask.count,
        assigned,
    )?;
    if !validate_only {
        state.topics.grow(&ask.name, partitions);
    }
    Ok(())
}

impl Handler for DeleteTopicsRequest {
    fn partitions(&self, state: &State, _broker: i32) -> Vec<TopicPartition> {
        doomed_topics(self)
            .map(|topic| (state.topics.label(&topic), WHOLE_TOPIC))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = doomed_topics(self).filter_map(|topic| {
            let name = state.topics.label(&topic);
            let outcome = call.fault.attempt_on(&name, WHOLE_TOPIC, || {
                state.topic(&topic)?;
                state.delete_topic(&name);
                Ok(())
            })?;
            let mut answer = DeletableTopicResult::default()
                .with_name(Some(wire_topic(&name)))
                .with_error_code(wire_code(&outcome));
            if let TopicRef::Id(id) = topic {
                answer.topic_id = id;
            }
            Some(answer)
        });
        let response = DeleteTopicsResponse::default().with_responses(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn doomed_topics(request: &DeleteTopicsRequest) -> impl Iterator<Item = TopicRef> {
    let newer = request.topics.iter();
    let newer =
        newer.map(|topic| TopicRef::new(&topic.name.clone().unwrap_or_default(), topic.topic_id));
    request.topic_names.iter().map(TopicRef::named).chain(newer)
}

impl Handler for DeleteRecordsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|ask| ask.partition_index);
            each_of(topic.name.as_str(), indexes)
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let mut response =
            DeleteRecordsResponse::default().with_throttle_time_ms(call.throttle_ms());
        for topic in &self.topics {
            let answers = topic.partitions.iter().filter_map(|ask| {
                let index = ask.partition_index;
                let delete = || delete_records(&topic.name, index, ask.offset, state, call);
                let new_start = call.fault.attempt_on(&topic.name, index, delete)?;
                let answer = DeleteRecordsPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(wire_code(&new_start))
                    .with_low_watermark(new_start.unwrap_or(-1));
                Some(answer)
            });
            let entry = DeleteRecordsTopicResult::default().with_name(topic.name.clone());
            response
                .topics
                .push(entry.with_partitions(answers.collect()));
        }
        call.reply(&response)
    }
}

fn delete_records(
    topic: &TopicName,
    index: i32,
    offset: i64,
    state: &mut State,
    call: &Call,
) -> Result<i64, ErrorCode> {
    let end = leader_log(state, call, topic, index, NO_EPOCH)?.end();
    let offset = if offset == LOG_END { end } else { offset };
    if !(0..=end).contains(&offset) {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    let log = &mut state.change_partition(topic, index)?.log;
    log.delete_before(offset);
    Ok(log.start())
}

fn plain_ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}
