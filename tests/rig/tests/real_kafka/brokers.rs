//! Starting clusters, and ending their brokers.

use std::time::Duration;

use ottla_rig::{
    ApiKey, Fault, Isolation, Kafka, NewTopic, Partition, Result, Rule, Tool, TransactionVersion,
    Version, Witness, wait_for,
};

use crate::{PATIENCE, read_values, records};

const TOPIC: &str = "replicated";

#[test]
#[ignore = "needs a JDK, Maven and kcat"]
fn three_kraft_brokers_survive_the_loss_of_any() -> Result<()> {
    let kafka = start_three(Version::V4_4)?;
    check_follower_fetching(&kafka)?;
    check_failover(&kafka)
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn three_zookeeper_brokers_survive_the_loss_of_any() -> Result<()> {
    check_failover(&start_three(Version::V2_8)?)
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn a_lone_broker_keeps_its_records_when_it_is_killed() -> Result<()> {
    for version in [Version::V2_4, Version::V4_4] {
        let kafka = Kafka::builder().version(version).start()?;
        let witness = kafka.witness();
        witness.create_topic(&NewTopic::new("kept"))?;
        witness.writer("kept").write(&records(&["before"]))?;
        kafka.broker(1).kill()?;
        kafka.broker(1).start()?;
        assert_eq!(
            read_values(&witness, "kept", Isolation::ReadCommitted)?,
            ["before"]
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn only_transaction_version_1_has_clients_add_partitions() -> Result<()> {
    for (version, adds) in [
        (TransactionVersion::V1, true),
        (TransactionVersion::V2, false),
    ] {
        let kafka = Kafka::builder()
            .transaction_version(version)
            .proxied()
            .start()?;
        kafka.witness().create_topic(&NewTopic::new("ledger"))?;
        let counter = kafka.inject(count(ApiKey::ADD_PARTITIONS_TO_TXN));
        let writer = Witness::new(&kafka.bootstrap())?.writer("ledger");
        writer.begin(&records(&["entry"]))?.commit()?;
        assert_eq!(counter.fired() > 0, adds, "{version:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn a_broker_that_cannot_start_shows_its_log() {
    let builder = Kafka::builder().setting("authorizer.class.name", "NoSuchAuthorizer");
    let message = format!("{:#}", builder.start().unwrap_err());
    assert!(message.contains("NoSuchAuthorizer"), "{message}");
}

#[test]
fn impossible_clusters_are_refused() {
    let old = Kafka::builder().version(Version::V3_9);
    let error = old
        .transaction_version(TransactionVersion::V2)
        .start()
        .unwrap_err();
    assert_eq!(error.to_string(), "Kafka 3.9.2 has no transaction.version");
    assert!(Kafka::builder().brokers(0).start().is_err());
}

fn start_three(version: Version) -> Result<Kafka> {
    let builder = Kafka::builder().version(version).brokers(3);
    let kafka = builder.proxied().follower_fetching().start()?;
    let witness = kafka.witness();
    witness.create_topic(&NewTopic::new(TOPIC).placement([[2, 3, 1]]))?;
    witness.writer(TOPIC).write(&records(&["healthy"]))?;
    assert_eq!(witness.partitions(TOPIC)?[0].replicas, [2, 3, 1]);
    Ok(kafka)
}

fn check_follower_fetching(kafka: &Kafka) -> Result<()> {
    let follower = kafka.broker(3);
    let fetches = follower.proxy().inject(count(ApiKey::FETCH));
    let _consumer = Tool::kcat(&kafka.bootstrap())
        .args(["-C", "-t", TOPIC, "-X"])
        .arg(format!("client.rack={}", follower.rack()))
        .spawn()?;
    fetches.wait_until_fired(1, PATIENCE)
}

fn check_failover(kafka: &Kafka) -> Result<()> {
    let witness = kafka.witness();
    let writer = witness.writer(TOPIC);

    kafka.broker(2).kill()?;
    assert!(kafka.broker(2).kill().is_err());
    let successor = wait_for_leader_other_than(kafka, 2)?;
    writer.write(&records(&["killed"]))?;
    kafka.broker(2).start()?;
    wait_until_all_in_sync(kafka)?;

    kafka.broker(successor).freeze()?;
    let successor_of_frozen = wait_for_leader_other_than(kafka, successor)?;
    kafka.broker(successor).thaw()?;
    wait_until_all_in_sync(kafka)?;
    writer.write(&records(&["thawed"]))?;

    kafka.broker(successor_of_frozen).terminate()?;
    assert!(!kafka.broker(successor_of_frozen).is_running());
    writer.write(&records(&["terminated"]))?;

    let values = read_values(&witness, TOPIC, Isolation::ReadCommitted)?;
    assert_eq!(values, ["healthy", "killed", "thawed", "terminated"]);
    Ok(())
}

fn wait_for_leader_other_than(kafka: &Kafka, old: i32) -> Result<i32> {
    wait_for("a new leader", PATIENCE, || {
        Ok(partition(kafka)?.leader.filter(|&leader| leader != old))
    })
}

fn wait_until_all_in_sync(kafka: &Kafka) -> Result<()> {
    wait_for("three replicas in sync", PATIENCE, || {
        Ok((partition(kafka)?.in_sync.len() == 3).then_some(()))
    })
}

fn partition(kafka: &Kafka) -> Result<Partition> {
    Ok(kafka.witness().partitions(TOPIC)?.remove(0))
}

fn count(api: ApiKey) -> Rule {
    Rule::every(1, api, Fault::DelayRequest(Duration::ZERO))
}
