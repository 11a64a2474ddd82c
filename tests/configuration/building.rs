//! What happens when properties meet a client, a producer or a consumer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla::{Client, Connecting, Connector, Record, Socket, Start};
use ottla_tests::{Logs, Result, Setup, Stage, scenario};
use tokio::time::sleep;

use crate::{assert_names, client, load};

scenario!(a_transactional_id_never_gives_a_plain_producer);
async fn a_transactional_id_never_gives_a_plain_producer(stage: &Stage) -> Result<()> {
    let name = stage.topic(1)?;
    let client = client(stage, &format!("transactional.id={}", stage.name("id"))).await?;
    assert_names(
        &client.producer().build().unwrap_err(),
        &["transactional.id", "build_transactional"],
    );

    let mut producer = client.producer().build_transactional().await?;
    let topic = producer.topic(&name);
    let transaction = producer.begin().await?;
    transaction.send(&topic, Record::new("committed")).await?;
    transaction.commit().await?;

    let cleared = client.producer().set("transactional.id", "null")?;
    cleared
        .clone()
        .build()?
        .topic(&name)
        .write(Record::new("plain"))
        .await?;
    assert_names(
        &cleared.build_transactional().await.unwrap_err(),
        &["not set"],
    );

    // A real broker writes the commit's marker after it has answered.
    let mut consumer = client
        .consumer()
        .assign_topic(&name, Start::Earliest)
        .build()?;
    consumer.poll().await?.done();
    assert_eq!(stage.values(&name)?, ["committed", "plain"]);
    Ok(())
}

#[test]
fn impossible_combinations_fail_at_build() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        for properties in [
            "enable.idempotence=true acks=1",
            "enable.idempotence=true retries=0",
            "enable.gapless.guarantee=true acks=0",
            "delivery.timeout.ms=50 linger.ms=50",
            "compression.gzip.level=10 compression.type=gzip",
            "transactional.id=",
        ] {
            let error = client(stage, properties)
                .await?
                .producer()
                .build()
                .unwrap_err();
            assert_names(&error, &[properties.split('=').next().unwrap()]);
        }
        for properties in [
            "heartbeat.interval.ms=9000 session.timeout.ms=9000",
            "partition.assignment.strategy=range group.protocol=consumer",
            "partition.assignment.strategy=",
            "group.remote.assignor=uniform",
            "fetch.max.bytes=9000 receive.message.max.bytes=8000",
        ] {
            let consumer = client(stage, properties).await?.consumer();
            let error = consumer.group("g").subscribe(["t"]).build().unwrap_err();
            assert_names(&error, &[properties.split('=').next().unwrap()]);
        }
        Ok(())
    })
}

#[test]
fn idempotence_yields_only_to_what_rules_it_out() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        for (properties, is_idempotent) in [
            ("max.in.flight=1000000 message.send.max.retries=2", true),
            ("request.required.acks=1", false),
            ("retries=0", false),
        ] {
            let name = stage.topic(1)?;
            let producer = client(stage, properties).await?.producer().build()?;
            producer.topic(&name).write(Record::new("v")).await?;
            let producer_id = stage.cluster().batches(&name, 0)[0].producer_id;
            assert_eq!(producer_id >= 0, is_idempotent, "{properties}");
        }
        Ok(())
    })
}

#[test]
fn a_codecs_own_level_is_used() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let size = async |level: &str| -> Result<usize> {
            let name = stage.topic(1)?;
            let client = client(stage, &format!("compression.type=gzip {level}")).await?;
            let value = "ab".repeat(5000);
            client
                .producer()
                .build()?
                .topic(&name)
                .write(Record::new(&value))
                .await?;
            Ok(stage.cluster().batches(&name, 0)[0].size)
        };
        assert!(size("compression.gzip.level=0").await? > 10_000);
        assert!(size("compression.zstd.level=0").await? < 1000);
        assert!(size("compression.gzip.level=0 compression.level=9").await? < 1000);
        Ok(())
    })
}

#[test]
fn a_commit_interval_of_zero_means_what_each_dialect_says() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let name = stage.topic(1)?;
        stage.write(&name, 0, ["v"])?;
        for (dialect, by_timer) in [("fetch.max.wait.ms", Some(1)), ("fetch.wait.max.ms", None)] {
            let client = client(stage, &format!("auto.commit.interval.ms=0 {dialect}=500")).await?;
            let mut consumer = client
                .consumer()
                .group(dialect)
                .subscribe([&name])
                .build()?;
            consumer.poll().await?.done();
            sleep(Duration::from_secs(30)).await;
            assert_eq!(stage.cluster().committed(dialect, &name, 0), by_timer);
            consumer.close().await?;
            assert_eq!(stage.cluster().committed(dialect, &name, 0), Some(1));
        }
        Ok(())
    })
}

/// Leads the name `seed` to wherever the broker is, as a load balancer would.
struct Balancer<C> {
    network: C,
    broker: Arc<Mutex<String>>,
}

impl<C: Connector> Connector for Balancer<C> {
    fn connect<'a>(&'a self, address: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        let broker = self.broker.lock().unwrap().clone();
        Box::pin(async move {
            match (address, broker.split_once(':').unwrap()) {
                ("seed", (host, port)) => self.network.connect(host, port.parse().unwrap()).await,
                _ => self.network.connect(address, port).await,
            }
        })
    }
}

#[test]
fn bootstrap_servers_are_asked_again_unless_recovery_is_none() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (cluster, name) = (stage.cluster(), stage.topic(1)?);
        for (strategy, recovers) in [("rebootstrap", true), ("none", false)] {
            let broker = Arc::new(Mutex::new(cluster.broker_address(1)));
            let balancer = Balancer {
                network: cluster.connector(),
                broker: broker.clone(),
            };
            let config = stage.config().bootstrap_servers("seed").connector(balancer);
            let client =
                Client::connect(config.set("metadata.recovery.strategy", strategy)?).await?;

            cluster.change_address(1);
            *broker.lock().unwrap() = cluster.broker_address(1);
            let topic = client.producer().build()?.topic(&name);
            assert_eq!(
                topic.write(Record::new("v")).await.is_ok(),
                recovers,
                "{strategy}"
            );
        }
        Ok(())
    })
}

#[test]
fn brokers_may_be_written_in_any_clients_form() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let address = stage.cluster().bootstrap_servers();
        for form in ["PLAINTEXT://{}", "my_listener://{} , ", "[{}]", "[{}, {}]"] {
            Client::connect(
                stage
                    .config()
                    .bootstrap_servers(form.replace("{}", &address)),
            )
            .await?;
        }
        Ok(())
    })
}

#[test]
fn advice_and_unknown_names_are_logged_once_and_without_values() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let logs = Logs::collect();
        let text =
            "delivery.timeout.ms=9000\nauto.commit.interval.ms=10\ndb.password=hunter2\nhunter2";
        let client = Client::connect(load(stage.config(), text)?).await?;
        let times = |word| logs.text().matches(word).count();

        client.producer().build()?;
        client.producer().build()?;
        assert_eq!(client.producer().advice().len(), 1);
        assert_eq!((times("delivery.timeout.ms"), times("auto.commit")), (1, 0));
        client.consumer().build()?;
        client.consumer().build()?;
        assert_eq!(times("auto.commit"), 1);
        assert_eq!(
            (times("db.password"), times("line 4"), times("hunter2")),
            (1, 1, 0)
        );
        Ok(())
    })
}
