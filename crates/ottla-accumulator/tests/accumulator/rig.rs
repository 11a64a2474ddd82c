//! Stands in for the driver and the cluster. The fuzz target uses this too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_accumulator::{
    Blocked, Compression, Destination, Dispatcher, Idempotence, Intake, Output, Receipt, RequestId,
    Settings, TopicLanes,
};
use ottla_protocol::messages::{InitProducerIdResponse, ProduceResponse};
use ottla_protocol::{
    Backoff, Broker, BrokerId, Code, Failure, Kind, Leader, Metadata, Produce, TopicMetadata,
    TopicName, Uuid,
};
use ottla_records::NewRecord;

use super::log::{self, Logs};

pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);
/// Longer than a first back-off, and shorter than the first two together.
pub(crate) const BACKOFF: Duration = Duration::from_millis(125);

pub(crate) struct Rig {
    pub(crate) intake: Arc<Intake>,
    pub(crate) topic: Arc<TopicLanes>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) now: Instant,
    pub(crate) disconnected: BTreeSet<BrokerId>,
    /// Oldest first, which is the order in which they are answered.
    pub(crate) in_flight: VecDeque<Request>,
    /// All that the dispatcher has asked for besides, and no test has taken.
    pub(crate) outputs: Vec<Output>,
    pub(crate) logs: Logs,
    /// Each record's value starts with its number.
    next_record: usize,
}

pub(crate) struct Request {
    pub(crate) broker: BrokerId,
    pub(crate) id: RequestId,
    pub(crate) produce: Produce,
}

impl Rig {
    /// A producer that has its id, and knows that broker 1 leads both partitions of its topic.
    pub(crate) fn new(settings: Settings) -> Self {
        let mut rig = Self::unacquainted(settings);
        rig.look_up(&[1, 1]);
        if rig.asks_for_id() {
            rig.answer_id(Ok(identity(7, 0)));
        }
        rig
    }

    /// A producer that has asked nothing yet.
    pub(crate) fn unacquainted(settings: Settings) -> Self {
        let intake = Arc::new(Intake::new(settings));
        Self {
            topic: intake.topic(&TopicName::new("orders")),
            dispatcher: Dispatcher::new(intake.clone(), Rng::with_seed(0)),
            intake,
            now: Instant::now(),
            disconnected: BTreeSet::new(),
            in_flight: VecDeque::new(),
            outputs: Vec::new(),
            logs: Logs::default(),
            next_record: 0,
        }
    }

    /// Asks for the topic as a first sender does, and answers with these leaders.
    pub(crate) fn look_up(&mut self, leaders: &[BrokerId]) {
        let wait = self.topic.begin_wait(self.now);
        let asked = self.topic.keep_waiting(&self.intake, wait, self.now);
        asked.unwrap();
        self.poll();
        assert!(self.take(|output| matches!(output, Output::LookUp(_))));
        let asked = [self.topic.clone()];
        let metadata = led_by(leaders);
        self.dispatcher.on_looked_up(&asked, &metadata, self.now);
        self.poll();
    }

    pub(crate) fn refresh(&mut self, metadata: Metadata) {
        self.dispatcher.on_metadata(Arc::new(metadata), self.now);
        self.poll();
    }

    pub(crate) fn poll(&mut self) {
        let mut outputs = Vec::new();
        let is_connected = |broker| !self.disconnected.contains(&broker);
        self.dispatcher.poll(self.now, is_connected, &mut outputs);
        let deadline = self.dispatcher.deadline();
        assert!(deadline.is_none_or(|time| time > self.now), "a busy loop");
        for output in outputs {
            match output {
                Output::Produce(broker, id, produce) => {
                    let request = Request {
                        broker,
                        id,
                        produce,
                    };
                    self.in_flight.push_back(request);
                }
                other => self.outputs.push(other),
            }
        }
    }

    /// Lets time pass, and polls only when the dispatcher has asked for that.
    pub(crate) fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.dispatcher.deadline().filter(|at| *at <= end) {
            self.now = deadline;
            self.poll();
        }
        self.now = end;
    }

    /// Forgets the outputs that match, and says whether there were any.
    pub(crate) fn take(&mut self, is_sought: impl Fn(&Output) -> bool) -> bool {
        let before = self.outputs.len();
        self.outputs.retain(|output| !is_sought(output));
        self.outputs.len() < before
    }

    pub(crate) fn asks_for_id(&mut self) -> bool {
        self.take(|output| matches!(output, Output::InitProducerId(_)))
    }

    pub(crate) fn asks_for_refresh(&mut self) -> bool {
        self.take(|output| matches!(output, Output::Refresh))
    }

    pub(crate) fn answer_id(&mut self, reply: Result<InitProducerIdResponse, Failure>) {
        self.dispatcher.on_producer_id(reply, self.now);
        self.poll();
    }

    /// Queues a record of about `len` bytes, without polling.
    pub(crate) fn queue(&mut self, partition: u32, len: usize) -> Result<Receipt, Blocked> {
        let mut value = self.next_record.to_be_bytes().to_vec();
        value.resize(len.max(value.len()), 0);
        let now = || self.now;
        let receipt = self.topic.append(
            &self.intake,
            Destination::Partition(partition),
            &record(&value),
            now,
        )?;
        self.next_record += 1;
        Ok(receipt)
    }

    pub(crate) fn send(&mut self, partition: u32) -> Receipt {
        let [receipt] = self.send_together(partition);
        receipt
    }

    /// Queues small records before the dispatcher hears of the first, so that they share a batch.
    pub(crate) fn send_together<const N: usize>(&mut self, partition: u32) -> [Receipt; N] {
        let receipts = [(); N].map(|()| self.queue(partition, 100).unwrap());
        self.poll();
        receipts
    }

    /// Has a record acknowledged, after which the partition may have several batches in flight.
    pub(crate) fn warm_up(&mut self, partition: u32) {
        self.send(partition);
        self.acknowledge();
    }

    pub(crate) fn acknowledge(&mut self) {
        let request = self.in_flight.front().expect("a request is in flight");
        let response = self.logs.append(&request.produce);
        self.reply(Ok(response));
    }

    pub(crate) fn refuse(&mut self, code: Code) {
        self.reply(Ok(self.refusal(code)));
    }

    pub(crate) fn refusal(&self, code: Code) -> ProduceResponse {
        log::reply(&self.in_flight[0].produce, |_| Err(code))
    }

    pub(crate) fn reply(&mut self, reply: Result<ProduceResponse, Failure>) {
        let request = self.in_flight.pop_front().expect("a request is in flight");
        self.dispatcher
            .on_produced(request.id, reply.map(Some), self.now);
        self.poll();
    }
}

pub(crate) fn settings() -> Settings {
    Settings {
        acks: -1,
        idempotence: Idempotence::On,
        gapless: false,
        batch_size: 16 << 10,
        batch_records: u32::MAX,
        linger: Duration::ZERO,
        linger_yields: false,
        buffer_memory: 4 << 20,
        max_buffered_records: None,
        max_request_size: 1 << 20,
        full_request_size: 1 << 20,
        id_bytes: 0,
        max_in_flight: 5,
        request_timeout: 30 * SECOND,
        delivery_timeout: DELIVERY_TIMEOUT,
        retries: u32::MAX,
        retry: Backoff {
            initial: 100 * MILLISECOND,
            max: SECOND,
        },
        topic_propagation: SECOND,
        topic_max_idle: 300 * SECOND,
        compression: Compression::default(),
        topic_compression: BTreeMap::new(),
        compression_threads: 0,
    }
}

/// A rig whose settings differ from the usual ones.
pub(crate) fn rig_with(change: impl FnOnce(&mut Settings)) -> Rig {
    let mut settings = settings();
    change(&mut settings);
    Rig::new(settings)
}

/// Brokers 1 and 2, and the topic with each partition's leader, or -1 for none.
pub(crate) fn led_by(leaders: &[BrokerId]) -> Metadata {
    let topic = TopicMetadata {
        id: Uuid::from_u128(1),
        leaders: leaders.iter().map(|id| Leader::from_wire(*id, 0)).collect(),
        ..TopicMetadata::default()
    };
    let broker = |id| (id, Broker::from_wire("kafka", 9090 + id, None).unwrap());
    Metadata {
        brokers: [1, 2].map(broker).into(),
        topics: [(TopicName::new("orders"), Arc::new(topic))].into(),
        ..Metadata::default()
    }
}

pub(crate) fn record(value: &[u8]) -> NewRecord<'_> {
    NewRecord::new(0, None, Some(value), &[])
}

pub(crate) fn identity(producer_id: i64, epoch: i16) -> InitProducerIdResponse {
    InitProducerIdResponse::default()
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
}

pub(crate) fn connection_reset() -> Failure {
    Failure::new(Kind::Network, "connection reset").unanswered()
}

#[track_caller]
pub(crate) fn offset_of(mut receipt: Receipt) -> Option<i64> {
    receipt.try_take().expect("it has ended").unwrap().offset
}

#[track_caller]
pub(crate) fn failure_of(mut receipt: Receipt) -> Failure {
    receipt.try_take().expect("it has ended").unwrap_err()
}

#[track_caller]
pub(crate) fn assert_says(failure: &Failure, words: &str) {
    assert!(failure.to_string().contains(words), "{failure}");
}
