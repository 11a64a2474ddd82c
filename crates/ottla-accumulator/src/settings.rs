//! What the application has chosen.

use std::collections::BTreeMap;
use std::time::Duration;

use ottla_protocol::{Backoff, TopicName};
use ottla_records::Codec;

/// A producer's settings, already checked against each other.
#[derive(Debug, Clone)]
pub struct Settings {
    /// 0, 1, or -1 for all in-sync replicas.
    pub acks: i16,
    /// Whether batches are numbered, and under which identity.
    pub idempotence: Idempotence,
    /// Whether one failed record fails all that follow.
    pub gapless: bool,
    /// The most bytes in a batch of more than one record, before compression.
    pub batch_size: usize,
    /// The most records in a batch.
    pub batch_records: u32,
    /// How long an open batch waits for more records.
    pub linger: Duration,
    /// Whether a caller that waits for its record may end the linger on an idle broker.
    pub linger_yields: bool,
    /// The budget for unsent records, in bytes.
    pub buffer_memory: usize,
    /// The most records that may be unsent.
    pub max_buffered_records: Option<usize>,
    /// The most bytes in a request.
    pub max_request_size: usize,
    /// No further batch joins a request that would grow beyond this.
    pub full_request_size: usize,
    /// What each request spends on its client id and transactional id.
    pub id_bytes: usize,
    /// The most requests that one broker may have unanswered.
    pub max_in_flight: usize,
    /// How long a broker may wait for replicas.
    pub request_timeout: Duration,
    /// How long a record may take, from its `send` to its outcome.
    pub delivery_timeout: Duration,
    /// How many times a batch may be sent again.
    pub retries: u32,
    /// The wait before it is.
    pub retry: Backoff,
    /// How long the cluster must deny a topic before a send believes it.
    pub topic_propagation: Duration,
    /// How long an unused topic is remembered.
    pub topic_max_idle: Duration,
    /// For topics that have no entry in `topic_compression`.
    pub compression: Compression,
    /// Exceptions by topic.
    pub topic_compression: BTreeMap<TopicName, Compression>,
    /// How many batches may be compressed at once, away from the dispatcher. With 0 it does all.
    pub compression_threads: usize,
}

/// How the broker tells a retry from a new batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Idempotence {
    /// It does not.
    Off,
    /// By a producer id that lasts as long as the producer.
    On,
    /// By a producer id that belongs to a transactional id.
    Transactional {
        /// The transactional id.
        id: String,
        /// How long the coordinator lets a transaction stay open.
        timeout: Duration,
    },
}

/// A codec and its level.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Compression {
    /// The codec.
    pub codec: Codec,
    /// The level, or the codec's default.
    pub level: Option<i32>,
}
