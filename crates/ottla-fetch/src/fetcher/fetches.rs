//! Deciding what to fetch from each broker, within the budget.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ottla_protocol::messages::FetchRequest;
use ottla_protocol::{BrokerId, Failure, Kind, StrBytes, millis};

use super::source::{Flight, Source};
use super::{Fetcher, Output, Request, Slot};
use crate::session::Ask;

/// Larger replies would save few system calls, and be out of the processor's cache when read.
const LARGEST_SHARE: usize = 4 << 20;
/// The longest wait while a partition that will soon want more is left out of a fetch.
const WAIT_WHILE_PARTIAL: Duration = Duration::from_millis(50);

/// The partitions that could be fetched from one broker.
#[derive(Debug, Default)]
struct Demand {
    slots: Vec<Slot>,
    is_eager: bool,
    /// Whether a partition is left out only because its stream has enough for now.
    is_partial: bool,
}

impl Fetcher {
    /// The requests that free the brokers' fetch sessions. They keep the usual wait, because one
    /// service never answers a fetch without one.
    pub fn closing_fetches(&self) -> Vec<(BrokerId, FetchRequest)> {
        let wait = millis(self.settings.limits.fetch_max_wait);
        let closing = |(broker, source): (&BrokerId, &Source)| {
            let request = source.session.closing_request()?;
            Some((*broker, request.with_max_wait_ms(wait)))
        };
        self.sources.iter().filter_map(closing).collect()
    }

    pub(super) fn plan_fetches(&mut self, now: Instant) {
        self.advance_sources(now);
        (self.is_ahead, self.lacks_room) = (false, false);
        if self.is_suspended {
            return;
        }
        let demands = self.demands(now);
        let brokers = self.brokers_in_use(&demands);
        // Half of the budget is for replies on their way, and half for those being delivered.
        let share = (self.fetched.limit() / (2 * brokers))
            .min(LARGEST_SHARE)
            .min(self.settings.limits.fetch_max_bytes)
            .max(1);
        for (broker, mut demand) in demands {
            if demand.is_eager {
                self.interrupt(broker, &mut demand, now);
            }
            let source = self.sources.entry(broker).or_default();
            if !source.is_free() || demand.slots.is_empty() {
                continue;
            }
            if source.is_ahead(share) {
                self.is_ahead = true;
                continue;
            }
            match self.room_for_fetch(brokers) {
                0 => self.lacks_room = true,
                room => self.fetch(broker, demand, share.min(room), now),
            }
        }
    }

    fn advance_sources(&mut self, now: Instant) {
        for (broker, source) in &mut self.sources {
            let Some(late) = source.advance(now) else {
                continue;
            };
            let silence = Failure::new(Kind::Timeout, format!("broker {broker} has not answered"));
            for slot in &late.slots {
                if let Some(partition) = self.partitions.get_mut(slot)
                    && partition.awaited == Some(late.ticket)
                {
                    let silence = || silence.clone().in_partition(&partition.place);
                    partition.trouble.get_or_insert_with(silence);
                    self.needs_refresh = true;
                }
            }
        }
    }

    fn demands(&mut self, now: Instant) -> BTreeMap<BrokerId, Demand> {
        let may_prefetch = self.may_prefetch_for_streams();
        let mut demands: BTreeMap<BrokerId, Demand> = BTreeMap::new();
        for (slot, partition) in &mut self.partitions {
            let Some(broker) = partition.prepare_fetch(now) else {
                continue;
            };
            let demand = demands.entry(broker).or_default();
            let chunks = partition.feed().map_or(0, |feed| feed.chunks.len());
            if partition.appetite.wants_fetch(chunks, may_prefetch) {
                demand.slots.push(*slot);
                demand.is_eager |= partition.is_eager;
            } else {
                demand.is_partial |= partition.appetite.is_busy(now);
            }
        }
        demands
    }

    fn brokers_in_use(&self, demands: &BTreeMap<BrokerId, Demand>) -> usize {
        let only_in_flight = self
            .sources
            .iter()
            .filter(|(broker, source)| source.flight.is_some() && !demands.contains_key(broker));
        (demands.len() + only_in_flight.count()).max(1)
    }

    /// Cancels the broker's fetch if it is parked, and adds its partitions to `demand`.
    fn interrupt(&mut self, broker: BrokerId, demand: &mut Demand, now: Instant) {
        let source = self.sources.entry(broker).or_default();
        let Some(flight) = source.interrupt(now) else {
            return;
        };
        let awaiting = self.take_awaiting(flight.ticket).into_iter();
        demand.slots.extend(awaiting.map(|(slot, _)| slot));
        demand.slots.sort_unstable();
        let cancel = Output::Cancel(flight.ticket, Some(broker));
        self.outputs.push(cancel);
    }

    /// One broker gets only its part of the room that is left. An idle one would otherwise park a
    /// fetch on all of it again and again, and starve a busy one.
    fn room_for_fetch(&self, brokers: usize) -> usize {
        let flights = self.sources.values().flat_map(|source| &source.flight);
        let promised: usize = flights.map(|flight| flight.max_bytes).sum();
        let room = self.fetched.room();
        room.saturating_sub(promised).min(room / brokers)
    }

    fn fetch(&mut self, broker: BrokerId, mut demand: Demand, max_bytes: usize, now: Instant) {
        demand.is_partial |= self.narrow_to_suspects(&mut demand.slots);
        let limits = self.settings.limits;
        let max_wait = match demand.is_partial {
            true => limits.fetch_max_wait.min(WAIT_WHILE_PARTIAL),
            false => limits.fetch_max_wait,
        };
        let stream_share = self.stream_share().unwrap_or(usize::MAX);
        let partition_max_bytes = limits.partition_max_bytes.min(stream_share).max(1);
        let wanted = demand.slots.iter().filter_map(|slot| {
            let partition = self.partitions.get(slot)?;
            let ask = Ask {
                topic_id: partition.topic_id,
                leader_epoch: partition.leader.epoch,
                offset: partition.feed()?.fetched.offset,
                max_bytes: as_wire(partition_max_bytes),
            };
            Some((*slot, &partition.place, ask))
        });

        let source = self.sources.entry(broker).or_default();
        let mut fetch = source.session.request(&wanted.collect::<Vec<_>>());
        fetch.request.max_wait_ms = millis(max_wait);
        // A broker would wait in vain for more than the limits let it send.
        let most = max_bytes.min(partition_max_bytes.saturating_mul(demand.slots.len()));
        fetch.request.min_bytes = as_wire(limits.fetch_min_bytes.min(most));
        fetch.request.max_bytes = as_wire(max_bytes);
        fetch.request.isolation_level = self.settings.read_committed.into();
        if let (Some(rack), None) = (&self.settings.rack, source.hides_rack_until) {
            fetch.request.rack_id = StrBytes::from_string(rack.clone());
        }

        let ticket = self.send_for(demand.slots.iter().copied(), Request::Fetch(broker, fetch));
        let flight = Flight::new(ticket, demand.slots, max_bytes, max_wait, now);
        self.sources.entry(broker).or_default().flight = Some(flight);
    }
}

fn as_wire(bytes: usize) -> i32 {
    i32::try_from(bytes).unwrap_or(i32::MAX)
}
