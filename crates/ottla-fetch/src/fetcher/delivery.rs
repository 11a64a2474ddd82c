//! Handing records out, and taking them back as done or unfinished.

use std::sync::Arc;
use std::time::Instant;

use ottla_memory::Budget;
use ottla_protocol::{Failure, Kind, TopicPartition};
use ottla_records::Entry;

use super::partition::{Obstacle, Partition, Tenure};
use super::{Event, Fetcher, Slot};
use crate::chunk::{Chunk, Pass, Stop};
use crate::{Claim, Selection};

/// A chunk on loan, to be read without the fetcher's lock: decompressing it may take long, and
/// heartbeats must not wait for that.
#[derive(Debug)]
pub struct Reading {
    chunk: Chunk,
    pass: Pass,
    rewinds: u32,
    /// The selection's runs, records and bytes before this reading.
    before: (usize, usize, usize),
    result: Result<Stop, Failure>,
}

/// Where an assigned partition stands.
#[derive(Debug, Clone)]
pub struct Status {
    /// The partition.
    pub place: TopicPartition,
    /// The offset of the next record to deliver, once it is known.
    pub position: Option<i64>,
    /// How many offsets lie between that and the end that was last heard of.
    pub lag: Option<u64>,
    /// Whether it is paused.
    pub is_paused: bool,
}

impl Reading {
    /// Replaces the poll's limits with one on bytes alone.
    pub fn limit_to(&mut self, max_bytes: usize) {
        (self.pass.max_records, self.pass.max_bytes) = (usize::MAX, max_bytes);
    }

    /// Checks, decompresses and indexes records into `selection`, as far as the poll's limits allow.
    pub fn read(&mut self, selection: &mut Selection, decompressed: &Budget) {
        self.result = self.chunk.read(&mut self.pass, selection, decompressed);
    }
}

impl Selection {
    /// Charges the index to the budget, once the poll is complete.
    pub fn charge(&mut self, decompressed: &Budget) {
        let size = self.entries.capacity() * size_of::<Entry>() + size_of_val(&self.runs[..]);
        self.charges = vec![Arc::new(decompressed.reserve(size))];
    }
}

impl Fetcher {
    /// The next event, or the error that has stopped the consumer. Events come before any records.
    pub fn next_event(&mut self) -> Option<Event> {
        self.next_queued_event()
            .or_else(|| self.fatal.clone().map(Event::Error))
    }

    /// The next event that is given only once.
    pub fn next_queued_event(&mut self) -> Option<Event> {
        let event = self.events.pop()?;
        if let Event::Lost(..) = event {
            self.lane.on_loss_told();
        }
        Some(event)
    }

    /// Whether an event is waiting.
    pub fn has_event(&self) -> bool {
        self.events.peek().is_some() || self.fatal.is_some()
    }

    /// Whether the next event is one before which collected records must be handed over.
    pub fn has_urgent_event(&self) -> bool {
        self.has_event()
            && !matches!(
                self.events.peek(),
                Some(Event::Assigned { .. } | Event::Reset(_))
            )
    }

    /// Whether records were held back for the decompressed budget, since this was last asked.
    pub fn take_decompression_refusal(&mut self) -> bool {
        std::mem::take(&mut self.was_refused_decompression)
    }

    /// Lends the oldest chunk, or that of `only`, unless nothing may be read.
    pub fn lend(&mut self, only: Option<Slot>, selection: &Selection) -> Option<Reading> {
        if self.is_suspended {
            return None;
        }
        if self.decompressed.room() == 0 && !self.has_open_batch(only) {
            self.was_refused_decompression = true;
            return None;
        }
        if let Some(slot) = only {
            let reading = self.lend_from(slot, selection);
            if reading.is_none() && selection.entries.is_empty() {
                self.note_hunger(slot);
            }
            return reading;
        }
        while let Some(&slot) = self.ready.front() {
            if let Some(reading) = self.lend_from(slot, selection) {
                return Some(reading);
            }
            self.ready.pop_front();
        }
        None
    }

    /// Takes a chunk back and leases what was read from it, unless the partition was revoked, paused
    /// or sought meanwhile. Says whether the poll may go on to another chunk.
    pub fn take_back(
        &mut self,
        reading: Reading,
        selection: &mut Selection,
        now: impl FnOnce() -> Instant,
    ) -> bool {
        let Reading {
            chunk,
            pass,
            rewinds,
            before,
            result,
        } = reading;
        let slot = pass.claim.slot;
        let partition = self
            .partitions
            .get_mut(&slot)
            .filter(|partition| partition.seeks == pass.claim.seeks);
        let Some(stream) = partition
            .and_then(Partition::stream_mut)
            .filter(|stream| stream.rewinds == rewinds)
        else {
            selection.runs.truncate(before.0);
            selection.entries.truncate(before.1);
            selection.bytes = before.2;
            return true;
        };
        for run in &selection.runs[before.0..] {
            stream
                .progress
                .lease(run.claim.offsets.clone(), run.leader_epoch);
        }
        stream
            .progress
            .pass(pass.claim.offsets.start..pass.reached, pass.leader_epoch);
        stream.expansion = pass.expansion;
        stream.is_borrowed = false;

        match result {
            Ok(Stop::ChunkEnd) => {
                let was_last_of_reply = chunk
                    .reply
                    .as_ref()
                    .is_some_and(|reply| Arc::strong_count(reply) == 1);
                let was_in_the_way = stream.obstacle == Some(Obstacle::Undelivered);
                self.driver_cue |=
                    (self.is_ahead && was_last_of_reply) || was_in_the_way || self.is_split;
                self.ready.pop_front_if(|ready| *ready == slot);
            }
            Ok(Stop::WindowEnd) if stream.progress.window().is_none() => {
                stream.chunks.clear();
                self.driver_cue = true;
            }
            Ok(stop) => {
                stream.chunks.push_front(chunk);
                self.was_refused_decompression |= stop == Stop::BudgetFull;
                return stop == Stop::WindowEnd && !pass.is_full(selection);
            }
            Err(failure) => {
                self.partitions.entry(slot).and_modify(Partition::rewind);
                self.on_failure(slot, failure, now());
                return false;
            }
        }
        !pass.is_full(selection)
    }

    /// Whether the claim's partition has been neither lost nor sought since.
    pub fn is_live(&mut self, claim: &Claim) -> bool {
        self.claimed(claim).is_some()
    }

    /// Marks offsets as done.
    pub fn finish(&mut self, claim: &Claim) {
        if let Some(partition) = self.claimed(claim) {
            let is_revoking = partition.tenure == Tenure::Revoking;
            if let Some(stream) = partition.stream_mut() {
                stream.progress.finish(claim.offsets.clone());
            }
            self.driver_cue |= is_revoking;
        }
    }

    /// Takes back whichever of the offsets are not done, to deliver them again after an error.
    pub fn abandon(&mut self, claim: &Claim) {
        if let Some((place, offset)) = self.redeliver(claim) {
            let message = format!(
                "records of {place} from offset {offset} on were dropped without done(), \
                 and will be delivered again"
            );
            self.report(
                Failure::new(Kind::Unfinished, message)
                    .in_partition(&place)
                    .at_offset(offset),
            );
        }
    }

    /// Makes each partition readable by itself, so that a slow one holds up no other.
    pub fn split(&mut self) {
        self.is_split = true;
        self.ready.clear();
        self.partitions.values_mut().for_each(Partition::rewind);
        self.stir();
    }

    /// The partitions that are being read and were assigned after `slot`, in order.
    pub fn slots_after(&self, slot: Option<Slot>) -> impl Iterator<Item = (Slot, &TopicPartition)> {
        let later = self
            .partitions
            .range(Slot(slot.map_or(0, |slot| slot.0 + 1))..);
        let owned = later.filter(|(_, partition)| partition.tenure == Tenure::Owned);
        owned.map(|(slot, partition)| (*slot, &partition.place))
    }

    /// Whether a partition will deliver nothing more: it was revoked or lost, or has reached its end.
    pub fn has_ended(&self, slot: Slot) -> bool {
        let partition = self
            .partitions
            .get(&slot)
            .filter(|partition| partition.tenure == Tenure::Owned);
        self.fatal.is_some() || partition.is_none_or(has_reached_end)
    }

    /// Whether a bounded consumer has delivered everything up to the end of each partition.
    pub fn is_at_end(&self) -> bool {
        let knows_partitions = !self.awaits_assignment && !self.topics.has_unassigned();
        self.settings.stops_at_end
            && knows_partitions
            && self.partitions.values().all(has_reached_end)
    }

    /// Whether nothing can be delivered only because the application's own leases fill a budget.
    pub fn is_starved(&self) -> bool {
        let has_undelivered = || {
            self.partitions
                .values()
                .filter_map(Partition::stream)
                .any(|s| s.has_undelivered())
        };
        let is_fetching = || self.sources.values().any(|source| source.flight.is_some());
        self.decompressed.room() == 0 || (self.lacks_room && !is_fetching() && !has_undelivered())
    }

    /// Where each assigned partition stands.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        self.slots
            .values()
            .map(|slot| status(&self.partitions[slot]))
    }

    /// Where one partition stands.
    pub fn status(&mut self, place: &TopicPartition) -> Result<Status, Failure> {
        self.owned(place).map(|partition| status(partition))
    }

    /// The latest reason why a partition is not moving.
    pub fn trouble(&self, place: &TopicPartition) -> Option<Failure> {
        let own = self
            .slots
            .get(place)
            .and_then(|slot| self.partitions[slot].trouble.clone());
        let topic = || {
            self.metadata
                .topics
                .get(&place.topic)?
                .failure(&place.topic)
        };
        own.or_else(topic).or(self.metadata.failure.clone())
    }

    pub(super) fn claimed(&mut self, claim: &Claim) -> Option<&mut Partition> {
        self.partitions
            .get_mut(&claim.slot)
            .filter(|partition| partition.seeks == claim.seeks)
    }

    /// Gives the partition and the first offset, if this consumer will deliver any of them again.
    pub(super) fn redeliver(&mut self, claim: &Claim) -> Option<(TopicPartition, i64)> {
        let partition = self.claimed(claim)?;
        let first = partition
            .stream_mut()?
            .progress
            .abandon(claim.offsets.clone())?;
        partition.rewind();
        partition.is_eager = true;
        let again = (partition.tenure == Tenure::Owned).then(|| (partition.place.clone(), first));
        self.stir();
        again.filter(|_| self.fatal.is_none())
    }

    fn lend_from(&mut self, slot: Slot, selection: &Selection) -> Option<Reading> {
        let partition = self
            .partitions
            .get_mut(&slot)
            .filter(|partition| partition.is_flowing())?;
        let (place, seeks) = (partition.place.clone(), partition.seeks);
        let stream = partition
            .stream_mut()
            .filter(|stream| !stream.is_borrowed)?;
        let window = stream.progress.window()?;
        let chunk = stream.chunks.pop_front()?;
        stream.is_borrowed = true;
        let pass = Pass {
            place,
            reached: window.start,
            claim: Claim {
                slot,
                seeks,
                offsets: window,
            },
            leader_epoch: stream.progress.position().leader_epoch,
            max_records: self.settings.limits.poll_records,
            max_bytes: self.settings.limits.poll_bytes,
            check_crcs: self.settings.check_crcs,
            max_decompressed_batch: self.settings.max_decompressed_batch,
            expansion: stream.expansion,
        };
        Some(Reading {
            chunk,
            pass,
            rewinds: stream.rewinds,
            before: (
                selection.runs.len(),
                selection.entries.len(),
                selection.bytes,
            ),
            result: Ok(Stop::PollFull),
        })
    }

    /// A batch that is larger than the budget must be delivered to its end, or it would never be freed.
    fn has_open_batch(&self, only: Option<Slot>) -> bool {
        let slots = only.iter().chain(&self.ready);
        let mut chunks =
            slots.filter_map(|slot| self.partitions.get(slot)?.stream()?.chunks.front());
        chunks.next().is_some_and(Chunk::has_decompressed_batch)
    }

    fn note_hunger(&mut self, slot: Slot) {
        if let Some(partition) = self
            .partitions
            .get_mut(&slot)
            .filter(|partition| partition.is_flowing())
        {
            self.driver_cue |= !std::mem::replace(&mut partition.is_hungry, true);
        }
    }
}

fn has_reached_end(partition: &Partition) -> bool {
    partition
        .stream()
        .is_some_and(|stream| stream.progress.window().is_none())
}

fn status(partition: &Partition) -> Status {
    let position = partition
        .stream()
        .map(|stream| stream.progress.position().offset);
    let lag = position
        .zip(partition.watermarks)
        .map(|(position, watermarks)| {
            u64::try_from(watermarks.readable_end.saturating_sub(position)).unwrap_or(0)
        });
    Status {
        place: partition.place.clone(),
        position,
        lag,
        is_paused: partition.is_paused,
    }
}
