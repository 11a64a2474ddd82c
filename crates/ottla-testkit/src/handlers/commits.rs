//! Committing offsets, inside and outside a transaction.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{Call, Handler, Outcome, each_of};
use crate::error_code::wire_code;
use crate::group::Identity;
use crate::ids::{Millis, TopicPartition, TopicRef};
use crate::state::coordinators::Coordinated;
use crate::state::{Resource, State};
use crate::transactions::{Participant, Producer, as_writer_sees};
use crate::{Commit, ErrorCode, Release};

/// Kafka's default for `offset.metadata.max.bytes`.
const MAX_METADATA_LEN: usize = 4096;

const MEMBER_EPOCHS_SINCE: i16 = 9;
const TXN_ABORTABLE_SINCE: i16 = 4;
/// From this version on the commit adds its group to the transaction (KIP-890).
const TXN_ENLISTS_SINCE: i16 = 5;
const TXN_MEMBER_EPOCHS_SINCE: i16 = 6;

impl Handler for OffsetCommitRequest {
    fn partitions(&self, state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topics.iter().flat_map(|topic| {
            let name = state.topics.label_either(&topic.name, topic.topic_id);
            each_of(name, topic.partitions.iter().map(|ask| ask.partition_index))
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let who = Identity {
            member_id: &self.member_id,
            instance_id: self.group_instance_id.as_deref(),
            epoch: self.generation_id_or_member_epoch,
        };
        let knows_member_epochs = call.version >= MEMBER_EPOCHS_SINCE;
        let committer = Committer {
            group: &self.group_id,
            who,
            transaction: None,
            knows_member_epochs,
            call,
            now,
        };
        let mut response =
            OffsetCommitResponse::default().with_throttle_time_ms(call.throttle_ms());
        for entry in &self.topics {
            let topic = TopicRef::new(&entry.name, entry.topic_id);
            let answers = entry.partitions.iter().filter_map(|ask| {
                let metadata = ask.committed_metadata.as_deref();
                let commit =
                    Commit::new(ask.committed_offset, ask.committed_leader_epoch, metadata);
                let error_code = committer.attempt(state, &topic, ask.partition_index, commit)?;
                let answer = OffsetCommitResponsePartition::default().with_error_code(error_code);
                Some(answer.with_partition_index(ask.partition_index))
            });
            let answer = OffsetCommitResponseTopic::default()
                .with_name(entry.name.clone())
                .with_topic_id(entry.topic_id)
                .with_partitions(answers.collect());
            response.topics.push(answer);
        }
        call.reply(&response)
    }
}

impl Handler for TxnOffsetCommitRequest {
    fn partitions(&self, state: &State, _broker: i32) -> Vec<TopicPartition> {
        let partitions = self.topics.iter().flat_map(|topic| {
            let name = state.topics.label_either(&topic.name, topic.topic_id);
            each_of(name, topic.partitions.iter().map(|ask| ask.partition_index))
        });
        partitions.collect()
    }

    fn handle(&self, state: &mut State, call: &Call, now: Millis) -> Outcome {
        let who = Identity {
            member_id: &self.member_id,
            instance_id: self.group_instance_id.as_deref(),
            epoch: self.generation_id_or_member_epoch,
        };
        let producer = Producer {
            id: self.producer_id.0,
            epoch: self.producer_epoch,
        };
        let transaction = Some((self.transactional_id.as_str(), producer));
        let knows_member_epochs = call.version >= TXN_MEMBER_EPOCHS_SINCE;
        let committer = Committer {
            group: &self.group_id,
            who,
            transaction,
            knows_member_epochs,
            call,
            now,
        };
        let mut response =
            TxnOffsetCommitResponse::default().with_throttle_time_ms(call.throttle_ms());
        for entry in &self.topics {
            let topic = TopicRef::new(&entry.name, entry.topic_id);
            let answers = entry.partitions.iter().filter_map(|ask| {
                let metadata = ask.committed_metadata.as_deref();
                let commit =
                    Commit::new(ask.committed_offset, ask.committed_leader_epoch, metadata);
                let error_code = committer.attempt(state, &topic, ask.partition_index, commit)?;
                let answer =
                    TxnOffsetCommitResponsePartition::default().with_error_code(error_code);
                Some(answer.with_partition_index(ask.partition_index))
            });
            let answer = TxnOffsetCommitResponseTopic::default()
                .with_name(entry.name.clone())
                .with_topic_id(entry.topic_id)
                .with_partitions(answers.collect());
            response.topics.push(answer);
        }
        call.reply(&response)
    }
}

struct Committer<'a> {
    group: &'a str,
    who: Identity<'a>,
    transaction: Option<(&'a str, Producer)>,
    /// Whether this version of the request may be answered with the errors of KIP-848.
    knows_member_epochs: bool,
    call: &'a Call,
    now: Millis,
}

impl Committer<'_> {
    /// The partition's error code, unless a rule leaves it out of the reply.
    fn attempt(
        &self,
        state: &mut State,
        topic: &TopicRef,
        index: i32,
        commit: Commit,
    ) -> Option<i16> {
        let name = state.topics.label(topic);
        let outcome = self.call.fault.attempt_on(&name, index, || {
            self.commit(state, topic, index, commit)
                .map_err(|error| match error {
                    ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH
                        if !self.knows_member_epochs =>
                    {
                        ErrorCode::ILLEGAL_GENERATION
                    }
                    other => other,
                })
        })?;
        Some(wire_code(&outcome))
    }

    fn commit(
        &self,
        state: &mut State,
        topic: &TopicRef,
        index: i32,
        commit: Commit,
    ) -> Result<(), ErrorCode> {
        state.check_coordinator(&Coordinated::group(self.group), self.call.broker)?;
        state.partition(topic, index)?;
        let topic = state.topic(topic)?;
        let (name, topic_id) = (topic.name.clone(), topic.id);
        self.join_transaction(state)?;
        if self.who.epoch >= 0 && !state.groups.contains_key(self.group) {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        let group = state.groups.entry(self.group.to_owned()).or_default();
        group.check_commit(
            self.who,
            (topic_id, index),
            self.transaction.is_some(),
            self.now,
        )?;
        if commit.metadata.len() > MAX_METADATA_LEN {
            return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        }
        group.offsets.write(
            (name, index),
            commit,
            self.transaction.map(|(_, producer)| producer.id),
        );
        Ok(())
    }

    fn join_transaction(&self, state: &mut State) -> Result<(), ErrorCode> {
        let Some((id, producer)) = self.transaction else {
            return Ok(());
        };
        state.authorize(&Resource::Coordinated(Coordinated::transaction(id)))?;
        let participant = Participant::Group(self.group.to_owned());
        let outcome = if self.call.version >= TXN_ENLISTS_SINCE {
            state
                .transactions
                .enlist(id, producer, participant, self.now)
        } else if state.settings.release >= Release::V3_9 {
            state.transactions.verify(id, producer, &participant)
        } else {
            state.transactions.enter_group_log(self.group, producer)
        };
        outcome.map_err(|error| as_writer_sees(error, self.call.version >= TXN_ABORTABLE_SINCE))
    }
}
