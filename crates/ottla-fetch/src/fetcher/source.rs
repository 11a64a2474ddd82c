//! A broker that is fetched from: its session, the fetch in flight, and when the next may go.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ottla_protocol::{after, earliest};

use super::{Slot, Ticket};
use crate::session::Session;

/// A broker that is this late may have lost its partitions. Only the metadata would tell before the
/// request times out.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const SUSPECT_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// A fetch that has not been answered by now is parked, and one that ends this soon is left alone.
const PARKED_AFTER: Duration = Duration::from_millis(20);
const WORTH_INTERRUPTING: Duration = Duration::from_millis(100);
/// The least time between fetches that bring nothing, so that a broker that does not wait as it was
/// asked to causes no busy loop.
const SHORTEST_EMPTY_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_EMPTY_INTERVAL: Duration = Duration::from_millis(50);
/// Behind this many replies, however small, records may as well wait at the broker.
const MOST_REPLIES_AHEAD: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Source {
    pub(super) session: Session,
    pub(super) flight: Option<Flight>,
    /// The sizes of its replies, each alive while any of its records is undelivered.
    replies: Vec<Weak<usize>>,
    pub(super) not_before: Option<Instant>,
    pub(super) failures: u32,
    /// Until then it is not told the client's rack, or it would recommend a follower that has failed.
    pub(super) hides_rack_until: Option<Instant>,
    interrupted_at: Option<Instant>,
    interrupt_at: Option<Instant>,
}

/// A fetch that has been sent.
#[derive(Debug)]
pub(super) struct Flight {
    pub(super) ticket: Ticket,
    pub(super) slots: Vec<Slot>,
    pub(super) max_bytes: usize,
    pub(super) sent_at: Instant,
    max_wait: Duration,
    suspect_at: Instant,
}

impl Flight {
    pub(super) fn new(
        ticket: Ticket,
        slots: Vec<Slot>,
        max_bytes: usize,
        max_wait: Duration,
        now: Instant,
    ) -> Self {
        Self {
            ticket,
            slots,
            max_bytes,
            sent_at: now,
            max_wait,
            suspect_at: after(now, max_wait.saturating_add(SUSPECT_AFTER)),
        }
    }

    /// When the next fetch may go if this one brought nothing.
    pub(super) fn earliest_repeat(&self) -> Instant {
        let wait = self.max_wait.min(LONGEST_EMPTY_INTERVAL);
        self.sent_at + wait.max(SHORTEST_EMPTY_INTERVAL)
    }
}

impl Source {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let suspect_at = self.flight.as_ref().map(|flight| flight.suspect_at);
        earliest([suspect_at, self.not_before, self.interrupt_at])
    }

    /// Ends the waits that are over, and gives the fetch in flight if it is time to suspect it.
    pub(super) fn advance(&mut self, now: Instant) -> Option<&Flight> {
        self.not_before.take_if(|at| *at <= now);
        self.hides_rack_until.take_if(|at| *at <= now);
        self.interrupt_at = None;
        let flight = self.flight.as_mut()?;
        if now < flight.suspect_at {
            return None;
        }
        flight.suspect_at = now + SUSPECT_AGAIN_AFTER;
        Some(flight)
    }

    pub(super) fn is_free(&self) -> bool {
        self.flight.is_none() && self.not_before.is_none()
    }

    pub(super) fn note_reply(&mut self, size: &Arc<usize>) {
        self.replies.push(Arc::downgrade(size));
    }

    /// Whether the application still has enough from this broker to work on while it answers.
    pub(super) fn is_ahead(&mut self, share: usize) -> bool {
        self.replies.retain(|reply| reply.strong_count() > 0);
        let sizes = self.replies.iter().filter_map(Weak::upgrade);
        match self.replies.len() {
            0 | 1 => false,
            MOST_REPLIES_AHEAD.. => true,
            _ => sizes.map(|size| *size).sum::<usize>() >= share,
        }
    }

    /// Gives up a parked fetch, which a partition that was just sought, resumed or assigned would
    /// otherwise have to wait out. If it is too early for that, the deadline says when to ask again.
    pub(super) fn interrupt(&mut self, now: Instant) -> Option<Flight> {
        let flight = self.flight.as_ref()?;
        let mut at = now.max(flight.sent_at + PARKED_AFTER);
        // Each interruption costs a connection, so there is one in each wait at most.
        if let Some(last) = self.interrupted_at {
            at = at.max(after(last, flight.max_wait));
        }
        if after(at, WORTH_INTERRUPTING) >= after(flight.sent_at, flight.max_wait) {
            return None;
        }
        if now < at {
            self.interrupt_at = Some(at);
            return None;
        }
        self.interrupted_at = Some(now);
        self.session.restart();
        self.flight.take()
    }
}
