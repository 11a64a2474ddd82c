//! The half of the producer that turns batches into requests and replies into outcomes.

mod batch;
mod brokers;
mod collecting;
mod compression;
mod expiry;
mod failing;
pub(crate) mod identity;
mod output;
mod partition;
mod refusals;
mod replies;
mod requests;
mod sequence;
mod topics;
mod transactions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use ottla_protocol::messages::InitProducerIdResponse;
use ottla_protocol::{BrokerId, Failure, Metadata, Nag, TopicName, after, earliest};

use self::brokers::Broker;
use self::collecting::Rhythm;
use self::compression::Compressor;
pub use self::compression::{Compressed, CompressionJob};
use self::identity::Identity;
pub use self::output::{Output, RequestId};
use self::partition::Partition;
use self::requests::Unanswered;
use self::topics::Topic;
use crate::intake::LaneId;
use crate::transaction::Transactions;
use crate::{Idempotence, Intake};

/// The one owner of a producer's sequences and retries.
///
/// After any input, call [`Dispatcher::poll`]; and again at [`Dispatcher::deadline`] or when
/// [`Intake::poll_news`] is ready.
#[derive(Debug)]
pub struct Dispatcher {
    intake: Arc<Intake>,
    rng: Rng,
    metadata: Arc<Metadata>,
    topics: BTreeMap<u64, Topic>,
    creating: BTreeSet<TopicName>,
    /// A partition's sequence must outlive any doubt about its topic, so metadata removes none.
    partitions: BTreeMap<LaneId, Partition>,
    brokers: BTreeMap<BrokerId, Broker>,
    requests: BTreeMap<RequestId, Unanswered>,
    next_request: u64,
    /// The open batches, by the time at which they stop lingering.
    lingering: VecDeque<(Instant, LaneId, u64)>,
    rhythm: Rhythm,
    /// No later than each partition next has a batch expire or a back-off end.
    alarms: BTreeSet<(Instant, LaneId)>,
    shared_alarm: Option<Instant>,
    next_topic_check: Option<Instant>,
    compressor: Compressor,
    identity: Identity,
    transactions: Option<Transactions>,
    /// While set, every batch that is not in flight fails with it.
    doom: Option<Failure>,
    warnings: Nag,
    needs_refresh: bool,
    outputs: Vec<Output>,
}

impl Dispatcher {
    /// The dispatcher of an intake. Dropping it fails whatever is still queued.
    pub fn new(intake: Arc<Intake>, rng: Rng) -> Self {
        let transactions = match &intake.settings.idempotence {
            Idempotence::Transactional { id, timeout } => {
                Some(Transactions::new(id, *timeout, intake.settings.retry))
            }
            Idempotence::On | Idempotence::Off => None,
        };
        Self {
            compressor: Compressor::new(intake.settings.compression_threads),
            intake,
            rng,
            metadata: Arc::default(),
            topics: BTreeMap::new(),
            creating: BTreeSet::new(),
            partitions: BTreeMap::new(),
            brokers: BTreeMap::new(),
            requests: BTreeMap::new(),
            next_request: 0,
            lingering: VecDeque::new(),
            rhythm: Rhythm::default(),
            alarms: BTreeSet::new(),
            shared_alarm: None,
            next_topic_check: None,
            identity: Identity::default(),
            transactions,
            doom: None,
            warnings: Nag::default(),
            needs_refresh: false,
            outputs: Vec::new(),
        }
    }

    /// Takes in the intake's news and the time, and moves what needs doing into `outputs`.
    pub fn poll(
        &mut self,
        now: Instant,
        is_connected: impl Fn(BrokerId) -> bool,
        outputs: &mut Vec<Output>,
    ) {
        self.intake.meters().advance(now);
        self.hear_news(now);
        self.ripen(now);
        self.ring_alarms(now);
        self.check_topics(now);
        self.advance_transaction(now);
        self.serve_brokers(now, is_connected);

        let request = self.identity.poll(now);
        self.outputs.extend(request.map(Output::InitProducerId));
        while let Some(job) = self.compressor.next_job() {
            self.outputs.push(Output::Compress(job));
        }
        if std::mem::take(&mut self.needs_refresh) {
            self.outputs.push(Output::Refresh);
        }
        outputs.append(&mut self.outputs);
        self.forget_closed_lingerers();
    }

    /// When to poll again if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        let lingers_until = self.lingering.front().map(|(due, ..)| *due);
        earliest([
            lingers_until.or(self.rhythm.expects_until),
            self.alarms.first().map(|(due, _)| *due),
            self.next_topic_check,
            self.identity.deadline(),
            self.transactions.as_ref().and_then(Transactions::deadline),
            earliest(self.brokers.values().map(Broker::deadline)),
        ])
    }

    /// Whether every record has its outcome, and no transaction is on its way to one.
    pub fn is_idle(&self) -> bool {
        let transactions = self.transactions.as_ref();
        self.intake.is_drained() && transactions.is_none_or(Transactions::is_at_rest)
    }

    /// Takes in the reply to [`Output::InitProducerId`].
    pub fn on_producer_id(&mut self, reply: Result<InitProducerIdResponse, Failure>, now: Instant) {
        let backoff = self.intake.settings.retry;
        let retry_at = |failures| after(now, backoff.delay(failures, &mut self.rng));
        if let Err(refusal) = self.identity.on_reply(reply, retry_at) {
            self.fail_waiting(&refusal, now, Partition::lacks_identity);
        }
        if self.intake.is_drained() {
            self.identity.stop_asking();
        }
        self.review_all(now);
    }

    fn is_idempotent(&self) -> bool {
        self.intake.settings.idempotence != Idempotence::Off
    }

    fn need_identity(&mut self) {
        if self.intake.settings.idempotence == Idempotence::On {
            self.identity.need();
        }
    }

    /// Draws the consequences of any change to a partition.
    fn review(&mut self, lane: LaneId, now: Instant) {
        if let Some(doom) = self.doom.clone() {
            self.fail_batches(lane, &doom, |batch| !batch.is_in_flight());
        }
        let Some(partition) = self.partitions.get_mut(&lane) else {
            return;
        };
        partition.tidy(&self.intake);
        let new_failure = partition.new_failure.take();
        self.set_alarm(lane, now);
        match new_failure {
            Some(failure) if self.doom.is_none() && self.allows_no_gap() => {
                self.stop_at(failure, now)
            }
            _ => self.schedule(lane, now),
        }
    }

    fn review_all(&mut self, now: Instant) {
        for lane in self.lanes_with_records() {
            self.review(lane, now);
        }
    }

    fn lanes_with_records(&self) -> Vec<LaneId> {
        let busy = self
            .partitions
            .iter()
            .filter(|(_, partition)| partition.has_records());
        busy.map(|(lane, _)| *lane).collect()
    }
}
