//! Settings: one table gives each its typed method and its property name.

mod file;
mod resolve;
mod secret;
mod table;
mod types;
mod value;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::runtime::Handle;

pub use self::secret::Secret;
use self::table::{PROPERTIES, Property};
pub(crate) use self::table::{Scope, Values};
pub use self::types::{Acks, Compression, GroupProtocol, Isolation, OffsetReset};
use crate::clock::WallClock;
use crate::connector::Adapter;
use crate::{Connector, Error, Result};

/// The settings of a client, and of the producers and consumers built from it.
///
/// Each has a typed method, and its Kafka property name for [`Config::set`]. A producer's and a
/// consumer's can also be changed on their builders.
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
}

/// What a test or an embedding can replace.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) connector: Option<Arc<dyn ottla_connection::Connector>>,
    pub(crate) runtime: Option<Handle>,
    pub(crate) seed: Option<u64>,
    pub(crate) wall_clock: WallClock,
}

impl Config {
    /// The defaults, with no bootstrap servers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a properties file, of Java's client or of librdkafka.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::new().load(path)
    }

    /// Adds a file's properties, which override what was set before.
    pub fn load(mut self, path: impl AsRef<Path>) -> Result<Self> {
        for line in file::read(path.as_ref())? {
            self = self.set(&line.name, line.value).map_err(|error| {
                let path = path.as_ref().display();
                Error::config(format!("{path}, line {}: {error}", line.number))
            })?;
        }
        Ok(self)
    }

    /// Sets a property by its Kafka name.
    ///
    /// # Errors
    ///
    /// An unknown name is refused with the nearest known one, and a bad value with what is expected.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        find(name)?.apply(&mut self.values, name, value.as_ref())?;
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
        let property = find(name)?;
        let home = match property.scope {
            own if own == scope || own == Scope::Either => {
                return property.apply(&mut self.values, name, value);
            }
            Scope::Producer => "a producer",
            Scope::Consumer => "a consumer",
            Scope::Client | Scope::Either => "the whole client; set it on the Config",
        };
        Err(Error::config(format!("{name} is a setting of {home}")))
    }
}

fn find(name: &str) -> Result<&'static Property> {
    if let Some(property) = PROPERTIES
        .iter()
        .find(|property| property.names.contains(&name))
    {
        return Ok(property);
    }
    let shown: String = name.chars().take(100).collect();
    let known = PROPERTIES.iter().flat_map(|property| property.names);
    let distances = known.map(|known| (strsim::osa_distance(&shown.to_lowercase(), known), known));
    let hint = match distances.min() {
        Some((distance, nearest)) if distance <= nearest.len() / 3 => {
            format!("; did you mean {nearest}?")
        }
        _ => String::new(),
    };
    Err(Error::config(format!("unknown setting {shown:?}{hint}")))
}

impl Property {
    fn apply(&self, values: &mut Values, name: &str, text: &str) -> Result<()> {
        (self.set)(values, text.trim()).map_err(|expected| match self.is_secret {
            true => Error::config(format!("{name} is not {expected}")),
            false => Error::config(format!("{name}={text:?} is not {expected}")),
        })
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
