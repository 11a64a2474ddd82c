use ottla_testkit::Cluster;
use serde_json::json;

use super::{column, run};
use crate::process::Ottla;
use crate::terminal::Screen;
use crate::{cluster, numbers};

/// Group `g` is 70 behind in one partition, and has missed 5 of the other's 8 records.
fn behind() -> Cluster {
    let cluster = cluster(2);
    cluster.seed("t", 0, numbers(0..100));
    cluster.seed("t", 1, numbers(0..8));
    cluster.delete_records("t", 1, 5);
    cluster.set_committed("g", "t", 0, 30);
    cluster.set_committed("g", "t", 1, 0);
    cluster
}

#[tokio::test]
async fn lag_is_shown_by_partition_or_by_group() {
    let cluster = behind();
    cluster.set_committed("h", "t", 0, 100);
    let expected = "\
group: g   state: Empty   members: 0   lag: 73

TOPIC  PARTITION  COMMITTED  END  LAG  MISSED  CLIENT  HOST
t              0         30  100   70       0  -       -
t              1          0    8    3       5  -       -
";
    assert_eq!(run(&cluster, "groups lag g").await.text(), expected);
    let expected = "\
GROUP  STATE  MEMBERS  LAG
g      Empty        0   73
h      Empty        0    0
";
    assert_eq!(run(&cluster, "groups lag --summary").await.text(), expected);
    run(&cluster, "groups lag g absent")
        .await
        .assert_failed_with(&["group absent"]);
}

#[tokio::test]
async fn a_partition_without_a_leader_leaves_the_total_unknown_and_fails_once() {
    let cluster = behind();
    cluster.set_committed("h", "t", 1, 8);
    cluster.remove_leader("t", 1);
    let ended = run(&cluster, "groups lag --json -X default.api.timeout.ms=3000").await;
    ended.assert_failed_with(&["t-1", "there is no leader"]);
    assert_eq!(column(&ended, "lag"), json!([null, null]));
    assert_eq!(column(&ended, "partitions")[0][0]["lag"], 70);
}

#[tokio::test]
async fn a_watch_shows_rates_and_the_time_to_catch_up() {
    let cluster = behind();
    let mut watch = Ottla::on(&cluster, "groups lag g --watch --interval 0.1 --json").spawn();
    watch.wait_for_output(r#""read_rate":0.0"#).await;
    cluster.set_committed("g", "t", 1, 8);
    cluster.set_committed("g", "t", 0, 60);
    watch.wait_for_output(r#""committed":60"#).await;
    let views = watch.terminate().await.json_lines();

    assert_eq!(views[0]["read_rate"], json!(null));
    assert_eq!(
        (&views[1]["read_rate"], &views[1]["catch_up"]),
        (&json!(0.0), &json!(null))
    );
    let moved = views.iter().find(|it| it["lag"] == 40).unwrap();
    let (first, second) = (&moved["partitions"][0], &moved["partitions"][1]);
    assert!(first["read_rate"].as_f64() > Some(0.0) && first["catch_up"].as_u64() > Some(0));
    assert_eq!(
        (&second["catch_up"], &moved["write_rate"]),
        (&json!(0), &json!(0.0))
    );
    assert!(moved["catch_up"].is_u64() && moved["catch_up"].as_u64() <= first["catch_up"].as_u64());
}

#[tokio::test]
async fn a_watch_redraws_only_a_terminal_and_outlasts_failures() {
    let cluster = behind();
    let words = "groups lag g absent --watch --interval 0.1";
    let mut piped = Ottla::on(&cluster, words).spawn();
    piped.wait_for_output("catch up: never").await;
    assert!(!piped.terminate().await.text().contains('\x1b'));

    let (screen, terminal) = Screen::open();
    let mut watch = Ottla::on(&cluster, words).stdout(terminal).spawn();
    assert!(watch.first_message().await.contains("group absent"));
    watch.terminate().await.bytes();
    let drawn = screen.text();
    assert!(
        drawn.starts_with("\x1b[H\x1b[2J") && drawn.contains("READ-RATE"),
        "{drawn:?}"
    );
}
