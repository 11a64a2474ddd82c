//! Creating, changing and describing topics.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Witness;

/// A topic for [`Witness::create_topic`].
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct NewTopic {
    topic: String,
    partitions: i32,
    replication: i16,
    placement: BTreeMap<usize, Vec<i32>>,
    configs: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic of one partition, with the cluster's default number of replicas.
    pub fn new(name: &str) -> Self {
        Self {
            topic: name.to_owned(),
            partitions: 1,
            replication: -1,
            placement: BTreeMap::new(),
            configs: BTreeMap::new(),
        }
    }

    /// Sets the number of partitions.
    pub fn partitions(mut self, count: i32) -> Self {
        self.partitions = count;
        self
    }

    /// Sets the number of replicas of each partition.
    pub fn replication(mut self, replicas: i16) -> Self {
        self.replication = replicas;
        self
    }

    /// Lists the brokers of each partition, leader first, in place of the two counts.
    pub fn placement(mut self, replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>) -> Self {
        self.placement = replicas.into_iter().map(Into::into).enumerate().collect();
        self
    }

    /// Sets a topic property, such as `cleanup.policy`.
    pub fn config(mut self, key: &str, value: impl ToString) -> Self {
        self.configs.insert(key.to_owned(), value.to_string());
        self
    }
}

/// Where one partition lives, by broker id.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// Its leader, unless it is offline.
    pub leader: Option<i32>,
    /// All its replicas, the preferred leader first.
    pub replicas: Vec<i32>,
    /// The replicas that are in sync.
    pub in_sync: Vec<i32>,
}

impl Witness {
    /// Creates a topic, and waits until the leader of each partition serves it.
    pub fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        self.call("createTopic", topic)
    }

    /// Deletes a topic, and waits until it is no longer listed.
    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        self.call("deleteTopic", json!({ "topic": topic }))
    }

    /// Adds partitions until there are `total`, and waits until their leaders serve them.
    pub fn add_partitions(&self, topic: &str, total: i32) -> Result<()> {
        self.call("addPartitions", json!({ "topic": topic, "total": total }))
    }

    /// Sets a topic property, and waits until a broker reports the value as it is written here.
    pub fn set_topic_config(&self, topic: &str, key: &str, value: impl ToString) -> Result<()> {
        let arguments = json!({ "topic": topic, "key": key, "value": value.to_string() });
        self.call("setTopicConfig", arguments)
    }

    /// Deletes a partition's records below an offset, as retention would.
    pub fn delete_records(&self, topic: &str, partition: i32, below: i64) -> Result<()> {
        let arguments = json!({ "topic": topic, "partition": partition, "below": below });
        self.call("deleteRecords", arguments)
    }

    /// A topic's partitions in order, as one of the brokers sees them.
    pub fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        self.call("partitions", json!({ "topic": topic }))
    }
}
