use ottla_testkit::Cluster;
use serde_json::json;

use super::{column, run};
use crate::{cluster, numbers};

#[tokio::test]
async fn a_list_is_aligned_and_counts_partitions_in_trouble() {
    let cluster = Cluster::builder().brokers(3).loopback().unwrap();
    cluster.create_topic("orders", 12);
    cluster.create_topic("t", 1);
    cluster.set_in_sync_count("orders", 3, 1);
    cluster.remove_leader("t", 0);
    let expected = "\
TOPIC   PARTITIONS  REPLICATION-FACTOR  UNDER-REPLICATED  OFFLINE
orders          12                   3                 1        0
t                1                   3                 0        1
";
    assert_eq!(run(&cluster, "topics list").await.text(), expected);
    assert_eq!(
        column(&run(&cluster, "topics list -J").await, "partitions"),
        json!([12, 1])
    );
}

#[tokio::test]
async fn a_description_has_offsets_and_settings_and_does_not_wait_for_a_leader() {
    let cluster = cluster(2);
    cluster.seed("t", 0, numbers(0..9));
    cluster.delete_records("t", 0, 4);
    cluster.remove_leader("t", 1);
    cluster.set_topic_config("t", "retention.ms", "5");
    let expected = "
PARTITION  LEADER  REPLICAS  IN-SYNC  OFFLINE  START  END
        0       1  1         1        -            4    9
        1       -  1         1        -            -    -

SETTING       VALUE  SOURCE
retention.ms  5      topic
";
    let text = run(&cluster, "topics describe t").await.text();
    assert!(
        text.starts_with("topic: t   id: ") && text.ends_with(expected),
        "{text}"
    );

    let shown = run(&cluster, "topics describe t --defaults --json")
        .await
        .json_lines()
        .remove(0);
    assert_eq!(shown["partitions"][1]["leader"], json!(null));
    let first = json!({"setting": "cleanup.policy", "value": "delete", "source": "default"});
    assert_eq!(shown["settings"][0], first);
}

#[tokio::test]
async fn topics_are_created_and_deleted_although_one_of_them_fails() {
    let cluster = cluster(1);
    let created = run(
        &cluster,
        "topics create a t b -p 3 -r 1 -c cleanup.policy=compact,delete -J",
    )
    .await;
    created.assert_failed_with(&["cannot create topic t: it exists already"]);
    assert_eq!(column(&created, "topic"), json!(["a", "b"]));
    assert_eq!(cluster.partition_count("b"), 3);

    let described = run(&cluster, "topics describe a absent -J").await;
    described.assert_failed_with(&["topic absent", "no such topic"]);
    assert_eq!(
        column(&described, "settings")[0][0]["value"],
        "compact,delete"
    );

    let ensured = run(&cluster, "topics create c t -p 2 --if-not-exists -J").await;
    assert_eq!(column(&ensured, "result"), json!(["created", "exists"]));
    ensured.assert_quiet_success();
    assert_eq!(["t", "c"].map(|it| cluster.partition_count(it)), [1, 2]);

    run(&cluster, "topics delete a absent")
        .await
        .assert_failed_with(&["topic absent"]);
    let deleted = run(&cluster, "topics delete a b --if-exists -J").await;
    assert_eq!(column(&deleted, "result"), json!(["absent", "deleted"]));
    deleted.assert_quiet_success();
    assert_eq!(cluster.topics(), ["c", "t"]);
}

#[tokio::test]
async fn names_may_follow_a_property() {
    let ended = run(&cluster(1), "topics describe -J -X client.id=me t").await;
    assert_eq!(column(&ended, "topic"), json!(["t"]));
}

#[tokio::test]
async fn each_failure_has_a_line() {
    let ended = run(&cluster(1), "topics create t a/b wide -r 2").await;
    let stderr = ended.stderr();
    let causes = ["holds '/'", "exists already", "replication factor"];
    assert_eq!(
        (ended.0.status.code(), stderr.lines().count()),
        (Some(1), 3),
        "{stderr}"
    );
    assert!(
        stderr
            .lines()
            .zip(causes)
            .all(|(line, cause)| line.contains(cause)),
        "{stderr}"
    );
}
