//! `ottla verifiable-producer` and `ottla verifiable-consumer`.

use ottla_testkit::{Action, Api, ErrorCode, SeedRecord, When};
use serde_json::{Value, json};

use crate::process::{Ended, Ottla, soon};
use crate::{cluster, file_with, numbers, values};

/// The events, without the fields that depend on the clock.
fn events(ended: Ended) -> Vec<Value> {
    let mut events = ended.json_lines();
    for event in events.iter_mut().filter_map(Value::as_object_mut) {
        assert!(event.remove("timestamp").is_some_and(|time| time.is_u64()));
        assert!(
            event
                .remove("avg_throughput")
                .is_none_or(|rate| rate.is_f64())
        );
    }
    events
}

fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|it| it["name"] == name).collect()
}

#[tokio::test]
async fn the_producer_prints_kafkas_events_and_retries() {
    let cluster = cluster(1);
    let fault = cluster.inject(When::request(Api::Produce), Action::Close);
    let command = "verifiable-producer --topic t --max-messages 3 --throughput 1000 --acks -1 \
                   --value-prefix 7 --repeating-keys 2 --message-create-time 5000";
    let sent = |key, value, offset| {
        json!({"name": "producer_send_success", "key": key, "value": value,
               "topic": "t", "partition": 0, "offset": offset})
    };
    let expected = [
        json!({"name": "startup_complete"}),
        sent("0", "7.0", 0),
        sent("1", "7.1", 1),
        sent("0", "7.2", 2),
        json!({"name": "shutdown_complete"}),
        json!({"name": "tool_data", "sent": 3, "acked": 3, "target_throughput": 1000}),
    ];
    assert_eq!(events(Ottla::on(&cluster, command).run().await), expected);
    fault.assert_fired();
    let records = cluster.records("t");
    assert!(
        records
            .iter()
            .all(|it| (5000..60_000).contains(&it.timestamp))
    );
}

#[tokio::test]
async fn a_failed_send_is_one_event_and_not_the_end() {
    let cluster = cluster(1);
    let fault = cluster.inject(
        When::request(Api::Produce),
        Action::Error(ErrorCode::INVALID_RECORD),
    );
    let file = file_with("batch.num.messages=1");
    let command = "verifiable-producer --topic t --max-messages 2 --acks 1 --producer.config";
    let events = events(Ottla::on(&cluster, command).arg(file.path()).run().await);
    fault.assert_fired();
    let failed = named(&events, "producer_send_error");
    assert_eq!(failed.len(), 1);
    assert_eq!(
        (&failed[0]["key"], &failed[0]["value"]),
        (&json!(null), &json!("0"))
    );
    assert!(failed[0]["exception"].is_string() && failed[0]["message"].is_string());
    assert_eq!(named(&events, "producer_send_success").len(), 1);
    assert_eq!(values(&cluster), ["1"]);
    assert_eq!(cluster.batches("t", 0)[0].producer_id, -1);
}

#[tokio::test]
async fn the_producer_waits_for_its_cluster_and_answers_every_send_on_a_signal() {
    let cluster = cluster(1);
    cluster.stop_broker(1);
    let mut running =
        Ottla::on(&cluster, "verifiable-producer --topic t --throughput 2000").spawn();
    running.wait_for_output("startup_complete").await;
    cluster.start_broker(1);
    running.wait_for_output("producer_send_success").await;
    let events = events(running.terminate().await);
    let acknowledged = named(&events, "producer_send_success").len();
    assert_eq!(values(&cluster), Vec::from_iter(numbers(0..acknowledged)));
    assert_eq!(events.last().unwrap()["sent"], acknowledged);
}

#[tokio::test]
async fn a_closed_pipe_ends_both_quietly() {
    let cluster = cluster(1);
    for command in [
        "verifiable-producer --topic t --throughput 1000",
        "verifiable-consumer --topic t --group-id g",
    ] {
        let mut running = Ottla::on(&cluster, command).spawn();
        running.wait_for_output("startup_complete").await;
        running.close_output();
        running.wait().await.assert_quiet_success();
    }
}

#[tokio::test]
async fn the_consumer_prints_kafkas_events_in_both_protocols() {
    for protocol in ["classic --session-timeout 9000", "CONSUMER"] {
        let cluster = cluster(1);
        let awkward = SeedRecord::new("\"a\"\n").key("k");
        cluster.seed(
            "t",
            0,
            [awkward, SeedRecord::tombstone(b"\xff"), "c".into()],
        );
        let command = format!(
            "verifiable-consumer --topic t --group-id g --verbose --max-messages 2 \
             --assignment-strategy org.apache.kafka.clients.consumer.RoundRobinAssignor \
             --group-remote-assignor range --group-protocol {protocol}"
        );
        let data = |key, value: Option<&str>, offset| {
            json!({"name": "record_data", "key": key, "value": value,
                   "topic": "t", "partition": 0, "offset": offset})
        };
        let partitions = json!([{"topic": "t", "partition": 0}]);
        let expected = [
            json!({"name": "startup_complete"}),
            json!({"name": "partitions_assigned", "partitions": partitions}),
            data("k", Some("\"a\"\n"), 0),
            data("\u{fffd}", None, 1),
            json!({"name": "records_consumed", "count": 2, "partitions": [
                {"topic": "t", "partition": 0, "count": 2, "minOffset": 0, "maxOffset": 1}]}),
            json!({"name": "offsets_committed", "success": true, "offsets": [
                {"topic": "t", "partition": 0, "offset": 2}]}),
            json!({"name": "partitions_revoked", "partitions": partitions}),
            json!({"name": "shutdown_complete"}),
        ];
        let mut events = events(Ottla::on(&cluster, &command).run().await);
        events.retain(|event| event["partitions"] != json!([]));
        assert_eq!(events, expected);
        assert_eq!(cluster.committed("g", "t", 0), Some(2));
    }
}

#[tokio::test]
async fn a_static_member_commits_automatically_from_its_reset_policy() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["old"]);
    let command = "verifiable-consumer --topic t --group-id g --enable-autocommit \
                   --group-instance-id one --reset-policy latest";
    let mut running = Ottla::on(&cluster, command).spawn();
    soon(cluster.wait_for_requests(Api::Fetch, 1)).await;
    assert_eq!(cluster.members("g")[0].instance_id.as_deref(), Some("one"));
    cluster.seed("t", 0, ["new"]);
    running.wait_for_output(r#""minOffset":1"#).await;
    let events = events(running.terminate().await);
    assert!(named(&events, "record_data").is_empty());
    assert!(named(&events, "offsets_committed").is_empty());
    assert_eq!(cluster.committed("g", "t", 0), Some(2));
}

#[tokio::test]
async fn a_commit_that_hangs_holds_up_neither_records_nor_the_exit() {
    let cluster = cluster(1);
    let away = Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    let fault = cluster.inject(When::request(Api::OffsetCommit).always(), away);
    cluster.seed("t", 0, ["first"]);
    let command = "verifiable-consumer --topic t --group-id g --verbose --close-timeout 300";
    let mut running = Ottla::on(&cluster, command).spawn();
    soon(fault.wait_until_fired(1)).await;
    cluster.seed("t", 0, ["second"]);
    running.wait_for_output("second").await;
    let events = events(running.terminate().await);
    let commits = named(&events, "offsets_committed");
    assert_eq!(commits.len(), 1);
    assert!(commits[0]["success"] == false && commits[0]["error"].is_string());
    assert_eq!(events.last().unwrap()["name"], "shutdown_complete");
}

#[tokio::test]
async fn lost_partitions_count_as_revoked_and_the_member_joins_again() {
    let cluster = cluster(1);
    cluster.seed("t", 0, ["first"]);
    let command =
        "verifiable-consumer --topic t --group-id g --verbose -X heartbeat.interval.ms=50";
    let mut running = Ottla::on(&cluster, command).spawn();
    running.wait_for_output("offsets_committed").await;
    cluster.expire_member("g", &cluster.members("g")[0].id);
    running.wait_for_output("partitions_revoked").await;
    cluster.seed("t", 0, ["second"]);
    running.wait_for_output("second").await;
    let events = events(running.terminate().await);
    assert_eq!(named(&events, "partitions_assigned").len(), 2);
    assert_eq!(named(&events, "record_data").len(), 2);
}
