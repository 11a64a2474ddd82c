//! How many partitions of each pool each member gets.
//!
//! A result is balanced when no chain of hand-overs leads from a member to one that has at least
//! two fewer. With unequal subscriptions, that divides the group into tiers: within a tier loads
//! differ by one at most, and a tier takes only from its own pools. Every balanced result has the
//! same tiers, so they are found first, by maximum flows and without regard to who holds what.
//! A minimum-cost flow within each tier then moves as few partitions as possible.

use super::flow::{LinkId, Network, UNLIMITED};

/// Partitions that have the same subscribers.
#[derive(Debug)]
pub(super) struct Pool {
    pub(super) size: usize,
    pub(super) stakes: Vec<Stake>,
}

/// One subscriber's part in a pool.
#[derive(Debug)]
pub(super) struct Stake {
    pub(super) member: usize,
    pub(super) held: usize,
    pub(super) quota: usize,
}

/// Sets every stake's quota.
pub(super) fn share_out(pools: &mut [Pool], member_count: usize) {
    let mut pending = vec![Part {
        pools: (0..pools.len()).collect(),
        members: (0..member_count).collect(),
    }];
    while let Some(part) = pending.pop() {
        if part.size(pools) == 0 || part.members.is_empty() {
            continue;
        }
        let nodes = Nodes::new(&part, member_count);
        match part.split(pools, &nodes) {
            Some(halves) => pending.extend(halves),
            None => part.settle(pools, &nodes),
        }
    }
}

/// Some members, and the pools that go to them alone.
struct Part {
    pools: Vec<usize>,
    members: Vec<usize>,
}

const SOURCE: usize = 0;
const SINK: usize = 1;
/// Takes one partition from each member that ends above the tier's floor.
const REMAINDER: usize = 2;
const FIRST_POOL: usize = 3;

/// The network nodes of a part: the three above, its pools, then its members.
struct Nodes {
    first_member: usize,
    count: usize,
    of_member: Vec<Option<usize>>,
}

impl Nodes {
    fn new(part: &Part, member_count: usize) -> Self {
        let first_member = FIRST_POOL + part.pools.len();
        let mut of_member = vec![None; member_count];
        for (&member, node) in part.members.iter().zip(first_member..) {
            of_member[member] = Some(node);
        }
        Self {
            first_member,
            count: first_member + part.members.len(),
            of_member,
        }
    }
}

impl Part {
    fn size(&self, pools: &[Pool]) -> usize {
        self.pools.iter().map(|&pool| pools[pool].size).sum()
    }

    /// Splits the part into a heavier and a lighter one, unless it is a single tier.
    fn split(&self, pools: &[Pool], nodes: &Nodes) -> Option<[Self; 2]> {
        let mut network = Network::new(nodes.count);
        for (&pool, pool_node) in self.pools.iter().zip(FIRST_POOL..) {
            network.link(SOURCE, pool_node, pools[pool].size, 0);
            let stakes = pools[pool].stakes.iter();
            for member_node in stakes.filter_map(|stake| nodes.of_member[stake.member]) {
                network.link(pool_node, member_node, UNLIMITED, 0);
            }
        }
        let mut raise_loads = |by: usize| {
            for member_node in nodes.first_member..nodes.count {
                network.link(member_node, SINK, by, 0);
            }
            network.fill(SOURCE, SINK)
        };

        let size = self.size(pools);
        let floor = size / self.members.len();
        let placed = raise_loads(floor);
        if placed == floor * self.members.len() && placed + raise_loads(1) == size {
            return None;
        }

        // Whoever could still be handed an unplaced partition is full, and must take more.
        let is_heavy = network.reachable(SOURCE);
        let half = |side: bool| {
            let select = |items: &[usize], first_node: usize| {
                let sides = items.iter().zip(&is_heavy[first_node..]);
                let on_side = sides.filter(|(_, is_heavy)| **is_heavy == side);
                on_side.map(|(item, _)| *item).collect()
            };
            Self {
                pools: select(&self.pools, FIRST_POOL),
                members: select(&self.members, nodes.first_member),
            }
        };
        Some([half(true), half(false)])
    }

    /// Sets the quotas of a tier. Each partition starts at its holder, or else in its pool, and
    /// each that a member takes out of a pool costs one.
    fn settle(&self, pools: &mut [Pool], nodes: &Nodes) {
        let mut network = Network::new(nodes.count);
        let size = self.size(pools);
        network.link(REMAINDER, SINK, size % self.members.len(), 0);
        for member_node in nodes.first_member..nodes.count {
            network.link(member_node, SINK, size / self.members.len(), 0);
            network.link(member_node, REMAINDER, 1, 0);
        }

        let mut loads = vec![0; nodes.count];
        let mut trades: Vec<(LinkId, Option<LinkId>)> = Vec::new();
        for (&pool, pool_node) in self.pools.iter().zip(FIRST_POOL..) {
            loads[pool_node] = pools[pool].size;
            for stake in &pools[pool].stakes {
                let Some(member_node) = nodes.of_member[stake.member] else {
                    continue;
                };
                loads[pool_node] -= stake.held;
                loads[member_node] += stake.held;
                let taken = network.link(pool_node, member_node, UNLIMITED, 1);
                let given =
                    (stake.held > 0).then(|| network.link(member_node, pool_node, stake.held, 0));
                trades.push((taken, given));
            }
        }
        for (node, load) in loads.into_iter().enumerate().skip(FIRST_POOL) {
            network.link(SOURCE, node, load, 0);
        }

        network.fill_cheaply(SOURCE, SINK);

        let mut trades = trades.into_iter();
        for &pool in &self.pools {
            let stakes = pools[pool].stakes.iter_mut();
            let in_tier = stakes.filter(|stake| nodes.of_member[stake.member].is_some());
            for (stake, (taken, given)) in in_tier.zip(&mut trades) {
                let given = given.map_or(0, |link| network.flow(link));
                stake.quota = stake.held + network.flow(taken) - given;
            }
        }
    }
}
