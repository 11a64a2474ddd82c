//! Builds groups on the wire, and has a member lead them. The benchmark uses this too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use ottla_group::{
    AssignmentJob, Assignor, Member, Output, Protocol, Reply, Request, Settings, Subscription,
};
use ottla_protocol::messages::consumer_protocol_subscription::TopicPartition as OwnedTopic;
use ottla_protocol::messages::join_group_response::JoinGroupResponseMember;
use ottla_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupResponse, SyncGroupRequest,
};
use ottla_protocol::{
    Backoff, Encodable, Leader, Metadata, StrBytes, TopicMetadata, TopicName, TopicPartition, Uuid,
    by_topic, decode,
};

pub(crate) type Share = BTreeSet<TopicPartition>;

pub(crate) fn text(string: &str) -> StrBytes {
    StrBytes::from_string(string.to_owned())
}

pub(crate) fn settings(assignors: &[Assignor]) -> Settings {
    Settings {
        group_id: "billing".to_owned(),
        instance_id: None,
        rack: None,
        protocol: Protocol::Classic,
        assignors: assignors.to_vec(),
        remote_assignor: None,
        session_timeout: Duration::from_secs(45),
        heartbeat_interval: Duration::from_secs(3),
        max_poll_interval: Duration::from_secs(300),
        retry: Backoff {
            initial: Duration::from_millis(100),
            max: Duration::from_secs(1),
        },
    }
}

pub(crate) fn topics(names: &[&str]) -> Subscription {
    Subscription::Topics(names.iter().map(|name| TopicName::new(name)).collect())
}

pub(crate) fn new_member(settings: Settings, subscription: Subscription) -> Member {
    let rng = fastrand::Rng::with_seed(1);
    Member::new(settings, subscription, rng, Uuid::from_u128(7))
}

/// Topics with their partition counts. Their ids count from 1.
pub(crate) fn metadata(counts: &[(impl AsRef<str>, usize)]) -> Metadata {
    let topics = counts.iter().zip(1..).map(|((name, count), id)| {
        let topic = TopicMetadata {
            id: Uuid::from_u128(id),
            internal: name.as_ref().starts_with("__"),
            leaders: vec![Leader::from_wire(1, 0); *count],
            ..TopicMetadata::default()
        };
        (TopicName::new(name.as_ref()), Arc::new(topic))
    });
    Metadata {
        topics: topics.collect(),
        lists_all_topics: true,
        ..Metadata::default()
    }
}

pub(crate) fn subscription(
    topics: &[impl AsRef<str>],
    owned: &Share,
    generation: i32,
) -> ConsumerProtocolSubscription {
    let entries = owned.iter().map(|place| (&place.topic, place.partition));
    let owned = by_topic(entries).into_iter().map(|(topic, partitions)| {
        OwnedTopic::default()
            .with_topic(topic.to_wire())
            .with_partitions(partitions)
    });
    ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|name| text(name.as_ref())).collect())
        .with_owned_partitions(owned.collect())
        .with_generation_id(generation)
}

pub(crate) fn versioned(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

pub(crate) fn peer(id: &str, subscription: Bytes) -> JoinGroupResponseMember {
    JoinGroupResponseMember::default()
        .with_member_id(text(id))
        .with_metadata(subscription)
}

/// The reply that makes the member "me" a follower.
pub(crate) fn joined(generation: i32, assignor: &str) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_generation_id(generation)
        .with_protocol_name(Some(text(assignor)))
        .with_member_id(text("me"))
        .with_leader(text("other"))
}

/// Each member's partitions, in the order of the members' ids.
pub(crate) fn shares(sync: &SyncGroupRequest) -> Vec<Share> {
    let mut assignments: Vec<_> = sync.assignments.iter().collect();
    assignments.sort_by_key(|entry| &entry.member_id);
    let read = |mut bytes: Bytes| {
        let version = bytes.get_i16();
        let assignment: ConsumerProtocolAssignment = decode(&mut bytes, version).unwrap();
        let mut share = Share::new();
        for topic in assignment.assigned_partitions {
            for index in topic.partitions {
                let place = TopicPartition::new(TopicName::from_wire(&topic.topic), index);
                assert!(share.insert(place), "a partition is listed twice");
            }
        }
        share
    };
    let assignments = assignments.into_iter();
    assignments.map(|a| read(a.assignment.clone())).collect()
}

/// Has a new member assign to `peers`, and gives their shares and the time that the job took.
pub(crate) fn lead(
    assignor: &Assignor,
    metadata: &Metadata,
    peers: Vec<JoinGroupResponseMember>,
) -> (Vec<Share>, Duration) {
    let mut now = Instant::now();
    let mut member = new_member(settings(std::slice::from_ref(assignor)), topics(&["t"]));
    member.on_metadata(Arc::new(metadata.clone()));
    let mut took = Duration::ZERO;
    loop {
        let Some(output) = member.poll(now) else {
            // It waits a while for the metadata of a topic that it does not know.
            now = member.deadline().expect("the leader has stalled");
            continue;
        };
        match output {
            Output::Send(ticket, Request::Join(join)) => {
                let response = joined(1, &join.protocols[0].name)
                    .with_leader(text("me"))
                    .with_members(peers.clone());
                member.on_reply(ticket, Ok(Reply::Join(response)), now);
            }
            Output::Assign(job) => took += run(job, &mut member),
            Output::Send(_, Request::Sync(sync)) => return (shares(&sync), took),
            _ => {}
        }
    }
}

fn run(job: AssignmentJob, member: &mut Member) -> Duration {
    let started = Instant::now();
    let done = job.run();
    let took = started.elapsed();
    member.on_assignment(done);
    took
}
