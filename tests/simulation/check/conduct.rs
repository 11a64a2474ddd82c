//! What the client takes and how it fails: memory, requests, time and errors.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use ottla::{Error, ErrorKind};
use ottla_testkit::{ErrorCode, Release};
use ottla_tests::{Result, seconds};

use super::each_deed;
use crate::history::{Ending, Fact, History};
use crate::plan::{Part, Plan, Role, Weather};

/// One oversized batch for each broker and one decompressed batch, as large as any in a run.
const BEYOND_THE_BUDGETS: u64 = 32 * 1024;

/// A callback, and the parts of a batch that is split, are charged without waiting for room.
const BOOKKEEPING: u64 = 4 * 1024;

/// An actor's requests and dials draw on an allowance, which time and its own deeds refill.
const MOST_ALLOWANCE: f64 = 500.0;
/// While no broker answers, each look-up tries them all.
const REQUESTS_PER_SECOND_AND_BROKER: f64 = 30.0;
const REQUESTS_PER_DEED: f64 = 4.0;

/// Less than a fetch may be parked, or a broken partition is retried.
const QUICKLY: Duration = seconds(2);

pub(super) fn check(plan: &Plan, history: &History) -> Result<()> {
    check_request_rate(plan, history)?;
    if plan.weather == Weather::Calm {
        check_speed(plan, history)?;
    }
    if plan.weather != Weather::Garbled {
        // A garbled length looks like an oversized batch.
        check_memory(plan, history)?;
        check_errors(plan, history)?;
    }
    Ok(())
}

fn check_memory(plan: &Plan, history: &History) -> Result<()> {
    each_deed(history, |actor, entry| {
        match entry.fact {
            Fact::Buffered(bytes) => {
                let most = budget_of(&plan.parts[actor.part]);
                ensure!(bytes as u64 <= most, "promise 6: the budget is {most}");
            }
            Fact::Closed { buffered } => ensure!(buffered == 0, "promise 6: room has leaked"),
            _ => {}
        }
        Ok(())
    })
}

fn budget_of(part: &Part) -> u64 {
    let setting = |name| part.settings.number(name);
    match part.role {
        Role::Producer => setting("buffer.memory") + BOOKKEEPING,
        _ => setting("fetch.memory") + setting("decompression.memory") + BEYOND_THE_BUDGETS,
    }
}

fn check_request_rate(plan: &Plan, history: &History) -> Result<()> {
    let per_second = REQUESTS_PER_SECOND_AND_BROKER * f64::from(plan.brokers);
    let mut allowances = BTreeMap::new();
    each_deed(history, |actor, entry| {
        let (left, since) = allowances
            .entry(actor)
            .or_insert((MOST_ALLOWANCE, entry.time));
        *left += (entry.time - *since).as_secs_f64() * per_second;
        *left += match entry.fact {
            Fact::Request { .. } | Fact::Dialled | Fact::PollFailed(_) => -1.0,
            Fact::Buffered(_) => 0.0,
            Fact::Begun => 5.0 * REQUESTS_PER_DEED,
            _ => REQUESTS_PER_DEED,
        };
        (*left, *since) = (left.min(MOST_ALLOWANCE), entry.time);
        ensure!(
            *left >= 0.0,
            "promise 7: requests or errors come in a busy loop"
        );
        Ok(())
    })
}

/// Neither a broken partition nor a parked fetch or join delays a send or a loner's commit.
fn check_speed(plan: &Plan, history: &History) -> Result<()> {
    let (mut sends, mut commits) = (BTreeMap::new(), BTreeMap::new());
    each_deed(history, |actor, entry| {
        let is_loner = matches!(plan.parts[actor.part].role, Role::Loner(_));
        let began = match &entry.fact {
            Fact::Sent(_, Some(partition)) if plan.is_broken(partition) => None,
            Fact::Sent(id, _) => sends.insert(*id, entry.time),
            Fact::Ended(id, _) => sends.remove(id),
            Fact::CommitAsked => commits.insert(actor, entry.time).and(None),
            Fact::CommitAnswered(_) if is_loner => commits.remove(&actor),
            _ => None,
        };
        let took = began.map_or(Duration::ZERO, |began| entry.time - began);
        ensure!(took <= QUICKLY, "promise 8: it took {took:?}");
        Ok(())
    })
}

/// Mild weather reaches no application, and a storm stops one only for the documented reasons.
fn check_errors(plan: &Plan, history: &History) -> Result<()> {
    each_deed(history, |actor, entry| {
        let is_allowed = match &entry.fact {
            Fact::Failed(error) => may_stop_an_actor(plan, error),
            _ if !plan.is_mild() => true,
            Fact::Lost(_) => false,
            // A rebalance has overtaken its offsets.
            Fact::Concluded(Err(error)) if error.aborted() => {
                plan.parts[actor.part].role.subscribes()
            }
            Fact::Ended(_, Ending::Reported(Err(error)))
            | Fact::Concluded(Err(error))
            | Fact::PollFailed(error)
            | Fact::CommitAnswered(Err(error)) => is_to_be_expected(plan, error),
            _ => true,
        };
        if !is_allowed {
            bail!("nothing in {:?} weather calls for that", plan.weather);
        }
        Ok(())
    })
}

fn may_stop_an_actor(plan: &Plan, error: &Error) -> bool {
    match error.kind() {
        // That release cannot renew the epoch of a producer that has aborted a write in flight.
        ErrorKind::Unsupported => plan.release == Release::V2_4,
        ErrorKind::Aborted
        | ErrorKind::Fenced
        | ErrorKind::Membership
        | ErrorKind::Timeout
        | ErrorKind::Network
        | ErrorKind::Protocol => !plan.is_mild(),
        _ => false,
    }
}

/// The application asked for it, or it concerns the broken partition.
fn is_to_be_expected(plan: &Plan, error: &Error) -> bool {
    let place = error.topic().zip(error.partition());
    let is_broken = |(topic, index)| plan.is_broken(&ottla::Partition::new(topic, index));
    matches!(
        error.kind(),
        ErrorKind::BufferFull | ErrorKind::Closed | ErrorKind::Unfinished
    ) || place.is_some_and(is_broken)
// A fault has taken the predecessor's farewell.
|| (plan.weather == Weather::Breezy && error.code() == Some(ErrorCode::UNRELEASED_INSTANCE_ID.0))
}
