use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::Kafka;
use super::broker::{Broker, Listeners};
use super::node::{Node, Role};
use super::secure;
use super::settings::{Layout, Settings};
use crate::loopback::Port;
use crate::process::Scratch;
use crate::{Pki, Tool, Version, java};

/// The transaction protocol that a cluster speaks (KIP-890).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TransactionVersion {
    /// The client adds partitions to a transaction itself.
    V1 = 1,
    /// The broker adds them, and bumps the epoch with every transaction.
    V2 = 2,
}

/// Describes a [`Kafka`] cluster.
#[derive(Clone, Debug)]
#[must_use]
pub struct KafkaBuilder {
    version: Version,
    brokers: u8,
    proxied: bool,
    secure: bool,
    transaction_version: Option<TransactionVersion>,
    overrides: Settings,
    jvm_options: Vec<String>,
    data_root: PathBuf,
}

impl Default for KafkaBuilder {
    fn default() -> Self {
        Self {
            version: Version::default(),
            brokers: 1,
            proxied: false,
            secure: false,
            transaction_version: None,
            overrides: Settings::default(),
            jvm_options: vec!["-Xmx1g".to_owned()],
            data_root: env::temp_dir(),
        }
    }
}

impl KafkaBuilder {
    /// Chooses the release.
    pub fn version(mut self, version: Version) -> Self {
        self.version = version;
        self
    }

    /// Chooses how many brokers run. Several get a separate controller, so that any may be killed.
    ///
    /// Topics default to as many replicas, up to three. With three, two must be in sync.
    pub fn brokers(mut self, count: u8) -> Self {
        self.brokers = count;
        self
    }

    /// Sets a property on every broker and on the controller, overriding the rig's own choice.
    pub fn setting(mut self, key: &str, value: impl ToString) -> Self {
        self.overrides.set(key, value);
        self
    }

    /// Puts a [`Proxy`](crate::Proxy) in front of each broker, on a listener that advertises it.
    pub fn proxied(mut self) -> Self {
        self.proxied = true;
        self
    }

    /// Adds the [`Secured`](crate::Secured) listeners, on Kafka 3.9 or later. `pki` must outlive
    /// the cluster.
    pub fn secure(mut self, pki: &Pki) -> Self {
        self.secure = true;
        self.overrides.extend(&secure::settings(pki));
        self
    }

    /// Chooses `transaction.version`, on Kafka 4.4 only. Its default is 2.
    pub fn transaction_version(mut self, version: TransactionVersion) -> Self {
        self.transaction_version = Some(version);
        self
    }

    /// Sends a consumer to the replica whose [`rack`](Broker::rack) it names (KIP-392).
    pub fn follower_fetching(self) -> Self {
        self.setting(
            "replica.selector.class",
            "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        )
    }

    /// Adds a JVM option after the rig's own, which favour a quick start. To measure speed, turn
    /// the optimising compiler back on with `-XX:TieredStopAtLevel=4`.
    pub fn jvm_option(mut self, option: &str) -> Self {
        self.jvm_options.push(option.to_owned());
        self
    }

    /// Puts the cluster's temporary folder below this one, such as a tmpfs.
    pub fn data_under(mut self, folder: &Path) -> Self {
        self.data_root = folder.to_owned();
        self
    }

    /// Fetches Kafka if need be, starts the cluster and waits until every broker serves.
    pub fn start(self) -> Result<Kafka> {
        self.check()?;
        let scratch = Scratch::under(&self.data_root)?;
        let controller_port = Port::reserve()?;
        let layout = Layout {
            version: self.version,
            brokers: self.brokers,
            controller: controller_port.address,
        };
        let controller = self.prepare_controller(&layout, scratch.path())?;
        let brokers = (1..=i32::from(self.brokers))
            .map(|id| self.prepare_broker(id, &layout, scratch.path()))
            .collect::<Result<Vec<_>>>()?;

        let broker_nodes = brokers.iter().map(Broker::node);
        let nodes: Vec<_> = controller.iter().chain(broker_nodes).collect();
        if !self.version.needs_zookeeper() {
            self.format_storage(&nodes)?;
        }
        nodes.iter().try_for_each(|node| node.launch())?;
        nodes.iter().try_for_each(|node| node.wait_until_ready())?;
        for broker in &brokers {
            broker.wait_until_it_lists(self.brokers)?;
        }

        Ok(Kafka {
            version: self.version,
            brokers,
            _controller: controller,
            _controller_port: controller_port,
            _scratch: scratch,
        })
    }

    fn check(&self) -> Result<()> {
        ensure!(self.brokers > 0, "a cluster needs at least one broker");
        ensure!(
            !self.secure || !self.version.needs_zookeeper(),
            "the rig cannot secure Kafka {}",
            self.version
        );
        ensure!(
            self.transaction_version.is_none() || self.version >= Version::V4_4,
            "Kafka {} has no transaction.version",
            self.version
        );
        Ok(())
    }

    fn prepare_controller(&self, layout: &Layout, root: &Path) -> Result<Option<Node>> {
        let node = if self.version.needs_zookeeper() {
            self.prepare_node(Role::ZooKeeper, layout.zookeeper(), root)?
        } else if layout.has_separate_controller() {
            self.prepare_node(Role::Controller, layout.controller(), root)?
        } else {
            return Ok(None);
        };
        Ok(Some(node))
    }

    fn prepare_broker(&self, id: i32, layout: &Layout, root: &Path) -> Result<Broker> {
        let listeners = Listeners::reserve(self.proxied, self.secure)?;
        let settings = layout.broker(id, &listeners.describe());
        let node = self.prepare_node(Role::Broker(id), settings, root)?;
        Ok(Broker::new(id, node, listeners))
    }

    fn prepare_node(&self, role: Role, mut settings: Settings, root: &Path) -> Result<Node> {
        if role != Role::ZooKeeper {
            settings.extend(&self.overrides);
        }
        let class_path = java::class_path(self.version)?;
        Node::prepare(role, settings, root, class_path, self.jvm_options.clone())
    }

    fn format_storage(&self, nodes: &[&Node]) -> Result<()> {
        let cluster_id = BASE64_URL_SAFE_NO_PAD.encode(fastrand::u128(..).to_be_bytes());
        let feature = self
            .transaction_version
            .map(|version| format!("--feature=transaction.version={}", version as u8));
        let format = Tool::class("kafka.tools.StorageTool", self.version)
            .arg("format")
            .arg(format!("--cluster-id={cluster_id}"))
            .args(feature)
            .args(
                secure::scram_arguments()
                    .into_iter()
                    .filter(|_| self.secure),
            )
            .arg("--config");
        let runs = nodes
            .iter()
            .map(|node| format.clone().arg(node.settings_file()).spawn())
            .collect::<Result<Vec<_>>>()?;
        for run in runs {
            run.finish()?;
        }
        Ok(())
    }
}
