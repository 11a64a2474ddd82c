//! The real client against the embedded cluster, under a workload and faults that one seed chooses.
//!
//! A [`Plan`] is drawn from the seed. The [`director`] has [`actors`] play it on the paused clock,
//! and they write a [`History`], which [`check`] holds to the promises of `docs/guarantees.md`.

mod actors;
mod check;
mod director;
mod history;
mod plan;
mod sandbox;
mod wire;
mod world;

use anyhow::{bail, ensure};
use ottla_tests::{Result, seeds};

use crate::history::History;
use crate::plan::Plan;

/// One seed in this many is played twice.
const REPEAT_EVERY: u64 = 16;
const MOST_FAILURES: usize = 10;

#[test]
fn every_promise_holds() -> Result<()> {
    let mut failed = Vec::new();
    for seed in seeds(0..300)? {
        if let Err(error) = simulate(seed) {
            let replay = format!("RUST_LOG=info OTTLA_SEEDS={seed}..{}", seed + 1);
            eprintln!("seed {seed}: {error:#}");
            eprintln!("    {replay} cargo test -p ottla-tests --test simulation");
            failed.push(seed);
        }
        if failed.len() == MOST_FAILURES {
            break;
        }
    }
    ensure!(failed.is_empty(), "seeds {failed:?} failed");
    Ok(())
}

fn simulate(seed: u64) -> Result<()> {
    let play = || sandbox::run(move || director::direct(Plan::draw(seed)));
    let history = play()?;
    check::all(&Plan::draw(seed), &history)?;
    if seed.is_multiple_of(REPEAT_EVERY) {
        compare(&history, &play()?)?;
    }
    Ok(())
}

/// A history holds each request with its time and a digest of its bytes.
fn compare(first: &History, second: &History) -> Result<()> {
    for (first, second) in first.entries.iter().zip(&second.entries) {
        if first.to_string() != second.to_string() {
            bail!("the run does not repeat: `{first}` became `{second}`");
        }
    }
    let is_as_long = first.entries.len() == second.entries.len();
    ensure!(is_as_long, "the run does not repeat: it ends elsewhere");
    Ok(())
}
