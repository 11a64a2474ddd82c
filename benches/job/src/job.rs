use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Each field of a [`Job`] is a variable with this prefix, in capitals. Lists have commas.
pub const PREFIX: &str = "JOB_";
/// See [`Job::hot_every`].
pub const HOT_KEY: &str = "hot";

/// One run of one client.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// What to do.
    pub mode: Mode,
    /// How records are handed to the producer.
    pub style: Style,
    /// The number that the style names, or how many records a group's member reads per commit.
    pub stride: usize,
    /// The brokers to start from.
    pub bootstrap: Vec<String>,
    /// Speak TLS, and trust the certificates in this PEM file.
    pub tls_ca: Option<PathBuf>,
    /// Records go to these in turn.
    pub topics: Vec<String>,
    /// How many partitions each topic has.
    pub partitions: i32,
    /// How many records to move.
    pub records: usize,
    /// A file whose lines are the values, in turn.
    pub payload: PathBuf,
    /// Keys are the decimal numbers below this, in turn. With 0 there are none.
    pub keys: usize,
    /// Every record's headers, as `name=value`.
    pub headers: Vec<String>,
    /// The producer's codec, at its default level.
    pub codec: Codec,
    /// Records per second, a multiple of 1,000, released once a millisecond. With 0, no limit.
    pub rate: usize,
    /// Overrides the client's own linger, and its tuning's.
    pub linger_ms: Option<u64>,
    /// A name that no other run has, for a group or a transactional producer.
    pub id: String,
    /// Whether the consumer is a member of a group.
    pub group: bool,
    /// Whether to use the settings that make the client cheapest, or else its defaults.
    pub tuned: bool,
    /// The runtime that calls the client.
    pub runtime: Runtime,
    /// Java only: warm up first, with this topic to write to.
    pub warmup_topic: Option<String>,
    /// Java only: how many records warm it up.
    pub warmup_records: usize,
    /// ottla only: use the caller's runtime instead of an I/O thread.
    pub on_callers_runtime: bool,
    /// ottla only: give each record a batch of its own.
    pub one_per_batch: bool,
    /// ottla only: what lies between the job and the producer or consumer.
    pub layer: Option<Layer>,
    /// ottla only: how long a worker's handler sleeps.
    pub handler_ms: u64,
    /// ottla only: one record in this many has [`HOT_KEY`] instead of its own. With 0, none has.
    pub hot_every: usize,
}

/// A part of ottla that services use, and that the other clients are not raced on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// Values are structs, as JSON.
    Typed,
    /// The API for programs without a runtime.
    Blocking,
    /// A span for each record, and its context in a header.
    Traced,
    /// Each value is compressed by itself, with zstd.
    CompressedValues,
    /// The records are loaded into a table.
    Table,
    /// A worker handles the records.
    Worker,
}

/// What a driver does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Send the records, and wait until all are acknowledged.
    #[default]
    Produce,
    /// Read the records from the start of the topics.
    Consume,
    /// Time each record from its send to its acknowledgement, one after another.
    Write,
    /// Time each record from when its send was due until it is consumed, on one partition.
    Latency,
    /// Write a record, read it as a group's member, and then stay connected and go on polling.
    Idle,
}

/// How records are handed to a producer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// One plain send each.
    #[default]
    Plain,
    /// Every outcome is looked at, with at most `stride` outstanding where outcomes are futures.
    Awaited,
    /// `stride` records per call, where the client has such a call.
    SendAll,
    /// `stride` tasks share the producer.
    Tasks,
    /// `stride` records per transaction. A consumer reads only what is committed.
    Transactions,
}

/// A compression codec.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are Kafka's")]
pub enum Codec {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// A kind of tokio runtime.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    /// Current-thread.
    #[default]
    Single,
    /// Multi-thread.
    Multi,
}

/// Something that a job may ask for, and that not every driver offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// [`Style::Awaited`].
    Deliveries,
    /// [`Job::group`].
    Groups,
    /// Writing [`Job::headers`].
    Headers,
    /// [`Style::Tasks`].
    Tasks,
    /// [`Job::tls_ca`].
    Tls,
    /// [`Style::Transactions`].
    Transactions,
}

impl Job {
    pub(crate) fn needs(&self) -> impl Iterator<Item = Need> {
        let writes_headers = self.mode != Mode::Consume && !self.headers.is_empty();
        let needs = [
            (self.style == Style::Awaited).then_some(Need::Deliveries),
            self.group.then_some(Need::Groups),
            writes_headers.then_some(Need::Headers),
            (self.style == Style::Tasks).then_some(Need::Tasks),
            self.tls_ca.is_some().then_some(Need::Tls),
            self.is_transactional().then_some(Need::Transactions),
        ];
        needs.into_iter().flatten()
    }

    /// Whether records are written in transactions, and read only once committed.
    pub fn is_transactional(&self) -> bool {
        self.style == Style::Transactions
    }

    /// The linger that every client must use, if there is one.
    pub fn linger(&self) -> Option<Duration> {
        self.linger_ms.map(Duration::from_millis)
    }

    /// Every record's headers.
    pub fn header_pairs(&self) -> Vec<(&str, &str)> {
        let headers = self.headers.iter();
        headers.filter_map(|it| it.split_once('=')).collect()
    }

    /// Every partition of every topic.
    pub fn all_partitions(&self) -> impl Iterator<Item = (&str, i32)> {
        let topics = self.topics.iter();
        topics.flat_map(|topic| (0..self.partitions).map(move |index| (topic.as_str(), index)))
    }

    /// What the job asks of a producer, under the names that Java and librdkafka share.
    pub fn producer_properties(&self) -> Vec<(&'static str, String)> {
        let mut properties = vec![
            ("bootstrap.servers", self.bootstrap.join(",")),
            ("acks", "all".to_owned()),
            ("enable.idempotence", "true".to_owned()),
            ("compression.type", self.codec.name().to_owned()),
        ];
        if let Some(millis) = self.linger_ms {
            properties.push(("linger.ms", millis.to_string()));
        }
        if self.is_transactional() {
            properties.push(("transactional.id", self.id.clone()));
        }
        properties
    }

    /// What the job asks of a consumer, under the names that Java and librdkafka share.
    pub fn consumer_properties(&self) -> Vec<(&'static str, String)> {
        let mut properties = vec![
            ("bootstrap.servers", self.bootstrap.join(",")),
            ("auto.offset.reset", "earliest".to_owned()),
            ("check.crcs", "true".to_owned()),
            // An idle member is to cost what a service's does, whose timer commits.
            ("enable.auto.commit", (self.mode == Mode::Idle).to_string()),
        ];
        if self.group {
            properties.push(("group.id", self.id.clone()));
        }
        if self.is_transactional() {
            properties.push(("isolation.level", "read_committed".to_owned()));
        }
        properties
    }

    /// The TLS settings, under Java's names.
    pub fn java_tls_properties(&self) -> Vec<(&'static str, String)> {
        let Some(ca) = &self.tls_ca else {
            return Vec::new();
        };
        vec![
            ("security.protocol", "SSL".to_owned()),
            ("ssl.truststore.type", "PEM".to_owned()),
            ("ssl.truststore.location", ca.display().to_string()),
        ]
    }
}

impl Codec {
    /// Its value of `compression.type`.
    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}
