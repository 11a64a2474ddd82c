//! The limits on unsent records, and who gets the room that comes free.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use ottla_memory::{Budget, lock};
use ottla_protocol::{Failure, Kind, counted};

use super::inbox::Inbox;
use super::{Intake, Lane, LaneId};

/// The budget counts as full when less than one part in this many is free.
const NEARLY_FULL_FRACTION: usize = 8;

/// The bytes that waiting senders need, oldest sender first.
#[derive(Debug, Default)]
pub(super) struct Claims {
    bytes: BTreeMap<(Instant, u64), usize>,
    next_id: u64,
}

/// A waiting sender's need for room, which later senders of every topic leave alone. Without it, a
/// stream of small records would take each byte that comes free, and a large one never fit.
#[derive(Debug)]
pub struct Claim<'a> {
    intake: &'a Intake,
    key: (Instant, u64),
    bytes: usize,
}

/// The lane with the most unsent records. Finding it takes a pass over all batches, which a stream
/// of refused sends must not repeat.
#[derive(Debug)]
pub(super) struct Hoarder {
    lane: Arc<Lane>,
    records: u64,
    /// How many batches had opened, and how many had no outcome, when it was found.
    as_of: (u64, usize),
}

impl Intake {
    /// The budget for unsent records.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// A size that no record can exceed. With its framing, a somewhat smaller one is refused too.
    pub fn max_record_bytes(&self) -> usize {
        let settings = &self.settings;
        settings.max_request_size.min(settings.buffer_memory)
    }

    /// Claims `bytes` for a send that began at `since`.
    pub fn claim(&self, since: Instant, bytes: usize) -> Claim<'_> {
        let mut claims = lock(&self.claims);
        let key = (since, claims.next_id);
        claims.next_id += 1;
        claims.bytes.insert(key, bytes);
        Claim {
            intake: self,
            key,
            bytes,
        }
    }

    /// Why a sender cannot have room, naming the partition that holds the most.
    pub fn why_full(&self) -> Failure {
        let limit = match self.record_limit_reached() {
            Some(most) => format!("queue.buffering.max.messages ({most})"),
            None => format!("buffer.memory ({} bytes)", self.budget.limit()),
        };
        let Some((lane, records)) = lock(&self.inbox).hoarder() else {
            return Failure::new(Kind::BufferFull, format!("{limit} is used up"));
        };
        let message = format!(
            "{limit} is used up, most of all by {} for {}",
            counted(records, "unsent record", "unsent records"),
            lane.place
        );
        Failure::new(Kind::BufferFull, message)
            .in_partition(&lane.place)
            .after(lane.trouble().as_ref())
    }

    /// Whether a sender waits for room, or the next one may have to.
    pub(super) fn is_full(&self) -> bool {
        !lock(&self.claims).bytes.is_empty()
            || self.budget.room() < self.budget.limit() / NEARLY_FULL_FRACTION
            || self.record_limit_reached().is_some()
    }

    /// The bytes that a send which began at `since` may take.
    pub(super) fn room_for(&self, since: Instant) -> usize {
        let claimed = match lock(&self.claims).bytes.first_key_value() {
            Some(((oldest, _), bytes)) if *oldest < since => *bytes,
            _ => 0,
        };
        self.budget.room().saturating_sub(claimed)
    }

    /// Counts `count` more records against `max_buffered_records`, unless they would pass it.
    #[inline]
    pub(super) fn admit_records(&self, count: usize) -> bool {
        let Some(most) = self.settings.max_buffered_records else {
            return true;
        };
        let within = |buffered: usize| Some(buffered + count).filter(|total| *total <= most);
        self.buffered_records
            .try_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .is_ok()
    }

    /// Takes back an admission. It wakes nobody, or a sender that found no room would wake itself.
    pub(super) fn unadmit_records(&self, count: usize) {
        if self.settings.max_buffered_records.is_some() {
            self.buffered_records.fetch_sub(count, Ordering::Relaxed);
        }
    }

    /// Lets other records take the place of those that have their outcome.
    pub(super) fn release_records(&self, count: usize) {
        if self.settings.max_buffered_records.is_some() {
            self.unadmit_records(count);
            self.budget.wake_waiters();
        }
    }

    fn record_limit_reached(&self) -> Option<usize> {
        let most = self.settings.max_buffered_records?;
        (self.buffered_records.load(Ordering::Relaxed) >= most).then_some(most)
    }
}

impl Claim<'_> {
    /// How many bytes are claimed.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the room is there now, so that another attempt is worth its cost.
    pub fn is_met(&self) -> bool {
        self.bytes <= self.intake.room_for(self.key.0)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.intake.claims).bytes.remove(&self.key);
        self.intake.budget.wake_waiters();
    }
}

impl Inbox {
    fn hoarder(&mut self) -> Option<(Arc<Lane>, u64)> {
        let as_of = (self.next_batch, self.unresolved.len());
        self.hoarder.take_if(|known| known.as_of != as_of);
        if self.hoarder.is_none() {
            let mut backlogs: BTreeMap<LaneId, (&Arc<Lane>, u64)> = BTreeMap::new();
            for fate in self.unresolved.values() {
                let (_, records) = backlogs.entry(fate.lane.id).or_insert((&fate.lane, 0));
                *records += u64::from(fate.unresolved());
            }
            let largest = backlogs.into_values().max_by_key(|(_, records)| *records);
            self.hoarder = largest.map(|(lane, records)| Hoarder {
                lane: lane.clone(),
                records,
                as_of,
            });
        }
        let hoarder = self.hoarder.as_ref()?;
        Some((hoarder.lane.clone(), hoarder.records))
    }
}
