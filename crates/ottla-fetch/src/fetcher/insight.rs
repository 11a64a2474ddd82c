//! What a consumer has done, and what keeps it from doing more.

use std::time::{Duration, Instant};

use ottla_protocol::{Code, Failure, Metadata, Meters, TopicPartition};

use super::Fetcher;
use super::partition::{Partition, Tenure};

/// Leases are looked at this often, so that handing records out needs no clock.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
const OLD_LEASE: Duration = Duration::from_secs(30);
/// Every transaction holds readers up for a moment.
const LONG_TRANSACTION: Duration = Duration::from_secs(5);

/// What a consumer counts, each once for a poll, a request or an event.
#[derive(Debug, Clone, Copy)]
pub enum Quantity {
    /// The records of a poll.
    PollRecords,
    /// Their keys, values and headers.
    PollBytes,
    /// The time from a poll to the next.
    TimeBetweenPolls,
    /// The batches of a fetch reply, as they are stored.
    FetchedBytes,
    /// The time from a fetch to a reply with records.
    FetchLatency,
    /// The time from a commit to its reply.
    CommitLatency,
    /// A partition that must try again.
    Retries,
    /// An assignment from the group.
    Rebalances,
    /// The partitions that were taken without a commit.
    LostPartitions,
}

/// One meter for each [`Quantity`].
pub type ConsumerMeters = Meters<{ Quantity::LostPartitions as usize + 1 }>;

/// Why a consumer, or one of its partitions, is not moving.
#[derive(Debug)]
pub enum Hindrance {
    /// A request fails, or the consumer has stopped.
    Trouble(Failure),
    /// Partitions are changing hands.
    Handover,
    /// A transaction is open at this offset, and everything before it has been delivered.
    Transaction(TopicPartition, i64),
    /// The record at this offset has not been marked done for at least this long.
    Lease(TopicPartition, i64, Duration),
}

/// An offset that has stood still.
#[derive(Debug, Clone, Copy)]
pub(super) struct Standstill {
    offset: i64,
    since: Instant,
}

impl Standstill {
    /// Takes in where the offset is now, if there is one.
    pub(super) fn follow(known: &mut Option<Self>, offset: Option<i64>, now: Instant) {
        let unmoved = known.filter(|known| Some(known.offset) == offset);
        *known = unmoved.or(offset.map(|offset| Self { offset, since: now }));
    }

    fn age(self, now: Instant) -> Duration {
        now.saturating_duration_since(self.since)
    }
}

impl Fetcher {
    /// The meters, brought up to `now`.
    pub fn meters(&mut self, now: Instant) -> &mut ConsumerMeters {
        self.meters.advance(now);
        &mut self.meters
    }

    /// Everything that holds the consumer up.
    pub fn hindrances(&mut self, now: Instant) -> Vec<Hindrance> {
        if let Some(failure) = &self.fatal {
            return vec![Hindrance::Trouble(failure.clone())];
        }
        let mut hindrances = Vec::new();
        let is_offered = |partition: &Partition| partition.tenure == Tenure::Offered;
        if self.is_suspended
            || self.revocation.is_some()
            || self.partitions.values().any(is_offered)
        {
            hindrances.push(Hindrance::Handover);
        }
        let of_topics = self.absent_topics().into_values();
        let troubles = of_topics.chain(self.commit_trouble().cloned());
        hindrances.extend(troubles.map(Hindrance::Trouble));

        let old_lease = if self.is_starved() {
            Duration::ZERO
        } else {
            OLD_LEASE
        };
        for partition in self.partitions.values_mut() {
            partition.follow_lease(now);
            hindrances.extend(partition.old_lease(old_lease, now));
            hindrances.extend(partition.long_transaction(now));
            hindrances.extend(partition.failure(&self.metadata).map(Hindrance::Trouble));
        }
        hindrances
    }

    /// Warns of records that hold back a partition's commits.
    pub(super) fn review_leases(&mut self, now: Instant) {
        if self.next_review.is_some_and(|at| now < at) {
            return;
        }
        self.next_review = Some(now + REVIEW_INTERVAL);
        for partition in self.partitions.values_mut() {
            partition.follow_lease(now);
            if let Some(Hindrance::Lease(place, offset, age)) = partition.old_lease(OLD_LEASE, now)
                && age < OLD_LEASE + REVIEW_INTERVAL
                && let Some(others) = self.warnings.permit(now)
            {
                tracing::warn!(
                    "the record at offset {offset} of {place} has not been marked done for \
                     {OLD_LEASE:?}, and nothing after it can be committed{others}"
                );
            }
        }
    }
}

impl Partition {
    fn follow_lease(&mut self, now: Instant) {
        let first = self.first_leased();
        Standstill::follow(&mut self.oldest_lease, first, now);
    }

    fn old_lease(&self, least_age: Duration, now: Instant) -> Option<Hindrance> {
        let lease = self.oldest_lease.filter(|it| it.age(now) >= least_age)?;
        let place = self.place.clone();
        Some(Hindrance::Lease(place, lease.offset, lease.age(now)))
    }

    fn long_transaction(&self, now: Instant) -> Option<Hindrance> {
        let open = self.open_transaction?;
        let is_waiting = self.position()? >= open.offset && open.age(now) >= LONG_TRANSACTION;
        is_waiting.then(|| Hindrance::Transaction(self.place.clone(), open.offset))
    }

    fn failure(&self, metadata: &Metadata) -> Option<Failure> {
        let is_leaderless = self.leader.broker.is_none() && metadata.leader(&self.place).is_some();
        let leaderless = || {
            let message = format!("{} has no leader", self.place);
            Failure::refused(Code::LeaderNotAvailable, message).in_partition(&self.place)
        };
        let failure = is_leaderless.then(leaderless).or(self.trouble.clone());
        failure.filter(|_| !self.is_paused)
    }
}

impl From<Quantity> for usize {
    fn from(quantity: Quantity) -> Self {
        quantity as Self
    }
}
