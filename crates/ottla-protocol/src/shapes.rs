//! Conversions for the messages whose shape differs between versions.

use std::mem::take;

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::*;

/// `last_fetched_epoch` stays unset, so only sessions need care: a broker without them grants none,
/// and is then never sent forgotten topics.
pub(crate) fn downgrade_fetch(request: &mut FetchRequest, version: i16) {
    if version < 7 {
        request.forgotten_topics_data.clear();
    }
}

pub(crate) fn downgrade_find_coordinator(request: &mut FindCoordinatorRequest, version: i16) {
    if version < 4 {
        request.key = take(&mut request.coordinator_keys)
            .pop()
            .unwrap_or_default();
    }
}

pub(crate) fn upgrade_find_coordinator(response: &mut FindCoordinatorResponse, version: i16) {
    if version < 4 {
        let coordinator = Coordinator::default()
            .with_node_id(response.node_id)
            .with_host(take(&mut response.host))
            .with_port(response.port)
            .with_error_code(response.error_code)
            .with_error_message(response.error_message.take());
        response.coordinators = vec![coordinator];
    }
}

/// Callers give each topic's name, and its id if they know it. A broker takes only one of them.
pub(crate) fn downgrade_delete_topics(request: &mut DeleteTopicsRequest, version: i16) {
    if version < 6 {
        let topics = take(&mut request.topics).into_iter();
        request.topic_names = topics.filter_map(|topic| topic.name).collect();
    }
    for topic in &mut request.topics {
        topic.name.take_if(|_| !topic.topic_id.is_nil());
    }
}

pub(crate) fn downgrade_leave_group(request: &mut LeaveGroupRequest, version: i16) {
    if version < 3 {
        request.member_id = request.members.pop().unwrap_or_default().member_id;
    }
}

pub(crate) fn downgrade_offset_fetch(request: &mut OffsetFetchRequest, version: i16) {
    if version < 8 {
        let group = request.groups.pop().unwrap_or_default();
        let topics = group.topics.map(|topics| {
            let older = topics.into_iter().map(|topic| {
                OffsetFetchRequestTopic::default()
                    .with_name(topic.name)
                    .with_partition_indexes(topic.partition_indexes)
            });
            older.collect()
        });
        request.group_id = group.group_id;
        request.topics = topics;
    }
    // A broker that cannot wait for stable offsets cannot fence a transaction by its group either
    // (KIP-447), and that is refused where the offsets are committed.
    request.require_stable &= version >= 7;
}

pub(crate) fn upgrade_offset_fetch(response: &mut OffsetFetchResponse, version: i16) {
    if version >= 8 {
        return;
    }
    let newer = |partition: OffsetFetchResponsePartition| {
        OffsetFetchResponsePartitions::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    };
    let topics = take(&mut response.topics).into_iter().map(|topic| {
        OffsetFetchResponseTopics::default()
            .with_name(topic.name)
            .with_partitions(topic.partitions.into_iter().map(newer).collect())
    });
    let group = OffsetFetchResponseGroup::default()
        .with_topics(topics.collect())
        .with_error_code(response.error_code);
    response.groups = vec![group];
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use kafka_protocol::messages::fetch_request::ForgottenTopic;
    use kafka_protocol::messages::leave_group_request::MemberIdentity;
    use kafka_protocol::protocol::{Decodable, Encodable};

    use super::*;
    use crate::{Api, offset_fetch};

    fn through_the_wire<M: Encodable + Decodable>(message: &M, version: i16) -> M {
        let mut bytes = Vec::new();
        message.encode(&mut bytes, version).unwrap();
        M::decode(&mut Bytes::from(bytes), version).unwrap()
    }

    /// The request as a broker reads it, in each version that is spoken.
    fn as_read<R: Api + Decodable>(request: R) -> impl Iterator<Item = (i16, R)> {
        R::SPOKEN.map(move |version| {
            let mut request = request.clone();
            request.downgrade(version);
            (version, through_the_wire(&request, version))
        })
    }

    #[test]
    fn the_expected_broker_is_named_where_the_version_allows() {
        let request = ApiVersionsRequest::default().with_cluster_id(Some("c".into()));
        for (version, read) in as_read(request.with_node_id(2)) {
            assert_eq!(read.node_id == 2, version >= 5);
        }
    }

    #[test]
    fn a_fetch_forgets_topics_in_every_version_that_has_sessions() {
        let forgotten = vec![ForgottenTopic::default()];
        let request = FetchRequest::default().with_forgotten_topics_data(forgotten);
        for (version, read) in as_read(request) {
            assert_eq!(read.forgotten_topics_data.is_empty(), version < 7);
        }
    }

    #[test]
    fn every_version_names_the_member_that_leaves() {
        let member = MemberIdentity::default().with_member_id("m".into());
        for (version, read) in as_read(LeaveGroupRequest::default().with_members(vec![member])) {
            let member = read.members.first();
            let id = member.map_or(&read.member_id, |member| &member.member_id);
            assert_eq!(id.as_str(), "m", "version {version}");
        }
    }

    #[test]
    fn every_version_names_the_group_whose_offsets_are_read() {
        for (version, read) in as_read(offset_fetch("g", &[])) {
            let group = read.groups.first();
            let id = group.map_or(&read.group_id, |group| &group.group_id);
            assert_eq!(id.as_str(), "g", "version {version}");
        }
    }

    #[test]
    fn every_version_asks_for_a_coordinator_and_gives_it() {
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec!["g".into()]);
        for (version, read) in as_read(request) {
            let key = read.coordinator_keys.first().unwrap_or(&read.key);
            assert_eq!(key.as_str(), "g", "version {version}");

            let found = Coordinator::default().with_port(9092);
            let mut reply = match read.coordinator_keys.is_empty() {
                true => FindCoordinatorResponse::default().with_port(found.port),
                false => FindCoordinatorResponse::default().with_coordinators(vec![found]),
            };
            FindCoordinatorRequest::upgrade(&mut reply, version);
            assert_eq!(reply.coordinators[0].port, 9092, "version {version}");
        }
    }
}
