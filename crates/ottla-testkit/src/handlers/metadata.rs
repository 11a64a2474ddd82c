use std::collections::BTreeMap;

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeClusterResponse, MetadataRequest, MetadataResponse,
};

use super::{Call, Handler, Outcome};
use crate::error_code::wire_code;
use crate::fault::WHOLE_TOPIC;
use crate::ids::{Millis, TopicPartition, TopicRef, wire_text, wire_topic};
use crate::state::State;
use crate::state::partition::Partition;
use crate::state::topics::{Layout, Topic, check_name};
use crate::{ErrorCode, Release};

/// The cluster as it was at one moment.
#[derive(Debug)]
pub(crate) struct View {
    brokers: Vec<MetadataResponseBroker>,
    topics: BTreeMap<String, MetadataResponseTopic>,
}

impl View {
    pub(crate) fn of(state: &State) -> Self {
        let topics = state
            .topics
            .iter()
            .map(|topic| (topic.name.clone(), describe(topic, state)));
        Self {
            brokers: live_endpoints(state),
            topics: topics.collect(),
        }
    }
}

impl Handler for MetadataRequest {
    fn partitions(&self, state: &State, broker: i32) -> Vec<TopicPartition> {
        let named = named_topics(self).unwrap_or_else(|| all_topics(state, broker));
        named
            .iter()
            .map(|topic| (state.topics.label(topic), WHOLE_TOPIC))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let mut response = MetadataResponse::default()
            .with_throttle_time_ms(call.throttle_ms())
            .with_cluster_id(Some(wire_text(&state.cluster_id)));
        if let Some(error) = call
            .fault
            .top_level_error(&[ErrorCode::REBOOTSTRAP_REQUIRED])
        {
            return call.reply(&response.with_error_code(error.0));
        }
        response.brokers = match &state.brokers[&call.broker].stale_view {
            Some(view) => view.brokers.clone(),
            None => live_endpoints(state),
        };
        response.controller_id = response
            .brokers
            .first()
            .map_or(BrokerId(-1), |first| first.node_id);

        // Version 0 has no null: there an empty list means every topic.
        let named = named_topics(self).filter(|named| call.version > 0 || !named.is_empty());
        for topic in named.unwrap_or_else(|| all_topics(state, call.broker)) {
            let label = state.topics.label(&topic);
            let look_up = || look_up(&topic, self.allow_auto_topic_creation, state, call.broker);
            match call.fault.attempt_on(&label, WHOLE_TOPIC, look_up) {
                Some(Ok(entry)) => response
                    .topics
                    .push(with_partition_faults(entry, &label, call)),
                Some(Err(error)) => response.topics.push(failed(&topic, error)),
                None => {}
            }
        }
        call.reply(&response)
    }
}

impl Handler for DescribeClusterRequest {
    fn handle(&self, state: &mut State, call: &Call, _now: Millis) -> Outcome {
        let live = live_endpoints(state);
        let controller = live.first().map_or(BrokerId(-1), |first| first.node_id);
        let brokers = live.into_iter().map(|broker| {
            DescribeClusterBroker::default()
                .with_broker_id(broker.node_id)
                .with_host(broker.host)
                .with_port(broker.port)
                .with_rack(broker.rack)
        });
        let response = DescribeClusterResponse::default()
            .with_error_code(wire_code(&call.fault.attempt(|| Ok(()))))
            .with_cluster_id(wire_text(&state.cluster_id))
            .with_controller_id(controller)
            .with_brokers(brokers.collect());
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

fn named_topics(request: &MetadataRequest) -> Option<Vec<TopicRef>> {
    let named = request
        .topics
        .as_ref()?
        .iter()
        .map(|topic| match &topic.name {
            Some(name) if topic.topic_id.is_nil() => TopicRef::named(name),
            _ => TopicRef::Id(topic.topic_id),
        });
    Some(named.collect())
}

fn all_topics(state: &State, broker: i32) -> Vec<TopicRef> {
    let names: Vec<&String> = match &state.brokers[&broker].stale_view {
        Some(view) => view.topics.keys().collect(),
        None => state.topics.iter().map(|topic| &topic.name).collect(),
    };
    let allowed = names
        .into_iter()
        .filter(|name| state.authorize_topic(name).is_ok());
    allowed
        .map(|name| TopicRef::Name(wire_topic(name)))
        .collect()
}

fn look_up(
    topic: &TopicRef,
    may_create: bool,
    state: &mut State,
    broker: i32,
) -> Result<MetadataResponseTopic, ErrorCode> {
    let stale_view = state.brokers[&broker].stale_view.as_ref();
    let name = match topic {
        TopicRef::Name(name) => name.as_str(),
        TopicRef::Id(id) => {
            let Some(view) = stale_view else {
                return state.topic(topic).map(|topic| describe(topic, state));
            };
            let known = view.topics.values().find(|entry| entry.topic_id == *id);
            return known.cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_ID);
        }
    };
    state.authorize_topic(name)?;
    check_name(name).map_err(|refusal| refusal.code)?;
    let known = match stale_view {
        Some(view) => view.topics.get(name).cloned(),
        None => state.topics.get(name).map(|topic| describe(topic, state)),
    };
    known.ok_or_else(|| auto_create(name, may_create, state))
}

/// Creation is asynchronous in Kafka, so the request that causes it still gets an error.
fn auto_create(name: &str, may_create: bool, state: &mut State) -> ErrorCode {
    if !may_create || state.settings.broker.text("auto.create.topics.enable") != "true" {
        return ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    }
    let layout = Layout::Spread {
        partitions: None,
        replicas: None,
    };
    if let Ok(topic) = state.plan_topic(name, layout, &[]) {
        state.topics.insert(topic);
    }
    match state.settings.release {
        Release::V2_4 | Release::V2_8 => ErrorCode::LEADER_NOT_AVAILABLE,
        _ => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    }
}

fn with_partition_faults(
    mut entry: MetadataResponseTopic,
    name: &str,
    call: &Call,
) -> MetadataResponseTopic {
    entry.partitions.retain_mut(|partition| {
        let outcome = call
            .fault
            .attempt_on(name, partition.partition_index, || Ok(()));
        if let Some(Err(ErrorCode(code))) = outcome {
            partition.error_code = code;
        }
        outcome.is_some()
    });
    entry
}

fn failed(topic: &TopicRef, error: ErrorCode) -> MetadataResponseTopic {
    let entry = MetadataResponseTopic::default().with_error_code(error.0);
    match topic {
        TopicRef::Name(name) => entry.with_name(Some(name.clone())),
        TopicRef::Id(id) => entry.with_name(None).with_topic_id(*id),
    }
}

fn describe(topic: &Topic, state: &State) -> MetadataResponseTopic {
    let live = state.live_brokers();
    let partitions = (0..).zip(&topic.partitions);
    let partitions =
        partitions.map(|(index, partition)| describe_partition(index, partition, &live));
    MetadataResponseTopic::default()
        .with_name(Some(wire_topic(&topic.name)))
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect())
}

fn describe_partition(
    index: i32,
    partition: &Partition,
    live: &[i32],
) -> MetadataResponsePartition {
    let offline = partition
        .replicas
        .iter()
        .copied()
        .filter(|id| !live.contains(id));
    let error = partition
        .leader()
        .map_or(ErrorCode::LEADER_NOT_AVAILABLE.0, |_| 0);
    MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_error_code(error)
        .with_leader_id(BrokerId(partition.leader().unwrap_or(-1)))
        .with_leader_epoch(partition.log.leader_epoch())
        .with_replica_nodes(partition.replicas.iter().copied().map(BrokerId).collect())
        .with_isr_nodes(partition.in_sync.iter().copied().map(BrokerId).collect())
        .with_offline_replicas(offline.map(BrokerId).collect())
}

fn live_endpoints(state: &State) -> Vec<MetadataResponseBroker> {
    state
        .live_brokers()
        .into_iter()
        .map(|id| endpoint(state, id))
        .collect()
}

pub(super) fn endpoint(state: &State, id: i32) -> MetadataResponseBroker {
    let broker = &state.brokers[&id];
    MetadataResponseBroker::default()
        .with_node_id(BrokerId(id))
        .with_host(wire_text(&broker.address.host))
        .with_port(broker.address.port.into())
        .with_rack(broker.rack.as_deref().map(wire_text))
}

/// The leader and its epoch, for a reply that tells the client to look elsewhere (KIP-951).
pub(super) fn leader_hint(
    state: &State,
    topic: &TopicRef,
    index: i32,
    error: ErrorCode,
) -> Option<(i32, i32)> {
    if !matches!(
        error,
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH
    ) {
        return None;
    }
    let partition = state.partition(topic, index).ok()?;
    Some((partition.leader()?, partition.log.leader_epoch()))
}
