//! The driver of confluent-kafka, a port of Java's client.

use std::collections::HashMap;
use std::iter::Take;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use confluent_kafka::common::header::{RecordHeader, RecordHeaders};
use confluent_kafka::common::serialization::{ByteArraySerializer, BytesDeserializer};
use confluent_kafka::common::{KafkaFuture, TopicPartition};
use confluent_kafka::consumer::{Consumer, ConsumerConfig, KafkaConsumer};
use confluent_kafka::producer::{
    KafkaProducer, Producer, ProducerConfig, ProducerRecord, RecordMetadata,
};
use ottla_bench_job::{Item, Items, Job, Need, Receiver, Sender, in_tasks, run};
use ottla_bench_peers::{POLL_TIMEOUT, java_consumer_properties, java_producer_properties};

const OFFERS: &[Need] = &[
    Need::Deliveries,
    Need::Groups,
    Need::Headers,
    Need::Tasks,
    Need::Tls,
    Need::Transactions,
];

#[derive(Clone)]
struct Writer {
    job: &'static Job,
    headers: Vec<RecordHeader>,
    producer: Arc<KafkaProducer<Vec<u8>, Vec<u8>>>,
}

struct Reader(KafkaConsumer<Bytes, Bytes>);

fn main() -> Result<()> {
    run::<Writer, Reader>(OFFERS)
}

impl Sender for Writer {
    type Delivery = KafkaFuture<RecordMetadata>;

    async fn connect(job: &'static Job) -> Result<Self> {
        let config = ProducerConfig::new(&HashMap::from_iter(java_producer_properties(job)))?;
        let serializer = ByteArraySerializer::new;
        let producer = KafkaProducer::new(config, serializer(), serializer())?;
        if job.is_transactional() {
            producer.init_transactions().await?;
        }
        let header =
            |(name, value): (&str, &str)| RecordHeader::new(name.into(), Some(value.into()));
        Ok(Self {
            job,
            headers: job.header_pairs().into_iter().map(header).collect(),
            producer: Arc::new(producer),
        })
    }

    async fn send(&mut self, item: Item) -> Result<Self::Delivery> {
        let (topic, value) = (self.job.topics[item.topic].clone(), Some(item.value));
        let record = if self.headers.is_empty() {
            ProducerRecord::with_key(topic, item.key, value)
        } else {
            let headers = RecordHeaders::with_header_slice(&self.headers);
            ProducerRecord::with_partition_key_headers(topic, None, item.key, value, headers)?
        };
        Ok(KafkaProducer::send(&self.producer, record, None).await?)
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.producer.flush().await?)
    }

    async fn confirm(&mut self, delivery: Self::Delivery) -> Result<()> {
        delivery.get().await?;
        Ok(())
    }

    async fn send_in_tasks(&mut self, shares: Vec<Items>) -> Result<()> {
        let task = |share| {
            let mut writer = self.clone();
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
        let mut properties = HashMap::from_iter(java_consumer_properties(job));
        // It has no other.
        properties.insert("group.protocol".into(), "consumer".into());
        let config = ConsumerConfig::new(&properties)?;
        let deserializer = BytesDeserializer::new;
        let mut consumer = KafkaConsumer::new(config, deserializer(), deserializer())?;
        if job.group {
            consumer.subscribe_with_topics(job.topics.clone()).await?;
        } else {
            let partition =
                |(topic, index): (&str, _)| TopicPartition::new(topic.to_owned(), index);
            let partitions = job.all_partitions().map(partition);
            consumer.assign(partitions.collect()).await?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for record in &self.0.poll(POLL_TIMEOUT).await? {
            on_value(record.value().map(|value| &value[..]));
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit_sync().await?)
    }
}
