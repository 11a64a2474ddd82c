//! Handing records out: a chunk is lent, read without the fetcher's lock, and taken back.

use std::ops::ControlFlow;
use std::time::Instant;

use ottla_protocol::Failure;
use ottla_records::Entry;

use super::partition::{Obstacle, Partition};
use super::{Fetcher, Slot};
use crate::chunk::{Chunk, Pass, Stop};
use crate::{Claim, Selection};

/// An index of this many records is admitted while any room is left.
const SMALL_INDEX: usize = 1000;

/// Who asks for records.
#[derive(Debug, Clone, Copy)]
pub enum Want {
    /// A poll of all partitions.
    Poll,
    /// A gather of all partitions, which has this limit on bytes in place of the poll's limits.
    Gather(usize),
    /// A poll of one partition's stream.
    Stream(Slot),
}

/// Why no more records are added to a selection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    /// No more have been fetched.
    Drained,
    /// It has reached its limits, or an error comes next.
    Complete,
    /// There is no room for them, until less than this is lent of the decompressed budget.
    NoRoom(usize),
}

/// A chunk on loan, to be read without the fetcher's lock: decompressing it may take long, and
/// heartbeats must not wait for that.
#[derive(Debug)]
pub struct Reading {
    chunk: Chunk,
    pass: Pass,
    rewinds: u32,
    /// For a stream, the largest buffer that its records may keep alive.
    max_pinned: Option<usize>,
    result: Result<Stop, Failure>,
}

impl Reading {
    /// Checks, decompresses and indexes records into `selection`, as far as the limits allow.
    pub fn read(&mut self, selection: &mut Selection) {
        self.result = self.chunk.read(&mut self.pass, selection);
        if let Some(max_pinned) = self.max_pinned {
            selection.unpin(self.pass.start, max_pinned, self.pass.decompressor.budget());
        }
    }
}

impl Fetcher {
    /// Lends the next chunk to read into `selection`.
    pub fn lend(&mut self, want: Want, selection: &Selection) -> Result<Reading, Halt> {
        let slot = match want {
            Want::Poll | Want::Gather(_) => self.oldest_ready(),
            Want::Stream(slot) => self.ready_or_hungry(slot),
        };
        let slot = slot.filter(|_| !self.is_suspended).ok_or(Halt::Drained)?;
        let room = self.room_to_read(slot, selection)?;
        self.lend_from(slot, want, room, selection)
            .ok_or(Halt::Drained)
    }

    /// Takes a chunk back and leases what was read from it, unless the partition was revoked, paused
    /// or sought meanwhile. Says whether to go on to another chunk.
    pub fn take_back(
        &mut self,
        reading: Reading,
        selection: &mut Selection,
        now: impl FnOnce() -> Instant,
    ) -> ControlFlow<Halt> {
        let Reading { chunk, pass, .. } = reading;
        let feed = self.claimed(&pass.window).and_then(Partition::feed_mut);
        let Some(feed) = feed.filter(|feed| feed.rewinds == reading.rewinds) else {
            selection.truncate(pass.start);
            self.driver_cue = true;
            return ControlFlow::Continue(());
        };
        for run in &selection.runs[pass.start.runs..] {
            let offsets = run.claim.offsets.clone();
            feed.progress.lease(offsets, run.leader_epoch);
        }
        let passed = pass.window.offsets.start..pass.reached;
        feed.progress.pass(passed, pass.leader_epoch);
        feed.expansion = pass.expansion;
        feed.is_borrowed = false;

        let slot = pass.window.slot;
        match reading.result {
            Ok(Stop::ChunkEnd) => self.on_chunk_end(slot, &chunk),
            Ok(_) => self.put_back(slot, chunk),
            Err(failure) => {
                self.partitions.entry(slot).and_modify(Partition::rewind);
                self.on_failure(slot, failure, now());
                return ControlFlow::Break(Halt::Complete);
            }
        }
        match reading.result {
            Ok(Stop::BudgetFull) => ControlFlow::Break(self.lack_room_to_read(0)),
            Ok(Stop::PollFull) => ControlFlow::Break(Halt::Complete),
            _ if pass.is_full(selection) => ControlFlow::Break(Halt::Complete),
            _ => ControlFlow::Continue(()),
        }
    }

    fn oldest_ready(&mut self) -> Option<Slot> {
        while let Some(&slot) = self.ready.front() {
            if self.partitions.get(&slot).is_some_and(Partition::is_ready) {
                return Some(slot);
            }
            self.ready.pop_front();
        }
        None
    }

    /// The batch that is being read does not count against its own records. If it is larger than
    /// the budget, it could otherwise never be finished and freed.
    fn room_to_read(&mut self, slot: Slot, selection: &Selection) -> Result<usize, Halt> {
        let own_batch = self.partitions[&slot].decompressed_size();
        let budget = self.decompressor.budget();
        let used = budget.lent().saturating_sub(own_batch) + selection.uncharged();
        match budget.limit().saturating_sub(used) {
            0 => Err(self.lack_room_to_read(own_batch)),
            room => Ok(room),
        }
    }

    fn lack_room_to_read(&mut self, own_batch: usize) -> Halt {
        self.note_stream_without_room();
        Halt::NoRoom(self.decompressor.budget().limit().saturating_add(own_batch))
    }

    fn lend_from(
        &mut self,
        slot: Slot,
        want: Want,
        room: usize,
        selection: &Selection,
    ) -> Option<Reading> {
        let limits = self.settings.limits;
        let max_pinned = self.stream_share();
        let (max_records, max_bytes) = match want {
            Want::Gather(max_bytes) => (usize::MAX, max_bytes),
            Want::Poll | Want::Stream(_) => (limits.poll_records, limits.poll_bytes),
        };
        // The index of tiny records is several times their size, and it doubles as it grows.
        let indexable = selection.entries.len() + SMALL_INDEX.max(room / (2 * size_of::<Entry>()));

        let partition = self.partitions.get_mut(&slot)?;
        let (place, seeks) = (partition.place.clone(), partition.seeks);
        let feed = partition.feed_mut()?;
        let offsets = feed.progress.window()?;
        let chunk = feed.chunks.pop_front()?;
        feed.is_borrowed = true;
        let pass = Pass {
            place,
            reached: offsets.start,
            window: Claim {
                slot,
                seeks,
                offsets,
            },
            leader_epoch: feed.progress.position().leader_epoch,
            start: selection.mark(),
            max_records: max_records.min(indexable),
            max_bytes: max_bytes.min(max_pinned.unwrap_or(usize::MAX)),
            check_crcs: self.settings.check_crcs,
            decompressor: self.decompressor.clone(),
            expansion: feed.expansion,
        };
        Some(Reading {
            chunk,
            pass,
            rewinds: feed.rewinds,
            max_pinned,
            result: Ok(Stop::PollFull),
        })
    }

    /// Wakes the driver if a fetch was waiting for this chunk to be delivered.
    fn on_chunk_end(&mut self, slot: Slot, chunk: &Chunk) {
        self.ready.pop_front_if(|ready| *ready == slot);
        let partition = &self.partitions[&slot];
        let obstacle = partition.feed().and_then(|feed| feed.obstacle);
        self.driver_cue |= obstacle == Some(Obstacle::Undelivered)
            || (self.is_ahead && chunk.is_last_of_reply())
            || (self.split.is_some() && partition.awaited.is_none());
    }

    fn put_back(&mut self, slot: Slot, chunk: Chunk) {
        let Some(partition) = self.partitions.get_mut(&slot) else {
            return;
        };
        if partition.has_reached_end() {
            // Whatever else is fetched, or on its way, would hold the budget for good.
            partition.rewind();
            self.driver_cue = true;
        } else if let Some(feed) = partition.feed_mut() {
            feed.chunks.push_front(chunk);
        }
    }
}
