//! The model: what the log holds, and what has become of each record.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use ottla::Records;
use ottla_tests::{Result, Stored};

#[derive(Default)]
pub(super) struct Ledger {
    partitions: BTreeMap<i32, Account>,
    /// The partitions and offsets that were dropped, and of which no error has told yet.
    untold: BTreeSet<(i32, i64)>,
}

#[derive(Default)]
struct Account {
    /// Every committed record that the log has ever held.
    written: BTreeMap<i64, Option<Vec<u8>>>,
    /// Those that compaction has left. The others may still come, if they had been fetched.
    kept: BTreeSet<i64>,
    seeks: u32,
    /// Where the last seek went.
    start: i64,
    held: BTreeSet<i64>,
    done: BTreeSet<i64>,
    is_paused: bool,
}

/// Records, and how many seeks each partition had seen when they came.
pub(super) struct Lease {
    records: Records,
    seeks: BTreeMap<i32, u32>,
}

impl Ledger {
    pub(super) fn learn(&mut self, log: Vec<Stored>) {
        self.partitions
            .values_mut()
            .for_each(|account| account.kept.clear());
        for record in log {
            let account = self.account(record.partition);
            account.kept.insert(record.offset);
            account.written.insert(record.offset, record.value);
        }
    }

    /// Checks that each record is the very next that is due in its partition.
    pub(super) fn lease(&mut self, records: Records) -> Result<Lease> {
        let mut seeks = BTreeMap::new();
        for record in &records {
            let is_untold = self.untold.contains(&(record.partition(), record.offset()));
            ensure!(!is_untold, "{record:?} overtook its error");
            let (offset, account) = (record.offset(), self.account(record.partition()));
            ensure!(!account.is_paused, "{record:?} is paused");
            let value = account.written.get(&offset).map(Option::as_deref);
            ensure!(
                value == Some(record.value()),
                "{record:?} is not in the log"
            );
            ensure!(offset >= account.start, "{record:?} is from before a seek");
            let due = account.first_due();
            ensure!(
                due.is_none_or(|due| due >= offset),
                "{record:?} skips {due:?}"
            );
            let is_new = !account.done.contains(&offset) && account.held.insert(offset);
            ensure!(is_new, "{record:?} came twice");
            seeks.insert(record.partition(), account.seeks);
        }
        Ok(Lease { records, seeks })
    }

    pub(super) fn finish(&mut self, lease: Lease) {
        for (partition, offset) in self.live_records(&lease, 0..lease.len()) {
            self.account(partition).finish(offset);
        }
        lease.records.done();
    }

    pub(super) fn finish_one(&mut self, lease: &Lease, place: usize) {
        for (partition, offset) in self.live_records(lease, place..place + 1) {
            self.account(partition).finish(offset);
        }
        lease
            .records
            .iter()
            .nth(place)
            .inspect(|record| record.done());
    }

    pub(super) fn abandon(&mut self, lease: Lease) {
        for (partition, offset) in self.live_records(&lease, 0..lease.len()) {
            if self.account(partition).held.remove(&offset) {
                self.untold.insert((partition, offset));
            }
        }
    }

    pub(super) fn hear_of_drop(&mut self) -> Result<()> {
        ensure!(!self.untold.is_empty(), "nothing was dropped");
        self.untold.clear();
        Ok(())
    }

    pub(super) fn seek(&mut self, partition: i32, offset: i64) {
        let account = self.account(partition);
        account.seeks += 1;
        account.start = offset;
        account.held.clear();
        account.done.clear();
    }

    pub(super) fn set_paused(&mut self, partition: i32, is_paused: bool) {
        self.account(partition).is_paused = is_paused;
    }

    pub(super) fn first_due(&self) -> Option<(i32, i64)> {
        let mut partitions = self.partitions.iter();
        partitions.find_map(|(index, account)| Some((*index, account.first_due()?)))
    }

    /// A commit passes nothing that is unfinished, and all that is done before that.
    pub(super) fn check_commit(&self, partition: i32, committed: Option<i64>) -> Result<()> {
        let (account, committed) = (&self.partitions[&partition], committed.unwrap_or(0));
        let unfinished = account
            .first_due()
            .into_iter()
            .chain(account.held.first().copied());
        let most = unfinished.min().unwrap_or(i64::MAX);
        ensure!(
            committed <= most,
            "{committed} of {partition} passes {most}"
        );
        let written = account
            .written
            .range(account.start..)
            .map(|(offset, _)| offset);
        let last_done = written
            .take_while(|offset| account.done.contains(offset))
            .last();
        ensure!(
            last_done < Some(&committed),
            "{committed} of {partition} omits {last_done:?}"
        );
        Ok(())
    }

    fn account(&mut self, partition: i32) -> &mut Account {
        self.partitions.entry(partition).or_default()
    }

    /// Those of these records that no seek has made void.
    fn live_records(&self, lease: &Lease, places: std::ops::Range<usize>) -> Vec<(i32, i64)> {
        let records = lease.records.iter().skip(places.start).take(places.len());
        records
            .map(|record| (record.partition(), record.offset()))
            .filter(|(partition, _)| self.partitions[partition].seeks == lease.seeks[partition])
            .collect()
    }
}

impl Account {
    fn first_due(&self) -> Option<i64> {
        let mut kept = self.kept.range(self.start..).copied();
        kept.find(|offset| !self.held.contains(offset) && !self.done.contains(offset))
    }

    fn finish(&mut self, offset: i64) {
        self.held.remove(&offset);
        self.done.insert(offset);
    }
}

impl Lease {
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn split_off(&mut self, len: usize) -> Self {
        let (records, seeks) = (self.records.split_off(len), self.seeks.clone());
        Self { records, seeks }
    }

    pub(super) fn by_partition(self) -> impl Iterator<Item = Self> {
        self.records.by_partition().into_iter().map(move |records| {
            let seeks = self.seeks.clone();
            Self { records, seeks }
        })
    }
}
