//! Checking that a new leader has the records that a position counts on (KIP-320).

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use ottla_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use ottla_protocol::{
    BrokerId, Code, Failure, Kind, Position, TopicName, TopicPartition, by_topic,
};

use super::partition::Search;
use super::{Fetcher, Request, ResetReason, Slot, Ticket};

/// A position from a later epoch than the metadata's usually means that the metadata is behind. If
/// it stays so, the epoch is from another topic or cluster.
const WAITS_FOR_METADATA: u32 = 4;

impl Fetcher {
    pub(super) fn plan_validations(&mut self, now: Instant) {
        let mut by_leader: BTreeMap<BrokerId, BTreeMap<TopicPartition, _>> = BTreeMap::new();
        let mut ahead = Vec::new();
        for (&slot, partition) in &mut self.partitions {
            if !partition.is_free() || !partition.needs_validation() {
                continue;
            }
            let (leader, failures, place) = (
                partition.leader,
                partition.failures,
                partition.place.clone(),
            );
            let (Some(stream), Some(broker)) = (partition.stream_mut(), leader.broker) else {
                continue;
            };
            let epoch = stream.furthest().leader_epoch;
            if epoch < leader.epoch {
                let query = OffsetForLeaderPartition::default()
                    .with_partition(place.partition)
                    .with_current_leader_epoch(leader.epoch)
                    .with_leader_epoch(epoch);
                by_leader
                    .entry(broker)
                    .or_default()
                    .insert(place, (slot, query));
            } else if epoch > leader.epoch && failures < WAITS_FOR_METADATA {
                ahead.push(slot);
            } else {
                stream.validated_in = leader.epoch;
            }
        }

        for slot in ahead {
            let failure = Failure::refused(
                Code::UnknownLeaderEpoch,
                "the metadata is older than the position",
            );
            self.on_failure(slot, failure, now);
        }
        for (broker, queries) in by_leader {
            let partitions = queries
                .iter()
                .map(|(place, (_, query))| (&place.topic, query.clone()));
            let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
                OffsetForLeaderTopic::default()
                    .with_topic(name.to_wire())
                    .with_partitions(partitions)
            });
            let request = OffsetForLeaderEpochRequest::default()
                .with_replica_id((-1).into())
                .with_topics(topics.collect());
            let slots = queries.values().map(|(slot, _)| *slot);
            self.send_for(slots, Request::Validate(broker, request));
        }
    }

    pub(super) fn on_validated(
        &mut self,
        ticket: Ticket,
        reply: Result<OffsetForLeaderEpochResponse, Failure>,
        now: Instant,
    ) {
        let mut answers = BTreeMap::new();
        for topic in reply.iter().flat_map(|response| &response.topics) {
            for answer in &topic.partitions {
                answers.insert(
                    TopicPartition::new(TopicName::from_wire(&topic.topic), answer.partition),
                    answer,
                );
            }
        }
        for (slot, place) in self.take_awaiting(ticket) {
            let epoch_end = match (&reply, answers.get(&place)) {
                // A broker that cannot be asked has no epochs to compare.
                (Err(failure), _) if failure.kind() == Kind::Unsupported => Ok(Position::at(-1)),
                (Err(failure), _) => Err(failure.clone()),
                (Ok(_), None) => Err(Failure::new(
                    Kind::Protocol,
                    format!("the leader's reply leaves {place} out"),
                )),
                (Ok(_), Some(answer)) => match Code::try_from_code(answer.error_code) {
                    Some(code) => Err(Failure::refused(
                        code,
                        format!("cannot check the position in {place}"),
                    )),
                    None => Ok(Position::in_epoch(answer.end_offset, answer.leader_epoch)),
                },
            };
            if let Err(failure) = epoch_end.and_then(|end| self.on_epoch_end(slot, end)) {
                self.on_failure(slot, failure, now);
            }
        }
    }

    /// `end` is where the position's epoch ends in the leader's log. An unknown end proves no loss.
    fn on_epoch_end(&mut self, slot: Slot, end: Position) -> Result<(), Failure> {
        let may_reset = self.may_reset();
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        let leader_epoch = partition.leader.epoch;
        let Some(stream) = partition.stream_mut() else {
            return Ok(());
        };
        if end.offset < 0 || end.leader_epoch < 0 || end.offset >= stream.furthest().offset {
            stream.validated_in = leader_epoch;
            return Ok(());
        }
        let delivered = stream.progress.frontier().offset;
        let committable = stream.progress.committable().offset;
        // Records that were only prefetched can be dropped unnoticed. What remains is checked again.
        partition.rewind();
        if end.offset >= delivered {
            return Ok(());
        }
        if !may_reset {
            let message = format!(
                "the log of {} was truncated to offset {} after it had been read to {delivered}, so the \
                 offsets between may now hold other records; seek to {1}, or set auto.offset.reset to do so",
                partition.place, end.offset
            );
            return Err(Failure::new(Kind::Position, message).at_offset(end.offset));
        }
        // Unfinished records before the cut are still there, and must not be skipped.
        let restart = if committable < end.offset {
            Position::at(committable)
        } else {
            end
        };
        partition.seek(Search::Offset(restart.offset));
        partition.commits.allow_rewind();
        self.arrive(
            slot,
            restart,
            Some((Some(delivered), ResetReason::Truncated)),
        );
        Ok(())
    }
}
