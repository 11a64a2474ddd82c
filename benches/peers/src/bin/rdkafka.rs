//! The driver of librdkafka, through rdkafka's cheapest interface: `BaseProducer`, whose outcomes
//! come as callbacks, and `BaseConsumer`.

use std::iter::Take;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use ottla_bench_job::{Item, Items, Job, Mode, Need, Receiver, Sender, Style, run};
use ottla_bench_peers::POLL_TIMEOUT;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

const OFFERS: &[Need] = &[
    Need::Deliveries,
    Need::Groups,
    Need::Headers,
    Need::Tasks,
    Need::Tls,
    Need::Transactions,
];

const PATIENCE: Duration = Duration::from_secs(60);
const SENDS_PER_POLL: usize = 1024;

struct Writer {
    job: &'static Job,
    headers: Vec<(&'static str, &'static str)>,
    producer: BaseProducer<EndOnFailure>,
    sent: usize,
}

struct EndOnFailure;

struct Reader(BaseConsumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(OFFERS)
}

fn config(job: &Job, properties: Vec<(&str, String)>) -> ClientConfig {
    let mut config = ClientConfig::new();
    for (name, value) in properties {
        config.set(name, value);
    }
    if let Some(ca) = &job.tls_ca {
        config.set("security.protocol", "ssl");
        config.set("ssl.ca.location", ca.display().to_string());
    }
    config
}

impl ClientContext for EndOnFailure {}

impl ProducerContext for EndOnFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }
}

impl Writer {
    fn queue(&self, item: Item, sent: usize) -> Result<()> {
        let mut record = BaseRecord::to(&self.job.topics[item.topic]).payload(item.value);
        record.key = item.key;
        if !self.headers.is_empty() {
            let mut headers = OwnedHeaders::new_with_capacity(self.headers.len());
            for &(key, value) in &self.headers {
                let value = Some(value);
                headers = headers.insert(Header { key, value });
            }
            record.headers = Some(headers);
        }
        while let Err((error, refused)) = self.producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            self.producer.poll(Duration::from_millis(1));
            record = refused;
        }
        if sent.is_multiple_of(SENDS_PER_POLL) {
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    /// `flush` and a `poll` with a time-out both sleep on after the last outcome has come.
    fn spin_until_acknowledged(&self) {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::ZERO);
            thread::yield_now();
        }
    }
}

impl Sender for Writer {
    type Delivery = ();

    const BLOCKS: bool = true;

    async fn connect(job: &'static Job) -> Result<Self> {
        let mut config = config(job, job.producer_properties());
        if job.tuned {
            let only_errors = job.style != Style::Awaited && job.mode == Mode::Produce;
            config.set("delivery.report.only.error", only_errors.to_string());
            config.set("queue.buffering.max.messages", "500000");
        }
        let producer: BaseProducer<_> = config.create_with_context(EndOnFailure)?;
        if job.is_transactional() {
            producer.init_transactions(PATIENCE)?;
        }
        Ok(Self {
            job,
            headers: job.header_pairs(),
            producer,
            sent: 0,
        })
    }

    async fn send(&mut self, item: Item) -> Result<()> {
        self.sent += 1;
        self.queue(item, self.sent)
    }

    async fn flush(&mut self) -> Result<()> {
        // It sees the end only between polls, which last up to 100 ms unless the time-out is less.
        while self.producer.flush(Duration::from_millis(1)).is_err() {}
        Ok(())
    }

    /// [`EndOnFailure`] sees every outcome.
    async fn confirm(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    async fn write(&mut self, item: Item) -> Result<()> {
        self.send(item).await?;
        self.spin_until_acknowledged();
        Ok(())
    }

    async fn send_in_tasks(&mut self, shares: Vec<Items>) -> Result<()> {
        let writer = &*self;
        let send = |share: Items| {
            let mut numbered = share.zip(1..);
            numbered.try_for_each(|(item, sent)| writer.queue(item, sent))
        };
        thread::scope(|scope| {
            let spawn = |share| scope.spawn(move || send(share));
            let threads: Vec<_> = shares.into_iter().map(spawn).collect();
            let mut ended = threads.into_iter().map(|thread| thread.join());
            ended.try_for_each(|ended| ended.expect("a sending thread has panicked"))
        })
    }

    async fn transact(&mut self, items: Take<&mut Items>) -> Result<()> {
        self.producer.begin_transaction()?;
        self.send_each(items).await?;
        self.flush().await?;
        Ok(self.producer.commit_transaction(PATIENCE)?)
    }

    async fn tick(&mut self) -> Result<()> {
        self.producer.poll(Duration::ZERO);
        Ok(())
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        let mut config = config(job, job.consumer_properties());
        // It refuses to assign without one.
        config.set("group.id", &job.id);
        if job.tuned {
            config.set("fetch.queue.backoff.ms", "5");
            config.set("queued.min.messages", "20000");
            config.set("enable.auto.offset.store", job.group.to_string());
        }
        let consumer: BaseConsumer = config.create()?;
        if job.group {
            consumer.subscribe(&Vec::from_iter(job.topics.iter().map(String::as_str)))?;
        } else {
            let mut partitions = TopicPartitionList::new();
            for (topic, index) in job.all_partitions() {
                let mut partition = partitions.add_partition(topic, index);
                partition.set_offset(Offset::Beginning)?;
            }
            consumer.assign(&partitions)?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        if let Some(message) = self.0.poll(POLL_TIMEOUT) {
            on_value(message?.payload());
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit_consumer_state(CommitMode::Sync)?)
    }
}
