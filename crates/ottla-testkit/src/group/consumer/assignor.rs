//! The broker-side assignors of KIP-848.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::PartitionId;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Assignor {
    Uniform,
    Range,
}

/// One member's topics with their partition counts, and its share of them.
pub(super) struct Share<'a> {
    pub(super) topics: &'a BTreeMap<Uuid, i32>,
    pub(super) partitions: &'a mut BTreeSet<PartitionId>,
}

impl Assignor {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "uniform" => Some(Self::Uniform),
            "range" => Some(Self::Range),
            _ => None,
        }
    }

    /// Turns the members' previous shares into their new ones.
    pub(super) fn assign(self, shares: &mut [Share<'_>]) {
        let topics: BTreeMap<Uuid, i32> = shares
            .iter()
            .flat_map(|share| share.topics.clone())
            .collect();
        match self {
            Self::Uniform => assign_uniformly(&topics, shares),
            Self::Range => assign_ranges(&topics, shares),
        }
    }
}

fn assign_ranges(topics: &BTreeMap<Uuid, i32>, shares: &mut [Share<'_>]) {
    shares.iter_mut().for_each(|share| share.partitions.clear());
    for (&topic, &count) in topics {
        let mut readers: Vec<_> = shares
            .iter_mut()
            .filter(|share| share.topics.contains_key(&topic))
            .collect();
        let mut end = count;
        while let Some(reader) = readers.pop() {
            let start = end - end / (readers.len() as i32 + 1);
            reader
                .partitions
                .extend((start..end).map(|index| (topic, index)));
            end = start;
        }
    }
}

/// Members keep what they have, but for the moves that even out their counts.
fn assign_uniformly(topics: &BTreeMap<Uuid, i32>, shares: &mut [Share<'_>]) {
    let mut owned = BTreeSet::new();
    for share in shares.iter_mut() {
        share
            .partitions
            .retain(|(topic, _)| share.topics.contains_key(topic));
        owned.extend(share.partitions.iter().copied());
    }
    for (&topic, &count) in topics {
        for partition in (0..count).map(|index| (topic, index)) {
            if !owned.contains(&partition)
                && let Some(taker) = least_loaded(shares, topic)
            {
                shares[taker].partitions.insert(partition);
            }
        }
    }
    while let Some((giver, taker, partition)) = next_move(shares) {
        shares[giver].partitions.remove(&partition);
        shares[taker].partitions.insert(partition);
    }
}

fn least_loaded(shares: &[Share<'_>], topic: Uuid) -> Option<usize> {
    let readers = (0..shares.len()).filter(|&index| shares[index].topics.contains_key(&topic));
    readers.min_by_key(|&index| shares[index].partitions.len())
}

fn next_move(shares: &[Share<'_>]) -> Option<(usize, usize, PartitionId)> {
    let load = |index: usize| shares[index].partitions.len();
    let mut by_load: Vec<usize> = (0..shares.len()).collect();
    by_load.sort_by_key(|&index| load(index));
    for &giver in by_load.iter().rev() {
        for &taker in by_load
            .iter()
            .take_while(|&&taker| load(taker) + 1 < load(giver))
        {
            let wanted = |(topic, _): &&PartitionId| shares[taker].topics.contains_key(topic);
            if let Some(&partition) = shares[giver].partitions.iter().rfind(wanted) {
                return Some((giver, taker, partition));
            }
        }
    }
    None
}
