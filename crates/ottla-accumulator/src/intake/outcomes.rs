//! Giving records their outcomes, and waiting for all that were queued.

use std::ops::Range;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ottla_memory::lock;
use ottla_protocol::{Failure, Kind, Outcome, counted};

use super::inbox::Inbox;
use super::{Ack, FailedRecords, Fate, Intake, Quantity, Undelivered};

/// Stands for every record that was queued before it was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlushMark(pub(super) u64);

impl Intake {
    /// Ready when every record before `mark` has its outcome.
    pub fn poll_flushed(&self, mark: FlushMark, cx: &mut Context<'_>) -> Poll<()> {
        let mut inbox = lock(&self.inbox);
        if mark <= inbox.resolved_up_to() {
            return Poll::Ready(());
        }
        let flushers = inbox.flushers.entry(mark).or_default();
        if !flushers.iter().any(|known| known.will_wake(cx.waker())) {
            flushers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    /// Why the oldest records without an outcome are not moving, if there are any.
    pub fn oldest_trouble(&self) -> Option<Failure> {
        let lane = lock(&self.inbox).unresolved.values().next()?.lane.clone();
        let unanswered = || {
            let message = format!("the leader of {} has not acknowledged them", lane.place);
            Failure::new(Kind::Timeout, message)
        };
        Some(lane.trouble().unwrap_or_else(unanswered))
    }

    /// How many records before `mark` have no outcome yet.
    pub fn unresolved_records(&self, mark: FlushMark) -> u64 {
        let inbox = lock(&self.inbox);
        inbox
            .unresolved
            .range(..mark.0)
            .map(|(_, fate)| u64::from(fate.unresolved()))
            .sum()
    }

    /// The failed records that no receipt has reported, if there are any.
    pub fn undelivered(&self) -> Option<Undelivered> {
        lock(&self.ledger).summary()
    }

    /// Lists the failed records that no receipt has reported, and forgets them.
    pub fn take_failures(&self) -> Vec<FailedRecords> {
        lock(&self.ledger).take()
    }

    /// Whether every queued record has its outcome.
    pub(crate) fn is_drained(&self) -> bool {
        lock(&self.inbox).unresolved.is_empty()
    }

    /// Gives some records of a batch their outcome.
    pub(crate) fn resolve(&self, fate: &Fate, records: Range<u32>, result: Result<Ack, Failure>) {
        let count = records.len();
        let result = result.map_err(|failure| {
            self.note_failure(&failure, count);
            lock(&self.ledger).enter(failure, count as u32)
        });
        if result.is_ok() {
            self.meters().add(Quantity::Written, count);
        }
        self.release_records(count);
        if !fate.resolve(records, result) {
            return;
        }
        let mut inbox = lock(&self.inbox);
        inbox.unresolved.remove(&fate.id);
        let flushers = inbox.take_finished_flushers();
        drop(inbox);
        flushers.into_iter().for_each(Waker::wake);
    }

    /// Ends every record that is still waiting, for when the dispatcher is gone.
    pub(crate) fn abandon(&self, failure: &Failure) {
        self.shut(failure.clone());
        let fates: Vec<_> = lock(&self.inbox).unresolved.values().cloned().collect();
        for fate in fates {
            // Closing the batch makes its count of records final.
            drop(fate.lane.collect(true));
            let outcome = match fate.was_sent() {
                true => Outcome::Unknown,
                false => Outcome::NotWritten,
            };
            let failure = failure.clone().in_partition(&fate.lane.place);
            let failure = failure.with_outcome(outcome);
            for records in fate.unresolved_ranges() {
                self.resolve(&fate, records, Err(failure.clone()));
            }
        }
        self.budget.trim();
    }

    fn note_failure(&self, failure: &Failure, count: usize) {
        let mut meters = self.meters();
        meters.add(Quantity::Failed, count);
        let now = meters.now().unwrap_or_else(Instant::now);
        drop(meters);
        let told = || match failure.outcome() {
            Some(Outcome::Unknown) => counted(count, "record", "records") + " may not have been",
            _ => counted(count, "record was", "records were") + " not",
        };
        if failure.kind() == Kind::Aborted {
            // The application has asked for that, or hears of it from its commit.
            tracing::debug!("{} written: {failure}", told());
        } else if let Some(others) = self.failure_warnings.permit(now) {
            tracing::warn!("{} written: {failure}{others}", told());
        }
    }
}

impl Inbox {
    fn resolved_up_to(&self) -> FlushMark {
        FlushMark(*self.unresolved.keys().next().unwrap_or(&self.next_batch))
    }

    fn take_finished_flushers(&mut self) -> Vec<Waker> {
        let finished = self
            .flushers
            .extract_if(..=self.resolved_up_to(), |_, _| true);
        finished.flat_map(|(_, wakers)| wakers).collect()
    }
}
