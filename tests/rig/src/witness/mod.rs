//! Kafka's own Java client, as a second opinion on what a cluster holds.

mod group;
mod jvm;
mod record;
mod topic;
mod writer;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use group::{CommittedOffset, Group, GroupProtocol, Member, TopicPartition};
pub use record::{Header, Isolation, NewRecord, Record};
pub use topic::{NewTopic, Partition};
pub use writer::{Codec, Position, Transaction, Writer};

use crate::loopback;

/// The newest Java client, aimed at one cluster.
///
/// This is only a handle. All witnesses of a process share one JVM, which starts on first use and
/// runs their calls side by side. Each call makes its own connections, and retries for up to a
/// minute. Reading and writing use no admin request, so they work on a minimal broker too.
#[derive(Clone, Debug)]
pub struct Witness {
    bootstrap: String,
}

impl Witness {
    /// A witness of the cluster at these comma-separated loopback addresses.
    pub fn new(bootstrap: &str) -> Result<Self> {
        loopback::check_bootstrap(bootstrap)?;
        Ok(Self::on_loopback(bootstrap.to_owned()))
    }

    pub(crate) fn on_loopback(bootstrap: String) -> Self {
        Self { bootstrap }
    }

    fn call<T: DeserializeOwned>(&self, command: &str, arguments: impl Serialize) -> Result<T> {
        jvm::shared()?
            .call(command, &self.bootstrap, arguments)
            .with_context(|| format!("the Java witness failed in {command} at {}", self.bootstrap))
    }
}
