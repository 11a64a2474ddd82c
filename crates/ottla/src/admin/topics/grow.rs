//! Adding partitions to topics.

use std::collections::BTreeMap;

use ottla_protocol::TopicName;
use ottla_protocol::messages::CreatePartitionsRequest;
use ottla_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};

use super::create::topics_per_request;
use crate::admin::engine::{Route, Session, accepted, entries, wire_brokers};
use crate::admin::{Admin, Call, Results, Validation};

/// Partitions to add to a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct NewPartitions {
    topic: TopicName,
    total: i32,
    placement: Option<Vec<Vec<i32>>>,
}

impl Admin {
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
