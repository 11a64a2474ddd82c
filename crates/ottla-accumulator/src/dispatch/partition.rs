//! One partition's batches, in order: which may be sent, and how they end.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{BrokerId, Failure, Metadata, Outcome, ProduceBatch, Uuid};
use ottla_records::{Header, Stamp};

use super::batch::{Batch, Flight, Stage};
use super::sequence::Sequence;
use super::{Compressed, RequestId};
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
    /// How many of them are in flight.
    in_flight: usize,
    pub(super) open: Option<Glimpse>,
    /// Whether the open batch has stopped lingering.
    pub(super) is_ripe: bool,
    pub(super) backoff_until: Option<Instant>,
    /// The partition's entry among the dispatcher's alarms.
    pub(super) alarm: Option<Instant>,
    /// The last acknowledgement, if nothing has failed since.
    acknowledged_at: Option<Instant>,
    pub(super) sequence: Sequence,
    /// The first failure since the dispatcher last looked.
    pub(super) new_failure: Option<Failure>,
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
            in_flight: 0,
            open: None,
            is_ripe: false,
            backoff_until: None,
            alarm: None,
            acknowledged_at: None,
            sequence: Sequence::Fresh { spent: None },
            new_failure: None,
        }
    }

    pub(super) fn has_records(&self) -> bool {
        !self.batches.is_empty() || self.open.is_some()
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// The oldest batch that has no outcome.
    pub(super) fn oldest(&self) -> Option<&Batch> {
        self.batches.iter().find(|batch| !batch.has_ended())
    }

    /// Without idempotence only one batch is ever in flight, since a retry would change the order.
    pub(super) fn next(&self, is_idempotent: bool, now: Instant) -> Next {
        let window = self.batches.iter().take(REMEMBERED_BATCHES);
        let sent = window.take_while(|batch| batch.stage != Stage::Waiting);
        let in_flight_ahead = sent.clone().filter(|batch| batch.is_in_flight()).count();
        let index = sent.count();

        let is_trusted = self
            .acknowledged_at
            .is_some_and(|at| now < at + STATE_TRUSTED_FOR);
        let is_running = matches!(self.sequence, Sequence::Running { .. });
        let may_pipeline = is_idempotent && is_running && is_trusted;
        let may_join_flight = may_pipeline && in_flight_ahead == self.in_flight;
        let is_blocked = self.backoff_until.is_some()
            || index >= REMEMBERED_BATCHES
            || (self.has_in_flight() && !may_join_flight);
        match self.batches.get(index) {
            _ if is_blocked => Next::Nothing,
            Some(batch) if batch.body.is_some() => Next::Closed(index),
            None if self.open.is_some() => Next::Open,
            _ => Next::Nothing,
        }
    }

    /// Gives a batch its body, unless it expired while that was being compressed.
    pub(super) fn put_body(&mut self, compressed: Compressed) {
        let index = self
            .batches
            .partition_point(|batch| batch.fate.id < compressed.batch);
        if let Some(batch) = self.batches.get_mut(index)
            && batch.fate.id == compressed.batch
            && !batch.has_ended()
        {
            batch.header.codec = compressed.codec;
            batch.body = Some(compressed.body);
        }
    }

    /// Marks the batch as sent, and gives its bytes.
    pub(super) fn send(
        &mut self,
        index: usize,
        request: RequestId,
        broker: BrokerId,
        transactional: bool,
    ) -> ProduceBatch {
        let flight = Flight {
            request,
            broker,
            was_oldest: index == 0,
        };
        let batch = self.set_stage(index, Stage::InFlight(flight));
        batch.fate.mark_sent();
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

    /// Takes the batch that `request` carries out of flight, unless it has been given up since.
    pub(super) fn land(&mut self, request: RequestId) -> Option<(usize, Flight)> {
        let (index, flight) = self
            .flights()
            .find(|(_, flight)| flight.request == request)?;
        self.set_stage(index, Stage::Waiting);
        Some((index, flight))
    }

    pub(super) fn succeed(&mut self, index: usize, ack: Ack, intake: &Intake, now: Instant) {
        let batch = self.set_stage(index, Stage::Written);
        batch.body = None;
        intake.resolve(&batch.fate, batch.records.clone(), Ok(ack));
        self.acknowledged_at = Some(now);
        self.lane.set_trouble(None);
    }

    /// Puts a batch back in its place. It goes again, alone, once nothing else is in flight.
    pub(super) fn put_back(&mut self, index: usize) {
        self.set_stage(index, Stage::Waiting);
        self.distrust_state();
    }

    /// Puts the parts of a batch that has landed in its place.
    pub(super) fn replace(&mut self, index: usize, parts: Vec<Batch>) {
        self.batches.remove(index);
        for part in parts.into_iter().rev() {
            self.batches.insert(index, part);
        }
        self.distrust_state();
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
        let was_in_flight = self.batches[index].is_in_flight();
        let batch = self.set_stage(index, Stage::Failed);
        batch.may_be_written |= was_in_flight;
        batch.body = None;
        let outcome = match batch.may_be_written {
            true => Outcome::Unknown,
            false => Outcome::NotWritten,
        };
        for (records, failure) in reasons {
            let failure = failure.in_partition(&self.lane.place).with_outcome(outcome);
            self.new_failure.get_or_insert_with(|| failure.clone());
            intake.resolve(&self.batches[index].fate, records, Err(failure));
        }
        self.break_sequence(index);
    }

    pub(super) fn fail_expired(&mut self, now: Instant, failure: &Failure, intake: &Intake) {
        for index in 0..self.batches.len() {
            match &self.batches[index] {
                batch if batch.has_ended() => {}
                batch if batch.deadline <= now => self.fail(index, failure, intake),
                _ => return,
            }
        }
    }

    /// Takes in the latest word on the partition's topic and leader.
    pub(super) fn follow_leader(&mut self, metadata: &Metadata) {
        let place = &self.lane.place;
        let Some(topic) = metadata.topics.get(&place.topic) else {
            return;
        };
        let leader = topic
            .leader(place.partition)
            .and_then(|leader| leader.broker);
        if topic.replaces(self.topic_id) {
            tracing::warn!(
                "the topic of {place} was deleted and created again; unsent records go to the new one"
            );
            self.distrust_state();
        }
        self.topic_id = topic.id;
        if leader != self.leader {
            self.leader = leader;
            self.queued_at = None;
            // The back-off was for the old leader's sake.
            self.backoff_until = None;
            self.distrust_state();
        }
    }

    /// Gives up on requests to a broker that no longer leads. A frozen one would hold them until
    /// they time out, and the new leader recognises whatever the old one had written.
    pub(super) fn recall_from_old_leader(&mut self) {
        let astray = self
            .flights()
            .filter(|(_, flight)| Some(flight.broker) != self.leader);
        for (index, _) in astray.collect::<Vec<_>>() {
            self.batches[index].may_be_written = true;
            self.put_back(index);
        }
    }

    /// Allows one batch in flight until the next acknowledgement, since the broker may know nothing
    /// of this producer.
    pub(super) fn distrust_state(&mut self) {
        self.acknowledged_at = None;
    }

    /// Restarts a broken sequence once that is safe, and drops the batches that have ended.
    pub(super) fn tidy(&mut self, intake: &Intake) {
        self.mend_sequence(intake);
        while self.batches.front().is_some_and(Batch::has_ended) {
            self.batches.pop_front();
        }
    }

    fn flights(&self) -> impl Iterator<Item = (usize, Flight)> {
        let batches = self.batches.iter().enumerate();
        let flights = batches.filter_map(|(index, batch)| Some((index, batch.flight()?)));
        flights.take(self.in_flight)
    }

    fn set_stage(&mut self, index: usize, stage: Stage) -> &mut Batch {
        let batch = &mut self.batches[index];
        self.in_flight -= usize::from(batch.is_in_flight());
        batch.stage = stage;
        self.in_flight += usize::from(batch.is_in_flight());
        batch
    }
}
