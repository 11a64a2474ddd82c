//! Every mechanism on real Kafka, whose sessions last three seconds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use ottla::{Acks, Client, Compression, Config, Connecting, Connector, Record, Socket, Token};
use ottla_rig::{Codec, Isolation, NewRecord, NewTopic, PASSWORD, Secured, USERNAME};
use tokio::io::{self, DuplexStream};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::support::{KAFKA, SECOND, read, real, round_trip, unique, with};
use crate::token_server::{TokenServer, unsigned_token};

const SECURITY: &str = "org.apache.kafka.common.security";
const LISTENERS: [Secured; 2] = [Secured::SaslPlaintext, Secured::SaslSsl];

pub(crate) fn password_login(mechanism: &str) -> String {
    format!("sasl.mechanisms={mechanism}\nsasl.username={USERNAME}\nsasl.password={PASSWORD}")
}

/// Each mechanism in librdkafka's dialect.
fn librdkafka_logins() -> [String; 4] {
    let unsigned = "sasl.mechanisms=OAUTHBEARER\nenable.sasl.oauthbearer.unsecure.jwt=true
                    sasl.oauthbearer.config=principal=alice extension_trace=1";
    let [plain, scram_256, scram_512] =
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(password_login);
    [plain, scram_256, scram_512, unsigned.to_owned()]
}

fn java_logins() -> [String; 4] {
    let password = format!("username=\"{USERNAME}\" password='{PASSWORD}'");
    [
        ("PLAIN", "plain.PlainLoginModule", &*password),
        ("SCRAM-SHA-256", "scram.ScramLoginModule", &password),
        ("SCRAM-SHA-512", "scram.ScramLoginModule", &password),
        (
            "OAUTHBEARER",
            "oauthbearer.OAuthBearerLoginModule",
            "unsecuredLoginStringClaim_sub=alice",
        ),
    ]
    .map(|(mechanism, module, options)| {
        format!(
            "sasl.mechanism={mechanism}\nsasl.jaas.config={SECURITY}.{module} required {options};"
        )
    })
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn every_mechanism_works_in_both_dialects_with_and_without_tls() -> Result<()> {
    for listener in LISTENERS {
        for login in [librdkafka_logins(), java_logins()].concat() {
            round_trip(with(real(listener)?, &login)?)
                .await
                .context(login)?;
        }
    }
    Ok(())
}

/// Counts the sockets that reach the broker, and those on which it hangs up.
#[derive(Clone, Default)]
struct Counting {
    opened: Arc<AtomicUsize>,
    hung_up: Arc<AtomicUsize>,
}

impl Connector for Counting {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        Box::pin(async move {
            let stream = TcpStream::connect((host, port)).await?;
            stream.set_nodelay(true)?;
            self.opened.fetch_add(1, Ordering::Relaxed);
            let (client_end, relay_end) = io::duplex(1 << 20);
            tokio::spawn(relay(relay_end, stream, self.hung_up.clone()));
            Ok(Box::new(client_end) as Box<dyn Socket>)
        })
    }
}

async fn relay(client: DuplexStream, broker: TcpStream, hung_up: Arc<AtomicUsize>) {
    let (mut from_client, mut to_client) = io::split(client);
    let (mut from_broker, mut to_broker) = broker.into_split();
    tokio::select! {
        biased;
        _ = io::copy(&mut from_client, &mut to_broker) => {}
        copied = io::copy(&mut from_broker, &mut to_client) => {
            let has_client_left = copied.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
            hung_up.fetch_add(usize::from(!has_client_left), Ordering::Relaxed);
        }
    }
}

/// Produces and consumes for over two sessions, idles for more than one, and goes on.
async fn outlast_sessions(config: Config, acks: Acks) -> Result<()> {
    let sockets = Counting::default();
    let client = Client::connect(config.connector(sockets.clone())).await?;
    let name = unique("topic");
    let producer = client.producer().acks(acks).build()?;
    let topic = producer.topic(&name);
    topic.write(Record::new("first")).await?;
    let mut consumer = client
        .consumer()
        .group(unique("group"))
        .subscribe([&name])
        .build()?;
    read(&mut consumer, 1).await?;
    consumer.commit().await?;

    let mut numbers = 0..;
    for (idle, busy) in [(0, 7), (4, 1)] {
        sleep(idle * SECOND).await;
        let end = Instant::now() + busy * SECOND;
        while Instant::now() < end {
            let values: Vec<_> = numbers
                .by_ref()
                .take(20)
                .map(|n: u32| n.to_string())
                .collect();
            for value in &values {
                drop(topic.send(Record::new(value)).await?);
            }
            assert_eq!(read(&mut consumer, values.len()).await?, values);
        }
    }
    assert_eq!(
        sockets.hung_up.load(Ordering::Relaxed),
        0,
        "a connection was lost"
    );
    // Seven kinds of request have a socket each. Replacing them at every renewal would take 28.
    assert!(sockets.opened.load(Ordering::Relaxed) < 14);
    producer.close().await?;
    Ok(consumer.close().await?)
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn every_mechanism_renews_its_session_under_load_without_losing_a_connection() -> Result<()> {
    let mut runs = JoinSet::new();
    for (listener, acks) in LISTENERS.into_iter().zip([Acks::None, Acks::All]) {
        for login in librdkafka_logins() {
            runs.spawn(outlast_sessions(with(real(listener)?, &login)?, acks));
        }
    }
    runs.join_all().await.into_iter().collect()
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn short_lived_tokens_from_a_token_server_are_replaced_in_time() -> Result<()> {
    let server = TokenServer::start(false, |_| {
        (200, TokenServer::grant(&unsigned_token("alice", 6)))
    })
    .await?;
    let config = with(real(Secured::SaslSsl)?, &server.settings())?;
    outlast_sessions(config, Acks::All).await?;
    assert!(server.requests().len() >= 3);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_token_for_another_principal_costs_a_connection_and_no_record() -> Result<()> {
    let issued = Arc::new(AtomicUsize::new(0));
    let counter = issued.clone();
    let config = with(real(Secured::SaslPlaintext)?, "sasl.mechanism=OAUTHBEARER")?;
    let config = config.token_provider(move || {
        let principal = format!("session-{}", counter.fetch_add(1, Ordering::Relaxed));
        async move { Ok(Token::new(unsigned_token(&principal, 4))) }
    });
    let sockets = Counting::default();
    let client = Client::connect(config.connector(sockets.clone())).await?;
    let topic = client.producer().build()?.topic(unique("topic"));
    let mut offsets = BTreeSet::new();
    let mut count = 0;
    let deadline = Instant::now() + 120 * SECOND;
    // Two sockets are there from the start, and each refused renewal adds one.
    while issued.load(Ordering::Relaxed) < 4 || sockets.opened.load(Ordering::Relaxed) < 4 {
        assert!(Instant::now() < deadline, "no connection was replaced");
        offsets.insert(topic.write(Record::new("a")).await?.offset);
        count += 1;
    }
    assert_eq!(offsets.len(), count);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn scram_escapes_the_user_name_and_takes_the_password_as_it_is() -> Result<()> {
    // SASLprep would turn the Roman numeral into two letters.
    let (name, password) = ("a=b,c", "p\u{2168}ss");
    let file = crate::support::PKI.path("scram.properties");
    std::fs::write(&file, "SCRAM-SHA-512=iterations=8192,password=p\\u2168ss")?;
    ottla_rig::Tool::java("ConfigCommand", &KAFKA.direct_bootstrap())
        .args([
            "--alter",
            "--entity-type",
            "users",
            "--entity-name",
            name,
            "--add-config-file",
        ])
        .arg(file)
        .run()?;
    let config = with(real(Secured::SaslSsl)?, "sasl.mechanism=SCRAM-SHA-512")?;
    round_trip(config.sasl_username(name).sasl_password(password)).await
}

/// Under the `no-c` feature, this is what checks zstd in Rust against the C library.
#[tokio::test]
#[ignore = "needs real Kafka"]
async fn zstd_over_tls_is_exchanged_with_javas_client() -> Result<()> {
    let (topic, witness) = (unique("topic"), KAFKA.witness());
    let values = ["java ".repeat(40_000), "ottla ".repeat(40_000)];
    witness.create_topic(&NewTopic::new(&topic))?;
    witness
        .writer(&topic)
        .codec(Codec::Zstd)
        .write(&[NewRecord::new(values[0].as_str())])?;

    let client = Client::connect(with(real(Secured::SaslSsl)?, &password_login("PLAIN"))?).await?;
    let producer = client.producer().compression(Compression::Zstd).build()?;
    producer
        .topic(&topic)
        .write(Record::new(&values[1]))
        .await?;
    let mut consumer = client
        .consumer()
        .group(unique("group"))
        .subscribe([&topic])
        .build()?;
    assert!(read(&mut consumer, 2).await? == values);
    let stored = witness.read(&topic, Isolation::ReadCommitted)?;
    assert!(stored[1].value.as_deref() == Some(values[1].as_bytes()));
    Ok(())
}
