use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::{Encodable, StrBytes};
use ottla_testkit::{Cluster, ErrorCode};
use tokio::time::{Instant, sleep};

use crate::client::{Client, connect, one_partition, settle};
use crate::requests::{GROUP, OK, TOPIC, group_id, text, topic_name};

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(30);

pub(crate) fn join(protocols: &[&str]) -> JoinGroupRequest {
    let offers = protocols
        .iter()
        .map(|name| JoinGroupRequestProtocol::default().with_name(text(name)));
    JoinGroupRequest::default()
        .with_group_id(group_id())
        .with_session_timeout_ms(SESSION.as_millis() as i32)
        .with_rebalance_timeout_ms(REBALANCE.as_millis() as i32)
        .with_protocol_type(text("consumer"))
        .with_protocols(offers.collect())
}

fn assignment(partition: i32) -> Bytes {
    let topic = TopicPartition::default()
        .with_topic(topic_name())
        .with_partitions(vec![partition]);
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    ConsumerProtocolAssignment::default()
        .with_assigned_partitions(vec![topic])
        .encode(&mut bytes, 0)
        .unwrap();
    bytes.into()
}

/// Gives each member that the leader was told of one partition.
fn sync(joined: &JoinGroupResponse) -> SyncGroupRequest {
    let assignments = (0..).zip(&joined.members).map(|(partition, member)| {
        SyncGroupRequestAssignment::default()
            .with_member_id(member.member_id.clone())
            .with_assignment(assignment(partition))
    });
    SyncGroupRequest::default()
        .with_group_id(group_id())
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
        .with_assignments(assignments.collect())
}

async fn heartbeat(client: &mut Client, joined: &JoinGroupResponse) -> ErrorCode {
    let request = HeartbeatRequest::default()
        .with_group_id(group_id())
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id);
    ErrorCode(client.call(4, &request).await.error_code)
}

/// Gets a member id, and sends the join that carries it.
async fn start_join(client: &mut Client, request: JoinGroupRequest) -> StrBytes {
    let invited = client.call(9, &request).await;
    assert_eq!(invited.error_code, ErrorCode::MEMBER_ID_REQUIRED.0);
    client
        .send(9, &request.with_member_id(invited.member_id.clone()))
        .await;
    settle().await;
    invited.member_id
}

async fn join_alone(client: &mut Client) -> JoinGroupResponse {
    start_join(client, join(&["range"])).await;
    let joined = client.receive(9).await;
    assert_eq!(
        client.call(5, &sync(&joined)).await.assignment,
        assignment(0)
    );
    joined
}

#[tokio::test(start_paused = true)]
async fn a_second_member_makes_the_first_rejoin() {
    let (cluster, mut first) = one_partition().await;
    let alone = join_alone(&mut first).await;
    let id = alone.member_id.clone();
    let mut second = connect(&cluster, 1).await;
    start_join(&mut second, join(&["sticky", "range"])).await;
    assert_eq!(
        heartbeat(&mut first, &alone).await,
        ErrorCode::REBALANCE_IN_PROGRESS
    );
    assert_eq!(first.commit(&id, 1, 5).await, OK);

    let leading = first
        .call(9, &join(&["range"]).with_member_id(id.clone()))
        .await;
    let following: JoinGroupResponse = second.receive(9).await;
    assert_eq!((leading.members.len(), following.members.len()), (2, 0));
    assert_eq!(following.protocol_name, Some(text("range")));
    assert_eq!(first.commit(&id, 1, 6).await, ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(
        first.commit(&id, 2, 6).await,
        ErrorCode::REBALANCE_IN_PROGRESS
    );

    second.send(5, &sync(&following)).await;
    settle().await;
    let to_leader = first.call(5, &sync(&leading)).await;
    assert_ne!(
        second.receive::<SyncGroupResponse>(5).await.assignment,
        to_leader.assignment
    );
    let members = cluster.wait_for_members(GROUP, 2).await;
    assert_eq!(members[1].assignment, [(TOPIC.to_owned(), 1)]);
    assert_eq!(cluster.committed(GROUP, TOPIC, 0), Some(5));
    assert_eq!(first.commit("", -1, 7).await, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[tokio::test(start_paused = true)]
async fn a_silent_member_is_removed_when_its_session_ends() {
    let (cluster, mut client) = one_partition().await;
    let joined = join_alone(&mut client).await;
    sleep(SESSION / 2).await;
    assert_eq!(heartbeat(&mut client, &joined).await, OK);
    let start = Instant::now();
    cluster.wait_for_members(GROUP, 0).await;
    assert_eq!(start.elapsed(), SESSION);
    assert_eq!(
        heartbeat(&mut client, &joined).await,
        ErrorCode::UNKNOWN_MEMBER_ID
    );
}

#[tokio::test(start_paused = true)]
async fn heartbeats_do_not_outlast_the_rebalance_timeout() {
    let (cluster, mut stuck) = one_partition().await;
    let joined = join_alone(&mut stuck).await;
    let mut newcomer = connect(&cluster, 1).await;
    let start = Instant::now();
    let id = start_join(&mut newcomer, join(&["range"])).await;
    while heartbeat(&mut stuck, &joined).await == ErrorCode::REBALANCE_IN_PROGRESS {
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(start.elapsed().as_secs(), REBALANCE.as_secs());
    assert_eq!(newcomer.receive::<JoinGroupResponse>(9).await.leader, id);
}

#[tokio::test(start_paused = true)]
async fn the_first_rebalance_can_wait_for_more_members() {
    let cluster = Cluster::builder()
        .broker_config("group.initial.rebalance.delay.ms", 3000)
        .in_memory();
    let (mut first, mut second) = (connect(&cluster, 1).await, connect(&cluster, 1).await);
    start_join(&mut first, join(&["range"])).await;
    sleep(Duration::from_secs(2)).await;
    start_join(&mut second, join(&["range"])).await;
    let joined: JoinGroupResponse = first.receive(9).await;
    assert_eq!((joined.generation_id, joined.members.len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_static_member_returns_without_a_rebalance_and_fences_its_past() {
    let (cluster, mut client) = one_partition().await;
    let request = join(&["range"]).with_group_instance_id(Some(text("pod-1")));
    let before = client.call(9, &request).await;
    client.call(5, &sync(&before)).await;

    let after = client.call(9, &request).await;
    assert!(after.skip_assignment);
    assert_eq!(after.generation_id, before.generation_id);
    assert_eq!(
        client
            .call(5, &sync(&after).with_assignments(Vec::new()))
            .await
            .assignment,
        assignment(0)
    );
    let zombie = client
        .call(9, &request.clone().with_member_id(before.member_id))
        .await;
    assert_eq!(zombie.error_code, ErrorCode::FENCED_INSTANCE_ID.0);

    let in_old_version = client.call(5, &request).await;
    assert_ne!(in_old_version.leader, in_old_version.member_id);
    assert_eq!(cluster.members(GROUP).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn unfit_members_are_refused() {
    let (_cluster, mut client) = one_partition().await;
    join_alone(&mut client).await;
    let cases = [
        (
            join(&["range"]).with_session_timeout_ms(5_999),
            ErrorCode::INVALID_SESSION_TIMEOUT,
        ),
        (join(&["sticky"]), ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        (
            join(&["range"]).with_member_id(text("stranger")),
            ErrorCode::UNKNOWN_MEMBER_ID,
        ),
    ];
    for (request, error) in cases {
        assert_eq!(client.call(9, &request).await.error_code, error.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_leaves_or_is_expired() {
    let (cluster, mut client) = one_partition().await;
    let joined = join_alone(&mut client).await;
    let leave = LeaveGroupRequest::default()
        .with_group_id(group_id())
        .with_member_id(joined.member_id);
    assert_eq!(client.call(2, &leave).await.error_code, 0);
    assert!(cluster.members(GROUP).is_empty());

    let joined = join_alone(&mut client).await;
    cluster.expire_member(GROUP, &joined.member_id);
    assert_eq!(
        heartbeat(&mut client, &joined).await,
        ErrorCode::UNKNOWN_MEMBER_ID
    );
}

#[tokio::test(start_paused = true)]
async fn a_parked_join_learns_that_the_coordinator_moved() {
    let cluster = Cluster::builder().brokers(2).in_memory();
    cluster.move_group_coordinator(GROUP, 1);
    let (mut first, mut second) = (connect(&cluster, 1).await, connect(&cluster, 1).await);
    let joined = join_alone(&mut first).await;
    start_join(&mut second, join(&["range"])).await;
    cluster.move_group_coordinator(GROUP, 2);
    assert_eq!(
        second.receive::<JoinGroupResponse>(9).await.error_code,
        ErrorCode::NOT_COORDINATOR.0
    );
    assert_eq!(
        heartbeat(&mut first, &joined).await,
        ErrorCode::NOT_COORDINATOR
    );
    assert_eq!(
        heartbeat(&mut connect(&cluster, 2).await, &joined).await,
        ErrorCode::REBALANCE_IN_PROGRESS
    );
}
