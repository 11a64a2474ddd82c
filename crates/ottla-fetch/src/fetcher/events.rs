//! What the application is told, in order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ottla_protocol::{Failure, Kind, TopicName, TopicPartition};

use super::Fetcher;

/// Tells one assignment or revocation from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handover(pub(super) u64);

/// Something other than records for the application's next poll.
#[derive(Debug)]
pub enum Event {
    /// Partitions that wait for [`Fetcher::accept`].
    Assigned {
        /// The partitions that are new to this member.
        partitions: Vec<TopicPartition>,
        /// The group's generation, or the member's epoch.
        epoch: i32,
        /// To answer with.
        handover: Handover,
    },
    /// Partitions that wait for [`Fetcher::let_go`].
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
    /// By their ranks in the queue, so that one can be withdrawn without a search.
    queue: BTreeMap<i64, Event>,
    errors: BTreeMap<Likeness, i64>,
}

impl Fetcher {
    /// Gives the application an error on its next poll.
    pub fn report(&mut self, failure: Failure) {
        self.tell(Event::Error(failure));
    }

    /// The next event, or the error that has stopped the consumer. Events come before any records.
    pub fn next_event(&mut self) -> Option<Event> {
        let Some(event) = self.events.pop() else {
            return self.fatal.clone().map(Event::Error);
        };
        if let Event::Lost(..) = event {
            self.lane.on_loss_told();
        }
        Some(event)
    }

    /// Whether an event is waiting.
    pub fn has_event(&self) -> bool {
        self.events.peek().is_some() || self.fatal.is_some()
    }

    /// Whether the next event is one before which collected records must be handed over.
    pub fn has_urgent_event(&self) -> bool {
        match self.events.peek() {
            Some(Event::Assigned { .. } | Event::Reset(_)) => false,
            _ => self.has_event(),
        }
    }

    pub(super) fn tell(&mut self, event: Event) {
        self.events.push(event);
        self.application_cue = true;
    }
}

impl Events {
    fn push(&mut self, event: Event) {
        let last = self.queue.keys().next_back();
        self.insert(last.map_or(0, |rank| rank + 1), event);
    }

    pub(super) fn push_front(&mut self, event: Event) {
        let first = self.queue.keys().next();
        self.insert(first.map_or(0, |rank| rank - 1), event);
    }

    fn pop(&mut self) -> Option<Event> {
        let (_, event) = self.queue.pop_first()?;
        if let Event::Error(failure) = &event {
            self.errors.remove(&likeness(failure));
        }
        Some(event)
    }

    fn peek(&self) -> Option<&Event> {
        self.queue.first_key_value().map(|(_, event)| event)
    }

    /// Drops the errors about a position that the application has just moved on from.
    pub(super) fn withdraw_errors(&mut self, place: &TopicPartition) {
        let of_kind = |kind| (Some(place.topic.clone()), Some(place.partition), kind);
        let any_kind = of_kind(u8::MIN)..=of_kind(u8::MAX);
        for (_, rank) in self.errors.extract_if(any_kind, |_, _| true) {
            self.queue.remove(&rank);
        }
    }

    fn insert(&mut self, rank: i64, event: Event) {
        if let Event::Error(failure) = &event {
            match self.errors.entry(likeness(failure)) {
                Entry::Occupied(_) => return,
                Entry::Vacant(vacant) => vacant.insert(rank),
            };
        }
        self.queue.insert(rank, event);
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
