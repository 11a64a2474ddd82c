//! Holds a history to the promises of `docs/guarantees.md`.
//!
//! | Promise | Checked by |
//! |---|---|
//! | 1, once and in order; 2, every send ends | [`writing`], [`transactions`] |
//! | 3, only done records are committed; 4, no reset without a reason | [`reading`], [`tenure`], [`workers`] |
//! | 5, every future may be dropped | All of them, since the actors keep dropping futures; and the director, which looks for leaks |
//! | 6, budgets; 7, no busy loop; 8, nothing holds up a healthy partition | [`conduct`]; the sandbox for panics; the director for progress |

mod conduct;
mod reading;
mod tenure;
mod transactions;
mod workers;
mod writing;

use anyhow::{Context, bail};
use ottla_tests::Result;

use crate::history::{ActorId, Entry, Fact, History};
use crate::plan::{Plan, Weather};

pub(crate) fn all(plan: &Plan, history: &History) -> Result<()> {
    conduct::check(plan, history)?;
    if plan.weather == Weather::Garbled || transactions::may_leave_strays(plan, history)? {
        return Ok(());
    }
    writing::check(plan, history)?;
    transactions::check(plan, history)?;
    reading::check(plan, history)?;
    workers::check(plan, history)?;
    for entry in &history.entries {
        if let Fact::Stuck(how) = &entry.fact {
            bail!("after healing: {how}");
        }
    }
    Ok(())
}

/// Shows each of the actors' entries to a check, and names the one that it fails on.
fn each_deed<'a>(
    history: &'a History,
    mut check: impl FnMut(ActorId, &'a Entry) -> Result<()>,
) -> Result<()> {
    for entry in &history.entries {
        if let Some(actor) = entry.actor {
            check(actor, entry).with_context(|| format!("at {entry}"))?;
        }
    }
    Ok(())
}
