//! What the tests share.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use ottla::{Client, Compression, Config, Consumer, Error, ErrorKind, Record, Topic};
use ottla_rig::{Kafka, Pki, Secured};
pub(crate) use ottla_rig::{Logs, unique};
use tokio::time::timeout;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
const LIMIT: Duration = Duration::from_secs(120);

pub(crate) static PKI: LazyLock<Pki> = LazyLock::new(|| Pki::new().unwrap());

/// One broker, whose SASL sessions last three seconds.
pub(crate) static KAFKA: LazyLock<Kafka> = LazyLock::new(|| {
    let builder = Kafka::builder().secure(&PKI);
    builder
        .setting("connections.max.reauth.ms", 3000)
        .start()
        .unwrap()
});

/// Adds lines of `name=value`, in which `@` begins a path in the [`PKI`].
pub(crate) fn with(config: Config, lines: &str) -> Result<Config> {
    let lines = lines.replace('@', &PKI.path("").to_string_lossy());
    let mut pairs = lines.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.try_fold(config, |config, (name, value)| config.set(name, value))?)
}

/// Has only the address of a listener of [`KAFKA`], and patience for a slow machine's new topics.
pub(crate) fn bare(listener: Secured) -> Config {
    Config::from(KAFKA.broker(1).secure_address(listener)).topic_propagation(LIMIT)
}

/// Reaches a listener of [`KAFKA`] in its protocol, with the right CA and no credentials.
pub(crate) fn real(listener: Secured) -> Result<Config> {
    let config = bare(listener).set("security.protocol", listener.protocol())?;
    match listener {
        Secured::SaslPlaintext => Ok(config),
        _ => with(config, "ssl.ca.location=@ca.pem"),
    }
}

/// Writes a record of many TLS records' length and a compressed one, and reads them in a group.
pub(crate) async fn round_trip(config: Config) -> Result<()> {
    let client = Client::connect(config).await?;
    let topic = unique("topic");
    let values = ["plain ".repeat(50_000), "compressed ".repeat(1000)];
    for (value, codec) in values.iter().zip([Compression::None, Compression::Zstd]) {
        let producer = client.producer().compression(codec).build()?;
        producer.topic(&topic).write(Record::new(value)).await?;
        producer.close().await?;
    }
    let mut consumer = client
        .consumer()
        .group(unique("group"))
        .subscribe([&topic])
        .build()?;
    assert!(read(&mut consumer, values.len()).await? == values);
    Ok(consumer.close().await?)
}

pub(crate) async fn read(consumer: &mut Consumer, count: usize) -> Result<Vec<String>> {
    let mut values = Vec::new();
    while values.len() < count {
        let records = timeout(LIMIT, consumer.poll())
            .await
            .context("records are missing")??;
        for record in &records {
            values.push(String::from_utf8(
                record.value().unwrap_or_default().to_vec(),
            )?);
        }
        records.done();
    }
    Ok(values)
}

/// Asserts that connecting fails in this way, with all of these words.
pub(crate) async fn assert_refused(config: Config, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = Client::connect(config).await else {
        panic!("it connected, instead of failing with {words:?}");
    };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(
            error.to_string().contains(word),
            "{word:?} is not in: {error}"
        );
    }
    error
}

/// A member of a group that reads `topic`, and a producer's handle on it.
pub(crate) fn both_ends(client: &Client) -> Result<(Consumer, Topic)> {
    let consumer = client.consumer().group("group").subscribe(["topic"]);
    Ok((consumer.build()?, client.producer().build()?.topic("topic")))
}
