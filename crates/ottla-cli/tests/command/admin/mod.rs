//! `ottla cluster`, `ottla topics` and `ottla groups`.

mod groups;
mod lag;
mod reset;
mod topics;

use ottla_rig::{Kafka, NewRecord};
use ottla_testkit::Cluster;
use serde_json::{Value, json};

use crate::process::{Ended, Ottla};

async fn run(cluster: &Cluster, words: &str) -> Ended {
    Ottla::on(cluster, words).run().await
}

/// One field of each line that a run printed with `--json`, whether or not it succeeded.
fn column(ended: &Ended, field: &str) -> Value {
    let lines = str::from_utf8(&ended.0.stdout).unwrap().lines();
    lines
        .map(|line| line.parse::<Value>().unwrap()[field].take())
        .collect()
}

#[tokio::test]
async fn the_cluster_shows_its_brokers_and_features() {
    let cluster = Cluster::builder()
        .brokers(2)
        .racks(["east", "west"])
        .loopback()
        .unwrap();
    let shown = run(&cluster, "cluster --json").await.json_lines().remove(0);
    assert_eq!(
        (&shown["cluster"], &shown["controller"]),
        (&json!(cluster.cluster_id()), &json!(1))
    );
    let second = json!({"broker": 2, "address": cluster.broker_address(2), "rack": "west"});
    assert_eq!(shown["brokers"][1], second);

    let text = run(&cluster, "cluster").await.text();
    assert!(
        text.contains(&format!("     2  {}  west\n", cluster.broker_address(2))),
        "{text}"
    );
    assert!(text.contains("transaction.version      2"), "{text}");
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly_but_hides_no_failure() {
    let cluster = crate::cluster(1);
    cluster.set_committed("g", "t", 0, 0);
    let into_closed_pipe = async |words| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ottla::on(&cluster, words).stdout(writer).run().await
    };
    for words in [
        "cluster",
        "topics list",
        "groups lag --watch",
        "groups lag --watch --json",
    ] {
        into_closed_pipe(words).await.assert_quiet_success();
    }
    into_closed_pipe("topics delete t absent")
        .await
        .assert_failed_with(&["topic absent"]);
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_topic_and_a_group_are_managed_on_real_kafka() {
    let kafka = Kafka::builder().start().unwrap();
    let run = async |words: &str| {
        let ended = Ottla::new(&format!("{words} --json -b {}", kafka.bootstrap()))
            .run()
            .await;
        ended.json_lines()
    };
    run("topics create orders -p 2 -c retention.ms=3600000").await;
    let records = vec![NewRecord::new("paid").partition(1); 5];
    kafka.witness().writer("orders").write(&records).unwrap();
    assert_eq!(
        run("topics describe orders").await[0]["partitions"][1]["end"],
        5
    );

    run("groups reset billing -t orders --to 2 --execute").await;
    let commits = kafka.witness().committed_offsets("billing").unwrap();
    assert_eq!(commits.iter().map(|it| it.offset).sum::<i64>(), 2);
    assert_eq!(run("groups lag").await[0]["lag"], 3);
    assert_eq!(run("topics list").await.len(), 1);
    assert_eq!(
        run("topics list --internal").await[0]["topic"],
        "__consumer_offsets"
    );

    run("groups delete billing").await;
    run("topics delete orders").await;
    assert!(run("groups list").await.is_empty() && run("topics list").await.is_empty());
}
