use ottla::GroupProtocol;
use ottla_testkit::{Cluster, SeedRecord};
use serde_json::json;

use super::groups::member;
use super::{column, run};
use crate::cluster;
use crate::process::Ottla;

/// 2026-03-01T12:00:00Z.
const NOON: i64 = 1_772_366_400_000;

/// Two partitions with offsets 2 to 9, a second apart from noon on. Group `g` is at 6 in the first.
fn history() -> Cluster {
    let cluster = cluster(2);
    for partition in 0..2 {
        let records = (0..10).map(|n| SeedRecord::new("x").timestamp(NOON + n * 1000));
        cluster.seed("t", partition, records);
        cluster.delete_records("t", partition, 2);
    }
    cluster.set_committed("g", "t", 0, 6);
    cluster
}

fn commits(cluster: &Cluster) -> [Option<i64>; 2] {
    [0, 1].map(|partition| cluster.committed("g", "t", partition))
}

#[tokio::test]
async fn a_reset_shows_its_plan_and_needs_execute() {
    let cluster = history();
    let planned = run(&cluster, "groups reset g -t t --to earliest").await;
    assert!(planned.stderr().contains("Add --execute"));
    let expected = "\
TOPIC  PARTITION  FROM  TO  CHANGE  LAG-AFTER  EXECUTED
t              0     6   2      -4          8  false
t              1     -   2       -          8  false
";
    assert_eq!(planned.text(), expected);
    assert_eq!(commits(&cluster), [Some(6), None]);

    let executed = run(&cluster, "groups reset g -t t:1 --to latest --execute -J").await;
    assert_eq!(column(&executed, "executed"), json!([true]));
    executed.assert_quiet_success();
    assert_eq!(commits(&cluster), [Some(6), Some(10)]);
}

#[tokio::test]
async fn every_target_stays_within_the_partition() {
    let cluster = history();
    for (target, offset) in [
        ("--to 7", 7),
        ("--to 0", 2),
        ("--to 99", 10),
        ("--shift -3", 3),
        ("--shift 9223372036854775807", 10),
        ("--to 2026-03-01T13:00:03.5+01:00", 4),
        ("--to s@1772366405000", 5),
        ("--to 2026-03-02T00:00:00Z", 10),
        ("--ago 1000000h", 2),
    ] {
        let planned = run(
            &cluster,
            &format!("groups reset g --all-topics {target} -J"),
        )
        .await;
        assert_eq!(column(&planned, "to"), json!([offset]), "{target}");
    }
}

#[tokio::test]
async fn a_plan_with_a_fault_changes_nothing() {
    let cluster = history();
    for (words, cause) in [
        ("g -t t -t absent --to 3", "topic absent"),
        ("g -t t:0,2 --to 3", "t-2"),
        ("g -t t --shift 1", "no offset in t-1"),
        ("other --all-topics --to 3", "no such group"),
    ] {
        let ended = run(&cluster, &format!("groups reset {words} --execute")).await;
        ended.assert_failed_with(&[cause]);
    }
    for words in [
        "--to 3",
        "-t t",
        "-t t --to 3 --shift 1",
        "-t t --to 2026-03-01",
        "-t t --to=-3",
        "-t t:x --to 3",
    ] {
        let ended = run(&cluster, &format!("groups reset g {words} --execute")).await;
        assert_eq!(ended.0.status.code(), Some(2), "{words}");
    }
    // As from a variable that is not set. Old brokers would create a group without a name.
    let nameless = Ottla::on(&cluster, "groups reset -t t --to 3 --execute").arg("");
    assert_eq!(nameless.run().await.0.status.code(), Some(2));

    let _member = member(&cluster, "g", GroupProtocol::Classic).await;
    let ended = run(&cluster, "groups reset g -t t --to 3 --execute").await;
    ended.assert_failed_with(&["has members; stop them first"]);
    assert_eq!(commits(&cluster), [Some(6), None]);
}
