//! A producer's dispatcher under any order of sends, replies, failures and time, which the input
//! chooses. In the end each record's outcome must agree with the log.

mod log;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_accumulator::{
    Compression, Dispatcher, Idempotence, Intake, Output, Receipt, RequestId, Settings, TopicLanes,
};
use ottla_protocol::messages::{InitProducerIdResponse, ProduceResponse};
use ottla_protocol::{Backoff, Code, Failure, Kind, Outcome, Produce, TopicName};
use ottla_records::NewRecord;

use self::log::Logs;
use crate::stage::metadata;
use crate::steps;

const TOPIC: &str = "orders";
const PARTITIONS: u32 = 2;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

/// Each error, and whether the batches are written all the same.
const ERRORS: [(Code, bool); 7] = [
    (Code::NotLeaderOrFollower, false),
    (Code::NotLeaderOrFollower, true),
    (Code::RequestTimedOut, true),
    (Code::NotEnoughReplicas, false),
    (Code::MessageTooLarge, false),
    (Code::InvalidRecord, false),
    (Code::UnknownProducerId, false),
];

struct Run {
    intake: Arc<Intake>,
    topic: Arc<TopicLanes>,
    dispatcher: Dispatcher,
    now: Instant,
    /// The one broker answers in order.
    in_flight: VecDeque<(RequestId, Produce)>,
    /// The producer has given up on these, and they may still arrive.
    strays: Vec<Produce>,
    logs: Logs,
    producer_ids: i64,
    /// A record's value starts with its place here.
    receipts: Vec<Receipt>,
}

pub fn run(input: &[u8]) {
    let mut steps = steps(input);
    let mut run = Run::new(settings(&mut steps.next().unwrap_or(Rng::with_seed(0))));
    for mut rng in steps {
        run.step(&mut rng);
        run.poll();
    }
    run.now += DELIVERY_TIMEOUT;
    run.poll();
    run.check();
}

impl Run {
    fn new(settings: Settings) -> Self {
        let intake = Arc::new(Intake::new(settings));
        Self {
            topic: intake.topic(&TopicName::new(TOPIC)),
            dispatcher: Dispatcher::new(intake.clone(), Rng::with_seed(0)),
            intake,
            now: Instant::now(),
            in_flight: VecDeque::new(),
            strays: Vec::new(),
            logs: Logs::default(),
            producer_ids: 0,
            receipts: Vec::new(),
        }
    }

    fn step(&mut self, rng: &mut Rng) {
        match rng.u8(..20) {
            0..8 => self.send(rng),
            8..13 => self.answer(None),
            13 | 14 => self.answer(rng.choice(ERRORS)),
            15 => {
                for (id, request) in self.in_flight.drain(..) {
                    let reset = Failure::new(Kind::Network, "connection reset").unanswered();
                    self.dispatcher.on_produced(id, Err(reset), self.now);
                    self.strays.push(request);
                }
            }
            16 if !self.strays.is_empty() => {
                self.logs
                    .append(&self.strays.remove(rng.usize(..self.strays.len())));
            }
            17 => self.now += Duration::from_millis(rng.u64(..6000)),
            _ => self.now += Duration::from_millis(rng.u64(..200)),
        }
    }

    fn send(&mut self, rng: &mut Rng) {
        let value = self.receipts.len().to_be_bytes().repeat(rng.usize(1..20));
        let record = NewRecord::new(0, None, Some(&value), &[]);
        let queued = self
            .topic
            .append(&self.intake, rng.u32(..PARTITIONS), &record, || self.now);
        self.receipts.extend(queued.ok());
    }

    fn answer(&mut self, error: Option<(Code, bool)>) {
        let Some((id, request)) = self.in_flight.pop_front() else {
            return;
        };
        let response: ProduceResponse = match error {
            None => self.logs.append(&request),
            Some((code, is_written)) => {
                if is_written {
                    self.logs.append(&request);
                }
                log::reply(&request, |_| Err(code))
            }
        };
        self.dispatcher
            .on_produced(id, Ok(Some(response)), self.now);
    }

    fn poll(&mut self) {
        let mut outputs = Vec::new();
        self.dispatcher.poll(self.now, |_| true, &mut outputs);
        if outputs.is_empty() {
            let deadline = self.dispatcher.deadline();
            return assert!(deadline.is_none_or(|time| time > self.now), "a busy loop");
        }
        outputs
            .into_iter()
            .for_each(|output| self.carry_out(output));
        self.poll();
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Produce(_, id, request) => self.in_flight.push_back((id, request)),
            Output::InitProducerId(_) => {
                self.producer_ids += 1;
                let response =
                    InitProducerIdResponse::default().with_producer_id(self.producer_ids.into());
                self.dispatcher.on_producer_id(Ok(response), self.now);
            }
            Output::Watch(_) => {
                let metadata = metadata(&[(TOPIC, PARTITIONS as usize)]);
                self.dispatcher.on_metadata(Arc::new(metadata), self.now);
            }
            _ => {}
        }
    }

    fn check(mut self) {
        let late = self.in_flight.drain(..).map(|(_, request)| request);
        for request in self.strays.drain(..).chain(late) {
            self.logs.append(&request);
        }
        let places = self.logs.places();
        for (number, mut receipt) in self.receipts.into_iter().enumerate() {
            let place = places.get(&number).copied();
            match receipt.try_take().expect("the send has not ended") {
                Ok(written) => assert_eq!(place, written.offset.map(|at| (written.partition, at))),
                Err(failure) => {
                    let is_true = place.is_none() || failure.outcome() == Some(Outcome::Unknown);
                    assert!(is_true, "record {number} is at {place:?}: {failure:?}");
                }
            }
        }
        assert_eq!(self.intake.budget().lent(), 0);
    }
}

fn settings(rng: &mut Rng) -> Settings {
    let (short, long) = (Duration::from_millis(100), Duration::from_secs(1));
    Settings {
        acks: -1,
        idempotence: Idempotence::On,
        gapless: rng.u8(..8) == 0,
        batch_size: rng.choice([0, 400, 1 << 20]).unwrap(),
        batch_records: u32::MAX,
        linger: short * rng.u32(..2),
        linger_yields: false,
        buffer_memory: rng.choice([4000, 1 << 20]).unwrap(),
        max_buffered_records: rng.choice([None, Some(8)]).unwrap(),
        max_request_size: 1 << 20,
        full_request_size: 1 << 20,
        id_bytes: 0,
        max_in_flight: rng.usize(1..8),
        request_timeout: long,
        delivery_timeout: DELIVERY_TIMEOUT,
        retries: rng.choice([1, u32::MAX]).unwrap(),
        retry: Backoff {
            initial: short,
            max: long,
        },
        topic_propagation: long,
        topic_max_idle: DELIVERY_TIMEOUT,
        compression: Compression::default(),
        topic_compression: BTreeMap::new(),
        compression_threads: 0,
    }
}
