use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, TopicName,
};

use super::{Call, Handler, Outcome};
use crate::ErrorCode;
use crate::error_code::{Refusal, wire_code};
use crate::fault::WHOLE_TOPIC;
use crate::ids::{Millis, TopicPartition, TopicRef, wire_text};
use crate::settings::Config;
use crate::state::State;

const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;

pub(super) const TOPIC_SOURCE: i8 = 1;
const BROKER_FILE_SOURCE: i8 = 4;
const DEFAULT_SOURCE: i8 = 5;

const SET: i8 = 0;
const RESET: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

impl Handler for DescribeConfigsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let topics = self
            .resources
            .iter()
            .filter(|ask| ask.resource_type == TOPIC_RESOURCE);
        topics
            .map(|ask| (ask.resource_name.to_string(), WHOLE_TOPIC))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.resources.iter().filter_map(|ask| {
            let configs = call.fault.attempt_on(&ask.resource_name, WHOLE_TOPIC, || {
                describe(ask, state, call)
            })?;
            let answer = DescribeConfigsResult::default()
                .with_resource_type(ask.resource_type)
                .with_resource_name(ask.resource_name.clone())
                .with_error_code(wire_code(&configs))
                .with_error_message(None)
                .with_configs(configs.unwrap_or_default());
            Some(answer)
        });
        let response = DescribeConfigsResponse::default().with_results(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn describe(
    ask: &DescribeConfigsResource,
    state: &State,
    call: &Call,
) -> Result<Vec<DescribeConfigsResourceResult>, ErrorCode> {
    let name = &ask.resource_name;
    let (configs, source_if_set) = match ask.resource_type {
        TOPIC_RESOURCE => (
            &state
                .topic(&TopicRef::Name(TopicName(name.clone())))?
                .configs,
            TOPIC_SOURCE,
        ),
        // The empty name stands for the cluster's dynamic defaults, of which there are none.
        BROKER_RESOURCE if name.is_empty() => return Ok(Vec::new()),
        // A broker describes only itself.
        BROKER_RESOURCE if name.parse() == Ok(call.broker) => {
            (&state.settings.broker, BROKER_FILE_SOURCE)
        }
        _ => return Err(ErrorCode::INVALID_REQUEST),
    };
    let keys = ask.configuration_keys.as_deref().unwrap_or_default();
    let is_asked = |name: &str| keys.is_empty() || keys.iter().any(|key| key.as_str() == name);
    let entries = configs
        .iter()
        .filter(|(name, _)| is_asked(name))
        .map(|(name, config)| {
            DescribeConfigsResourceResult::default()
                .with_name(wire_text(name))
                .with_value(Some(wire_text(&config.value)))
                .with_config_source(source(config, source_if_set))
                .with_documentation(None)
        });
    Ok(entries.collect())
}

impl Handler for IncrementalAlterConfigsRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let names = self
            .resources
            .iter()
            .map(|ask| ask.resource_name.to_string());
        names.map(|name| (name, WHOLE_TOPIC)).collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let answers = self.resources.iter().filter_map(|ask| {
            let alter = || alter(ask, self.validate_only, state);
            let mut answer = AlterConfigsResourceResponse::default()
                .with_resource_type(ask.resource_type)
                .with_resource_name(ask.resource_name.clone());
            if let Err(refusal) = call
                .fault
                .attempt_on(&ask.resource_name, WHOLE_TOPIC, alter)?
            {
                answer.error_code = refusal.code.0;
                answer.error_message = refusal.message.as_deref().map(wire_text);
            }
            Some(answer)
        });
        let response = IncrementalAlterConfigsResponse::default().with_responses(answers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn alter(
    ask: &AlterConfigsResource,
    validate_only: bool,
    state: &mut State,
) -> Result<(), Refusal> {
    if ask.resource_type != TOPIC_RESOURCE {
        let message = "The embedded cluster's broker settings are fixed when it starts.";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    let topic = TopicRef::Name(TopicName(ask.resource_name.clone()));
    let mut configs = state.topic(&topic)?.configs.clone();
    for edit in &ask.configs {
        let (name, value) = (
            edit.name.as_str(),
            edit.value.as_deref().unwrap_or_default(),
        );
        let old = configs.contains(name).then(|| configs.text(name));
        let others = old.into_iter().flat_map(|list| list.split(','));
        let others = others.filter(|item| !value.split(',').any(|named| named == *item));
        let new: Vec<_> = match edit.config_operation {
            SET => vec![value],
            APPEND => others.chain([value]).collect(),
            SUBTRACT => others.collect(),
            RESET => {
                configs.reset(name, &state.settings.topic_defaults());
                continue;
            }
            _ => return Err(ErrorCode::INVALID_REQUEST.into()),
        };
        let outcome = configs.set(name, &new.join(","));
        outcome.map_err(|message| Refusal::new(ErrorCode::INVALID_CONFIG, message))?;
    }
    if !validate_only && let Some(topic) = state.topics.get_mut(&ask.resource_name) {
        topic.configs = configs;
    }
    Ok(())
}

pub(super) fn source(config: &Config, source_if_set: i8) -> i8 {
    if config.is_default {
        DEFAULT_SOURCE
    } else {
        source_if_set
    }
}
