//! How the leader of a classic group shares out the partitions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ottla_group::Subscriber;
use ottla_protocol::{TopicName, TopicPartition};

use crate::Partition;

/// A way to share out partitions. The built-in ones have the names and formats of Java's and
/// librdkafka's, so members of all three can share a group.
#[derive(Clone)]
#[non_exhaustive]
pub enum Assignor {
    /// Evenly, moving as few as it can, while the others keep being read.
    CooperativeSticky,
    /// Each topic in contiguous ranges, so that equal partitions of several topics stay together.
    Range,
    /// All partitions dealt out in turn.
    RoundRobin,
    /// As the first, but every partition is revoked for each rebalance.
    Sticky,
    /// The application's own; see [`Assignor::custom`].
    #[non_exhaustive]
    Custom(Arc<dyn CustomAssignor>),
}

/// An assignor of the application's. Every member of the group must offer it.
pub trait CustomAssignor: Send + Sync + 'static {
    /// The name by which the group picks it.
    fn name(&self) -> &str;

    /// Whether members keep their partitions during a rebalance. ottla then holds a partition that
    /// moves back for one round, so that its old owner can commit.
    fn is_cooperative(&self) -> bool {
        false
    }

    /// Gives each member's partitions, in the order of `members`.
    ///
    /// Each partition must go to exactly one member that subscribes to its topic, or the consumer
    /// reports an error. This runs on a thread for blocking work.
    fn assign(&self, partitions: &[Partition], members: &[Member]) -> Vec<Vec<Partition>>;
}

/// A member of the group, as an assignor sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Member {
    /// The id that the coordinator gave it.
    pub id: String,
    /// Its `group.instance.id`.
    pub instance_id: Option<String>,
    /// Its `client.rack`.
    pub rack: Option<String>,
    /// The topics that it subscribes to.
    pub topics: Vec<String>,
    /// The partitions that it has now.
    pub owned: Vec<Partition>,
}

struct Adapter(Arc<dyn CustomAssignor>);

impl Assignor {
    /// Shares them out as the application says.
    pub fn custom(assignor: impl CustomAssignor) -> Self {
        Self::Custom(Arc::new(assignor))
    }

    pub(crate) fn into_internal(self) -> ottla_group::Assignor {
        match self {
            Self::CooperativeSticky => ottla_group::Assignor::CooperativeSticky,
            Self::Range => ottla_group::Assignor::Range,
            Self::RoundRobin => ottla_group::Assignor::RoundRobin,
            Self::Sticky => ottla_group::Assignor::Sticky,
            Self::Custom(custom) => ottla_group::Assignor::Custom(Arc::new(Adapter(custom))),
        }
    }
}

impl ottla_group::CustomAssignor for Adapter {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn is_cooperative(&self) -> bool {
        self.0.is_cooperative()
    }

    fn assign(
        &self,
        counts: &BTreeMap<TopicName, i32>,
        members: &[Subscriber],
    ) -> Vec<Vec<TopicPartition>> {
        let mut partitions = Vec::new();
        for (topic, count) in counts {
            partitions.extend(
                (0..*count).map(|index| Partition(TopicPartition::new(topic.clone(), index))),
            );
        }
        let members = members.iter().map(|member| Member {
            id: member.member_id.clone(),
            instance_id: member.instance_id.clone(),
            rack: member.rack.clone(),
            topics: member.topics.iter().map(ToString::to_string).collect(),
            owned: Partition::list(member.owned.clone()),
        });
        let shares = self
            .0
            .assign(&partitions, &members.collect::<Vec<_>>())
            .into_iter();
        shares
            .map(|share| share.into_iter().map(|partition| partition.0).collect())
            .collect()
    }
}

impl fmt::Debug for Assignor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CooperativeSticky => "CooperativeSticky",
            Self::Range => "Range",
            Self::RoundRobin => "RoundRobin",
            Self::Sticky => "Sticky",
            Self::Custom(custom) => custom.name(),
        })
    }
}
