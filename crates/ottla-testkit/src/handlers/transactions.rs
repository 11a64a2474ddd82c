//! The requests that go to a transaction coordinator.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse, EndTxnRequest, EndTxnResponse, InitProducerIdRequest,
    InitProducerIdResponse, ProducerId, TopicName,
};

use super::{Call, Handler, Outcome, each_of};
use crate::ErrorCode;
use crate::error_code::wire_code;
use crate::ids::{Millis, TopicPartition, TopicRef};
use crate::state::coordinators::Coordinated;
use crate::state::{Resource, State};
use crate::transactions::{Participant, Producer, Protocol, Verdict};

/// Earlier versions report fencing as `INVALID_PRODUCER_EPOCH` (KIP-588).
const FENCED_SINCE: i16 = 2;
const INIT_FENCED_SINCE: i16 = 4;
const BROKERS_ONLY_SINCE: i16 = 4;
const END_BUMPS_EPOCH_SINCE: i16 = 5;

impl Handler for InitProducerIdRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let outcome = call.fault.attempt(|| {
            init(self, state, call)
                .map_err(|error| for_version(error, call.version >= INIT_FENCED_SINCE))
        });
        state.write_markers(now);
        let producer = outcome.unwrap_or(Producer::NONE);
        let response = InitProducerIdResponse::default()
            .with_error_code(wire_code(&outcome))
            .with_producer_id(ProducerId(producer.id))
            .with_producer_epoch(producer.epoch)
            .with_throttle_time_ms(call.throttle_ms());
        call.reply(&response)
    }
}

fn init(
    request: &InitProducerIdRequest,
    state: &mut State,
    call: &Call,
) -> Result<Producer, ErrorCode> {
    let claimed = Producer {
        id: request.producer_id.0,
        epoch: request.producer_epoch,
    };
    let id = request.transactional_id.as_ref().map(|id| id.as_str());
    if id == Some("") || (claimed.id == -1) != (claimed.epoch == -1) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let Some(id) = id else {
        state.authorize(&Resource::Idempotence)?;
        return Ok(state.transactions.new_producer(&mut state.ids));
    };
    state.check_coordinator(&Coordinated::transaction(id), call.broker)?;
    let timeout = Millis::from(request.transaction_timeout_ms);
    if !(1..=state.settings.broker.number("transaction.max.timeout.ms")).contains(&timeout) {
        return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
    }
    let claimed = Some(claimed).filter(|claimed| *claimed != Producer::NONE);
    state
        .transactions
        .init(id, claimed, timeout, &mut state.ids)
}

impl Handler for AddPartitionsToTxnRequest {
    fn partitions(&self, _state: &State, _broker: i32) -> Vec<TopicPartition> {
        let topics = self.v3_and_below_topics.iter();
        topics
            .flat_map(|topic| each_of(topic.name.as_str(), topic.partitions.clone()))
            .collect()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let mut response =
            AddPartitionsToTxnResponse::default().with_throttle_time_ms(call.throttle_ms());
        if call.version >= BROKERS_ONLY_SINCE {
            return call
                .reply(&response.with_error_code(ErrorCode::CLUSTER_AUTHORIZATION_FAILED.0));
        }
        let id = self.v3_and_below_transactional_id.as_str();
        let producer = Producer {
            id: self.v3_and_below_producer_id.0,
            epoch: self.v3_and_below_producer_epoch,
        };
        let are_all_usable = self.v3_and_below_topics.iter().all(|topic| {
            topic
                .partitions
                .iter()
                .all(|index| check_usable(&topic.name, *index, state).is_ok())
        });
        for topic in &self.v3_and_below_topics {
            let answers = topic.partitions.iter().filter_map(|&index| {
                let outcome = call.fault.attempt_on(&topic.name, index, || {
                    check_usable(&topic.name, index, state)?;
                    if !are_all_usable {
                        return Err(ErrorCode::OPERATION_NOT_ATTEMPTED);
                    }
                    let participant = Participant::Partition((topic.name.to_string(), index));
                    enlist(id, producer, participant, state, call, now)
                })?;
                let answer =
                    AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
                Some(answer.with_partition_error_code(wire_code(&outcome)))
            });
            let answer = AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(answers.collect());
            response.results_by_topic_v3_and_below.push(answer);
        }
        call.reply(&response)
    }
}

fn check_usable(topic: &TopicName, index: i32, state: &State) -> Result<(), ErrorCode> {
    state.partition(&TopicRef::named(topic), index).map(drop)
}

impl Handler for AddOffsetsToTxnRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let producer = Producer {
            id: self.producer_id.0,
            epoch: self.producer_epoch,
        };
        let outcome = call.fault.attempt(|| {
            state.authorize(&Resource::Coordinated(Coordinated::group(&self.group_id)))?;
            let participant = Participant::Group(self.group_id.to_string());
            enlist(
                &self.transactional_id,
                producer,
                participant,
                state,
                call,
                now,
            )
        });
        let response = AddOffsetsToTxnResponse::default().with_error_code(wire_code(&outcome));
        call.reply(&response.with_throttle_time_ms(call.throttle_ms()))
    }
}

impl Handler for EndTxnRequest {
    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let id = self.transactional_id.as_str();
        let producer = Producer {
            id: self.producer_id.0,
            epoch: self.producer_epoch,
        };
        let verdict = if self.committed {
            Verdict::Commit
        } else {
            Verdict::Abort
        };
        // A broker goes by the request's version alone, whatever `transaction.version` says.
        let protocol = if call.version >= END_BUMPS_EPOCH_SINCE {
            Protocol::V2
        } else {
            Protocol::V1
        };
        let outcome = call.fault.attempt(|| {
            state.check_coordinator(&Coordinated::transaction(id), call.broker)?;
            let ended = state
                .transactions
                .end(id, producer, verdict, protocol, &mut state.ids);
            ended.map_err(|error| for_version(error, call.version >= FENCED_SINCE))
        });
        state.write_markers(now);
        let producer = outcome.unwrap_or(Producer::NONE);
        let response = EndTxnResponse::default()
            .with_error_code(wire_code(&outcome))
            .with_producer_id(ProducerId(producer.id))
            .with_producer_epoch(producer.epoch)
            .with_throttle_time_ms(call.throttle_ms());
        call.reply(&response)
    }
}

fn enlist(
    id: &str,
    producer: Producer,
    participant: Participant,
    state: &mut State,
    call: &Call,
    now: Millis,
) -> Result<(), ErrorCode> {
    state.check_coordinator(&Coordinated::transaction(id), call.broker)?;
    let enlisted = state.transactions.enlist(id, producer, participant, now);
    enlisted.map_err(|error| for_version(error, call.version >= FENCED_SINCE))
}

fn for_version(error: ErrorCode, knows_fenced: bool) -> ErrorCode {
    match error {
        ErrorCode::PRODUCER_FENCED if !knows_fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        other => other,
    }
}
