//! Promises 3 and 4: what a group is given, and what it commits.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use ottla::{ErrorKind, Partition, Reset, ResetReason};
use ottla_tests::Result;

use super::tenure::{Kept, Tenure};
use crate::history::{ActorId, Fact, Handed, History, RecordId};
use crate::plan::{Intake, Plan, Role};

struct Group<'a> {
    plan: &'a Plan,
    history: &'a History,
    accounts: BTreeMap<Partition, Account>,
    consumers: BTreeMap<ActorId, Consumer>,
}

/// What the group as a whole has done with a partition.
#[derive(Default)]
struct Account {
    kept: Kept,
    log_start: i64,
    /// Done by somebody who then committed, or may have.
    committable: BTreeSet<i64>,
    /// Where a consumer seeks to counts as done.
    furthest_seek: i64,
    committed: Option<i64>,
    /// In mild weather, no later owner is given anything below this.
    handed_over: i64,
    /// Who was given the partition in the highest epoch.
    owner: Option<(i32, ActorId)>,
}

#[derive(Default)]
struct Consumer {
    tenures: BTreeMap<Partition, Tenure>,
    /// Without `enable.auto.commit`: done since a commit was last asked for.
    uncommitted: Vec<Handed>,
    /// How far the latest commit has to reach.
    aims: BTreeMap<Partition, i64>,
    /// The partitions that had a committed offset when they were assigned.
    resumed: BTreeSet<Partition>,
    has_dropped: bool,
}

pub(super) fn check(plan: &Plan, history: &History) -> Result<()> {
    // Copiers are judged by their copies.
    if plan.has_copiers() {
        return Ok(());
    }
    let account = |partition| {
        let log = history.logs.get(&partition).into_iter().flatten();
        let kept = log.map(|(offset, _)| *offset).collect();
        (
            partition,
            Account {
                kept,
                ..Account::default()
            },
        )
    };
    let accounts = plan.all_partitions().map(account).collect();
    let mut group = Group {
        plan,
        history,
        accounts,
        consumers: BTreeMap::new(),
    };
    for entry in &history.entries {
        let checked = match entry.actor {
            Some(actor) => group.on_deed(actor, &entry.fact),
            None => group.on_change(&entry.fact),
        };
        checked.with_context(|| format!("at {entry}"))?;
    }
    Ok(())
}

impl Group<'_> {
    fn on_change(&mut self, fact: &Fact) -> Result<()> {
        match fact {
            Fact::Committed { partition, offset } => self.account(partition).commit(*offset)?,
            Fact::Removed {
                partition,
                offsets,
                start,
            } => {
                let account = self.account(partition);
                account.kept.retain(|offset| !offsets.contains(offset));
                account.log_start = *start;
            }
            _ => {}
        }
        Ok(())
    }

    fn on_deed(&mut self, actor: ActorId, fact: &Fact) -> Result<()> {
        let consumer = self.consumers.entry(actor).or_default();
        match fact {
            Fact::Assigned { partition, epoch } => self.assign(actor, partition, *epoch)?,
            Fact::Revoking(partition) => consumer.tenure(partition)?.is_revoked = true,
            Fact::Lost(partition) => drop(consumer.tenures.remove(partition)),
            Fact::Paused(partition, is_paused) => {
                consumer.tenure(partition)?.is_paused = *is_paused
            }
            Fact::Sought(partition, offset) => {
                consumer.tenure(partition)?.seek(*offset);
                let account = self.account(partition);
                account.furthest_seek = account.furthest_seek.max(*offset);
                account.handed_over = 0;
            }
            Fact::Reset(reset) => self.reset(actor, reset)?,
            Fact::Delivered(record, id) => self.deliver(actor, record, *id)?,
            Fact::Done(record) => self.finish(actor, record),
            Fact::Dropped(record) => {
                consumer.has_dropped = true;
                if let Some(tenure) = consumer.tenures.get_mut(&record.partition) {
                    tenure.abandon(record);
                }
            }
            Fact::PollFailed(error) if error.kind() == ErrorKind::Unfinished => {
                let has_dropped = std::mem::take(&mut consumer.has_dropped);
                ensure!(has_dropped, "promise 3: nothing was dropped");
                consumer
                    .tenures
                    .values_mut()
                    .for_each(Tenure::hear_of_drops);
            }
            Fact::PollFailed(error) if error.kind() == ErrorKind::Position => {
                bail!("promise 4: the position is in the log")
            }
            Fact::CommitAsked => self.ask_for_commit(actor),
            Fact::CommitAnswered(Ok(())) if self.plan.is_mild() => self.confirm_commit(actor)?,
            _ => {}
        }
        Ok(())
    }

    fn assign(&mut self, actor: ActorId, partition: &Partition, epoch: Option<i32>) -> Result<()> {
        let account = self.account(partition);
        if let Some(epoch) = epoch {
            // A static member's successor takes over its epoch.
            let is_shared = account
                .owner
                .is_some_and(|(at, other)| at == epoch && other.part != actor.part);
            ensure!(
                !is_shared,
                "{:?} has the partition in that epoch",
                account.owner
            );
            account.owner = account.owner.max(Some((epoch, actor)));
        }
        let is_resumed = account.committed.is_some();
        let consumer = self.consumers.entry(actor).or_default();
        consumer
            .tenures
            .insert(partition.clone(), Tenure::default());
        consumer
            .resumed
            .extend(is_resumed.then(|| partition.clone()));
        Ok(())
    }

    fn reset(&mut self, actor: ActorId, reset: &Reset) -> Result<()> {
        let log_start = self.account(&reset.partition).log_start;
        let consumer = self.consumers.entry(actor).or_default();
        let has_reason = match reset.reason {
            ResetReason::NothingCommitted => !consumer.resumed.contains(&reset.partition),
            ResetReason::OutOfRange => reset.from.is_some_and(|from| from < log_start),
            _ => false,
        };
        ensure!(has_reason, "promise 4: no broker can have said so");
        ensure!(
            reset.to <= log_start,
            "promise 4: the log starts at {log_start}"
        );
        if reset.reason == ResetReason::OutOfRange {
            consumer.tenure(&reset.partition)?.seek(reset.to);
        }
        Ok(())
    }

    fn deliver(&mut self, actor: ActorId, record: &Handed, id: RecordId) -> Result<()> {
        self.history.confirm(record, id)?;

        let account = &self.accounts[&record.partition];
        let is_repeated = self.plan.is_mild() && record.offset < account.handed_over;
        ensure!(
            !is_repeated,
            "promise 3: all below {} was done",
            account.handed_over
        );
        // It is not told what it owns.
        if self.plan.parts[actor.part].role == Role::Member(Intake::Polls) {
            return Ok(());
        }
        let is_owner = account.owner.is_none_or(|(_, owner)| owner == actor);
        ensure!(
            is_owner || self.plan.has_evictions,
            "{:?} has the partition",
            account.owner
        );
        let consumer = self.consumers.entry(actor).or_default();
        consumer
            .tenure(&record.partition)?
            .deliver(record, &account.kept)
    }

    fn finish(&mut self, actor: ActorId, record: &Handed) {
        let account = self
            .accounts
            .get_mut(&record.partition)
            .expect("it was delivered");
        let consumer = self.consumers.entry(actor).or_default();
        let end_of_done = consumer
            .tenures
            .get_mut(&record.partition)
            .and_then(|tenure| {
                tenure.finish(record);
                tenure.end_of_done(&account.kept)
            });
        if self.plan.parts[actor.part].commits_automatically() {
            account.committable.insert(record.offset);
            account.handed_over = account.handed_over.max(end_of_done.unwrap_or(0));
        } else {
            consumer.uncommitted.push(record.clone());
        }
    }

    fn ask_for_commit(&mut self, actor: ActorId) {
        let consumer = self.consumers.entry(actor).or_default();
        for record in consumer.uncommitted.drain(..) {
            let account = self
                .accounts
                .get_mut(&record.partition)
                .expect("it was delivered");
            account.committable.insert(record.offset);
        }
        let aims = consumer.tenures.iter().filter_map(|(partition, tenure)| {
            Some((
                partition.clone(),
                tenure.end_of_done(&self.accounts[partition].kept)?,
            ))
        });
        consumer.aims = aims.collect();
    }

    /// In a storm, an older commit that was delayed may land on top of it.
    fn confirm_commit(&mut self, actor: ActorId) -> Result<()> {
        for (partition, aim) in std::mem::take(&mut self.consumers.entry(actor).or_default().aims) {
            let account = self.account(&partition);
            ensure!(
                account.committed >= Some(aim),
                "promise 3: {partition} is done up to {aim}"
            );
            account.handed_over = account.handed_over.max(aim);
        }
        Ok(())
    }

    fn account(&mut self, partition: &Partition) -> &mut Account {
        self.accounts.entry(partition.clone()).or_default()
    }
}

impl Account {
    fn commit(&mut self, offset: i64) -> Result<()> {
        self.committed = Some(offset);
        let mut passed = self.kept.range(self.furthest_seek.min(offset)..offset);
        let unfinished = passed.find(|offset| !self.committable.contains(offset));
        ensure!(
            unfinished.is_none(),
            "promise 3: it passes {unfinished:?}, which is not done"
        );
        Ok(())
    }
}

impl Consumer {
    fn tenure(&mut self, partition: &Partition) -> Result<&mut Tenure> {
        self.tenures
            .get_mut(partition)
            .context("the partition is not assigned")
    }
}
