//! Maximum flow by Dinic's algorithm, and minimum cost by the primal-dual method on top of it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// A capacity that no group's partitions can use up.
pub(super) const UNLIMITED: usize = u32::MAX as usize;

const UNREACHED: u32 = u32::MAX;

/// A directed graph with capacities and costs.
#[derive(Debug)]
pub(super) struct Network {
    links: Vec<Vec<Link>>,
    /// A link is on a cheapest path when its cost equals the rise in price along it.
    prices: Vec<i32>,
}

/// Narrow fields, because a large group has a million of these and the searches are memory-bound.
#[derive(Debug, Clone, Copy)]
struct Link {
    to: u32,
    /// Where the opposite link is among those of `to`. Its room is this link's flow.
    twin: u32,
    room: u32,
    cost: i32,
}

/// Names a link, to read its flow by.
#[derive(Debug, Clone, Copy)]
pub(super) struct LinkId {
    to: u32,
    twin: u32,
}

impl Network {
    pub(super) fn new(nodes: usize) -> Self {
        Self {
            links: vec![Vec::new(); nodes],
            prices: vec![0; nodes],
        }
    }

    /// Adds a link between two different nodes. Its cost may not be negative.
    pub(super) fn link(&mut self, from: usize, to: usize, capacity: usize, cost: i32) -> LinkId {
        let forward = Link {
            to: to as u32,
            twin: self.links[to].len() as u32,
            room: capacity.min(UNLIMITED) as u32,
            cost,
        };
        let backward = Link {
            to: from as u32,
            twin: self.links[from].len() as u32,
            room: 0,
            cost: -cost,
        };
        self.links[from].push(forward);
        self.links[to].push(backward);
        LinkId {
            to: forward.to,
            twin: forward.twin,
        }
    }

    pub(super) fn flow(&self, link: LinkId) -> usize {
        self.links[link.to as usize][link.twin as usize].room as usize
    }

    /// Sends all that fits along the cheapest paths, and says how much that was.
    pub(super) fn fill(&mut self, source: usize, sink: usize) -> usize {
        let mut sent = 0;
        loop {
            let depths = self.depths(source);
            if depths[sink] == UNREACHED {
                return sent;
            }
            sent += self.fill_shortest_paths(source, sink, &depths);
        }
    }

    /// Sends all that fits, at the lowest total cost.
    pub(super) fn fill_cheaply(&mut self, source: usize, sink: usize) {
        while self.reprice(source, sink) {
            self.fill(source, sink);
        }
    }

    /// For each node, whether more could flow to it, in a network without costs.
    pub(super) fn reachable(&self, source: usize) -> Vec<bool> {
        let depths = self.depths(source).into_iter();
        depths.map(|depth| depth != UNREACHED).collect()
    }

    fn surcharge(&self, from: usize, link: &Link) -> i32 {
        link.cost + self.prices[from] - self.prices[link.to as usize]
    }

    fn is_open(&self, from: usize, link: &Link) -> bool {
        link.room > 0 && self.surcharge(from, link) == 0
    }

    fn depths(&self, source: usize) -> Vec<u32> {
        let mut depths = vec![UNREACHED; self.links.len()];
        depths[source] = 0;
        let mut queue = VecDeque::from([source]);
        while let Some(node) = queue.pop_front() {
            for link in &self.links[node] {
                let to = link.to as usize;
                if self.is_open(node, link) && depths[to] == UNREACHED {
                    depths[to] = depths[node] + 1;
                    queue.push_back(to);
                }
            }
        }
        depths
    }

    /// Keeps its own stack: a path can pass through every member, too deep for recursion.
    fn fill_shortest_paths(&mut self, source: usize, sink: usize, depths: &[u32]) -> usize {
        // For each node, the first link that is not yet known to lead nowhere.
        let mut cursors = vec![0; self.links.len()];
        let mut path = Vec::new();
        let mut node = source;
        let mut sent = 0;
        loop {
            if node == sink {
                sent += self.send_along(&path, &cursors);
                path.clear();
                node = source;
            }
            let untried = &self.links[node][cursors[node]..];
            let leads_on = |link: &Link| {
                self.is_open(node, link) && depths[link.to as usize] == depths[node] + 1
            };
            if let Some(offset) = untried.iter().position(leads_on) {
                cursors[node] += offset;
                path.push(node);
                node = untried[offset].to as usize;
            } else {
                cursors[node] = self.links[node].len();
                let Some(previous) = path.pop() else {
                    return sent;
                };
                cursors[previous] += 1;
                node = previous;
            }
        }
    }

    fn send_along(&mut self, path: &[usize], cursors: &[usize]) -> usize {
        let rooms = path.iter().map(|&at| self.links[at][cursors[at]].room);
        let amount = rooms.min().unwrap_or(0);
        for &node in path {
            let link = &mut self.links[node][cursors[node]];
            link.room -= amount;
            let (to, twin) = (link.to as usize, link.twin as usize);
            self.links[to][twin].room += amount;
        }
        amount as usize
    }

    /// Opens the cheapest paths that have room, by Dijkstra's search, and says if there are any.
    fn reprice(&mut self, source: usize, sink: usize) -> bool {
        let mut distances = vec![i32::MAX; self.links.len()];
        distances[source] = 0;
        let mut nearest = BinaryHeap::from([Reverse((0, source))]);
        while let Some(Reverse((distance, node))) = nearest.pop() {
            if node == sink {
                for (price, reached_at) in self.prices.iter_mut().zip(distances) {
                    *price += reached_at.min(distance);
                }
                return true;
            }
            if distance > distances[node] {
                continue;
            }
            for link in self.links[node].iter().filter(|link| link.room > 0) {
                let to = link.to as usize;
                let through_node = distance + self.surcharge(node, link);
                if through_node < distances[to] {
                    distances[to] = through_node;
                    nearest.push(Reverse((through_node, to)));
                }
            }
        }
        false
    }
}
