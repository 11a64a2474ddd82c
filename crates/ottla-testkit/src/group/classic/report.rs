//! What an admin client is told about a classic group.

use bytes::Buf;
use kafka_protocol::messages::ConsumerProtocolSubscription;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::protocol::Decodable;

use super::{ClassicGroup, Phase};
use crate::group::CLIENT_HOST;
use crate::ids::wire_text;

impl ClassicGroup {
    pub(in crate::group) fn listed(&self) -> ListedGroup {
        let state = match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        };
        ListedGroup::default()
            .with_protocol_type(self.protocol_type.clone())
            .with_group_state(state.into())
            .with_group_type("classic".into())
    }

    /// The protocol, subscriptions and assignments are shown only while the group is stable.
    pub(crate) fn described(&self) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| {
            let described = DescribedGroupMember::default()
                .with_member_id(wire_text(id))
                .with_group_instance_id(member.instance_id.as_deref().map(wire_text))
                .with_client_id(wire_text(&member.client_id))
                .with_client_host(CLIENT_HOST.into());
            match member.metadata(&self.protocol).filter(|_| self.is_stable()) {
                Some(subscription) => described
                    .with_member_metadata(subscription.clone())
                    .with_member_assignment(member.assignment.clone()),
                None => described,
            }
        });
        let protocol = self.is_stable().then(|| self.protocol.clone());
        DescribedGroup::default()
            .with_group_state(self.listed().group_state)
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_data(protocol.unwrap_or_default())
            .with_members(members.collect())
    }

    /// A subscription that cannot be read may be to anything.
    pub(in crate::group) fn subscribes_to(&self, topic: &str) -> bool {
        let mut offers = self.members.values().flat_map(|member| &member.protocols);
        offers.any(|(_, subscription)| {
            let mut bytes = subscription.clone();
            let _version = bytes.try_get_i16();
            let read = ConsumerProtocolSubscription::decode(&mut bytes, 0).ok();
            read.is_none_or(|read| read.topics.iter().any(|name| name.as_str() == topic))
        })
    }
}
