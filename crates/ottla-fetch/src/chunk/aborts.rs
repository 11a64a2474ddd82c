//! Telling which batches belong to aborted transactions.

use std::collections::BTreeSet;

use ottla_protocol::messages::fetch_response::AbortedTransaction;
use ottla_records::Header;

/// The aborted transactions that overlap a chunk.
#[derive(Debug, Default)]
pub(crate) struct Aborts {
    /// Those whose first offset has not been reached, latest first.
    upcoming: Vec<AbortedTransaction>,
    /// The producers of those whose marker has not been reached.
    under_way: BTreeSet<i64>,
}

impl Aborts {
    /// A broker lists them in the order of their markers, not of their first offsets.
    pub(crate) fn new(mut upcoming: Vec<AbortedTransaction>) -> Self {
        upcoming.sort_unstable_by_key(|aborted| std::cmp::Reverse(aborted.first_offset));
        let under_way = BTreeSet::new();
        Self {
            upcoming,
            under_way,
        }
    }

    /// Whether this batch is part of one. Batches must be asked about in order.
    pub(super) fn covers(&mut self, header: &Header) -> bool {
        let has_begun =
            |aborted: &mut AbortedTransaction| aborted.first_offset < header.end_offset();
        while let Some(aborted) = self.upcoming.pop_if(has_begun) {
            self.under_way.insert(aborted.producer_id.0);
        }
        header.transactional && self.under_way.contains(&header.stamp.producer_id)
    }

    /// Takes in an abort marker. Its producer's later batches are another transaction's.
    pub(super) fn end_transaction_of(&mut self, marker: &Header) {
        self.under_way.remove(&marker.stamp.producer_id);
    }
}

#[cfg(test)]
mod tests {
    use ottla_records::BodyWriter;

    use super::*;

    fn batch(producer_id: i64, offset: i64) -> Header {
        let mut header = BodyWriter::default().header();
        (header.base_offset, header.last_offset_delta) = (offset, 0);
        (header.transactional, header.stamp.producer_id) = (true, producer_id);
        header
    }

    #[test]
    fn a_transaction_is_covered_from_its_first_offset_to_its_marker_in_any_listing() {
        let listed = [(8, 5), (7, 1), (9, 3)].map(|(producer_id, first_offset)| {
            AbortedTransaction::default()
                .with_producer_id(producer_id.into())
                .with_first_offset(first_offset)
        });
        let mut aborts = Aborts::new(listed.into());
        assert!(!aborts.covers(&batch(7, 0)));
        assert!(aborts.covers(&batch(7, 1)));
        assert!(!aborts.covers(&batch(8, 2)));
        aborts.end_transaction_of(&batch(7, 4));
        assert!(aborts.covers(&batch(8, 5)));
        assert!(!aborts.covers(&batch(7, 6)));
    }
}
