//! The latencies and the progress of `ottla perf`. Only lower bounds on time are asserted.

use std::time::Duration;

use ottla_testkit::{Action, Api, ErrorCode, When};
use serde_json::Value;

use crate::cluster;
use crate::process::{Ended, Ottla, soon};
use crate::terminal::Screen;

const STALL_MS: u64 = 400;

fn stall() -> Action {
    Action::Delay(Duration::from_millis(STALL_MS))
}

fn report(ended: Ended) -> Value {
    ended.json_lines().pop().unwrap()
}

fn median_ms(report: &Value) -> f64 {
    report["latency_ms"]["p50"].as_f64().unwrap()
}

#[tokio::test]
async fn produce_times_its_records_until_they_are_acknowledged() {
    let cluster = cluster(1);
    let fault = cluster.inject(When::request(Api::Produce).always(), stall());
    let command = "perf produce -t t --num-records 50 --record-size 4 -J";
    let report = report(Ottla::on(&cluster, command).run().await);
    fault.assert_fired();
    assert_eq!(report["latency_ms"]["samples"], 50);
    assert!(median_ms(&report) >= STALL_MS as f64, "{report}");
}

#[tokio::test]
async fn produce_times_only_a_sample_of_a_long_run() {
    let cluster = cluster(1);
    let command = "perf produce -t t --num-records 50000 --record-size 1 --json";
    let report = report(Ottla::on(&cluster, command).run().await);
    let samples = report["latency_ms"]["samples"].as_u64().unwrap();
    assert!((800..1200).contains(&samples), "{report}");
    assert_eq!(cluster.offsets("t", 0).end, 50_000);
}

#[tokio::test]
async fn latency_counts_from_when_a_send_was_due() {
    let cluster = cluster(1);
    let fault = cluster.inject(When::request(Api::Produce), stall());
    // All are due within 100 ms, but the buffer holds a tenth, so most are sent after the stall.
    let command = "perf latency -t t --num-records 100 --record-size 10000 --json \
                   -X buffer.memory=100000 batch.size=20000 max.request.size=50000";
    let report = report(Ottla::on(&cluster, command).run().await);
    fault.assert_fired();
    assert_eq!(report["latency_ms"]["samples"], 100);
    assert!(median_ms(&report) >= (STALL_MS - 100) as f64, "{report}");
}

#[tokio::test]
async fn latency_counts_only_its_own_records_and_commits_nothing() {
    let cluster = cluster(3);
    cluster.seed("t", 0, ["earlier"; 5]);
    let command = "perf latency -t t --num-records 20 --throughput 50 --json -X group.id=g \
                   --key-distribution range --record-key-range 9 --record-size";
    let [short, long] = ["4", "6"].map(|size| Ottla::on(&cluster, command).arg(size).spawn());
    soon(cluster.wait_for_records("t", 6)).await;
    cluster.seed("t", 1, ["meanwhile"; 5]);
    assert_eq!(report(short.wait().await)["bytes"], 20 * 4);
    assert_eq!(report(long.wait().await)["bytes"], 20 * 6);
    assert!(cluster.commits("g").is_empty());
}

#[tokio::test]
async fn latency_fails_when_a_record_is_lost() {
    let cluster = cluster(1);
    let refusal = Action::Error(ErrorCode::INVALID_RECORD);
    let fault = cluster.inject(When::request(Api::Produce).always(), refusal);
    let command = "perf latency -t t --num-records 1 --record-size 1";
    let ended = Ottla::on(&cluster, command).run().await;
    ended.assert_failed_with(&["not written"]);
    fault.assert_fired();
}

#[tokio::test]
async fn progress_is_drawn_on_a_terminal_and_nowhere_else() {
    let cluster = cluster(1);
    for command in [
        "perf produce -t t --num-records 3 --record-size 1",
        "perf consume -t t --num-records 3",
        "perf latency -t t --num-records 3 --record-size 1",
    ] {
        let piped = Ottla::on(&cluster, command).run().await;
        assert_eq!(piped.stderr(), "");
        assert!(piped.text().starts_with("3 records"));

        let (screen, terminal) = Screen::open();
        let ended = Ottla::on(&cluster, command)
            .on_terminal(terminal)
            .run()
            .await;
        assert!(ended.text().starts_with("3 records"));
        let drawn = screen.text();
        assert!(drawn.contains("/3 records"), "{command}: {drawn:?}");
    }
}
