//! How a key chooses a partition.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use ottla_accumulator::{crc32, fnv1a, murmur2};
use ottla_memory::lock;
use ottla_protocol::{Failure, Kind};

type Choose = dyn Fn(&str, Option<&[u8]>, u32) -> Option<u32> + Send + Sync;

/// How a record's key chooses its partition. The names are librdkafka's.
///
/// A record that the partitioner leaves open joins the batch that its sender is filling, and the
/// next batch goes to another partition: one that has a leader and the least backlog.
#[derive(Clone)]
#[non_exhaustive]
pub enum Partitioner {
    /// Java's: the murmur2 hash of the key. Null keys are left open.
    Murmur2Random,
    /// The same, but a null key is hashed as an empty one.
    Murmur2,
    /// librdkafka's default: the CRC-32 of the key. Null and empty keys are left open.
    ConsistentRandom,
    /// The same, but null and empty keys are hashed.
    Consistent,
    /// Sarama's: the FNV-1a hash of the key. Null keys are left open.
    Fnv1aRandom,
    /// The same, but a null key is hashed as an empty one.
    Fnv1a,
    /// Every record is left open.
    Random,
    /// The application's own; see [`Partitioner::custom`].
    #[non_exhaustive]
    Custom(Arc<Choose>),
}

impl Partitioner {
    /// Chooses with a function of the topic, the key and the number of partitions. `None` leaves the
    /// record open. It runs in the `send`, under no lock.
    pub fn custom(
        choose: impl Fn(&str, Option<&[u8]>, u32) -> Option<u32> + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Arc::new(choose))
    }

    /// Deals each topic's records out to its partitions in turn, whatever their keys, as Java's
    /// `RoundRobinPartitioner` does. It takes a lock for each record, and makes smaller batches than
    /// [`Partitioner::Random`].
    pub fn round_robin() -> Self {
        let turns = Mutex::new(BTreeMap::<String, u32>::new());
        Self::custom(move |topic, _, count| {
            let mut turns = lock(&turns);
            let turn = match turns.get_mut(topic) {
                Some(turn) => turn,
                None => turns.entry(topic.to_owned()).or_default(),
            };
            let partition = *turn % count;
            *turn = partition + 1;
            Some(partition)
        })
    }

    /// Partitions without a leader count too, or keys would move whenever a broker is down.
    #[inline(always)]
    pub(super) fn choose(&self, topic: &str, key: Option<&[u8]>, count: u32) -> Option<u32> {
        let hash = match self {
            Self::Murmur2Random => murmur2(key?),
            Self::Murmur2 => murmur2(key.unwrap_or_default()),
            Self::ConsistentRandom => crc32(key.filter(|key| !key.is_empty())?),
            Self::Consistent => crc32(key.unwrap_or_default()),
            Self::Fnv1aRandom => fnv1a(key?),
            Self::Fnv1a => fnv1a(key.unwrap_or_default()),
            Self::Random => return None,
            Self::Custom(choose) => return choose(topic, key, count),
        };
        Some(hash % count)
    }
}

/// The refusal of a key where no partitioner was named, and `property` of librdkafka's was given.
#[cold]
pub(super) fn undecided(property: &str) -> Failure {
    let message = format!(
        "a record with a key needs a partitioner to be named, because {property} is a property of \
         librdkafka, which places keys differently from Java's client; set \
         partitioner=consistent_random to keep librdkafka's placement, or \
         partitioner=murmur2_random for Java's"
    );
    Failure::new(Kind::Config, message)
}

impl fmt::Debug for Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Murmur2Random => "Murmur2Random",
            Self::Murmur2 => "Murmur2",
            Self::ConsistentRandom => "ConsistentRandom",
            Self::Consistent => "Consistent",
            Self::Fnv1aRandom => "Fnv1aRandom",
            Self::Fnv1a => "Fnv1a",
            Self::Random => "Random",
            Self::Custom(_) => "Custom",
        })
    }
}
