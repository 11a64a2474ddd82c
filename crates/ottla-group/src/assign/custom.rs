//! Running the user's assignor, and checking what it returns.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ottla_protocol::{Failure, Kind, TopicName, TopicPartition};

use super::roster::{Plan, Roster, Topic};

/// The user's own assignor. Every member of the group must offer it under the same name.
pub trait CustomAssignor: Send + Sync + 'static {
    /// The name by which the group picks it.
    fn name(&self) -> &str;

    /// Whether members keep their partitions during a rebalance. If so, a partition that
    /// [`CustomAssignor::assign`] moves is withheld until its owner has given it up.
    fn is_cooperative(&self) -> bool;

    /// Gives one list for each of `members`, in their order. Each partition must be in exactly one
    /// list, that of a subscriber. `partitions` has the count of each subscribed topic that exists.
    fn assign(
        &self,
        partitions: &BTreeMap<TopicName, i32>,
        members: &[Subscriber],
    ) -> Vec<Vec<TopicPartition>>;
}

/// A member, as a [`CustomAssignor`] sees it. Static members come first, by instance id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subscriber {
    /// The id that the coordinator gave it.
    pub member_id: String,
    /// Its `group.instance.id`.
    pub instance_id: Option<String>,
    /// Its `client.rack`.
    pub rack: Option<String>,
    /// The topics that it subscribes to and that exist, sorted.
    pub topics: Vec<TopicName>,
    /// What it holds, sorted. No partition is in the lists of two members.
    pub owned: Vec<TopicPartition>,
}

pub(super) fn assign(
    assignor: &dyn CustomAssignor,
    name: &str,
    roster: &Roster,
) -> Result<Plan, Failure> {
    let count = |topic: &Topic| (topic.name.clone(), topic.claims.len() as i32);
    let counts = existing_topics(roster).map(count).collect();
    let members = subscribers(roster);
    catch_unwind(AssertUnwindSafe(|| assignor.assign(&counts, &members)))
        .map_err(|panic| format!("it panicked with {:?}", panic_message(&*panic)))
        .and_then(|shares| check(roster, &shares))
        .map_err(|problem| {
            let message = format!(
                "the assignor {name:?} failed: {problem}; fix it, or change \
                 partition.assignment.strategy"
            );
            Failure::new(Kind::Config, message)
        })
}

fn existing_topics(roster: &Roster) -> impl Iterator<Item = &Topic> {
    let topics = roster.topics.iter();
    topics.filter(|topic| !topic.claims.is_empty())
}

fn subscribers(roster: &Roster) -> Vec<Subscriber> {
    let members = roster.members.iter().map(|member| Subscriber {
        member_id: member.id.to_string(),
        instance_id: member.instance_id.as_ref().map(ToString::to_string),
        rack: member.rack.as_ref().map(ToString::to_string),
        topics: Vec::new(),
        owned: Vec::new(),
    });
    let mut members: Vec<_> = members.collect();
    for topic in existing_topics(roster) {
        for &member in &topic.subscribers {
            members[member].topics.push(topic.name.clone());
        }
        for (claim, index) in topic.claims.iter().zip(0..) {
            if let Some(member) = claim.owner() {
                let place = TopicPartition::new(topic.name.clone(), index);
                members[member].owned.push(place);
            }
        }
    }
    members
}

fn check(roster: &Roster, shares: &[Vec<TopicPartition>]) -> Result<Plan, String> {
    if shares.len() != roster.members.len() {
        let (lists, members) = (shares.len(), roster.members.len());
        return Err(format!("it returned {lists} lists for {members} members"));
    }
    let mut plan = roster.empty_plan();
    for (member, share) in shares.iter().enumerate() {
        for place in share {
            let unknown = || format!("it assigned {place}, which is not one of the partitions");
            let topic = roster
                .find_topic(place.topic.as_str())
                .ok_or_else(unknown)?;
            let index = usize::try_from(place.partition).map_err(|_| unknown())?;
            let owner = plan[topic].get_mut(index).ok_or_else(unknown)?;
            if owner.replace(member).is_some() {
                return Err(format!("it assigned {place} twice"));
            }
            let subscribers = &roster.topics[topic].subscribers;
            if subscribers.binary_search(&member).is_err() {
                let id = &roster.members[member].id;
                return Err(format!("it gave {place} to {id}, which does not subscribe"));
            }
        }
    }
    for (topic, owners) in roster.topics.iter().zip(&plan) {
        if let Some(index) = owners.iter().position(Option::is_none) {
            return Err(format!("it gave {}-{index} to nobody", topic.name));
        }
    }
    Ok(plan)
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    formatted.or(literal).unwrap_or("no message")
}
