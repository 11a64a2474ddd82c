//! What the members of a group have been given and have processed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use ottla::Error;
use ottla_tests::Result;

use super::{PARTITIONS, eventually};

#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
pub(crate) struct Entries {
    workers: usize,
    /// The worker that was given each partition under the highest epoch, and that epoch.
    owners: BTreeMap<i32, (usize, i32)>,
    processed: BTreeMap<i32, BTreeSet<i64>>,
    pub(crate) repeats: Vec<(i32, i64)>,
    /// Each time that two workers had one partition.
    pub(crate) overlaps: Vec<String>,
    pub(crate) revocations: usize,
    pub(crate) losses: Vec<Error>,
    pub(crate) errors: Vec<Error>,
}

impl Ledger {
    pub(crate) fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap()
    }

    /// Waits until the first `count` records of every partition are processed.
    pub(crate) async fn wait_for_all(&self, count: i64) -> Result<()> {
        let is_complete = || Ok(self.entries().has_all(count));
        eventually("no record is missing", is_complete).await
    }

    /// Waits until every partition has moved on from where it is now.
    pub(crate) async fn wait_for_progress(&self) -> Result<()> {
        let furthest = self.entries().prefixes().max().unwrap_or(0);
        self.wait_for_all(furthest + 10).await
    }

    #[track_caller]
    pub(crate) fn assert_flawless(&self) {
        let entries = self.entries();
        assert_eq!(entries.repeats, []);
        assert!(entries.overlaps.is_empty(), "{:?}", entries.overlaps);
        assert!(entries.losses.is_empty(), "{:?}", entries.losses);
        assert!(entries.errors.is_empty(), "{:?}", entries.errors);
    }
}

impl Entries {
    pub(crate) fn enrol(&mut self) -> usize {
        self.workers += 1;
        self.workers
    }

    pub(crate) fn on_assigned(&mut self, worker: usize, partition: i32, epoch: i32) {
        let owner = self.owners.entry(partition).or_insert((worker, epoch));
        if epoch > owner.1 {
            *owner = (worker, epoch);
        } else if epoch == owner.1 && worker != owner.0 {
            let overlap = format!("two workers were given partition {partition} in epoch {epoch}");
            self.overlaps.push(overlap);
        }
    }

    pub(crate) fn on_delivered(&mut self, worker: usize, partition: i32) {
        let owner = self.owners.get(&partition);
        if owner.is_none_or(|(owner, _)| *owner != worker) {
            let overlap = format!("worker {worker} read partition {partition}, of {owner:?}");
            self.overlaps.push(overlap);
        }
    }

    pub(crate) fn on_processed(&mut self, partition: i32, offset: i64) {
        if !self.processed.entry(partition).or_default().insert(offset) {
            self.repeats.push((partition, offset));
        }
    }

    /// Takes in lines that another process printed, each a partition and an offset.
    pub(crate) fn on_printed(&mut self, output: &[u8]) -> Result<()> {
        let lines = str::from_utf8(output)?.split_inclusive('\n');
        for line in lines.filter_map(|line| line.strip_suffix('\n')) {
            // Java's console consumer prints notices there too.
            if let Some((partition, offset)) = line.split_once(' ')
                && let (Ok(partition), Ok(offset)) = (partition.parse(), offset.parse())
            {
                self.on_processed(partition, offset);
            }
        }
        Ok(())
    }

    pub(crate) fn has_all(&self, count: i64) -> bool {
        self.prefixes().all(|prefix| prefix >= count)
    }

    /// Each partition's first offset that nobody has processed.
    pub(crate) fn prefixes(&self) -> impl Iterator<Item = i64> {
        (0..PARTITIONS as i32).map(|partition| {
            let offsets = self.processed.get(&partition).into_iter().flatten();
            let unbroken = offsets.zip(0..).take_while(|(offset, nth)| *offset == nth);
            unbroken.count() as i64
        })
    }
}
