//! The output, and what needs a fault or no broker at all.

use ottla::{Client, Config, Connecting, Connector, Socket, Step};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use tokio::net::{TcpListener, TcpSocket};

use super::Report;
use crate::process::Ottla;

fn replicated() -> Cluster {
    let cluster = Cluster::builder().brokers(3).loopback().unwrap();
    cluster.create_topic_with("t", 3, &[("min.insync.replicas", "2")]);
    cluster
}

async fn report(cluster: &Cluster, flags: &str) -> Report {
    Report::of(&cluster.bootstrap_servers(), flags).await
}

#[tokio::test]
async fn each_check_that_passes_takes_one_short_line_and_nothing_changes() {
    let cluster = replicated();
    cluster.seed("t", 0, ["a", "b"]);
    cluster.set_committed("g", "t", 0, 1);
    let text = Ottla::on(&cluster, "doctor -t t -G g").run().await.text();
    assert_eq!(text.lines().count(), 16, "{text}");
    let is_short_pass = |line: &str| line.starts_with("ok ") && line.len() <= 90;
    assert!(text.lines().all(is_short_pass), "{text}");

    let absent = report(&cluster, "-t absent -G new").await;
    absent.assert_only("failure", "topics", &["absent"]);
    assert_eq!(cluster.topics(), ["t"]);
    for api in [
        Api::Produce,
        Api::InitProducerId,
        Api::JoinGroup,
        Api::ConsumerGroupHeartbeat,
        Api::OffsetCommit,
    ] {
        assert_eq!(cluster.request_count(api), 0, "{api:?}");
    }
}

#[tokio::test]
async fn three_replicas_of_which_one_may_acknowledge_alone_are_named() {
    let cluster = replicated();
    cluster.create_topic_with("lax", 1, &[("min.insync.replicas", "1")]);
    let words = ["lax has min.insync.replicas=1", "one disk"];
    let report = report(&cluster, "-t lax").await;
    report.assert_only("advice", "replication", &words);
}

#[tokio::test]
async fn a_fault_of_many_topics_is_cut_short_and_names_are_made_safe() {
    let cluster = crate::cluster(1);
    (0..14).for_each(|index| cluster.create_topic(&format!("t{index}"), 1));
    let command = Ottla::on(&cluster, "doctor -G").arg("g\x1b[2J");
    let text = command.run().await.text();
    assert_eq!(text.matches("has a single replica").count(), 10, "{text}");
    assert!(text.contains("and 5 more"), "{text}");
    assert!(
        text.contains(r"g\x1b[2J") && !text.contains('\x1b'),
        "{text}"
    );
    assert_eq!(report(&cluster, "").await.with_status("advice").count(), 15);
}

#[tokio::test]
async fn a_dead_bootstrap_server_fails_only_if_no_other_works() -> std::io::Result<()> {
    let refusing = TcpSocket::new_v4()?;
    refusing.bind(([127, 0, 0, 1], 0).into())?;
    let refusing = refusing.local_addr()?.to_string();
    let words = ["fails at TCP", &refusing, "refused", "bootstrap.servers"];
    let alone = Report::of(&refusing, "").await;
    alone.assert_only("failure", "bootstrap", &words);

    let cluster = replicated();
    let servers = format!("{refusing},{}", cluster.broker_address(2));
    let among_others = Report::of(&servers, "").await;
    among_others.assert_only("advice", "bootstrap", &words);
    among_others.assert_has("ok", "broker 3", &["name look-up, TCP, versions, metadata"]);
    Ok(())
}

#[tokio::test]
async fn a_time_out_names_the_step_that_it_came_in() -> std::io::Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let flags = "-X socket.connection.setup.timeout.ms=1000";
    let report = Report::of(&silent.local_addr()?.to_string(), flags).await;
    report.assert_only("failure", "bootstrap", &["fails at versions", "no answer"]);
    Ok(())
}

#[tokio::test]
async fn an_advertised_name_that_is_unknown_here_fails_at_its_look_up() {
    struct KnowsOnlyTheFirst<C>(C);

    impl<C: Connector> Connector for KnowsOnlyTheFirst<C> {
        fn resolve<'a>(&'a self, host: &'a str) -> Connecting<'a, Vec<String>> {
            match host {
                "broker-1.invalid" => self.0.resolve(host),
                _ => Box::pin(async { Err(std::io::Error::other("no such name")) }),
            }
        }

        fn connect<'a>(&'a self, address: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
            self.0.connect(address, port)
        }
    }

    let cluster = Cluster::builder().brokers(2).in_memory();
    let config = Config::from(cluster.broker_address(1));
    let config = config.connector(KnowsOnlyTheFirst(cluster.connector()));
    let brokers = Client::probe(config).await.unwrap().brokers;
    assert_eq!(brokers[0].passed.last(), Some(&Step::Metadata));
    let (step, error) = brokers[1].failure.as_ref().unwrap();
    assert_eq!((*step, brokers[1].passed.len()), (Step::NameLookup, 0));
    assert!(error.to_string().contains("no such name"), "{error}");
}

#[tokio::test]
async fn a_broker_without_a_version_in_common_is_named() {
    let cluster = Cluster::builder().max_version(Api::Fetch, -1).loopback();
    let report = report(&cluster.unwrap(), "").await;
    report.assert_only("failure", "bootstrap", &["fails at versions", "Fetch"]);
}

#[tokio::test]
async fn settings_that_cannot_work_are_findings() {
    let cluster = replicated();
    let unknown = report(&cluster, "-X lingr.ms=1").await;
    unknown.assert_only("failure", "client", &["lingr.ms", "linger.ms?"]);
    let at_odds = report(&cluster, "-X acks=1 enable.idempotence=true").await;
    at_odds.assert_only("failure", "settings", &["acks=1"]);
    let flags = "-X group.protocol=consumer session.timeout.ms=1000";
    report(&cluster, flags).await.assert_healthy();
}

#[tokio::test]
async fn what_may_not_be_asked_is_skipped_unless_the_client_needs_it_too() {
    let cluster = replicated();
    let refusal = Action::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let fault = cluster.inject(When::request(Api::DescribeConfigs).always(), refusal);
    let modest = report(&cluster, "-t t").await;
    fault.assert_fired();
    assert_eq!(modest.0["ok"], true);
    for check in ["session", "replication", "record size"] {
        modest.assert_has("skipped", check, &[]);
    }
    fault.remove();

    cluster.deny_topic("t");
    report(&cluster, "-t t")
        .await
        .assert_only("failure", "topics", &["t"]);
}
