//! Checking settings against each other, and giving each part of the client its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ottla_accumulator::Idempotence;
use ottla_connection::{Options, Tcp};
use ottla_fetch::Limits;
use ottla_protocol::{Backoff, Endpoint, StrBytes, TopicName};
use ottla_records::Codec;

use crate::{Acks, Compression, Config, Error, GroupProtocol, Isolation, OffsetReset, Result};

/// Sizes travel as 32-bit numbers, and ids with a 16-bit length.
const MAX_BYTES: usize = i32::MAX as usize;
const MAX_ID_LEN: usize = i16::MAX as usize;
/// Below this a budget could not hold its own bookkeeping.
const MIN_BUDGET: usize = 1024;
const MAX_COMPRESSION_THREADS: usize = 4;

impl Config {
    pub(crate) fn for_cluster(&self) -> Result<ottla_cluster::Settings> {
        let values = &self.values;
        let servers = values.bootstrap_servers.as_deref().unwrap_or_default();
        let seeds = servers
            .split(',')
            .map(str::trim)
            .filter(|seed| !seed.is_empty());
        let seeds: Result<Vec<Endpoint>, _> = seeds.map(str::parse).collect();
        let seeds =
            seeds.map_err(|problem| Error::config(format!("bootstrap.servers: {problem}")))?;
        if seeds.is_empty() {
            return Err(Error::config(
                "bootstrap.servers is not set; give at least one broker's host:port",
            ));
        }
        Ok(ottla_cluster::Settings {
            seeds,
            connection: self.for_connections()?,
            reconnect: Backoff {
                initial: values.reconnect_backoff(),
                max: values.reconnect_backoff_max(),
            },
            retry: self.retry(),
            metadata_max_age: values.metadata_max_age(),
            patience_at_start: values.wait_for_cluster(),
        })
    }

    pub(crate) fn for_connections(&self) -> Result<Options> {
        let values = &self.values;
        let buffer_size = |size: i32| u32::try_from(size).ok().filter(|size| *size > 0);
        let tcp = Tcp {
            send_buffer: buffer_size(values.send_buffer_bytes()),
            receive_buffer: buffer_size(values.receive_buffer_bytes()),
        };
        let request_timeout = positive("request.timeout.ms", values.request_timeout())?;
        let setup_timeout = positive(
            "socket.connection.setup.timeout.ms",
            values.connection_setup_timeout(),
        )?;
        Ok(Options {
            connector: self
                .hooks
                .connector
                .clone()
                .unwrap_or_else(|| Arc::new(tcp)),
            client_id: StrBytes::from_string(short("client.id", values.client_id())?),
            setup_timeout: setup_timeout.min(request_timeout),
            request_timeout,
            max_idle: match values.connections_max_idle() {
                Duration::ZERO => Duration::MAX,
                idle => idle,
            },
            max_in_flight: at_least(
                "max.in.flight.requests.per.connection",
                values.max_in_flight(),
                1,
            )?,
            max_response_bytes: at_least(
                "receive.message.max.bytes",
                values.max_response_bytes(),
                MIN_BUDGET,
            )?
            .min(MAX_BYTES),
            buffers: None,
        })
    }

    pub(crate) fn for_producer(
        &self,
        transactional_id: Option<String>,
        topic_compression: &BTreeMap<String, (Compression, Option<i32>)>,
    ) -> Result<ottla_accumulator::Settings> {
        let values = &self.values;
        let id_bytes = values.client_id().len() + transactional_id.as_ref().map_or(0, String::len);
        let by_topic = topic_compression.iter().map(|(topic, (codec, level))| {
            Ok((TopicName::new(topic), compression(*codec, *level)?))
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
            max_request_size: values.max_request_size().min(MAX_BYTES),
            id_bytes,
            max_in_flight: values.max_in_flight(),
            request_timeout: values.request_timeout(),
            delivery_timeout: self.delivery_limit()?,
            retries: u32::try_from(values.retries()).unwrap_or(u32::MAX),
            retry: self.retry(),
            topic_propagation: values.topic_propagation(),
            topic_max_idle: values.topic_max_idle(),
            compression: compression(values.compression(), level)?,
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

    pub(crate) fn for_fetcher(&self, stops_at_end: bool) -> Result<ottla_fetch::Settings> {
        let values = &self.values;
        let wall_clock = self.hooks.wall_clock.clone();
        Ok(ottla_fetch::Settings {
            group_id: values
                .group
                .clone()
                .map(|id| name("group.id", id))
                .transpose()?,
            rack: values
                .rack
                .clone()
                .map(|rack| short("client.rack", rack))
                .transpose()?,
            read_committed: values.isolation() == Isolation::ReadCommitted,
            check_crcs: values.check_crcs(),
            offset_reset: values.offset_reset.map(|policy| match policy {
                OffsetReset::Earliest => ottla_fetch::OffsetReset::Earliest,
                OffsetReset::Latest => ottla_fetch::OffsetReset::Latest,
                OffsetReset::ByDuration(age) => ottla_fetch::OffsetReset::ByDuration(age),
                OffsetReset::None => ottla_fetch::OffsetReset::Never,
            }),
            auto_commit: values.auto_commit().then(|| values.auto_commit_interval()),
            stops_at_end,
            limits: self.limits()?,
            fetched_memory: at_least("fetch.memory", values.fetch_memory(), MIN_BUDGET)?,
            decompressed_memory: at_least(
                "decompression.memory",
                values.decompression_memory(),
                MIN_BUDGET,
            )?,
            max_decompressed_batch: values.max_decompressed_batch_bytes().min(MAX_BYTES),
            retry: self.retry(),
            commit_timeout: values.api_timeout(),
            topic_propagation: values.topic_propagation(),
            replica_preference: values.metadata_max_age(),
            wall_clock: Arc::new(move || wall_clock.millis()),
        })
    }

    pub(crate) fn limits(&self) -> Result<Limits> {
        let values = &self.values;
        Ok(Limits {
            poll_records: at_least("max.poll.records", values.max_poll_records(), 1)?,
            poll_bytes: values.max_poll_bytes(),
            fetch_min_bytes: values.fetch_min_bytes(),
            fetch_max_wait: values.fetch_max_wait(),
            fetch_max_bytes: values.fetch_max_bytes(),
            partition_max_bytes: values.max_partition_fetch_bytes(),
        })
    }

    pub(crate) fn for_member(&self) -> Result<ottla_group::Settings> {
        let values = &self.values;
        let no_group = || {
            Error::config("subscribing needs a group; set group.id, or assign partitions instead")
        };
        let (session, heartbeat) = (values.session_timeout(), values.heartbeat_interval());
        let protocol = match values.group_protocol() {
            GroupProtocol::Consumer if values.assignors.is_some() => {
                let message = "partition.assignment.strategy is for group.protocol=classic; \
                               under group.protocol=consumer the broker assigns, so use group.remote.assignor";
                return Err(Error::config(message));
            }
            GroupProtocol::Consumer => ottla_group::Protocol::Consumer,
            GroupProtocol::Classic if values.remote_assignor.is_some() => {
                return Err(Error::config(
                    "group.remote.assignor needs group.protocol=consumer",
                ));
            }
            GroupProtocol::Classic if values.assignors().is_empty() => {
                return Err(Error::config(
                    "partition.assignment.strategy names no assignor",
                ));
            }
            GroupProtocol::Classic
                if values.heartbeat_interval.is_some() && heartbeat >= session =>
            {
                let message = format!(
                    "heartbeat.interval.ms ({heartbeat:?}) must be below session.timeout.ms ({session:?})"
                );
                return Err(Error::config(message));
            }
            GroupProtocol::Classic => ottla_group::Protocol::Classic,
        };
        Ok(ottla_group::Settings {
            group_id: values.group.clone().ok_or_else(no_group)?,
            instance_id: values
                .group_instance_id
                .clone()
                .map(|id| name("group.instance.id", id))
                .transpose()?,
            rack: values.rack.clone(),
            protocol,
            assignors: values
                .assignors()
                .into_iter()
                .map(crate::Assignor::into_internal)
                .collect(),
            remote_assignor: values.remote_assignor.clone(),
            session_timeout: positive("session.timeout.ms", session)?,
            heartbeat_interval: values
                .heartbeat_interval
                .unwrap_or(heartbeat.min(session / 3)),
            max_poll_interval: positive("max.poll.interval.ms", values.max_poll_interval())?,
            retry: self.retry(),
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
            (Acks::All, 0, None) if transactional_id.is_none() && !values.gapless() => {
                Some("retries=0")
            }
            (Acks::All, ..) => None,
        };
        let demand = match (&transactional_id, values.idempotence) {
            (Some(_), _) => Some("a transactional producer"),
            (None, Some(true)) => Some("enable.idempotence=true"),
            (None, _) => values.gapless().then_some("enable.gapless.guarantee"),
        };
        match (obstacle, demand, transactional_id) {
            (Some(obstacle), Some(demand), _) => Err(Error::config(format!(
                "{demand} cannot go with {obstacle}: it needs idempotence, and that needs acks=all"
            ))),
            (Some(_), None, _) => Ok(Idempotence::Off),
            (None, _, None) => Ok(Idempotence::On),
            (None, _, Some(id)) => Ok(Idempotence::Transactional {
                id: name("transactional.id", id)?,
                timeout: positive("transaction.timeout.ms", values.transaction_timeout())?,
            }),
        }
    }

    fn retry(&self) -> Backoff {
        Backoff {
            initial: self.values.retry_backoff(),
            max: self.values.retry_backoff_max(),
        }
    }
}

fn compression(
    compression: Compression,
    level: Option<i32>,
) -> Result<ottla_accumulator::Compression> {
    let codec = match compression {
        Compression::None => Codec::None,
        Compression::Gzip => Codec::Gzip,
        Compression::Snappy => Codec::Snappy,
        Compression::Lz4 => Codec::Lz4,
        Compression::Zstd => Codec::Zstd,
    };
    codec
        .check_enabled()
        .map_err(|error| Error::config(format!("compression.type: {error}")))?;
    if let (Some(level), Some(levels)) = (level, codec.levels())
        && !levels.contains(&level)
    {
        let message = format!(
            "compression.level={level} is outside {codec}'s {} to {}",
            levels.start(),
            levels.end()
        );
        return Err(Error::config(message));
    }
    Ok(ottla_accumulator::Compression { codec, level })
}

fn at_least(setting: &str, value: usize, least: usize) -> Result<usize> {
    match value >= least {
        true => Ok(value),
        false => Err(Error::config(format!(
            "{setting} is {value}, and must be at least {least}"
        ))),
    }
}

fn positive(setting: &str, value: Duration) -> Result<Duration> {
    match value.is_zero() {
        true => Err(Error::config(format!("{setting} must be above 0"))),
        false => Ok(value),
    }
}

fn short(setting: &str, text: String) -> Result<String> {
    match text.len() <= MAX_ID_LEN {
        true => Ok(text),
        false => Err(Error::config(format!(
            "{setting} is longer than {MAX_ID_LEN} bytes"
        ))),
    }
}

fn name(setting: &str, text: String) -> Result<String> {
    match text.trim().is_empty() {
        true => Err(Error::config(format!("{setting} is empty"))),
        false => short(setting, text),
    }
}
