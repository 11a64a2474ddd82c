//! What an admin client is told about a KIP-848 group.

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::list_groups_response::ListedGroup;

use super::{Assignor, ConsumerGroup, PartitionId};
use crate::group::CLIENT_HOST;
use crate::ids::{wire_text, wire_topic};
use crate::state::topics::Topics;

impl ConsumerGroup {
    pub(in crate::group) fn listed(&self) -> ListedGroup {
        let state = if self.is_empty() {
            "Empty"
        } else if self.target_epoch < self.epoch {
            "Assigning"
        } else if self.is_stable() {
            "Stable"
        } else {
            "Reconciling"
        };
        ListedGroup::default()
            .with_protocol_type("consumer".into())
            .with_group_state(state.into())
            .with_group_type("consumer".into())
    }

    pub(crate) fn described(&self, topics: &Topics) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| {
            let names = member.topic_names.iter().map(|name| wire_topic(name));
            Member::default()
                .with_member_id(wire_text(id))
                .with_instance_id(member.instance_id.as_deref().map(wire_text))
                .with_member_epoch(member.epoch)
                .with_client_id(wire_text(&member.client_id))
                .with_client_host(CLIENT_HOST.into())
                .with_subscribed_topic_names(names.collect())
                .with_assignment(assignment(member.assigned.keys(), topics))
                .with_target_assignment(assignment(member.target.iter(), topics))
        });
        let assignor = match self.assignor() {
            Assignor::Range => "range",
            Assignor::Uniform => "uniform",
        };
        DescribedGroup::default()
            .with_group_state(self.listed().group_state)
            .with_group_epoch(self.epoch)
            .with_assignment_epoch(self.target_epoch)
            .with_assignor_name(assignor.into())
            .with_members(members.collect())
    }

    pub(in crate::group) fn subscribes_to(&self, topic: &str) -> bool {
        self.members.values().any(|it| it.subscribes_to(topic))
    }
}

fn assignment<'a>(sorted: impl Iterator<Item = &'a PartitionId>, topics: &Topics) -> Assignment {
    let sorted: Vec<_> = sorted.collect();
    let runs = sorted.chunk_by(|(left, _), (right, _)| left == right);
    let entries = runs.filter_map(|run| {
        let topic = topics.by_id(run[0].0)?;
        let entry = TopicPartitions::default()
            .with_topic_id(topic.id)
            .with_topic_name(wire_topic(&topic.name));
        Some(entry.with_partitions(run.iter().map(|(_, index)| *index).collect()))
    });
    Assignment::default().with_topic_partitions(entries.collect())
}
