//! A partition's log.

mod batch;
mod cleaning;
mod producers;

use std::collections::BTreeMap;

pub(crate) use self::batch::Batch;
use self::producers::Producers;
use crate::StoredRecord;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    pub(crate) fn from_wire(level: i8) -> Self {
        if level == 1 {
            Self::ReadCommitted
        } else {
            Self::ReadUncommitted
        }
    }
}

#[derive(Debug)]
pub(crate) struct Log {
    pub(crate) producers: Producers,
    batches: Vec<Batch>,
    start: i64,
    end: i64,
    leader_epoch: i32,
    /// The offset at which each leader epoch starts.
    epoch_starts: BTreeMap<i32, i64>,
}

/// Bytes for a fetch, and the offset at which the last batch among them ends.
#[derive(Debug, Default)]
pub(crate) struct Slice {
    pub(crate) bytes: Vec<u8>,
    pub(crate) end_offset: i64,
}

impl Log {
    pub(crate) fn new() -> Self {
        Self {
            producers: Producers::default(),
            batches: Vec::new(),
            start: 0,
            end: 0,
            leader_epoch: 0,
            epoch_starts: BTreeMap::from([(0, 0)]),
        }
    }

    pub(crate) fn start(&self) -> i64 {
        self.start
    }

    pub(crate) fn end(&self) -> i64 {
        self.end
    }

    /// Where the log ends for a reader: under `read_committed`, at the first open transaction.
    pub(crate) fn visible_end(&self, isolation: Isolation) -> i64 {
        match (isolation, self.producers.first_open_offset()) {
            (Isolation::ReadCommitted, Some(offset)) => offset.max(self.start),
            _ => self.end,
        }
    }

    pub(crate) fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Returns the batch's base offset.
    pub(crate) fn append(&mut self, mut batch: Batch) -> i64 {
        let base_offset = self.end;
        batch.place(base_offset, self.leader_epoch);
        self.end = batch.header.end_offset();
        self.producers.record(&batch);
        self.batches.push(batch);
        base_offset
    }

    /// Reads at most `limit` bytes, which may end partway through a batch. A first batch that is
    /// larger comes whole if `whole_first`, so that no consumer sticks on it, or not at all.
    pub(crate) fn read(
        &self,
        offset: i64,
        isolation: Isolation,
        limit: usize,
        whole_first: bool,
    ) -> Slice {
        let mut slice = Slice::default();
        for batch in self.visible_from(offset, isolation) {
            let room = limit.saturating_sub(slice.bytes.len());
            let fits = batch.bytes().len() <= room;
            let taken = match (fits, slice.bytes.is_empty()) {
                (false, true) if !whole_first => break,
                (false, false) => &batch.bytes()[..room],
                _ => batch.bytes(),
            };
            slice.bytes.extend_from_slice(taken);
            slice.end_offset = batch.header.end_offset();
            if !fits {
                break;
            }
        }
        slice
    }

    /// What a consumer at this isolation level is given.
    pub(crate) fn records(&self, partition: i32, isolation: Isolation) -> Vec<StoredRecord> {
        let records = self
            .data(isolation)
            .flat_map(|batch| batch.records(partition));
        records
            .filter(|record| record.offset >= self.start)
            .collect()
    }

    /// The offset and time of the first record that is no older than `timestamp`.
    pub(crate) fn first_at(&self, timestamp: i64, isolation: Isolation) -> Option<(i64, i64)> {
        self.visible_from(self.start, isolation)
            .filter(|batch| batch.header.max_timestamp >= timestamp)
            .filter_map(Batch::contents)
            .flat_map(|contents| contents.records)
            .map(|(entry, _)| (entry.offset, entry.timestamp))
            .find(|&(offset, time)| offset >= self.start && time >= timestamp)
    }

    pub(crate) fn max_timestamp(&self) -> Option<i64> {
        self.batches
            .iter()
            .map(|batch| batch.header.max_timestamp)
            .max()
    }

    pub(crate) fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub(crate) fn start_leader_epoch(&mut self) {
        self.leader_epoch += 1;
        self.epoch_starts.retain(|_, start| *start < self.end);
        self.epoch_starts.insert(self.leader_epoch, self.end);
    }

    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        let mut epochs = self.epoch_starts.iter();
        epochs
            .rfind(|(_, start)| **start <= offset)
            .map_or(-1, |(epoch, _)| *epoch)
    }

    /// The newest epoch that is no newer than `epoch`, and the offset at which it ends (KIP-320).
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        if epoch == self.leader_epoch {
            return Some((epoch, self.end));
        }
        if !(0..self.leader_epoch).contains(&epoch) {
            return None;
        }
        let (_, next_start) = self.epoch_starts.range(epoch + 1..).next()?;
        let known = self
            .epoch_starts
            .range(..=epoch)
            .next_back()
            .map_or(epoch, |(known, _)| *known);
        Some((known, self.start.max(*next_start)))
    }

    fn visible_from(&self, offset: i64, isolation: Isolation) -> impl Iterator<Item = &Batch> {
        let end = self.visible_end(isolation);
        let from = self.batches[self.index_of(offset)..].iter();
        from.take_while(move |batch| batch.header.base_offset < end)
    }

    fn data(&self, isolation: Isolation) -> impl Iterator<Item = &Batch> {
        self.visible_from(self.start, isolation)
            .filter(move |batch| {
                let is_hidden = isolation == Isolation::ReadCommitted
                    && self.producers.is_aborted(&batch.header);
                !batch.header.control && !is_hidden
            })
    }

    /// The index of the batch that holds `offset`, or of the next one after a gap.
    fn index_of(&self, offset: i64) -> usize {
        self.batches
            .partition_point(|batch| batch.header.end_offset() <= offset)
    }
}
