//! Names and ids, and their conversions to and from the wire's types.

use std::time::Duration;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

/// A time on the cluster's clock, in milliseconds since the Unix epoch, or a span of it.
pub(crate) type Millis = i64;

/// A topic's name and a partition's index.
pub(crate) type TopicPartition = (String, i32);

/// A topic as a request names it: newer versions carry only its id.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum TopicRef {
    Name(TopicName),
    Id(Uuid),
}

impl TopicRef {
    /// Takes whichever of the two fields the request's version filled in.
    pub(crate) fn new(name: &TopicName, id: Uuid) -> Self {
        if name.is_empty() {
            Self::Id(id)
        } else {
            Self::Name(name.clone())
        }
    }

    pub(crate) fn named(name: &TopicName) -> Self {
        Self::Name(name.clone())
    }
}

/// Every id that the cluster makes up, from one seed.
#[derive(Debug)]
pub(crate) struct Ids {
    random: fastrand::Rng,
    next_producer_id: i64,
}

impl Ids {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            next_producer_id: 1000,
        }
    }

    pub(crate) fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.random.u128(2..))
    }

    pub(crate) fn member_id(&mut self, prefix: &str) -> String {
        format!("{prefix}-{}", self.uuid())
    }

    pub(crate) fn client_seed(&mut self) -> u64 {
        self.random.u64(..)
    }

    pub(crate) fn session_id(&mut self) -> i32 {
        self.random.i32(1..)
    }

    pub(crate) fn producer_id(&mut self) -> i64 {
        self.next_producer_id += 1;
        self.next_producer_id
    }
}

pub(crate) fn wire_text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn wire_topic(name: &str) -> TopicName {
    TopicName(wire_text(name))
}

pub(crate) fn millis(duration: Duration) -> Millis {
    Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX)
}
