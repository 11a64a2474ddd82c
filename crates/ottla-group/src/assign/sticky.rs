//! The sticky assignors: the most even result, and among those one that moves the fewest partitions.
//!
//! Topics with the same subscribers form a pool, whose partitions are interchangeable. How many of
//! each pool a member gets is settled by [`balance`]; this file chooses which.

use std::collections::{BTreeMap, VecDeque};

use super::balance::{self, Pool, Stake};
use super::roster::{Plan, Roster};

/// A partition, as the indexes of its topic and of itself.
type Place = (usize, usize);

pub(super) fn assign(roster: &Roster) -> Plan {
    let mut topics_by_subscribers: BTreeMap<&[usize], Vec<usize>> = BTreeMap::new();
    for (index, topic) in roster.topics.iter().enumerate() {
        let topics = topics_by_subscribers.entry(&topic.subscribers);
        topics.or_default().push(index);
    }
    let mut pools = Vec::new();
    let mut contents = Vec::new();
    for (subscribers, topics) in topics_by_subscribers {
        let content = Content::gather(roster, subscribers, &topics);
        pools.push(content.to_pool(subscribers));
        contents.push(content);
    }

    balance::share_out(&mut pools, roster.members.len());

    let mut plan = roster.empty_plan();
    for (pool, content) in pools.iter().zip(contents) {
        content.hand_out(pool, &mut plan);
    }
    plan
}

/// The partitions of one pool.
struct Content {
    /// Each with the rank, among the pool's subscribers, of the member that holds it.
    places: Vec<(Place, Option<usize>)>,
}

impl Content {
    fn gather(roster: &Roster, subscribers: &[usize], topics: &[usize]) -> Self {
        let mut places = Vec::new();
        for &topic in topics {
            for (index, claim) in roster.topics[topic].claims.iter().enumerate() {
                let owner = claim.owner();
                let rank = owner.and_then(|member| subscribers.binary_search(&member).ok());
                places.push(((topic, index), rank));
            }
        }
        Self { places }
    }

    fn to_pool(&self, subscribers: &[usize]) -> Pool {
        let stakes = subscribers.iter().map(|&member| Stake {
            member,
            held: 0,
            quota: 0,
        });
        let mut stakes: Vec<_> = stakes.collect();
        for rank in self.places.iter().filter_map(|(_, rank)| *rank) {
            stakes[rank].held += 1;
        }
        Pool {
            size: self.places.len(),
            stakes,
        }
    }

    /// Topics differ in traffic, so both what is given up and what is dealt out are spread over
    /// the topics, rather than taken from one end.
    fn hand_out(self, pool: &Pool, plan: &mut Plan) {
        // A member keeps a partition each time its credit reaches what it holds, which happens
        // exactly `quota` times, evenly spaced. Members start out of phase with each other.
        let phase = |stake: &Stake| stake.member % stake.held.max(1);
        let mut credits: Vec<_> = pool.stakes.iter().map(phase).collect();
        let mut loose = Vec::new();
        for ((topic, index), rank) in self.places {
            if let Some(rank) = rank {
                let stake = &pool.stakes[rank];
                credits[rank] += stake.quota.min(stake.held);
                if credits[rank] >= stake.held {
                    credits[rank] -= stake.held;
                    plan[topic][index] = Some(stake.member);
                    continue;
                }
            }
            loose.push((topic, index));
        }

        let short = pool.stakes.iter().filter(|stake| stake.quota > stake.held);
        let wants = short.map(|stake| (stake.member, stake.quota - stake.held));
        let mut takers: VecDeque<_> = wants.collect();
        let mut loose = loose.into_iter();
        while let Some(((member, wanted), (topic, index))) = takers.pop_front().zip(loose.next()) {
            plan[topic][index] = Some(member);
            if wanted > 1 {
                takers.push_back((member, wanted - 1));
            }
        }
    }
}
