//! Looking at consumer groups.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::Witness;

/// A consumer group as its coordinator describes it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
pub struct Group {
    /// The coordinator's broker id.
    pub coordinator: i32,
    /// Kafka's name for its state, such as `Stable`, `PreparingRebalance` or `Empty`.
    pub state: String,
    /// The protocol that it runs.
    pub protocol: GroupProtocol,
    /// The assignor that it has picked, such as `range`, or nothing while it has none.
    pub assignor: String,
    /// Its members.
    pub members: Vec<Member>,
}

/// How a group's members agree on their partitions.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
pub enum GroupProtocol {
    /// JoinGroup and SyncGroup.
    Classic,
    /// ConsumerGroupHeartbeat (KIP-848).
    Consumer,
}

/// One member of a [`Group`].
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// Its member id.
    pub id: String,
    /// Its `client.id`.
    pub client_id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// Its partitions, in order.
    pub assignment: Vec<TopicPartition>,
}

/// The name of a partition.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TopicPartition {
    /// The topic.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
}

/// What a group has committed for one partition.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
pub struct CommittedOffset {
    /// The topic.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// The next offset to read.
    pub offset: i64,
    /// The text that was committed with it.
    pub metadata: String,
}

impl Witness {
    /// Describes a group, unless it does not exist.
    pub fn group(&self, group: &str) -> Result<Option<Group>> {
        self.call("group", json!({ "group": group }))
    }

    /// A group's committed offsets, ordered by topic and partition.
    pub fn committed_offsets(&self, group: &str) -> Result<Vec<CommittedOffset>> {
        self.call("committedOffsets", json!({ "group": group }))
    }
}
