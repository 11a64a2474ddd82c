//! Where records without a key go.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Lane, TopicLanes};

/// How many partitions with a leader are compared, so that the choice stays cheap on wide topics.
const CANDIDATES: usize = 8;

/// One sender's current partition (KIP-480). It stays for one turn of that partition's lane, and
/// then moves to the least behind of the next few, which keeps it off slow brokers (KIP-794).
#[derive(Debug)]
pub struct Sticky(
    /// The partition in the high half, and its lane's turn in the low.
    AtomicU64,
);

impl Sticky {
    /// A sender whose first partition follows from `seed`.
    pub fn new(seed: u32) -> Self {
        // No topic has so many partitions, so the first record makes a choice.
        Self(AtomicU64::new(u64::from(seed | 1 << 31) << 32))
    }

    /// The partition for the next record, of a topic that has `count`.
    pub fn partition(&self, topic: &TopicLanes, count: u32) -> u32 {
        let lane = self.lane(topic, count);
        lane.map_or(0, |lane| lane.place.partition as u32)
    }

    #[inline(always)]
    pub(super) fn lane<'a>(&self, topic: &'a TopicLanes, count: u32) -> Option<&'a Arc<Lane>> {
        let packed = self.0.load(Ordering::Relaxed);
        let (partition, turn) = ((packed >> 32) as u32, packed as u32);
        match topic.lane(partition) {
            Some(lane) if partition < count && lane.turn.load(Ordering::Relaxed) == turn => {
                Some(lane)
            }
            _ => topic.lane(self.move_on(topic, partition, count)),
        }
    }

    #[cold]
    fn move_on(&self, topic: &TopicLanes, from: u32, count: u32) -> u32 {
        let next = |step: u32| (from % count + step) % count;
        let led = |partition| {
            topic
                .lane(partition)
                .filter(|lane| lane.has_leader.load(Ordering::Relaxed))
        };
        // A lane whose broker is out of reach has a backlog of only one batch, and a turn that does
        // not end. What gives it away is that its batch has been overdue the longest.
        let slowness = |lane: &Lane| {
            let overdue = lane.overdue.load(Ordering::Relaxed);
            (Reverse(overdue), lane.backlog.load(Ordering::Relaxed))
        };
        let candidates = (1..=count).map(next).filter_map(led).take(CANDIDATES);
        let best = candidates.min_by_key(|lane| slowness(lane));
        let partition = best.map_or(next(1), |lane| lane.place.partition as u32);

        let turn = topic
            .lane(partition)
            .map_or(0, |lane| lane.turn.load(Ordering::Relaxed));
        let packed = u64::from(partition) << 32 | u64::from(turn);
        self.0.store(packed, Ordering::Relaxed);
        partition
    }
}
