//! Fetches that fail, as a whole or for one partition. None of this moves a position.

use std::time::Instant;

use ottla_protocol::messages::fetch_response::PartitionData;
use ottla_protocol::{Broker, BrokerId, Code, Failure, Kind, Leader, TopicPartition, after};

use super::fetch_replies::Arrival;
use super::partition::Obstacle;
use super::retries::{RETRY_AFTER_REPORT, may_pass};
use super::{Fetcher, Output, Slot, Ticket};

/// After this many in a row, a reply that cannot be read is no accident. A batch over
/// `receive.message.max.bytes` would otherwise stop its partition in silence.
const UNREADABLE_BEFORE_REPORT: u32 = 4;

impl Fetcher {
    pub(super) fn on_fetch_failure(
        &mut self,
        broker: BrokerId,
        ticket: Ticket,
        failure: Failure,
        now: Instant,
    ) {
        let failure = failure.at_broker(Some(broker));
        let source = self.sources.entry(broker).or_default();
        source.session.restart();
        source.failures = source.failures.saturating_add(1);
        if is_about_session(&failure) && source.failures == 1 {
            return;
        }
        let is_lasting = !may_pass(&failure);
        // The partitions return together, or the first would park a fetch without the others.
        let delay = match is_lasting {
            true => RETRY_AFTER_REPORT,
            false => self.settings.retry.delay(source.failures, &mut self.rng),
        };
        source.not_before = Some(after(now, delay));
        self.needs_refresh = true;

        let is_unreadable = failure.kind() == Kind::Protocol;
        let mut is_from_leader = false;
        let awaiting = self.take_awaiting(ticket);
        for (slot, _) in &awaiting {
            is_from_leader |= !self.return_to_leader(*slot, now);
            if let Some(partition) = self.partitions.get_mut(slot) {
                partition.trouble = Some(failure.clone());
                partition.suspicion = partition.suspicion.saturating_add(is_unreadable.into());
            }
        }
        let is_culprit = |slot| self.partitions[slot].suspicion >= UNREADABLE_BEFORE_REPORT;
        match &awaiting[..] {
            _ if is_lasting && is_from_leader => self.report(failure),
            [(slot, _)] if is_unreadable && is_culprit(slot) => {
                self.on_lasting_failure(*slot, failure, now)
            }
            _ => tracing::debug!(%failure, "a fetch will be tried again"),
        }
    }

    /// Narrows a fetch to half of the partitions that are most likely to spoil its reply, and says
    /// whether there were any. One batch that is too large would otherwise stop them all.
    pub(super) fn narrow_to_suspects(&self, slots: &mut Vec<Slot>) -> bool {
        let suspicion = |slot: &Slot| self.partitions[slot].suspicion;
        let Some(highest @ 1..) = slots.iter().map(suspicion).max() else {
            return false;
        };
        slots.retain(|slot| suspicion(slot) == highest);
        slots.truncate(slots.len().div_ceil(2));
        true
    }

    pub(super) fn on_partition_error(
        &mut self,
        slot: Slot,
        code: Code,
        data: &PartitionData,
        arrival: &Arrival,
    ) {
        let place = self.partitions[&slot].place.clone();
        self.outputs.extend(leader_hint(&place, data, arrival));
        // A follower may only be behind, so no error of its says anything about the position.
        if self.return_to_leader(slot, arrival.now) {
            tracing::debug!("a follower gave {code} for {place}");
            self.needs_refresh = true;
            return;
        }
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        partition.is_denied = code == Code::UnknownTopicOrPartition;
        let Some(feed) = partition.feed_mut() else {
            return;
        };
        if code == Code::OffsetOutOfRange {
            feed.obstacle = Some(match feed.has_undelivered() {
                true => Obstacle::Undelivered,
                false => Obstacle::OutOfRange,
            });
            self.has_searches = true;
            return;
        }
        let failure = refusal(code, &place, feed.fetched.offset, arrival.broker);
        self.on_failure(slot, failure.at_broker(Some(arrival.broker)), arrival.now);
    }

    /// Has a leader serve its partitions itself for a while.
    pub(super) fn hide_rack_from(&mut self, leader: BrokerId, now: Instant) {
        let source = self.sources.entry(leader).or_default();
        source.hides_rack_until = Some(now + RETRY_AFTER_REPORT);
    }

    /// Gives up the partition's follower, and says whether it had one.
    fn return_to_leader(&mut self, slot: Slot, now: Instant) -> bool {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return false;
        };
        if partition.replica.take().is_none() {
            return false;
        }
        partition.is_eager = true;
        if let Some(leader) = partition.leader.broker {
            self.hide_rack_from(leader, now);
        }
        true
    }
}

fn is_about_session(failure: &Failure) -> bool {
    matches!(
        failure.code(),
        Some(
            Code::FetchSessionIdNotFound
                | Code::InvalidFetchSessionEpoch
                | Code::FetchSessionTopicIdError
        )
    )
}

/// The new leader that a refusing broker names (KIP-951).
fn leader_hint(place: &TopicPartition, data: &PartitionData, arrival: &Arrival) -> Option<Output> {
    let named = &data.current_leader;
    let leader = Leader::from_wire(named.leader_id.0, named.leader_epoch);
    let id = leader.broker?;
    let node = arrival.endpoints.iter().find(|node| node.node_id.0 == id);
    let at = node.and_then(|node| Broker::from_wire(&node.host, node.port, node.rack.as_deref()));
    Some(Output::Hint(place.clone(), leader, at))
}

fn refusal(code: Code, place: &TopicPartition, offset: i64, broker: BrokerId) -> Failure {
    match code {
        Code::TopicAuthorizationFailed => {
            let topic = &place.topic;
            let message = format!("this client may not read topic {topic}; check the topic's ACLs");
            Failure::refused(code, message)
        }
        // The protocol calls this one retriable, which would hide a damaged log for ever.
        Code::CorruptMessage => {
            let message = format!("broker {broker} finds {place} corrupt at offset {offset}");
            Failure::new(Kind::Corrupt, message).at_offset(offset)
        }
        _ => Failure::refused(code, format!("broker {broker} refused a fetch of {place}")),
    }
}
