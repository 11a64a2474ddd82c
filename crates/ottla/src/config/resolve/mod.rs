//! Checking settings against each other, and giving each part of the client its own.

mod producer;

use std::net::Ipv6Addr;
use std::sync::Arc;
use std::time::Duration;

use ottla_connection::{Options, Tcp};
use ottla_fetch::Limits;
use ottla_protocol::{Backoff, Endpoint, StrBytes};

use super::value::without_brackets;
use crate::{Config, Error, GroupProtocol, Isolation, MetadataRecovery, OffsetReset, Result};

/// Sizes travel as 32-bit numbers, and ids with a 16-bit length.
const MAX_BYTES: usize = i32::MAX as usize;
const MAX_ID_LEN: usize = i16::MAX as usize;
/// Below this a budget could not hold its own bookkeeping.
const MIN_BUDGET: usize = 1024;
/// What librdkafka allows for a fetch reply's own fields.
const FETCH_ENVELOPE: usize = 512;

impl Config {
    pub(crate) fn for_cluster(&self) -> Result<ottla_cluster::Settings> {
        let values = &self.values;
        Ok(ottla_cluster::Settings {
            seeds: seeds(values.bootstrap_servers.as_deref().unwrap_or_default())?,
            rebootstraps: values.metadata_recovery() == MetadataRecovery::Rebootstrap,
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
            security: self.hooks.security.clone(),
            client_id: StrBytes::from_string(short("client.id", values.client_id())?),
            setup_timeout: setup_timeout.min(request_timeout),
            request_timeout,
            max_idle: values.connections_max_idle().0,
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
            auto_commit: self.commit_interval(),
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
            fetch_max_bytes: self.fetch_limit()?,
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

    /// How often the timer commits, if automatic commits are on.
    pub(crate) fn commit_interval(&self) -> Option<Duration> {
        let interval = match self.values.auto_commit_interval() {
            Duration::ZERO if self.librdkafka_name.is_some() => Duration::MAX,
            interval => interval,
        };
        self.values.auto_commit().then_some(interval)
    }

    /// A fetch for more than a reply may hold would fail each time that the broker filled it.
    fn fetch_limit(&self) -> Result<usize> {
        let values = &self.values;
        let reply = values.max_response_bytes();
        match (values.fetch_max_bytes, values.max_response_bytes) {
            (Some(fetch), Some(_)) if fetch > reply => Err(Error::config(format!(
                "fetch.max.bytes ({fetch}) cannot be above receive.message.max.bytes ({reply})"
            ))),
            _ => Ok(values
                .fetch_max_bytes()
                .min(reply.saturating_sub(FETCH_ENVELOPE))),
        }
    }

    fn retry(&self) -> Backoff {
        Backoff {
            initial: self.values.retry_backoff(),
            max: self.values.retry_backoff_max(),
        }
    }
}

fn seeds(servers: &str) -> Result<Vec<Endpoint>> {
    if servers.contains(['@', '=']) {
        return Err(Error::config(
            "bootstrap.servers takes only host:port, separated by commas; credentials go in \
             sasl.username and sasl.password",
        ));
    }
    // Brackets are around the whole list, unless they close an IPv6 address.
    let first = servers.trim_start_matches('[').split(']').next();
    let list = match first.is_some_and(|first| first.parse::<Ipv6Addr>().is_ok()) {
        true => servers,
        false => without_brackets(servers),
    };
    let seeds = list
        .split(',')
        .map(str::trim)
        .filter(|seed| !seed.is_empty());
    let seeds: Result<Vec<Endpoint>, _> = seeds.map(str::parse).collect();
    match seeds {
        Err(problem) => Err(Error::config(format!("bootstrap.servers: {problem}"))),
        Ok(seeds) if seeds.is_empty() => Err(Error::config(
            "bootstrap.servers is not set; give at least one broker's host:port",
        )),
        Ok(seeds) => Ok(seeds),
    }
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
