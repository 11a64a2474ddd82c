//! Taking in a fetch reply, without yet checking or decompressing its records.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use ottla_protocol::messages::FetchResponse;
use ottla_protocol::messages::fetch_response::{
    FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use ottla_protocol::{BrokerId, Code, Failure, TopicName, TopicPartition, after};

use super::insight::Standstill;
use super::partition::{Feed, Obstacle};
use super::source::Flight;
use super::{Fetcher, Quantity, Slot, Ticket};
use crate::chunk::{Aborts, Chunk, Survey};
use crate::decompressor::copy_into;

/// A reply as far as it has been taken in.
pub(super) struct Arrival {
    pub(super) broker: BrokerId,
    pub(super) endpoints: Vec<NodeEndpoint>,
    pub(super) now: Instant,
    ticket: Ticket,
    /// The size of all its records.
    size: Arc<usize>,
    has_records: bool,
}

impl Fetcher {
    pub(super) fn on_fetched(
        &mut self,
        ticket: Ticket,
        broker: BrokerId,
        reply: Result<FetchResponse, Failure>,
        now: Instant,
    ) {
        let source = self.sources.entry(broker).or_default();
        let Some(flight) = source.flight.take_if(|flight| flight.ticket == ticket) else {
            return;
        };
        let reply = reply.and_then(|response| unless_refused(response, broker));
        let is_answered = reply.is_ok();
        match reply {
            Ok(response) => self.on_fetch_response(broker, &flight, response, now),
            Err(failure) => self.on_fetch_failure(broker, ticket, failure, now),
        }
        // Within a session, a partition with no news is left out of the reply.
        for slot in &flight.slots {
            if let Some(partition) = self.partitions.get_mut(slot)
                && partition.take_answer(ticket)
                && is_answered
            {
                (partition.trouble, partition.suspicion) = (None, 0);
            }
        }
    }

    fn on_fetch_response(
        &mut self,
        broker: BrokerId,
        flight: &Flight,
        response: FetchResponse,
        now: Instant,
    ) {
        let mut arrival = Arrival {
            broker,
            now,
            ticket: flight.ticket,
            size: Arc::new(size_of_records(&response)),
            endpoints: response.node_endpoints,
            has_records: false,
        };
        // A throttled broker answers with nothing, and has not looked at the session.
        let was_only_throttled = response.throttle_time_ms > 0 && response.responses.is_empty();
        for topic in response.responses {
            let Some(name) = self.name_of(&topic) else {
                continue;
            };
            let mut place = TopicPartition::new(name, 0);
            for data in topic.partitions {
                place.partition = data.partition_index;
                if let Some(&slot) = self.slots.get(&place) {
                    self.on_partition_data(slot, data, &mut arrival);
                }
            }
        }

        let source = self.sources.entry(broker).or_default();
        source.failures = 0;
        match was_only_throttled && response.session_id == 0 {
            true => source.session.restart(),
            false => source.session.advance(response.session_id),
        }
        if arrival.has_records {
            source.note_reply(&arrival.size);
            self.meters.add(Quantity::FetchedBytes, *arrival.size);
            let latency = now.saturating_duration_since(flight.sent_at);
            self.meters.add_time(Quantity::FetchLatency, latency);
        } else {
            source.not_before = Some(flight.earliest_repeat()).filter(|at| *at > now);
        }
    }

    fn name_of(&self, topic: &FetchableTopicResponse) -> Option<TopicName> {
        match topic.topic_id.is_nil() {
            true => Some(TopicName::from_wire(&topic.topic)),
            false => self.topics.names.get(&topic.topic_id).cloned(),
        }
    }

    fn on_partition_data(&mut self, slot: Slot, data: PartitionData, arrival: &mut Arrival) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        let error = Code::try_from_code(data.error_code);
        let readable_end = match self.settings.read_committed && data.last_stable_offset >= 0 {
            true => data.last_stable_offset,
            false => data.high_watermark,
        };
        // Even an answer that a seek has overtaken counts for this: a session tells it only once.
        if error.is_none() && readable_end >= 0 {
            partition.readable_end = Some(readable_end);
            let open = Some(readable_end).filter(|end| *end < data.high_watermark);
            Standstill::follow(&mut partition.open_transaction, open, arrival.now);
        }
        // This also drops a second answer for the same partition.
        if !partition.take_answer(arrival.ticket) {
            return;
        }
        // A batch that is too large is left out unless it comes first, which proves nothing.
        let is_behind = |feed: &Feed| feed.fetched.offset < readable_end;
        let was_passed_over = *arrival.size > 0
            && data.records.as_ref().is_none_or(Bytes::is_empty)
            && partition.feed().is_some_and(is_behind);
        if !was_passed_over {
            partition.suspicion = 0;
        }
        if let Some(code) = error {
            return self.on_partition_error(slot, code, &data, arrival);
        }
        partition.failures = 0;
        partition.trouble = None;
        self.on_recommendation(slot, data.preferred_read_replica.0, arrival);
        self.on_records(slot, data, arrival);
    }

    /// Follows a leader's advice to read from the follower in the client's rack (KIP-392).
    fn on_recommendation(&mut self, slot: Slot, replica: BrokerId, arrival: &Arrival) {
        if replica < 0 || replica == arrival.broker {
            return;
        }
        if !self.metadata.brokers.contains_key(&replica) {
            // The leader gives no records for as long as it has a follower to recommend.
            self.needs_refresh = true;
            self.hide_rack_from(arrival.broker, arrival.now);
        } else if let Some(partition) = self.partitions.get_mut(&slot)
            && partition.replica.is_none()
        {
            let until = after(arrival.now, self.settings.replica_preference);
            partition.replica = Some((replica, until));
            partition.is_eager = true;
        }
    }

    fn on_records(&mut self, slot: Slot, data: PartitionData, arrival: &mut Arrival) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        let leader_epoch = partition.leader.epoch;
        let (Some(feed), Some(mut records)) = (partition.feed_mut(), data.records) else {
            return;
        };
        let survey = Survey::of(&records);
        match survey.reach {
            Some(reach) if reach.offset > feed.fetched.offset => feed.fetched = reach,
            _ if survey.is_damaged => {}
            _ => return,
        }
        if survey.is_damaged {
            feed.obstacle = Some(Obstacle::Undelivered);
        }
        // These records came from this leader, so they need no check against it.
        feed.validated_in = leader_epoch;

        let aborts = match data.aborted_transactions {
            Some(aborted) if self.settings.read_committed => Aborts::new(aborted),
            _ => Aborts::default(),
        };
        let mut reply = None;
        if self.split.is_none() {
            reply = Some(arrival.size.clone());
        } else if records.len() < *arrival.size {
            // A stream that is read slowly must not pin the other partitions' part of the reply.
            records = copy_into(&self.fetched, &records).freeze();
        }
        feed.chunks.push_back(Chunk::new(records, aborts, reply));
        arrival.has_records = true;
        self.announce_chunk(slot, arrival.now);
    }
}

fn unless_refused(response: FetchResponse, broker: BrokerId) -> Result<FetchResponse, Failure> {
    let Some(code) = Code::try_from_code(response.error_code) else {
        return Ok(response);
    };
    let message = format!("broker {broker} refused a fetch");
    Err(Failure::refused(code, message))
}

fn size_of_records(response: &FetchResponse) -> usize {
    let topics = response.responses.iter();
    let partitions = topics.flat_map(|topic| &topic.partitions);
    let records = partitions.flat_map(|data| &data.records);
    records.map(|records| records.len()).sum()
}
