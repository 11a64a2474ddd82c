//! Conversions for the messages whose shape differs between versions.

use std::mem::take;

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::*;

pub(crate) fn downgrade_api_versions(request: &mut ApiVersionsRequest, version: i16) {
    if version < 5 {
        request.cluster_id = None;
        request.node_id = -1;
    }
}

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
