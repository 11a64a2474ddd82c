//! Taking records back from the application, as done or unfinished.

use ottla_protocol::{Failure, Kind, TopicPartition};

use super::Fetcher;
use super::partition::{Partition, Tenure};
use crate::progress::Progress;
use crate::{Claim, Selection};

impl Fetcher {
    /// Marks offsets as done.
    pub fn finish(&mut self, claim: &Claim) {
        self.lane.has_progress = true;
        if let Some(partition) = self.claimed(claim) {
            let is_revoking = partition.tenure == Tenure::Revoking;
            if let Some(feed) = partition.feed_mut() {
                feed.progress.finish(claim.offsets.clone());
            }
            self.driver_cue |= is_revoking;
        }
    }

    /// Takes back whichever of the offsets are not done, to deliver them again after an error.
    pub fn abandon(&mut self, claim: &Claim) {
        let Some((place, offset)) = self.redeliver(claim) else {
            return;
        };
        let message = format!(
            "records of {place} from offset {offset} on were dropped without done(), \
             and will be delivered again"
        );
        let failure = Failure::new(Kind::Unfinished, message);
        self.report(failure.in_partition(&place).at_offset(offset));
    }

    /// Takes back records that the application has never seen, to deliver them later.
    pub fn recall(&mut self, selection: &Selection) {
        for run in selection.runs() {
            self.redeliver(&run.claim);
        }
    }

    /// Of records that the application has yet to see, takes back those that a poll would not give
    /// now: their partition is lost, sought or paused, or earlier records are due again.
    pub fn recall_outdated(&mut self, selection: &mut Selection) {
        selection.retain(|claim| {
            let is_due = self.claimed(claim).is_some_and(|partition| {
                let next = partition.progress().and_then(Progress::window);
                !partition.is_paused && next.is_none_or(|next| next.start >= claim.offsets.end)
            });
            if !is_due {
                self.redeliver(claim);
            }
            is_due
        });
    }

    /// The claim's partition, unless that has been lost or sought since.
    pub(super) fn claimed(&mut self, claim: &Claim) -> Option<&mut Partition> {
        self.partitions
            .get_mut(&claim.slot)
            .filter(|partition| partition.seeks == claim.seeks)
    }

    /// Gives the partition and the first offset, if this consumer will deliver any of them again.
    pub(super) fn redeliver(&mut self, claim: &Claim) -> Option<(TopicPartition, i64)> {
        let partition = self.claimed(claim)?;
        let progress = &mut partition.feed_mut()?.progress;
        let first = progress.abandon(claim.offsets.clone())?;
        partition.rewind();
        partition.is_eager = true;
        let again = (partition.tenure == Tenure::Owned).then(|| (partition.place.clone(), first));
        self.stir();
        again.filter(|_| self.fatal.is_none())
    }
}
