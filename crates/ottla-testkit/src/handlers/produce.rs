use std::collections::BTreeSet;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{BrokerId, ProduceRequest, ProduceResponse};
use ottla_records::Codec;

use super::metadata::{endpoint, leader_hint};
use super::{Call, Handler, Outcome, each_of};
use crate::error_code::Refusal;
use crate::ids::{Millis, TopicPartition, TopicRef, wire_text};
use crate::log::Batch;
use crate::settings::Configs;
use crate::state::coordinators::Coordinated;
use crate::state::partition::{NO_EPOCH, Partition};
use crate::state::{Resource, State};
use crate::transactions::{Participant, as_writer_sees};
use crate::{ErrorCode, Release};

const ACKS_ALL: i16 = -1;
const ZSTD_SINCE: i16 = 7;
const LEADER_HINTS_SINCE: i16 = 10;
const ABORTABLE_SINCE: i16 = 11;
/// From this version on a write adds its partition to the transaction (KIP-890).
const ENLISTS_SINCE: i16 = 12;

impl Handler for ProduceRequest {
    fn partitions(&self, state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topic_data.iter().flat_map(|topic| {
            let name = state.topics.label_either(&topic.name, topic.topic_id);
            each_of(name, topic.partition_data.iter().map(|data| data.index))
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let mut writer = Writer {
            request: self,
            state,
            call,
            now,
            hinted: BTreeSet::new(),
        };
        let topics: Vec<_> = self
            .topic_data
            .iter()
            .map(|topic| writer.write_topic(topic))
            .collect();
        if self.acks == 0 {
            // Closing is the only way to tell a producer that expects no reply to refresh.
            let mut partitions = topics.iter().flat_map(|topic| &topic.partition_responses);
            let failed = partitions.any(|partition| partition.error_code != 0);
            return if failed {
                Outcome::Close
            } else {
                Outcome::NoReply
            };
        }
        let endpoints = writer.hinted.iter().map(|id| {
            let broker = endpoint(writer.state, *id);
            NodeEndpoint::default()
                .with_node_id(broker.node_id)
                .with_host(broker.host)
                .with_port(broker.port)
                .with_rack(broker.rack)
        });
        let response = ProduceResponse::default()
            .with_responses(topics)
            .with_node_endpoints(endpoints.collect())
            .with_throttle_time_ms(call.throttle_ms());
        call.reply(&response)
    }
}

struct Writer<'a> {
    request: &'a ProduceRequest,
    state: &'a mut State,
    call: &'a Call,
    now: Millis,
    /// The leaders that the reply points to.
    hinted: BTreeSet<i32>,
}

impl Writer<'_> {
    fn write_topic(&mut self, data: &TopicProduceData) -> TopicProduceResponse {
        let topic = TopicRef::new(&data.name, data.topic_id);
        let name = self.state.topics.label(&topic);
        let mut response = TopicProduceResponse::default()
            .with_name(data.name.clone())
            .with_topic_id(data.topic_id);
        for data in &data.partition_data {
            let fault = &self.call.fault;
            let answer = match fault.attempt_on(&name, data.index, || self.write(&topic, data)) {
                Some(Ok(answer)) => answer,
                Some(Err(refusal)) => self.refuse(&topic, data.index, refusal),
                None => continue,
            };
            response
                .partition_responses
                .push(answer.with_index(data.index));
        }
        response
    }

    fn write(
        &mut self,
        topic: &TopicRef,
        data: &PartitionProduceData,
    ) -> Result<PartitionProduceResponse, Refusal> {
        if let Some(id) = &self.request.transactional_id {
            self.state
                .authorize(&Resource::Coordinated(Coordinated::transaction(id)))?;
        }
        if !(ACKS_ALL..=1).contains(&self.request.acks) {
            return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
        }
        let partition = self.state.partition(topic, data.index)?;
        partition.check_leader(self.call.broker, NO_EPOCH)?;
        let mut batch = Batch::from_producer(data.records.clone().unwrap_or_default())?;
        let topic = self.state.topic(topic)?;
        self.admit(&mut batch, partition, &topic.configs)?;

        let name = topic.name.clone();
        let is_in_transaction = partition.log.producers.is_in_transaction(batch.producer());
        if batch.header.transactional && !is_in_transaction {
            self.join_transaction(&batch, (name.clone(), data.index))?;
        }
        let log = &mut self.state.change_partition(&name, data.index)?.log;
        let mut written = batch.header;
        if let Some(original) = log.producers.duplicate_of(&written) {
            written = original;
        } else {
            let must_start_at_zero = written.transactional && self.call.version >= ENLISTS_SINCE;
            log.producers.check(&written, must_start_at_zero)?;
            written.base_offset = log.append(batch);
        }
        Ok(PartitionProduceResponse::default()
            .with_base_offset(written.base_offset)
            .with_log_append_time_ms(if written.log_append_time {
                written.max_timestamp
            } else {
                -1
            })
            .with_log_start_offset(log.start()))
    }

    /// Holds the batch to the topic's settings.
    fn admit(
        &self,
        batch: &mut Batch,
        partition: &Partition,
        configs: &Configs,
    ) -> Result<(), Refusal> {
        if batch.header.codec == Codec::Zstd && self.call.version < ZSTD_SINCE {
            return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE.into());
        }
        let mut needed = configs.size("min.insync.replicas");
        // Kafka 3.7 began to cap the setting at the replica count.
        if self.state.settings.release >= Release::V3_9 {
            needed = needed.min(partition.replicas.len());
        }
        if self.request.acks == ACKS_ALL && partition.in_sync.len() < needed {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS.into());
        }
        if batch.bytes().len() > configs.size("max.message.bytes") {
            return Err(ErrorCode::MESSAGE_TOO_LARGE.into());
        }
        let keys_required = configs.text("cleanup.policy").contains("compact");
        let uses_append_time = configs.text("message.timestamp.type") == "LogAppendTime";
        let max_future = match uses_append_time {
            true => Millis::MAX,
            false => configs.number("message.timestamp.after.max.ms"),
        };
        batch.check_records(keys_required, self.now.saturating_add(max_future))?;
        if uses_append_time {
            batch.header.log_append_time = true;
            batch.header.max_timestamp = self.now;
        }
        Ok(())
    }

    /// Asks the coordinator about a transaction's first write to a partition. Kafka 2 does not, and
    /// so lets a late write open a transaction that nothing will end.
    fn join_transaction(
        &mut self,
        batch: &Batch,
        partition: TopicPartition,
    ) -> Result<(), ErrorCode> {
        let id = self.request.transactional_id.as_deref();
        let id = id.ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
        let participant = Participant::Partition(partition);
        let transactions = &mut self.state.transactions;
        let outcome = if self.call.version >= ENLISTS_SINCE {
            transactions.enlist(id, batch.producer(), participant, self.now)
        } else if self.state.settings.release >= Release::V3_9 {
            transactions.verify(id, batch.producer(), &participant)
        } else {
            Ok(())
        };
        outcome.map_err(|error| as_writer_sees(error, self.call.version >= ABORTABLE_SINCE))
    }

    fn refuse(
        &mut self,
        topic: &TopicRef,
        index: i32,
        refusal: Refusal,
    ) -> PartitionProduceResponse {
        let record_errors = refusal.records.iter().map(|(record, message)| {
            BatchIndexAndErrorMessage::default()
                .with_batch_index(*record)
                .with_batch_index_error_message(Some(wire_text(message)))
        });
        let mut answer = PartitionProduceResponse::default()
            .with_error_code(refusal.code.0)
            .with_error_message(refusal.message.as_deref().map(wire_text))
            .with_record_errors(record_errors.collect())
            .with_base_offset(-1);
        if let Ok(partition) = self.state.partition(topic, index) {
            answer.log_start_offset = partition.log.start();
        }
        let hint = leader_hint(self.state, topic, index, refusal.code);
        if let Some((leader, epoch)) = hint.filter(|_| self.call.version >= LEADER_HINTS_SINCE) {
            answer.current_leader.leader_id = BrokerId(leader);
            answer.current_leader.leader_epoch = epoch;
            self.hinted.insert(leader);
        }
        answer
    }
}
