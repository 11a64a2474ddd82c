//! What a partition remembers of its producers: their last batches, and their transactions.

use std::collections::{BTreeMap, VecDeque};

use ottla_records::Header;

use super::Batch;
use crate::ErrorCode;
use crate::error_code::Refusal;
use crate::transactions::Producer;

/// Kafka's limit, and so the most requests that an idempotent producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, History>,
    /// The first offset of each open transaction, by producer id.
    open: BTreeMap<i64, i64>,
    aborted: Vec<Aborted>,
}

#[derive(Debug, Default)]
struct History {
    epoch: i16,
    batches: VecDeque<Header>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Aborted {
    pub(crate) producer_id: i64,
    pub(crate) first_offset: i64,
    pub(crate) marker_offset: i64,
}

impl Producers {
    /// The header under which this same batch was written before.
    pub(crate) fn duplicate_of(&self, new: &Header) -> Option<Header> {
        let mut remembered = self.by_id.get(&new.stamp.producer_id)?.batches.iter();
        remembered
            .find(|old| old.stamp == new.stamp && old.count == new.count)
            .copied()
    }

    /// A producer of which nothing is known may start at any sequence, unless `must_start_at_zero`.
    pub(crate) fn check(&self, new: &Header, must_start_at_zero: bool) -> Result<(), Refusal> {
        let stamp = new.stamp;
        let expected = match self.by_id.get(&stamp.producer_id) {
            None if must_start_at_zero => 0,
            None => return Ok(()),
            Some(history) if stamp.epoch < history.epoch => {
                let message = format!("Epoch {} is older than {}.", stamp.epoch, history.epoch);
                return Err(Refusal::new(ErrorCode::INVALID_PRODUCER_EPOCH, message));
            }
            Some(history) if stamp.epoch > history.epoch => 0,
            Some(history) => history
                .batches
                .back()
                .map_or(0, |last| last.stamp.advanced(last.count).sequence),
        };
        if stamp.sequence != expected {
            let message = format!("Expected sequence {expected}, not {}.", stamp.sequence);
            return Err(Refusal::new(
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
                message,
            ));
        }
        if !new.transactional && self.open.contains_key(&stamp.producer_id) {
            let message = "The producer has a transaction open on this partition.";
            return Err(Refusal::new(ErrorCode::INVALID_TXN_STATE, message));
        }
        Ok(())
    }

    pub(super) fn record(&mut self, batch: &Batch) {
        let header = batch.header;
        let Producer { id, epoch } = batch.producer();
        if id < 0 {
            return;
        }
        let history = self.by_id.entry(id).or_default();
        if epoch > history.epoch {
            *history = History {
                epoch,
                batches: VecDeque::new(),
            };
        }
        if header.control {
            if let Some(first_offset) = self.open.remove(&id)
                && batch.is_abort_marker()
            {
                let marker_offset = header.base_offset;
                self.aborted.push(Aborted {
                    producer_id: id,
                    first_offset,
                    marker_offset,
                });
            }
            return;
        }
        if history.batches.len() == REMEMBERED_BATCHES {
            history.batches.pop_front();
        }
        // Compaction lowers a batch's count, but not the sequences that it used up.
        let count = header.last_offset_delta.unsigned_abs() + 1;
        history.batches.push_back(Header { count, ..header });
        if header.transactional {
            self.open.entry(id).or_insert(header.base_offset);
        }
    }

    pub(crate) fn is_in_transaction(&self, producer: Producer) -> bool {
        self.open.contains_key(&producer.id) && self.by_id[&producer.id].epoch == producer.epoch
    }

    /// As in Kafka, the state of a producer with an open transaction never expires.
    pub(crate) fn forget(&mut self) {
        self.by_id.retain(|id, _| self.open.contains_key(id));
    }

    pub(super) fn first_open_offset(&self) -> Option<i64> {
        self.open.values().copied().min()
    }

    /// The aborted transactions that overlap the offsets from `start` up to `end`.
    pub(crate) fn aborted_between(&self, start: i64, end: i64) -> impl Iterator<Item = &Aborted> {
        let first = self
            .aborted
            .partition_point(|aborted| aborted.marker_offset < start);
        self.aborted[first..]
            .iter()
            .filter(move |aborted| aborted.first_offset < end)
    }

    pub(super) fn is_aborted(&self, header: &Header) -> bool {
        let mut overlapping = self.aborted_between(header.base_offset, header.end_offset());
        header.transactional && overlapping.any(|txn| txn.producer_id == header.stamp.producer_id)
    }

    pub(super) fn is_last_of_its_producer(&self, header: &Header) -> bool {
        let last = self
            .by_id
            .get(&header.stamp.producer_id)
            .and_then(|known| known.batches.back());
        last.is_some_and(|last| last.base_offset == header.base_offset)
    }
}
