use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use ottla_testkit::{Cluster, ErrorCode, Release};
use tokio::time::Instant;

use crate::classic_groups;
use crate::client::{Client, connect, one_partition};
use crate::requests::{GROUP, OK, TOPIC, group_id, text, topic_name};

fn beat(member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group_id())
        .with_member_id(text(member))
        .with_member_epoch(epoch)
}

fn join(member: &str) -> ConsumerGroupHeartbeatRequest {
    beat(member, 0)
        .with_rebalance_timeout_ms(20_000)
        .with_subscribed_topic_names(Some(vec![topic_name()]))
        .with_topic_partitions(Some(Vec::new()))
}

/// The next heartbeat, which reports exactly the assignment of `response` as owned.
fn acknowledge(response: &ConsumerGroupHeartbeatResponse) -> ConsumerGroupHeartbeatRequest {
    let owned = response
        .assignment
        .as_ref()
        .unwrap()
        .topic_partitions
        .iter()
        .map(|topic| {
            TopicPartitions::default()
                .with_topic_id(topic.topic_id)
                .with_partitions(topic.partitions.clone())
        });
    beat(response.member_id.as_ref().unwrap(), response.member_epoch)
        .with_topic_partitions(Some(owned.collect()))
}

fn assigned(response: &ConsumerGroupHeartbeatResponse) -> Option<Vec<i32>> {
    let topics = &response.assignment.as_ref()?.topic_partitions;
    Some(
        topics
            .iter()
            .flat_map(|topic| topic.partitions.clone())
            .collect(),
    )
}

async fn error(client: &mut Client, request: &ConsumerGroupHeartbeatRequest) -> ErrorCode {
    ErrorCode(client.call(1, request).await.error_code)
}

/// Member `a` has been told to give one of its two partitions up for member `b`.
async fn mid_revocation() -> (Cluster, Client, ConsumerGroupHeartbeatResponse) {
    let (cluster, mut client) = one_partition().await;
    cluster.add_partitions(TOPIC, 1);
    let alone = client.call(1, &join("a")).await;
    assert_eq!(assigned(&alone), Some(vec![0, 1]));
    assert_eq!(
        assigned(&client.call(1, &join("b")).await),
        Some(Vec::new())
    );
    let shrunk = client.call(1, &acknowledge(&alone)).await;
    assert_eq!((assigned(&shrunk), shrunk.member_epoch), (Some(vec![0]), 2));
    (cluster, client, shrunk)
}

#[tokio::test(start_paused = true)]
async fn a_partition_moves_only_after_its_owner_has_let_go() {
    let (cluster, mut client, shrunk) = mid_revocation().await;
    assert_eq!(client.call(1, &beat("a", 2)).await.member_epoch, 2);
    assert_eq!(assigned(&client.call(1, &beat("b", 3)).await), None);

    assert_eq!(client.call(1, &acknowledge(&shrunk)).await.member_epoch, 3);
    assert_eq!(
        assigned(&client.call(1, &beat("b", 3)).await),
        Some(vec![1])
    );
    assert_eq!(
        cluster.wait_for_members(GROUP, 2).await[1].assignment,
        [(TOPIC.to_owned(), 1)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_old_epoch_passes_only_for_what_the_member_still_owns() {
    let (_cluster, mut client, shrunk) = mid_revocation().await;
    client.call(1, &acknowledge(&shrunk)).await;
    assert_eq!(error(&mut client, &acknowledge(&shrunk)).await, OK);
    assert_eq!(
        error(&mut client, &beat("a", 2)).await,
        ErrorCode::FENCED_MEMBER_EPOCH
    );
    assert_eq!(
        error(&mut client, &beat("a", 4)).await,
        ErrorCode::FENCED_MEMBER_EPOCH
    );
    assert_eq!(client.commit("a", 2, 5).await, OK);
    assert_eq!(
        client.commit("b", 2, 5).await,
        ErrorCode::STALE_MEMBER_EPOCH
    );
}

#[tokio::test(start_paused = true)]
async fn a_member_that_never_lets_go_is_removed_and_so_is_a_silent_one() {
    let (cluster, mut client, _) = mid_revocation().await;
    let start = Instant::now();
    tokio::time::sleep(Duration::from_secs(21)).await;
    assert_eq!(
        error(&mut client, &beat("a", 2)).await,
        ErrorCode::UNKNOWN_MEMBER_ID
    );
    assert_eq!(
        assigned(&client.call(1, &beat("b", 3)).await),
        Some(vec![0, 1])
    );
    cluster.wait_for_members(GROUP, 0).await;
    assert_eq!(start.elapsed(), Duration::from_secs(21 + 45));
}

#[tokio::test(start_paused = true)]
async fn a_static_member_keeps_its_partitions_while_it_is_away() {
    let (_cluster, mut client) = one_partition().await;
    let as_static =
        |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(text("pod-1")));
    client.call(1, &as_static(join("a"))).await;
    assert_eq!(
        error(&mut client, &as_static(join("b"))).await,
        ErrorCode::UNRELEASED_INSTANCE_ID
    );
    assert_eq!(error(&mut client, &as_static(beat("a", -2))).await, OK);

    let returned = client.call(1, &as_static(join("b"))).await;
    assert_eq!(
        (assigned(&returned), returned.member_epoch),
        (Some(vec![0]), 2)
    );
    assert_eq!(
        error(&mut client, &as_static(beat("a", 2))).await,
        ErrorCode::FENCED_INSTANCE_ID
    );
}

#[tokio::test(start_paused = true)]
async fn a_pattern_matches_whole_names_also_of_later_topics() {
    let (cluster, mut client) = one_partition().await;
    let by_pattern = |pattern| {
        join("a")
            .with_subscribed_topic_names(None)
            .with_subscribed_topic_regex(Some(text(pattern)))
    };
    assert_eq!(
        error(&mut client, &by_pattern("(")).await,
        ErrorCode::INVALID_REGULAR_EXPRESSION
    );
    assert_eq!(
        assigned(&client.call(1, &by_pattern("or.")).await),
        Some(Vec::new())
    );
    cluster.create_topic("ore", 2);
    assert_eq!(
        assigned(&client.call(1, &beat("a", 2)).await),
        Some(vec![0, 1])
    );
}

#[tokio::test(start_paused = true)]
async fn both_assignors_share_every_partition_evenly() {
    for assignor in ["uniform", "range"] {
        let (cluster, mut client) = one_partition().await;
        cluster.add_partitions(TOPIC, 6);
        // Joining again reports that the member owns nothing, so each round ends all revocations.
        for member in ["a", "b", "c"].repeat(3) {
            client
                .call(1, &join(member).with_server_assignor(Some(text(assignor))))
                .await;
        }
        let members = cluster.wait_for_members(GROUP, 3).await;
        assert!(
            members
                .iter()
                .all(|member| (2..=3).contains(&member.assignment.len()))
        );
        let mut all: Vec<i32> = members
            .into_iter()
            .flat_map(|member| member.assignment)
            .map(|(_, index)| index)
            .collect();
        all.sort();
        assert_eq!(all, [0, 1, 2, 3, 4, 5, 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn unfit_joins_are_refused() {
    let (_cluster, mut client) = one_partition().await;
    assert_eq!(
        error(&mut client, &join("a").with_topic_partitions(None)).await,
        ErrorCode::INVALID_REQUEST
    );
    let unknown_assignor = join("a").with_server_assignor(Some(text("sticky")));
    assert_eq!(
        error(&mut client, &unknown_assignor).await,
        ErrorCode::UNSUPPORTED_ASSIGNOR
    );

    let old = Cluster::builder().release(Release::V3_9).in_memory();
    let response = connect(&old, 1).await.call(0, &join("a")).await;
    assert_eq!(response.error_code, ErrorCode::UNSUPPORTED_VERSION.0);
}

#[tokio::test(start_paused = true)]
async fn a_group_changes_protocol_only_while_empty() {
    let (_cluster, mut client) = one_partition().await;
    let classic_join = classic_groups::join(&["range"]);
    client.call(1, &join("a")).await;
    assert_eq!(
        client.call(3, &classic_join).await.error_code,
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL.0
    );
    client.call(1, &beat("a", -1)).await;
    assert_eq!(client.call(3, &classic_join).await.error_code, 0);
    assert_eq!(
        error(&mut client, &join("a")).await,
        ErrorCode::GROUP_ID_NOT_FOUND
    );
}
