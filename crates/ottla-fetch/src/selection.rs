//! Records that have been checked and handed out together.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ottla_memory::{Budget, Reservation};
use ottla_protocol::TopicPartition;
use ottla_records::Entry;

use crate::Slot;
use crate::decompressor::copy_into;

/// The records of a poll. The entries of each run follow those of the run before.
#[derive(Debug, Default)]
pub struct Selection {
    pub(crate) runs: Vec<Run>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) bytes: usize,
    /// The index's share of the budget, since it can be larger than tiny records themselves.
    index: Option<Arc<Reservation>>,
    charged: usize,
    /// Its share of a partition stream's [`Allowance`](crate::Allowance).
    pub(crate) allowance: Option<Arc<[Reservation; 2]>>,
}

/// How much a selection held at some moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) runs: usize,
    entries: usize,
    bytes: usize,
}

/// Records that follow each other in one partition and in one buffer.
#[derive(Debug, Clone)]
pub struct Run {
    /// Their partition.
    pub place: TopicPartition,
    /// The buffer that their entries point into.
    pub bytes: Bytes,
    /// Their right to be marked done.
    pub claim: Claim,
    /// How many they are. Never 0.
    pub len: usize,
    /// The epoch of the leader that appended them.
    pub leader_epoch: i32,
    /// Whether the broker set their times.
    pub log_append_time: bool,
}

/// Offsets that were handed out in one period of ownership, since the last seek. After either ends,
/// finishing the claim does nothing: it could only overwrite someone else's progress.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub(crate) slot: Slot,
    pub(crate) seeks: u32,
    pub(crate) offsets: Range<i64>,
}

impl Claim {
    /// The part of the claim for one record, which reaches to the next record of its run.
    #[inline]
    pub fn narrowed(&self, offset: i64, next: Option<&Entry>) -> Self {
        let offsets = offset..next.map_or(self.offsets.end, |next| next.offset);
        Self { offsets, ..*self }
    }
}

impl Selection {
    /// The runs, in order.
    #[inline]
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The entries of all runs.
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The size of the records' keys, values and headers.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Charges the index to the budget, once records have been added.
    pub fn charge(&mut self, decompressed: &Budget) {
        if self.uncharged() > 0 {
            self.charged = self.index_size();
            self.index = Some(Arc::new(decompressed.reserve(self.charged)));
        }
    }

    /// Keeps the first `len` records, and gives the rest.
    pub fn split_off(&mut self, len: usize) -> Self {
        let entries = self.entries.split_off(len.min(self.entries.len()));
        let mut runs = Vec::new();
        let mut moved = 0;
        while moved < entries.len()
            && let Some(last) = self.runs.last_mut()
        {
            let wanted = entries.len() - moved;
            if last.len <= wanted {
                moved += last.len;
                runs.extend(self.runs.pop());
            } else {
                let mut tail = Run {
                    len: wanted,
                    ..last.clone()
                };
                tail.claim.offsets.start = entries[0].offset;
                last.claim.offsets.end = entries[0].offset;
                last.len -= wanted;
                moved += wanted;
                runs.push(tail);
            }
        }
        runs.reverse();
        let rest = self.sibling(runs, entries);
        self.bytes -= rest.bytes;
        rest
    }

    /// One selection for each partition, in the order of their first records.
    pub fn by_partition(mut self) -> Vec<Self> {
        let mut parts: Vec<Self> = Vec::new();
        let mut part_of = BTreeMap::new();
        let mut entries = &self.entries[..];
        for run in std::mem::take(&mut self.runs) {
            let index = *part_of.entry(run.claim.slot).or_insert(parts.len());
            if index == parts.len() {
                parts.push(self.sibling(Vec::new(), Vec::new()));
            }
            let own = entries.split_off(..run.len).unwrap_or_default();
            parts[index].entries.extend_from_slice(own);
            parts[index].bytes += size_of_records(own);
            parts[index].runs.push(run);
        }
        parts
    }

    /// Drops the runs whose claims are not to be kept.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Claim) -> bool) {
        let (mut read, mut written) = (0, 0);
        self.runs.retain(|run| {
            let own = read..read + run.len;
            read = own.end;
            if !keep(&run.claim) {
                self.bytes -= size_of_records(&self.entries[own]);
                return false;
            }
            if written < own.start {
                self.entries.copy_within(own, written);
            }
            written += run.len;
            true
        });
        self.entries.truncate(written);
    }

    /// Copies the records after `mark` out of any buffer that is larger than `max_pinned`, and
    /// mostly holds others.
    pub(crate) fn unpin(&mut self, mark: Mark, max_pinned: usize, budget: &Budget) {
        let mut rest = &mut self.entries[mark.entries..];
        for run in &mut self.runs[mark.runs..] {
            let entries = rest.split_off_mut(..run.len).unwrap_or_default();
            let span = entries[0].extent().start..entries[run.len - 1].extent().end;
            if run.bytes.len() > max_pinned.max(2 * span.len()) {
                for entry in entries {
                    *entry = entry.rebased(span.start);
                }
                run.bytes = copy_into(budget, &run.bytes[span]).freeze();
            }
        }
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark {
            runs: self.runs.len(),
            entries: self.entries.len(),
            bytes: self.bytes,
        }
    }

    /// Drops what was added after `mark`.
    pub(crate) fn truncate(&mut self, mark: Mark) {
        self.runs.truncate(mark.runs);
        self.entries.truncate(mark.entries);
        self.bytes = mark.bytes;
    }

    pub(crate) fn index_size(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.runs.capacity() * size_of::<Run>()
    }

    /// How much the index has grown since it was last charged.
    pub(crate) fn uncharged(&self) -> usize {
        self.index_size().saturating_sub(self.charged)
    }

    fn sibling(&self, runs: Vec<Run>, entries: Vec<Entry>) -> Self {
        Self {
            bytes: size_of_records(&entries),
            index: self.index.clone(),
            charged: self.charged,
            allowance: self.allowance.clone(),
            runs,
            entries,
        }
    }
}

fn size_of_records(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| entry.extent().len()).sum()
}
