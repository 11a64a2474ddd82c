//! Settings: one table gives each its typed method and its property name.

mod advice;
mod apply;
mod entry;
mod file;
mod names;
#[cfg(test)]
mod reference;
mod resolve;
mod rules;
mod secret;
mod security;
mod source;
mod table;
mod types;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::runtime::Handle;

pub(crate) use self::advice::Adviser;
pub use self::advice::{Advice, Ignored};
use self::apply::Strictness;
use self::entry::{Entry, Place};
pub use self::secret::Secret;
pub use self::security::{SaslMechanism, SecurityProtocol};
pub(crate) use self::table::{Scope, Values};
pub use self::types::{Acks, Compression, GroupProtocol, Isolation, MetadataRecovery, OffsetReset};
use crate::clock::WallClock;
use crate::connector::Adapter;
use crate::{Connector, Result};

/// The settings of a client, and of the producers and consumers built from it.
///
/// Each has a typed method, and its Kafka property name for [`Config::set`]. A producer's and a
/// consumer's can also be changed on their builders. [`Config::from_file`] takes the properties
/// that you already have.
///
/// ```
/// use std::time::Duration;
/// use ottla::{Compression, Config};
///
/// let config = Config::new()
///     .bootstrap_servers("kafka-1:9092,kafka-2:9092")
///     .compression(Compression::Zstd)
///     .linger(Duration::from_millis(20))
///     .set("max.poll.records", "1000")?;
/// # Ok::<(), ottla::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Config {
    pub(crate) values: Values,
    pub(crate) hooks: Hooks,
    /// The properties that have no effect, and why.
    ignored: BTreeMap<String, &'static str>,
    /// The first property given that only librdkafka has, which tells whose defaults were meant.
    librdkafka_name: Option<&'static str>,
}

/// What a test or an embedding can replace.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) connector: Option<Arc<dyn ottla_connection::Connector>>,
    #[cfg(feature = "sasl")]
    pub(crate) provider: Option<crate::credentials::OwnProvider>,
    /// Made once by `Client::connect`, so that all of a client's connections share keys and tokens.
    pub(crate) security: ottla_connection::Security,
    pub(crate) runtime: Option<Handle>,
    pub(crate) seed: Option<u64>,
    pub(crate) wall_clock: WallClock,
}

impl Config {
    /// The defaults, with no bootstrap servers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a property by its name in Java's client or in librdkafka, overriding what was set before.
    ///
    /// A name that only librdkafka has means that its producers may have placed the keys so far, so a
    /// keyed send then fails until a [`partitioner`](Config::partitioner) is named.
    ///
    /// # Errors
    ///
    /// An unknown name is refused with the nearest known one, a bad value with what is expected,
    /// and a property that asks for what ottla cannot do with the reason.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        let entry = Entry::new(name, value.as_ref(), Place::Code);
        self.apply([entry], Strictness::Client)?;
        Ok(self)
    }

    /// Opens connections through `connector`, instead of the system's resolver and TCP.
    pub fn connector(mut self, connector: impl Connector) -> Self {
        self.hooks.connector = Some(Arc::new(Adapter(connector)));
        self
    }

    /// Runs the client's sockets and timers on this runtime, instead of on a thread of its own.
    ///
    /// A task that blocks the runtime then delays heartbeats and sends. The runtime needs its I/O
    /// and time drivers.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.hooks.runtime = Some(runtime);
        self
    }

    /// Makes every random choice follow from `seed`, for a repeatable test. Two clients of one
    /// cluster must not share a seed, or their group members get the same ids.
    pub fn seed(mut self, seed: u64) -> Self {
        self.hooks.seed = Some(seed);
        self
    }

    /// Takes records' timestamps from `clock`, instead of from the system.
    pub fn wall_clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.hooks.wall_clock = WallClock::injected(clock);
        self
    }

    /// Sets a property on a builder, where one of another scope would silently do nothing.
    pub(crate) fn set_within(&mut self, scope: Scope, name: &str, value: &str) -> Result<()> {
        let entry = Entry::new(name, value, Place::Code);
        self.apply([entry], Strictness::Builder(scope))
    }
}

/// Takes the text as the bootstrap servers.
impl From<&str> for Config {
    fn from(bootstrap_servers: &str) -> Self {
        Self::new().bootstrap_servers(bootstrap_servers)
    }
}

/// Takes the text as the bootstrap servers.
impl From<&String> for Config {
    fn from(bootstrap_servers: &String) -> Self {
        Self::new().bootstrap_servers(bootstrap_servers)
    }
}

/// Takes the text as the bootstrap servers.
impl From<String> for Config {
    fn from(bootstrap_servers: String) -> Self {
        Self::new().bootstrap_servers(bootstrap_servers)
    }
}

impl From<&Config> for Config {
    fn from(config: &Config) -> Self {
        config.clone()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks")
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
