//! Checking that a new leader has the records that a position counts on (KIP-320).

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use ottla_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;
use ottla_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use ottla_protocol::{
    BrokerId, Code, Failure, Kind, Position, TopicName, TopicPartition, by_topic,
};

use super::partition::{Displacement, Search};
use super::{Fetcher, Request, ResetReason, Slot, Ticket};

/// A position from a later epoch than the metadata's usually means that the metadata is behind. If
/// it stays so, the epoch is from another topic or cluster.
const WAITS_FOR_METADATA: u32 = 4;

/// The partitions of one request, in the order that it needs.
type Queries = BTreeMap<TopicPartition, (Slot, OffsetForLeaderPartition)>;

impl Fetcher {
    pub(super) fn plan_validations(&mut self, now: Instant) {
        let mut by_leader: BTreeMap<BrokerId, Queries> = BTreeMap::new();
        let mut ahead_of_metadata = Vec::new();
        for (&slot, partition) in &mut self.partitions {
            if !partition.is_free() || !partition.needs_validation() {
                continue;
            }
            let (leader, place) = (partition.leader, partition.place.clone());
            let is_patient = partition.failures < WAITS_FOR_METADATA;
            let (Some(feed), Some(broker)) = (partition.feed_mut(), leader.broker) else {
                continue;
            };
            let epoch = feed.furthest().leader_epoch;
            if epoch < leader.epoch {
                let query = OffsetForLeaderPartition::default()
                    .with_partition(place.partition)
                    .with_current_leader_epoch(leader.epoch)
                    .with_leader_epoch(epoch);
                let queries = by_leader.entry(broker).or_default();
                queries.insert(place, (slot, query));
            } else if epoch > leader.epoch && is_patient {
                ahead_of_metadata.push(slot);
            } else {
                feed.validated_in = leader.epoch;
            }
        }

        for slot in ahead_of_metadata {
            let message = "the metadata is older than the position";
            let failure = Failure::refused(Code::UnknownLeaderEpoch, message);
            self.on_failure(slot, failure, now);
        }
        for (broker, queries) in by_leader {
            let slots = queries.values().map(|(slot, _)| *slot);
            self.send_for(slots, Request::Validate(broker, request_for(&queries)));
        }
    }

    pub(super) fn on_validated(
        &mut self,
        ticket: Ticket,
        reply: Result<OffsetForLeaderEpochResponse, Failure>,
        now: Instant,
    ) {
        let answers = reply.map(by_partition);
        self.answer_each(ticket, now, |fetcher, slot, place| {
            let end = match &answers {
                Ok(answers) => epoch_end(answers.get(place), place)?,
                // A broker that cannot be asked has no epochs to compare.
                Err(failure) if failure.kind() == Kind::Unsupported => None,
                Err(failure) => return Err(failure.clone()),
            };
            fetcher.on_epoch_end(slot, end)
        });
    }

    /// `end` is where the position's epoch ends in the leader's log. An unknown end proves no loss.
    fn on_epoch_end(&mut self, slot: Slot, end: Option<Position>) -> Result<(), Failure> {
        let may_reset = self.may_reset();
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return Ok(());
        };
        let leader_epoch = partition.leader.epoch;
        let Some(feed) = partition.feed_mut() else {
            return Ok(());
        };
        let Some(cut) = end.filter(|end| end.offset < feed.furthest().offset) else {
            feed.validated_in = leader_epoch;
            return Ok(());
        };
        let delivered = feed.progress.frontier().offset;
        let committable = feed.progress.committable().offset;
        // Records that were only prefetched can be dropped unnoticed. What remains is checked again.
        partition.rewind();
        if cut.offset >= delivered {
            return Ok(());
        }
        if !may_reset {
            return Err(truncated(&partition.place, cut.offset, delivered));
        }
        // Unfinished records before the cut are still there, and must not be skipped.
        let restart = match committable < cut.offset {
            true => Position::at(committable),
            false => cut,
        };
        partition.seek(Search::Offset(restart.offset));
        partition.commits.discard();
        let displacement = Displacement {
            from: Some(delivered),
            reason: ResetReason::Truncated,
        };
        self.arrive(slot, restart, Some(displacement));
        Ok(())
    }
}

fn request_for(queries: &Queries) -> OffsetForLeaderEpochRequest {
    let partitions = queries
        .iter()
        .map(|(place, (_, query))| (&place.topic, query.clone()));
    let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
        OffsetForLeaderTopic::default()
            .with_topic(name.to_wire())
            .with_partitions(partitions)
    });
    OffsetForLeaderEpochRequest::default()
        .with_replica_id((-1).into())
        .with_topics(topics.collect())
}

fn by_partition(reply: OffsetForLeaderEpochResponse) -> BTreeMap<TopicPartition, EpochEndOffset> {
    let mut answers = BTreeMap::new();
    for topic in reply.topics {
        let name = TopicName::from_wire(&topic.topic);
        for answer in topic.partitions {
            answers.insert(TopicPartition::new(name.clone(), answer.partition), answer);
        }
    }
    answers
}

/// `None` if the leader does not know the epoch.
fn epoch_end(
    answer: Option<&EpochEndOffset>,
    place: &TopicPartition,
) -> Result<Option<Position>, Failure> {
    let Some(answer) = answer else {
        let message = format!("the leader's reply leaves {place} out");
        return Err(Failure::new(Kind::Protocol, message));
    };
    if let Some(code) = Code::try_from_code(answer.error_code) {
        let message = format!("cannot check the position in {place}");
        return Err(Failure::refused(code, message));
    }
    let is_known = answer.end_offset >= 0 && answer.leader_epoch >= 0;
    Ok(is_known.then(|| Position::in_epoch(answer.end_offset, answer.leader_epoch)))
}

fn truncated(place: &TopicPartition, cut: i64, delivered: i64) -> Failure {
    let message = format!(
        "the log of {place} was truncated to offset {cut} after it had been read to {delivered}, \
         so the offsets between may now hold other records; \
         seek to {cut}, or set auto.offset.reset to do so"
    );
    Failure::new(Kind::Position, message).at_offset(cut)
}
