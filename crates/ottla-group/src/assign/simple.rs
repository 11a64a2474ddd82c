//! The assignors that ignore who had what. Both give the same result as Java's without racks.

use std::iter::repeat_n;

use super::roster::{Plan, Roster, Topic};

/// The first subscribers of a topic get one more partition than the rest.
pub(super) fn range(roster: &Roster) -> Plan {
    let cut = |topic: &Topic| {
        let share = topic.claims.len() / topic.subscribers.len();
        let spare = topic.claims.len() % topic.subscribers.len();
        let mut owners = Vec::with_capacity(topic.claims.len());
        for (rank, &member) in topic.subscribers.iter().enumerate() {
            owners.extend(repeat_n(Some(member), share + usize::from(rank < spare)));
        }
        owners
    };
    roster.topics.iter().map(cut).collect()
}

/// The turn carries over from topic to topic, and passes by members that do not subscribe.
pub(super) fn round_robin(roster: &Roster) -> Plan {
    let mut plan = roster.empty_plan();
    let mut turn = 0;
    for (topic, owners) in roster.topics.iter().zip(&mut plan) {
        let first = topic.subscribers.partition_point(|member| *member < turn);
        let takers = topic.subscribers.iter().cycle().skip(first);
        for (owner, &member) in owners.iter_mut().zip(takers) {
            *owner = Some(member);
            turn = member + 1;
        }
    }
    plan
}
