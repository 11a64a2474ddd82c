//! Partitions that are read through streams of their own, of which a slow one must hold up no other.
//!
//! A stream's records never keep more than its share of memory alive, and what a stream has fetched
//! or decompressed ahead is taken back when another has waited for room.

use std::time::{Duration, Instant};

use ottla_memory::Budget;
use ottla_protocol::TopicPartition;

use super::partition::{Partition, Tenure};
use super::{Fetcher, Slot};

/// How long a stream waits for room before it is taken from the others. They must fetch or
/// decompress those batches again, so taking it at once would let none of them get anywhere.
const TURN: Duration = Duration::from_millis(250);
/// How long after its last records a stream is still expected to ask for more at any moment.
const BUSY_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Split {
    /// The streams that were waiting, and now have records.
    fed: Vec<Slot>,
    /// Whether a stream has been refused room to decompress.
    lacks_room_to_read: bool,
    pub(super) turn_ends_at: Option<Instant>,
}

/// How much a partition's stream wants records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Appetite {
    /// It has none, and is waiting.
    Hungry,
    /// It was given some at this time.
    Fed(Instant),
    /// What it was given was taken back unread. Nothing is fetched until it asks.
    Stalled,
}

impl Appetite {
    /// Whether to fetch for a stream that has this many chunks left.
    pub(super) fn wants_fetch(self, chunks: usize, may_prefetch: bool) -> bool {
        match self {
            Self::Hungry => true,
            Self::Fed(_) => may_prefetch && chunks <= 1,
            Self::Stalled => false,
        }
    }

    pub(super) fn is_busy(self, now: Instant) -> bool {
        matches!(self, Self::Fed(at) if now < at + BUSY_FOR)
    }
}

impl Fetcher {
    /// Makes each partition readable by itself. Gives what the streams' allowances must share.
    pub fn split(&mut self) -> Budget {
        self.split = Some(Split::default());
        self.ready.clear();
        self.partitions.values_mut().for_each(Partition::rewind);
        self.stir();
        Budget::new(self.smaller_budget())
    }

    /// The first partition that is being read and was assigned after `slot`.
    pub fn slot_after(&self, slot: Option<Slot>) -> Option<(Slot, TopicPartition)> {
        let first = Slot(slot.map_or(0, |slot| slot.0 + 1));
        let mut later = self.partitions.range(first..);
        let (slot, partition) = later.find(|(_, partition)| partition.tenure == Tenure::Owned)?;
        Some((*slot, partition.place.clone()))
    }

    /// Whether a partition will deliver nothing more, because it was revoked or lost.
    pub fn has_ended(&self, slot: Slot) -> bool {
        let tenure = self.partitions.get(&slot).map(|partition| partition.tenure);
        self.fatal.is_some() || tenure != Some(Tenure::Owned)
    }

    /// Whether a partition is still this consumer's, if only until its revocation has ended.
    pub fn holds(&self, slot: Slot) -> bool {
        self.partitions.contains_key(&slot)
    }

    /// The streams that have been given records since this was last asked. The application's cue
    /// leaves these out: waking thousands of streams for each reply would be quadratic.
    pub fn take_stream_cues(&mut self) -> Vec<Slot> {
        let split = self.split.as_mut();
        split.map_or_else(Vec::new, |split| std::mem::take(&mut split.fed))
    }

    /// The bytes that one stream fetches or polls at a time, if there are streams. Its records may
    /// keep a few times that alive.
    pub(super) fn stream_share(&self) -> Option<usize> {
        self.split.as_ref()?;
        Some(self.smaller_budget() / (4 * self.partitions.len().max(1)))
    }

    /// The other half of the budget is kept for streams that are waiting.
    pub(super) fn may_prefetch_for_streams(&self) -> bool {
        self.fetched.lent() < self.fetched.limit() / 2
    }

    /// Gives `slot` if it has a chunk to read, and otherwise has one fetched.
    pub(super) fn ready_or_hungry(&mut self, slot: Slot) -> Option<Slot> {
        let partition = self.partitions.get_mut(&slot)?;
        if partition.is_ready() {
            return Some(slot);
        }
        let was = std::mem::replace(&mut partition.appetite, Appetite::Hungry);
        if was != Appetite::Hungry && partition.awaited.is_none() {
            partition.is_eager = true;
            self.driver_cue = true;
        }
        None
    }

    /// Lets whoever reads a partition know that it has a new chunk.
    pub(super) fn announce_chunk(&mut self, slot: Slot, now: Instant) {
        let (Some(split), Some(partition)) = (&mut self.split, self.partitions.get_mut(&slot))
        else {
            self.ready.push_back(slot);
            self.application_cue = true;
            return;
        };
        partition.appetite = Appetite::Fed(now);
        split.fed.push(slot);
    }

    pub(super) fn note_stream_without_room(&mut self) {
        if let Some(split) = &mut self.split {
            self.driver_cue |= !std::mem::replace(&mut split.lacks_room_to_read, true);
        }
    }

    /// Takes memory back from the streams that have had it while another waited for a whole turn.
    pub(super) fn take_turns(&mut self, now: Instant) {
        let lacks_room_to_fetch = self.lacks_room && !self.may_prefetch_for_streams();
        let Some(split) = &mut self.split else {
            return;
        };
        if split.turn_ends_at.take_if(|at| *at <= now).is_some() {
            let decompressed = self.decompressor.budget();
            if split.lacks_room_to_read && decompressed.room() == 0 {
                self.partitions.values_mut().for_each(close_batch);
            }
            split.lacks_room_to_read &= decompressed.room() == 0;
            if lacks_room_to_fetch {
                self.partitions.values_mut().for_each(drop_chunks);
            }
        }
        if split.lacks_room_to_read || lacks_room_to_fetch {
            split.turn_ends_at.get_or_insert(now + TURN);
        } else {
            split.turn_ends_at = None;
        }
    }

    fn smaller_budget(&self) -> usize {
        self.fetched.limit().min(self.decompressor.budget().limit())
    }
}

fn close_batch(partition: &mut Partition) {
    let feed = partition.feed_mut();
    if let Some(chunk) = feed.and_then(|feed| feed.chunks.front_mut()) {
        chunk.close_batch();
    }
}

fn drop_chunks(partition: &mut Partition) {
    if partition.is_ready() {
        partition.rewind();
        partition.appetite = Appetite::Stalled;
    }
}
