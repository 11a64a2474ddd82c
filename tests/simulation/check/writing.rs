//! Promises 1 and 2: the logs agree with what each send reported, and each reported in time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ottla::{Error, Outcome, Partition};
use ottla_tests::{Result, millis};

use super::each_deed;
use crate::history::{ActorId, Ending, Fact, History, RecordId};
use crate::plan::{COPIES, Plan, Role};

pub(super) type Places<'a> = BTreeMap<RecordId, (&'a Partition, i64)>;

/// One producer's records that nobody waited for.
#[derive(Default)]
struct Unseen {
    missing: u64,
    missing_at_flush: u64,
    reported: u64,
}

pub(super) fn check(plan: &Plan, history: &History) -> Result<()> {
    let places = places(history)?;
    check_order(plan, history, &places)?;
    check_deadlines(plan, history)?;
    check_flushes(history, &places)?;
    each_deed(history, |_, entry| match &entry.fact {
        Fact::Ended(id, ending) => check_ending(plan, ending, places.get(id)),
        _ => Ok(()),
    })
}

/// Where each record is, which is in one place only.
pub(super) fn places(history: &History) -> Result<Places<'_>> {
    let mut places = Places::new();
    for (partition, log) in history.logs.iter().filter(|(it, _)| it.topic() != COPIES) {
        for (offset, id) in log {
            ensure!(
                *id != RecordId::MAX,
                "promise 1: {offset} of {partition} is damaged"
            );
            if let Some(first) = places.insert(*id, (partition, *offset)) {
                bail!("promise 1: record {id} is at {first:?} and at {offset} of {partition}");
            }
        }
    }
    Ok(places)
}

fn check_order(plan: &Plan, history: &History, places: &Places<'_>) -> Result<()> {
    let in_doubt = in_doubt(plan, history)?;
    // Nothing fences an unanswered write once its producer has a new id: see the guarantees.
    let may_overtake = |later: RecordId, earlier: RecordId| {
        let ids = &history.producer_ids;
        in_doubt.contains(&earlier) && ids[&earlier] != ids[&later]
    };
    let mut written = BTreeMap::<_, BTreeMap<i64, RecordId>>::new();
    each_deed(history, |actor, entry| {
        if let Fact::Sent(id, asked) = &entry.fact
            && let Some((partition, offset)) = places.get(id)
        {
            let is_as_asked = asked.as_ref().is_none_or(|asked| asked == *partition);
            ensure!(is_as_asked, "promise 1: it is in {partition}");
            let earlier = written.entry((actor, partition)).or_default();
            for (there, overtaken) in earlier.range(offset..) {
                ensure!(
                    may_overtake(*id, *overtaken),
                    "promise 1: it is at {offset}, before {there}"
                );
            }
            earlier.insert(*offset, *id);
        }
        Ok(())
    })
}

/// The records outside transactions whose outcome is unknown, or was never looked at.
fn in_doubt(plan: &Plan, history: &History) -> Result<BTreeSet<RecordId>> {
    let mut records = BTreeSet::new();
    each_deed(history, |actor, entry| {
        match &entry.fact {
            Fact::Sent(id, _) if plan.parts[actor.part].role == Role::Producer => {
                records.insert(*id);
            }
            Fact::Ended(id, Ending::Reported(result)) => {
                let outcome = result.as_ref().err().and_then(Error::outcome);
                if outcome != Some(Outcome::Unknown) {
                    records.remove(id);
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(records)
}

fn check_deadlines(plan: &Plan, history: &History) -> Result<()> {
    let mut deadlines = BTreeMap::<RecordId, Duration>::new();
    each_deed(history, |actor, entry| {
        let part = &plan.parts[actor.part];
        match &entry.fact {
            Fact::Sent(id, _) if part.role == Role::Producer => {
                let limit = millis(part.settings.number("delivery.timeout.ms"));
                deadlines.insert(*id, entry.time + limit);
            }
            Fact::Ended(id, _) => {
                let deadline = deadlines
                    .remove(id)
                    .context("promise 2: it has ended twice")?;
                ensure!(
                    entry.time <= deadline,
                    "promise 2: it was due at {deadline:?}"
                );
            }
            _ => {}
        }
        Ok(())
    })?;
    let end = history.entries.last().map(|entry| entry.time);
    let overdue = deadlines
        .iter()
        .find(|(_, deadline)| Some(**deadline) < end);
    ensure!(
        overdue.is_none(),
        "promise 2: a send never ended: {overdue:?}"
    );
    Ok(())
}

fn check_ending(plan: &Plan, ending: &Ending, place: Option<&(&Partition, i64)>) -> Result<()> {
    let is_true = match ending {
        Ending::Reported(Ok(written)) => place.is_some_and(|(partition, offset)| {
            partition.index() == written.partition && written.offset.is_none_or(|it| it == *offset)
        }),
        Ending::Reported(Err(error)) => {
            let outcome = error.outcome().context("promise 2: it has no outcome")?;
            outcome == Outcome::Unknown || place.is_none()
        }
        Ending::Withdrawn => place.is_none(),
        // Even if the producer was dropped at once.
        Ending::Forgotten => place.is_some() || !plan.is_mild() || plan.broken.is_some(),
        Ending::Interrupted => true,
    };
    ensure!(is_true, "promise 2: the record is at {place:?}");
    Ok(())
}

/// A flush succeeds only once each earlier record is written, or its failure has been taken.
fn check_flushes(history: &History, places: &Places<'_>) -> Result<()> {
    let mut producers = BTreeMap::<ActorId, Unseen>::new();
    each_deed(history, |actor, entry| {
        let unseen = producers.entry(actor).or_default();
        match &entry.fact {
            Fact::Ended(id, Ending::Forgotten) if !places.contains_key(id) => unseen.missing += 1,
            Fact::FailuresTaken(count) => unseen.reported += count,
            Fact::Flushing => unseen.missing_at_flush = unseen.missing,
            Fact::Flushed => {
                let hidden = unseen.missing_at_flush.saturating_sub(unseen.reported);
                ensure!(hidden == 0, "promise 2: {hidden} records failed unseen");
            }
            _ => {}
        }
        Ok(())
    })
}
