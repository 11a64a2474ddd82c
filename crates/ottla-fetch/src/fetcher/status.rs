//! Questions about where the consumer stands.

use ottla_protocol::{Failure, TopicPartition};

use super::Fetcher;
use super::partition::{Feed, Partition};

/// Where an assigned partition stands.
#[derive(Debug, Clone)]
pub struct Status {
    /// The partition.
    pub place: TopicPartition,
    /// The offset of the next record to deliver, once it is known.
    pub position: Option<i64>,
    /// How many offsets lie between that and the end that was last heard of.
    pub lag: Option<u64>,
    /// Whether it is paused.
    pub is_paused: bool,
}

impl Fetcher {
    /// Where each assigned partition stands.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        let partitions = self.slots.values().map(|slot| &self.partitions[slot]);
        partitions.map(status_of)
    }

    /// Where one partition stands.
    pub fn status(&mut self, place: &TopicPartition) -> Result<Status, Failure> {
        self.owned(place).map(|partition| status_of(partition))
    }

    /// The latest reason why a partition is not moving.
    pub fn trouble(&self, place: &TopicPartition) -> Option<Failure> {
        let partition = self.slots.get(place).map(|slot| &self.partitions[slot]);
        let topic = self.metadata.topics.get(&place.topic);
        partition
            .and_then(|partition| partition.trouble.clone())
            .or_else(|| topic?.failure(&place.topic))
            .or_else(|| self.metadata.failure.clone())
    }

    /// Whether a bounded consumer has delivered everything up to the end of each partition.
    pub fn is_at_end(&self) -> bool {
        let knows_partitions = !self.awaits_assignment && !self.topics.has_unassigned();
        self.settings.stops_at_end
            && knows_partitions
            && self.partitions.values().all(Partition::has_reached_end)
    }

    /// Whether nothing can be delivered only because the application's own leases fill a budget.
    pub fn is_starved(&self) -> bool {
        self.leases_fill_decompressed_budget() || self.leases_fill_fetched_budget()
    }

    fn leases_fill_decompressed_budget(&self) -> bool {
        let budget = self.decompressor.budget();
        if budget.room() > 0 {
            return false;
        }
        let being_read = self.partitions.values().map(Partition::decompressed_size);
        budget.lent().saturating_sub(being_read.sum()) >= budget.limit()
    }

    fn leases_fill_fetched_budget(&self) -> bool {
        let mut feeds = self.partitions.values().filter_map(Partition::feed);
        self.lacks_room
            && self.sources.values().all(|source| source.flight.is_none())
            && !feeds.any(Feed::has_undelivered)
    }
}

fn status_of(partition: &Partition) -> Status {
    let position = partition.position();
    let distance = |(position, end): (i64, i64)| end.max(position).abs_diff(position);
    Status {
        place: partition.place.clone(),
        position,
        lag: position.zip(partition.readable_end).map(distance),
        is_paused: partition.is_paused,
    }
}
