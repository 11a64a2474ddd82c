//! A producer's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use ottla_accumulator::Idempotence;
use ottla_protocol::TopicName;
use ottla_records::Codec;

use super::{MAX_BYTES, MIN_BUDGET, at_least, name, positive};
use crate::{Acks, Compression, Config, Error, Partitioner, Result};

const MAX_COMPRESSION_THREADS: usize = 4;

/// Azure Event Hubs hangs up on a request of Java's default size, 1 MiB.
const FULL_REQUEST_SIZE: usize = 1_000_000;

/// A busy broker can take this long to create a topic, and says only that it is missing meanwhile.
const TOPIC_CREATION_TIME: Duration = Duration::from_secs(15);

impl Config {
    pub(crate) fn for_producer(
        &self,
        transactional_id: Option<String>,
        topic_compression: &BTreeMap<String, (Compression, Option<i32>)>,
    ) -> Result<ottla_accumulator::Settings> {
        let values = &self.values;
        let id_bytes = values.client_id().len() + transactional_id.as_ref().map_or(0, String::len);
        let by_topic = topic_compression.iter().map(|(topic, (codec, level))| {
            Ok((TopicName::new(topic), self.codec(*codec, *level)?))
        });
        let level = Some(values.compression_level()).filter(|level| *level != -1);
        Ok(ottla_accumulator::Settings {
            acks: match values.acks() {
                Acks::None => 0,
                Acks::Leader => 1,
                Acks::All => -1,
            },
            idempotence: self.choose_idempotence(transactional_id)?,
            gapless: values.gapless(),
            batch_size: values.batch_size(),
            batch_records: at_least("batch.num.messages", values.batch_records(), 1)?.min(MAX_BYTES)
                as u32,
            linger: values.linger(),
            linger_yields: values.linger.is_none(),
            buffer_memory: at_least("buffer.memory", values.buffer_memory(), MIN_BUDGET)?,
            max_buffered_records: Some(values.max_buffered_records()).filter(|most| *most > 0),
            full_request_size: values
                .max_request_size
                .unwrap_or(FULL_REQUEST_SIZE)
                .min(MAX_BYTES),
            max_request_size: at_least("max.request.size", values.max_request_size(), 1)?
                .min(MAX_BYTES),
            id_bytes,
            max_in_flight: values.max_in_flight(),
            request_timeout: values.request_timeout(),
            delivery_timeout: self.delivery_limit()?,
            retries: u32::try_from(values.retries()).unwrap_or(u32::MAX),
            retry: self.retry(),
            topic_propagation: match values.topic_propagation {
                None if values.allow_auto_create_topics() => TOPIC_CREATION_TIME,
                _ => values.topic_propagation(),
            },
            topic_max_idle: values.topic_max_idle(),
            compression: self.codec(values.compression(), level)?,
            topic_compression: by_topic.collect::<Result<_>>()?,
            compression_threads: values.compression_threads.unwrap_or_else(|| {
                match values.compression() {
                    // Counting the processors reads several files, which a plain producer can do without.
                    Compression::None if topic_compression.is_empty() => 0,
                    _ => std::thread::available_parallelism()
                        .map_or(1, usize::from)
                        .min(MAX_COMPRESSION_THREADS),
                }
            }),
        })
    }

    /// How long a record may take. librdkafka writes "for ever" as 0.
    pub(crate) fn delivery_limit(&self) -> Result<Duration> {
        match (self.values.delivery_timeout(), self.values.linger()) {
            (Duration::ZERO, _) => Ok(Duration::MAX),
            (timeout, linger) if timeout > linger => Ok(timeout),
            (timeout, linger) => Err(Error::config(format!(
                "delivery.timeout.ms ({timeout:?}) must be above linger.ms ({linger:?}), or records would expire unsent"
            ))),
        }
    }

    fn choose_idempotence(&self, transactional_id: Option<String>) -> Result<Idempotence> {
        let values = &self.values;
        let obstacle = match (values.acks(), values.retries(), values.idempotence) {
            (_, _, Some(false)) => Some("enable.idempotence=false"),
            (Acks::None, ..) => Some("acks=0"),
            (Acks::Leader, ..) => Some("acks=1"),
            (Acks::All, 0, _) => Some("retries=0"),
            (Acks::All, ..) => None,
        };
        let demand = match (&transactional_id, values.idempotence) {
            (Some(_), _) => Some("a transactional producer"),
            (None, Some(true)) => Some("enable.idempotence=true"),
            (None, _) => values.gapless().then_some("enable.gapless.guarantee"),
        };
        match (obstacle, demand, transactional_id) {
            (Some(obstacle), Some(demand), _) => Err(Error::config(format!(
                "{demand} cannot go with {obstacle}: it needs idempotence, and that needs acks=all and retries"
            ))),
            (Some(_), None, _) => Ok(Idempotence::Off),
            (None, _, None) => Ok(Idempotence::On),
            (None, _, Some(id)) => Ok(Idempotence::Transactional {
                id: name("transactional.id", id)?,
                timeout: positive("transaction.timeout.ms", values.transaction_timeout())?,
            }),
        }
    }

    /// librdkafka's default hashes keys differently from Java's, so where its properties are in use,
    /// either guess could move every key. Such a property is then given too, and keys are refused.
    pub(crate) fn choose_partitioner(&self) -> (Partitioner, Option<&'static str>) {
        let values = &self.values;
        match (&values.partitioner, self.librdkafka_name) {
            (None, _) if values.partitioner_ignores_keys() => (Partitioner::Random, None),
            (None, Some(property)) => (Partitioner::Random, Some(property)),
            _ => (values.partitioner(), None),
        }
    }

    fn codec(
        &self,
        compression: Compression,
        level: Option<i32>,
    ) -> Result<ottla_accumulator::Compression> {
        let values = &self.values;
        let codec = compression.codec();
        let (own_setting, own_level) = match compression {
            Compression::None | Compression::Snappy => ("", -1),
            Compression::Gzip => ("compression.gzip.level", values.gzip_level()),
            Compression::Lz4 => ("compression.lz4.level", values.lz4_level()),
            Compression::Zstd => ("compression.zstd.level", values.zstd_level()),
        };
        let (setting, level) = match level {
            Some(_) => ("compression.level", level),
            // For zstd, -1 is a level like any other.
            None => (
                own_setting,
                Some(own_level).filter(|level| *level != -1 || codec == Codec::Zstd),
            ),
        };
        codec
            .check_enabled()
            .map_err(|error| Error::config(format!("compression.type: {error}")))?;
        if let (Some(level), Some(levels)) = (level, codec.levels())
            && !levels.contains(&level)
        {
            let message = format!(
                "{setting}={level} is outside {codec}'s {} to {}",
                levels.start(),
                levels.end()
            );
            return Err(Error::config(message));
        }
        Ok(ottla_accumulator::Compression { codec, level })
    }
}
