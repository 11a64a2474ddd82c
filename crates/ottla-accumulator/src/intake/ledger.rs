//! Failed records that the application has not been told about.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ottla_protocol::{Failure, Outcome, TopicName};

/// Some records that failed for one reason.
#[derive(Debug, Clone)]
pub struct FailedRecords {
    /// The reason, with their partition and outcome.
    pub failure: Failure,
    /// How many.
    pub count: u64,
}

/// All the failed records that no receipt has reported.
#[derive(Debug, Clone)]
pub struct Undelivered {
    /// How many are not in the log.
    pub not_written: u64,
    /// How many may be.
    pub unknown: u64,
    /// The reason for one of them.
    pub example: Failure,
}

/// One failed range of a batch, shared with its receipts.
#[derive(Debug)]
pub(super) struct Failed {
    failure: Failure,
    unseen: AtomicU32,
}

/// The partition, the outcome, the kind and the error code: what makes two failures the same.
type Likeness = (Option<TopicName>, Option<i32>, bool, u8, Option<i16>);

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Failures that a receipt may still report.
    watched: Vec<Arc<Failed>>,
    merge_at: usize,
    /// Those that none can, merged so that endless failures take bounded memory.
    merged: BTreeMap<Likeness, FailedRecords>,
}

impl Failed {
    pub(super) fn see_one(&self) -> Failure {
        let one_less = |unseen: u32| unseen.checked_sub(1);
        let _ = self
            .unseen
            .try_update(Ordering::Relaxed, Ordering::Relaxed, one_less);
        self.failure.clone()
    }

    fn unseen(&self) -> Option<FailedRecords> {
        let count = u64::from(self.unseen.load(Ordering::Relaxed));
        let failure = self.failure.clone();
        (count > 0).then_some(FailedRecords { failure, count })
    }
}

impl Ledger {
    pub(super) fn enter(&mut self, failure: Failure, count: u32) -> Arc<Failed> {
        if self.watched.len() >= self.merge_at {
            let is_unwatched = |failed: &mut Arc<Failed>| Arc::strong_count(failed) == 1;
            let unwatched: Vec<_> = self.watched.extract_if(.., is_unwatched).collect();
            self.merge(&unwatched);
            self.merge_at = 2 * self.watched.len() + 16;
        }
        let unseen = AtomicU32::new(count);
        let failed = Arc::new(Failed { failure, unseen });
        self.watched.push(failed.clone());
        failed
    }

    pub(super) fn summary(&self) -> Option<Undelivered> {
        let watched = self.watched.iter().filter_map(|failed| failed.unseen());
        let mut summary: Option<Undelivered> = None;
        for FailedRecords { failure, count } in self.merged.values().cloned().chain(watched) {
            let is_unknown = is_unknown(&failure);
            let summary = summary.get_or_insert(Undelivered {
                not_written: 0,
                unknown: 0,
                example: failure,
            });
            match is_unknown {
                true => summary.unknown += count,
                false => summary.not_written += count,
            }
        }
        summary
    }

    pub(super) fn take(&mut self) -> Vec<FailedRecords> {
        let watched = std::mem::take(&mut self.watched);
        self.merge(&watched);
        std::mem::take(&mut self.merged).into_values().collect()
    }

    fn merge(&mut self, failed: &[Arc<Failed>]) {
        for records in failed.iter().filter_map(|failed| failed.unseen()) {
            let failure = &records.failure;
            let likeness = (
                failure.topic().cloned(),
                failure.partition(),
                is_unknown(failure),
                failure.kind() as u8,
                failure.code().map(|code| code.code()),
            );
            let count = records.count;
            self.merged
                .entry(likeness)
                .and_modify(|known| known.count += count)
                .or_insert(records);
        }
    }
}

fn is_unknown(failure: &Failure) -> bool {
    failure.outcome() == Some(Outcome::Unknown)
}

#[cfg(test)]
mod tests {
    use ottla_protocol::Kind;

    use super::*;

    #[test]
    fn endless_failures_are_all_counted_in_bounded_memory() {
        let mut ledger = Ledger::default();
        let failure = Failure::new(Kind::Timeout, "late");
        let held = ledger.enter(failure.clone().with_outcome(Outcome::Unknown), 3);
        for _ in 0..10_000 {
            ledger.enter(failure.clone().with_outcome(Outcome::NotWritten), 2);
        }
        held.see_one();
        assert!(ledger.watched.len() + ledger.merged.len() < 25);
        let summary = ledger.summary().unwrap();
        assert_eq!((summary.not_written, summary.unknown), (20_000, 2));
        assert_eq!(ledger.take().len(), 2);
        assert!(ledger.summary().is_none());
    }
}
