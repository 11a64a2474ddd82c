//! The properties that each node of a cluster starts with.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use crate::Version;

/// The listener on which brokers reach each other.
pub(super) const DIRECT_LISTENER: &str = "PLAINTEXT";

const CONTROLLER_LISTENER: &str = "CONTROLLER";
const SEPARATE_CONTROLLER_ID: i32 = 0;
const INTERNAL_TOPICS: [&str; 3] = [
    "offsets.topic",
    "transaction.state.log",
    "share.coordinator.state.topic",
];

/// How long a dead or frozen broker keeps its partitions. Much less, and a busy machine's brokers
/// are taken for dead.
const BROKER_SESSION_MS: u32 = 6000;

/// The contents of a properties file.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(super) fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    pub(super) fn extend(&mut self, overrides: &Self) {
        self.0.extend(overrides.0.clone());
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, value) in &self.0 {
            let escaped = value.replace('\\', r"\\").replace('\n', r"\n");
            writeln!(formatter, "{key}={escaped}")?;
        }
        Ok(())
    }
}

/// One of the ways in to a broker.
#[derive(Debug)]
pub(super) struct Listener {
    pub(super) name: &'static str,
    pub(super) security_protocol: &'static str,
    pub(super) bound: SocketAddr,
    pub(super) advertised: String,
}

/// What all nodes of a cluster must agree on.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) version: Version,
    pub(super) brokers: u8,
    /// Where ZooKeeper or the KRaft controller listens.
    pub(super) controller: SocketAddr,
}

impl Layout {
    pub(super) fn has_separate_controller(&self) -> bool {
        self.version.needs_zookeeper() || self.brokers > 1
    }

    pub(super) fn zookeeper(&self) -> Settings {
        let mut settings = Settings::default();
        settings.set("clientPortAddress", self.controller.ip());
        settings.set("clientPort", self.controller.port());
        settings.set("admin.enableServer", false);
        settings.set("forceSync", "no");
        // Sessions expire on a tick, and may last 20 ticks at most.
        settings.set("tickTime", 1000);
        settings
    }

    pub(super) fn controller(&self) -> Settings {
        let mut settings = self.common();
        settings.set("node.id", SEPARATE_CONTROLLER_ID);
        settings.set("process.roles", "controller");
        self.set_listeners(&mut settings, &[], true);
        settings
    }

    pub(super) fn broker(&self, id: i32, listeners: &[Listener]) -> Settings {
        let mut settings = self.common();
        let is_controller = !self.has_separate_controller();
        if self.version.needs_zookeeper() {
            settings.set("broker.id", id);
        } else {
            let roles = if is_controller {
                "broker,controller"
            } else {
                "broker"
            };
            settings.set("node.id", id);
            settings.set("process.roles", roles);
        }
        settings.set("broker.rack", rack(id));
        settings.set("inter.broker.listener.name", DIRECT_LISTENER);
        self.set_listeners(&mut settings, listeners, is_controller);
        settings
    }

    fn common(&self) -> Settings {
        let mut settings = Settings::default();
        self.set_membership(&mut settings);
        self.set_replication(&mut settings);
        settings.set("group.initial.rebalance.delay.ms", 0);
        // The default takes 128 MiB of every broker's heap as it starts.
        settings.set("log.cleaner.dedupe.buffer.size", 8 << 20);
        settings
    }

    fn set_membership(&self, settings: &mut Settings) {
        if self.version.needs_zookeeper() {
            settings.set("zookeeper.connect", self.controller);
            settings.set("zookeeper.session.timeout.ms", BROKER_SESSION_MS);
            // Brokers start alongside ZooKeeper, and by default wait only one session for it.
            settings.set("zookeeper.connection.timeout.ms", 60_000);
            return;
        }
        let voter = if self.has_separate_controller() {
            SEPARATE_CONTROLLER_ID
        } else {
            1
        };
        settings.set(
            "controller.quorum.voters",
            format!("{voter}@{}", self.controller),
        );
        settings.set("controller.listener.names", CONTROLLER_LISTENER);
        settings.set("broker.session.timeout.ms", BROKER_SESSION_MS);
        settings.set("broker.heartbeat.interval.ms", 500);
    }

    fn set_replication(&self, settings: &mut Settings) {
        let replicas = self.brokers.min(3);
        let in_sync = if replicas == 3 { 2 } else { 1 };
        settings.set("default.replication.factor", replicas);
        settings.set("min.insync.replicas", in_sync);
        settings.set("transaction.state.log.min.isr", in_sync);
        settings.set("share.coordinator.state.topic.min.isr", in_sync);
        for topic in INTERNAL_TOPICS {
            settings.set(&format!("{topic}.replication.factor"), replicas);
            settings.set(&format!("{topic}.num.partitions"), 4);
        }
    }

    fn set_listeners(&self, settings: &mut Settings, listeners: &[Listener], is_controller: bool) {
        let mut bound = Vec::new();
        let mut advertised = Vec::new();
        let mut protocols = vec![format!("{CONTROLLER_LISTENER}:PLAINTEXT")];
        for listener in listeners {
            bound.push(format!("{}://{}", listener.name, listener.bound));
            advertised.push(format!("{}://{}", listener.name, listener.advertised));
            protocols.push(format!("{}:{}", listener.name, listener.security_protocol));
        }
        if is_controller {
            bound.push(format!("{CONTROLLER_LISTENER}://{}", self.controller));
        }
        settings.set("listeners", bound.join(","));
        settings.set("listener.security.protocol.map", protocols.join(","));
        if !advertised.is_empty() {
            settings.set("advertised.listeners", advertised.join(","));
        }
    }
}

pub(super) fn rack(broker_id: i32) -> String {
    format!("rack{broker_id}")
}
