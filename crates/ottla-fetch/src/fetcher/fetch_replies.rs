//! Taking in a fetch reply, without yet checking or decompressing its records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::messages::FetchResponse;
use ottla_protocol::messages::fetch_response::{
    FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use ottla_protocol::{Broker, BrokerId, Code, Failure, Leader, TopicName, TopicPartition, after};

use super::fetches::Flight;
use super::partition::{Obstacle, Watermarks};
use super::{Fetcher, Output, Slot, Ticket};
use crate::chunk::{Aborts, Chunk, survey};

/// The least time between fetches that bring nothing, so that a broker that does not wait as it was
/// asked to causes no busy loop.
const EMPTY_FETCH_INTERVAL: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_millis(50);

/// A reply as far as it has been taken in.
struct Arrival {
    broker: BrokerId,
    ticket: Ticket,
    size: Arc<usize>,
    endpoints: Vec<NodeEndpoint>,
    has_news: bool,
    now: Instant,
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
        let response = reply.and_then(|response| match Code::try_from_code(response.error_code) {
            Some(code) => Err(
                Failure::refused(code, format!("broker {broker} refused a fetch"))
                    .at_broker(Some(broker)),
            ),
            None => Ok(response),
        });
        match response {
            Ok(response) => self.on_fetch_response(broker, &flight, response, now),
            Err(failure) => self.on_fetch_failure(broker, &flight, &failure, now),
        }
        for slot in &flight.slots {
            if let Some(partition) = self.partitions.get_mut(slot) {
                partition.is_eager &= partition
                    .awaited
                    .take_if(|awaited| *awaited == ticket)
                    .is_none();
            }
        }
    }

    fn on_fetch_failure(
        &mut self,
        broker: BrokerId,
        flight: &Flight,
        failure: &Failure,
        now: Instant,
    ) {
        let source = self.sources.entry(broker).or_default();
        source.session.restart();
        source.failures = source.failures.saturating_add(1);
        let is_out_of_step = matches!(
            failure.code(),
            Some(
                Code::FetchSessionIdNotFound
                    | Code::InvalidFetchSessionEpoch
                    | Code::FetchSessionTopicIdError
            )
        );
        if is_out_of_step && source.failures == 1 {
            return;
        }
        // The partitions return together, or the first would park a fetch without the others.
        let delay = self.settings.retry.delay(source.failures, &mut self.rng);
        source.not_before = Some(after(now, delay));
        self.needs_refresh = true;
        for (slot, _) in self.take_awaiting(flight.ticket) {
            if !failure.is_retriable() {
                self.on_failure(slot, failure.clone(), now);
            } else if let Some(partition) = self.partitions.get_mut(&slot) {
                partition.replica = None;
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
        let partitions = response
            .responses
            .iter()
            .flat_map(|topic| &topic.partitions);
        let size = partitions
            .filter_map(|data| data.records.as_ref())
            .map(|records| records.len())
            .sum();
        let mut arrival = Arrival {
            broker,
            ticket: flight.ticket,
            size: Arc::new(size),
            endpoints: response.node_endpoints,
            has_news: false,
            now,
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
                self.on_partition_data(&place, data, &mut arrival);
            }
        }

        let source = self.sources.entry(broker).or_default();
        source.failures = 0;
        match was_only_throttled && response.session_id == 0 {
            true => source.session.restart(),
            false => source.session.advance(response.session_id),
        }
        source.replies.push(Arc::downgrade(&arrival.size));
        if !arrival.has_news {
            let interval = flight
                .max_wait
                .clamp(*EMPTY_FETCH_INTERVAL.start(), *EMPTY_FETCH_INTERVAL.end());
            source.not_before = Some(flight.sent_at + interval).filter(|at| *at > now);
        }
    }

    fn name_of(&self, topic: &FetchableTopicResponse) -> Option<TopicName> {
        match topic.topic_id.is_nil() {
            true => Some(TopicName::from_wire(&topic.topic)),
            false => self.topics.names.get(&topic.topic_id).cloned(),
        }
    }

    fn on_partition_data(
        &mut self,
        place: &TopicPartition,
        data: PartitionData,
        arrival: &mut Arrival,
    ) {
        let Some(&slot) = self.slots.get(place) else {
            return;
        };
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        // This also drops a second answer for the same partition.
        if partition
            .awaited
            .take_if(|awaited| *awaited == arrival.ticket)
            .is_none()
        {
            return;
        }
        partition.is_eager = false;
        if let Some(code) = Code::try_from_code(data.error_code) {
            return self.on_partition_error(slot, code, &data, arrival);
        }
        partition.failures = 0;
        let readable_end = match self.settings.read_committed && data.last_stable_offset >= 0 {
            true => data.last_stable_offset,
            false => data.high_watermark,
        };
        if readable_end >= 0 {
            partition.watermarks = Some(Watermarks { readable_end });
        }
        let replica = data.preferred_read_replica.0;
        if replica != arrival.broker
            && partition.replica.is_none()
            && self.metadata.brokers.contains_key(&replica)
        {
            partition.replica = Some((
                replica,
                after(arrival.now, self.settings.replica_preference),
            ));
            partition.is_eager = true;
        }

        let (Some(stream), Some(mut records)) = (partition.stream_mut(), data.records) else {
            return;
        };
        let (reach, is_damaged) = survey(&records);
        let reach = reach.filter(|reach| reach.offset > stream.fetched.offset);
        if is_damaged {
            stream.obstacle = Some(Obstacle::Undelivered);
        } else if reach.is_none() {
            return;
        }
        if let Some(reach) = reach {
            stream.fetched = reach;
        }

        let aborted = data
            .aborted_transactions
            .filter(|_| self.settings.read_committed);
        let aborted = aborted
            .iter()
            .flatten()
            .map(|aborted| (aborted.first_offset, aborted.producer_id.0));
        let aborts = Aborts::new(aborted.collect());
        if self.is_split {
            // A stream that is read slowly must not pin the other partitions' share of the reply.
            let mut own = self.fetched.take(records.len());
            own.extend_from_slice(&records);
            records = own.freeze();
        } else {
            self.ready.push_back(slot);
        }
        let reply = (!self.is_split).then(|| arrival.size.clone());
        stream.chunks.push_back(Chunk::new(records, aborts, reply));
        // These records came from this leader, so they need no check against it.
        let leader_epoch = partition.leader.epoch;
        if let Some(stream) = partition.stream_mut() {
            stream.validated_in = leader_epoch;
        }
        partition.is_hungry = false;
        arrival.has_news = true;
        self.application_cue = true;
    }

    fn on_partition_error(
        &mut self,
        slot: Slot,
        code: Code,
        data: &PartitionData,
        arrival: &Arrival,
    ) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        let place = partition.place.clone();
        let leader = Leader::from_wire(
            data.current_leader.leader_id.0,
            data.current_leader.leader_epoch,
        );
        if let Some(id) = leader.broker {
            let node = arrival.endpoints.iter().find(|node| node.node_id.0 == id);
            let at = node
                .and_then(|node| Broker::from_wire(&node.host, node.port, node.rack.as_deref()));
            self.outputs.push(Output::Hint(place.clone(), leader, at));
        }

        // A follower may only be behind, so no error of its says anything about the position.
        let is_from_leader = partition.leader.broker == Some(arrival.broker);
        let failure = match (code, partition.stream_mut()) {
            _ if !is_from_leader => Failure::refused(
                Code::ReplicaNotAvailable,
                format!("a follower gave {code} for {place}"),
            ),
            (Code::OffsetOutOfRange, Some(stream)) => {
                stream.obstacle = Some(match stream.has_undelivered() {
                    true => Obstacle::Undelivered,
                    false => Obstacle::OutOfRange,
                });
                self.has_searches = true;
                return;
            }
            (Code::TopicAuthorizationFailed, _) => Failure::refused(
                code,
                format!(
                    "this client may not read topic {}; check the topic's ACLs",
                    place.topic
                ),
            ),
            // The protocol calls this one retriable, which would hide a damaged log for ever.
            (Code::CorruptMessage, Some(stream)) => {
                let offset = stream.fetched.offset;
                let message = format!(
                    "broker {} finds {place} corrupt at offset {offset}",
                    arrival.broker
                );
                Failure::new(ottla_protocol::Kind::Corrupt, message).at_offset(offset)
            }
            _ => Failure::refused(
                code,
                format!("broker {} refused a fetch of {place}", arrival.broker),
            ),
        };
        self.on_failure(slot, failure.at_broker(Some(arrival.broker)), arrival.now);
    }
}
