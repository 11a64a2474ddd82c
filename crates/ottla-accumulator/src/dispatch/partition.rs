//! One partition's batches, in order: which may be sent, under which sequence, and how they end.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{BrokerId, Failure, Kind, Outcome, ProduceBatch, Uuid, earliest};
use ottla_records::{Header, Stamp};

use super::RequestId;
use super::batch::{Batch, Stage};
use crate::Intake;
use crate::intake::{Ack, Glimpse, Lane};

/// A broker remembers this many batches of a producer, and can tell no older one from a new one.
const REMEMBERED_BATCHES: usize = 5;

/// After this long without an acknowledgement the broker may have forgotten the producer. It would
/// then accept any sequence, and a second batch in flight could overtake a refused first.
const STATE_TRUSTED_FOR: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) lane: Arc<Lane>,
    pub(super) topic_id: Uuid,
    pub(super) leader: Option<BrokerId>,
    /// The broker in whose queue the partition stands.
    pub(super) queued_at: Option<BrokerId>,
    /// Oldest first. One that has ended stays until all before it have.
    pub(super) batches: VecDeque<Batch>,
    pub(super) open: Option<Glimpse>,
    /// Whether the open batch has stopped lingering.
    pub(super) is_ripe: bool,
    pub(super) backoff_until: Option<Instant>,
    /// The last acknowledgement, if nothing has failed since.
    acknowledged_at: Option<Instant>,
    sequence: Sequence,
    /// The first failure since the dispatcher last looked.
    pub(super) new_failure: Option<Failure>,
}

#[derive(Debug, Clone, Copy)]
enum Sequence {
    /// The next batch starts at 0, under another identity than this one.
    Fresh {
        spent: Option<Stamp>,
    },
    Running {
        next: Stamp,
    },
    /// A stamped batch has failed, and its numbers must never stand for other records. The batches
    /// that are already stamped go first, and then the sequence starts afresh.
    Broken {
        spent: Stamp,
    },
}

/// What a partition could send next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Nothing,
    /// The batch at this index.
    Closed(usize),
    Open,
}

impl Partition {
    pub(super) fn new(lane: Arc<Lane>) -> Self {
        Self {
            lane,
            topic_id: Uuid::nil(),
            leader: None,
            queued_at: None,
            batches: VecDeque::new(),
            open: None,
            is_ripe: false,
            backoff_until: None,
            acknowledged_at: None,
            sequence: Sequence::Fresh { spent: None },
            new_failure: None,
        }
    }

    pub(super) fn has_records(&self) -> bool {
        !self.batches.is_empty() || self.open.is_some()
    }

    /// Without idempotence only one batch is ever in flight, since a retry would change the order.
    pub(super) fn next(&self, is_idempotent: bool, now: Instant) -> Next {
        let window = self.batches.iter().take(REMEMBERED_BATCHES);
        let index = window
            .take_while(|batch| batch.stage != Stage::Waiting)
            .count();
        let may_pipeline = is_idempotent
            && matches!(self.sequence, Sequence::Running { .. })
            && self
                .acknowledged_at
                .is_some_and(|at| now < at + STATE_TRUSTED_FOR);
        let is_blocked = self.backoff_until.is_some()
            || index >= REMEMBERED_BATCHES
            || (!may_pipeline && self.has_in_flight())
            || self.batches.range(index..).any(Batch::is_in_flight);
        match self.batches.get(index) {
            _ if is_blocked => Next::Nothing,
            Some(batch) if batch.body.is_some() => Next::Closed(index),
            None if self.open.is_some() => Next::Open,
            _ => Next::Nothing,
        }
    }

    /// Gives the batch its sequence, unless it has one. `identity` gives a producer id and epoch
    /// other than the spent ones. Says whether the batch is stamped now.
    pub(super) fn stamp(
        &mut self,
        index: usize,
        identity: impl FnOnce(Option<Stamp>) -> Option<Stamp>,
    ) -> bool {
        let batch = &mut self.batches[index];
        if batch.stamp.is_none() {
            batch.stamp = match self.sequence {
                Sequence::Fresh { spent } => identity(spent),
                Sequence::Running { next } => Some(next),
                Sequence::Broken { .. } => None,
            };
            if let Some(stamp) = batch.stamp {
                let next = stamp.advanced(batch.header.count);
                self.sequence = Sequence::Running { next };
            }
        }
        batch.stamp.is_some()
    }

    /// Marks the batch as sent, and gives its bytes.
    pub(super) fn send(
        &mut self,
        index: usize,
        request: RequestId,
        broker: BrokerId,
        transactional: bool,
    ) -> ProduceBatch {
        let batch = &mut self.batches[index];
        batch.stage = Stage::InFlight {
            request,
            broker,
            was_oldest: index == 0,
        };
        let header = Header {
            stamp: batch.stamp.unwrap_or(Stamp::NONE),
            transactional,
            ..batch.header
        };
        let body = batch.body.clone().unwrap_or_default();
        ProduceBatch {
            place: self.lane.place.clone(),
            topic_id: self.topic_id,
            header: header.encode(&body),
            body,
        }
    }

    /// The batch that `request` carries, unless it has been given up since.
    pub(super) fn sent_in(&self, request: RequestId) -> Option<usize> {
        let carries = |batch: &Batch| matches!(batch.stage, Stage::InFlight { request: id, .. } if id == request);
        self.batches.iter().position(carries)
    }

    pub(super) fn succeed(&mut self, index: usize, ack: Ack, intake: &Intake, now: Instant) {
        let batch = &mut self.batches[index];
        batch.stage = Stage::Written;
        batch.body = None;
        intake.resolve(&batch.fate, batch.records.clone(), Ok(ack));
        if self.acknowledged_at.replace(now).is_none() {
            self.lane.set_trouble(None);
        }
    }

    /// Puts a batch back in its place. It goes again, alone, once nothing else is in flight.
    pub(super) fn put_back(&mut self, index: usize) {
        self.batches[index].stage = Stage::Waiting;
        self.acknowledged_at = None;
    }

    pub(super) fn fail(&mut self, index: usize, failure: &Failure, intake: &Intake) {
        let records = self.batches[index].records.clone();
        self.fail_in_parts(index, vec![(records, failure.clone())], intake);
    }

    /// Fails a batch whose records have different reasons. The ranges cover it.
    pub(super) fn fail_in_parts(
        &mut self,
        index: usize,
        reasons: Vec<(Range<u32>, Failure)>,
        intake: &Intake,
    ) {
        let batch = &mut self.batches[index];
        let may_be_written = batch.may_be_written || batch.is_in_flight();
        let (outcome, told) = match may_be_written {
            true => (Outcome::Unknown, "may not have been written"),
            false => (Outcome::NotWritten, "were not written"),
        };
        if let Some((_, failure)) = reasons.first() {
            tracing::warn!("{} records {told}: {failure}", batch.records.len());
        }
        batch.stage = Stage::Failed;
        batch.body = None;
        for (records, failure) in reasons {
            let failure = failure.in_partition(&self.lane.place).with_outcome(outcome);
            self.new_failure.get_or_insert_with(|| failure.clone());
            intake.resolve(&batch.fate, records, Err(failure));
        }

        let Some(spent) = batch.stamp else { return };
        self.break_sequence(spent);
        // The broker takes nothing past a gap, and this one can never be filled.
        if !may_be_written {
            for later in self.batches.range_mut(index + 1..) {
                later.stamp_is_void = later.stamp.is_some();
            }
        }
    }

    /// Takes in that the broker expects another sequence than the oldest batch's, which is unwritten.
    pub(super) fn void_stamp(&mut self, index: usize) {
        let batch = &mut self.batches[index];
        batch.stamp_is_void = true;
        if let Some(spent) = batch.stamp {
            self.break_sequence(spent);
        }
    }

    /// Gives up on requests to a broker that no longer leads. A frozen one would hold them until
    /// they time out, and the new leader recognises whatever the old one had written.
    pub(super) fn recall_from_old_leader(&mut self) {
        for index in 0..self.batches.len() {
            let batch = &mut self.batches[index];
            if matches!(batch.stage, Stage::InFlight { broker, .. } if Some(broker) != self.leader)
            {
                batch.may_be_written = true;
                self.put_back(index);
            }
        }
    }

    /// The broker knows nothing of this producer any more.
    pub(super) fn distrust_state(&mut self) {
        self.acknowledged_at = None;
    }

    /// Starts at sequence 0 under the producer's next identity. The partition holds no batch.
    pub(super) fn restart_sequence(&mut self) {
        self.sequence = Sequence::Fresh { spent: None };
        self.acknowledged_at = None;
    }

    /// Drops the batches that have ended, and restarts a broken sequence once that is safe.
    pub(super) fn tidy(&mut self, intake: &Intake) {
        while self
            .batches
            .pop_front_if(|batch| batch.has_ended())
            .is_some()
        {}
        let Sequence::Broken { spent } = self.sequence else {
            return;
        };
        let oldest_may_land = |oldest: &Batch| oldest.stamp.is_some() && !oldest.stamp_is_void;
        if self.has_in_flight() || self.batches.front().is_some_and(oldest_may_land) {
            return;
        }
        self.renumber(intake);
        self.batches.retain(|batch| !batch.has_ended());
        self.sequence = Sequence::Fresh { spent: Some(spent) };
        self.acknowledged_at = None;
    }

    /// When a batch next expires or a back-off ends.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let oldest = self.batches.iter().find(|batch| !batch.has_ended());
        earliest([oldest.map(|batch| batch.deadline), self.backoff_until])
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.batches.iter().any(Batch::is_in_flight)
    }

    fn break_sequence(&mut self, spent: Stamp) {
        self.sequence = Sequence::Broken { spent };
        self.acknowledged_at = None;
    }

    /// Frees the stamped batches for new numbers, but fails those that this could double or reorder.
    fn renumber(&mut self, intake: &Intake) {
        let last_written = self
            .batches
            .iter()
            .rposition(|batch| batch.stage == Stage::Written);
        // From the back, so that a failure here does not void the stamps behind it.
        for index in (0..self.batches.len()).rev() {
            let batch = &mut self.batches[index];
            if batch.has_ended() || batch.stamp.is_none() {
                continue;
            }
            batch.may_be_written &= !batch.stamp_is_void;
            (batch.stamp, batch.stamp_is_void) = (None, false);
            let danger = match last_written {
                _ if batch.may_be_written => "could write them twice",
                Some(written) if written > index => "would put them behind later records",
                _ => continue,
            };
            let message = format!(
                "the broker lost track of this producer's sequence for {}, \
                 and sending these records again {danger}",
                self.lane.place
            );
            self.fail(index, &Failure::new(Kind::Broker, message), intake);
        }
    }
}
