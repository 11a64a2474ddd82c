//! Records whose offsets are committed by a producer's transaction.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ottla_protocol::{Committer, Failure, Kind, Outcome, Position, TopicPartition};

use super::partition::{Partition, Search};
use super::{Fetcher, Standing};
use crate::progress::Progress;
use crate::{Claim, Run};

/// What a transaction must commit for the records that it consumed.
#[derive(Debug)]
pub struct Enlistment {
    /// The consumer's group.
    pub group_id: String,
    /// The member, by which the coordinator fences the commit (KIP-447).
    pub member: Option<Committer>,
    /// The positions, in order of their partitions.
    pub positions: Vec<(TopicPartition, Position)>,
    /// Where the records start in each partition that went on from the group's offset with no
    /// membership to fence it.
    pub unfenced_starts: Vec<(TopicPartition, i64)>,
}

/// One partition's part in a transaction.
struct Share {
    /// The first offset that is not done without the transaction.
    start: i64,
    /// The end of the transaction's last claim.
    end: i64,
    /// The partition's progress once the transaction has committed.
    progress: Progress,
    follows_group: bool,
}

impl Fetcher {
    /// Takes in that a transaction has consumed these records. Any that were marked done one by one
    /// are leased again, or an abort of their output would skip them.
    pub fn hand_to_transaction(&mut self, run: &Run) {
        if let Some(feed) = self.claimed(&run.claim).and_then(Partition::feed_mut) {
            let offsets = run.claim.offsets.clone();
            feed.progress.lease(offsets, run.leader_epoch);
        }
    }

    /// The offsets that would commit exactly these claims. It fails if the transaction's output
    /// could then be produced a second time.
    pub fn enlist(&mut self, claims: &[Claim]) -> Result<Enlistment, Failure> {
        let Some(group_id) = self.settings.group_id.clone() else {
            let message = "a consumer without group.id has no offsets to commit";
            return Err(Failure::new(Kind::Config, message));
        };
        let mut enlistment = Enlistment {
            group_id,
            member: self.fencing_member()?,
            positions: Vec::new(),
            unfenced_starts: Vec::new(),
        };
        for (place, share) in self.shares(claims)? {
            if self.is_committing(&place) {
                let message = format!(
                    "a plain commit for {place} is on its way, and could overwrite this one"
                );
                return Err(Failure::new(Kind::Aborted, message).in_partition(&place));
            }
            let position = share.position(&place)?;
            if share.follows_group && enlistment.member.is_none() {
                enlistment
                    .unfenced_starts
                    .push((place.clone(), share.start));
            }
            enlistment.positions.push((place, position));
        }
        Ok(enlistment)
    }

    /// Takes in that the group's offsets have passed these claims, and goes on from there.
    pub fn catch_up(&mut self, claims: &[Claim]) {
        for claim in claims {
            if self.claimed(claim).is_some_and(|at| at.follows_group) {
                self.reload(claim);
            }
        }
    }

    /// Takes in how the transaction that consumed these claims ended: committed, or with an outcome.
    pub fn settle(&mut self, claims: &[Claim], ending: Result<(), Outcome>) {
        for claim in claims {
            match ending {
                Ok(()) => self.finish(claim),
                Err(Outcome::NotWritten) => {
                    self.redeliver(claim);
                }
                Err(Outcome::Unknown) => self.reload(claim),
            }
        }
    }

    /// The generation may be newer than the records, which is safe: live claims show that their
    /// partitions have been owned without a break.
    fn fencing_member(&self) -> Result<Option<Committer>, Failure> {
        match &self.lane.standing {
            Standing::Member(member) => Ok(Some(member.clone())),
            Standing::Independent => Ok(None),
            Standing::Outside(cause) => {
                let message = "the consumer is not in its group";
                Err(Failure::new(Kind::Membership, message).after(cause.as_ref()))
            }
        }
    }

    fn shares(&mut self, claims: &[Claim]) -> Result<BTreeMap<TopicPartition, Share>, Failure> {
        let mut shares = BTreeMap::new();
        for claim in claims {
            let partition = self.claimed(claim).ok_or_else(gone)?;
            let share = match shares.entry(partition.place.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Share::new(partition).ok_or_else(gone)?),
            };
            share.progress.finish(claim.offsets.clone());
            share.end = share.end.max(claim.offsets.end);
        }
        Ok(shares)
    }

    /// Only the coordinator can tell whether the offsets were committed.
    fn reload(&mut self, claim: &Claim) {
        if let Some(partition) = self.claimed(claim) {
            let fallback = partition.progress().map(|it| it.committable().offset);
            partition.seek(Search::Committed { fallback });
            self.stir();
        }
    }
}

impl Share {
    fn new(partition: &Partition) -> Option<Self> {
        let progress = partition.progress()?.clone();
        Some(Self {
            start: progress.committable().offset,
            end: 0,
            progress,
            follows_group: partition.follows_group,
        })
    }

    fn position(&self, place: &TopicPartition) -> Result<Position, Failure> {
        let position = self.progress.committable();
        if position.offset >= self.end {
            return Ok(position);
        }
        let message = format!(
            "offset {} of {place} is neither done nor in this transaction, \
             so the later ones cannot be committed",
            position.offset
        );
        Err(Failure::new(Kind::Unfinished, message).in_partition(place))
    }
}

fn gone() -> Failure {
    let message = "the consumer has lost or sought a partition that it read from";
    Failure::new(Kind::Membership, message)
}
