//! Failing many batches for one reason.

use std::time::Instant;

use ottla_protocol::{Failure, Kind};

use super::Dispatcher;
use super::batch::Batch;
use super::partition::Partition;
use crate::intake::LaneId;

impl Dispatcher {
    /// Ends every record now, as not written or unknown.
    pub fn give_up(&mut self, failure: &Failure, now: Instant) {
        self.intake.shut(failure.clone());
        self.hear_news(now);
        for lane in self.lanes_with_records() {
            self.fail_batches(lane, failure, |_| true);
        }
    }

    /// Whether no record may follow one that failed or was lost.
    pub(super) fn allows_no_gap(&self) -> bool {
        self.transactions.is_some() || self.intake.settings.gapless
    }

    /// Lets no record follow one that failed, in a transaction or in a gapless producer.
    pub(super) fn stop_at(&mut self, failure: Failure, now: Instant) {
        let doom = match &mut self.transactions {
            Some(transactions) => transactions.on_record_failed(failure),
            None => {
                let message =
                    "an earlier record failed, and enable.gapless.guarantee lets none follow it";
                let doom = Failure::new(Kind::Closed, message).after(Some(&failure));
                self.intake.shut(doom.clone());
                doom
            }
        };
        self.doom = Some(doom);
        self.review_all(now);
    }

    /// Fails the batches that are not in flight, in the partitions that `concerns` picks.
    pub(super) fn fail_waiting(
        &mut self,
        failure: &Failure,
        now: Instant,
        concerns: impl Fn(&Partition) -> bool,
    ) {
        for lane in self.lanes_with_records() {
            if self.partitions.get(&lane).is_some_and(&concerns) {
                self.fail_batches(lane, failure, |batch| !batch.is_in_flight());
                self.review(lane, now);
            }
        }
    }

    /// Closes a partition's open batch, and fails the chosen ones. A time-out gets its cause added.
    pub(super) fn fail_batches(
        &mut self,
        lane: LaneId,
        failure: &Failure,
        is_chosen: impl Fn(&Batch) -> bool,
    ) {
        self.collect(lane, true);
        let failure = match failure.kind() {
            Kind::Timeout => failure.clone().after(self.trouble_of(lane).as_ref()),
            _ => failure.clone(),
        };
        let Some(partition) = self.partitions.get_mut(&lane) else {
            return;
        };
        for index in 0..partition.batches.len() {
            let batch = &partition.batches[index];
            if !batch.has_ended() && is_chosen(batch) {
                partition.fail(index, &failure, &self.intake);
            }
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        let message = "the producer has stopped: it was closed, or its runtime has shut down";
        self.intake.abandon(&Failure::new(Kind::Closed, message));
    }
}
