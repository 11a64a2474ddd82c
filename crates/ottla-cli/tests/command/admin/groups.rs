use ottla::{Client, Consumer, GroupProtocol};
use ottla_testkit::{Action, Api, Cluster, When};
use serde_json::json;

use super::{column, run};
use crate::cluster;
use crate::process::soon;

/// The only member of a group that reads `t`, once it holds the partitions.
pub(super) async fn member(cluster: &Cluster, group: &str, protocol: GroupProtocol) -> Consumer {
    let client = Client::connect(cluster.config().client_id("app\x1b[2J"))
        .await
        .unwrap();
    let builder = client.consumer().group(group).group_protocol(protocol);
    let consumer = builder.subscribe(["t"]).build().unwrap();
    soon(cluster.wait_for_members(group, 1)).await;
    consumer
}

#[tokio::test]
async fn groups_of_both_protocols_are_listed_described_and_deleted() {
    let cluster = cluster(2);
    cluster.set_committed("idle", "t", 0, 0);
    let _members = [
        member(&cluster, "old", GroupProtocol::Classic).await,
        member(&cluster, "new", GroupProtocol::Consumer).await,
    ];
    let expected = "\
GROUP  STATE   PROTOCOL  KIND
idle   Empty   classic   -
new    Stable  consumer  consumer
old    Stable  classic   consumer
";
    assert_eq!(run(&cluster, "groups list").await.text(), expected);

    let described = run(&cluster, "groups describe old new absent --json").await;
    described.assert_failed_with(&["group absent", "no such group"]);
    assert_eq!(
        column(&described, "assignor"),
        json!(["uniform", "cooperative-sticky"])
    );
    assert_eq!(
        column(&described, "members")[0][0]["partitions"],
        json!({"t": [0, 1]})
    );
    let text = run(&cluster, "groups describe old").await.text();
    assert!(text.ends_with("app\\x1b[2J  127.0.0.1  t:0,1\n"), "{text}");

    let deleted = run(&cluster, "groups delete idle old --json").await;
    deleted.assert_failed_with(&["group old", "stop them first"]);
    assert_eq!(column(&deleted, "group"), json!(["idle"]));
    assert!(cluster.commits("idle").is_empty());
}

#[tokio::test]
async fn no_control_character_of_a_name_is_printed() {
    let (cluster, name) = (cluster(1), "a\x1b[2J\n\u{9b}日本");
    cluster.set_committed(name, "t", 0, 0);
    for words in ["groups list", "groups lag", "groups lag --summary"] {
        let text = run(&cluster, words).await.text();
        assert!(text.contains(r"a\x1b[2J\n\xc2\x9b日本"), "{text:?}");
        let json = run(&cluster, &format!("{words} --json")).await;
        assert_eq!(column(&json, "group"), json!([name]));
        assert!(!json.text().trim_end().contains(char::is_control));
    }
}

#[tokio::test]
async fn a_list_that_lacks_a_broker_is_printed_and_fails() {
    let cluster = Cluster::builder().brokers(2).loopback().unwrap();
    cluster.create_topic("t", 1);
    for (group, broker) in [("a", 1), ("b", 2)] {
        cluster.set_committed(group, "t", 0, 0);
        cluster.move_group_coordinator(group, broker);
    }
    let refusal = Action::Error(ottla_testkit::ErrorCode::UNKNOWN_SERVER_ERROR);
    cluster.inject(When::request(Api::ListGroups).broker(2), refusal);
    let listed = run(&cluster, "groups list --json").await;
    listed.assert_failed_with(&["the groups of broker 2"]);
    assert_eq!(column(&listed, "group"), json!(["a"]));
}
