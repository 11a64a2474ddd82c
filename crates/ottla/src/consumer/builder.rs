//! Setting a consumer up.

use std::sync::Arc;

use ottla_cluster::{Coordinator, CoordinatorKind, Pool};
use ottla_fetch::Fetcher;
use ottla_group::{Member, Subscription};
use ottla_protocol::Uuid;

use super::checks::{check_start, check_topic, pattern_subscription, topic_subscription};
use super::driver::Driver;
use super::handle::Link;
use super::membership::Membership;
use super::shared::Shared;
use crate::config::{Scope, Values};
use crate::{
    Advice, Client, Config, Consumer, ConsumerHandle, Error, Partition, Reader, Result, Start,
};

/// What a consumer reads, and its settings, which start as its client's.
///
/// Either subscribe, so that a group shares out the partitions, or assign them yourself. With a
/// group, assigned partitions use its committed offsets without joining it.
#[derive(Debug, Clone)]
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    config: Config,
    subscription: Option<Result<Subscription>>,
    partitions: Vec<(Partition, Start)>,
    topics: Vec<(String, Start)>,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            config: Config::clone(&client.config),
            subscription: None,
            partitions: Vec::new(),
            topics: Vec::new(),
        }
    }

    /// Sets a consumer's property by its Kafka name.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        self.config
            .set_within(Scope::Consumer, name, value.as_ref())?;
        Ok(self)
    }

    /// Joins the group, and reads this member's share of these topics.
    pub fn subscribe(mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.subscription = Some(topic_subscription(topics));
        self
    }

    /// Joins the group, and reads this member's share of the topics whose whole name matches a
    /// regular expression. New topics are noticed within `metadata.max.age.ms`.
    pub fn subscribe_pattern(mut self, pattern: &str) -> Self {
        self.subscription = Some(pattern_subscription(pattern));
        self
    }

    /// Reads this partition from `start`.
    pub fn assign(mut self, partition: Partition, start: Start) -> Self {
        self.partitions.push((partition, start));
        self
    }

    /// Reads every partition of this topic from `start`, and those added later from their beginning.
    pub fn assign_topic(mut self, topic: impl Into<String>, start: Start) -> Self {
        self.topics.push((topic.into(), start));
        self
    }

    /// Starts the consumer. A member joins its group at once, and must then poll within
    /// `max.poll.interval.ms`.
    ///
    /// # Errors
    ///
    /// If a topic's name is invalid, or settings contradict each other.
    pub fn build(self) -> Result<Consumer> {
        self.start(false)
    }

    /// Starts a consumer that ends at each partition's end as it is now.
    ///
    /// A member of a group ends with the partitions that it holds, and waits while it holds none.
    pub fn build_reader(self) -> Result<Reader> {
        self.start(true).map(Reader::new)
    }

    /// The consumer's settings that are unwise.
    pub fn advice(&self) -> Vec<Advice> {
        self.config.consumer_advice()
    }

    pub(crate) fn reads_nothing(&self) -> bool {
        self.subscription.is_none() && self.partitions.is_empty() && self.topics.is_empty()
    }

    pub(crate) fn values_mut(&mut self) -> &mut Values {
        &mut self.config.values
    }

    fn start(self, stops_at_end: bool) -> Result<Consumer> {
        let member = self.member()?;
        let mut fetcher = self.fetcher(stops_at_end)?;
        let Self { client, config, .. } = self;
        let cluster = &client.cluster;

        let mut options = config.for_connections()?;
        let lookups = Pool::new(cluster, options.clone());
        options.buffers = Some(fetcher.fetched_budget().clone());
        let fetches = Pool::new(cluster, options);
        let group_id = config.values.group.as_deref();
        let coordinator =
            group_id.map(|id| Coordinator::new(lookups.another(), CoordinatorKind::Group, id));
        let membership = member
            .zip(coordinator.as_ref())
            .map(|(member, at)| Membership::new(member, cluster, at, &mut fetcher));

        client.adviser.log(config.consumer_advice());
        let shared = Arc::new(Shared::new(
            fetcher,
            config.values.max_decompressed_batch_bytes(),
        ));
        let link = Link::new(
            &client,
            config.clone(),
            (&fetches, &lookups),
            coordinator.clone(),
            membership.is_some(),
        );
        let handle = ConsumerHandle::new(shared.clone(), link);
        let driver = Driver::new(shared, cluster, fetches, lookups, coordinator, membership).run();
        #[cfg(feature = "metrics")]
        let driver = {
            let handle = handle.clone();
            crate::insight::publishing(driver, &config, group_id, move || handle.metrics())
        };
        client.io.spawn(driver);
        Ok(Consumer::new(handle))
    }

    /// `None` for a consumer that does not subscribe.
    fn member(&self) -> Result<Option<Member>> {
        let Some(subscription) = self.subscription.clone().transpose()? else {
            return Ok(None);
        };
        if !self.partitions.is_empty() || !self.topics.is_empty() {
            let message = "a consumer either subscribes or assigns itself partitions, not both";
            return Err(Error::config(message));
        }
        Ok(Some(Member::new(
            self.config.for_member()?,
            subscription.excluding_internal(self.config.values.exclude_internal_topics()),
            self.client.cluster.rng(),
            Uuid::from_u128(self.client.unique_id()?),
        )))
    }

    fn fetcher(&self, stops_at_end: bool) -> Result<Fetcher> {
        let settings = self.config.for_fetcher(stops_at_end)?;
        let mut fetcher = Fetcher::new(settings, self.client.cluster.rng());
        for (partition, start) in &self.partitions {
            check_topic(partition.topic())?;
            fetcher.assign(partition.0.clone(), check_start(*start)?);
        }
        for (topic, start) in &self.topics {
            fetcher.assign_topic(check_topic(topic)?, check_start(*start)?);
        }
        Ok(fetcher)
    }
}
