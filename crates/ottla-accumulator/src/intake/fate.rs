//! The outcome that the records of a batch share.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use ottla_memory::lock;
use ottla_protocol::Failure;

use super::ledger::Failed;
use super::spares::FateRef;
use super::{Lane, LaneId};

/// Where a record is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    /// The partition.
    pub partition: i32,
    /// The offset, unless the broker did not give one.
    pub offset: Option<i64>,
    /// The record's own time, or the broker's on a topic with `LogAppendTime`.
    pub timestamp: i64,
}

/// A broker's acknowledgement of a batch.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Ack {
    pub(crate) base_offset: Option<i64>,
    pub(crate) log_append_time: Option<i64>,
}

/// The outcomes of one batch as it was opened. They are kept by range, because a batch may be split
/// or have some of its records blamed. It pins no payload.
pub(crate) struct Fate {
    pub(crate) id: u64,
    pub(crate) lane: Arc<Lane>,
    /// Where a thread keeps its spare reference. Neighbouring lanes have different places.
    pub(super) shelf: u8,
    /// Written under the lane's lock, and final once the batch has left the lane.
    pub(super) records: AtomicU32,
    was_sent: AtomicBool,
    state: Mutex<State>,
}

/// Hears that a receipt has its outcome. It runs under a lock, so it must only queue work; what it
/// returns is dropped after the lock.
type Listener = Box<dyn FnOnce(Receipt) -> Leftover + Send>;
type Leftover = Option<Box<dyn FnOnce() + Send>>;

#[derive(Default)]
struct State {
    /// In order of their ranges.
    parts: Vec<Part>,
    resolved: u32,
    wakers: Vec<Waker>,
    listeners: Vec<(Receipt, Listener)>,
}

struct Part {
    records: Range<u32>,
    result: Result<Ack, Arc<Failed>>,
}

/// One record's claim on its batch's outcome.
#[derive(Debug)]
pub struct Receipt {
    fate: FateRef,
    timestamp: i64,
    /// The record's index in the low half. In the high half, where this receipt's waker is, so that
    /// polling again does not add another. They share a word because two narrow stores that are
    /// read back as one wait for every earlier store, and so for the record's cache misses.
    places: u64,
}

impl Fate {
    pub(super) fn new(id: u64, lane: Arc<Lane>) -> Self {
        lane.backlog.fetch_add(1, Ordering::Relaxed);
        let LaneId { topic, partition } = lane.id;
        Self {
            id,
            shelf: (topic as u8).wrapping_mul(37).wrapping_add(partition as u8),
            lane,
            records: AtomicU32::new(0),
            was_sent: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    pub(crate) fn mark_sent(&self) {
        self.was_sent.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_sent(&self) -> bool {
        self.was_sent.load(Ordering::Relaxed)
    }

    pub(super) fn unresolved(&self) -> u32 {
        self.records.load(Ordering::Relaxed) - lock(&self.state).resolved
    }

    pub(super) fn unresolved_ranges(&self) -> Vec<Range<u32>> {
        let mut gaps = Vec::new();
        let mut start = 0;
        for part in &lock(&self.state).parts {
            gaps.push(start..part.records.start);
            start = part.records.end;
        }
        gaps.push(start..self.records.load(Ordering::Relaxed));
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// Says whether every record now has its outcome.
    pub(super) fn resolve(&self, records: Range<u32>, result: Result<Ack, Arc<Failed>>) -> bool {
        let mut state = lock(&self.state);
        let part = Part { records, result };
        let is_in_part =
            |(receipt, _): &mut (Receipt, Listener)| part.records.contains(&receipt.index());
        // They hear under the lock, so that one that is added late cannot overtake them.
        let told = state.listeners.extract_if(.., is_in_part);
        let leftovers: Vec<_> = told
            .filter_map(|(receipt, listener)| listener(receipt))
            .collect();
        state.resolved += part.records.len() as u32;
        let place = state
            .parts
            .partition_point(|other| other.records.start < part.records.start);
        state.parts.insert(place, part);

        let is_whole = state.resolved == self.records.load(Ordering::Relaxed);
        if is_whole {
            self.lane.backlog.fetch_sub(1, Ordering::Relaxed);
        }
        let wakers = std::mem::take(&mut state.wakers);
        drop((state, leftovers));
        wakers.into_iter().for_each(Waker::wake);
        is_whole
    }
}

impl State {
    fn part_of(&self, index: u32) -> Option<&Part> {
        let place = self.parts.partition_point(|part| part.records.end <= index);
        self.parts
            .get(place)
            .filter(|part| part.records.contains(&index))
    }
}

impl Receipt {
    #[inline(always)]
    pub(super) fn new(fate: FateRef, index: u32, timestamp: i64) -> Self {
        Self {
            fate,
            timestamp,
            places: index.into(),
        }
    }

    /// The record's outcome. A failure that is returned here counts as seen.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written, Failure>> {
        match self.outcome(Some(cx.waker())) {
            Some(outcome) => Poll::Ready(outcome.map_err(|failed| failed.see_one())),
            None => Poll::Pending,
        }
    }

    /// As [`Receipt::poll`], without waiting.
    pub fn try_take(&mut self) -> Option<Result<Written, Failure>> {
        Some(self.outcome(None)?.map_err(|failed| failed.see_one()))
    }

    /// Where the record is, or `None` if it failed. The failure does not count as seen.
    pub fn poll_written(&mut self, cx: &mut Context<'_>) -> Poll<Option<Written>> {
        self.outcome(Some(cx.waker()))
            .map_or(Poll::Pending, |outcome| Poll::Ready(outcome.ok()))
    }

    /// Hands the receipt to `listener` once it has its outcome.
    pub fn listen(self, listener: impl FnOnce(Self) -> Leftover + Send + 'static) {
        let fate = Arc::clone(&self.fate);
        let mut state = lock(&fate.state);
        if state.part_of(self.index()).is_none() {
            return state.listeners.push((self, Box::new(listener)));
        }
        let leftover = listener(self);
        drop((state, leftover));
    }

    /// The record's place in its batch.
    #[inline]
    pub fn index(&self) -> u32 {
        self.places as u32
    }

    pub(super) fn fate(&self) -> &Fate {
        &self.fate
    }

    fn outcome(&mut self, waker: Option<&Waker>) -> Option<Result<Written, Arc<Failed>>> {
        let mut state = lock(&self.fate.state);
        if let Some(part) = state.part_of(self.index()) {
            let distance = i64::from(self.index() - part.records.start);
            return Some(part.result.clone().map(|ack| Written {
                partition: self.fate.lane.place.partition,
                offset: ack.base_offset.map(|base| base.saturating_add(distance)),
                timestamp: ack.log_append_time.unwrap_or(self.timestamp),
            }));
        }
        let waker = waker?;
        let known = state.wakers.get((self.places >> u32::BITS) as usize);
        if !known.is_some_and(|known| known.will_wake(waker)) {
            self.places = (state.wakers.len() as u64) << u32::BITS | u64::from(self.index());
            state.wakers.push(waker.clone());
        }
        None
    }
}

impl fmt::Debug for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fate(batch {} for {})", self.id, self.lane.place)
    }
}
