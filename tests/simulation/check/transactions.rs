//! A transaction is visible whole or not at all, as it reported; and a copy is made exactly once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use ottla::Outcome;
use ottla_testkit::Release;
use ottla_tests::Result;

use super::each_deed;
use super::writing::{Places, places};
use crate::history::{ActorId, Fact, History, RecordId};
use crate::plan::{COPIES, Plan};

struct Transaction {
    records: Vec<RecordId>,
    /// `None` while it is in doubt.
    is_committed: Option<bool>,
}

pub(super) fn check(plan: &Plan, history: &History) -> Result<()> {
    let places = places(history)?;
    let all = transactions(plan, history)?.into_values().flatten();
    for Transaction {
        records,
        is_committed,
    } in all
    {
        let visible = records.iter().filter(|id| places.contains_key(id)).count();
        let is_true = (visible == records.len() && is_committed != Some(false))
            || (visible == 0 && is_committed != Some(true));
        ensure!(
            is_true,
            "promise 1: {visible} of {records:?} are visible; committed: {is_committed:?}"
        );
    }
    check_copies(history, &places)?;
    check_all_copied(plan, history)
}

/// Every record that the group has passed was copied, unless compaction or retention took it.
fn check_all_copied(plan: &Plan, history: &History) -> Result<()> {
    if !plan.has_copiers() {
        return Ok(());
    }
    let copied = BTreeSet::from_iter(copies(history));
    let (mut removed, mut committed) = (BTreeSet::new(), BTreeMap::new());
    for entry in &history.entries {
        match &entry.fact {
            Fact::Removed {
                partition, offsets, ..
            } => removed.extend(offsets.iter().map(|offset| (partition, *offset))),
            Fact::Committed { partition, offset } => drop(committed.insert(partition, *offset)),
            _ => {}
        }
    }
    for (id, place) in places(history)? {
        let is_passed = committed.get(place.0).is_some_and(|end| place.1 < *end);
        let is_accounted_for = !is_passed || copied.contains(&id) || removed.contains(&place);
        ensure!(
            is_accounted_for,
            "promise 3: record {id} at {place:?} was never copied"
        );
    }
    Ok(())
}

/// Before 3.6 a broker takes a transactional write without asking the coordinator (KIP-890). If an
/// instance ends with one under way, that can join its successor's transaction, in any client.
pub(super) fn may_leave_strays(plan: &Plan, history: &History) -> Result<bool> {
    if plan.is_mild() || plan.release > Release::V2_8 {
        return Ok(false);
    }
    let lives = Vec::from_iter(transactions(plan, history)?);
    let is_unsettled = |last: &Transaction| last.is_committed != Some(true);
    Ok(lives.array_windows().any(|[(actor, own), (next, _)]| {
        actor.part == next.part && own.last().is_some_and(is_unsettled)
    }))
}

fn transactions(plan: &Plan, history: &History) -> Result<BTreeMap<ActorId, Vec<Transaction>>> {
    let mut by_actor = BTreeMap::<_, Vec<Transaction>>::new();
    each_deed(history, |actor, entry| {
        if !plan.parts[actor.part].role.is_transactional() {
            return Ok(());
        }
        let all = by_actor.entry(actor).or_default();
        match (&entry.fact, all.last_mut()) {
            (Fact::Begun, _) => all.push(Transaction {
                records: Vec::new(),
                is_committed: Some(false),
            }),
            (Fact::Sent(id, _), Some(latest)) => latest.records.push(*id),
            (Fact::Committing, Some(latest)) => latest.is_committed = None,
            (Fact::Concluded(Ok(())), Some(latest)) => latest.is_committed = Some(true),
            (Fact::Concluded(Err(error)), Some(latest)) => {
                let outcome = error.outcome().context("promise 2: it has no outcome")?;
                latest.is_committed = (outcome == Outcome::NotWritten).then_some(false);
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(by_actor)
}

/// Each source partition's copies are in order, and so none is there twice.
fn check_copies(history: &History, places: &Places<'_>) -> Result<()> {
    let mut latest = BTreeMap::new();
    for id in copies(history) {
        let place = places.get(&id);
        let (partition, offset) = place.with_context(|| format!("copy {id} has no original"))?;
        let earlier = latest.insert(partition, offset);
        ensure!(
            earlier < Some(offset),
            "promise 3: {offset} of {partition} was copied after {earlier:?}"
        );
    }
    Ok(())
}

fn copies(history: &History) -> impl Iterator<Item = RecordId> {
    let logs = history
        .logs
        .iter()
        .filter(|(partition, _)| partition.topic() == COPIES);
    logs.flat_map(|(_, log)| log.values().copied())
}
