//! The sizes of polls and fetches, which can change while the consumer runs.

use std::time::Duration;

use ottla_memory::lock;

use super::ConsumerHandle;
use crate::{Config, Result};

impl ConsumerHandle {
    /// Changes `max.poll.records` from the next poll on.
    pub fn set_max_poll_records(&self, records: usize) -> Result<()> {
        self.change_limits(|config| config.max_poll_records(records))
    }

    /// Changes `max.poll.bytes` from the next poll on.
    pub fn set_max_poll_bytes(&self, bytes: usize) -> Result<()> {
        self.change_limits(|config| config.max_poll_bytes(bytes))
    }

    /// Changes `fetch.min.bytes` from the next fetch on.
    pub fn set_fetch_min_bytes(&self, bytes: usize) -> Result<()> {
        self.change_limits(|config| config.fetch_min_bytes(bytes))
    }

    /// Changes `fetch.max.wait.ms` from the next fetch on.
    pub fn set_fetch_max_wait(&self, wait: Duration) -> Result<()> {
        self.change_limits(|config| config.fetch_max_wait(wait))
    }

    /// Changes `fetch.max.bytes` from the next fetch on.
    pub fn set_fetch_max_bytes(&self, bytes: usize) -> Result<()> {
        self.change_limits(|config| config.fetch_max_bytes(bytes))
    }

    /// Changes `max.partition.fetch.bytes` from the next fetch on.
    pub fn set_max_partition_fetch_bytes(&self, bytes: usize) -> Result<()> {
        self.change_limits(|config| config.max_partition_fetch_bytes(bytes))
    }

    fn change_limits(&self, change: impl FnOnce(Config) -> Config) -> Result<()> {
        let mut config = lock(&self.link.config);
        let changed = change(config.clone());
        *self.running()?.fetcher.limits_mut() = changed.limits()?;
        *config = changed;
        Ok(())
    }
}
