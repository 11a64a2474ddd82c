//! The driver of krafka, whose defaults are idempotence and `acks=all`.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use krafka::consumer::{AutoOffsetReset, Consumer};
use krafka::producer::{DeliveryHandle, Producer};
use krafka::{Compression, Kafka, Record};
use ottla_bench_job::{Codec, Item, Items, Job, Mode, Need, Receiver, Sender, in_tasks, run};
use ottla_bench_peers::POLL_TIMEOUT;

const OFFERS: &[Need] = &[Need::Deliveries, Need::Groups, Need::Headers, Need::Tasks];

#[derive(Clone)]
struct Writer {
    job: &'static Job,
    headers: Vec<(&'static str, &'static str)>,
    producer: Arc<Producer>,
}

struct Reader(Consumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(OFFERS)
}

async fn connect(job: &Job) -> Result<Kafka> {
    Ok(Kafka::builder(job.bootstrap.join(",")).connect().await?)
}

impl Sender for Writer {
    type Delivery = DeliveryHandle;

    async fn connect(job: &'static Job) -> Result<Self> {
        let compression = match job.codec {
            Codec::None => Compression::None,
            Codec::Gzip => Compression::Gzip,
            Codec::Snappy => Compression::Snappy,
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
        };
        let mut builder = connect(job).await?.producer().compression(compression);
        if job.tuned {
            builder = builder.batch_size(1_000_000);
        }
        if let Some(linger) = job.linger() {
            builder = builder.linger(linger);
        }
        Ok(Self {
            job,
            headers: job.header_pairs(),
            producer: Arc::new(builder.build().await?),
        })
    }

    async fn send(&mut self, item: Item) -> Result<DeliveryHandle> {
        let topic = &self.job.topics[item.topic];
        let mut record = Record::new(topic, Bytes::from_static(item.value));
        if let Some(key) = item.key {
            record = record.key(Bytes::from_static(key));
        }
        for (name, value) in &self.headers {
            record = record.header(*name, *value);
        }
        Ok(self.producer.enqueue(record).await?)
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.producer.flush().await?)
    }

    async fn confirm(&mut self, delivery: DeliveryHandle) -> Result<()> {
        let _written = delivery.await?;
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
        let kafka = connect(job).await?;
        let mut builder = if job.group {
            let member = kafka.consumer(&job.id);
            member.enable_auto_commit(job.mode == Mode::Idle)
        } else {
            kafka.consumer_without_group()
        };
        builder = builder.auto_offset_reset(AutoOffsetReset::Earliest);
        if job.tuned {
            builder = builder.max_poll_records(1_000_000);
            builder = builder.max_buffered_records(1_000_000);
        }
        let consumer = builder.build().await?;
        if job.group {
            consumer.subscribe(&job.topics).await?;
        } else {
            for topic in &job.topics {
                let partitions = (0..job.partitions).collect();
                consumer.assign(topic, partitions).await?;
            }
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for record in self.0.poll(POLL_TIMEOUT).await? {
            on_value(record.value.as_deref());
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}
