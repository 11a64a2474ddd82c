//! Each module is one target: `run` panics if an input shows a fault, and `seeds` makes inputs to
//! start from.

pub mod accumulator;
pub mod assignments;
pub mod batches;
pub mod codecs;
pub mod frames;
pub mod membership;
pub mod properties;
pub mod round_trip;
pub mod sasl;

mod traffic;

// The group's own tests have the drivers that its targets need.
#[allow(dead_code)]
#[path = "../../crates/ottla-group/tests/group/rig.rs"]
mod rig;
#[allow(dead_code)]
#[path = "../../crates/ottla-group/tests/group/stage.rs"]
mod stage;
#[path = "../../crates/ottla-group/tests/group/walk.rs"]
mod walk;

use fastrand::Rng;
use ottla_records::Codec;
use tokio::runtime::Builder;

/// A name, its `run` and its `seeds`.
pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

pub const TARGETS: [Target; 9] = [
    ("accumulator", accumulator::run, noise),
    ("assignments", assignments::run, assignments::seeds),
    ("batches", batches::run, batches::seeds),
    ("codecs", codecs::run, codecs::seeds),
    ("frames", frames::run, frames::seeds),
    ("membership", membership::run, noise),
    ("properties", properties::run, properties::seeds),
    ("round_trip", round_trip::run, noise),
    ("sasl", sasl::run, sasl::seeds),
];

const CODECS: [Codec; 5] = [
    Codec::None,
    Codec::Gzip,
    Codec::Snappy,
    Codec::Lz4,
    Codec::Zstd,
];

/// Seeds for a target whose input is a series of choices.
fn noise() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(0);
    (1..50)
        .map(|len| (0..len * 20).map(|_| rng.u8(..)).collect())
        .collect()
}

/// One generator for every two bytes, so that a mutation changes one step and leaves the others.
fn steps(input: &[u8]) -> impl Iterator<Item = Rng> {
    let (pairs, _) = input.as_chunks();
    pairs
        .iter()
        .map(|pair| Rng::with_seed(u16::from_le_bytes(*pair).into()))
}

fn choose<T: Clone>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()].clone()
}

/// libFuzzer's panic hook aborts, so it also sees a panic in a spawned task.
fn on_a_paused_clock<T>(work: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.unwrap().block_on(work)
}
