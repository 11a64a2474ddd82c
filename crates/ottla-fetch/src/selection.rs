//! Records that have been checked and handed out together.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ottla_memory::Reservation;
use ottla_protocol::TopicPartition;
use ottla_records::Entry;

use crate::Slot;

/// The records of a poll. The entries of each run follow those of the run before.
#[derive(Debug, Default)]
pub struct Selection {
    pub(crate) runs: Vec<Run>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) bytes: usize,
    /// The index's share of the budget, since it can be larger than tiny records themselves.
    pub(crate) charges: Vec<Arc<Reservation>>,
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
    pub fn retain(&mut self, mut keep: impl FnMut(&Claim) -> bool) {
        let mut start = 0;
        self.runs.retain(|run| {
            let is_kept = keep(&run.claim);
            if is_kept {
                start += run.len;
            } else {
                self.bytes -=
                    size_of_records(self.entries.drain(start..start + run.len).as_slice());
            }
            is_kept
        });
    }

    fn sibling(&self, runs: Vec<Run>, entries: Vec<Entry>) -> Self {
        Self {
            bytes: size_of_records(&entries),
            charges: self.charges.clone(),
            runs,
            entries,
        }
    }
}

fn size_of_records(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| entry.extent().len()).sum()
}
