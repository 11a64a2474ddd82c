//! The classic group protocol: members join, their leader assigns, and members sync.

mod join;
mod member;
mod report;

use std::collections::BTreeMap;

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

pub(crate) use self::join::Join;
use self::member::Member;
use super::{GroupMember, Identity};
use crate::ErrorCode;
use crate::ids::Millis;

/// The answer to a request that may have to wait for other members.
pub(crate) type Awaited<T> = oneshot::Receiver<Result<T, ErrorCode>>;

#[derive(Debug, Default)]
pub(crate) struct ClassicGroup {
    phase: Phase,
    generation: i32,
    protocol_type: StrBytes,
    protocol: StrBytes,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Ids sent out with `MEMBER_ID_REQUIRED`, and when each lapses.
    invited: BTreeMap<String, Millis>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// The first rebalance of an empty group, which waits for further members to turn up.
    Gathering {
        until: Millis,
        at_most_until: Millis,
    },
    Joining {
        deadline: Millis,
    },
    Syncing,
    Stable,
}

impl ClassicGroup {
    pub(crate) fn sync(
        &mut self,
        request: &SyncGroupRequest,
        now: Millis,
    ) -> Result<Awaited<SyncGroupResponse>, ErrorCode> {
        let who = Identity {
            member_id: &request.member_id,
            instance_id: request.group_instance_id.as_deref(),
            epoch: request.generation_id,
        };
        self.hear_from(who, now)?;
        if request
            .protocol_type
            .as_ref()
            .is_some_and(|name| *name != self.protocol_type)
            || request
                .protocol_name
                .as_ref()
                .is_some_and(|name| *name != self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let (parked, awaited) = oneshot::channel();
        let member = self.member(who.member_id, who.instance_id)?;
        member.answer_sync(Err(ErrorCode::REBALANCE_IN_PROGRESS), now);
        member.parked_sync = Some(parked);
        member.sync_deadline = None;
        if self.phase == Phase::Syncing && who.member_id == self.leader {
            self.adopt_assignment(request);
        }
        if self.phase == Phase::Stable {
            self.answer_syncs(now);
        }
        Ok(awaited)
    }

    fn adopt_assignment(&mut self, request: &SyncGroupRequest) {
        for (id, member) in &mut self.members {
            let given = request
                .assignments
                .iter()
                .find(|given| given.member_id.as_str() == id);
            member.assignment = given
                .map(|given| given.assignment.clone())
                .unwrap_or_default();
        }
        self.phase = Phase::Stable;
    }

    fn answer_syncs(&mut self, now: Millis) {
        for member in self
            .members
            .values_mut()
            .filter(|member| member.parked_sync.is_some())
        {
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(self.protocol_type.clone()))
                .with_protocol_name(Some(self.protocol.clone()))
                .with_assignment(member.assignment.clone());
            member.answer_sync(Ok(response), now);
        }
    }

    pub(crate) fn heartbeat(&mut self, who: Identity<'_>, now: Millis) -> Result<(), ErrorCode> {
        self.hear_from(who, now)?;
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }

    pub(crate) fn leave(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        if self.invited.remove(member_id).is_some() {
            self.try_complete_join(now);
            return Ok(());
        }
        // An operator removes a static member by its instance id alone.
        let member_id = match instance_id.and_then(|instance| self.holder_of(instance)) {
            Some(holder) if member_id.is_empty() => holder,
            _ => member_id.to_owned(),
        };
        self.member(&member_id, instance_id)?;
        self.remove(&member_id, now);
        Ok(())
    }

    pub(super) fn check_commit(
        &mut self,
        who: Identity<'_>,
        in_transaction: bool,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        self.hear_from(who, now)?;
        if self.phase == Phase::Syncing && !in_transaction {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, member_id: &str, now: Millis) -> bool {
        let Some(mut member) = self.members.remove(member_id) else {
            return false;
        };
        member.fail_parked(ErrorCode::UNKNOWN_MEMBER_ID, now);
        self.start_rebalance(now);
        self.try_complete_join(now);
        true
    }

    pub(super) fn change_coordinator(&mut self, now: Millis) {
        self.invited.clear();
        for member in self.members.values_mut() {
            member.fail_parked(ErrorCode::NOT_COORDINATOR, now);
            member.renew_session(now);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        let rebalance = match self.phase {
            Phase::Gathering {
                until: deadline, ..
            }
            | Phase::Joining { deadline } => Some(deadline),
            _ => None,
        };
        let members = self.members.values().filter_map(Member::deadline);
        members
            .chain(self.invited.values().copied())
            .chain(rebalance)
            .min()
    }

    pub(super) fn expire(&mut self, now: Millis) {
        self.invited.retain(|_, deadline| *deadline > now);
        let overdue: Vec<String> = self
            .members
            .iter()
            .filter(|(_, member)| member.deadline().is_some_and(|deadline| deadline <= now))
            .map(|(id, _)| id.clone())
            .collect();
        for member_id in overdue {
            self.remove(&member_id, now);
        }
        self.try_complete_join(now);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn is_stable(&self) -> bool {
        self.phase == Phase::Stable
    }

    pub(super) fn describe(&self) -> Vec<GroupMember> {
        let describe = |(id, member): (&String, &Member)| GroupMember {
            id: id.clone(),
            client_id: member.client_id.clone(),
            instance_id: member.instance_id.clone(),
            epoch: self.generation,
            is_leader: *id == self.leader,
            assignment: member.assigned_partitions(),
        };
        self.members.iter().map(describe).collect()
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining { .. })
    }

    /// Checks that the request is from a member of this generation, and renews its session.
    fn hear_from(&mut self, who: Identity<'_>, now: Millis) -> Result<(), ErrorCode> {
        let generation = self.generation;
        let member = self.member(who.member_id, who.instance_id)?;
        if who.epoch != generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        member.renew_session(now);
        Ok(())
    }

    fn member(&mut self, id: &str, instance_id: Option<&str>) -> Result<&mut Member, ErrorCode> {
        if let Some(instance_id) = instance_id {
            let holder = self
                .holder_of(instance_id)
                .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            if holder != id {
                return Err(ErrorCode::FENCED_INSTANCE_ID);
            }
        }
        self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn holder_of(&self, instance_id: &str) -> Option<String> {
        let mut members = self.members.iter();
        let holder = members.find(|(_, member)| member.instance_id.as_deref() == Some(instance_id));
        holder.map(|(id, _)| id.clone())
    }
}
