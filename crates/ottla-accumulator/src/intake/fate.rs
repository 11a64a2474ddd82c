//! The outcome that the records of a batch share.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use ottla_memory::lock;
use ottla_protocol::Failure;

use super::Lane;
use super::ledger::Failed;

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
    /// Written under the lane's lock, and final once the batch has left the lane.
    pub(super) records: AtomicU32,
    state: Mutex<State>,
}

type Listener = Box<dyn FnOnce(Result<Written, Failure>) + Send>;

#[derive(Default)]
struct State {
    /// In order of their ranges.
    parts: Vec<Part>,
    resolved: u32,
    wakers: Vec<Waker>,
    listeners: Vec<(Claim, Listener)>,
}

struct Part {
    records: Range<u32>,
    result: Result<Ack, Arc<Failed>>,
}

#[derive(Debug, Clone, Copy)]
struct Claim {
    index: u32,
    timestamp: i64,
}

/// One record's claim on its batch's outcome.
#[derive(Debug)]
pub struct Receipt {
    fate: Arc<Fate>,
    timestamp: i64,
    index: u32,
    /// Where this receipt's waker is, so that polling again does not add another.
    waker_slot: u32,
}

impl Fate {
    pub(super) fn new(id: u64, lane: Arc<Lane>) -> Self {
        lane.backlog.fetch_add(1, Ordering::Relaxed);
        Self {
            id,
            lane,
            records: AtomicU32::new(0),
            state: Mutex::default(),
        }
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
        // Listeners only queue work, and hear under the lock so that a late one cannot overtake.
        let is_in_part = |(claim, _): &mut (Claim, Listener)| part.records.contains(&claim.index);
        for (claim, listener) in state.listeners.extract_if(.., is_in_part) {
            listener(part.report(claim, &self.lane));
        }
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
        drop(state);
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

impl Part {
    fn report(&self, claim: Claim, lane: &Lane) -> Result<Written, Failure> {
        let ack = self.result.as_ref().map_err(|failed| failed.see_one())?;
        let distance = i64::from(claim.index - self.records.start);
        Ok(Written {
            partition: lane.place.partition,
            offset: ack.base_offset.map(|base| base.saturating_add(distance)),
            timestamp: ack.log_append_time.unwrap_or(claim.timestamp),
        })
    }
}

impl Receipt {
    #[inline]
    pub(super) fn new(fate: Arc<Fate>, index: u32, timestamp: i64) -> Self {
        Self {
            fate,
            timestamp,
            index,
            waker_slot: u32::MAX,
        }
    }

    /// The record's outcome. A failure that is returned here counts as seen.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written, Failure>> {
        let mut state = lock(&self.fate.state);
        if let Some(part) = state.part_of(self.index) {
            return Poll::Ready(part.report(self.claim(), &self.fate.lane));
        }
        let known = state.wakers.get(self.waker_slot as usize);
        if !known.is_some_and(|known| known.will_wake(cx.waker())) {
            self.waker_slot = state.wakers.len() as u32;
            state.wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    /// Passes the outcome to `listener`, which runs under a lock and so must only queue work.
    pub fn listen(self, listener: impl FnOnce(Result<Written, Failure>) + Send + 'static) {
        let mut state = lock(&self.fate.state);
        match state.part_of(self.index) {
            Some(part) => listener(part.report(self.claim(), &self.fate.lane)),
            None => state.listeners.push((self.claim(), Box::new(listener))),
        }
    }

    pub(super) fn fate(&self) -> &Fate {
        &self.fate
    }

    fn claim(&self) -> Claim {
        Claim {
            index: self.index,
            timestamp: self.timestamp,
        }
    }
}

impl fmt::Debug for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fate(batch {} for {})", self.id, self.lane.place)
    }
}
