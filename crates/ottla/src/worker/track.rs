//! One partition's records in the worker's hands, and which of them may start.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::schedule::Limits;

/// A key that has not been timed yet may gather this many records. Taking it for quick would let a
/// slow one gather a drain of hours before its first record ends.
const UNTIMED_BACKLOG: u32 = 100;

/// However short a drain should be, a brief failure in one must not make later records repeat.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// A record, and its place among the others.
#[derive(Debug)]
pub(super) struct Job<T> {
    pub(super) item: T,
    pub(super) ticket: Ticket,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket {
    /// Counts a track's records. Offsets would not do, because a seek takes them back.
    pub(super) number: u64,
    /// A hash of what it shares with the records that it must follow. A collision only adds order.
    pub(super) key: Option<u64>,
    pub(super) bytes: usize,
}

/// A record is incoming, then perhaps queued behind its key and ready, and then running.
#[derive(Debug)]
pub(super) struct Track<T> {
    limits: Limits,
    incoming: VecDeque<Job<T>>,
    /// The keys that have a record ready or running.
    queues: HashMap<u64, Queue<T>>,
    /// The records whose turn has come. All lie above the highest that has started, so that a drain
    /// needs no free slot.
    ready: BTreeMap<u64, Job<T>>,
    running: usize,
    /// Whether each record from `first_unfinished` on has finished.
    finished: VecDeque<bool>,
    first_unfinished: u64,
    started_below: u64,
    /// Set once the track takes no more records.
    ends_at: Option<u64>,
    overdue_queues: usize,
}

#[derive(Debug)]
struct Queue<T> {
    waiting: VecDeque<Job<T>>,
    running_since: Option<Instant>,
    /// A moving average of how long the key's records take.
    pace: Duration,
    /// Whether the waiting records would take longer than a drain may.
    is_overdue: bool,
}

impl<T> Track<T> {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            incoming: VecDeque::new(),
            queues: HashMap::new(),
            ready: BTreeMap::new(),
            running: 0,
            finished: VecDeque::new(),
            first_unfinished: 0,
            started_below: 0,
            ends_at: None,
            overdue_queues: 0,
        }
    }

    pub(super) fn push(&mut self, item: T, key: Option<u64>, bytes: usize) {
        let number = self.first_unfinished + self.finished.len() as u64;
        self.finished.push_back(false);
        let ticket = Ticket { number, key, bytes };
        self.incoming.push_back(Job { item, ticket });
    }

    pub(super) fn incoming(&self) -> usize {
        self.incoming.len()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ends_at.is_some()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// Whether a running record is still worth another attempt, after back-offs of `waited` in all.
    /// One that keeps failing would otherwise hold up a drain for all of its attempts.
    pub(super) fn wants(&self, ticket: Ticket, waited: Duration) -> bool {
        let patience = self.limits.max_drain.max(LEAST_PATIENCE);
        self.ends_at
            .is_none_or(|end| ticket.number < end && waited <= patience)
    }

    /// Starts the first record that may start.
    pub(super) fn start(&mut self, now: Instant) -> Option<Job<T>> {
        let job = match self.ready.pop_first() {
            Some((_, job)) => {
                let queue = job.ticket.key.and_then(|key| self.queues.get_mut(&key));
                queue?.running_since = Some(now);
                job
            }
            None => self.admit(now)?,
        };
        self.started_below = job.ticket.number + 1;
        self.running += 1;
        Some(job)
    }

    /// Ends a running record. Gives the next of its key if that lies below one that has started:
    /// it holds back the commits, and so takes over the slot.
    pub(super) fn finish(&mut self, ticket: Ticket, now: Instant) -> Option<Job<T>> {
        self.running -= 1;
        self.finished[(ticket.number - self.first_unfinished) as usize] = true;
        while self.finished.pop_front_if(|done| *done).is_some() {
            self.first_unfinished += 1;
        }

        let Entry::Occupied(mut entry) = self.queues.entry(ticket.key?) else {
            return None;
        };
        let queue = entry.get_mut();
        let next = queue.advance(now);
        queue.reassess(self.limits.max_drain, now, &mut self.overdue_queues);
        let Some(next) = next else {
            entry.remove();
            return None;
        };
        if next.ticket.number >= self.started_below {
            self.ready.insert(next.ticket.number, next);
            return None;
        }
        queue.running_since = Some(now);
        self.running += 1;
        Some(next)
    }

    /// Keeps only the records below the highest that has started, so that none of those repeats.
    pub(super) fn drain(&mut self) {
        self.end_at(self.started_below);
    }

    /// Drops the records from this number on that are not running.
    pub(super) fn end_at(&mut self, number: u64) {
        let end = self.ends_at.map_or(number, |end| end.min(number));
        self.ends_at = Some(end);
        self.incoming.clear();
        self.ready.clear();
        for queue in self.queues.values_mut() {
            queue.waiting.retain(|job| job.ticket.number < end);
        }
    }

    /// Queues incoming records behind their keys, up to the first whose key is free.
    fn admit(&mut self, now: Instant) -> Option<Job<T>> {
        let Limits {
            max_ahead,
            max_drain,
            ..
        } = self.limits;
        let is_near = |job: &mut Job<T>| job.ticket.number - self.first_unfinished < max_ahead;
        while self.overdue_queues == 0 {
            let job = self.incoming.pop_front_if(is_near)?;
            match job.ticket.key.map(|key| self.queues.entry(key)) {
                Some(Entry::Occupied(busy)) => {
                    let queue = busy.into_mut();
                    queue.waiting.push_back(job);
                    queue.reassess(max_drain, now, &mut self.overdue_queues);
                }
                Some(Entry::Vacant(free)) => {
                    free.insert(Queue::new(max_drain / UNTIMED_BACKLOG, now));
                    return Some(job);
                }
                None => return Some(job),
            }
        }
        None
    }
}

impl<T> Queue<T> {
    fn new(pace: Duration, now: Instant) -> Self {
        Self {
            waiting: VecDeque::new(),
            running_since: Some(now),
            pace,
            is_overdue: false,
        }
    }

    fn advance(&mut self, now: Instant) -> Option<Job<T>> {
        let next = self.waiting.pop_front()?;
        self.pace = self.pace - self.pace / 4 + self.elapsed(now) / 4;
        self.running_since = None;
        Some(next)
    }

    fn reassess(&mut self, max_drain: Duration, now: Instant, overdue_queues: &mut usize) {
        let waiting = u32::try_from(self.waiting.len()).unwrap_or(u32::MAX);
        let backlog = self.pace.max(self.elapsed(now)).saturating_mul(waiting);
        *overdue_queues -= usize::from(self.is_overdue);
        self.is_overdue = waiting > 0 && backlog >= max_drain;
        *overdue_queues += usize::from(self.is_overdue);
    }

    fn elapsed(&self, now: Instant) -> Duration {
        let since = self.running_since.unwrap_or(now);
        now.saturating_duration_since(since)
    }
}
