//! The cluster that a scenario needs, and how it is started on each side.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use ottla_rig::{Kafka, TransactionVersion, Version};
use ottla_testkit::{Cluster, Release};
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::{Logs, Result, Stage, paused_runtime};

/// A scenario that hangs fails instead: after this long on the paused clock, or in real time.
const EMBEDDED_LIMIT: Duration = Duration::from_secs(3600);
const REAL_LIMIT: Duration = Duration::from_secs(300);

/// Short timers, so that scenarios about them take seconds on real brokers.
const SETTINGS: [(&str, &str); 1] = [("group.min.session.timeout.ms", "1000")];
const KIP_848_SETTINGS: [(&str, &str); 2] = [
    ("group.consumer.heartbeat.interval.ms", "500"),
    ("group.consumer.session.timeout.ms", "6000"),
];
const KIP_848_LIMITS: [(&str, &str); 2] = [
    ("group.consumer.min.heartbeat.interval.ms", "500"),
    ("group.consumer.min.session.timeout.ms", "6000"),
];
/// The embedded cluster aborts an overdue transaction at once, and Kafka looks every ten seconds.
const TRANSACTION_SWEEP: (&str, &str) = (
    "transaction.abort.timed.out.transaction.cleanup.interval.ms",
    "500",
);

/// Describes a cluster. Scenarios with equal setups share one real cluster, unless they are exclusive.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Setup {
    version: Version,
    extra_brokers: u8,
    has_old_transactions: bool,
    first_producer_epoch: i16,
    has_follower_fetching: bool,
    is_proxied: bool,
    is_exclusive: bool,
    settings: Vec<(&'static str, &'static str)>,
}

impl Setup {
    /// One broker of Kafka 4.4.
    pub fn new() -> Self {
        Self::default()
    }

    /// Another release.
    pub fn version(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// This many brokers.
    pub fn brokers(self, count: u8) -> Self {
        let extra_brokers = count - 1;
        Self {
            extra_brokers,
            ..self
        }
    }

    /// `transaction.version` 1 instead of 2.
    pub fn old_transactions(mut self) -> Self {
        self.has_old_transactions = true;
        self
    }

    /// The epoch at which producers start, on the embedded cluster only.
    pub fn first_producer_epoch(mut self, epoch: i16) -> Self {
        self.first_producer_epoch = epoch;
        self
    }

    /// Leaders send consumers to a replica in their rack. Broker 1 is in `rack1`, and so on.
    pub fn follower_fetching(mut self) -> Self {
        self.has_follower_fetching = true;
        self
    }

    /// Puts a proxy in front of each real broker, which [`Stage::lose_replies`] needs.
    pub fn proxied(mut self) -> Self {
        self.is_proxied = true;
        self
    }

    /// A real cluster for this scenario alone, which may then kill and freeze brokers.
    pub fn exclusive(mut self) -> Self {
        self.is_exclusive = true;
        self
    }

    /// A setting of every broker.
    pub fn setting(mut self, name: &'static str, value: &'static str) -> Self {
        self.settings.push((name, value));
        self
    }

    /// Runs a scenario in memory, on a paused clock.
    pub fn run_embedded(self, scenario: impl AsyncFnOnce(&Stage) -> Result<()>) -> Result<()> {
        let _logs = Logs::collect();
        let runtime = paused_runtime()?;
        runtime.block_on(async {
            let stage = Stage::embedded(self.start_embedded());
            timeout(EMBEDDED_LIMIT, scenario(&stage))
                .await
                .context("the scenario hangs")?
        })
    }

    /// Runs a scenario on real brokers.
    pub fn run_real(self, scenario: impl AsyncFnOnce(&Stage) -> Result<()>) -> Result<()> {
        static SHARED: Mutex<BTreeMap<Setup, Arc<Kafka>>> = Mutex::new(BTreeMap::new());
        static EXCLUSIVE: Mutex<()> = Mutex::new(());

        // Two clusters that restart brokers at once would starve each other of processors.
        let _alone = self
            .is_exclusive
            .then(|| EXCLUSIVE.lock().unwrap_or_else(PoisonError::into_inner));
        let kafka = if self.is_exclusive {
            Arc::new(self.start_real()?)
        } else {
            let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
            if !shared.contains_key(&self) {
                shared.insert(self.clone(), Arc::new(self.start_real()?));
            }
            shared[&self].clone()
        };
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        runtime.block_on(async {
            let stage = Stage::real(kafka);
            timeout(REAL_LIMIT, scenario(&stage))
                .await
                .context("the scenario hangs")?
        })
    }

    fn all_settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let kip_848 = KIP_848_SETTINGS
            .into_iter()
            .filter(|_| self.version == Version::V4_4);
        SETTINGS
            .into_iter()
            .chain(kip_848)
            .chain(self.settings.clone())
    }

    fn start_embedded(&self) -> Cluster {
        let mut builder = Cluster::builder()
            .brokers(u16::from(self.extra_brokers) + 1)
            .release(match self.version {
                Version::V2_4 => Release::V2_4,
                Version::V2_8 => Release::V2_8,
                Version::V3_9 => Release::V3_9,
                Version::V4_4 => Release::V4_4,
            });
        if self.has_old_transactions {
            builder = builder.transaction_version(1);
        }
        builder = builder.first_producer_epoch(self.first_producer_epoch);
        if self.has_follower_fetching {
            builder =
                builder.racks((1..=self.extra_brokers + 1).map(|broker| format!("rack{broker}")));
        }
        for (name, value) in self.all_settings() {
            builder = builder.broker_config(name, value);
        }
        builder.in_memory()
    }

    fn start_real(&self) -> Result<Kafka> {
        let mut builder = Kafka::builder()
            .version(self.version)
            .brokers(self.extra_brokers + 1);
        if self.has_old_transactions {
            builder = builder.transaction_version(TransactionVersion::V1);
        }
        builder = builder.setting(TRANSACTION_SWEEP.0, TRANSACTION_SWEEP.1);
        if self.has_follower_fetching {
            builder = builder.follower_fetching();
        }
        if self.is_proxied {
            builder = builder.proxied();
        }
        for (name, value) in KIP_848_LIMITS.into_iter().chain(self.all_settings()) {
            builder = builder.setting(name, value);
        }
        builder.start()
    }
}
