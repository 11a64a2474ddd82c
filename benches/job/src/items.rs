//! The records of a job, all built before the first is sent.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::{HOT_KEY, Job};

/// A record. Its slices are static, so that a client that wants `Bytes` pays for no copy and no
/// reference count.
#[derive(Debug, Clone, Copy)]
pub struct Item {
    /// An index into [`Job::topics`].
    pub topic: usize,
    /// The key.
    pub key: Option<&'static [u8]>,
    /// The value.
    pub value: &'static [u8],
}

/// The records that are still to be sent.
#[derive(Debug, Clone)]
pub struct Items {
    keys: &'static [&'static [u8]],
    values: &'static [&'static [u8]],
    topic: Turn,
    key: Turn,
    value: Turn,
    remaining: usize,
}

/// Counts round and round without a division, which would be a good part of a send's cost.
#[derive(Debug, Clone, Copy)]
struct Turn {
    next: usize,
    count: usize,
}

impl Items {
    pub(crate) fn load(job: &Job) -> Result<Self> {
        let payload = fs::read(&job.payload).context("cannot read the payload")?;
        let values = lines(payload.leak());
        ensure!(!values.is_empty(), "the payload has no lines");
        let mut keys = String::new();
        for key in 0..job.keys {
            match key.checked_rem(job.hot_every) {
                Some(0) => writeln!(keys, "{HOT_KEY}")?,
                _ => writeln!(keys, "{key}")?,
            }
        }
        let keys = lines(keys.leak().as_bytes());
        Ok(Self {
            keys,
            values,
            topic: Turn::of(job.topics.len()),
            key: Turn::of(keys.len()),
            value: Turn::of(values.len()),
            remaining: job.records,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.remaining == 0
    }

    /// Cuts the records into `count` runs of nearly equal length.
    pub(crate) fn shares(&self, count: usize) -> Vec<Self> {
        let start_of = |share| self.remaining * share / count;
        let share = |index| Self {
            topic: self.topic.after(start_of(index)),
            key: self.key.after(start_of(index)),
            value: self.value.after(start_of(index)),
            remaining: start_of(index + 1) - start_of(index),
            ..*self
        };
        (0..count).map(share).collect()
    }
}

impl Iterator for Items {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        Some(Item {
            topic: self.topic.take(),
            key: self.keys.get(self.key.take()).copied(),
            value: self.values[self.value.take()],
        })
    }
}

impl Turn {
    fn of(count: usize) -> Self {
        let count = count.max(1);
        Self { next: 0, count }
    }

    fn after(self, steps: usize) -> Self {
        let next = (self.next + steps) % self.count;
        Self { next, ..self }
    }

    #[inline]
    fn take(&mut self) -> usize {
        let taken = self.next;
        self.next = if taken + 1 < self.count { taken + 1 } else { 0 };
        taken
    }
}

fn lines(text: &'static [u8]) -> &'static [&'static [u8]] {
    let lines = text.split(|byte| *byte == b'\n');
    Vec::from_iter(lines.filter(|line| !line.is_empty())).leak()
}
