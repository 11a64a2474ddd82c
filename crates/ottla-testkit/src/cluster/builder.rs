use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Cluster, Running};
use crate::ids::millis;
use crate::net::{Network, Shared, Transport};
use crate::settings::Settings;
use crate::state::State;
use crate::state::brokers::Broker;
use crate::{Api, Release};

/// Describes a [`Cluster`], and starts it on the current tokio runtime.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    brokers: u16,
    racks: Vec<String>,
    first_port: u16,
    seed: u64,
    start_time: Option<SystemTime>,
    settings: Settings,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        Self {
            brokers: 1,
            racks: Vec::new(),
            first_port: 0,
            seed: 0,
            start_time: None,
            settings: Settings::default(),
        }
    }
}

impl ClusterBuilder {
    /// Sets the number of brokers, whose ids count from 1.
    ///
    /// # Panics
    ///
    /// If `count` is zero.
    pub fn brokers(mut self, count: u16) -> Self {
        assert!(count > 0, "a cluster needs a broker");
        self.brokers = count;
        self
    }

    /// Deals the brokers out to these racks in turn. A leader then sends a consumer to a replica in
    /// its `client.rack`.
    pub fn racks(mut self, racks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.racks = racks.into_iter().map(Into::into).collect();
        self
    }

    /// Offers the request versions and features of this release.
    pub fn release(mut self, release: Release) -> Self {
        self.settings.release = release;
        self
    }

    /// Offers no version of `api` above `version`. With -1 the request is not offered at all.
    pub fn max_version(mut self, api: Api, version: i16) -> Self {
        self.settings.version_caps.insert(api, version);
        self
    }

    /// Sets the finalized `transaction.version`, which is 2 by default. Releases before Kafka 4
    /// have none.
    pub fn transaction_version(mut self, level: i16) -> Self {
        self.settings.transaction_version = level;
        self
    }

    /// Starts new producers at this epoch, not 0, so that a test soon reaches the last: 32,766.
    pub fn first_producer_epoch(mut self, epoch: i16) -> Self {
        self.settings.first_producer_epoch = epoch;
        self
    }

    /// Changes a setting of every broker. The defaults are Kafka 4's, but for the two given here.
    ///
    /// | Area | Settings |
    /// |---|---|
    /// | New topics | `auto.create.topics.enable`, `num.partitions`, `default.replication.factor` (3, or all brokers if fewer) |
    /// | Topic defaults | `message.max.bytes`, `min.insync.replicas`, `log.cleanup.policy`, `log.message.timestamp.type`, `log.message.timestamp.after.max.ms`, `log.retention.ms`, `log.retention.bytes` |
    /// | Connections | `connections.max.idle.ms`, `socket.request.max.bytes` |
    /// | Fetches | `fetch.max.bytes`, `max.incremental.fetch.session.cache.slots` |
    /// | Classic groups | `group.min.session.timeout.ms`, `group.max.session.timeout.ms`, `group.max.size`, `group.initial.rebalance.delay.ms` (0) |
    /// | KIP-848 groups | `group.coordinator.rebalance.protocols`, `group.consumer.heartbeat.interval.ms`, `group.consumer.session.timeout.ms`, `group.consumer.max.size` |
    /// | Transactions | `transaction.max.timeout.ms` |
    ///
    /// # Panics
    ///
    /// If the setting is none of those, or cannot take the value.
    pub fn broker_config(mut self, name: &str, value: impl ToString) -> Self {
        let configs = &mut self.settings.broker;
        assert!(
            configs.contains(name),
            "the embedded cluster has no broker setting `{name}`"
        );
        if let Err(message) = configs.set(name, &value.to_string()) {
            panic!("{message}");
        }
        self
    }

    /// Sets the seed from which cluster, topic, member and session ids come. It is 0 by default.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets the time at which the cluster's clock starts, instead of the system's. With it, the
    /// timestamps that the cluster writes repeat too.
    pub fn start_time(mut self, time: SystemTime) -> Self {
        self.start_time = Some(time);
        self
    }

    /// On loopback, has the brokers listen on this port and those after it. With 0, the
    /// default, each takes any free port.
    pub fn port(mut self, first_port: u16) -> Self {
        self.first_port = first_port;
        self
    }

    /// Starts a cluster without sockets, which clients reach through [`Cluster::config`].
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn in_memory(self) -> Cluster {
        self.start(Transport::InMemory)
            .expect("only sockets can fail to open")
    }

    /// Starts a cluster that listens on 127.0.0.1, for any Kafka client. Do not pause the clock:
    /// tokio would advance it while bytes are still in the kernel.
    ///
    /// # Errors
    ///
    /// If a port cannot be opened. The message names it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn loopback(self) -> io::Result<Cluster> {
        self.start(Transport::Loopback)
    }

    fn start(self, transport: Transport) -> io::Result<Cluster> {
        let mut network = Network::new(transport);
        let mut brokers = BTreeMap::new();
        let mut addresses = Vec::new();
        let mut racks = self.racks.iter().cycle();
        for index in 0..self.brokers {
            let port = match self.first_port {
                0 => Some(0),
                first => first.checked_add(index),
            };
            let port =
                port.ok_or_else(|| io::Error::other("the brokers' ports would pass 65535"))?;
            let address = network.new_address(port)?;
            brokers.insert(
                i32::from(index) + 1,
                Broker::new(address.clone(), racks.next().cloned()),
            );
            addresses.push(address);
        }
        let start_time = self.start_time.unwrap_or_else(SystemTime::now);
        let start_time = millis(
            start_time
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
        );
        let shared = Shared::start(
            State::new(self.settings, brokers, self.seed),
            network,
            start_time,
        );
        let cluster = Cluster(Arc::new(Running(Arc::clone(&shared))));
        for address in &addresses {
            shared.network().listen(&shared, address)?;
        }
        Ok(cluster)
    }
}
