//! The join phase of a classic group.

use std::cmp::Reverse;

use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

use super::{Awaited, ClassicGroup, Member, Phase};
use crate::ErrorCode;
use crate::ids::{Ids, Millis, wire_text};
use crate::settings::Configs;

pub(crate) struct Join<'a> {
    pub(crate) request: &'a JoinGroupRequest,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
    pub(crate) configs: &'a Configs,
    pub(crate) now: Millis,
}

impl ClassicGroup {
    pub(crate) fn join(
        &mut self,
        join: &Join<'_>,
        ids: &mut Ids,
    ) -> Result<Awaited<JoinGroupResponse>, ErrorCode> {
        self.check_admission(join)?;
        let request = join.request;
        let instance_id = request.group_instance_id.as_deref();
        let (parked, awaited) = oneshot::channel();
        let mut member = Member::new(request, join.client_id, join.now);
        member.parked_join = Some(parked);

        if !request.member_id.is_empty() {
            let id = request.member_id.as_str();
            if self.invited.remove(id).is_some() {
                self.add(id.to_owned(), member, join);
            } else {
                self.rejoin(id, member, join.now)?;
            }
            return Ok(awaited);
        }
        let id = ids.member_id(instance_id.unwrap_or(join.client_id));
        if let Some(old_id) = instance_id.and_then(|instance| self.holder_of(instance)) {
            self.replace_static(&old_id, id, member, join);
        } else if instance_id.is_none() && join.version >= 4 {
            let invitation = JoinGroupResponse::default()
                .with_error_code(ErrorCode::MEMBER_ID_REQUIRED.0)
                .with_member_id(wire_text(&id));
            member.answer_join(Ok(invitation), join.now);
            self.invited
                .insert(id, join.now + Millis::from(request.session_timeout_ms));
        } else {
            self.add(id, member, join);
        }
        Ok(awaited)
    }

    fn check_admission(&self, join: &Join<'_>) -> Result<(), ErrorCode> {
        let request = join.request;
        let shortest = join.configs.number("group.min.session.timeout.ms");
        let longest = join.configs.number("group.max.session.timeout.ms");
        if !(shortest..=longest).contains(&request.session_timeout_ms.into()) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let instance_id = request.group_instance_id.as_deref();
        let is_known = self.members.contains_key(request.member_id.as_str())
            || instance_id.is_some_and(|instance| self.holder_of(instance).is_some());
        if !is_known && self.members.len() >= join.configs.size("group.max.size") {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let type_fits = self.is_empty() || request.protocol_type == self.protocol_type;
        let protocol_fits = request
            .protocols
            .iter()
            .any(|offer| self.all_support(&offer.name));
        if request.protocol_type.is_empty() || !type_fits || !protocol_fits {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        Ok(())
    }

    fn add(&mut self, id: String, member: Member, join: &Join<'_>) {
        let wait_until = join.now + join.configs.number("group.initial.rebalance.delay.ms");
        let gathering_limit = match self.phase {
            Phase::Empty => Some(join.now + member.rebalance_timeout),
            Phase::Gathering { at_most_until, .. } => Some(at_most_until),
            _ => None,
        };
        if self.is_empty() {
            self.protocol_type = join.request.protocol_type.clone();
            self.leader = id.clone();
        }
        self.members.insert(id, member);
        match gathering_limit {
            Some(at_most_until) => {
                self.phase = Phase::Gathering {
                    until: wait_until.min(at_most_until),
                    at_most_until,
                };
            }
            None => self.start_rebalance(join.now),
        }
        self.try_complete_join(join.now);
    }

    fn rejoin(&mut self, id: &str, mut member: Member, now: Millis) -> Result<(), ErrorCode> {
        let old = self.member(id, member.instance_id.as_deref())?;
        old.fail_parked(ErrorCode::REBALANCE_IN_PROGRESS, now);
        let unchanged = old.protocols == member.protocols;
        member.assignment = old.assignment.clone();
        member.sync_deadline = old.sync_deadline;
        // Such a join is taken for the retry of one whose reply was lost. A leader's join in a
        // stable group is not: that is how it reports new partitions.
        let is_retry = match self.phase {
            Phase::Syncing => unchanged,
            Phase::Stable => unchanged && id != self.leader,
            _ => false,
        };
        if is_retry {
            member.answer_join(Ok(self.join_response(id)), now);
        }
        self.members.insert(id.to_owned(), member);
        if !is_retry {
            self.start_rebalance(now);
            self.try_complete_join(now);
        }
        Ok(())
    }

    /// A static member that comes back gets its assignment again without a rebalance (KIP-345).
    fn replace_static(&mut self, old_id: &str, id: String, mut member: Member, join: &Join<'_>) {
        if let Some(mut old) = self.members.remove(old_id) {
            old.fail_parked(ErrorCode::FENCED_INSTANCE_ID, join.now);
            member.assignment = old.assignment;
        }
        self.members.insert(id.clone(), member);
        let is_leader = self.leader == old_id;
        if is_leader {
            self.leader = id.clone();
        }
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol {
            self.start_rebalance(join.now);
            self.try_complete_join(join.now);
            return;
        }
        let mut response = self.join_response(&id);
        if is_leader && join.version >= 9 {
            response.skip_assignment = true;
        } else if is_leader {
            // Without KIP-814's flag, the leader is kept from assigning by not being told it leads.
            response.leader = wire_text(old_id);
            response.members.clear();
        }
        self.answer_join(&id, response, join.now);
    }

    pub(super) fn start_rebalance(&mut self, now: Millis) {
        if self.is_joining() {
            return;
        }
        for member in self.members.values_mut() {
            member.answer_sync(Err(ErrorCode::REBALANCE_IN_PROGRESS), now);
            member.sync_deadline = None;
        }
        self.phase = Phase::Joining {
            deadline: self.rebalance_deadline(now),
        };
    }

    pub(super) fn try_complete_join(&mut self, now: Millis) {
        let has_joined = |member: &Member| member.parked_join.is_some();
        let is_due = match self.phase {
            Phase::Gathering { until, .. } => until <= now,
            Phase::Joining { deadline } => {
                deadline <= now
                    || (self.invited.is_empty() && self.members.values().all(has_joined))
            }
            _ => false,
        };
        if !is_due {
            return;
        }
        // A static member keeps its place until its session ends.
        self.members
            .retain(|_, member| has_joined(member) || member.instance_id.is_some());
        if self.is_empty() {
            self.generation += 1;
            self.phase = Phase::Empty;
            return;
        }
        let joined = self.members.iter().filter(|(_, member)| has_joined(member));
        let joined: Vec<String> = joined.map(|(id, _)| id.clone()).collect();
        if joined.is_empty() {
            self.phase = Phase::Joining {
                deadline: self.rebalance_deadline(now),
            };
            return;
        }
        self.start_generation(&joined, now);
    }

    fn start_generation(&mut self, joined: &[String], now: Millis) {
        if !joined.contains(&self.leader) {
            self.leader = joined[0].clone();
        }
        self.generation += 1;
        self.protocol = self.elect_protocol();
        self.phase = Phase::Syncing;
        let sync_deadline = self.rebalance_deadline(now);
        for member in self.members.values_mut() {
            member.sync_deadline = Some(sync_deadline);
        }
        for id in joined {
            self.answer_join(id, self.join_response(id), now);
        }
    }

    /// Always after `now`: a time-out of zero must not keep the timer spinning.
    fn rebalance_deadline(&self, now: Millis) -> Millis {
        let timeouts = self.members.values().map(|member| member.rebalance_timeout);
        now + timeouts.fold(1, Millis::max)
    }

    fn all_support(&self, protocol: &str) -> bool {
        self.members
            .values()
            .all(|member| member.metadata(protocol).is_some())
    }

    /// Each member votes for its favourite among those that all support. The leader breaks ties.
    fn elect_protocol(&self) -> StrBytes {
        let offered = self.members[&self.leader]
            .protocols
            .iter()
            .map(|(name, _)| name);
        let candidates: Vec<&StrBytes> = offered.filter(|name| self.all_support(name)).collect();
        let votes_for = |candidate: &StrBytes| {
            let favours = |member: &&Member| {
                let mut offers = member.protocols.iter().map(|(name, _)| name);
                offers.find(|name| candidates.contains(name)) == Some(candidate)
            };
            self.members.values().filter(favours).count()
        };
        let winner = candidates
            .iter()
            .copied()
            .min_by_key(|name| Reverse(votes_for(name)));
        winner.cloned().unwrap_or_default()
    }

    fn answer_join(&mut self, id: &str, response: JoinGroupResponse, now: Millis) {
        if let Some(member) = self.members.get_mut(id) {
            member.answer_join(Ok(response), now);
        }
    }

    fn join_response(&self, member_id: &str) -> JoinGroupResponse {
        let list = |(id, member): (&String, &Member)| {
            JoinGroupResponseMember::default()
                .with_member_id(wire_text(id))
                .with_group_instance_id(member.instance_id.as_deref().map(wire_text))
                .with_metadata(member.metadata(&self.protocol).cloned().unwrap_or_default())
        };
        let mut response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(self.protocol.clone()))
            .with_leader(wire_text(&self.leader))
            .with_member_id(wire_text(member_id));
        if member_id == self.leader {
            response.members = self.members.iter().map(list).collect();
        }
        response
    }
}
