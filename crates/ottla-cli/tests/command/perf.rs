//! `ottla perf`.

use std::collections::BTreeSet;

use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};

use crate::process::{Ended, Ottla, soon};
use crate::{cluster, file_with, values};

fn totals(ended: Ended) -> (u64, u64) {
    let report = ended.json_lines().pop().unwrap();
    let number = |name| report[name].as_u64().unwrap();
    (number("records"), number("bytes"))
}

fn keys(cluster: &Cluster) -> Vec<String> {
    let keys = cluster.records("t").into_iter().filter_map(|it| it.key);
    keys.map(|key| String::from_utf8(key).unwrap()).collect()
}

#[tokio::test]
async fn payload_lines_and_keys_are_sent_in_turn() {
    let file = file_with("a\nbb\n\nccc");
    for runtime in ["single", "multi"] {
        let cluster = cluster(1);
        let command = format!(
            "perf produce --topic t --num-records 5 --runtime {runtime} --json --throughput -1 \
             --key-distribution range --record-key-range 2 --command-property linger.ms=1 \
             --payload-file"
        );
        let ended = Ottla::on(&cluster, &command).arg(file.path()).run().await;
        assert_eq!(totals(ended), (5, 9));
        assert_eq!(values(&cluster), ["a", "bb", "ccc", "a", "bb"]);
        assert_eq!(keys(&cluster), ["0", "1", "0", "1", "0"]);
    }
}

#[tokio::test]
async fn random_values_have_their_size_and_random_keys_their_range() {
    let cluster = cluster(1);
    let command = "perf produce --topic t --num-records 500 --record-size 30 \
                   --key-distribution random --record-key-range 3";
    let report = Ottla::on(&cluster, command).run().await.text();
    assert!(report.starts_with("500 records sent"), "{report}");
    let values = BTreeSet::from_iter(values(&cluster));
    assert!(values.len() == 500 && values.iter().all(|value| value.len() == 30));
    let keys = keys(&cluster);
    assert!(keys.windows(2).any(|pair| pair[0] == pair[1]));
    assert!(BTreeSet::from_iter(keys).into_iter().eq(["0", "1", "2"]));
}

#[tokio::test]
async fn a_paced_run_holds_records_back_and_reports_on_a_signal() {
    let cluster = cluster(1);
    let command = "perf produce -t t --num-records 9 --record-size 4 --throughput 0.001 --json";
    let running = Ottla::on(&cluster, command).spawn();
    soon(cluster.wait_for_records("t", 1)).await;
    assert_eq!(totals(running.terminate().await), (1, 4));
    assert!(keys(&cluster).is_empty());
}

#[tokio::test]
async fn a_run_that_cannot_be_made_or_that_loses_records_reports_nothing() {
    let cluster = cluster(1);
    let refusal = Action::Error(ErrorCode::INVALID_RECORD);
    let fault = cluster.inject(When::request(Api::Produce).always(), refusal);
    for (flags, cause) in [
        ("--payload-file /dev/null", "no lines"),
        (
            "--record-size 1 --key-distribution range",
            "--record-key-range",
        ),
        ("--record-size 1 --record-key-range 5", "--key-distribution"),
        ("--record-size 2000000", "max.request.size"),
        ("--record-size 1", "not written"),
    ] {
        let command = format!("perf produce -t t --num-records 1 {flags}");
        let ended = Ottla::on(&cluster, &command).run().await;
        ended.assert_failed_with(&[cause]);
        assert!(ended.0.stdout.is_empty());
    }
    fault.assert_fired();
}

#[tokio::test]
async fn consuming_counts_exactly_the_records_asked_for() {
    let cluster = cluster(2);
    cluster.seed("t", 0, ["four"; 600]);
    cluster.seed("t", 1, ["four"; 600]);
    for (count, flags) in [
        (1200, "--runtime single"),
        (7, "--runtime multi"),
        (700, "--group g"),
    ] {
        let command = format!("perf consume --topic t --json --num-records {count} {flags}");
        let ended = Ottla::on(&cluster, &command).run().await;
        assert_eq!(totals(ended), (count, 4 * count));
    }
    let committed: i64 = cluster.commits("g").values().map(|it| it.offset).sum();
    assert_eq!(committed, 700);
}
