//! The clusters that these tests share, and the steps that most of them take.

use std::fmt::Debug;

use ottla::{
    Client, Consumer, ConsumerBuilder, GroupProtocol, ProducerBuilder, Record, Records, Start,
    Transaction, TransactionalProducer, TransactionalTopic,
};
use ottla_testkit::{Action, Api, ErrorCode, Fault, When};
use ottla_tests::{Result, Setup, Stage, Version, millis};
pub(crate) use ottla_tests::{assert_mentions, settles_on};

pub(crate) fn version_1() -> Setup {
    version_2().old_transactions()
}

pub(crate) fn version_2() -> Setup {
    Setup::new().proxied()
}

pub(crate) fn kafka_2_4() -> Setup {
    version_2().version(Version::V2_4)
}

pub(crate) fn kafka_2_8() -> Setup {
    version_2().version(Version::V2_8)
}

pub(crate) fn kafka_3_9() -> Setup {
    version_2().version(Version::V3_9)
}

/// Runs a scenario on three embedded brokers, under each `transaction.version`.
pub(crate) fn embedded(scenario: impl AsyncFn(&Stage) -> Result<()>) -> Result<()> {
    version_1().brokers(3).run_embedded(&scenario)?;
    version_2().brokers(3).run_embedded(&scenario)
}

/// A transactional producer, and a topic of its own with one partition.
pub(crate) struct Writer {
    pub(crate) id: String,
    pub(crate) producer: TransactionalProducer,
    pub(crate) topic: TransactionalTopic,
}

impl Writer {
    pub(crate) async fn new(stage: &Stage) -> Result<Self> {
        Self::with(stage, |producer| producer).await
    }

    pub(crate) async fn with(
        stage: &Stage,
        configure: impl FnOnce(ProducerBuilder) -> ProducerBuilder,
    ) -> Result<Self> {
        let builder = configure(stage.client().await?.producer());
        Self::start(builder, stage.name("id"), &stage.topic(1)?).await
    }

    pub(crate) async fn start(builder: ProducerBuilder, id: String, topic: &str) -> Result<Self> {
        let producer = builder.transactional(&id).await?;
        Ok(Self {
            topic: producer.topic(topic),
            producer,
            id,
        })
    }

    /// Opens a transaction, and waits until the broker has this record of it.
    pub(crate) async fn write(&mut self, value: &str) -> ottla::Result<Transaction<'_>> {
        let transaction = self.producer.begin().await?;
        let delivery = transaction.send(&self.topic, Record::new(value)).await?;
        delivery.await?;
        Ok(transaction)
    }

    /// Commits a transaction of this one record, whose handle is not awaited.
    pub(crate) async fn commit(&mut self, value: &str) -> ottla::Result<()> {
        let transaction = self.producer.begin().await?;
        transaction.send(&self.topic, Record::new(value)).await?;
        transaction.commit().await
    }

    /// Opens a transaction that consumes these records and writes their values.
    pub(crate) async fn copy(&mut self, records: Records) -> ottla::Result<Transaction<'_>> {
        let mut transaction = self.producer.begin().await?;
        for record in &records {
            let copy = Record::from_parts(None, record.value());
            transaction.send(&self.topic, copy).await?;
        }
        transaction.consume(records);
        Ok(transaction)
    }

    /// Asserts that readers get exactly these values.
    pub(crate) async fn expect(&self, stage: &Stage, values: &[&str]) -> Result<()> {
        settles_on(values, async || stage.values(self.topic.name())).await
    }
}

/// How a consumer comes by its partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    Classic,
    Kip848,
    Manual,
}

impl Ownership {
    pub(crate) const ALL: [Self; 3] = [Self::Classic, Self::Kip848, Self::Manual];
    pub(crate) const GROUPS: [Self; 2] = [Self::Classic, Self::Kip848];

    pub(crate) fn consumer(self, client: &Client, group: &str, topic: &str) -> ConsumerBuilder {
        let consumer = client.consumer().group(group);
        match self {
            Self::Classic => consumer.heartbeat_interval(millis(500)).subscribe([topic]),
            Self::Kip848 => consumer
                .group_protocol(GroupProtocol::Consumer)
                .subscribe([topic]),
            Self::Manual => consumer.assign_topic(topic, Start::Committed),
        }
    }
}

/// A topic whose one partition holds "a", "b" and "c", and a group to read it.
pub(crate) struct Input {
    pub(crate) topic: String,
    pub(crate) group: String,
}

impl Input {
    pub(crate) fn new(stage: &Stage) -> Result<Self> {
        let (topic, group) = (stage.topic(1)?, stage.name("group"));
        stage.write(&topic, 0, ["a", "b", "c"])?;
        Ok(Self { topic, group })
    }

    /// A consumer that gives one record for each poll.
    pub(crate) async fn consumer(&self, stage: &Stage, ownership: Ownership) -> Result<Consumer> {
        let consumer = ownership.consumer(&stage.client().await?, &self.group, &self.topic);
        Ok(consumer.max_poll_records(1).build()?)
    }

    pub(crate) async fn expect_committed(&self, stage: &Stage, offset: i64) -> Result<()> {
        let committed = async || Ok(stage.committed(&self.group, &self.topic)?.remove(&0));
        settles_on(Some(offset), committed).await
    }
}

/// Polls, and asserts that this is the one value that comes.
pub(crate) async fn next(consumer: &mut Consumer, value: &str) -> Result<Records> {
    let records = consumer.poll().await?;
    let values = records.iter().filter_map(|record| record.value());
    let values: Vec<_> = values.map(String::from_utf8_lossy).collect();
    assert_eq!(values, [value]);
    Ok(records)
}

/// Answers the next request of this kind with an error.
pub(crate) fn refuse(stage: &Stage, api: Api, code: ErrorCode) -> Fault {
    let cluster = stage.cluster();
    cluster.inject(When::request(api), Action::Error(code))
}

/// Hangs up on every request of this kind, until the fault is removed.
pub(crate) fn cut_off(stage: &Stage, api: Api) -> Fault {
    let cluster = stage.cluster();
    cluster.inject(When::request(api).always(), Action::Close)
}
