//! Steering a consumer from any task.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use ottla_cluster::{Cluster, Coordinator, Pool};
use ottla_connection::now;
use ottla_fetch::{CommitId, Fetcher};
use ottla_group::{Pattern, Subscription};
use ottla_memory::lock;
use ottla_protocol::{Failure, Kind, Landmark, TopicName};
use tokio::time::timeout;

use super::shared::{Lifecycle, Locked, Shared};
use crate::config::Values;
use crate::io::{Io, stopped};
use crate::{
    Client, Config, Error, Isolation, Offset, Partition, PartitionStatus, Result, Start, Watermarks,
};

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
    lookups: Pool,
    coordinator: Option<Coordinator>,
    config: Mutex<Config>,
    is_member: bool,
}

/// Lets a commit go on in the background if its future is dropped.
struct AwaitedCommit<'a>(&'a Shared, CommitId);

impl Link {
    pub(super) fn new(
        client: &Client,
        config: Config,
        lookups: Pool,
        coordinator: Option<Coordinator>,
        is_member: bool,
    ) -> Self {
        Self {
            io: client.io.clone(),
            cluster: client.cluster.clone(),
            lookups,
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

    /// Commits each partition's unbroken prefix of done records, and waits for the coordinator.
    ///
    /// Commits that overlap are merged, and one that would change nothing sends nothing.
    ///
    /// # Errors
    ///
    /// If the member has been removed from its group, this says so, and why.
    pub async fn commit(&self) -> Result<()> {
        self.commit_awaited(Fetcher::aim_at_done).await
    }

    /// Commits as [`ConsumerHandle::commit`] does, without waiting, and at most ten times a second
    /// however often it is called. A refusal is reported by the next poll.
    pub fn commit_in_background(&self) -> Result<()> {
        let mut state = self.running()?;
        state.fetcher.aim_at_done().map_err(Error::new)?;
        state.fetcher.commit_in_background();
        Ok(())
    }

    /// Commits these offsets of assigned partitions, whatever is done.
    ///
    /// An offset below one that was committed since the last seek is ignored, so that commits from
    /// several tasks cannot move the group back. To go back, seek first.
    pub async fn commit_offsets(&self, offsets: impl IntoIterator<Item = Offset>) -> Result<()> {
        let mut positions = Vec::new();
        for offset in offsets {
            check_start(Start::Offset(offset.offset))?;
            positions.push((offset.partition.0.clone(), offset.position()));
        }
        self.commit_awaited(|fetcher| fetcher.aim_at(positions))
            .await
    }

    /// What the group has committed for a partition, once no open transaction could change that.
    pub async fn committed(&self, partition: &Partition) -> Result<Option<Offset>> {
        let (group_id, limit) = self.values(|values| (values.group.clone(), values.api_timeout()));
        let (Some(coordinator), Some(group_id)) = (self.link.coordinator.clone(), group_id) else {
            return Err(Error::config(
                "a consumer without group.id has no committed offsets",
            ));
        };
        let (cluster, places) = (self.link.cluster.clone(), [partition.0.clone()]);
        let asked = async move {
            cluster
                .retry(limit, || coordinator.committed(&group_id, &places))
                .await
        };
        let position = self
            .link
            .io
            .run(asked)
            .await
            .map_err(Error::new)?
            .pop()
            .flatten();
        Ok(position.map(|at| Offset::new(partition.clone(), at.offset).metadata(at.metadata)))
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

    /// The assigned partitions, with their positions and lags.
    pub fn assignment(&self) -> Vec<PartitionStatus> {
        let state = self.shared.lock();
        let statuses = state.fetcher.statuses().map(|status| PartitionStatus {
            partition: Partition(status.place),
            position: status.position,
            lag: status.lag,
            is_paused: status.is_paused,
        });
        statuses.collect()
    }

    /// The offset of an assigned partition's next record. After a seek by time or to an end, this
    /// waits until the leader has answered.
    pub async fn position(&self, partition: &Partition) -> Result<i64> {
        let limit = self.values(Values::api_timeout);
        let known = poll_fn(|cx| {
            let mut state = self.running()?;
            state.wake_on_news(cx.waker());
            let status = state.fetcher.status(&partition.0).map_err(Error::new)?;
            status
                .position
                .map_or(Poll::Pending, |position| Poll::Ready(Ok(position)))
        });
        timeout(limit, known).await.unwrap_or_else(|_| {
            let message = format!(
                "the position of {partition} is not known after {limit:?} (default.api.timeout.ms)"
            );
            let cause = self.shared.lock().fetcher.trouble(&partition.0);
            Err(Error::new(
                Failure::new(Kind::Timeout, message)
                    .in_partition(&partition.0)
                    .after(cause.as_ref()),
            ))
        })
    }

    /// Asks the leader of any partition where its log starts and ends.
    pub async fn watermarks(&self, partition: &Partition) -> Result<Watermarks> {
        let find = async |landmark| Ok(self.find(partition, landmark).await?.unwrap_or_default());
        let (earliest, latest) =
            tokio::try_join!(biased; find(Landmark::Earliest), find(Landmark::Latest))?;
        Ok(Watermarks { earliest, latest })
    }

    /// Asks for the offset of the first record at or after a time, in milliseconds since the Unix
    /// epoch. `None` if no record is that recent.
    pub async fn offset_at(&self, partition: &Partition, millis: i64) -> Result<Option<i64>> {
        self.find(partition, Landmark::Time(millis)).await
    }

    /// Asks how many offsets lie between an assigned partition's position and its readable end.
    pub async fn lag(&self, partition: &Partition) -> Result<u64> {
        let latest = self
            .find(partition, Landmark::Latest)
            .await?
            .unwrap_or_default();
        Ok(u64::try_from(latest - self.position(partition).await?).unwrap_or(0))
    }

    /// Replaces a member's topics. With none, it gives its partitions back and leaves the group.
    pub fn subscribe(&self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.resubscribe(topic_subscription(topics)?)
    }

    /// Replaces a member's topics with those whose whole name matches a regular expression.
    pub fn subscribe_pattern(&self, pattern: &str) -> Result<()> {
        self.resubscribe(pattern_subscription(pattern)?)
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

    /// How many bytes of `fetch.memory` and `decompression.memory` are in use, together.
    pub fn buffered_bytes(&self) -> usize {
        self.shared.lock().fetcher.fetched_budget().lent() + self.shared.decompressed.lent()
    }

    fn change_limits(&self, change: impl FnOnce(Config) -> Config) -> Result<()> {
        let mut config = lock(&self.link.config);
        let changed = change(config.clone());
        *self.running()?.fetcher.limits_mut() = changed.limits()?;
        *config = changed;
        Ok(())
    }

    async fn commit_awaited(
        &self,
        aim: impl FnOnce(&mut Fetcher) -> Result<(), Failure>,
    ) -> Result<()> {
        let commit = {
            let mut state = self.running()?;
            aim(&mut state.fetcher).map_err(Error::new)?;
            AwaitedCommit(&self.shared, state.fetcher.commit(now()))
        };
        let committed = poll_fn(|cx| {
            let mut state = self.shared.lock();
            state.wake_on_news(cx.waker());
            match (state.fetcher.take_commit_result(commit.1), &state.lifecycle) {
                (Some(result), _) => Poll::Ready(result),
                (None, Lifecycle::Ended(_)) => Poll::Ready(Err(stopped())),
                (None, _) => Poll::Pending,
            }
        });
        committed.await.map_err(Error::new)
    }

    async fn find(&self, partition: &Partition, landmark: Landmark) -> Result<Option<i64>> {
        drop(self.running()?);
        let (isolation, limit) = self.values(|values| (values.isolation(), values.api_timeout()));
        let (cluster, pool, place) = (
            self.link.cluster.clone(),
            self.link.lookups.clone(),
            partition.0.clone(),
        );
        let read_committed = isolation == Isolation::ReadCommitted;
        let asked = async move {
            cluster
                .find_offset(&pool, &place, landmark, read_committed, limit)
                .await
        };
        let position = self.link.io.run(asked).await.map_err(Error::new)?;
        Ok(position.map(|position| position.offset))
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

impl Drop for AwaitedCommit<'_> {
    fn drop(&mut self) {
        self.0.lock().fetcher.forget_commit(self.1);
    }
}

pub(super) fn check_topic(name: &str) -> Result<TopicName> {
    let name = TopicName::new(name);
    name.check().map_err(Error::new)?;
    Ok(name)
}

pub(super) fn check_start(start: Start) -> Result<ottla_fetch::Start> {
    match start {
        Start::Offset(offset @ ..0) => {
            let message = format!("an offset cannot be negative, and is {offset}");
            Err(Error::new(Failure::new(Kind::Position, message)))
        }
        start => Ok(start.into_internal()),
    }
}

pub(super) fn topic_subscription(
    topics: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Subscription> {
    let names = topics.into_iter().map(|topic| check_topic(topic.as_ref()));
    names.collect::<Result<_>>().map(Subscription::Topics)
}

pub(super) fn pattern_subscription(pattern: &str) -> Result<Subscription> {
    Pattern::new(pattern)
        .map(Subscription::Pattern)
        .map_err(Error::new)
}
