//! Drives a member at random, and checks its outputs. The fuzzer uses this too.

use std::assert_matches;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_group::*;
use ottla_protocol::Code;
use ottla_protocol::messages::{LeaveGroupResponse, SyncGroupResponse};

use crate::rig::*;
use crate::stage::*;

const REFUSALS: [Code; 9] = [
    Code::NotCoordinator,
    Code::IllegalGeneration,
    Code::UnknownMemberId,
    Code::RebalanceInProgress,
    Code::RebalanceInProgress,
    Code::MemberIdRequired,
    Code::GroupMaxSizeReached,
    Code::FencedMemberEpoch,
    Code::StaleMemberEpoch,
];

/// A driver that does things at random, and keeps its own books from the events.
pub(crate) struct Walk {
    rng: Rng,
    member: Member,
    now: Instant,
    requests: Vec<(Ticket, Request)>,
    jobs: Vec<AssignmentJob>,
    held: Share,
    revoking: Option<Share>,
    is_suspended: bool,
    pub(crate) revocations: usize,
}

impl Walk {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            rng: Rng::with_seed(0),
            member: new_member(settings, topics(&["t"])),
            now: Instant::now(),
            requests: Vec::new(),
            jobs: Vec::new(),
            held: Share::new(),
            revoking: None,
            is_suspended: false,
            revocations: 0,
        }
    }

    pub(crate) fn step(&mut self, rng: Rng) {
        self.rng = rng;
        self.act();
        self.drain();
    }

    fn act(&mut self) {
        match self.rng.u32(..100) {
            0..50 if !self.requests.is_empty() => {
                let (ticket, request) = self.requests.remove(self.rng.usize(..self.requests.len()));
                let reply = if self.rng.u32(..15) == 0 {
                    broken_socket()
                } else {
                    Ok(self.reply_to(&request))
                };
                self.member.on_reply(ticket, reply, self.now);
            }
            50..60 => {
                if let Some(revoked) = self.revoking.take() {
                    self.held = &self.held - &revoked;
                    self.member.on_released();
                }
            }
            60..68 => {
                if let Some(job) = self.jobs.pop() {
                    self.member.on_assignment(job.run());
                }
            }
            68..76 => {
                let mut counts = [("t", self.rng.usize(3..=4)), ("u", 1)];
                counts.rotate_left(usize::from(self.rng.u32(..10) == 0));
                self.member.on_metadata(Arc::new(metadata(&counts)));
            }
            76..79 => {
                let pattern = Subscription::Pattern(Pattern::new("t|u").unwrap());
                let choices = [topics(&[]), topics(&["t"]), topics(&["t", "u"]), pattern];
                self.member.subscribe(self.rng.choice(choices).unwrap());
            }
            79..81 => {
                let code = self.rng.choice(REFUSALS).unwrap();
                self.member.on_commit_refused(code, self.rng.i32(1..3));
            }
            81..84 => self
                .member
                .set_away_since(self.rng.bool().then_some(self.now)),
            84 => self.now += Duration::from_secs(self.rng.u64(..400)),
            _ => self.now += Duration::from_millis(self.rng.u64(..3000)),
        }
    }

    fn reply_to(&mut self, request: &Request) -> Reply {
        let refusal = self.rng.choice(REFUSALS).filter(|_| self.rng.u32(..6) == 0);
        let code = refusal.map_or(0, |code| code.code());
        let generation = self.rng.i32(1..3);
        let partitions: Vec<_> = (0..4).filter(|_| self.rng.bool()).collect();
        match request {
            Request::Join(join) => {
                let pick = &join.protocols[self.rng.usize(..2)];
                let response = joined(generation, &pick.name)
                    .with_leader(text(self.rng.choice(["me", "other"]).unwrap()))
                    .with_members(vec![peer("me", pick.metadata.clone())]);
                Reply::Join(response.with_error_code(code))
            }
            Request::Sync(_) => {
                let response = SyncGroupResponse::default().with_error_code(code);
                Reply::Sync(response.with_assignment(assignment("t", &partitions)))
            }
            Request::Heartbeat(_) => heartbeat_reply(refusal),
            Request::Leave(_) => Reply::Leave(LeaveGroupResponse::default().with_error_code(code)),
            Request::ConsumerHeartbeat(_) => {
                let response = target(generation, &[(self.rng.u128(1..3), &partitions)]);
                Reply::ConsumerHeartbeat(response.with_error_code(code))
            }
        }
    }

    fn drain(&mut self) {
        while let Some(output) = self.member.poll(self.now) {
            match output {
                Output::Send(ticket, request) => {
                    self.check_request(&request);
                    self.requests.push((ticket, request));
                }
                Output::Assign(job) => self.jobs.push(job),
                Output::Event(event) => self.check_event(event),
                _ => {}
            }
        }
        let deadline = self.member.deadline();
        assert!(deadline.is_none_or(|time| time > self.now), "busy loop");
        if let Standing::Outside(_) = self.member.standing() {
            assert!(self.held.is_empty() && !self.is_suspended);
        }
    }

    /// The coordinator is never told of fewer partitions than the consumer holds.
    fn check_request(&self, request: &Request) {
        let claimed: usize = match request {
            Request::Join(join) => {
                let owned = offered(join).owned_partitions;
                owned.iter().map(|topic| topic.partitions.len()).sum()
            }
            Request::ConsumerHeartbeat(beat) if beat.request.member_epoch < 0 => 0,
            Request::ConsumerHeartbeat(beat) => match &beat.request.topic_partitions {
                Some(owned) => owned.iter().map(|topic| topic.partitions.len()).sum(),
                None => return,
            },
            Request::Leave(_) => 0,
            Request::Sync(_) | Request::Heartbeat(_) => return,
        };
        assert_eq!(claimed, self.held.len());
    }

    fn check_event(&mut self, event: Event) {
        let is_in_order = match event.clone() {
            Event::Assigned { partitions, .. } => {
                let are_new = partitions.into_iter().all(|place| self.held.insert(place));
                are_new && self.revoking.is_none() && !self.is_suspended
            }
            Event::Revoke { partitions } => {
                self.revocations += 1;
                let revoked = Share::from_iter(partitions);
                revoked.is_subset(&self.held) && self.revoking.replace(revoked).is_none()
            }
            Event::Lost { partitions, .. } => {
                let were_held = partitions.iter().all(|place| self.held.remove(place));
                were_held
                    && self
                        .revoking
                        .take()
                        .is_none_or(|r| r.is_disjoint(&self.held))
            }
            Event::Suspend => !std::mem::replace(&mut self.is_suspended, true),
            Event::Resume => std::mem::take(&mut self.is_suspended),
            Event::Error(_) => true,
            Event::Fatal(_) | Event::Closed => false,
        };
        assert!(is_in_order, "{event:?}");
    }

    /// Closes the member with a coordinator that answers nothing.
    pub(crate) fn close(mut self) {
        self.member.close();
        let mut events = Vec::new();
        loop {
            while let Some(output) = self.member.poll(self.now) {
                if let Output::Event(event) = output {
                    events.push(event);
                }
            }
            match self.member.deadline() {
                Some(deadline) => self.now = deadline,
                None => return assert_matches!(events[..], [Event::Closed]),
            }
        }
    }
}
