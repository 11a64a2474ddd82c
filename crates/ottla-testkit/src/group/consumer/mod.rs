//! The consumer group protocol of KIP-848: the broker assigns, and members converge by heartbeats.

mod assignor;
mod member;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use uuid::Uuid;

use self::assignor::{Assignor, Share};
use self::member::{Member, Update};
use super::{GroupMember, Identity};
use crate::ErrorCode;
use crate::error_code::Refusal;
use crate::ids::Millis;
use crate::settings::Configs;
use crate::state::topics::Topics;

/// A topic's id and a partition's index.
pub(crate) type PartitionId = (Uuid, i32);

pub(crate) const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// A static member leaves with this epoch, and keeps its partitions until its session ends.
pub(crate) const STATIC_LEAVE_EPOCH: i32 = -2;

pub(crate) struct Heartbeat<'a> {
    pub(crate) request: &'a ConsumerGroupHeartbeatRequest,
    pub(crate) member_id: &'a str,
    pub(crate) client_id: &'a str,
    pub(crate) topics: &'a Topics,
    pub(crate) configs: &'a Configs,
    pub(crate) now: Millis,
}

pub(crate) struct Standing {
    pub(crate) epoch: i32,
    /// `None` if the member already knows it.
    pub(crate) assignment: Option<Vec<PartitionId>>,
}

#[derive(Debug)]
pub(crate) struct ConsumerGroup {
    epoch: i32,
    /// The group epoch for which the members' targets were computed.
    target_epoch: i32,
    /// The revision of the cluster's topics against which subscriptions were resolved.
    topics_revision: u64,
    members: BTreeMap<String, Member>,
}

impl ConsumerGroup {
    /// Kafka 4.4 starts a group at epoch 1, so its first member has epoch 2.
    pub(super) fn new() -> Self {
        Self {
            epoch: 1,
            target_epoch: 1,
            topics_revision: 0,
            members: BTreeMap::new(),
        }
    }

    pub(crate) fn heartbeat(&mut self, beat: &Heartbeat<'_>) -> Result<Standing, Refusal> {
        let request = beat.request;
        if request.member_epoch < JOIN_EPOCH {
            return Ok(self.leave(beat)?);
        }
        let update = Update::parse(request)?;
        let owned = owned_partitions(request);
        if request.member_epoch == JOIN_EPOCH {
            self.admit(beat)?;
        } else {
            self.member(beat)?
                .check_epoch(request.member_epoch, owned.as_ref())?;
        }

        let member = self.member(beat)?;
        member.last_heard = beat.now;
        let old_assignor = member.assignor;
        let resubscribed = member.apply(update);
        if member.assignor != old_assignor {
            self.epoch += 1;
        }
        self.resolve_subscriptions(beat, resubscribed);
        self.update_targets();
        self.reconcile(beat, owned.as_ref())
    }

    fn admit(&mut self, beat: &Heartbeat<'_>) -> Result<(), ErrorCode> {
        let instance_id = beat.request.instance_id.as_deref();
        let predecessor = instance_id.and_then(|instance| self.holder_of(instance));
        let mut member = match predecessor.filter(|id| id != beat.member_id) {
            Some(id) if self.members[&id].epoch != STATIC_LEAVE_EPOCH => {
                return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
            }
            Some(id) => self.members.remove(&id).unwrap_or_default(),
            None if self.members.contains_key(beat.member_id) => return Ok(()),
            None if self.members.len() >= beat.configs.size("group.consumer.max.size") => {
                return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
            }
            None => {
                self.epoch += 1;
                Member::default()
            }
        };
        member.client_id = beat.client_id.to_owned();
        member.instance_id = instance_id.map(str::to_owned);
        member.session_timeout = beat.configs.number("group.consumer.session.timeout.ms");
        self.members.insert(beat.member_id.to_owned(), member);
        Ok(())
    }

    fn leave(&mut self, beat: &Heartbeat<'_>) -> Result<Standing, ErrorCode> {
        let epoch = beat.request.member_epoch;
        let member = self.member(beat)?;
        if epoch == LEAVE_EPOCH {
            self.remove(beat.member_id);
        } else {
            member.epoch = STATIC_LEAVE_EPOCH;
            member.revoking.clear();
        }
        Ok(Standing {
            epoch,
            assignment: None,
        })
    }

    fn resolve_subscriptions(&mut self, beat: &Heartbeat<'_>, resubscribed: bool) {
        let topics_changed = self.topics_revision != beat.topics.revision();
        self.topics_revision = beat.topics.revision();
        let mut changed = false;
        for (id, member) in &mut self.members {
            if !(topics_changed || (resubscribed && id == beat.member_id)) {
                continue;
            }
            let matching = beat
                .topics
                .iter()
                .filter(|topic| member.subscribes_to(&topic.name));
            let resolved = matching
                .map(|topic| (topic.id, topic.partition_count()))
                .collect();
            changed |= member.topics != resolved;
            member.topics = resolved;
        }
        if changed && self.epoch == self.target_epoch {
            self.epoch += 1;
        }
    }

    fn update_targets(&mut self) {
        if self.target_epoch == self.epoch {
            return;
        }
        self.target_epoch = self.epoch;
        let assignor = self.assignor();
        let mut shares: Vec<Share<'_>> = self
            .members
            .values_mut()
            .map(|member| Share {
                topics: &member.topics,
                partitions: &mut member.target,
            })
            .collect();
        assignor.assign(&mut shares);
    }

    fn assignor(&self) -> Assignor {
        let members = self.members.values();
        let votes = |assignor| {
            members
                .clone()
                .filter(|m| m.assignor == Some(assignor))
                .count()
        };
        match votes(Assignor::Range) > votes(Assignor::Uniform) {
            true => Assignor::Range,
            false => Assignor::Uniform,
        }
    }

    fn reconcile(
        &mut self,
        beat: &Heartbeat<'_>,
        owned: Option<&BTreeSet<PartitionId>>,
    ) -> Result<Standing, Refusal> {
        let (id, mut member) = self
            .members
            .remove_entry(beat.member_id)
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let before = member.assigned.clone();
        let is_free = |id: &_| {
            self.members
                .values()
                .all(|other| other.held_since(id).is_none())
        };
        member.reconcile(self.epoch, owned, is_free, beat.now);

        let must_tell = is_full(beat.request) || member.assigned != before;
        let assignment = must_tell.then(|| member.assigned.keys().copied().collect());
        let standing = Standing {
            epoch: member.epoch,
            assignment,
        };
        self.members.insert(id, member);
        Ok(standing)
    }

    /// An older epoch passes for a partition that the member has held since then (KIP-1251).
    pub(super) fn check_commit(&self, who: Identity<'_>, id: PartitionId) -> Result<(), ErrorCode> {
        let member = self
            .members
            .get(who.member_id)
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let oldest = member.held_since(&id).unwrap_or(member.epoch);
        if !(oldest..=member.epoch).contains(&who.epoch) {
            return Err(ErrorCode::STALE_MEMBER_EPOCH);
        }
        Ok(())
    }

    pub(super) fn check_fetch(&self, who: Identity<'_>) -> Result<(), ErrorCode> {
        let member = self
            .members
            .get(who.member_id)
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if who.epoch != member.epoch {
            return Err(ErrorCode::STALE_MEMBER_EPOCH);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, member_id: &str) -> bool {
        let removed = self.members.remove(member_id).is_some();
        self.epoch += i32::from(removed);
        removed
    }

    pub(super) fn dismiss(&mut self, id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        let id = instance_id.map_or(Some(id.to_owned()), |instance| self.holder_of(instance));
        let removed = id.is_some_and(|id| self.remove(&id));
        removed.then_some(()).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    pub(super) fn change_coordinator(&mut self, now: Millis) {
        self.members
            .values_mut()
            .for_each(|member| member.last_heard = now);
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        self.members.values().map(Member::deadline).min()
    }

    pub(super) fn expire(&mut self, now: Millis) {
        let before = self.members.len();
        self.members.retain(|_, member| member.deadline() > now);
        self.epoch += i32::from(self.members.len() < before);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn is_stable(&self) -> bool {
        let has_converged = |member: &Member| {
            member.epoch == self.epoch && member.assigned.keys().eq(&member.target)
        };
        !self.is_empty() && self.members.values().all(has_converged)
    }

    pub(super) fn describe(&self, topics: &Topics) -> Vec<GroupMember> {
        let with_name = |(id, index): &PartitionId| Some((topics.by_id(*id)?.name.clone(), *index));
        let describe = |(id, member): (&String, &Member)| {
            let mut assignment: Vec<_> = member.assigned.keys().filter_map(with_name).collect();
            assignment.sort();
            GroupMember {
                id: id.clone(),
                client_id: member.client_id.clone(),
                instance_id: member.instance_id.clone(),
                epoch: member.epoch,
                is_leader: false,
                assignment,
            }
        };
        self.members.iter().map(describe).collect()
    }

    fn member(&mut self, beat: &Heartbeat<'_>) -> Result<&mut Member, ErrorCode> {
        let instance_id = beat.request.instance_id.as_deref();
        let holder = instance_id.and_then(|instance| self.holder_of(instance));
        if holder.is_some_and(|holder| holder != beat.member_id) {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.members
            .get_mut(beat.member_id)
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn holder_of(&self, instance_id: &str) -> Option<String> {
        let mut members = self.members.iter();
        let holder = members.find(|(_, member)| member.instance_id.as_deref() == Some(instance_id));
        holder.map(|(id, _)| id.clone())
    }
}

fn owned_partitions(request: &ConsumerGroupHeartbeatRequest) -> Option<BTreeSet<PartitionId>> {
    let mut owned = BTreeSet::new();
    for topic in request.topic_partitions.as_ref()? {
        owned.extend(
            topic
                .partitions
                .iter()
                .map(|index| (topic.topic_id, *index)),
        );
    }
    Some(owned)
}

/// A member sends every field after an error, when it may have missed an assignment.
fn is_full(request: &ConsumerGroupHeartbeatRequest) -> bool {
    request.rebalance_timeout_ms >= 0
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
        && request.topic_partitions.is_some()
}
