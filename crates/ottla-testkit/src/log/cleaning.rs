//! The ways in which a log loses records.

use std::collections::BTreeMap;

use super::{Batch, Isolation, Log, Producers};
use crate::ids::Millis;

impl Log {
    /// Producer state outlives the records that it came from, as it does in Kafka (KIP-360).
    pub(crate) fn delete_before(&mut self, offset: i64) {
        self.start = offset.clamp(self.start, self.end);
        self.batches.drain(..self.index_of(self.start));
    }

    /// A negative limit is no limit.
    pub(crate) fn apply_retention(&mut self, max_age: Millis, max_bytes: i64, now: Millis) {
        let size = |batch: &Batch| batch.bytes().len() as i64;
        let mut remaining: i64 = self.batches.iter().map(size).sum();
        let mut new_start = self.start;
        for batch in &self.batches {
            remaining -= size(batch);
            let is_too_old =
                max_age >= 0 && now.saturating_sub(batch.header.max_timestamp) > max_age;
            let is_surplus = max_bytes >= 0 && remaining >= max_bytes;
            if !is_too_old && !is_surplus {
                break;
            }
            new_start = batch.header.end_offset();
        }
        self.delete_before(new_start);
    }

    /// Removes the batch that holds `offset`, and all after it.
    pub(crate) fn truncate(&mut self, offset: i64) {
        let kept = self.index_of(offset);
        let Some(first_removed) = self.batches.get(kept) else {
            return;
        };
        self.end = first_removed.header.base_offset.min(offset);
        self.start = self.start.min(self.end);
        self.batches.truncate(kept);
        self.producers = Producers::default();
        self.batches
            .iter()
            .for_each(|batch| self.producers.record(batch));
    }

    /// Keeps the last committed record of each key. Markers and tombstones stay.
    pub(crate) fn compact(&mut self) {
        let mut latest = BTreeMap::new();
        for record in self.records(0, Isolation::ReadCommitted) {
            latest.insert(record.key, record.offset);
        }
        let stable_end = self.visible_end(Isolation::ReadCommitted);
        let mut kept = Vec::new();
        for batch in std::mem::take(&mut self.batches) {
            let header = batch.header;
            if header.control || batch.is_opaque() || header.base_offset >= stable_end {
                kept.push(batch);
                continue;
            }
            let cleaned = batch.retaining(|entry, body| {
                let key = entry.key(body).map(Vec::from);
                key.is_some() && latest.get(&key) == Some(&entry.offset)
            });
            // Kafka keeps an empty batch where it carries a producer's sequence or the log's end.
            let is_needed =
                self.producers.is_last_of_its_producer(&header) || header.end_offset() == self.end;
            if cleaned.header.count > 0 || is_needed {
                kept.push(cleaned);
            }
        }
        self.batches = kept;
    }

    /// Returns whether a batch holds `offset`.
    pub(crate) fn corrupt(&mut self, offset: i64) -> bool {
        let index = self.index_of(offset);
        self.batches.get_mut(index).map(Batch::corrupt).is_some()
    }
}
