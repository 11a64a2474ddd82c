//! Records whose offsets are committed by a producer's transaction.

use std::collections::BTreeMap;

use ottla_protocol::{Failure, Kind, Outcome, Position, TopicPartition};

use super::partition::Search;
use super::{Committer, Fetcher, Slot, Standing};
use crate::Claim;
use crate::progress::Progress;

/// What a transaction must commit for the records that it consumed.
#[derive(Debug)]
pub struct Enlistment {
    /// The consumer's group.
    pub group_id: String,
    /// The member, by which the coordinator fences the commit (KIP-447).
    pub member: Option<Committer>,
    /// The positions, in order of their partitions.
    pub positions: Vec<(TopicPartition, Position)>,
}

impl Fetcher {
    /// The offsets that would commit exactly these claims. It fails if the transaction's output
    /// could then be produced a second time.
    pub fn enlist(&mut self, claims: &[Claim]) -> Result<Enlistment, Failure> {
        let no_group = || {
            Failure::new(
                Kind::Config,
                "a consumer without group.id has no offsets to commit",
            )
        };
        let group_id = self.settings.group_id.clone().ok_or_else(no_group)?;

        let mut afterwards: BTreeMap<Slot, (TopicPartition, Progress, i64)> = BTreeMap::new();
        for claim in claims {
            let gone = || {
                Failure::new(
                    Kind::Membership,
                    "the consumer has lost or sought a partition that it read from",
                )
            };
            let partition = self.claimed(claim).ok_or_else(gone)?;
            let stream = partition.stream().ok_or_else(gone)?;
            let known = afterwards.entry(claim.slot);
            let (_, progress, end) =
                known.or_insert_with(|| (partition.place.clone(), stream.progress.clone(), 0));
            progress.finish(claim.offsets.clone());
            *end = claim.offsets.end.max(*end);
        }

        let mut positions = Vec::new();
        for (place, progress, end) in afterwards.into_values() {
            let position = progress.committable();
            if position.offset < end {
                let message = format!(
                    "offset {} of {place} is neither done nor in this transaction, so the later ones cannot be committed",
                    position.offset
                );
                return Err(Failure::new(Kind::Unfinished, message).in_partition(&place));
            }
            positions.push((place, position));
        }
        positions.sort_by(|(a, _), (b, _)| a.cmp(b));

        // The generation may be newer than the records, which is safe: the claims show that their
        // partitions have been owned without a break.
        let member = match &self.lane.standing {
            Standing::Member(member) => Some(member.clone()),
            Standing::Independent => None,
            Standing::Outside(cause) => {
                return Err(
                    Failure::new(Kind::Membership, "the consumer is not in its group")
                        .after(cause.as_ref()),
                );
            }
        };
        Ok(Enlistment {
            group_id,
            member,
            positions,
        })
    }

    /// Takes in how the transaction that consumed these claims ended: committed, or with an outcome.
    pub fn settle(&mut self, claims: &[Claim], ending: Result<(), Outcome>) {
        for claim in claims {
            match ending {
                Ok(()) => self.finish(claim),
                Err(Outcome::NotWritten) => drop(self.redeliver(claim)),
                Err(Outcome::Unknown) => self.reload(claim),
            }
        }
    }

    /// Only the coordinator can tell whether the offsets were committed.
    fn reload(&mut self, claim: &Claim) {
        if let Some(partition) = self.claimed(claim) {
            let fallback = partition
                .stream()
                .map(|stream| stream.progress.committable().offset);
            partition.seek(Search::Committed { fallback });
            self.stir();
        }
    }
}
