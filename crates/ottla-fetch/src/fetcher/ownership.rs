//! Partitions coming and going, and the application's say over where and whether they are read.

use std::time::Instant;

use ottla_protocol::{Failure, Kind, TopicPartition};

use super::partition::{Partition, Search, Tenure};
use super::{CommitId, Event, Fetcher, Handover, Output, Slot, topics};
use crate::Start;

/// A revocation's steps: stop delivery, let the application finish, commit, release.
#[derive(Debug)]
pub(super) struct Revocation {
    slots: Vec<Slot>,
    step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Announced(Handover),
    AwaitingLeases,
    Committing(CommitId),
}

impl Fetcher {
    /// Takes partitions that the application chose itself. One that it has already stays as it is.
    pub fn assign(&mut self, place: TopicPartition, start: Start) {
        self.add(place, Tenure::Owned, start.into());
    }

    /// Drops a partition that the application had chosen itself, with nothing committed.
    pub fn unassign(&mut self, place: &TopicPartition) -> Result<(), Failure> {
        self.owned(place)?;
        self.remove(place);
        self.driver_cue = true;
        Ok(())
    }

    /// Offers the application partitions that its group has assigned.
    pub fn offer(&mut self, partitions: Vec<TopicPartition>, epoch: i32) {
        self.awaits_assignment = false;
        for place in &partitions {
            self.add(place.clone(), Tenure::Offered, Start::Committed.into());
        }
        let handover = Handover(self.next_id());
        self.tell(Event::Assigned {
            partitions,
            epoch,
            handover,
        });
    }

    /// Starts reading offered partitions. Those assigned after `handover` are another offer's.
    pub fn accept(&mut self, handover: Handover, starts: &[(TopicPartition, Start)]) {
        for (place, start) in starts {
            if let Some(slot) = self.slots.get(place).filter(|slot| slot.0 < handover.0)
                && let Some(partition) = self.partitions.get_mut(slot)
                && partition.tenure == Tenure::Offered
            {
                partition.tenure = Tenure::Owned;
                partition.seek((*start).into());
            }
        }
        self.stir();
    }

    /// Takes in that an offer was dropped. Starting from the group's commits could skip or repeat
    /// records for an application that keeps its offsets elsewhere, so it is told and asked again.
    pub fn decline(&mut self, handover: Handover, partitions: Vec<TopicPartition>, epoch: i32) {
        let is_on_offer = |place: &TopicPartition| {
            let slot = self.slots.get(place).filter(|slot| slot.0 < handover.0);
            slot.is_some_and(|slot| self.partitions[slot].tenure == Tenure::Offered)
        };
        if !partitions.iter().any(is_on_offer) {
            return;
        }
        let message = "an Assigned event was dropped without accept(), so its partitions are not read; \
                       it will be offered again";
        self.events.push_front(Event::Assigned {
            partitions,
            epoch,
            handover,
        });
        self.events
            .push_front(Event::Error(Failure::new(Kind::InvalidState, message)));
        self.application_cue = true;
    }

    /// Starts to give partitions back, which ends in [`Output::Released`]. With none, it commits.
    pub fn revoke(&mut self, partitions: Vec<TopicPartition>) {
        let slots: Vec<_> = partitions
            .iter()
            .filter_map(|place| self.slots.get(place).copied())
            .collect();
        for slot in &slots {
            if let Some(partition) = self.partitions.get_mut(slot) {
                partition.tenure = Tenure::Revoking;
                partition.rewind();
            }
        }
        let mut step = Step::AwaitingLeases;
        if !slots.is_empty() {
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

    /// Drops partitions at once, with nothing committed, and ends any revocation.
    pub fn lose(&mut self, partitions: Vec<TopicPartition>, cause: Failure) {
        if let Some(Revocation {
            step: Step::Committing(id),
            ..
        }) = self.revocation.take()
        {
            self.forget_commit(id);
        }
        if partitions.is_empty() {
            return;
        }
        tracing::warn!("lost {} partitions: {cause}", partitions.len());
        for place in &partitions {
            self.remove(place);
        }
        self.lane.on_lost(&cause);
        self.awaits_assignment = true;
        self.tell(Event::Lost(partitions, cause));
    }

    /// Stops or restarts the delivery of every partition.
    pub fn suspend(&mut self, is_suspended: bool) {
        self.is_suspended = is_suspended || self.fatal.is_some();
        self.application_cue = true;
    }

    /// Moves a partition's position. Records handed out before no longer count.
    pub fn seek(&mut self, place: &TopicPartition, start: Start) -> Result<(), Failure> {
        let partition = self.owned(place)?;
        partition.seek(start.into());
        partition.commits.allow_rewind();
        self.events.withdraw_errors(place);
        self.stir();
        Ok(())
    }

    /// Stops or restarts a partition. While paused it holds none of the budget.
    pub fn set_paused(&mut self, place: &TopicPartition, is_paused: bool) -> Result<(), Failure> {
        let partition = self.owned(place)?;
        if std::mem::replace(&mut partition.is_paused, is_paused) != is_paused {
            if is_paused {
                partition.rewind();
            }
            partition.is_eager = !is_paused;
            self.stir();
        }
        Ok(())
    }

    pub(super) fn advance_revocation(&mut self, now: Instant) {
        let Some(mut revocation) = self.revocation.take() else {
            return;
        };
        let mut streams = revocation
            .slots
            .iter()
            .filter_map(|slot| self.partitions.get(slot)?.stream());
        if revocation.step == Step::AwaitingLeases
            && !streams.any(|stream| stream.progress.has_leases())
        {
            revocation.step = Step::Committing(self.commit_before_rebalance(now));
        }
        if let Step::Committing(id) = revocation.step
            && let Some(committed) = self.take_commit_result(id)
        {
            if let Err(failure) = committed {
                tracing::warn!(
                    "the commit before a rebalance failed, so records may be delivered again: {failure}"
                );
            }
            for slot in revocation.slots {
                if let Some(place) = self
                    .partitions
                    .get(&slot)
                    .map(|partition| partition.place.clone())
                {
                    self.remove(&place);
                }
            }
            self.awaits_assignment &= self.partitions.is_empty();
            self.outputs.push(Output::Released);
            return;
        }
        self.revocation = Some(revocation);
    }

    pub(super) fn owned(&mut self, place: &TopicPartition) -> Result<&mut Partition, Failure> {
        let partition = self
            .slots
            .get(place)
            .and_then(|slot| self.partitions.get_mut(slot));
        partition.ok_or_else(|| {
            let message = format!("{place} is not assigned to this consumer");
            Failure::new(Kind::InvalidState, message).in_partition(place)
        })
    }

    fn add(&mut self, place: TopicPartition, tenure: Tenure, search: Search) {
        if self.slots.contains_key(&place) {
            return;
        }
        let slot = Slot(self.next_id());
        let mut partition = Partition::new(place.clone(), tenure, search);
        topics::follow_leader(&mut partition, &self.metadata);
        self.partitions.insert(slot, partition);
        self.slots.insert(place, slot);
        self.topics.is_stale = true;
        self.application_cue = true;
        self.stir();
    }

    fn remove(&mut self, place: &TopicPartition) {
        if let Some(slot) = self.slots.remove(place) {
            self.partitions.remove(&slot);
            self.events.withdraw_errors(place);
            self.topics.is_stale = true;
            self.application_cue = true;
        }
    }
}
