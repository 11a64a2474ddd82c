//! Deciding what to fetch from each broker, within the budget.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::{Duration, Instant};

use ottla_protocol::messages::FetchRequest;
use ottla_protocol::{BrokerId, StrBytes, after, earliest, millis};

use super::partition::{Obstacle, Partition};
use super::{Fetcher, Output, Request, Slot, Ticket};
use crate::session::{Ask, Session};

/// Larger replies would save few system calls, and be out of the processor's cache when read.
const LARGEST_SHARE: usize = 4 << 20;
/// A broker that is this late may have lost its partitions. Only the metadata would tell before the
/// request times out.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const SUSPECT_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// A fetch that has not been answered by now is parked, and one that ends this soon is left alone.
const PARKED_AFTER: Duration = Duration::from_millis(20);
const WORTH_INTERRUPTING: Duration = Duration::from_millis(100);
/// The longest wait while a partition that will soon want more is left out of a fetch.
const WAIT_WHILE_PARTIAL: Duration = Duration::from_millis(50);

/// A broker that is fetched from.
#[derive(Debug, Default)]
pub(super) struct Source {
    pub(super) session: Session,
    pub(super) flight: Option<Flight>,
    /// The sizes of its replies, each alive while any of its records is undelivered.
    pub(super) replies: Vec<Weak<usize>>,
    pub(super) not_before: Option<Instant>,
    pub(super) failures: u32,
    interrupted_at: Option<Instant>,
    interrupt_at: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Flight {
    pub(super) ticket: Ticket,
    pub(super) slots: Vec<Slot>,
    pub(super) sent_at: Instant,
    pub(super) max_wait: Duration,
    max_bytes: usize,
    suspect_at: Instant,
}

/// The partitions that could be fetched from one broker.
#[derive(Debug, Default)]
struct Demand {
    slots: Vec<Slot>,
    is_eager: bool,
    /// Whether a partition is left out only because its stream has enough for now.
    is_partial: bool,
}

impl Source {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let suspect_at = self.flight.as_ref().map(|flight| flight.suspect_at);
        earliest([suspect_at, self.not_before, self.interrupt_at])
    }

    /// Whether the application still has enough from this broker to work on while it answers.
    fn is_ahead(&mut self, share: usize) -> bool {
        self.replies.retain(|reply| reply.strong_count() > 0);
        let sizes = self.replies.iter().filter_map(Weak::upgrade);
        self.replies.len() > 1 && sizes.map(|size| *size).sum::<usize>() >= share
    }

    /// Whether to give up a parked fetch, which a partition that was just sought, resumed or
    /// assigned would otherwise have to wait out.
    fn should_interrupt(&mut self, now: Instant) -> bool {
        let Some(flight) = &self.flight else {
            return false;
        };
        let ends_at = after(flight.sent_at, flight.max_wait);
        // Each interruption costs a connection, so there is one in each wait at most.
        let allowed_at = self
            .interrupted_at
            .map_or(now, |last| after(last, flight.max_wait));
        let at = allowed_at.max(flight.sent_at + PARKED_AFTER).max(now);
        self.interrupt_at = Some(at).filter(|at| *at + WORTH_INTERRUPTING < ends_at);
        self.interrupt_at.take_if(|at| *at == now).is_some()
    }
}

impl Fetcher {
    /// The requests that free the brokers' fetch sessions. They keep the usual wait, because one
    /// service never answers a fetch without one.
    pub fn closing_fetches(&self) -> Vec<(BrokerId, FetchRequest)> {
        let wait = millis(self.settings.limits.fetch_max_wait);
        let closing =
            |source: &Source| Some(source.session.closing_request()?.with_max_wait_ms(wait));
        self.sources
            .iter()
            .filter_map(|(id, source)| Some((*id, closing(source)?)))
            .collect()
    }

    pub(super) fn plan_fetches(&mut self, now: Instant) {
        for source in self.sources.values_mut() {
            source.not_before.take_if(|at| *at <= now);
            source.interrupt_at = None;
            if let Some(flight) = source
                .flight
                .as_mut()
                .filter(|flight| flight.suspect_at <= now)
            {
                flight.suspect_at = now + SUSPECT_AGAIN_AFTER;
                self.needs_refresh |= flight.slots.iter().any(|slot| {
                    self.partitions
                        .get(slot)
                        .is_some_and(|partition| partition.awaited == Some(flight.ticket))
                });
            }
        }
        (self.is_ahead, self.lacks_room) = (false, false);
        if self.is_suspended {
            return;
        }

        let demands = self.demands(now);
        let in_flight = self
            .sources
            .iter()
            .filter(|(id, source)| source.flight.is_some() && !demands.contains_key(id));
        // Half of the budget is for replies on their way, so that idle brokers starve no busy one.
        let share = self.fetched.limit() / (2 * (demands.len() + in_flight.count()).max(1));
        let share = share
            .min(LARGEST_SHARE)
            .min(self.settings.limits.fetch_max_bytes)
            .max(1);
        for (broker, mut demand) in demands {
            let source = self.sources.entry(broker).or_default();
            if demand.is_eager && source.should_interrupt(now) {
                self.interrupt(broker, &mut demand, now);
            }
            let source = self.sources.entry(broker).or_default();
            if source.flight.is_some() || source.not_before.is_some() || demand.slots.is_empty() {
                continue;
            }
            if source.is_ahead(share) {
                self.is_ahead = true;
            } else if let Some(max_bytes) = self.room_for_fetch(share) {
                self.fetch(broker, demand, max_bytes, now);
            } else {
                self.lacks_room = true;
                self.feed_hungry_streams();
            }
        }
    }

    fn demands(&mut self, now: Instant) -> BTreeMap<BrokerId, Demand> {
        let may_prefetch = self.fetched.lent() < self.fetched.limit() / 2;
        let mut demands: BTreeMap<BrokerId, Demand> = BTreeMap::new();
        for (slot, partition) in &mut self.partitions {
            if !partition.is_free() || !wants_fetch(partition) {
                continue;
            }
            partition.replica.take_if(|(_, until)| *until <= now);
            let Some(broker) = partition.source() else {
                continue;
            };
            let demand = demands.entry(broker).or_default();
            let has_enough = partition
                .stream()
                .is_some_and(|stream| stream.chunks.len() > 1);
            if self.is_split && !partition.is_hungry && (has_enough || !may_prefetch) {
                demand.is_partial = true;
                continue;
            }
            demand.slots.push(*slot);
            demand.is_eager |= partition.is_eager;
        }
        demands
    }

    fn interrupt(&mut self, broker: BrokerId, demand: &mut Demand, now: Instant) {
        let source = self.sources.entry(broker).or_default();
        let Some(flight) = source.flight.take() else {
            return;
        };
        source.interrupted_at = Some(now);
        source.session.restart();
        demand.slots.extend(
            self.take_awaiting(flight.ticket)
                .into_iter()
                .map(|(slot, _)| slot),
        );
        demand.slots.sort_unstable();
        self.outputs
            .push(Output::Cancel(flight.ticket, Some(broker)));
    }

    /// One fetch is admitted while any room is left, so that no budget is too small to move.
    fn room_for_fetch(&self, share: usize) -> Option<usize> {
        let flights = self
            .sources
            .values()
            .filter_map(|source| source.flight.as_ref());
        let promised: usize = flights.map(|flight| flight.max_bytes).sum();
        let room = self.fetched.room().saturating_sub(promised);
        (room > 0).then_some(share.min(room))
    }

    /// Takes the budget back from streams that are not being read, for one that is waiting.
    fn feed_hungry_streams(&mut self) {
        if self.is_split
            && self
                .partitions
                .values()
                .any(|partition| partition.is_hungry)
        {
            let is_hoarding = |partition: &&mut Partition| {
                !partition.is_hungry
                    && partition
                        .stream()
                        .is_some_and(|stream| !stream.chunks.is_empty())
            };
            self.partitions
                .values_mut()
                .filter(is_hoarding)
                .for_each(Partition::rewind);
        }
    }

    fn fetch(&mut self, broker: BrokerId, demand: Demand, max_bytes: usize, now: Instant) {
        let limits = self.settings.limits;
        let mut max_wait = limits.fetch_max_wait;
        let mut partition_max_bytes = limits.partition_max_bytes;
        if self.is_split {
            partition_max_bytes =
                partition_max_bytes.min(self.fetched.limit() / (4 * self.partitions.len()));
        }
        if demand.is_partial {
            max_wait = max_wait.min(WAIT_WHILE_PARTIAL);
        }

        let wanted = demand.slots.iter().filter_map(|slot| {
            let partition = self.partitions.get(slot)?;
            let ask = Ask {
                topic_id: partition.topic_id,
                leader_epoch: partition.leader.epoch,
                offset: partition.stream()?.fetched.offset,
                max_bytes: as_wire(partition_max_bytes.max(1)),
            };
            Some((*slot, &partition.place, ask))
        });
        let source = self.sources.entry(broker).or_default();
        let mut fetch = source.session.request(&wanted.collect::<Vec<_>>());
        fetch.request.max_wait_ms = millis(max_wait);
        fetch.request.min_bytes = as_wire(limits.fetch_min_bytes.min(max_bytes));
        fetch.request.max_bytes = as_wire(max_bytes);
        fetch.request.isolation_level = self.settings.read_committed.into();
        fetch.request.rack_id = self
            .settings
            .rack
            .clone()
            .map(StrBytes::from_string)
            .unwrap_or_default();

        let ticket = self.send_for(demand.slots.iter().copied(), Request::Fetch(broker, fetch));
        self.sources.entry(broker).or_default().flight = Some(Flight {
            ticket,
            slots: demand.slots,
            sent_at: now,
            max_wait,
            max_bytes,
            suspect_at: after(now, max_wait.saturating_add(SUSPECT_AFTER)),
        });
    }
}

fn wants_fetch(partition: &mut Partition) -> bool {
    let may_fetch = partition.is_flowing() && !partition.needs_validation();
    let Some(stream) = partition.stream_mut().filter(|_| may_fetch) else {
        return false;
    };
    let Some(window) = stream.progress.window() else {
        return false;
    };
    if !stream.has_undelivered() {
        stream
            .obstacle
            .take_if(|obstacle| *obstacle == Obstacle::Undelivered);
        // After records that were delivered again, those that are done need not be fetched.
        if window.start > stream.fetched.offset {
            stream.fetched = stream.progress.position();
        }
    }
    let has_fetched_to_end = partition
        .end
        .zip(partition.stream())
        .is_some_and(|(end, s)| s.fetched.offset >= end);
    !has_fetched_to_end
        && partition
            .stream()
            .is_some_and(|stream| stream.obstacle.is_none())
}

fn as_wire(bytes: usize) -> i32 {
    i32::try_from(bytes).unwrap_or(i32::MAX)
}
