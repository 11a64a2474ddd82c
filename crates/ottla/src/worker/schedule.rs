//! Sharing the worker's slots and its memory among the partitions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::track::{Job, Ticket, Track};
use crate::{OwnedRecord, Partition, Receipt};

/// A partition is polled again when fewer of its records than this have yet to be looked at.
const REFILL_BELOW: usize = 256;
/// Feeders that lack memory are woken each time that one part in this many has come free.
const MEMORY_STEPS: usize = 16;
/// What a record takes beside its bytes, in its queue and in the heap.
const RECORD_OVERHEAD: usize = size_of::<Job<Item>>() + 64;

pub(super) type Item = (OwnedRecord, Receipt);

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) concurrency: usize,
    pub(super) max_bytes: usize,
    pub(super) max_ahead: u64,
    pub(super) max_drain: Duration,
}

/// One period in which the worker owns one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tenure(u64);

#[derive(Debug)]
pub(super) struct Schedule {
    limits: Limits,
    lanes: BTreeMap<Tenure, Lane>,
    partitions: BTreeSet<Partition>,
    next_tenure: u64,
    /// The lanes that may have a record to start, each waiting its turn.
    turns: VecDeque<Tenure>,
    free_slots: usize,
    bytes: usize,
    bytes_freed: usize,
    /// The feeders that wait for memory, or for their partition's earlier tenure to end.
    blocked: BTreeMap<Partition, Waker>,
    is_stopping: bool,
}

#[derive(Debug)]
struct Lane {
    track: Track<Item>,
    partition: Partition,
    bytes: usize,
    has_turn: bool,
    /// Its feeder, while that waits for the incoming records to run low.
    feeder: Option<Waker>,
}

impl Schedule {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            lanes: BTreeMap::new(),
            partitions: BTreeSet::new(),
            next_tenure: 0,
            turns: VecDeque::new(),
            free_slots: limits.concurrency,
            bytes: 0,
            bytes_freed: 0,
            blocked: BTreeMap::new(),
            is_stopping: false,
        }
    }

    /// Begins a tenure. A partition that was lost and has come back waits for its old handlers, or
    /// two of one key could run at once.
    pub(super) fn poll_open(
        &mut self,
        partition: &Partition,
        cx: &mut Context<'_>,
    ) -> Poll<Tenure> {
        if self.is_stopping || !self.partitions.insert(partition.clone()) {
            self.blocked.insert(partition.clone(), cx.waker().clone());
            return Poll::Pending;
        }
        let tenure = Tenure(self.next_tenure);
        self.next_tenure += 1;
        let lane = Lane {
            track: Track::new(self.limits),
            partition: partition.clone(),
            bytes: 0,
            has_turn: false,
            feeder: None,
        };
        self.lanes.insert(tenure, lane);
        Poll::Ready(tenure)
    }

    /// Ready when a lane should be given more records. It may hold as much memory as is left for
    /// the others, and always one poll, so that those that are stuck cannot stop it.
    pub(super) fn poll_hungry(&mut self, tenure: Tenure, cx: &mut Context<'_>) -> Poll<()> {
        let lane = self.lanes.get_mut(&tenure);
        let Some(lane) = lane.filter(|lane| !lane.track.has_ended()) else {
            return Poll::Pending;
        };
        let waker = cx.waker().clone();
        if lane.track.incoming() >= REFILL_BELOW {
            lane.feeder = Some(waker);
        } else if lane.bytes > self.limits.max_bytes.saturating_sub(self.bytes) {
            self.blocked.insert(lane.partition.clone(), waker);
        } else {
            return Poll::Ready(());
        }
        Poll::Pending
    }

    /// Adds records, each with the hash of its key.
    pub(super) fn push(&mut self, tenure: Tenure, items: Vec<(Item, Option<u64>)>) {
        let lane = self.lanes.get_mut(&tenure);
        let Some(lane) = lane.filter(|lane| !lane.track.has_ended()) else {
            return;
        };
        for (item, key) in items {
            let bytes = item.0.size() + RECORD_OVERHEAD;
            lane.track.push(item, key, bytes);
            lane.bytes += bytes;
            self.bytes += bytes;
        }
        lane.take_turn(tenure, &mut self.turns);
    }

    /// Starts a record, if one may start and a slot is free.
    pub(super) fn start(&mut self, now: Instant) -> Option<(Tenure, Job<Item>)> {
        while let Some(tenure) = self.turns.pop_front_if(|_| self.free_slots > 0) {
            let Some(lane) = self.lanes.get_mut(&tenure) else {
                continue;
            };
            let job = lane.track.start(now);
            let is_low = lane.track.incoming() < REFILL_BELOW;
            if let Some(feeder) = lane.feeder.take_if(|_| is_low) {
                feeder.wake();
            }
            lane.has_turn = job.is_some();
            if let Some(job) = job {
                self.turns.push_back(tenure);
                self.free_slots -= 1;
                return Some((tenure, job));
            }
        }
        None
    }

    /// Ends a running record, and gives the one that takes over its slot.
    pub(super) fn finish(
        &mut self,
        tenure: Tenure,
        ticket: Ticket,
        now: Instant,
    ) -> Option<(Tenure, Job<Item>)> {
        let lane = self.lanes.get_mut(&tenure)?;
        let successor = lane.track.finish(ticket, now);
        lane.take_turn(tenure, &mut self.turns);
        lane.bytes -= ticket.bytes;
        self.bytes -= ticket.bytes;
        self.bytes_freed += ticket.bytes;
        if lane.bytes == 0
            && let Some(feeder) = self.blocked.remove(&lane.partition)
        {
            feeder.wake();
        }
        let has_ended = lane.track.has_ended();
        if self.bytes_freed >= self.limits.max_bytes / MEMORY_STEPS {
            self.wake_blocked();
        }
        if has_ended {
            self.remove_if_idle(tenure);
        }
        successor.map(|job| (tenure, job)).or_else(|| {
            self.free_slots += 1;
            self.start(now)
        })
    }

    /// Whether [`Schedule::start`] is worth a try.
    pub(super) fn may_start(&self) -> bool {
        self.free_slots > 0 && !self.turns.is_empty()
    }

    /// As [`Track::wants`].
    pub(super) fn wants(&self, tenure: Tenure, ticket: Ticket, waited: Duration) -> bool {
        let lane = self.lanes.get(&tenure);
        lane.is_some_and(|lane| lane.track.wants(ticket, waited))
    }

    /// Ends a tenure, whose records `end` cuts short.
    pub(super) fn end(&mut self, tenure: Tenure, end: impl FnOnce(&mut Track<Item>)) {
        if let Some(lane) = self.lanes.get_mut(&tenure) {
            end(&mut lane.track);
            self.remove_if_idle(tenure);
        }
    }

    /// Drains every partition, and takes on no other.
    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
        for lane in self.lanes.values_mut() {
            lane.track.drain();
        }
    }

    fn remove_if_idle(&mut self, tenure: Tenure) {
        let mut idle = self
            .lanes
            .extract_if(tenure..=tenure, |_, lane| lane.track.is_idle());
        if let Some((_, lane)) = idle.next() {
            drop(idle);
            self.bytes -= lane.bytes;
            self.partitions.remove(&lane.partition);
            self.wake_blocked();
        }
    }

    fn wake_blocked(&mut self) {
        self.bytes_freed = 0;
        while let Some((_, feeder)) = self.blocked.pop_first() {
            feeder.wake();
        }
    }
}

impl Lane {
    fn take_turn(&mut self, tenure: Tenure, turns: &mut VecDeque<Tenure>) {
        if !std::mem::replace(&mut self.has_turn, true) {
            turns.push_back(tenure);
        }
    }
}
