//! What the producer's tests share.

use std::fmt::Debug;
use std::ops::Range;

use futures_util::future::try_join_all;
use ottla::{Client, Delivery, Error, ErrorKind, Outcome, Producer, Record, Topic};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, Fault, When};
pub(crate) use ottla_tests::{Buffered, millis, seconds};
use ottla_tests::{Result, Setup, Stage, assert_mentions};

pub(crate) type Settings<'a> = &'a [(&'a str, &'a str)];

/// Each record gets a batch of its own, so that a few records fill the pipeline.
pub(crate) const ONE_PER_BATCH: (&str, &str) = ("batch.num.messages", "1");

pub(crate) const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// A producer, and a new topic for it.
pub(crate) struct Sender {
    pub(crate) producer: Producer,
    pub(crate) topic: Topic,
    pub(crate) name: String,
}

impl Sender {
    pub(crate) async fn new(
        stage: &Stage,
        partitions: i32,
        settings: Settings<'_>,
    ) -> Result<Self> {
        Self::to(stage, stage.topic(partitions)?, settings).await
    }

    /// With a topic of one partition that has settings of its own.
    pub(crate) async fn with_topic_settings(
        stage: &Stage,
        topic_settings: Settings<'_>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let name = stage.name("topic");
        stage.create_topic(&name, 1, topic_settings)?;
        Self::to(stage, name, settings).await
    }

    pub(crate) async fn to(stage: &Stage, name: String, settings: Settings<'_>) -> Result<Self> {
        let mut config = stage.config();
        for (name, value) in settings {
            config = config.set(name, value)?;
        }
        let producer = Client::connect(config).await?.producer().build()?;
        let topic = producer.topic(&name);
        Ok(Self {
            producer,
            topic,
            name,
        })
    }

    /// Queues a record for each number.
    pub(crate) async fn send(&self, range: Range<usize>) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        for number in numbers(range) {
            deliveries.push(self.topic.send(Record::new(&number)).await?);
        }
        Ok(deliveries)
    }

    /// Sends a record for each number, and gives their offsets.
    pub(crate) async fn write(&self, range: Range<usize>) -> Result<Vec<i64>> {
        offsets(self.send(range).await?).await
    }
}

/// Runs a test on one embedded broker.
pub(crate) fn embedded(test: impl AsyncFnOnce(&Stage) -> Result<()>) -> Result<()> {
    Setup::new().run_embedded(test)
}

/// Runs a test on three embedded brokers.
pub(crate) fn on_three_brokers(test: impl AsyncFnOnce(&Stage) -> Result<()>) -> Result<()> {
    Setup::new().brokers(3).run_embedded(test)
}

pub(crate) fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub(crate) async fn offsets(deliveries: Vec<Delivery>) -> Result<Vec<i64>> {
    let written = try_join_all(deliveries).await?;
    Ok(written
        .iter()
        .filter_map(|written| written.offset)
        .collect())
}

/// Letters that every codec can shrink, but not by much.
pub(crate) fn text(len: usize, seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut text: String = (0..len * 3 / 4).map(|_| rng.alphanumeric()).collect();
    text.push_str(&"-".repeat(len - text.len()));
    text
}

pub(crate) fn produce() -> When {
    When::request(Api::Produce)
}

pub(crate) fn refuse(cluster: &Cluster, when: When, code: ErrorCode) -> Fault {
    cluster.inject(when, Action::Error(code))
}

/// The producer's epoch and first sequence in each batch of partition 0.
pub(crate) fn stamps(cluster: &Cluster, topic: &str) -> Vec<(i16, i32)> {
    let batches = cluster.batches(topic, 0).into_iter();
    batches
        .map(|batch| (batch.producer_epoch, batch.base_sequence))
        .collect()
}

/// Checks the kind of an error, its outcome, and that its message has these words.
#[track_caller]
pub(crate) fn failed<T: Debug>(
    result: ottla::Result<T>,
    kind: ErrorKind,
    outcome: Outcome,
    words: &str,
) -> Error {
    let error = result.unwrap_err();
    assert_eq!(
        (error.kind(), error.outcome()),
        (kind, Some(outcome)),
        "{error}"
    );
    assert_mentions(&error, words);
    error
}

#[track_caller]
pub(crate) fn not_written<T: Debug>(
    result: ottla::Result<T>,
    kind: ErrorKind,
    words: &str,
) -> Error {
    failed(result, kind, Outcome::NotWritten, words)
}

#[track_caller]
pub(crate) fn unknown<T: Debug>(result: ottla::Result<T>, kind: ErrorKind, words: &str) -> Error {
    failed(result, kind, Outcome::Unknown, words)
}
