//! How far groups are behind.

use std::collections::{BTreeMap, BTreeSet};

use crate::admin::engine::names;
use crate::admin::{Admin, At, Call, GroupDescription, Results};
use crate::{Isolation, Offset, Partition, Result, Watermarks};

/// How far a group is behind.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GroupLag {
    /// The group and its members.
    pub group: GroupDescription,
    /// The partitions in which it has committed, or that a member holds, in order.
    pub partitions: Vec<PartitionLag>,
}

/// How far a group is behind in one partition.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: Partition,
    /// The group's offset, if it has committed one.
    pub committed: Option<i64>,
    /// Where the partition starts and ends, or why its leader did not say.
    pub watermarks: Result<Watermarks>,
}

impl Admin {
    /// Compares what groups have committed with the ends of their partitions.
    pub fn lag(
        &self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String, GroupLag>, Isolation> {
        let ids = names(groups);
        self.call_with(
            Isolation::ReadUncommitted,
            async move |session, isolation| {
                // The ends come last, so that no commit lies beyond them.
                let early = session.sparing();
                let (groups, commits) =
                    tokio::join!(biased; early.groups(ids.clone()), early.committed(ids));
                let groups = groups.and_then(|id, group| {
                    let standing = standing(&group, &commits[id].clone()?);
                    Ok((group, standing))
                });

                let partitions = groups.successes().flat_map(|(_, (_, it))| it.keys());
                let partitions = Vec::from_iter(BTreeSet::from_iter(partitions.cloned()));
                let (starts, ends) = tokio::join!(biased;
                    session.offsets(partitions.clone(), At::Earliest, isolation),
                    session.offsets(partitions, At::Latest, isolation),
                );
                let watermarks = |partition: &Partition| {
                    Ok(Watermarks {
                        earliest: starts[partition].clone()?.offset,
                        latest: ends[partition].clone()?.offset,
                    })
                };

                groups.and_then(|_, (group, standing)| {
                    let partitions =
                        standing
                            .into_iter()
                            .map(|(partition, committed)| PartitionLag {
                                watermarks: watermarks(&partition),
                                partition,
                                committed,
                            });
                    let partitions = partitions.collect();
                    Ok(GroupLag { group, partitions })
                })
            },
        )
    }
}

/// The partitions that concern a group, each with its commit.
fn standing(group: &GroupDescription, commits: &[Offset]) -> BTreeMap<Partition, Option<i64>> {
    let held = group.members.iter().flat_map(|member| &member.assignment);
    let mut standing: BTreeMap<_, _> = held.map(|it| (it.clone(), None)).collect();
    standing.extend(
        commits
            .iter()
            .map(|it| (it.partition.clone(), Some(it.offset))),
    );
    standing
}

impl GroupLag {
    /// The sum over its partitions, or the error of the first whose lag is not known.
    pub fn total(&self) -> Result<u64> {
        let mut lags = self.partitions.iter().map(PartitionLag::lag);
        lags.try_fold(0u64, |sum, lag| Ok(sum.saturating_add(lag?)))
    }
}

impl PartitionLag {
    /// How many of the offsets that the partition still keeps lie at or after the commit. Without a
    /// commit that is all of them: a member that is stuck on its first record is behind.
    pub fn lag(&self) -> Result<u64> {
        let Watermarks { earliest, latest } = self.watermarks.clone()?;
        let next = self.committed.unwrap_or(earliest).max(earliest);
        Ok(latest.saturating_sub(next).try_into().unwrap_or(0))
    }

    /// How many offsets were deleted before the group had committed them.
    pub fn missed(&self) -> Result<u64> {
        let earliest = self.watermarks.clone()?.earliest;
        let missed = earliest.saturating_sub(self.committed.unwrap_or(earliest));
        Ok(missed.try_into().unwrap_or(0))
    }
}
