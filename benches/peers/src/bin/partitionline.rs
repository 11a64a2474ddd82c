//! The driver of partitionline.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use ottla_bench_job::{Item, Items, Job, Need, Receiver, Sender, in_tasks, run};
use ottla_bench_peers::shared_topic_names;
use partitionline::{
    Compression, Consumer, ConsumerConfig, Error, ProduceRecord, Producer, ProducerConfig,
};

/// A full queue is yielded to this often and then slept on, so that waiting costs it no CPU.
const YIELDS_BEFORE_SLEEP: usize = 2;
const FULL_QUEUE_SLEEP: Duration = Duration::from_micros(200);

#[derive(Clone)]
struct Writer {
    topics: Vec<Arc<str>>,
    headers: Vec<(&'static str, &'static str)>,
    producer: Producer,
}

struct Reader(Consumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(&[Need::Headers, Need::Tasks])
}

impl Writer {
    fn record(&self, item: Item) -> ProduceRecord {
        let topic = Arc::clone(&self.topics[item.topic]);
        let mut record = ProduceRecord::to(topic).value(Bytes::from_static(item.value));
        if let Some(key) = item.key {
            record = record.key(Bytes::from_static(key));
        }
        for (name, value) in &self.headers {
            record = record.header(*name, *value);
        }
        record
    }
}

impl Sender for Writer {
    type Delivery = ();

    async fn connect(job: &'static Job) -> Result<Self> {
        let mut config = ProducerConfig::bootstrap(job.bootstrap.clone());
        // This also makes it `acks=all`.
        config.enable_idempotence = true;
        config.compression = Compression::from_name(job.codec.name())?;
        config.linger = job.linger().unwrap_or(config.linger);
        if job.tuned {
            config.batch_records = 32_768;
            config.batch_bytes = 1_000_000;
            config.connections = 1;
        }
        Ok(Self {
            topics: shared_topic_names(job),
            headers: job.header_pairs(),
            producer: Producer::new(config).await?,
        })
    }

    async fn send(&mut self, item: Item) -> Result<()> {
        let mut attempts = 0;
        loop {
            match self.producer.try_send(self.record(item)) {
                Err(Error::QueueFull) => attempts += 1,
                sent => return Ok(sent?),
            }
            if attempts <= YIELDS_BEFORE_SLEEP {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(FULL_QUEUE_SLEEP).await;
            }
        }
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.producer.flush().await?)
    }

    async fn write(&mut self, item: Item) -> Result<()> {
        self.producer.send(self.record(item)).await?;
        Ok(())
    }

    async fn send_in_tasks(&mut self, shares: Vec<Items>) -> Result<()> {
        let task = |share| {
            let mut writer = self.clone();
            async move { writer.send_each(share).await }
        };
        in_tasks(shares, task).await
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        let mut consumer = Consumer::new(ConsumerConfig::bootstrap(job.bootstrap.clone())).await?;
        let from_start = |(topic, index)| (partitionline::TopicPartition::new(topic, index), 0);
        let starts = job.all_partitions().map(from_start);
        consumer.assign_many(starts).await?;
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for record in self.0.fetch().await?.iter() {
            on_value(record.value());
        }
        Ok(())
    }
}
