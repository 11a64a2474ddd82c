//! The values and keys of a measurement, all built before it starts.

use std::fmt::NumBuffer;
use std::iter::repeat_with;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use fastrand::Rng;

/// The default of a broker's `socket.request.max.bytes`.
const MAX_RECORD_SIZE: i64 = 100 << 20;
/// As many keys take 240 MB.
const MAX_KEYS: i64 = 10_000_000;
/// Random values repeat only after this many bytes, so that no codec finds one twice in a batch.
const RANDOM_POOL_BYTES: usize = 1 << 20;

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct PayloadArgs {
    /// Send values of this many random capital letters
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(..=MAX_RECORD_SIZE))]
    record_size: Option<u32>,

    /// Send this file's lines as values, in order, again and again
    #[arg(long, value_name = "FILE")]
    payload_file: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct KeyArgs {
    /// How keys are chosen. They are numbers in decimal text
    #[arg(long, value_enum, default_value_t = Distribution::None)]
    key_distribution: Distribution,

    /// Keys are below this number
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_KEYS))]
    record_key_range: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Distribution {
    /// No keys
    None,
    /// Count up from 0, again and again
    Range,
    /// Draw each at random
    Random,
}

/// Byte strings in one buffer, which are taken in turn without end.
pub(super) struct Cycle {
    bytes: Vec<u8>,
    /// Never empty.
    spans: Vec<Range<usize>>,
    next: usize,
}

pub(super) enum Keys {
    None,
    InTurn(Cycle),
    AtRandom(Cycle, Rng),
}

impl PayloadArgs {
    pub(super) fn build(&self) -> Result<Cycle> {
        match &self.payload_file {
            Some(path) => lines_of(path),
            None => Ok(random_letters(self.record_size.unwrap_or(0) as usize)),
        }
    }
}

impl KeyArgs {
    pub(super) fn build(&self) -> Result<Keys> {
        Ok(match (self.key_distribution, self.record_key_range) {
            (Distribution::None, None) => Keys::None,
            (Distribution::None, Some(_)) => {
                bail!("--record-key-range needs --key-distribution range or random")
            }
            (_, None) => bail!("--key-distribution range or random needs --record-key-range"),
            (Distribution::Range, Some(count)) => Keys::InTurn(numbers_below(count)),
            (Distribution::Random, Some(count)) => Keys::AtRandom(numbers_below(count), Rng::new()),
        })
    }
}

impl Cycle {
    fn new(bytes: Vec<u8>, spans: Vec<Range<usize>>) -> Self {
        let next = 0;
        Self { bytes, spans, next }
    }

    #[inline]
    pub(super) fn take(&mut self) -> &[u8] {
        let index = self.next;
        self.next += 1;
        if self.next == self.spans.len() {
            self.next = 0;
        }
        self.get(index)
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.spans[index].clone()]
    }
}

impl Keys {
    #[inline]
    pub(super) fn take(&mut self) -> Option<&[u8]> {
        match self {
            Self::None => None,
            Self::InTurn(keys) => Some(keys.take()),
            Self::AtRandom(keys, rng) => Some(keys.get(rng.usize(..keys.spans.len()))),
        }
    }
}

fn lines_of(path: &Path) -> Result<Cycle> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut spans, mut start) = (Vec::new(), 0);
    for end in memchr::memchr_iter(b'\n', &bytes).chain([bytes.len()]) {
        if end > start {
            spans.push(start..end);
        }
        start = end + 1;
    }
    ensure!(!spans.is_empty(), "{} has no lines to send", path.display());
    Ok(Cycle::new(bytes, spans))
}

fn random_letters(size: usize) -> Cycle {
    let count = RANDOM_POOL_BYTES.div_ceil(size.max(1));
    let mut rng = Rng::new();
    let bytes = repeat_with(|| rng.u8(b'A'..=b'Z')).take(count * size);
    let spans = (0..count).map(|index| index * size..(index + 1) * size);
    Cycle::new(bytes.collect(), spans.collect())
}

fn numbers_below(count: u32) -> Cycle {
    let (mut bytes, mut digits) = (Vec::new(), NumBuffer::new());
    let append = |number: u32| {
        let start = bytes.len();
        bytes.extend_from_slice(number.format_into(&mut digits).as_bytes());
        start..bytes.len()
    };
    let spans = (0..count).map(append).collect();
    Cycle::new(bytes, spans)
}
