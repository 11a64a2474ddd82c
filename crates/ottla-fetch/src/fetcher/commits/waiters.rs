//! The commits that someone waits for, and their results.

use std::collections::BTreeMap;
use std::time::Instant;

use ottla_protocol::Failure;

type CommitResult = Result<(), Failure>;

/// Tells one awaited commit from another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Application,
    /// The member's next generation waits for this commit, which so cannot wait for that.
    Rebalance,
}

#[derive(Debug, Default)]
pub(super) struct Waiters {
    /// In the order in which they asked, which is also that of their deadlines.
    waiting: BTreeMap<CommitId, Waiter>,
    results: BTreeMap<CommitId, CommitResult>,
    latest: CommitId,
}

#[derive(Debug)]
struct Waiter {
    purpose: Purpose,
    deadline: Instant,
}

impl Waiters {
    pub(super) fn add(&mut self, purpose: Purpose, deadline: Instant) -> CommitId {
        self.latest.0 += 1;
        let waiter = Waiter { purpose, deadline };
        self.waiting.insert(self.latest, waiter);
        self.latest
    }

    pub(super) fn latest(&self) -> CommitId {
        self.latest
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.waiting.values().next().map(|first| first.deadline)
    }

    pub(super) fn take_result(&mut self, id: CommitId) -> Option<CommitResult> {
        self.results.remove(&id)
    }

    /// Says whether it was still waiting.
    pub(super) fn forget(&mut self, id: CommitId) -> bool {
        self.results.remove(&id);
        self.waiting.remove(&id).is_some()
    }

    pub(super) fn settle_all(&mut self, result: &CommitResult) -> usize {
        self.settle_up_to(self.latest, result)
    }

    pub(super) fn settle_up_to(&mut self, last: CommitId, result: &CommitResult) -> usize {
        self.settle(result, |id, _| id <= last)
    }

    pub(super) fn settle_overdue(&mut self, now: Instant, result: &CommitResult) {
        self.settle(result, |_, waiter| waiter.deadline <= now);
    }

    pub(super) fn settle_rebalances(&mut self, result: &CommitResult) {
        self.settle(result, |_, waiter| waiter.purpose == Purpose::Rebalance);
    }

    /// Says how many it chose.
    fn settle(
        &mut self,
        result: &CommitResult,
        chooses: impl Fn(CommitId, &Waiter) -> bool,
    ) -> usize {
        let before = self.waiting.len();
        for (id, _) in self.waiting.extract_if(.., |id, one| chooses(*id, one)) {
            self.results.insert(id, result.clone());
        }
        before - self.waiting.len()
    }
}
