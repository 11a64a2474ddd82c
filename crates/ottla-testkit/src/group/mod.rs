//! The group coordinator: members under either protocol, and committed offsets.

pub(crate) mod classic;
pub(crate) mod consumer;
pub(crate) mod offsets;

use kafka_protocol::messages::list_groups_response::ListedGroup;

use self::classic::ClassicGroup;
use self::consumer::{ConsumerGroup, PartitionId};
use self::offsets::Offsets;
use crate::ErrorCode;
use crate::ids::Millis;
use crate::state::topics::Topics;

/// Where every member seems to connect from, as Java writes it.
const CLIENT_HOST: &str = "/127.0.0.1";

/// A member of a group, as its coordinator sees it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct GroupMember {
    /// The member id.
    pub id: String,
    /// The member's `client.id`.
    pub client_id: String,
    /// The `group.instance.id` of a static member.
    pub instance_id: Option<String>,
    /// The group's generation, or under KIP-848 the member's epoch.
    pub epoch: i32,
    /// Whether the member computes the assignment of a classic group.
    pub is_leader: bool,
    /// The topics and partitions that the member was last given, in order.
    pub assignment: Vec<(String, i32)>,
}

/// Who a request says that it comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity<'a> {
    pub(crate) member_id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
    /// The generation or the member epoch; negative for a client outside the group.
    pub(crate) epoch: i32,
}

impl Identity<'_> {
    fn is_outsider(&self) -> bool {
        self.epoch < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(crate) offsets: Offsets,
    membership: Membership,
}

#[derive(Debug)]
enum Membership {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(ClassicGroup::default())
    }
}

impl Group {
    pub(crate) fn classic(&mut self) -> Option<&mut ClassicGroup> {
        match &mut self.membership {
            Membership::Classic(group) => Some(group),
            Membership::Consumer(_) => None,
        }
    }

    pub(crate) fn consumer(&mut self) -> Option<&mut ConsumerGroup> {
        match &mut self.membership {
            Membership::Classic(_) => None,
            Membership::Consumer(group) => Some(group),
        }
    }

    pub(crate) fn become_classic_if_empty(&mut self) {
        if self.is_empty() && self.classic().is_none() {
            self.membership = Membership::default();
        }
    }

    pub(crate) fn become_consumer_if_empty(&mut self) {
        if self.is_empty() && self.consumer().is_none() {
            self.membership = Membership::Consumer(ConsumerGroup::new());
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        match &self.membership {
            Membership::Classic(group) => group.is_empty(),
            Membership::Consumer(group) => group.is_empty(),
        }
    }

    pub(crate) fn check_commit(
        &mut self,
        who: Identity<'_>,
        partition: PartitionId,
        in_transaction: bool,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        if (who.epoch < 0 && self.is_empty()) || (in_transaction && who.is_outsider()) {
            return Ok(());
        }
        match &mut self.membership {
            Membership::Classic(group) => group.check_commit(who, in_transaction, now),
            Membership::Consumer(group) => group.check_commit(who, partition),
        }
    }

    pub(crate) fn check_fetch(&self, who: Identity<'_>) -> Result<(), ErrorCode> {
        match &self.membership {
            Membership::Consumer(group) if !who.is_outsider() => group.check_fetch(who),
            _ => Ok(()),
        }
    }

    pub(crate) fn members(&self, topics: &Topics) -> Vec<GroupMember> {
        match &self.membership {
            Membership::Classic(group) => group.describe(),
            Membership::Consumer(group) => group.describe(topics),
        }
    }

    /// Whether the group has members, and no rebalance is due or under way.
    pub(crate) fn is_stable(&self) -> bool {
        match &self.membership {
            Membership::Classic(group) => group.is_stable(),
            Membership::Consumer(group) => group.is_stable(),
        }
    }

    /// Answers LeaveGroup, with which an operator can remove a member of either protocol.
    pub(crate) fn leave(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        match &mut self.membership {
            Membership::Classic(group) => group.leave(member_id, instance_id, now),
            Membership::Consumer(group) => group.dismiss(member_id, instance_id),
        }
    }

    pub(crate) fn listed(&self) -> ListedGroup {
        match &self.membership {
            Membership::Classic(group) => group.listed(),
            Membership::Consumer(group) => group.listed(),
        }
    }

    /// Whether a member reads the topic, which keeps its offsets from being deleted.
    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        match &self.membership {
            Membership::Classic(group) => group.subscribes_to(topic),
            Membership::Consumer(group) => group.subscribes_to(topic),
        }
    }

    /// Returns whether there was such a member.
    pub(crate) fn expel(&mut self, member_id: &str, now: Millis) -> bool {
        match &mut self.membership {
            Membership::Classic(group) => group.remove(member_id, now),
            Membership::Consumer(group) => group.remove(member_id),
        }
    }

    /// A new coordinator knows nothing of parked requests, and starts every session afresh.
    pub(crate) fn change_coordinator(&mut self, now: Millis) {
        match &mut self.membership {
            Membership::Classic(group) => group.change_coordinator(now),
            Membership::Consumer(group) => group.change_coordinator(now),
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        match &self.membership {
            Membership::Classic(group) => group.next_deadline(),
            Membership::Consumer(group) => group.next_deadline(),
        }
    }

    pub(crate) fn expire(&mut self, now: Millis) {
        match &mut self.membership {
            Membership::Classic(group) => group.expire(now),
            Membership::Consumer(group) => group.expire(now),
        }
    }
}
