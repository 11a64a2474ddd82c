//! Rebalances and resets, as the application sees them.

use std::ops::Deref;
use std::sync::Arc;

use ottla_fetch::Handover;
use ottla_protocol::{Failure, Kind, TopicPartition};

use super::checks::check_start;
use super::shared::Shared;
use crate::{Error, Partition, Records, Result, Start};

/// What [`Consumer::next_event`](crate::Consumer::next_event) gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Records, as a poll gives them.
    Records(Records),
    /// The group has given this member partitions.
    Assigned(Assigned),
    /// The group wants partitions back.
    Revoking(Revoking),
    /// Partitions are gone, and may already have another owner.
    Lost(Lost),
    /// A position was chosen by `auto.offset.reset`.
    Reset(Reset),
}

/// Partitions that are not read until [`Assigned::accept`] is called.
///
/// Dropping this instead makes the next poll fail and then offer them again. They never start from
/// the group's offsets by accident, since the application may keep its own elsewhere.
#[derive(Debug)]
#[must_use = "the partitions are not read until accept() is called"]
pub struct Assigned {
    shared: Arc<Shared>,
    /// In order of their partitions. Empty once accepted.
    starts: Vec<(TopicPartition, Option<ottla_fetch::Start>)>,
    /// Why one of the starts cannot be used.
    refusal: Option<Failure>,
    epoch: i32,
    handover: Handover,
}

/// Partitions that deliver no more records, and are about to go to another member.
///
/// Once this is dropped and all their records are done or dropped, what is done is committed and
/// they are let go. If that takes longer than `max.poll.interval.ms`, they are [`Lost`].
#[derive(Debug)]
pub struct Revoking {
    shared: Arc<Shared>,
    partitions: Vec<Partition>,
    handover: Handover,
}

/// Partitions that were taken without a commit. It dereferences to their list.
///
/// Their records that were not committed go to the next owner, and marking them done does nothing.
#[derive(Debug, Clone)]
pub struct Lost {
    partitions: Vec<Partition>,
    cause: Error,
}

/// A position that the application did not choose.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reset {
    /// The partition.
    pub partition: Partition,
    /// The position before, if there was one.
    pub from: Option<i64>,
    /// The position now.
    pub to: i64,
    /// Why.
    pub reason: ResetReason,
}

/// Why a position was reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResetReason {
    /// The group has committed nothing for the partition.
    NothingCommitted,
    /// The position was outside the log, usually because retention had passed it.
    OutOfRange,
    /// A new leader lacks records that had been read.
    Truncated,
    /// The topic was deleted and created again. The new one is read from its start.
    TopicRecreated,
}

impl Event {
    pub(super) fn new(shared: &Arc<Shared>, event: ottla_fetch::Event) -> Result<Self> {
        let shared = shared.clone();
        Ok(match event {
            ottla_fetch::Event::Error(failure) => return Err(Error::new(failure)),
            ottla_fetch::Event::Assigned {
                partitions,
                epoch,
                handover,
            } => {
                let starts = partitions.into_iter().map(|place| (place, None));
                Self::Assigned(Assigned {
                    shared,
                    starts: starts.collect(),
                    refusal: None,
                    epoch,
                    handover,
                })
            }
            ottla_fetch::Event::Revoking {
                partitions,
                handover,
            } => Self::Revoking(Revoking {
                shared,
                partitions: Partition::list(partitions),
                handover,
            }),
            ottla_fetch::Event::Lost(partitions, cause) => Self::Lost(Lost {
                partitions: Partition::list(partitions),
                cause: Error::new(cause),
            }),
            ottla_fetch::Event::Reset(reset) => Self::Reset(Reset {
                partition: Partition(reset.place),
                from: reset.from,
                to: reset.to,
                reason: match reset.reason {
                    ottla_fetch::ResetReason::NothingCommitted => ResetReason::NothingCommitted,
                    ottla_fetch::ResetReason::OutOfRange => ResetReason::OutOfRange,
                    ottla_fetch::ResetReason::Truncated => ResetReason::Truncated,
                    ottla_fetch::ResetReason::TopicRecreated => ResetReason::TopicRecreated,
                },
            }),
        })
    }

    /// Does what a plain poll does with an event that is not records.
    pub(super) fn accept(self) {
        if let Self::Assigned(assigned) = self {
            assigned.accept();
        }
    }
}

impl Assigned {
    /// The partitions that are new to this member. There may be none.
    pub fn partitions(&self) -> Vec<Partition> {
        self.starts
            .iter()
            .map(|(place, _)| Partition(place.clone()))
            .collect()
    }

    /// The group's generation, or under `group.protocol=consumer` the member's epoch. A partition's
    /// next owner has a higher one, so an outside store can fence this member with it.
    ///
    /// Two cases break that: a static member that restarts may keep its epoch, and a group that is
    /// deleted or expires counts from the start again.
    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    /// Reads a partition from `start`, instead of from the group's committed offset. After a
    /// negative offset, `accept` counts as a drop, and the next poll's error says so.
    ///
    /// # Panics
    ///
    /// If the partition is not one of [`Assigned::partitions`].
    pub fn start_at(&mut self, partition: &Partition, start: Start) {
        let found = self
            .starts
            .binary_search_by(|(place, _)| place.cmp(&partition.0));
        let Ok(index) = found else {
            panic!("{partition} is not among the partitions that were assigned");
        };
        match check_start(start) {
            Ok(start) => self.starts[index].1 = Some(start),
            Err(error) => {
                let failure = error.failure().clone().in_partition(&partition.0);
                self.refusal = Some(failure.in_context(format!("{partition} cannot start")));
            }
        }
    }

    /// Starts reading the partitions.
    pub fn accept(mut self) {
        if self.refusal.is_none() {
            let starts = std::mem::take(&mut self.starts);
            self.shared.lock().fetcher.accept(self.handover, &starts);
        }
    }
}

impl Drop for Assigned {
    fn drop(&mut self) {
        if self.starts.is_empty() {
            return;
        }
        let message = "an Assigned event was dropped without accept(), so its partitions are not \
                       read; it will be offered again";
        let dropped = || Failure::new(Kind::InvalidState, message);
        let cause = self.refusal.take().unwrap_or_else(dropped);
        let partitions = self.starts.drain(..).map(|(place, _)| place).collect();
        let fetcher = &mut self.shared.lock().fetcher;
        fetcher.decline(self.handover, partitions, self.epoch, cause);
    }
}

impl Revoking {
    /// The partitions.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }
}

impl Drop for Revoking {
    fn drop(&mut self) {
        self.shared.lock().fetcher.let_go(self.handover);
    }
}

impl Lost {
    /// The partitions.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Why they were lost.
    pub fn cause(&self) -> &Error {
        &self.cause
    }
}

impl Deref for Lost {
    type Target = [Partition];

    fn deref(&self) -> &[Partition] {
        &self.partitions
    }
}

impl<'a> IntoIterator for &'a Lost {
    type Item = &'a Partition;
    type IntoIter = std::slice::Iter<'a, Partition>;

    fn into_iter(self) -> Self::IntoIter {
        self.partitions.iter()
    }
}
