//! What the application is told, in order.

use std::collections::{BTreeSet, VecDeque};

use ottla_protocol::{Failure, Kind, TopicName, TopicPartition};

/// Tells one assignment or revocation from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handover(pub(super) u64);

/// Something other than records for the application's next poll.
#[derive(Debug)]
pub enum Event {
    /// Partitions that wait for [`Fetcher::accept`](super::Fetcher::accept).
    Assigned {
        /// The partitions that are new to this member.
        partitions: Vec<TopicPartition>,
        /// The group's generation, or the member's epoch.
        epoch: i32,
        /// To answer with.
        handover: Handover,
    },
    /// Partitions that wait for [`Fetcher::let_go`](super::Fetcher::let_go).
    Revoking {
        /// The partitions.
        partitions: Vec<TopicPartition>,
        /// To answer with.
        handover: Handover,
    },
    /// Partitions that are gone, and why.
    Lost(Vec<TopicPartition>, Failure),
    /// A position that the application did not choose.
    Reset(Reset),
    /// An error. The consumer goes on.
    Error(Failure),
}

/// A position that the reset policy chose.
#[derive(Debug, Clone)]
pub struct Reset {
    /// The partition.
    pub place: TopicPartition,
    /// The position before, if there was one.
    pub from: Option<i64>,
    /// The position now.
    pub to: i64,
    /// Why.
    pub reason: ResetReason,
}

/// Why a position was reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResetReason {
    /// The group has committed nothing for the partition.
    NothingCommitted,
    /// The position was outside the log.
    OutOfRange,
    /// A new leader lacks records that had been read.
    Truncated,
    /// The topic was deleted and created again.
    TopicRecreated,
}

/// The topic, the partition and the kind: what makes two errors the same.
type Likeness = (Option<TopicName>, Option<i32>, u8);

/// A queue that holds each error once, so that it stays bounded while nobody polls.
#[derive(Debug, Default)]
pub(super) struct Events {
    queue: VecDeque<Event>,
    errors: BTreeSet<Likeness>,
}

impl Events {
    pub(super) fn push(&mut self, event: Event) {
        if let Event::Error(failure) = &event
            && !self.errors.insert(likeness(failure))
        {
            return;
        }
        self.queue.push_back(event);
    }

    pub(super) fn push_front(&mut self, event: Event) {
        self.queue.push_front(event);
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        let event = self.queue.pop_front()?;
        if let Event::Error(failure) = &event {
            self.errors.remove(&likeness(failure));
        }
        Some(event)
    }

    pub(super) fn peek(&self) -> Option<&Event> {
        self.queue.front()
    }

    /// Drops the errors about a position that the application has just moved on from.
    pub(super) fn withdraw_errors(&mut self, place: &TopicPartition) {
        let is_moot = |(topic, partition, _): &Likeness| {
            topic.as_ref() == Some(&place.topic) && *partition == Some(place.partition)
        };
        if self.errors.extract_if(.., is_moot).count() > 0 {
            self.queue.retain(
                |event| !matches!(event, Event::Error(failure) if is_moot(&likeness(failure))),
            );
        }
    }
}

fn likeness(failure: &Failure) -> Likeness {
    let (topic, partition) = (failure.topic().cloned(), failure.partition());
    match failure.kind() {
        kind @ Kind::Unfinished => (None, None, kind as u8),
        kind @ Kind::Authorization => (topic, None, kind as u8),
        kind => (topic, partition, kind as u8),
    }
}
