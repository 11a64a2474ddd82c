//! Creating topics.

use std::collections::BTreeMap;

use ottla_protocol::TopicName;
use ottla_protocol::messages::CreateTopicsRequest;
use ottla_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};

use crate::ErrorKind;
use crate::admin::engine::{
    Answer, Route, Session, accepted, entries, invalid, text, wire_brokers,
};
use crate::admin::results::{is_in_doubt, is_of_kind};
use crate::admin::{Admin, Call, Results, TopicDescription, Validation};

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
            let created = session.sparing().create(topics, validation).await;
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
}

impl Session {
    async fn ensure(&self, mut topics: Vec<NewTopic>) -> Results<TopicName> {
        let mut results = self.keep_missing(&mut topics).await;
        for (name, created) in self.create(topics, Validation::default()).await {
            let has_lost_race = is_of_kind(&created, ErrorKind::AlreadyExists);
            results
                .0
                .insert(name, if has_lost_race { Ok(()) } else { created });
        }
        results
    }

    /// With ZooKeeper, a deleted topic leaves the metadata before it frees its name. So one that
    /// "exists" and cannot be seen is tried again.
    async fn create(
        &self,
        mut topics: Vec<NewTopic>,
        validation: Validation,
    ) -> Results<TopicName> {
        let mut results = Results(BTreeMap::new());
        let mut rounds = 0;
        while !topics.is_empty() {
            self.back_off(rounds).await;
            rounds += 1;
            for (name, result) in self.ask_to_create(&topics, validation).await {
                let was_in_doubt = results.get(&name).is_some_and(is_in_doubt);
                if result.is_ok() || !was_in_doubt {
                    results.0.insert(name, result);
                }
            }
            topics.retain(|it| is_of_kind(&results[&it.name], ErrorKind::AlreadyExists));
            drop(self.keep_missing(&mut topics).await);
        }
        results
    }

    /// Looks for each topic, and keeps only those that do not exist.
    async fn keep_missing(&self, topics: &mut Vec<NewTopic>) -> Results<TopicName> {
        let names = topics.iter().map(|it| it.name.clone()).collect();
        let found = self.topics("ensure", names, |_, it| it.map(drop)).await;
        topics.retain(|it| is_of_kind(&found[&it.name], ErrorKind::UnknownTopic));
        found
    }

    async fn ask_to_create(
        &self,
        topics: &[NewTopic],
        validation: Validation,
    ) -> Results<TopicName> {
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
}

pub(super) fn topics_per_request(most_partitions: Option<i32>) -> usize {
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
