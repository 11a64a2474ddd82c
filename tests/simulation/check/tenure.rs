//! A model of one consumer's hold on one partition, from an assignment or a seek to the next.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use ottla_tests::Result;

use crate::history::Handed;

/// The offsets that are, or are going to be, in a partition's log. One that has been removed may
/// still be delivered, if it had been fetched, but need not be.
pub(super) type Kept = BTreeSet<i64>;

#[derive(Default)]
pub(super) struct Tenure {
    /// Unless the application chose it, the first delivery shows it.
    start: Option<i64>,
    /// With the poll that delivered each.
    held: BTreeMap<i64, u32>,
    done: BTreeSet<i64>,
    /// Dropped and not delivered again, with whether an error has told of that.
    dropped: BTreeMap<i64, bool>,
    pub(super) is_paused: bool,
    pub(super) is_revoked: bool,
}

impl Tenure {
    /// The record must be the very next that is due.
    pub(super) fn deliver(&mut self, record: &Handed, kept: &Kept) -> Result<()> {
        let (offset, start) = (record.offset, *self.start.get_or_insert(record.offset));
        ensure!(!self.is_paused, "the partition is paused");
        ensure!(!self.is_revoked, "the partition is revoked");
        ensure!(offset >= start, "promise 4: the position was {start}");
        let is_told = self.dropped.remove(&offset).unwrap_or(true);
        ensure!(is_told, "promise 3: it has overtaken its error");
        let mut earlier = kept.range(start..offset);
        let skipped = earlier.find(|it| !self.held.contains_key(it) && !self.done.contains(it));
        ensure!(skipped.is_none(), "promise 4: it skips {skipped:?}");
        let is_new =
            !self.done.contains(&offset) && self.held.insert(offset, record.poll).is_none();
        ensure!(is_new, "promise 4: it has come twice");
        Ok(())
    }

    pub(super) fn finish(&mut self, record: &Handed) {
        if self.release(record) {
            self.done.insert(record.offset);
        }
    }

    pub(super) fn abandon(&mut self, record: &Handed) {
        if self.release(record) {
            self.dropped.insert(record.offset, false);
        }
    }

    pub(super) fn hear_of_drops(&mut self) {
        self.dropped
            .values_mut()
            .for_each(|is_told| *is_told = true);
    }

    pub(super) fn seek(&mut self, offset: i64) {
        *self = Self {
            start: Some(offset),
            is_paused: self.is_paused,
            ..Self::default()
        };
    }

    /// The offset after the unbroken prefix of done records, if there is any.
    pub(super) fn end_of_done(&self, kept: &Kept) -> Option<i64> {
        let mut due = kept
            .range(self.start?..)
            .filter(|offset| !self.done.contains(offset));
        let gaps = [
            due.next(),
            self.held.keys().next(),
            self.dropped.keys().next(),
        ];
        let first_gap = gaps.into_iter().flatten().min().unwrap_or(&i64::MAX);
        self.done
            .range(..first_gap)
            .next_back()
            .map(|last| last + 1)
    }

    /// A delivery from before this tenure does not count.
    fn release(&mut self, record: &Handed) -> bool {
        let is_held = self.held.get(&record.offset) == Some(&record.poll);
        is_held && self.held.remove(&record.offset).is_some()
    }
}
