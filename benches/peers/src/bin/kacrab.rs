//! The driver of kacrab.

use std::collections::VecDeque;
use std::iter::Take;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use kacrab::common::TopicPartition;
use kacrab::consumer::Consumer;
use kacrab::producer::{Producer, ProducerRecord, SendFuture};
use ottla_bench_job::{Item, Items, Job, Need, Receiver, Sender, Style, in_tasks, run};
use ottla_bench_peers::{
    POLL_TIMEOUT, java_consumer_properties, java_producer_properties, shared_topic_names,
};

const OFFERS: &[Need] = &[
    Need::Deliveries,
    Need::Groups,
    Need::Headers,
    Need::Tasks,
    Need::Tls,
    Need::Transactions,
];

/// Its send never waits, so the driver keeps no more than this many bytes unacknowledged.
const WINDOW_BYTES: usize = 12 << 20;
/// The window is kept by awaiting one record in this many bytes.
const BYTES_PER_MARK: usize = 100 << 10;

struct Writer {
    job: &'static Job,
    topics: Vec<Arc<str>>,
    headers: Vec<(&'static str, &'static str)>,
    producer: Arc<Producer>,
    has_metadata: bool,
    marks: VecDeque<SendFuture>,
    most_marks: usize,
    unmarked_bytes: usize,
}

struct Reader(Consumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(OFFERS)
}

impl Writer {
    fn new(job: &'static Job, producer: Arc<Producer>, window_bytes: usize) -> Self {
        Self {
            job,
            topics: shared_topic_names(job),
            headers: job.header_pairs(),
            producer,
            has_metadata: false,
            marks: VecDeque::new(),
            most_marks: window_bytes / BYTES_PER_MARK,
            unmarked_bytes: 0,
        }
    }

    fn queue(&self, item: Item) -> Result<SendFuture> {
        let topic = Arc::clone(&self.topics[item.topic]);
        let mut record = ProducerRecord::unassigned(topic).value(Bytes::from_static(item.value));
        if let Some(key) = item.key {
            record = record.key(Bytes::from_static(key));
        }
        for (name, value) in &self.headers {
            record = record.header(*name, *value);
        }
        Ok(self.producer.send(record)?)
    }
}

impl Sender for Writer {
    /// `None` if the driver awaits the record itself.
    type Delivery = Option<SendFuture>;

    async fn connect(job: &'static Job) -> Result<Self> {
        let producer = Producer::from_map(java_producer_properties(job)).await?;
        if job.is_transactional() {
            producer.init_transactions().await?;
        }
        Ok(Self::new(job, Arc::new(producer), WINDOW_BYTES))
    }

    async fn send(&mut self, item: Item) -> Result<Self::Delivery> {
        let delivery = self.queue(item)?;
        self.unmarked_bytes += item.value.len();
        // Records that are sent before it knows the topic take a slow path.
        if !self.has_metadata {
            delivery.await?;
            self.has_metadata = true;
            return Ok(None);
        }
        if self.unmarked_bytes < BYTES_PER_MARK || self.job.style == Style::Awaited {
            return Ok(Some(delivery));
        }
        self.unmarked_bytes = 0;
        self.marks.push_back(delivery);
        if self.marks.len() > self.most_marks {
            let oldest = self.marks.pop_front();
            self.confirm(oldest).await?;
        }
        Ok(None)
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.producer.flush().await?)
    }

    async fn confirm(&mut self, delivery: Self::Delivery) -> Result<()> {
        if let Some(delivery) = delivery {
            delivery.await?;
        }
        Ok(())
    }

    async fn write(&mut self, item: Item) -> Result<()> {
        self.queue(item)?.await?;
        self.has_metadata = true;
        Ok(())
    }

    async fn send_in_tasks(&mut self, shares: Vec<Items>) -> Result<()> {
        let window_bytes = WINDOW_BYTES / shares.len();
        let task = |share| {
            let mut writer = Self::new(self.job, Arc::clone(&self.producer), window_bytes);
            async move { writer.send_each(share).await }
        };
        in_tasks(shares, task).await
    }

    async fn transact(&mut self, items: Take<&mut Items>) -> Result<()> {
        self.producer.begin_transaction()?;
        self.send_each(items).await?;
        Ok(self.producer.commit_transaction().await?)
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        let mut consumer = Consumer::from_map(java_consumer_properties(job)).await?;
        if job.group {
            consumer.subscribe(&job.topics)?;
        } else {
            let partitions = job.all_partitions();
            consumer.assign(partitions.map(|(topic, index)| TopicPartition::new(topic, index)))?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for record in &self.0.poll(POLL_TIMEOUT).await? {
            on_value(record.value.as_deref());
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit_sync().await?)
    }
}
