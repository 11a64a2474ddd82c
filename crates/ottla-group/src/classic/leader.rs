//! Between a join and its sync: getting the metadata, and having the assignment computed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::messages::JoinGroupResponse;
use ottla_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use ottla_protocol::{Failure, TopicName, after};

use super::topics::Topics;
use crate::assign::{Outcome, Round, Strategy};
use crate::context::Context;
use crate::{AssignmentDone, AssignmentJob, Event, Output, Ticket};

/// The whole group waits meanwhile. Topics that turn up later get a rebalance of their own.
const METADATA_WAIT: Duration = Duration::from_secs(5);

type Assignments = Vec<SyncGroupRequestAssignment>;

#[derive(Debug)]
pub(super) enum Assigning {
    /// A follower has nothing to do before its sync.
    Follower,
    Running {
        round: Arc<Round>,
        ticket: Ticket,
        outcome: Option<Outcome>,
    },
    AwaitingMetadata {
        round: Arc<Round>,
        unseen: Vec<TopicName>,
        until: Instant,
    },
}

impl Assigning {
    pub(super) fn as_leader(cx: &mut Context, strategy: Strategy, join: JoinGroupResponse) -> Self {
        let round = Round {
            strategy,
            members: join.members,
            skip_assignment: join.skip_assignment,
        };
        // A list of all topics never mentions one that does not exist.
        let may_wait = !cx.catalog.lists_all();
        Self::run(cx, Arc::new(round), may_wait)
    }

    fn run(cx: &mut Context, round: Arc<Round>, may_wait: bool) -> Self {
        let ticket = cx.out.ticket();
        cx.out.push(Output::Assign(AssignmentJob {
            ticket,
            round: Arc::clone(&round),
            metadata: Arc::clone(cx.catalog.metadata()),
            may_wait,
        }));
        Self::Running {
            round,
            ticket,
            outcome: None,
        }
    }

    pub(super) fn on_done(&mut self, done: AssignmentDone) {
        if let Self::Running {
            ticket, outcome, ..
        } = self
            && *ticket == done.ticket
        {
            *outcome = Some(done.outcome);
        }
    }

    /// Gives what the sync must carry, once that is known.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        topics: &mut Topics,
        now: Instant,
    ) -> Option<Result<Assignments, Failure>> {
        if let Self::Running { round, outcome, .. } = self {
            match outcome.take()? {
                Outcome::Failed(failure) => return Some(Err(failure)),
                Outcome::Assigned {
                    counts,
                    assignments,
                    complaint,
                } => {
                    topics.lead(cx, counts);
                    if let Some(complaint) = complaint {
                        cx.out.emit(Event::Error(complaint));
                    }
                    return Some(Ok(assignments));
                }
                Outcome::NeedsMetadata { counts, unseen } => {
                    topics.lead(cx, counts);
                    *self = Self::AwaitingMetadata {
                        round: Arc::clone(round),
                        unseen,
                        until: after(now, METADATA_WAIT),
                    };
                }
            }
        }
        let Self::AwaitingMetadata {
            round,
            unseen,
            until,
        } = self
        else {
            return Some(Ok(Vec::new()));
        };
        let known = &cx.catalog.metadata().topics;
        unseen.retain(|topic| !known.contains_key(topic));
        if unseen.is_empty() || cx.catalog.lists_all() || *until <= now {
            *self = Self::run(cx, Arc::clone(round), false);
        }
        None
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self {
            Self::AwaitingMetadata { until, .. } => Some(*until),
            _ => None,
        }
    }
}
