//! Creating topics and partitions, and waiting until they can be used.

use std::collections::BTreeMap;

use ottla_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use ottla_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use ottla_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest};
use ottla_protocol::{Failure, Kind, Outcome, TopicName};

use crate::admin::engine::{
    Answer, Route, Session, accepted, entries, invalid, text, wire_brokers,
};
use crate::admin::results::is_of_kind;
use crate::admin::{Admin, At, Call, Results, TopicDescription, Validation};
use crate::{Error, ErrorKind, Isolation};

/// A KRaft controller refuses a request that makes more than 10,000 partitions in all.
const MAX_PARTITIONS_PER_REQUEST: i32 = 10_000;
/// A generous guess for a topic that leaves the count to the brokers.
const TYPICAL_PARTITIONS: i32 = 100;
const BROKERS_DEFAULT: i16 = -1;

/// A topic to create. What is not given follows the brokers' defaults.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct NewTopic {
    name: TopicName,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    placement: Vec<Vec<i32>>,
    settings: BTreeMap<String, String>,
}

/// Partitions to add to a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct NewPartitions {
    topic: TopicName,
    total: i32,
    placement: Option<Vec<Vec<i32>>>,
}

impl Admin {
    /// Creates topics, and waits until the leader of every partition serves it.
    ///
    /// A topic that exists fails with [`ErrorKind::AlreadyExists`]. If a reply was lost before that,
    /// nothing tells who created it, and the error's outcome is unknown.
    pub fn create_topics(
        &self,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Call<Results<String>, Validation> {
        let topics: Vec<_> = topics.into_iter().collect();
        self.call_with(Validation::default(), async move |session, validation| {
            let created = session.sparing().create(&topics, validation).await;
            match validation.only {
                true => created.by_name(),
                false => session.confirm(created.and_then(|_, ()| Ok(1))).await,
            }
        })
    }

    /// Creates those topics that do not exist, and waits until all can be used. Any number of
    /// clients may do so at once.
    ///
    /// A topic that exists is left as it is, and needs no permission to create. Its description
    /// shows whether it is what was asked for.
    pub fn ensure_topics(
        &self,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Call<Results<String, TopicDescription>> {
        let topics = topics.into_iter().collect();
        self.call(async move |session| {
            let existing = session.sparing().ensure(topics).await;
            let usable = session.when_usable(existing.and_then(|_, ()| Ok(1))).await;
            usable.by_name()
        })
    }

    /// Adds partitions, and waits until their leaders serve them. Keys then go to other partitions
    /// than before.
    pub fn add_partitions(
        &self,
        topics: impl IntoIterator<Item = NewPartitions>,
    ) -> Call<Results<String>, Validation> {
        let topics: Vec<_> = topics.into_iter().collect();
        self.call_with(Validation::default(), async move |session, validation| {
            let grown = session.sparing().grow(&topics, validation).await;
            let totals: BTreeMap<_, _> = topics.iter().map(|it| (&it.topic, it.total)).collect();
            match validation.only {
                true => grown.by_name(),
                false => {
                    session
                        .confirm(grown.and_then(|name, ()| Ok(totals[name])))
                        .await
                }
            }
        })
    }
}

impl Session {
    /// "It exists" is not enough: the topic may be one that is being deleted.
    async fn ensure(&self, mut unsettled: Vec<NewTopic>) -> Results<TopicName> {
        let mut results = Results(BTreeMap::new());
        let mut rounds = 0;
        while !unsettled.is_empty() {
            self.back_off(rounds).await;
            rounds += 1;
            let names = unsettled.iter().map(|it| it.name.clone()).collect();
            results.0.extend(self.topics("ensure", names, |_, it| it.map(drop)).await);
            unsettled.retain(|it| is_of_kind(&results[&it.name], ErrorKind::UnknownTopic));
            results.0.extend(self.create(&unsettled, Validation::default()).await);
            unsettled.retain(|it| is_of_kind(&results[&it.name], ErrorKind::AlreadyExists));
        }
        results
    }

    async fn create(&self, topics: &[NewTopic], validation: Validation) -> Results<TopicName> {
        let largest = topics.iter().map(NewTopic::likely_partitions).max();
        let items = topics.iter().map(|it| (it.name.clone(), it.to_wire()));
        let job = self.job("create", items).changing(|_| Route::Controller);
        job.per_request(topics_per_request(largest))
            .run(
                |batch| {
                    CreateTopicsRequest::default()
                        .with_topics(entries(batch))
                        .with_timeout_ms(self.patience_ms())
                        .with_validate_only(validation.only)
                        .into()
                },
                |response, _| {
                    let answers = response.topics.iter().map(|it| {
                        let answer = accepted(it.error_code, &it.error_message);
                        (TopicName::from_wire(&it.name), answer)
                    });
                    Ok(answers.collect())
                },
            )
            .await
    }

    async fn grow(&self, topics: &[NewPartitions], validation: Validation) -> Results<TopicName> {
        let largest = topics.iter().map(|it| it.total).max();
        let items = topics.iter().map(|it| (it.topic.clone(), Ok(it.to_wire())));
        let job = self.job("add partitions to", items);
        job.changing(|_| Route::Controller)
            .per_request(topics_per_request(largest))
            .run(
                |batch| {
                    CreatePartitionsRequest::default()
                        .with_topics(entries(batch))
                        .with_timeout_ms(self.patience_ms())
                        .with_validate_only(validation.only)
                        .into()
                },
                |response, _| {
                    let answers = response.results.iter().map(|it| {
                        let answer = accepted(it.error_code, &it.error_message);
                        (TopicName::from_wire(&it.name), answer)
                    });
                    Ok(answers.collect())
                },
            )
            .await
    }

    /// Waits for changes that were accepted. The right to make one does not include that to look.
    async fn confirm(&self, counts: Results<TopicName, i32>) -> Results<String> {
        let accepted = counts.clone();
        let usable = self.when_usable(counts).await;
        let confirmed = accepted.and_then(|name, _| match &usable[name] {
            Err(error) if error.kind() != ErrorKind::Authorization => {
                let failure = error.failure().clone().with_outcome(Outcome::Unknown);
                Err(Error::new(failure.in_context("the change was accepted")))
            }
            _ => Ok(()),
        });
        confirmed.by_name()
    }

    /// Waits until each topic has at least so many partitions, and each leader answers for its own.
    /// The controller replies before the brokers have heard.
    async fn when_usable(
        &self,
        counts: Results<TopicName, i32>,
    ) -> Results<TopicName, TopicDescription> {
        let is_known = |name: &TopicName, topic: Answer<TopicDescription>| {
            let count = counts[name].as_ref().map_or(0, |count| *count as usize);
            match topic {
                Ok(topic) if topic.partitions.len() >= count => Ok(topic),
                Err(failure) if failure.kind() != Kind::UnknownTopic => Err(failure),
                _ => Err(Failure::new(
                    Kind::Timeout,
                    "the brokers have not heard of it yet",
                )),
            }
        };
        let names = counts.successes().map(|(name, _)| name.clone()).collect();
        let mut described = self.sparing().topics("use", names, is_known).await;

        let partitions = described.successes().flat_map(|(_, it)| &it.partitions);
        let partitions = partitions.map(|it| it.partition.clone()).collect();
        let isolation = Isolation::ReadUncommitted;
        for (partition, served) in self.offsets(partitions, At::Earliest, isolation).await {
            if let Err(error) = served {
                described.0.insert(partition.0.topic, Err(error));
            }
        }
        counts.and_then(|name, _| described[name].clone())
    }
}

fn topics_per_request(most_partitions: Option<i32>) -> usize {
    (MAX_PARTITIONS_PER_REQUEST / most_partitions.unwrap_or(1).max(1)).clamp(1, 1000) as usize
}

impl NewTopic {
    /// A topic of this name.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self {
            name: TopicName::new(name.as_ref()),
            partitions: None,
            replication_factor: None,
            placement: Vec::new(),
            settings: BTreeMap::new(),
        }
    }

    /// How many partitions it has.
    pub fn partitions(mut self, count: i32) -> Self {
        self.partitions = Some(count);
        self
    }

    /// How many brokers keep each partition.
    pub fn replication_factor(mut self, count: i16) -> Self {
        self.replication_factor = Some(count);
        self
    }

    /// The brokers of each partition in turn, its preferred leader first. This takes the place of
    /// the two counts.
    pub fn placement(mut self, replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>) -> Self {
        self.placement = replicas.into_iter().map(Into::into).collect();
        self
    }

    /// One of the topic's settings, such as `retention.ms`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    fn likely_partitions(&self) -> i32 {
        let placed = i32::try_from(self.placement.len()).unwrap_or(i32::MAX);
        self.partitions.unwrap_or(placed.max(TYPICAL_PARTITIONS))
    }

    fn to_wire(&self) -> Answer<CreatableTopic> {
        let counts = [self.partitions, self.replication_factor.map(i32::from)];
        if counts.into_iter().flatten().any(|count| count < 1) {
            return Err(invalid("it needs at least one partition and one replica"));
        }
        if !self.placement.is_empty() && counts != [None, None] {
            return Err(invalid("give either a placement or counts, not both"));
        }
        let assignments = self.placement.iter().zip(0..).map(|(brokers, index)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(wire_brokers(brokers))
        });
        let configs = self.settings.iter().map(|(name, value)| {
            let config = CreatableTopicConfig::default().with_name(text(name)?);
            Ok(config.with_value(Some(text(value)?)))
        });
        Ok(CreatableTopic::default()
            .with_name(self.name.to_wire())
            .with_num_partitions(self.partitions.unwrap_or(BROKERS_DEFAULT.into()))
            .with_replication_factor(self.replication_factor.unwrap_or(BROKERS_DEFAULT))
            .with_assignments(assignments.collect())
            .with_configs(configs.collect::<Answer<_>>()?))
    }
}

impl NewPartitions {
    /// As many as give the topic `total` partitions.
    pub fn up_to(topic: impl AsRef<str>, total: i32) -> Self {
        Self {
            topic: TopicName::new(topic.as_ref()),
            total,
            placement: None,
        }
    }

    /// The brokers of each new partition in turn, its preferred leader first.
    pub fn placement(mut self, replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>) -> Self {
        self.placement = Some(replicas.into_iter().map(Into::into).collect());
        self
    }

    fn to_wire(&self) -> CreatePartitionsTopic {
        let assign = |brokers: &Vec<i32>| {
            CreatePartitionsAssignment::default().with_broker_ids(wire_brokers(brokers))
        };
        let placement = self.placement.as_ref();
        CreatePartitionsTopic::default()
            .with_name(self.topic.to_wire())
            .with_count(self.total)
            .with_assignments(placement.map(|all| all.iter().map(assign).collect()))
    }
}
