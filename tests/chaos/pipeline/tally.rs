//! What went in and what came out, in constant memory.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use ottla::OwnedRecord;

pub(crate) const KEYS: u8 = 30;

#[derive(Debug, Default)]
pub(crate) struct Tally(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    counts: Counts,
    next_by_key: [u64; KEYS as usize],
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) sent: u64,
    /// Counts only as far as the slowest key has come, so that one stalled partition shows.
    pub(crate) handled: u64,
    pub(crate) repeats: u64,
}

impl Tally {
    pub(crate) fn counts(&self) -> Counts {
        self.0.lock().unwrap().counts
    }

    pub(crate) fn on_sent(&self) {
        self.0.lock().unwrap().counts.sent += 1;
    }

    /// Fails if an earlier number of the key has not been handled.
    pub(crate) fn on_handled(&self, record: &OwnedRecord) -> Result<()> {
        let number = u64::from_be_bytes(record.value().unwrap_or_default().try_into()?);
        let State {
            counts,
            next_by_key,
        } = &mut *self.0.lock().unwrap();
        let key = record.key().and_then(<[u8]>::first).context("no key")?;
        let next = &mut next_by_key[usize::from(*key)];
        ensure!(number <= *next, "key {key:?} has {number} before {next}");
        if number < *next {
            counts.repeats += 1;
        } else {
            *next += 1;
        }
        let slowest = next_by_key.iter().min().unwrap_or(&0);
        counts.handled = u64::from(KEYS) * slowest;
        Ok(())
    }
}
