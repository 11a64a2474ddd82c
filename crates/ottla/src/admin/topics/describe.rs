//! Which topics there are, and where their partitions live.

use ottla_protocol::messages::metadata_response::MetadataResponseTopic;
use ottla_protocol::{Code, TopicName, TopicPartition};

use crate::admin::engine::{
    Answer, Session, accepted, broker_ids, metadata_request, refusal, topic_names,
};
use crate::admin::{Admin, Call, Results};
use crate::{Partition, Result};

/// A topic, as one broker sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// What tells it from an earlier topic of that name. Brokers before 2.8 have none.
    pub id: Option<u128>,
    /// Whether Kafka itself keeps it.
    pub is_internal: bool,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionDescription>,
}

/// Which brokers hold a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// The partition.
    pub partition: Partition,
    /// The broker that serves it. Without one it is offline.
    pub leader: Option<i32>,
    /// Rises with each election.
    pub leader_epoch: Option<i32>,
    /// Every broker that should have a copy. The first is the preferred leader.
    pub replicas: Vec<i32>,
    /// Those that have caught up with the leader.
    pub in_sync: Vec<i32>,
    /// Those that are down, or whose disk has failed.
    pub offline: Vec<i32>,
}

impl Admin {
    /// Every topic that this client may describe, by name, Kafka's own included.
    pub fn list_topics(&self) -> Call<Result<Vec<TopicDescription>>> {
        self.call(async |session| {
            let request = metadata_request([]).with_topics(None);
            let job = session.about("list", vec!["the topics"]);
            job.once(request, |response| {
                session.check_cluster(&response)?;
                let mut topics: Vec<_> = response.topics.into_iter().map(description).collect();
                topics.sort_by(|a, b| a.name.cmp(&b.name));
                Ok(topics)
            })
            .await
        })
    }

    /// Describes topics. It never makes a broker create one.
    pub fn describe_topics(
        &self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<Results<String, TopicDescription>> {
        let topics = topic_names(topics);
        self.call(async move |session| {
            let described = session.topics("describe", topics, |_, topic| topic).await;
            described.by_name()
        })
    }
}

impl Session {
    /// Describes topics, again and again while `judge` gives a failure that may pass.
    pub(super) async fn topics<V: Send>(
        &self,
        verb: &str,
        topics: Vec<TopicName>,
        judge: impl Fn(&TopicName, Answer<TopicDescription>) -> Answer<V> + Sync,
    ) -> Results<TopicName, V> {
        let job = self.about(verb, topics);
        job.run(
            |batch| metadata_request(batch.iter().map(|(name, ())| name)).into(),
            |response, _| {
                self.check_cluster(&response)?;
                let answers = response.topics.into_iter().filter_map(|topic| {
                    let name = TopicName::from_wire(topic.name.as_ref()?);
                    let answer = judge(&name, read(topic));
                    Some((name, answer))
                });
                Ok(answers.collect())
            },
        )
        .await
    }
}

impl TopicDescription {
    /// How many replicas its first partition has. Others differ only after a reassignment.
    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |it| it.replicas.len())
    }
}

impl PartitionDescription {
    /// Whether a replica is out of sync.
    pub fn is_under_replicated(&self) -> bool {
        self.in_sync.len() < self.replicas.len()
    }
}

fn read(topic: MetadataResponseTopic) -> Answer<TopicDescription> {
    accepted(topic.error_code, &None)?;
    match topic.partitions.is_empty() {
        true => Err(refusal(Code::LeaderNotAvailable)),
        false => Ok(description(topic)),
    }
}

fn description(mut topic: MetadataResponseTopic) -> TopicDescription {
    let name = TopicName::new(&topic.name.unwrap_or_default());
    topic.partitions.sort_by_key(|it| it.partition_index);
    let partitions = topic.partitions.iter().map(|it| PartitionDescription {
        partition: Partition(TopicPartition::new(name.clone(), it.partition_index)),
        leader: Some(it.leader_id.0).filter(|id| *id >= 0),
        leader_epoch: Some(it.leader_epoch).filter(|epoch| *epoch >= 0),
        replicas: broker_ids(&it.replica_nodes),
        in_sync: broker_ids(&it.isr_nodes),
        offline: broker_ids(&it.offline_replicas),
    });
    TopicDescription {
        name: name.to_string(),
        id: Some(topic.topic_id.as_u128()).filter(|id| *id != 0),
        is_internal: topic.is_internal,
        partitions: partitions.collect(),
    }
}
