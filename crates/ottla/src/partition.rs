use std::fmt;

use ottla_protocol::{TopicName, TopicPartition};

/// One partition of one topic. It is cheap to clone, and is ordered by topic and then by index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(pub(crate) TopicPartition);

impl Partition {
    /// Names a partition.
    pub fn new(topic: impl AsRef<str>, index: i32) -> Self {
        Self(TopicPartition::new(TopicName::new(topic.as_ref()), index))
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.0.topic.as_str()
    }

    /// The partition's number within its topic, from 0.
    pub fn index(&self) -> i32 {
        self.0.partition
    }

    pub(crate) fn list(places: Vec<TopicPartition>) -> Vec<Self> {
        places.into_iter().map(Self).collect()
    }
}

/// Writes `topic-index`, as Kafka's tools do.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
