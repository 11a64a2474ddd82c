//! Asking the cluster what the checks need. Nothing here judges, and nothing changes the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use ottla::admin::{Admin, At, ConfigResource, Configs, FoundOffset, GroupLag, TopicDescription};
use ottla::{ErrorKind, Partition, Probe, Result};

use super::transactions::{self, OpenTransaction};

const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// A timestamp that is no further ahead than this may be down to this machine's clock.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(300);
/// The default of `transaction.timeout.ms`. Few readers expect to wait longer.
const LONG_TRANSACTION: Duration = Duration::from_secs(60);

pub(super) struct Facts {
    pub(super) probe: Probe,
    /// The settings of the group's coordinator, or else of the first broker that can be reached.
    pub(super) broker: Result<Configs>,
    /// `None` if no group is named, or if it has neither members nor offsets.
    pub(super) group: Result<Option<GroupLag>>,
    /// Whether the user named the topic, and so means to use it with these settings.
    pub(super) is_topic_named: bool,
    pub(super) topics: Vec<Topic>,
    /// Why any others could not be described.
    pub(super) missing_topics: Vec<ottla::Error>,
    /// How many of their partitions have no leader that can be reached.
    pub(super) unserved: usize,
    /// The first record in each of the others that is dated well after `now`.
    pub(super) future_records: BTreeMap<Partition, Result<FoundOffset>>,
    pub(super) open_transactions: Vec<Result<OpenTransaction>>,
    /// How long one may hold up readers.
    pub(super) long_transaction: Duration,
    /// In milliseconds since the Unix epoch.
    pub(super) now: i64,
}

pub(super) struct Topic {
    pub(super) description: TopicDescription,
    pub(super) settings: Result<Configs>,
}

impl Facts {
    pub(super) async fn gather(admin: &Admin, probe: Probe, topic: Option<&str>) -> Self {
        let reached = probe.brokers.iter().filter(|walk| walk.failure.is_none());
        let reached = BTreeSet::from_iter(reached.filter_map(|walk| walk.broker));

        let group = match &probe.settings.group {
            Some(group) => lag(admin, group).await,
            None => Ok(None),
        };
        let lag = group.as_ref().ok().and_then(Option::as_ref);
        let (topics, missing_topics) = topics(admin, topic, lag).await;

        // Asking about the others would only time out, for causes that have checks of their own.
        let partitions = topics.iter().flat_map(|it| &it.description.partitions);
        let (served, unserved): (Vec<_>, Vec<_>) =
            partitions.partition(|it| it.leader.is_some_and(|id| reached.contains(&id)));
        let unserved = unserved.len();
        let served = Vec::from_iter(served.into_iter().map(|it| it.partition.clone()));
        let broker = lag.map(|lag| lag.group.coordinator);
        let broker =
            ConfigResource::Broker(broker.or(reached.first().copied()).unwrap_or_default());
        let future = At::Time((Timestamp::now() + CLOCK_TOLERANCE).as_millisecond());
        let long_transaction = LONG_TRANSACTION.min(probe.settings.transaction_timeout);
        let (broker, future_records, open_transactions) = tokio::join!(
            admin.describe_configs([broker]),
            admin.list_offsets(served.clone(), future),
            transactions::open_in(admin, served, long_transaction),
        );
        Self {
            probe,
            broker: broker.one(),
            group,
            is_topic_named: topic.is_some(),
            topics,
            missing_topics,
            unserved,
            future_records: future_records.into_iter().collect(),
            open_transactions,
            long_transaction,
            now: Timestamp::now().as_millisecond(),
        }
    }
}

pub(super) fn number<T: FromStr>(settings: &Configs, name: &str) -> Option<T> {
    settings.get(name)?.value.as_ref()?.parse().ok()
}

async fn lag(admin: &Admin, group: &str) -> Result<Option<GroupLag>> {
    // On a cluster that has never had a group, asking for a coordinator creates the offsets' topic.
    let offsets_topic = admin.describe_topics([OFFSETS_TOPIC]).await.one();
    if offsets_topic.is_err_and(|error| error.kind() == ErrorKind::UnknownTopic) {
        // Some services have groups without that topic.
        let (listed, _unanswered) = admin.list_groups().await.partial();
        if listed.iter().all(|it| it.id != group) {
            return Ok(None);
        }
    }
    match admin.lag([group]).await.one() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        lag => lag.map(Some),
    }
}

async fn topics(
    admin: &Admin,
    named: Option<&str>,
    group: Option<&GroupLag>,
) -> (Vec<Topic>, Vec<ottla::Error>) {
    let read = group.iter().flat_map(|lag| &lag.partitions);
    let names = match named {
        Some(name) => BTreeSet::from([name]),
        None => read.map(|it| it.partition.topic()).collect(),
    };
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    if names.is_empty() {
        match admin.list_topics().await {
            Ok(all) => found = all,
            Err(error) => missing.push(error),
        }
    }
    for (_, described) in admin.describe_topics(names).await {
        match described {
            Ok(description) => found.push(description),
            Err(error) => missing.push(error),
        }
    }

    let resource = |topic: &TopicDescription| ConfigResource::Topic(topic.name.clone());
    let settings = admin.describe_configs(found.iter().map(resource)).await;
    let topics = found.into_iter().map(|description| Topic {
        settings: settings[&resource(&description)].clone(),
        description,
    });
    (topics.collect(), missing)
}

/// Zero if `end` is the earlier.
pub(super) fn between(start: i64, end: i64) -> Duration {
    Duration::from_millis(end.saturating_sub(start).try_into().unwrap_or(0))
}
