//! Each condition is set up on real Kafka, and must be named.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use ottla_rig::{Kafka, NewRecord, NewTopic, Result, Tool, Version, wait_for};
use tokio::net::TcpSocket;

use super::Report;
use crate::process::Ottla;

const PATIENCE: Duration = Duration::from_secs(90);

/// Two brokers, on which a topic has two replicas and needs one.
fn kafka() -> &'static Kafka {
    static KAFKA: OnceLock<Kafka> = OnceLock::new();
    KAFKA.get_or_init(|| Kafka::builder().brokers(2).start().unwrap())
}

fn create(topic: NewTopic) -> Result<()> {
    kafka().witness().create_topic(&topic)
}

async fn report(flags: &str) -> Report {
    Report::of(&kafka().bootstrap(), flags).await
}

fn ottla(words: &str) -> Ottla {
    Ottla::new(words).arg("-b").arg(kafka().bootstrap())
}

fn wait_for_members(group: &str, count: usize) -> Result<()> {
    wait_for("the group to be stable", PATIENCE, || {
        let group = kafka().witness().group(group)?;
        Ok(group.filter(|it| it.state == "Stable" && it.members.len() == count))
    })?;
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_healthy_set_up_passes_and_unwise_settings_are_named() -> Result<()> {
    create(NewTopic::new("healthy").partitions(2))?;
    let writer = kafka().witness().writer("healthy");
    writer.begin(&[NewRecord::new("paid")])?.commit()?;
    ottla("consume -t healthy -G healthy -e")
        .run()
        .await
        .bytes();
    report("-G healthy").await.assert_healthy();
    report("-t healthy -G not-yet").await.assert_healthy();

    for (flags, status, check, word) in [
        (
            "-X session.timeout.ms=5999",
            "failure",
            "session",
            "group.min.session.timeout.ms (6000)",
        ),
        (
            "-X session.timeout.ms=1800001",
            "failure",
            "session",
            "group.max.session.timeout.ms (1800000)",
        ),
        (
            "-X heartbeat.interval.ms=15001",
            "advice",
            "heartbeat",
            "heartbeat.interval.ms",
        ),
        (
            "-X auto.commit.interval.ms=999",
            "advice",
            "commits",
            "auto.commit.interval.ms",
        ),
        (
            "-X max.request.size=1048589",
            "failure",
            "record size",
            "max.message.bytes (1048588)",
        ),
        (
            "-G team#1",
            "advice",
            "group name",
            "group.id team#1 has '#'",
        ),
    ] {
        let report = report(&format!("-t healthy {flags}")).await;
        report.assert_only(status, check, &[word]);
    }
    let at_the_limits = "-t healthy -X session.timeout.ms=6000 heartbeat.interval.ms=2000 \
                         auto.commit.interval.ms=1000 max.request.size=1048588";
    report(at_the_limits).await.assert_healthy();
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn too_few_replicas_are_named() -> Result<()> {
    create(NewTopic::new("tight").config("min.insync.replicas", 2))?;
    let words = ["min.insync.replicas=2 and 2 replicas", "one broker is down"];
    report("-t tight")
        .await
        .assert_only("failure", "replication", &words);

    // Kafka 4 needs no more replicas than there are.
    create(
        NewTopic::new("single")
            .replication(1)
            .config("min.insync.replicas", 2),
    )?;
    ottla("produce -t single").feed("paid").await.bytes();
    report("-t single")
        .await
        .assert_only("advice", "replication", &["single replica"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn spare_members_are_named_in_either_protocol() -> Result<()> {
    create(NewTopic::new("narrow"))?;
    for protocol in ["classic", "consumer"] {
        let words = format!("consume -t narrow -G {protocol} -X group.protocol={protocol}");
        let _first = ottla(&words).spawn();
        wait_for_members(protocol, 1)?;
        report(&format!("-G {protocol}")).await.assert_healthy();
        let _second = ottla(&words).spawn();
        wait_for_members(protocol, 2)?;
        let report = report(&format!("-G {protocol}")).await;
        report.assert_only(
            "advice",
            "members",
            &["2 members for 1 partition", "group.id"],
        );
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_share_group_is_not_taken_for_one_that_does_not_exist() -> Result<()> {
    create(NewTopic::new("queue"))?;
    let _member = Tool::java("consumer.ConsoleShareConsumer", &kafka().bootstrap())
        .args(["--topic", "queue", "--group", "sharing"])
        .spawn()?;
    let listed = async || ottla("groups list").run().await.text();
    let deadline = Instant::now() + PATIENCE;
    while !listed().await.contains("sharing") {
        assert!(Instant::now() < deadline, "the share group never came");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }

    let words = ["it is a share group", "kafka-share-groups.sh"];
    let report = report("-t queue -G sharing").await;
    report.assert_only("failure", "members", &words);
    for command in ["describe", "lag", "reset -t queue --to earliest"] {
        let ended = ottla(&format!("groups {command} sharing")).run().await;
        ended.assert_failed_with(&words);
    }
    let absent = ottla("groups describe absent").run().await;
    absent.assert_failed_with(&["no such group"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn an_offset_that_retention_has_passed_is_named() -> Result<()> {
    create(NewTopic::new("aged"))?;
    ottla("produce -t aged").feed("a\nb\nc\nd\n").await.bytes();
    ottla("consume -t aged -G slow -c 1").run().await.bytes();
    kafka().witness().delete_records("aged", 0, 1)?;
    report("-G slow").await.assert_healthy();
    kafka().witness().delete_records("aged", 0, 3)?;
    let words = ["aged-0 now starts at 3", "group is at 1", "retention.ms"];
    report("-X group.id=slow")
        .await
        .assert_only("failure", "offsets", &words);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_timestamp_in_the_future_is_named() -> Result<()> {
    const SETTING: &str = "message.timestamp.after.max.ms";
    create(NewTopic::new("early").config(SETTING, i64::MAX))?;
    let later = SystemTime::now().duration_since(UNIX_EPOCH)? + Duration::from_secs(3 * 86_400);
    let mut records = ["a", "b", "c"].map(NewRecord::new);
    records[1].timestamp = Some(later.as_millis().try_into()?);
    kafka().witness().writer("early").write(&records)?;
    let words = ["early-0", "3 days in the future at offset 1", SETTING];
    report("-t early")
        .await
        .assert_only("advice", "timestamps", &words);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_long_open_transaction_is_named() -> Result<()> {
    create(NewTopic::new("held").config("retention.ms", -1))?;
    let writer = kafka().witness().writer("held");
    writer.write(&[NewRecord::new("readable")])?;
    // The time of an event is not the age of the transaction that writes it.
    let open = writer.begin(&[NewRecord::new("held").timestamp(1000)])?;
    let young = report("-t held").await;
    young.assert_has("ok", "transactions", &["has been open for"]);

    let flags = "-t held -X transaction.timeout.ms=500";
    let words = ["held-0 wait at offset 1", "transaction.timeout.ms (600000)"];
    report(flags)
        .await
        .assert_only("failure", "transactions", &words);
    open.commit()?;
    report(flags).await.assert_healthy();
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn offline_and_under_replicated_partitions_are_named() -> Result<()> {
    let kafka = Kafka::builder().brokers(2).start()?;
    let witness = kafka.witness();
    witness.create_topic(&NewTopic::new("lone").placement([[2]]))?;
    witness.create_topic(&NewTopic::new("pair").placement([[1, 2]]))?;
    // Asking for a group's coordinator would have created the topic of the offsets.
    for _ in 0..2 {
        let report = Report::of(&kafka.bootstrap(), "-G first").await;
        report.assert_has("ok", "topics", &["2 to check"]);
    }

    kafka.broker(2).terminate()?;
    wait_for("the loss to be known", PATIENCE, || {
        let is_offline = witness.partitions("lone")?[0].leader.is_none();
        Ok((is_offline && witness.partitions("pair")?[0].in_sync == [1]).then_some(()))
    })?;
    let report = Report::of(&kafka.bootstrap(), "").await;
    report.assert_has("failure", "partitions", &["lone-0 is offline", "[2]"]);
    let words = [
        "pair-0 is under-replicated",
        "1 of 2",
        "min.insync.replicas",
        "[2]",
    ];
    report.assert_has("failure", "partitions", &words);
    report.assert_has("skipped", "timestamps", &["1 partition"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn an_old_broker_is_checked_as_far_as_it_answers() -> Result<()> {
    let kafka = Kafka::builder().version(Version::V2_8).start()?;
    let (witness, servers) = (kafka.witness(), kafka.bootstrap());
    witness.create_topic(&NewTopic::new("strict").config("min.insync.replicas", 2))?;
    let produce = Ottla::new("produce -t strict -X retries=0 -b").arg(&servers);
    produce
        .feed("paid")
        .await
        .assert_failed_with(&["NotEnoughReplicas"]);
    let report = Report::of(&servers, "-t strict -G new").await;
    report.assert_only("failure", "replication", &["1 replica", "always"]);

    witness.create_topic(&NewTopic::new("held"))?;
    let writer = witness.writer("held");
    let open = writer.begin(&[NewRecord::new("held").timestamp(1000)])?;
    // Its coordinators do not tell of their transactions, as none does of one that hangs.
    let report = Report::of(&servers, "-t held -X transaction.timeout.ms=500").await;
    let words = ["held-0 wait at offset 0", "kafka-transactions.sh abort"];
    report.assert_has("failure", "transactions", &words);

    // A record of 1970 does not make its transaction old: this one ends in good time.
    let commit = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        open.commit()
    };
    let (report, committed) = tokio::join!(Report::of(&servers, "-t held"), commit);
    report.assert_has("ok", "transactions", &["none holds up readers"]);
    committed?;
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn an_advertised_address_that_cannot_be_reached_is_named() -> Result<()> {
    let refusing = TcpSocket::new_v4()?;
    refusing.bind(([127, 0, 0, 1], 0).into())?;
    let advertised = refusing.local_addr()?;
    let kafka = Kafka::builder()
        .setting("advertised.listeners", format!("PLAINTEXT://{advertised}"))
        .start()?;
    let report = Report::of(&kafka.bootstrap(), "").await;
    report.assert_has("ok", "bootstrap", &[&kafka.bootstrap()]);
    let words = [
        "fails at TCP",
        &advertised.to_string(),
        "advertised.listeners",
    ];
    report.assert_only("failure", "broker 1", &words);
    Ok(())
}

#[cfg(all(feature = "tls", feature = "sasl"))]
#[tokio::test]
#[ignore = "needs real Kafka"]
async fn each_mistake_in_security_fails_at_its_step() -> Result<()> {
    use ottla_rig::Secured::{SaslPlaintext, SaslSsl, Ssl};
    use ottla_rig::{PASSWORD, Pki, USERNAME};

    let pki = Pki::new()?;
    let kafka = Kafka::builder().secure(&pki).start()?;
    let at = |listener| kafka.broker(1).secure_address(listener);
    let tls = |ca| {
        format!(
            "-X security.protocol=SSL ssl.ca.location={}",
            pki.path(ca).display()
        )
    };
    let login = |ca, password| {
        format!(
            "{} security.protocol=SASL_SSL sasl.mechanism=SCRAM-SHA-512 \
             sasl.username={USERNAME} sasl.password={password}",
            tls(ca)
        )
    };
    let right = Report::of(&at(SaslSsl), &login("ca.pem", PASSWORD)).await;
    right.assert_healthy();
    right.assert_has(
        "ok",
        "broker 1",
        &["name look-up, TCP, TLS, versions, SASL, metadata"],
    );
    assert!(!right.0.to_string().contains(PASSWORD));

    for (listener, flags, words) in [
        (
            SaslSsl,
            login("missing.pem", PASSWORD),
            ["fails at TLS", "ssl.ca.location"],
        ),
        (
            SaslSsl,
            login("other-ca.pem", PASSWORD),
            ["fails at TLS", "trusted CA"],
        ),
        (
            SaslPlaintext,
            login("ca.pem", PASSWORD),
            ["fails at TLS", "security.protocol"],
        ),
        (
            Ssl,
            tls("ca.pem"),
            ["fails at TLS", "ssl.certificate.location"],
        ),
        (
            Ssl,
            String::new(),
            ["fails at versions", "security.protocol"],
        ),
        (
            SaslSsl,
            login("ca.pem", "wrong"),
            ["fails at SASL", "sasl.password"],
        ),
        (
            SaslSsl,
            tls("ca.pem"),
            ["fails at metadata", "security.protocol to SASL_SSL"],
        ),
    ] {
        let report = Report::of(&at(listener), &flags).await;
        report.assert_only("failure", "bootstrap", &words);
    }
    Ok(())
}
