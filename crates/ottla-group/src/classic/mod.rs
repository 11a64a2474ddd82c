//! The classic protocol: JoinGroup, an assignment by the leader, SyncGroup, and heartbeats.
//!
//! Heartbeats go on while a join or a sync is parked. The coordinator answers them with
//! REBALANCE_IN_PROGRESS for as long as it knows the member, which is how a long rebalance is told
//! from a dead coordinator, and how a member that is cut off during one still loses its partitions.

mod leader;
mod rebalance;
mod topics;

use std::mem::take;
use std::time::{Duration, Instant};

use ottla_protocol::messages::HeartbeatRequest;
use ottla_protocol::{Code, Failure, StrBytes, after};

use self::leader::Assigning;
use self::topics::Topics;
use crate::assign::Strategy;
use crate::context::{Context, Exit, Machine};
use crate::leaving::Leaving;
use crate::pacer::Pacer;
use crate::wire::LastAssignment;
use crate::{AssignmentDone, Reply, Request, Settings, Ticket, refusals};

/// A cooperative rebalance that moves partitions has a second round, of which most members learn
/// only by a heartbeat. So heartbeats start this far apart, and double up to their interval.
const FIRST_HEARTBEAT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Classic {
    strategies: Vec<Strategy>,
    state: State,
    /// Empty until the coordinator has given one. It outlives a generation: under a new id, the
    /// group would wait for the old one's session to end.
    member_id: StrBytes,
    generation: Option<Generation>,
    topics: Topics,
    last_assignment: Option<LastAssignment>,
    joins: Pacer,
}

/// What the last successful join settled.
#[derive(Debug)]
struct Generation {
    id: i32,
    strategy: Strategy,
}

#[derive(Debug)]
enum State {
    /// Revoking, committing or backing off before a join.
    Preparing {
        commit_first: bool,
    },
    Joining {
        ticket: Ticket,
        sent: Instant,
    },
    Assigning(Assigning),
    Syncing {
        ticket: Ticket,
        sent: Instant,
    },
    Stable {
        since: Instant,
    },
}

impl State {
    const REJOIN: Self = Self::Preparing { commit_first: true };
    /// The commit was made before the attempt that failed, or could not succeed now.
    const RETRY: Self = Self::Preparing {
        commit_first: false,
    };
}

impl Classic {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            strategies: settings.assignors.iter().map(Strategy::new).collect(),
            state: State::RETRY,
            member_id: StrBytes::default(),
            generation: None,
            topics: Topics::default(),
            last_assignment: None,
            joins: Pacer::default(),
        }
    }

    fn generation_id(&self) -> Option<i32> {
        self.generation.as_ref().map(|generation| generation.id)
    }

    fn is_cooperative(&self) -> bool {
        let generation = self.generation.as_ref();
        generation.is_some_and(|generation| generation.strategy.is_cooperative)
    }

    fn send_heartbeat(&self, cx: &mut Context, now: Instant) {
        let Some(generation) = self.generation_id() else {
            return;
        };
        let request = HeartbeatRequest::default()
            .with_group_id(cx.settings.wire_group_id())
            .with_generation_id(generation)
            .with_member_id(self.member_id.clone())
            .with_group_instance_id(cx.settings.wire_instance_id());
        let ticket = cx.out.send(Request::Heartbeat(request));
        cx.heartbeats.on_sent(ticket, now);
    }

    fn on_heartbeat(
        &mut self,
        cx: &mut Context,
        reply: Result<Reply, Failure>,
        sent: Instant,
        now: Instant,
    ) -> Result<(), Exit> {
        let Err(failure) = cx.check(reply) else {
            cx.heartbeats.renew(sent);
            self.expect_second_round(cx, now);
            return Ok(());
        };
        match failure.code() {
            Some(Code::RebalanceInProgress) => {
                cx.heartbeats.renew(sent);
                self.rejoin_if_stable();
                Ok(())
            }
            Some(Code::IllegalGeneration) if self.may_be_overtaken(cx) => Ok(()),
            Some(Code::IllegalGeneration | Code::UnknownMemberId) => Err(self.removed(failure)),
            _ => cx.retry_heartbeat(failure, now),
        }
    }

    fn expect_second_round(&self, cx: &mut Context, now: Instant) {
        if let State::Stable { since } = self.state
            && self.is_cooperative()
        {
            let wait = now.saturating_duration_since(since).max(FIRST_HEARTBEAT);
            cx.heartbeats.send_by(after(now, wait));
        }
    }

    /// Whether the member's own join may have started a generation that it has not heard of yet.
    fn may_be_overtaken(&self, cx: &Context) -> bool {
        match self.state {
            State::Joining { .. } => true,
            State::Preparing { .. } => !cx.holdings.is_revoking(),
            _ => false,
        }
    }

    fn rejoin_if_stable(&mut self) {
        if let State::Stable { .. } = self.state {
            self.state = State::REJOIN;
        }
    }

    fn removed(&mut self, cause: Failure) -> Exit {
        if cause.code() != Some(Code::IllegalGeneration) {
            self.member_id = StrBytes::default();
        }
        Exit::Removed(cause)
    }
}

impl Machine for Classic {
    fn advance(&mut self, cx: &mut Context, now: Instant) -> Result<(), Exit> {
        if self.topics.call_for_rejoin() {
            self.rejoin_if_stable();
        }
        match self.state {
            State::Preparing { commit_first } => self.prepare(cx, commit_first, now)?,
            State::Assigning(_) => self.lead(cx, now),
            _ => {}
        }
        if cx.heartbeats.is_due(now) {
            self.send_heartbeat(cx, now);
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Preparing { .. } => self.joins.not_before(),
            State::Assigning(assigning) => assigning.deadline(),
            _ => None,
        }
    }

    fn on_reply(
        &mut self,
        cx: &mut Context,
        replied: Ticket,
        reply: Result<Reply, Failure>,
        now: Instant,
    ) -> Result<(), Exit> {
        if let Some(sent) = cx.heartbeats.settle(replied) {
            return self.on_heartbeat(cx, reply, sent, now);
        }
        match self.state {
            State::Joining { ticket, sent } if ticket == replied => {
                self.on_join(cx, reply, sent, now)
            }
            State::Syncing { ticket, sent } if ticket == replied => {
                self.on_sync(cx, reply, sent, now)
            }
            _ => Ok(()),
        }
    }

    fn is_rejoining(&self) -> bool {
        !matches!(self.state, State::Stable { .. })
    }

    fn on_subscription(&mut self, cx: &mut Context) {
        self.topics.on_subscription(cx);
    }

    fn on_metadata(&mut self, cx: &mut Context) {
        self.topics.on_metadata(cx);
    }

    fn on_assignment(&mut self, done: AssignmentDone) {
        if let State::Assigning(assigning) = &mut self.state {
            assigning.on_done(done);
        }
    }

    fn on_commit_refused(&mut self, cx: &mut Context, code: Code) -> Result<(), Exit> {
        // Until a sync ends, commits carry the generation before it.
        let is_syncing = matches!(self.state, State::Assigning(_) | State::Syncing { .. });
        match code {
            Code::IllegalGeneration if is_syncing || self.may_be_overtaken(cx) => {}
            Code::IllegalGeneration | Code::UnknownMemberId => {
                return Err(self.removed(refusals::refused(code, None, &cx.settings)));
            }
            Code::RebalanceInProgress => self.rejoin_if_stable(),
            _ => {}
        }
        Ok(())
    }

    fn on_silence(&mut self, cx: &mut Context) {
        match self.state {
            State::Joining { .. } => self.state = State::RETRY,
            State::Syncing { .. } => self.abandon_sync(cx),
            _ => {}
        }
    }

    fn start_over(&mut self, cx: &mut Context) {
        self.state = State::RETRY;
        self.generation = None;
        self.topics.follow(cx);
    }

    fn depart(&mut self, cx: &Context) -> Option<Leaving> {
        // A static member's partitions wait for its return until its session ends (KIP-345).
        if cx.settings.instance_id.is_some() {
            return None;
        }
        let admission = match self.state {
            State::Joining { ticket, .. } if self.member_id.is_empty() => Some(ticket),
            _ => None,
        };
        Some(Leaving::new(take(&mut self.member_id), admission))
    }
}
