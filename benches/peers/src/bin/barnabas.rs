//! The driver of barnabas, which has no task of its own: it works only while it is called.

use std::iter::Take;
use std::time::Duration;

use anyhow::Result;
use barnabas_client::producer::CompressionCodec;
use barnabas_tokio::{Consumer, EARLIEST, IsolationLevel, Producer, ProducerRecord, Tokio};
use bytes::Bytes;
use ottla_bench_job::{Codec, Item, Items, Job, Need, Receiver, Sender, run};

const CLIENT_ID: &str = "bench";

/// The other clients' usual default.
const LINGER: Duration = Duration::from_millis(5);

struct Writer {
    job: &'static Job,
    producer: Producer,
}

struct Reader(Consumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(&[Need::Transactions])
}

impl Sender for Writer {
    type Delivery = ();

    async fn connect(job: &'static Job) -> Result<Self> {
        let mut producer = if job.is_transactional() {
            Producer::transactional(Tokio, &job.bootstrap, CLIENT_ID, &job.id).await?
        } else {
            Producer::idempotent(Tokio, &job.bootstrap, CLIENT_ID).await?
        };
        producer.set_linger(job.linger().unwrap_or(LINGER));
        producer.set_compression(match job.codec {
            Codec::None => CompressionCodec::None,
            Codec::Gzip => CompressionCodec::Gzip,
            Codec::Snappy => CompressionCodec::Snappy,
            Codec::Lz4 => CompressionCodec::Lz4,
            Codec::Zstd => CompressionCodec::Zstd,
        });
        if job.tuned {
            producer.set_batch_size(800_000);
        }
        Ok(Self { job, producer })
    }

    async fn send(&mut self, item: Item) -> Result<()> {
        let key = item.key.map(Bytes::from_static);
        let record = ProducerRecord::new(key, Some(Bytes::from_static(item.value)));
        let topic = &self.job.topics[item.topic];
        Ok(self.producer.produce(topic, record).await?)
    }

    async fn flush(&mut self) -> Result<()> {
        self.producer.flush().await?;
        Ok(())
    }

    async fn write(&mut self, item: Item) -> Result<()> {
        self.send(item).await?;
        self.flush().await
    }

    async fn transact(&mut self, items: Take<&mut Items>) -> Result<()> {
        self.producer.begin_transaction()?;
        self.send_each(items).await?;
        self.flush().await?;
        Ok(self.producer.commit_transaction().await?)
    }

    async fn tick(&mut self) -> Result<()> {
        Ok(self.producer.tick().await?)
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        let isolation = IsolationLevel::ReadCommitted;
        let mut consumer = Consumer::new(Tokio, &job.bootstrap, CLIENT_ID, isolation).await?;
        for (topic, partition) in job.all_partitions() {
            consumer.assign(topic, partition, EARLIEST).await?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for batch in self.0.poll().await? {
            for record in batch.iter() {
                on_value(record.value().as_deref());
            }
        }
        Ok(())
    }
}
