//! A partition's replicas and leader.

use std::cmp::Ordering;

use crate::ErrorCode;
use crate::log::Log;

/// What a request carries when it does not know the leader epoch.
pub(crate) const NO_EPOCH: i32 = -1;

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) log: Log,
    pub(crate) replicas: Vec<i32>,
    pub(crate) in_sync: Vec<i32>,
    leader: Option<i32>,
}

impl Partition {
    pub(crate) fn new(replicas: Vec<i32>, live: &[i32]) -> Self {
        let in_sync: Vec<i32> = replicas
            .iter()
            .copied()
            .filter(|id| live.contains(id))
            .collect();
        Self {
            log: Log::new(),
            leader: in_sync.first().copied(),
            replicas,
            in_sync,
        }
    }

    pub(crate) fn leader(&self) -> Option<i32> {
        self.leader
    }

    pub(crate) fn check_replica(&self, broker: i32, leader_epoch: i32) -> Result<(), ErrorCode> {
        if self.leader.is_none() || !self.replicas.contains(&broker) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        match leader_epoch.cmp(&self.log.leader_epoch()) {
            Ordering::Less if leader_epoch != NO_EPOCH => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_leader(&self, broker: i32, leader_epoch: i32) -> Result<(), ErrorCode> {
        self.check_replica(broker, leader_epoch)?;
        if self.leader != Some(broker) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        Ok(())
    }

    /// Starts a new epoch. A broker that was no replica takes the old leader's place as one.
    pub(crate) fn elect(&mut self, leader: Option<i32>) {
        if let Some(new) = leader {
            if !self.replicas.contains(&new) {
                let old = self.leader.unwrap_or(self.replicas[0]);
                self.replicas.retain(|id| *id != old);
                self.in_sync.retain(|id| *id != old);
                self.replicas.insert(0, new);
            }
            if !self.in_sync.contains(&new) {
                self.in_sync.push(new);
            }
        }
        self.leader = leader;
        self.log.start_leader_epoch();
    }

    /// The last in-sync replica stays listed: only it may lead again without losing records.
    pub(super) fn lose_replica(&mut self, broker: i32) {
        if self.in_sync != [broker] {
            self.in_sync.retain(|id| *id != broker);
        }
        if self.leader == Some(broker) {
            self.elect(self.in_sync.iter().copied().find(|id| *id != broker));
        }
    }

    pub(super) fn regain_replica(&mut self, broker: i32, live: &[i32]) {
        if !self.replicas.contains(&broker) {
            return;
        }
        if self.leader.is_none() && (self.in_sync.is_empty() || self.in_sync.contains(&broker)) {
            self.elect(Some(broker));
            self.in_sync = self
                .replicas
                .iter()
                .copied()
                .filter(|id| live.contains(id))
                .collect();
        } else if self.leader.is_some() && !self.in_sync.contains(&broker) {
            self.in_sync.push(broker);
        }
    }
}
