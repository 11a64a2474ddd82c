//! Partitions whose requests fail: when they try again, and whether the application is told.

use std::time::{Duration, Instant};

use ottla_protocol::{Code, Failure, after, earliest};

use super::{Fetcher, Quantity, Slot};

/// A partition whose error was reported tries again this often, and reports again if it must. It
/// neither spins nor falls silent.
pub(super) const RETRY_AFTER_REPORT: Duration = Duration::from_secs(5);
/// A leader's move costs a retry or two, and is no news.
const FAILURES_WORTH_A_WARNING: u32 = 5;

impl Fetcher {
    /// Makes a partition try again later. Only a failure that will not pass by itself is reported,
    /// and none ever resets the position.
    pub(super) fn on_failure(&mut self, slot: Slot, failure: Failure, now: Instant) {
        if !may_pass(&failure) {
            return self.on_lasting_failure(slot, failure, now);
        }
        let Some(partition) = self.partitions.get(&slot) else {
            return;
        };
        let (place, failures) = (&partition.place, partition.failures.saturating_add(1));
        if failures != FAILURES_WORTH_A_WARNING {
            tracing::debug!(%failure, "{place} will try again");
        } else if let Some(others) = self.warnings.permit(now) {
            tracing::warn!("{place} keeps failing, and will try again: {failure}{others}");
        }
        let delay = self.settings.retry.delay(failures, &mut self.rng);
        self.hold_back(slot, failure, after(now, delay));
        self.needs_refresh = true;
    }

    pub(super) fn on_lasting_failure(&mut self, slot: Slot, failure: Failure, now: Instant) {
        if let Some(trouble) = self.hold_back(slot, failure, now + RETRY_AFTER_REPORT) {
            self.report(trouble);
        }
    }

    pub(super) fn end_backoffs(&mut self, now: Instant) {
        if self.next_retry.take_if(|at| *at <= now).is_none() {
            return;
        }
        for partition in self.partitions.values_mut() {
            partition.retry_at.take_if(|at| *at <= now);
            self.next_retry = earliest([self.next_retry, partition.retry_at]);
        }
        self.has_searches = true;
    }

    /// Gives the failure with its partition.
    fn hold_back(&mut self, slot: Slot, failure: Failure, until: Instant) -> Option<Failure> {
        let partition = self.partitions.get_mut(&slot)?;
        partition.failures = partition.failures.saturating_add(1);
        partition.retry_at = Some(until);
        partition.trouble = Some(failure.in_partition(&partition.place));
        self.next_retry = earliest([self.next_retry, partition.retry_at]);
        self.driver_cue = true;
        self.meters.add(Quantity::Retries, 1);
        partition.trouble.clone()
    }
}

/// Whether a failure is worth trying again without a word to the application.
pub(super) fn may_pass(failure: &Failure) -> bool {
    failure.is_retriable() || failure.code() == Some(Code::UnknownServerError)
}
