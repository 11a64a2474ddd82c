//! Giving partitions back: stop delivery, let the application finish, commit, release.

use std::time::{Duration, Instant};

use ottla_protocol::{TopicPartition, counted};

use super::partition::{Partition, Tenure};
use super::{CommitId, Event, Fetcher, Handover, Output, Slot};
use crate::progress::Progress;

/// An application that commits by itself does so right after `done`, perhaps on another task.
/// Letting go in between would repeat those records. One that never commits is waited for this long.
const EXPLICIT_COMMIT_GRACE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Revocation {
    slots: Vec<Slot>,
    step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Announced(Handover),
    AwaitingLeases,
    AwaitingExplicitCommit { until: Instant },
    Committing(CommitId),
}

impl Revocation {
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.step {
            Step::AwaitingExplicitCommit { until } => Some(until),
            _ => None,
        }
    }
}

impl Fetcher {
    /// Starts to give partitions back, which ends in [`Output::Released`]. With none, it commits.
    pub fn revoke(&mut self, partitions: Vec<TopicPartition>) {
        let mut slots = Vec::new();
        for place in &partitions {
            if let Some(&slot) = self.slots.get(place)
                && let Some(partition) = self.partitions.get_mut(&slot)
            {
                partition.tenure = Tenure::Revoking;
                partition.rewind();
                slots.push(slot);
            }
        }
        let mut step = Step::AwaitingLeases;
        if !slots.is_empty() {
            let wanted = counted(slots.len(), "partition", "partitions");
            tracing::info!("the group wants {wanted} back");
            let handover = Handover(self.next_id());
            step = Step::Announced(handover);
            self.awaits_assignment = true;
            self.tell(Event::Revoking {
                partitions,
                handover,
            });
        }
        self.revocation = Some(Revocation { slots, step });
    }

    /// Takes in that the application has dealt with a `Revoking` event.
    pub fn let_go(&mut self, handover: Handover) {
        if let Some(revocation) = &mut self.revocation
            && revocation.step == Step::Announced(handover)
        {
            revocation.step = Step::AwaitingLeases;
            self.driver_cue = true;
        }
    }

    pub(super) fn cancel_revocation(&mut self) {
        let step = self.revocation.take().map(|revocation| revocation.step);
        if let Some(Step::Committing(commit)) = step {
            self.forget_commit(commit);
        }
    }

    pub(super) fn advance_revocation(&mut self, now: Instant) {
        let Some(mut revocation) = self.revocation.take() else {
            return;
        };
        while let Some(step) = self.next_step(&revocation, now) {
            revocation.step = step;
        }
        if let Step::Committing(commit) = revocation.step
            && let Some(committed) = self.take_commit_result(commit)
        {
            if let Err(failure) = committed {
                tracing::warn!(
                    "the commit before a rebalance failed, so records may be delivered again: {failure}"
                );
            }
            return self.release(&revocation.slots);
        }
        self.revocation = Some(revocation);
    }

    fn next_step(&mut self, revocation: &Revocation, now: Instant) -> Option<Step> {
        let any = |test: fn(&Partition) -> bool| {
            let slots = revocation.slots.iter();
            slots.filter_map(|slot| self.partitions.get(slot)).any(test)
        };
        match revocation.step {
            Step::Committing(_) => return None,
            // A closed application answers nothing, and its last commit may need the next generation.
            _ if self.lane.is_closing() => {}
            Step::Announced(_) => return None,
            Step::AwaitingLeases if any(has_leases) => return None,
            Step::AwaitingLeases if self.commits_on_request() => {
                let until = now + EXPLICIT_COMMIT_GRACE;
                return Some(Step::AwaitingExplicitCommit { until });
            }
            Step::AwaitingExplicitCommit { until } if now < until && any(is_done_beyond_aim) => {
                return None;
            }
            Step::AwaitingLeases | Step::AwaitingExplicitCommit { .. } => {}
        }
        Some(Step::Committing(self.commit_before_rebalance(now)))
    }

    fn release(&mut self, slots: &[Slot]) {
        for slot in slots {
            self.remove(*slot, None);
        }
        self.awaits_assignment &= self.partitions.is_empty();
        self.outputs.push(Output::Released);
    }
}

fn has_leases(partition: &Partition) -> bool {
    partition.first_leased().is_some()
}

fn is_done_beyond_aim(partition: &Partition) -> bool {
    let done = partition.progress().map(Progress::committable);
    done.is_some_and(|done| !partition.commits.is_aimed_at(done.offset))
}
