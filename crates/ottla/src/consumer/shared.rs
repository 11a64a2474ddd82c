//! What a consumer's handles, its records and its driver share.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;
use std::time::Instant;

use ottla_connection::now;
use ottla_fetch::{Fetcher, Quantity, Selection, Slot};
use ottla_group::Subscription;
use ottla_memory::{Budget, lock};
use ottla_protocol::Failure;
use tokio::sync::Notify;

/// The lock is held only for bookkeeping: records are checked and decompressed outside it.
#[derive(Debug)]
pub(super) struct Shared {
    state: Mutex<State>,
    pub(super) driver: Notify,
    pub(super) decompressed: Budget,
    /// The most that one compressed value may grow to.
    pub(super) max_plain_len: usize,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) fetcher: Fetcher,
    pub(super) presence: Presence,
    pub(super) new_subscription: Option<Subscription>,
    pub(super) lifecycle: Lifecycle,
    pub(super) is_joining: bool,
    waiters: Vec<Waker>,
    waiting_streams: BTreeMap<Slot, Waker>,
    wakes_driver: bool,
    wakes_application: bool,
}

#[derive(Debug)]
pub(super) enum Lifecycle {
    Running,
    Closing,
    /// The deadline of `close` has passed.
    Abandoned,
    /// The driver has ended, and this is how the last commit went.
    Ended(Result<(), Failure>),
}

/// Whether the application is in its poll, for the poll-interval timer.
#[derive(Debug)]
pub(super) struct Presence {
    is_waiting: bool,
    away_since: Option<Instant>,
    /// When the last poll gave records, until the next begins.
    fed_at: Option<Instant>,
    /// Set while the member is out of its group, waiting for the application to come back.
    pub(super) is_missed: bool,
}

/// The locked state. Whoever must hear of a change is woken once it is unlocked.
pub(super) struct Locked<'a> {
    state: Option<MutexGuard<'a, State>>,
    driver: &'a Notify,
}

impl Shared {
    pub(super) fn new(fetcher: Fetcher, max_plain_len: usize) -> Self {
        let presence = Presence {
            is_waiting: false,
            away_since: Some(now()),
            fed_at: None,
            is_missed: false,
        };
        Self {
            decompressed: fetcher.decompressed_budget().clone(),
            max_plain_len,
            driver: Notify::new(),
            state: Mutex::new(State {
                fetcher,
                presence,
                new_subscription: None,
                lifecycle: Lifecycle::Running,
                is_joining: false,
                waiters: Vec::new(),
                waiting_streams: BTreeMap::new(),
                wakes_driver: false,
                wakes_application: false,
            }),
        }
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        Locked {
            state: Some(lock(&self.state)),
            driver: &self.driver,
        }
    }
}

impl State {
    /// Wakes `waker` once, when anything that the application may wait for has happened.
    pub(super) fn wake_on_news(&mut self, waker: &Waker) {
        if !self.waiters.iter().any(|known| known.will_wake(waker)) {
            self.waiters.push(waker.clone());
        }
    }

    /// As [`State::wake_on_news`] for a partition's stream, which no other's records wake.
    pub(super) fn wake_stream_on_news(&mut self, slot: Slot, waker: &Waker) {
        self.waiting_streams.insert(slot, waker.clone());
    }

    pub(super) fn wake_driver(&mut self) {
        self.wakes_driver = true;
    }

    pub(super) fn end(&mut self, result: Result<(), Failure>) {
        if !matches!(self.lifecycle, Lifecycle::Ended(_)) {
            self.lifecycle = Lifecycle::Ended(result);
            self.wakes_application = true;
        }
    }

    /// The application has begun a poll.
    pub(super) fn note_poll(&mut self) {
        if let Some(fed_at) = self.presence.fed_at.take() {
            let now = now();
            let meters = self.fetcher.meters(now);
            meters.add_time(Quantity::TimeBetweenPolls, now - fed_at);
        }
    }

    /// A poll gives these records.
    pub(super) fn note_records(&mut self, selection: &Selection) {
        let now = now();
        self.presence.fed_at = Some(now);
        let meters = self.fetcher.meters(now);
        meters.add(Quantity::PollRecords, selection.entries().len());
        meters.add(Quantity::PollBytes, selection.bytes());
    }

    /// The application has been given something to do.
    pub(super) fn note_progress(&mut self) {
        self.presence.is_waiting = false;
        self.presence.away_since = Some(now());
        self.wakes_driver |= self.presence.is_missed;
    }

    /// The application waits in its poll, or has stopped waiting with nothing to show for it.
    pub(super) fn note_waiting(&mut self, is_waiting: bool) {
        self.presence.is_waiting = is_waiting;
        self.away_since();
        self.wakes_driver |= self.presence.is_missed && is_waiting;
    }

    /// Since when the timer runs. Waiting counts as being away if the application's own leases are
    /// what it waits for.
    pub(super) fn away_since(&mut self) -> Option<Instant> {
        let is_present = match self.lifecycle {
            Lifecycle::Running => self.presence.is_waiting && !self.fetcher.is_starved(),
            // A member that has left already would join again, only to leave once more.
            _ => !self.presence.is_missed,
        };
        if is_present {
            self.presence.away_since = None;
        } else {
            self.presence.away_since.get_or_insert_with(now);
        }
        self.presence.away_since
    }

    /// Whether the application waits in its poll for room that only it can make.
    pub(super) fn is_waiting_in_vain(&self) -> bool {
        self.presence.is_waiting && self.fetcher.is_starved()
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
            .as_ref()
            .expect("it is locked until it is dropped")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
            .as_mut()
            .expect("it is locked until it is dropped")
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Some(mut state) = self.state.take() else {
            return;
        };
        let wakes_driver =
            state.fetcher.take_driver_cue() | std::mem::take(&mut state.wakes_driver);
        let mut waiters = Vec::new();
        if state.fetcher.take_application_cue() | std::mem::take(&mut state.wakes_application) {
            waiters = std::mem::take(&mut state.waiters);
            waiters.extend(std::mem::take(&mut state.waiting_streams).into_values());
            // A stream that is no longer polled cannot say so. If it still is, it will wait again.
            if state.presence.is_waiting {
                state.note_waiting(false);
            }
        }
        for slot in state.fetcher.take_stream_cues() {
            waiters.extend(state.waiting_streams.remove(&slot));
        }
        drop(state);
        if wakes_driver {
            self.driver.notify_one();
        }
        waiters.into_iter().for_each(Waker::wake);
    }
}
