//! The steps of one rebalance: prepare, join, assign, sync.

use std::collections::BTreeSet;
use std::time::Instant;

use ottla_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use ottla_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use ottla_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest};
use ottla_protocol::{Code, Failure, Kind, StrBytes, TopicPartition, millis};

use super::leader::Assigning;
use super::{Classic, Generation, State};
use crate::context::{Context, Exit};
use crate::settings::text;
use crate::wire::{self, Assignment, LastAssignment, NO_GENERATION, Offer};
use crate::{Event, Reply, Request, Standing, refusals};

const PROTOCOL_TYPE: &str = "consumer";

impl Classic {
    pub(super) fn prepare(
        &mut self,
        cx: &mut Context,
        commit_first: bool,
        now: Instant,
    ) -> Result<(), Exit> {
        let is_ready = self.joins.take_turn(now);
        if cx.holdings.is_revoking() || self.topics.await_listing(cx) {
            return Ok(());
        }
        let is_eager = !self.is_cooperative();
        let revoked = cx
            .holdings
            .select(|place| is_eager || !self.topics.own().contains(&place.topic));
        if !revoked.is_empty() || (commit_first && !cx.holdings.held().is_empty()) {
            cx.holdings.revoke(revoked, now, &mut cx.out);
            self.state = State::RETRY;
        } else if is_ready {
            let request = self.join_request(cx).map_err(Exit::Fatal)?;
            let ticket = cx.out.send(Request::Join(request));
            self.joins.on_sent(now);
            self.topics.on_join_sent();
            self.state = State::Joining { ticket, sent: now };
        }
        Ok(())
    }

    fn join_request(&self, cx: &Context) -> Result<JoinGroupRequest, Failure> {
        if self.strategies.is_empty() {
            let message = "partition.assignment.strategy is empty; name at least one assignor";
            return Err(Failure::new(Kind::Config, message));
        }
        // Even if its sync failed: Java before 3.4 voids every claim of an older generation.
        let generation = self.generation_id().unwrap_or(NO_GENERATION);
        let offer = Offer {
            topics: self.topics.own(),
            rack: cx.settings.wire_rack(),
            held: cx.holdings.held(),
            generation,
            last_assignment: self.last_assignment.as_ref(),
        };
        let mut protocols = Vec::new();
        for strategy in &self.strategies {
            let protocol = JoinGroupRequestProtocol::default()
                .with_name(strategy.name.clone())
                .with_metadata(wire::write_subscription(&offer, strategy.user_data)?);
            protocols.push(protocol);
        }
        Ok(JoinGroupRequest::default()
            .with_group_id(cx.settings.wire_group_id())
            .with_session_timeout_ms(millis(cx.settings.session_timeout))
            .with_rebalance_timeout_ms(millis(cx.settings.max_poll_interval))
            .with_member_id(self.member_id.clone())
            .with_group_instance_id(cx.settings.wire_instance_id())
            .with_protocol_type(StrBytes::from_static_str(PROTOCOL_TYPE))
            .with_protocols(protocols))
    }

    pub(super) fn on_join(
        &mut self,
        cx: &mut Context,
        reply: Result<Reply, Failure>,
        sent: Instant,
        now: Instant,
    ) -> Result<(), Exit> {
        self.state = State::RETRY;
        if let Ok(Reply::Join(response)) = &reply
            && response.error_code == Code::MemberIdRequired.code()
            && self.member_id.is_empty()
        {
            self.member_id = text(&response.member_id);
            return Ok(());
        }
        let joined = cx.check(reply).and_then(|reply| match reply {
            Reply::Join(response) => Ok((self.read_generation(&response)?, response)),
            _ => Err(refusals::malformed("another reply than JoinGroup's")),
        });
        let (generation, response) = match joined {
            Ok(joined) => joined,
            Err(failure) => return self.on_failure(cx, failure, now),
        };

        // A first join may have been parked for longer than a session, with no heartbeats beside
        // it. Nothing is held on the strength of this: the sync must succeed first.
        let is_first = self.generation.is_none();
        cx.heartbeats.renew(if is_first { now } else { sent });
        cx.heartbeats.restart(now);
        if !generation.strategy.is_cooperative {
            cx.holdings.suspend(&mut cx.out);
        }
        self.member_id = text(&response.member_id);
        let strategy = generation.strategy.clone();
        self.generation = Some(generation);
        self.state = State::Assigning(if response.leader == response.member_id {
            Assigning::as_leader(cx, strategy, response)
        } else {
            self.topics.follow(cx);
            Assigning::Follower
        });
        Ok(())
    }

    fn read_generation(&self, response: &JoinGroupResponse) -> Result<Generation, Failure> {
        if response.member_id.is_empty() || response.generation_id < 0 {
            return Err(refusals::malformed("no member id or no generation"));
        }
        let picked = response.protocol_name.as_ref();
        let mut offered = self.strategies.iter();
        let strategy = offered
            .find(|strategy| Some(&strategy.name) == picked)
            .ok_or_else(|| refusals::malformed("an assignor that this member did not offer"))?;
        Ok(Generation {
            id: response.generation_id,
            strategy: strategy.clone(),
        })
    }

    pub(super) fn lead(&mut self, cx: &mut Context, now: Instant) {
        let State::Assigning(assigning) = &mut self.state else {
            return;
        };
        match assigning.advance(cx, &mut self.topics, now) {
            None => {}
            Some(Ok(assignments)) => self.send_sync(cx, assignments, now),
            Some(Err(failure)) => self.fail_round(cx, failure, now),
        }
    }

    fn send_sync(
        &mut self,
        cx: &mut Context,
        assignments: Vec<SyncGroupRequestAssignment>,
        now: Instant,
    ) {
        let Some(generation) = &self.generation else {
            return;
        };
        let request = SyncGroupRequest::default()
            .with_group_id(cx.settings.wire_group_id())
            .with_generation_id(generation.id)
            .with_member_id(self.member_id.clone())
            .with_group_instance_id(cx.settings.wire_instance_id())
            .with_protocol_type(Some(StrBytes::from_static_str(PROTOCOL_TYPE)))
            .with_protocol_name(Some(generation.strategy.name.clone()))
            .with_assignments(assignments);
        let ticket = cx.out.send(Request::Sync(request));
        self.state = State::Syncing { ticket, sent: now };
    }

    pub(super) fn on_sync(
        &mut self,
        cx: &mut Context,
        reply: Result<Reply, Failure>,
        sent: Instant,
        now: Instant,
    ) -> Result<(), Exit> {
        let bytes = cx.check(reply).and_then(|reply| match reply {
            Reply::Sync(response) => Ok(response.assignment),
            _ => Err(refusals::malformed("another reply than SyncGroup's")),
        });
        match bytes.map(Assignment::read) {
            Ok(Ok(assignment)) => {
                self.joins.on_success();
                cx.heartbeats.renew(sent);
                cx.heartbeats.restart(now);
                self.take_up(cx, assignment.partitions, now);
                if assignment.must_rejoin {
                    self.state = State::RETRY;
                }
            }
            Ok(Err(cause)) => self.fail_round(cx, refusals::malformed_assignment(cause), now),
            Err(failure) => {
                self.abandon_sync(cx);
                if failure.code() == Some(Code::RebalanceInProgress) {
                    self.state = State::REJOIN;
                }
                return self.on_failure(cx, failure, now);
            }
        }
        Ok(())
    }

    fn take_up(&mut self, cx: &mut Context, mut assigned: BTreeSet<TopicPartition>, now: Instant) {
        let Some(generation) = self.generation_id() else {
            return;
        };
        self.state = State::Stable { since: now };
        cx.admit(&self.member_id, generation);

        let mut taken_away = cx.holdings.select(|place| !assigned.contains(place));
        if cx.holdings.is_suspended() {
            let cause = refusals::turned_eager(&cx.settings);
            cx.holdings.lose(taken_away, cause, &mut cx.out);
            taken_away = Vec::new();
        }
        self.topics.on_synced(cx, &mut assigned);
        self.last_assignment = Some(LastAssignment {
            partitions: assigned.clone(),
            generation,
        });
        cx.holdings.add(assigned, generation, &mut cx.out);
        if taken_away.is_empty() {
            self.expect_second_round(cx, now);
        } else {
            // Their next owners get them only in the round that this member's rejoin starts.
            cx.holdings.revoke(taken_away, now, &mut cx.out);
            self.state = State::RETRY;
        }
    }

    /// Goes back to joining without knowing what this generation assigned.
    pub(super) fn abandon_sync(&mut self, cx: &mut Context) {
        self.state = State::RETRY;
        if cx.holdings.is_suspended() {
            let cause = refusals::turned_eager(&cx.settings);
            cx.holdings.lose_all(cause, &mut cx.out);
        }
        // The coordinator now takes commits under this generation only.
        if let (Some(generation), Standing::Member(_)) = (self.generation_id(), &cx.standing) {
            cx.admit(&self.member_id, generation);
        }
    }

    /// The round has no assignment that this member could use.
    fn fail_round(&mut self, cx: &mut Context, failure: Failure, now: Instant) {
        self.abandon_sync(cx);
        self.report(cx, failure, now);
    }

    fn on_failure(&mut self, cx: &mut Context, failure: Failure, now: Instant) -> Result<(), Exit> {
        match failure.code() {
            Some(Code::RebalanceInProgress) => Ok(()),
            Some(Code::UnknownMemberId | Code::IllegalGeneration | Code::MemberIdRequired) => {
                Err(self.removed(failure))
            }
            Some(Code::GroupMaxSizeReached) => {
                self.report(cx, failure.clone(), now);
                Err(self.removed(failure))
            }
            _ => {
                cx.triage(&failure, self.joins.failures())?;
                self.joins.on_failure(cx.settings.retry, &mut cx.rng, now);
                Ok(())
            }
        }
    }

    fn report(&mut self, cx: &mut Context, failure: Failure, now: Instant) {
        cx.out.emit(Event::Error(failure));
        self.joins.on_failure(cx.settings.retry, &mut cx.rng, now);
    }
}
