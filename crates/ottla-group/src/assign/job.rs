//! The leader's work, from the members' bytes to the bytes of their assignments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_protocol::messages::join_group_response::JoinGroupResponseMember;
use ottla_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use ottla_protocol::{Failure, Metadata, TopicName, by_topic};

use super::roster::{Claim, Plan, Roster};
use super::{Assignor, Strategy, custom, simple, sticky};
use crate::{Ticket, wire};

/// An assignment to compute. It can take long, and may run the user's code.
#[derive(Debug)]
pub struct AssignmentJob {
    pub(crate) ticket: Ticket,
    pub(crate) round: Arc<Round>,
    pub(crate) metadata: Arc<Metadata>,
    /// Whether to ask for the metadata of unseen topics, rather than go on without them.
    pub(crate) may_wait: bool,
}

/// The result of an [`AssignmentJob`], for [`Member::on_assignment`](crate::Member::on_assignment).
#[derive(Debug)]
pub struct AssignmentDone {
    pub(crate) ticket: Ticket,
    pub(crate) outcome: Outcome,
}

/// What a join told the leader.
#[derive(Debug)]
pub(crate) struct Round {
    pub(crate) strategy: Strategy,
    pub(crate) members: Vec<JoinGroupResponseMember>,
    /// A static leader that has restarted only learns what to watch (KIP-814).
    pub(crate) skip_assignment: bool,
}

/// `counts` has the partition count of every topic that any member subscribes to.
#[derive(Debug)]
pub(crate) enum Outcome {
    Assigned {
        counts: BTreeMap<TopicName, usize>,
        assignments: Vec<SyncGroupRequestAssignment>,
        complaint: Option<Failure>,
    },
    NeedsMetadata {
        counts: BTreeMap<TopicName, usize>,
        unseen: Vec<TopicName>,
    },
    Failed(Failure),
}

impl AssignmentJob {
    /// Whether [`AssignmentJob::run`] may call the user's code.
    pub fn is_custom(&self) -> bool {
        matches!(self.round.strategy.assignor, Assignor::Custom(_))
    }

    /// Computes the assignment. A custom assignor's panic is caught, and reported by the member.
    pub fn run(self) -> AssignmentDone {
        AssignmentDone {
            ticket: self.ticket,
            outcome: self.outcome().unwrap_or_else(Outcome::Failed),
        }
    }

    fn outcome(&self) -> Result<Outcome, Failure> {
        let strategy = &self.round.strategy;
        let roster = Roster::read(&self.round.members, strategy.user_data, &self.metadata);
        let counts = roster.counts();

        let is_unseen = |topic: &&TopicName| !self.metadata.topics.contains_key(topic);
        let unseen: Vec<_> = counts.keys().filter(is_unseen).cloned().collect();
        if self.may_wait && !unseen.is_empty() {
            return Ok(Outcome::NeedsMetadata { counts, unseen });
        }
        let assignments = if self.round.skip_assignment {
            Vec::new()
        } else {
            let mut plan = plan(strategy, &roster)?;
            let awaited = match strategy.is_cooperative {
                true => withhold_moves(&roster, &mut plan),
                false => BTreeSet::new(),
            };
            encode(&roster, &plan, &awaited)?
        };
        Ok(Outcome::Assigned {
            counts,
            assignments,
            complaint: roster.complaint,
        })
    }
}

fn plan(strategy: &Strategy, roster: &Roster) -> Result<Plan, Failure> {
    Ok(match &strategy.assignor {
        Assignor::Range => simple::range(roster),
        Assignor::RoundRobin => simple::round_robin(roster),
        Assignor::Sticky | Assignor::CooperativeSticky => sticky::assign(roster),
        Assignor::Custom(assignor) => custom::assign(&**assignor, &strategy.name, roster)?,
    })
}

/// A partition that another member still holds goes to nobody. Its holder then gives it up and
/// rejoins, and the next round hands it on (KIP-429). Gives those holders.
fn withhold_moves(roster: &Roster, plan: &mut Plan) -> BTreeSet<usize> {
    let mut holders = BTreeSet::new();
    for (topic, owners) in roster.topics.iter().zip(plan) {
        for (claim, owner) in topic.claims.iter().zip(owners) {
            if *claim != Claim::Free && claim.owner() != *owner {
                *owner = None;
                holders.extend(claim.owner());
            }
        }
    }
    holders
}

fn encode(
    roster: &Roster,
    plan: &Plan,
    awaited: &BTreeSet<usize>,
) -> Result<Vec<SyncGroupRequestAssignment>, Failure> {
    let mut shares = vec![Vec::new(); roster.members.len()];
    for (topic, owners) in roster.topics.iter().zip(plan) {
        for (owner, index) in owners.iter().zip(0..) {
            if let Some(member) = owner {
                shares[*member].push((&topic.name, index));
            }
        }
    }
    let members = roster.members.iter().zip(shares).enumerate();
    let assignments = members.map(|(index, (member, share))| {
        let must_rejoin = member.instance_id.is_some() && awaited.contains(&index);
        Ok(SyncGroupRequestAssignment::default()
            .with_member_id(member.id.clone())
            .with_assignment(wire::write_assignment(by_topic(share), must_rejoin)?))
    });
    assignments.collect()
}
