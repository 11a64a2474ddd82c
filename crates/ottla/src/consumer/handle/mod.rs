//! Steering a consumer from any task.

mod commits;
mod insight;
mod limits;
mod lookups;

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use ottla_cluster::{Cluster, Coordinator, Pool, WeakPool};
use ottla_group::Subscription;
use ottla_memory::lock;
use ottla_protocol::{Failure, Kind};

use super::checks::{check_start, check_topic, pattern_subscription, topic_subscription};
use super::shared::{Lifecycle, Locked, Shared};
use crate::config::Values;
use crate::io::{Io, stopped};
use crate::{Client, Config, Error, Partition, Result, Start};

/// Everything that a consumer can do but poll and close. It can be cloned and sent to other tasks,
/// and a [`Consumer`](crate::Consumer) dereferences to it.
#[derive(Debug, Clone)]
pub struct ConsumerHandle {
    pub(super) shared: Arc<Shared>,
    link: Arc<Link>,
}

/// What a handle needs to ask the cluster by itself.
#[derive(Debug)]
pub(super) struct Link {
    io: Io,
    cluster: Cluster,
    fetches: WeakPool,
    lookups: Pool,
    coordinator: Option<Coordinator>,
    config: Mutex<Config>,
    is_member: bool,
}

impl Link {
    pub(super) fn new(
        client: &Client,
        config: Config,
        (fetches, lookups): (&Pool, &Pool),
        coordinator: Option<Coordinator>,
        is_member: bool,
    ) -> Self {
        Self {
            io: client.io.clone(),
            cluster: client.cluster.clone(),
            fetches: fetches.downgrade(),
            lookups: lookups.clone(),
            coordinator,
            config: Mutex::new(config),
            is_member,
        }
    }
}

impl ConsumerHandle {
    pub(super) fn new(shared: Arc<Shared>, link: Link) -> Self {
        let link = Arc::new(link);
        Self { shared, link }
    }

    /// Moves an assigned partition's position. The next poll gives nothing from the old one, and
    /// records from before no longer count when they are done.
    pub fn seek(&self, partition: &Partition, to: Start) -> Result<()> {
        self.running()?
            .fetcher
            .seek(&partition.0, check_start(to)?)
            .map_err(Error::new)
    }

    /// Stops delivering a partition's records, for as long as it stays assigned.
    pub fn pause(&self, partition: &Partition) -> Result<()> {
        self.running()?
            .fetcher
            .set_paused(&partition.0, true)
            .map_err(Error::new)
    }

    /// Goes on with a paused partition, from where it was.
    pub fn resume(&self, partition: &Partition) -> Result<()> {
        self.running()?
            .fetcher
            .set_paused(&partition.0, false)
            .map_err(Error::new)
    }

    /// Replaces a member's topics. With none, it gives its partitions back and leaves the group.
    pub fn subscribe(&self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.resubscribe(topic_subscription(topics)?)
    }

    /// Replaces a member's topics with those whose whole name matches a regular expression.
    pub fn subscribe_pattern(&self, pattern: &str) -> Result<()> {
        let excludes = lock(&self.link.config).values.exclude_internal_topics();
        self.resubscribe(pattern_subscription(pattern)?.excluding_internal(excludes))
    }

    /// Adds a partition to a consumer that does not subscribe.
    pub fn assign(&self, partition: Partition, start: Start) -> Result<()> {
        self.check_membership(false)?;
        check_topic(partition.topic())?;
        self.running()?
            .fetcher
            .assign(partition.0, check_start(start)?);
        Ok(())
    }

    /// Removes a partition from a consumer that does not subscribe. Commit first to keep its progress.
    pub fn unassign(&self, partition: &Partition) -> Result<()> {
        self.check_membership(false)?;
        self.running()?
            .fetcher
            .unassign(&partition.0)
            .map_err(Error::new)
    }

    pub(crate) fn group_id(&self) -> Option<String> {
        self.values(|values| values.group.clone())
    }

    pub(crate) fn rng(&self) -> Rng {
        self.link.cluster.rng()
    }

    fn resubscribe(&self, subscription: Subscription) -> Result<()> {
        self.check_membership(true)?;
        let mut state = self.running()?;
        state.new_subscription = Some(subscription);
        state.wake_driver();
        Ok(())
    }

    fn check_membership(&self, needs_member: bool) -> Result<()> {
        let message = match (self.link.is_member, needs_member) {
            (true, false) => "a consumer that subscribes gets its partitions from its group",
            (false, true) => "a consumer that was built without a subscription cannot join a group",
            _ => return Ok(()),
        };
        Err(Error::new(Failure::new(Kind::InvalidState, message)))
    }

    fn running(&self) -> Result<Locked<'_>> {
        let state = self.shared.lock();
        match state.lifecycle {
            Lifecycle::Running => Ok(state),
            _ => Err(Error::new(stopped())),
        }
    }

    fn values<T>(&self, read: impl FnOnce(&Values) -> T) -> T {
        read(&lock(&self.link.config).values)
    }
}
