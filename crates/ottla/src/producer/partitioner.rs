//! How a key chooses a partition.

use std::fmt;
use std::sync::Arc;

use ottla_accumulator::{crc32, fnv1a, murmur2};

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
