//! Filling a request with the batches that wait for its broker.

use std::time::Instant;

use ottla_protocol::messages::ProduceRequest;
use ottla_protocol::{Api, BrokerId, Produce, ProduceBatch, Uuid};
use ottla_records::{Codec, HEADER_LEN};

use super::partition::Next;
use super::{Dispatcher, Output, RequestId};
use crate::intake::LaneId;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;

/// A request being filled.
#[derive(Debug)]
struct Load {
    broker: BrokerId,
    id: RequestId,
    room: usize,
    batches: Vec<(LaneId, ProduceBatch)>,
    has_zstd: bool,
}

/// A request that has been sent.
#[derive(Debug)]
pub(super) struct Unanswered {
    pub(super) broker: BrokerId,
    /// Its partitions, each with the topic id under which it was sent.
    pub(super) lanes: Vec<(LaneId, Uuid)>,
    pub(super) sent_at: Instant,
}

impl Dispatcher {
    /// Sends one request if there is a slot and a reason, and says whether it did.
    pub(super) fn send_request(&mut self, id: BrokerId, now: Instant) -> bool {
        let settings = &self.intake.settings;
        let broker = self.brokers.entry(id).or_default();
        let takes_open = broker.takes_open_batches();
        if broker.in_flight >= settings.max_in_flight
            || !(takes_open || broker.has_closed_batches())
        {
            return false;
        }

        let envelope = Produce::REQUEST_OVERHEAD + settings.id_bytes;
        let mut load = Load {
            broker: id,
            id: RequestId(self.next_request),
            room: settings.full_request_size.saturating_sub(envelope),
            batches: Vec::new(),
            has_zstd: false,
        };
        let mut queue = std::mem::take(&mut broker.queue);
        let has_had_its_turn = |lane: &&LaneId| self.load(&mut load, **lane, takes_open, now);
        let turns = queue.iter().take_while(has_had_its_turn).count();
        let served: Vec<_> = queue.drain(..turns).collect();

        let broker = self.brokers.entry(id).or_default();
        broker.leave_waiting(queue);
        let has_batches = !load.batches.is_empty();
        if has_batches {
            broker.on_request(now);
            self.dispatch(load, now);
        }
        for lane in served {
            if let Some(partition) = self.partitions.get_mut(&lane) {
                partition.queued_at = None;
            }
            self.review(lane, now);
        }
        has_batches
    }

    /// Adds a partition's next batch to a request. Says false only if the request is full.
    fn load(&mut self, load: &mut Load, lane: LaneId, takes_open: bool, now: Instant) -> bool {
        let is_idempotent = self.is_idempotent();
        let Some(partition) = self.partitions.get(&lane) else {
            return true;
        };
        let overhead = Produce::batch_overhead(partition.lane.place.topic.as_str());
        let fits = |len: usize| load.batches.is_empty() || overhead + len <= load.room;
        if takes_open && partition.next(is_idempotent, now) == Next::Open {
            if !fits(HEADER_LEN + partition.lane.open_len()) {
                return false;
            }
            self.collect(lane, true);
        }

        let Some(partition) = self.partitions.get_mut(&lane) else {
            return true;
        };
        let Next::Closed(index) = partition.next(is_idempotent, now) else {
            return true;
        };
        let len = partition.batches[index].wire_len().unwrap_or_default();
        if !fits(len) {
            return false;
        }
        let is_stamped = match &mut self.transactions {
            Some(transactions) => {
                transactions.admits(&partition.lane.place)
                    && partition.stamp(index, |_| Some(transactions.first_stamp()))
            }
            None if is_idempotent => {
                partition.stamp(index, |spent| self.identity.other_than(spent))
            }
            None => true,
        };
        if is_stamped {
            load.room = load.room.saturating_sub(overhead + len);
            load.has_zstd |= partition.batches[index].header.codec == Codec::Zstd;
            partition.batches[index].measure(&mut self.intake.meters(), now);
            let batch = partition.send(index, load.id, load.broker, self.transactions.is_some());
            load.batches.push((lane, batch));
        }
        true
    }

    fn dispatch(&mut self, mut load: Load, now: Instant) {
        let mut versions = ProduceRequest::SPOKEN;
        if load.has_zstd {
            versions = FIRST_VERSION_WITH_ZSTD..=*versions.end();
        }
        load.batches.sort_unstable_by_key(|(lane, _)| *lane);
        let with_id = |(lane, batch): (LaneId, ProduceBatch)| ((lane, batch.topic_id), batch);
        let (lanes, batches) = load.batches.into_iter().map(with_id).unzip();
        let mut request = Produce {
            transactional_id: None,
            acks: self.intake.settings.acks,
            timeout: self.intake.settings.request_timeout,
            versions,
            batches,
        };
        if let Some(transactions) = &mut self.transactions {
            transactions.enclose(&mut request);
        }
        self.next_request += 1;
        let unanswered = Unanswered {
            broker: load.broker,
            lanes,
            sent_at: now,
        };
        self.requests.insert(load.id, unanswered);
        self.outputs
            .push(Output::Produce(load.broker, load.id, request));
    }
}
