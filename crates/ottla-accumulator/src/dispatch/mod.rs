//! The half of the producer that turns batches into requests and replies into outcomes.

mod batch;
mod brokers;
mod expiry;
pub(crate) mod identity;
mod partition;
mod replies;
mod topics;
mod transactions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use ottla_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use ottla_protocol::{
    BrokerId, Failure, Kind, Leader, Metadata, Produce, TopicName, TopicPartition, Uuid, after,
    earliest,
};
use ottla_records::Codec;

use self::batch::Batch;
pub use self::batch::{Compressed, CompressionJob};
use self::brokers::Broker;
use self::identity::Identity;
use self::partition::Partition;
use self::topics::Topic;
use crate::intake::{Lane, LaneId};
use crate::transaction::Transactions;
use crate::{Idempotence, Intake, TransactionEvent, TransactionRequest};

/// Up to this size, compressing a batch here costs less than handing it to another thread.
const COMPRESS_INLINE_UP_TO: usize = 128 << 10;

/// Tells one Produce request from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u64);

/// What the dispatcher needs done.
#[derive(Debug)]
pub enum Output {
    /// Send this on the open connection to the broker, and answer with [`Dispatcher::on_produced`].
    Produce(BrokerId, RequestId, Produce),
    /// Connect to the broker, and answer with [`Dispatcher::on_connected`].
    Connect(BrokerId),
    /// Run this away from the dispatcher, and answer with [`Dispatcher::on_compressed`].
    Compress(CompressionJob),
    /// Send this to any broker, and answer with [`Dispatcher::on_producer_id`].
    InitProducerId(InitProducerIdRequest),
    /// Send this to its coordinator, and answer with [`Dispatcher::on_transaction_reply`].
    Coordinate(TransactionRequest),
    /// Read the topic's `min.insync.replicas`, and answer with [`Dispatcher::on_min_insync_replicas`].
    ReadMinInsyncReplicas(TopicName),
    /// Keep metadata for these topics from now on.
    Watch(BTreeSet<TopicName>),
    /// Let the broker create these topics, and no others.
    Create(BTreeSet<TopicName>),
    /// Pass on the new leader that a refusing broker named, and where that is.
    Hint(TopicPartition, Leader, Option<ottla_protocol::Broker>),
    /// Refresh the metadata.
    Refresh,
    /// Tell the application.
    Transaction(TransactionEvent),
}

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
    /// The unanswered requests, with the topic id under which each partition was sent.
    requests: BTreeMap<RequestId, (BrokerId, Vec<(LaneId, Uuid)>)>,
    next_request: u64,
    /// The open batches, by the time at which they stop lingering.
    lingering: VecDeque<(Instant, LaneId, u64)>,
    /// No batch expires and no back-off ends before this.
    next_sweep: Option<Instant>,
    next_topic_check: Option<Instant>,
    compression_backlog: VecDeque<CompressionJob>,
    compressing: usize,
    identity: Identity,
    transactions: Option<Transactions>,
    /// While set, every batch that is not in flight fails with it.
    doom: Option<Failure>,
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
            next_sweep: None,
            next_topic_check: None,
            compression_backlog: VecDeque::new(),
            compressing: 0,
            identity: Identity::default(),
            transactions,
            doom: None,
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
        self.hear_news(now);
        self.ripen(now);
        self.sweep(now);
        self.check_topics(now);
        self.advance_transaction(now);
        self.serve_brokers(now, is_connected);

        let request = self.identity.poll(now);
        self.outputs.extend(request.map(Output::InitProducerId));
        while self.compressing < self.intake.settings.compression_threads
            && let Some(job) = self.compression_backlog.pop_front()
        {
            self.compressing += 1;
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
        let own = [
            self.lingering.front().map(|(due, ..)| *due),
            self.next_sweep,
            self.next_topic_check,
            self.identity.deadline(),
            self.transactions.as_ref().and_then(Transactions::deadline),
        ];
        earliest(
            own.into_iter()
                .chain(self.brokers.values().map(Broker::deadline)),
        )
    }

    /// Whether every record has its outcome, and no transaction is on its way to one.
    pub fn is_idle(&self) -> bool {
        self.intake.is_drained()
            && self
                .transactions
                .as_ref()
                .is_none_or(Transactions::is_at_rest)
    }

    /// Takes in a compressed batch.
    pub fn on_compressed(&mut self, compressed: Compressed, now: Instant) {
        self.compressing -= 1;
        let lane = compressed.lane;
        if let Some(partition) = self.partitions.get_mut(&lane) {
            put_body(partition, compressed);
            self.review(lane, now);
        }
    }

    /// Takes in the reply to [`Output::InitProducerId`].
    pub fn on_producer_id(&mut self, reply: Result<InitProducerIdResponse, Failure>, now: Instant) {
        let backoff = self.intake.settings.retry;
        let retry_at = |failures| after(now, backoff.delay(failures, &mut self.rng));
        if let Err(refusal) = self.identity.on_reply(reply, retry_at) {
            self.hear_news(now);
            self.fail_waiting(&refusal, now, |partition| {
                partition.batches.iter().all(|batch| batch.stamp.is_none())
            });
        }
        self.review_all(now);
    }

    /// Ends every record now, as not written or unknown.
    pub fn give_up(&mut self, failure: &Failure, now: Instant) {
        self.intake.shut(failure.clone());
        self.hear_news(now);
        for lane in self.lanes_with_records() {
            self.collect(lane, true);
            self.fail_batches(lane, failure, |_| true);
        }
    }

    fn hear_news(&mut self, now: Instant) {
        let news = self.intake.take_news();
        self.want_metadata(news.topics, now);
        for lane in news.lanes {
            self.meet(&lane, now);
            self.collect(lane.id, false);
            self.review(lane.id, now);
        }
        if news.hurry {
            self.ripen_while(now, |_| true);
        }
    }

    fn meet(&mut self, lane: &Arc<Lane>, now: Instant) {
        self.need_identity();
        if let Some(topic) = self.topics.get_mut(&lane.id.0) {
            topic.last_used = now;
        }
        self.partitions.entry(lane.id).or_insert_with(|| {
            let mut partition = Partition::new(lane.clone());
            topics::follow_leader(&mut partition, &self.metadata);
            partition
        });
    }

    fn need_identity(&mut self) {
        if self.intake.settings.idempotence == Idempotence::On {
            self.identity.need();
        }
    }

    /// Takes over a lane's full batches, and with `close` its open one.
    fn collect(&mut self, lane: LaneId, close: bool) {
        let (Some(partition), Some(topic)) =
            (self.partitions.get_mut(&lane), self.topics.get(&lane.0))
        else {
            return;
        };
        let settings = &self.intake.settings;
        let (closed, open) = partition.lane.collect(close);
        if open.map(|open| open.id) != partition.open.map(|open| open.id) {
            partition.is_ripe = false;
            if let Some(open) = open {
                let due = after(open.since, settings.linger);
                // A sender that had to wait opens a batch with an earlier start.
                let place = self.lingering.partition_point(|(other, ..)| *other <= due);
                self.lingering.insert(place, (due, lane, open.id));
            }
        }
        partition.open = open;

        for raw in closed {
            let deadline = after(raw.since, settings.delivery_timeout);
            let (batch, body) = Batch::new(raw, deadline);
            let job = CompressionJob {
                lane,
                batch: batch.fate.id,
                body,
                compression: topic.lanes.compression,
            };
            partition.batches.push_back(batch);
            let is_quick =
                job.compression.codec == Codec::None || job.body.len() <= COMPRESS_INLINE_UP_TO;
            if is_quick || settings.compression_threads == 0 {
                put_body(partition, job.run());
            } else {
                self.compression_backlog.push_back(job);
            }
        }
    }

    fn ripen(&mut self, now: Instant) {
        self.ripen_while(now, |due| due <= now);
    }

    /// Makes open batches eligible. They stay open until their broker has a free slot.
    fn ripen_while(&mut self, now: Instant, is_due: impl Fn(Instant) -> bool) {
        while let Some((due, lane, batch)) = self.lingering.pop_front_if(|(due, ..)| is_due(*due)) {
            if let Some(partition) = self.partitions.get_mut(&lane)
                && partition.open.is_some_and(|open| open.id == batch)
            {
                partition.is_ripe = true;
                if due <= now {
                    partition.lane.end_turn();
                }
                self.review(lane, now);
            }
        }
    }

    /// Keeps the timer from ringing for batches that have already left.
    fn forget_closed_lingerers(&mut self) {
        let has_left = |(_, lane, batch): &mut (Instant, LaneId, u64)| {
            let open = self
                .partitions
                .get(lane)
                .and_then(|partition| partition.open);
            open.is_none_or(|open| open.id != *batch)
        };
        while self.lingering.pop_front_if(has_left).is_some() {}
    }

    /// Draws the consequences of any change to a partition.
    fn review(&mut self, lane: LaneId, now: Instant) {
        if let Some(doom) = self.doom.clone() {
            self.collect(lane, true);
            self.fail_batches(lane, &doom, |batch| !batch.is_in_flight());
        }
        let Some(partition) = self.partitions.get_mut(&lane) else {
            return;
        };
        partition.tidy(&self.intake);
        let delivery_timeout = self.intake.settings.delivery_timeout;
        let open_expiry = partition
            .open
            .map(|open| after(open.since, delivery_timeout));
        self.next_sweep = earliest([self.next_sweep, partition.deadline(), open_expiry]);
        match partition.new_failure.take() {
            Some(failure) if self.must_stop_at_failure() => self.stop_at(failure, now),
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

    fn must_stop_at_failure(&self) -> bool {
        self.doom.is_none() && (self.transactions.is_some() || self.intake.settings.gapless)
    }

    /// Lets no record follow one that failed, in a transaction or in a gapless producer.
    fn stop_at(&mut self, failure: Failure, now: Instant) {
        let doom = match &mut self.transactions {
            Some(transactions) => transactions.on_record_failed(failure),
            None => {
                let message =
                    "an earlier record failed, and enable.gapless.guarantee lets none follow it";
                let doom = Failure::new(Kind::Closed, message).after(Some(&failure));
                self.intake.shut(doom.clone());
                doom
            }
        };
        self.doom = Some(doom);
        self.review_all(now);
    }

    /// Fails the batches that are not in flight, in the partitions that `concerns` picks.
    fn fail_waiting(
        &mut self,
        failure: &Failure,
        now: Instant,
        concerns: impl Fn(&Partition) -> bool,
    ) {
        for lane in self.lanes_with_records() {
            if self.partitions.get(&lane).is_some_and(&concerns) {
                self.collect(lane, true);
                self.fail_batches(lane, failure, |batch| !batch.is_in_flight());
                self.review(lane, now);
            }
        }
    }

    /// Fails the chosen batches with `failure`, each with its own latest trouble as the cause.
    fn fail_batches(
        &mut self,
        lane: LaneId,
        failure: &Failure,
        is_chosen: impl Fn(&Batch) -> bool,
    ) {
        let trouble = self
            .trouble_of(lane)
            .filter(|_| matches!(failure.kind(), Kind::Timeout));
        let Some(partition) = self.partitions.get_mut(&lane) else {
            return;
        };
        for index in 0..partition.batches.len() {
            let batch = &partition.batches[index];
            if !batch.has_ended() && is_chosen(batch) {
                partition.fail(
                    index,
                    &failure.clone().after(trouble.as_ref()),
                    &self.intake,
                );
            }
        }
    }
}

/// Gives a batch its body, unless it expired while that was being compressed.
fn put_body(partition: &mut Partition, compressed: Compressed) {
    let mut batches = partition.batches.iter_mut().rev();
    if let Some(batch) =
        batches.find(|batch| batch.fate.id == compressed.batch && !batch.has_ended())
    {
        batch.header.codec = compressed.codec;
        batch.body = Some(compressed.body);
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        let message = "the producer has stopped: it was closed, or its runtime has shut down";
        self.intake.abandon(&Failure::new(Kind::Closed, message));
    }
}
