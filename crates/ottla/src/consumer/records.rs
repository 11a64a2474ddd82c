//! The records of a poll, on lease to the application.

use std::fmt;
use std::sync::Arc;

use ottla_fetch::{Claim, Run, Selection};
use ottla_records::Entry;

use super::shared::Shared;
use crate::{OwnedRecord, RecordRef};

/// Records that the application holds until it calls [`Records::done`].
///
/// They count against the consumer's memory while they live. Those that are dropped without being
/// done are delivered again, after one [`ErrorKind::Unfinished`](crate::ErrorKind::Unfinished) error.
#[must_use = "records that are dropped without done() are delivered again"]
pub struct Records {
    pub(super) shared: Arc<Shared>,
    pub(super) selection: Selection,
}

/// The records of a [`Records`], each partition's in the order of their offsets.
#[derive(Debug, Clone)]
pub struct RecordIter<'a> {
    /// What is left of the current run.
    entries: std::slice::Iter<'a, Entry>,
    run: Option<&'a Run>,
    bytes: &'a [u8],
    later_runs: std::slice::Iter<'a, Run>,
    later_entries: &'a [Entry],
    shared: &'a Shared,
}

/// The right to mark one record as done, apart from its bytes. Dropping it delivers the record again.
#[derive(Debug)]
#[must_use = "a record whose receipt is dropped without done() is delivered again"]
pub struct Receipt {
    shared: Arc<Shared>,
    claim: Option<Claim>,
}

impl Records {
    pub(super) fn new(shared: &Arc<Shared>, selection: Selection) -> Self {
        let shared = shared.clone();
        Self { shared, selection }
    }

    /// How many records there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.selection.entries().len()
    }

    /// Whether there are none. A poll never gives that, but `gather` and a split can.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the records' keys, values and headers, as they are encoded.
    pub fn bytes(&self) -> usize {
        self.selection.bytes()
    }

    /// The records.
    #[inline]
    pub fn iter(&self) -> RecordIter<'_> {
        RecordIter {
            entries: [].iter(),
            run: None,
            bytes: &[],
            later_runs: self.selection.runs().iter(),
            later_entries: self.selection.entries(),
            shared: &self.shared,
        }
    }

    /// Marks all of the records as processed, so that they may be committed. If their partition has
    /// been lost or sought since, this does nothing.
    pub fn done(mut self) {
        let selection = std::mem::take(&mut self.selection);
        let mut state = self.shared.lock();
        for run in selection.runs() {
            state.fetcher.finish(&run.claim);
        }
    }

    /// Keeps the first `len` records, and gives the rest as a lease of their own.
    pub fn split_off(&mut self, len: usize) -> Self {
        Self::new(&self.shared, self.selection.split_off(len))
    }

    /// Gives each partition's records as a lease of their own.
    pub fn by_partition(mut self) -> Vec<Self> {
        let parts = std::mem::take(&mut self.selection).by_partition();
        let lease = |part| Self::new(&self.shared, part);
        parts.into_iter().map(lease).collect()
    }

    /// Copies each record out with its own receipt, to be processed anywhere and in any order. The
    /// copies no longer count against the consumer's memory.
    pub fn into_owned(mut self) -> Vec<(OwnedRecord, Receipt)> {
        let detach = |record: RecordRef<'_>| {
            let receipt = Receipt {
                shared: self.shared.clone(),
                claim: Some(record.claim()),
            };
            (record.to_owned(), receipt)
        };
        let owned = self.iter().map(detach).collect();
        self.selection = Selection::default();
        owned
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if !self.is_empty() {
            let mut state = self.shared.lock();
            for run in self.selection.runs() {
                state.fetcher.abandon(&run.claim);
            }
        }
    }
}

impl Receipt {
    /// Marks the record as processed.
    pub fn done(mut self) {
        if let Some(claim) = self.claim.take() {
            self.shared.lock().fetcher.finish(&claim);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(claim) = &self.claim {
            self.shared.lock().fetcher.abandon(claim);
        }
    }
}

impl<'a> IntoIterator for &'a Records {
    type Item = RecordRef<'a>;
    type IntoIter = RecordIter<'a>;

    #[inline]
    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = RecordRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<RecordRef<'a>> {
        if self.entries.as_slice().is_empty() {
            let run = self.later_runs.next()?;
            self.entries = self.later_entries.split_off(..run.len)?.iter();
            (self.run, self.bytes) = (Some(run), &run.bytes);
        }
        Some(RecordRef {
            entry: self.entries.next()?,
            later: self.entries.as_slice(),
            bytes: self.bytes,
            run: self.run?,
            shared: self.shared,
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.entries.len() + self.later_entries.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for RecordIter<'_> {}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Records({} from {:?})", self.len(), self.iter().next())
    }
}
