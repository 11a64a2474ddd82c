use std::time::Duration;

use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use ottla_testkit::{Action, Api, ErrorCode, When};
use tokio::time::Instant;

use crate::client::{connect, one_partition, settle};
use crate::requests::{OK, TOPIC, fetch, metadata, produce, values};

const SECOND: Duration = Duration::from_secs(1);
const TIMED_OUT: ErrorCode = ErrorCode::REQUEST_TIMED_OUT;

fn on_produce() -> When {
    When::request(Api::Produce)
}

fn produce_to_two_partitions() -> ProduceRequest {
    let mut request = produce(&["a"]);
    let second = request.topic_data[0].partition_data[0]
        .clone()
        .with_index(1);
    request.topic_data[0].partition_data.push(second);
    request
}

#[tokio::test(start_paused = true)]
async fn rules_skip_count_and_fire_in_turn() {
    let (cluster, mut client) = one_partition().await;
    let elsewhere = cluster.inject(on_produce().broker(2), Action::Close);
    let other_client = cluster.inject(on_produce().client_id("other"), Action::Close);
    let first = cluster.inject(on_produce().skip(1).times(2), Action::Error(TIMED_OUT));
    let second = cluster.inject(
        on_produce().skip(1).always(),
        Action::ErrorAfterEffect(ErrorCode(-1)),
    );
    for (value, error) in [
        ("a", OK),
        ("b", TIMED_OUT),
        ("c", TIMED_OUT),
        ("d", ErrorCode(-1)),
    ] {
        assert_eq!(client.write_error(&produce(&[value])).await, error);
    }
    second.remove();
    assert_eq!(client.write_error(&produce(&["e"])).await, OK);

    assert_eq!(values(&cluster), ["a", "d", "e"]);
    assert_eq!(
        [elsewhere, other_client, first, second].map(|fault| fault.fired()),
        [0, 0, 2, 1]
    );
    assert_eq!(cluster.request_count(Api::Produce), 5);
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_one_partition_spares_the_others() {
    let (cluster, mut client) = one_partition().await;
    cluster.add_partitions(TOPIC, 1);
    cluster.inject(on_produce().partition(TOPIC, 1), Action::Error(TIMED_OUT));
    cluster.inject(on_produce().partition(TOPIC, 1), Action::Omit);
    assert_eq!(client.write_error(&produce(&["a"])).await, OK);

    for expected in [&[0, TIMED_OUT.0][..], &[0]] {
        let response = client.call(11, &produce_to_two_partitions()).await;
        let answers = response.responses[0].partition_responses.iter();
        assert_eq!(
            answers.map(|answer| answer.error_code).collect::<Vec<_>>(),
            expected
        );
    }
    assert_eq!(
        (cluster.offsets(TOPIC, 0), cluster.offsets(TOPIC, 1)),
        (0..3, 0..0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_rule_sees_the_partitions_of_a_fetch_session() {
    let (cluster, mut client) = one_partition().await;
    let session = client
        .call(12, &fetch(0).with_session_epoch(0))
        .await
        .session_id;
    let next = |epoch| {
        fetch(0)
            .with_topics(Vec::new())
            .with_session_id(session)
            .with_session_epoch(epoch)
    };
    let storage = ErrorCode::KAFKA_STORAGE_ERROR;
    cluster.inject(
        When::request(Api::Fetch).partition(TOPIC, 0),
        Action::Error(storage),
    );
    assert_eq!(client.read(&next(1)).await.error_code, storage.0);

    let evicted = ErrorCode::FETCH_SESSION_ID_NOT_FOUND;
    cluster.inject(When::request(Api::Fetch), Action::Error(evicted));
    assert_eq!(client.call(12, &next(2)).await.error_code, evicted.0);
}

#[tokio::test(start_paused = true)]
async fn unanswered_requests_take_effect_as_their_action_says() {
    let cases = [
        (Action::Drop, 0, None),
        (Action::DropReply, 1, None),
        (Action::Close, 0, Some(0)),
        (Action::CloseAfterEffect, 1, Some(0)),
        (Action::CutReply(6), 1, Some(6)),
    ];
    for (action, written, bytes_before_close) in cases {
        let (cluster, mut client) = one_partition().await;
        let fault = cluster.inject(on_produce(), action);
        client.send(11, &produce(&["a"])).await;
        client.send(11, &produce(&["behind"])).await;
        fault.wait_until_fired(1).await;
        assert_eq!(
            client.read_to_close().await.map(|bytes| bytes.len()),
            bytes_before_close,
            "{fault:?}"
        );
        assert_eq!(values(&cluster).len(), written, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delayed_write_lands_after_its_client_has_gone() {
    let (cluster, mut client) = one_partition().await;
    cluster.inject(on_produce(), Action::Delay(SECOND));
    client.send(11, &produce(&["late"])).await;
    drop(client);
    connect(&cluster, 1)
        .await
        .write(11, &produce(&["early"]))
        .await;
    cluster.wait_for_records(TOPIC, 2).await;
    assert_eq!(values(&cluster), ["early", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_delayed_reply_follows_its_effect() {
    let (cluster, mut client) = one_partition().await;
    cluster.inject(on_produce(), Action::DelayReply(SECOND));
    let start = Instant::now();
    client.send(11, &produce(&["a"])).await;
    settle().await;
    assert_eq!(values(&cluster), ["a"]);
    client.receive::<ProduceResponse>(11).await;
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_connection_is_answered_and_then_muted() {
    let (cluster, mut client) = one_partition().await;
    cluster.inject(on_produce(), Action::Throttle(SECOND));
    let start = Instant::now();
    assert_eq!(
        client.call(11, &produce(&["a"])).await.throttle_time_ms,
        1000
    );
    assert_eq!(start.elapsed(), Duration::ZERO);
    client.call(13, &metadata()).await;
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_reply_can_be_any_bytes() {
    let (cluster, mut client) = one_partition().await;
    for action in [
        Action::ReplyBody(vec![7]),
        Action::ReplyRaw(vec![8, 9]),
        Action::Close,
    ] {
        cluster.inject(When::any_request(), action);
        client.send(8, &produce(&["a"])).await;
    }
    assert_eq!(
        client.read_to_close().await.unwrap(),
        [0, 0, 0, 5, 0, 0, 0, 0, 7, 8, 9]
    );
}

#[tokio::test(start_paused = true)]
async fn a_metadata_error_goes_where_the_rule_points() {
    let (cluster, mut client) = one_partition().await;
    let on_metadata = || When::request(Api::Metadata);
    cluster.inject(
        on_metadata(),
        Action::Error(ErrorCode::REBOOTSTRAP_REQUIRED),
    );
    cluster.inject(on_metadata().topic(TOPIC), Action::Error(ErrorCode(3)));
    cluster.inject(
        on_metadata().partition(TOPIC, 0),
        Action::Error(ErrorCode(5)),
    );
    assert_eq!(client.call(13, &metadata()).await.error_code, 129);
    assert_eq!(client.call(13, &metadata()).await.topics[0].error_code, 3);
    assert_eq!(
        client.call(13, &metadata()).await.topics[0].partitions[0].error_code,
        5
    );
}

#[tokio::test(start_paused = true)]
async fn denials_last_until_they_are_ended() {
    let (cluster, mut client) = one_partition().await;
    cluster.deny_topic(TOPIC);
    cluster.deny_group(crate::requests::GROUP);
    assert_eq!(
        client.write_error(&produce(&["a"])).await,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
    );
    assert_eq!(
        client.commit("", -1, 1).await,
        ErrorCode::GROUP_AUTHORIZATION_FAILED
    );
    cluster.allow_all();
    assert_eq!(client.write_error(&produce(&["a"])).await, OK);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "has not fired")]
async fn a_rule_that_never_fired_fails_the_test() {
    let (cluster, _) = one_partition().await;
    cluster.inject(on_produce(), Action::Close).assert_fired();
}
