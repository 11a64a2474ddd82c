use std::collections::BTreeMap;

use super::Cluster;
use crate::state::State;
use crate::state::coordinators::Coordinated;
use crate::state::partition::NO_EPOCH;
use crate::{Commit, GroupMember};

/// # Groups and coordinators
impl Cluster {
    /// The offset that a group has committed for a partition.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        committed(&self.shared().state(), group, topic, partition)
    }

    /// All that a group has committed, by topic and partition.
    pub fn commits(&self, group: &str) -> BTreeMap<(String, i32), Commit> {
        let state = self.shared().state();
        let commits = state
            .groups
            .get(group)
            .into_iter()
            .flat_map(|group| group.offsets.iter());
        commits
            .map(|(partition, commit)| (partition.clone(), commit.clone()))
            .collect()
    }

    /// Waits until a group has committed `offset` or a later one.
    pub async fn wait_for_commit(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        let reached = self.shared().wait_for(|state| {
            committed(state, group, topic, partition).filter(|committed| *committed >= offset)
        });
        reached.await;
    }

    /// Commits an offset for a group, as an earlier run of its consumers would have.
    pub fn set_committed(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        self.read_partition(topic, partition, |_| ());
        let commit = Commit::new(offset, NO_EPOCH, None);
        self.control(|state, _| {
            let group = state.groups.entry(group.to_owned()).or_default();
            group
                .offsets
                .write((topic.to_owned(), partition), commit, None);
        });
    }

    /// A group's members, in the order of their ids.
    pub fn members(&self, group: &str) -> Vec<GroupMember> {
        members(&self.shared().state(), group)
    }

    /// Waits until a group has exactly `count` members and no rebalance is under way. A cooperative
    /// classic group also passes through that state between its two rounds.
    pub async fn wait_for_members(&self, group: &str, count: usize) -> Vec<GroupMember> {
        let settled = self.shared().wait_for(|state| {
            let members = members(state, group);
            let is_settled = members.is_empty() || state.groups[group].is_stable();
            (is_settled && members.len() == count).then_some(members)
        });
        settled.await
    }

    /// Removes a member as if its session had timed out.
    ///
    /// # Panics
    ///
    /// If the group has no such member.
    pub fn expire_member(&self, group: &str, member_id: &str) {
        let found = self.control(|state, now| {
            state
                .groups
                .get_mut(group)
                .is_some_and(|group| group.expel(member_id, now))
        });
        assert!(found, "group `{group}` has no member `{member_id}`");
    }

    /// The broker that coordinates a group, unless all are stopped.
    pub fn group_coordinator(&self, group: &str) -> Option<i32> {
        self.shared()
            .state()
            .coordinator(&Coordinated::group(group))
    }

    /// Makes a broker a group's coordinator. Parked joins and syncs get `NOT_COORDINATOR`.
    ///
    /// # Panics
    ///
    /// If the broker is stopped.
    pub fn move_group_coordinator(&self, group: &str, broker: i32) {
        self.move_coordinator(&Coordinated::group(group), broker);
    }

    /// The broker that coordinates a transactional id, unless all are stopped.
    pub fn transaction_coordinator(&self, transactional_id: &str) -> Option<i32> {
        self.shared()
            .state()
            .coordinator(&Coordinated::transaction(transactional_id))
    }

    /// Makes a broker a transactional id's coordinator.
    ///
    /// # Panics
    ///
    /// If the broker is stopped.
    pub fn move_transaction_coordinator(&self, transactional_id: &str, broker: i32) {
        self.move_coordinator(&Coordinated::transaction(transactional_id), broker);
    }

    fn move_coordinator(&self, key: &Coordinated, broker: i32) {
        self.assert_live(broker);
        self.control(|state, now| state.move_coordinator(key, broker, now));
    }
}

fn members(state: &State, group: &str) -> Vec<GroupMember> {
    let group = state.groups.get(group);
    group.map_or_else(Vec::new, |group| group.members(&state.topics))
}

fn committed(state: &State, group: &str, topic: &str, partition: i32) -> Option<i64> {
    let commit = state
        .groups
        .get(group)?
        .offsets
        .get(&(topic.to_owned(), partition))?;
    Some(commit.offset)
}
