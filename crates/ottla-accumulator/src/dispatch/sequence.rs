//! Numbering a partition's batches, and starting again after a failure (KIP-360).

use ottla_protocol::{Failure, Kind};
use ottla_records::Stamp;

use super::batch::{Batch, Stage};
use super::partition::Partition;
use crate::Intake;

#[derive(Debug, Clone, Copy)]
pub(super) enum Sequence {
    /// The next batch starts at 0, under another identity than this one.
    Fresh { spent: Option<Stamp> },
    /// The next batch gets this stamp.
    Running { next: Stamp },
    /// A stamped batch has failed, and its numbers must never stand for other records. The batches
    /// that are already stamped go first, and then the sequence starts afresh.
    Broken { spent: Stamp },
}

impl Partition {
    /// Gives the batch its sequence, unless it has one. `identity` gives a producer id and epoch
    /// other than the spent ones. Says whether the batch is stamped now.
    pub(super) fn stamp(
        &mut self,
        index: usize,
        identity: impl FnOnce(Option<Stamp>) -> Option<Stamp>,
    ) -> bool {
        let batch = &mut self.batches[index];
        if batch.stamp.is_none() {
            batch.stamp = match self.sequence {
                Sequence::Fresh { spent } => identity(spent),
                Sequence::Running { next } => Some(next),
                Sequence::Broken { .. } => None,
            };
            if let Some(stamp) = batch.stamp {
                let next = stamp.advanced(batch.header.count);
                self.sequence = Sequence::Running { next };
            }
        }
        batch.stamp.is_some()
    }

    /// Whether nothing can be sent without the producer's current identity.
    pub(super) fn lacks_identity(&self) -> bool {
        matches!(self.sequence, Sequence::Fresh { .. })
    }

    /// Whether a stamped batch has failed, so that the sequence cannot go on in this epoch.
    pub(super) fn has_gap(&self) -> bool {
        matches!(
            self.sequence,
            Sequence::Broken { .. } | Sequence::Fresh { spent: Some(_) }
        )
    }

    /// Starts at sequence 0 under the producer's next identity. The partition holds no batch.
    pub(super) fn restart_sequence(&mut self) {
        self.set_sequence(Sequence::Fresh { spent: None });
    }

    /// Takes in that the broker expects another sequence than the oldest batch's, which is unwritten.
    pub(super) fn void_stamp(&mut self, index: usize) {
        let batch = &mut self.batches[index];
        batch.stamp_is_void = true;
        if let Some(spent) = batch.stamp {
            self.set_sequence(Sequence::Broken { spent });
        }
    }

    /// Takes in that the batch has failed.
    pub(super) fn break_sequence(&mut self, index: usize) {
        let failed = &self.batches[index];
        let Some(spent) = failed.stamp else { return };
        // The broker takes nothing past a gap, and this one can never be filled.
        if !failed.may_be_written {
            let later = self.batches.range_mut(index + 1..);
            for batch in later.take_while(|batch| is_numbered(batch)) {
                batch.stamp_is_void = batch.stamp.is_some();
            }
        }
        self.set_sequence(Sequence::Broken { spent });
    }

    /// Restarts a broken sequence, once no batch can land under the old one.
    pub(super) fn mend_sequence(&mut self, intake: &Intake) {
        let Sequence::Broken { spent } = self.sequence else {
            return;
        };
        let may_land = |oldest: &Batch| oldest.stamp.is_some() && !oldest.stamp_is_void;
        if self.has_in_flight() || self.oldest().is_some_and(may_land) {
            return;
        }
        self.renumber(intake);
        self.set_sequence(Sequence::Fresh { spent: Some(spent) });
    }

    fn set_sequence(&mut self, sequence: Sequence) {
        self.sequence = sequence;
        self.distrust_state();
    }

    /// Frees the stamped batches for new numbers, but fails those that this could double or reorder.
    fn renumber(&mut self, intake: &Intake) {
        let numbered = self.batches.iter().take_while(|batch| is_numbered(batch));
        let mut may_be_overtaken = false;
        for index in (0..numbered.count()).rev() {
            let batch = &mut self.batches[index];
            batch.may_be_written &= !batch.stamp_is_void;
            (batch.stamp, batch.stamp_is_void) = (None, false);
            may_be_overtaken |= batch.may_be_written || batch.stage == Stage::Written;
            if batch.has_ended() || !may_be_overtaken {
                continue;
            }
            let danger = match batch.may_be_written {
                true => "could write them twice",
                false => "could put them behind later records",
            };
            let message = format!(
                "the broker lost track of this producer's sequence for {}, \
                 and sending these records again {danger}",
                self.lane.place
            );
            self.fail(index, &Failure::new(Kind::Broker, message), intake);
        }
    }
}

/// Stamps are given in order, so these batches are at the front, and a long queue is never walked.
fn is_numbered(batch: &Batch) -> bool {
    batch.stamp.is_some() || batch.has_ended()
}
