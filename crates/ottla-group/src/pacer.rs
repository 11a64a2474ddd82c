//! When one kind of request may next be sent.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_protocol::{Backoff, after};

/// Some answers call for the next request at once. A broker that always gives one gets no more
/// than this many requests in each window; a real rebalance needs two or three.
const BURST: u32 = 20;
const WINDOW: Duration = Duration::from_secs(1);

/// Backs off after failures, and limits the rate of requests that need no back-off.
#[derive(Debug, Default)]
pub(crate) struct Pacer {
    failures: u32,
    not_before: Option<Instant>,
    window_end: Option<Instant>,
    sent_in_window: u32,
}

impl Pacer {
    pub(crate) fn is_ready(&self, now: Instant) -> bool {
        self.not_before.is_none_or(|time| time <= now)
    }

    /// Like [`Pacer::is_ready`], but forgets a wait that is over. Otherwise a sender that is held
    /// up by something else would go on offering a deadline in the past.
    pub(crate) fn take_turn(&mut self, now: Instant) -> bool {
        self.not_before.take_if(|time| *time <= now);
        self.not_before.is_none()
    }

    pub(crate) fn not_before(&self) -> Option<Instant> {
        self.not_before
    }

    /// How many attempts in a row have failed.
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    pub(crate) fn on_sent(&mut self, now: Instant) {
        if self.window_end.is_none_or(|end| end <= now) {
            self.window_end = Some(after(now, WINDOW));
            self.sent_in_window = 0;
        }
        self.sent_in_window += 1;
        self.not_before = self.window_end.filter(|_| self.sent_in_window >= BURST);
    }

    pub(crate) fn on_failure(&mut self, backoff: Backoff, rng: &mut Rng, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        let retry_at = after(now, backoff.delay(self.failures, rng));
        self.not_before = self.not_before.max(Some(retry_at));
    }

    pub(crate) fn on_success(&mut self) {
        self.failures = 0;
    }
}
