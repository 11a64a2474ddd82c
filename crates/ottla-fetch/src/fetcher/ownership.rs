//! Partitions coming and going, and the application's say over where and whether they are read.

use ottla_protocol::{Failure, Kind, TopicPartition, counted};

use super::partition::{Partition, Tenure};
use super::{Event, Fetcher, Handover, Quantity, Slot};
use crate::Start;
use crate::progress::Progress;

impl Fetcher {
    /// Takes a partition that the application chose itself. One that it has already stays as it is.
    pub fn assign(&mut self, place: TopicPartition, start: Start) {
        self.add(place, Tenure::Owned, start);
    }

    /// Drops a partition that the application had chosen itself, with nothing committed.
    pub fn unassign(&mut self, place: &TopicPartition) -> Result<(), Failure> {
        self.owned(place)?;
        self.remove(self.slots[place], None);
        self.driver_cue = true;
        Ok(())
    }

    /// Offers the application partitions that its group has assigned.
    pub fn offer(&mut self, partitions: Vec<TopicPartition>, epoch: i32) {
        for place in &partitions {
            self.add(place.clone(), Tenure::Offered, Start::Committed);
        }
        self.meters.add(Quantity::Rebalances, 1);
        let added = counted(partitions.len(), "more partition", "more partitions");
        tracing::info!("the group has assigned {added}");
        // A newcomer's first assignment is often empty, while others let go of its partitions. A
        // bounded reader must not take that for the end.
        self.awaits_assignment = self.partitions.is_empty();
        let handover = Handover(self.next_id());
        self.tell(Event::Assigned {
            partitions,
            epoch,
            handover,
        });
    }

    /// Starts reading offered partitions. One without a start keeps any seek that it has had.
    pub fn accept(&mut self, handover: Handover, starts: &[(TopicPartition, Option<Start>)]) {
        for (place, start) in starts {
            if let Some(partition) = self.on_offer(handover, place) {
                partition.tenure = Tenure::Owned;
                if let Some(start) = *start {
                    partition.seek(start.into());
                }
            }
        }
        self.application_cue = true;
        self.stir();
    }

    /// Takes in that an offer was dropped. Starting from the group's commits could skip or repeat
    /// records for an application that keeps its offsets elsewhere, so it is told and asked again.
    pub fn decline(
        &mut self,
        handover: Handover,
        mut partitions: Vec<TopicPartition>,
        epoch: i32,
        cause: Failure,
    ) {
        partitions.retain(|place| self.on_offer(handover, place).is_some());
        if partitions.is_empty() {
            return;
        }
        self.events.push_front(Event::Assigned {
            partitions,
            epoch,
            handover,
        });
        self.events.push_front(Event::Error(cause));
        self.application_cue = true;
    }

    /// Drops partitions at once, with nothing committed, and ends any revocation.
    pub fn lose(&mut self, partitions: Vec<TopicPartition>, cause: Failure) {
        self.cancel_revocation();
        if partitions.is_empty() {
            return;
        }
        let lost = counted(partitions.len(), "partition", "partitions");
        tracing::warn!("lost {lost}: {cause}");
        self.meters.add(Quantity::LostPartitions, partitions.len());
        let mut repeats_records = false;
        for place in &partitions {
            if let Some(&slot) = self.slots.get(place) {
                repeats_records |= has_delivered_beyond_commit(&self.partitions[&slot]);
                self.remove(slot, Some(&cause));
            }
        }
        self.lane.on_lost(cause.clone(), repeats_records);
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
        partition.commits.on_seek();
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

    /// `cause` says why, if the partition was lost.
    pub(super) fn remove(&mut self, slot: Slot, cause: Option<&Failure>) {
        if let Some(partition) = self.partitions.remove(&slot) {
            self.slots.remove(&partition.place);
            self.events.withdraw_errors(&partition.place);
            self.lane.on_removed(&partition, cause);
            self.topics.is_stale = true;
            self.application_cue = true;
        }
    }

    /// A partition that was assigned again after `handover` is another offer's.
    fn on_offer(&mut self, handover: Handover, place: &TopicPartition) -> Option<&mut Partition> {
        let slot = self.slots.get(place).filter(|slot| slot.0 < handover.0)?;
        let partition = self.partitions.get_mut(slot)?;
        (partition.tenure == Tenure::Offered).then_some(partition)
    }

    fn add(&mut self, place: TopicPartition, tenure: Tenure, start: Start) {
        if self.slots.contains_key(&place) {
            return;
        }
        let slot = Slot(self.next_id());
        let mut partition = Partition::new(place.clone(), tenure, start.into());
        partition.follow_leader(&self.metadata);
        // The group's leader may know of a new partition minutes before this member's next refresh.
        self.needs_refresh |= partition.leader.broker.is_none();
        self.partitions.insert(slot, partition);
        self.slots.insert(place, slot);
        self.topics.is_stale = true;
        self.application_cue = true;
        self.stir();
    }
}

fn has_delivered_beyond_commit(partition: &Partition) -> bool {
    let delivered = partition.progress().map(Progress::frontier);
    delivered.is_some_and(|delivered| !partition.commits.has_stored(delivered.offset))
}
