//! Topics as maps.

use std::collections::BTreeMap;

use ottla::{BoxError, Decoder, ErrorKind, Json, Record, Start, Table, Text};
use ottla_testkit::SeedRecord;
use ottla_tests::{Logs, Result, Setup, Stage, assert_says, eventually, millis, scenario, seconds};
use tokio::time::timeout;

type Prices = Table<String, u32>;

async fn load(stage: &Stage, topic: &str) -> ottla::Result<Prices> {
    let client = ottla::Client::connect(stage.config().group(topic)).await?;
    client.consumer().load_table(topic, Text, Json).await
}

fn contents(table: &Prices) -> BTreeMap<String, u32> {
    let entries = table.entries().into_iter();
    entries.map(|(key, value)| (key, *value.unwrap())).collect()
}

scenario!(a_table_loads_the_latest_values_and_follows_its_topic, on every version);
async fn a_table_loads_the_latest_values_and_follows_its_topic(stage: &Stage) -> Result<()> {
    let name = stage.name("prices");
    stage.create_topic(&name, 3, &[("cleanup.policy", "compact")])?;
    let topic = stage.client().await?.producer().build()?.topic(&name);
    let empty = load(stage, &name).await?;
    assert!(empty.is_empty());
    for number in 0..5000 {
        let (key, value) = ((number % 100).to_string(), number.to_string());
        topic.send(Record::new(&value).key(&key)).await?;
    }
    for key in 0..98 {
        topic.write(Record::tombstone(&key.to_string())).await?;
    }
    topic.write(Record::new("4998").key("98")).await?;
    topic.write(Record::new("4999").key("99")).await?;

    let table = load(stage, &name).await?;
    let expected = [("98".into(), 4998), ("99".into(), 4999)].into();
    assert_eq!(contents(&table), expected);
    empty.catch_up().await?;
    assert_eq!(contents(&empty), expected);

    topic.write(Record::new("7").key("new")).await?;
    let elsewhere = table.clone();
    let is_there = move || Ok(elsewhere.get("new")?.as_deref() == Some(&7));
    tokio::spawn(eventually("it has followed", is_there)).await??;
    assert_eq!(stage.committed(&name, &name)?, [].into());
    Ok(())
}

scenario!(a_table_catches_up_behind_transactions);
async fn a_table_catches_up_behind_transactions(stage: &Stage) -> Result<()> {
    let (name, client) = (stage.topic(1)?, stage.client().await?);
    let table = load(stage, &name).await?;
    let mut transactional = client.producer().transactional(stage.name("id")).await?;
    let topic = transactional.topic(&name);
    let transaction = transactional.begin().await?;
    let doomed = transaction.send(&topic, Record::new("1").key("aborted"));
    doomed.await?.await?;
    let plain = client.producer().build()?.topic(&name);
    plain.write(Record::new("2").key("behind")).await?;

    assert!(timeout(millis(1500), table.catch_up()).await.is_err());
    transaction.abort().await?;
    table.catch_up().await?;
    assert_eq!(contents(&table), [("behind".into(), 2)].into());
    Ok(())
}

#[test]
fn a_bad_value_fails_its_key_and_a_bad_key_is_left_out() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, logs) = (stage.topic(1)?, Logs::collect());
        let records = [
            SeedRecord::new("1").key("a"),
            SeedRecord::new("one").key("a"),
            SeedRecord::new("2").key(b"\xff"),
            SeedRecord::new("3"),
            SeedRecord::new("4").key("b"),
        ];
        stage.cluster().seed(&name, 0, records);
        let table = load(stage, &name).await?;
        assert_says(&table.get("a").unwrap_err(), ErrorKind::Encoding, &["@1"]);
        assert_eq!((table.len(), table.get("b")?), (2, Some(4.into())));
        assert!(logs.text().contains("@2 cannot be decoded"));
        assert!(logs.text().contains("@3 has no key"));
        Ok(())
    })
}

#[test]
fn a_decoder_that_panics_fails_only_its_key() -> Result<()> {
    struct FirstByte;
    impl Decoder<u8> for FirstByte {
        fn decode(&self, bytes: &[u8]) -> Result<u8, BoxError> {
            Ok(bytes[0])
        }
    }
    Setup::new().run_embedded(async |stage| {
        let name = stage.topic(1)?;
        let records = [SeedRecord::new("").key("a"), SeedRecord::new([7]).key("b")];
        stage.cluster().seed(&name, 0, records);
        let builder = stage.client().await?.consumer();
        let table = builder.load_table(&name, Text, FirstByte).await?;
        let error = table.get("a").unwrap_err();
        assert_says(&error, ErrorKind::Encoding, &["the decoder panicked"]);
        assert_eq!(table.get("b")?, Some(7.into()));
        Ok(())
    })
}

#[test]
fn a_table_forgets_what_its_topic_no_longer_holds() -> Result<()> {
    Setup::new().brokers(3).run_embedded(async |stage| {
        let (name, cluster) = (stage.topic(1)?, stage.cluster());
        let put = |key| cluster.seed(&name, 0, [SeedRecord::new("1").key(key)]);
        _ = (put("kept"), put("truncated"));
        let table = load(stage, &name).await?;
        let only = |keys: &[&str]| Ok(contents(&table).keys().eq(keys));

        cluster.truncate(&name, 0, 1);
        put("later");
        eventually("it is cut", || only(&["kept", "later"])).await?;

        cluster.delete_topic(&name);
        cluster.create_topic(&name, 1);
        put("new");
        eventually("it is replaced", || only(&["new"])).await
    })
}

#[test]
fn a_missing_topic_fails_the_load_and_a_dropped_table_hangs_up() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let error = load(stage, "missing").await.unwrap_err();
        assert_says(&error, ErrorKind::UnknownTopic, &["missing"]);
        drop(load(stage, &stage.topic(1)?).await?);
        tokio::time::sleep(seconds(5)).await;
        assert_eq!(stage.cluster().connection_count(), 0);
        Ok(())
    })
}

#[test]
fn a_topic_that_comes_back_with_fewer_partitions_leaves_no_key_behind() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, cluster) = (stage.topic(2)?, stage.cluster());
        cluster.seed(&name, 1, [SeedRecord::new("1").key("old")]);
        let table = load(stage, &name).await?;
        cluster.delete_topic(&name);
        cluster.create_topic(&name, 1);
        cluster.seed(&name, 0, [SeedRecord::new("2").key("new")]);
        eventually("it has followed", || Ok(table.get("new")?.is_some())).await?;
        assert_eq!(contents(&table), [("new".into(), 2)].into());
        Ok(())
    })
}

#[test]
fn a_partition_that_cannot_be_read_fails_every_wait_for_it() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, cluster) = (stage.topic(1)?, stage.cluster());
        let table = load(stage, &name).await?;
        cluster.seed(&name, 0, [SeedRecord::new("1").key("a")]);
        cluster.corrupt_batch(&name, 0, 0);
        for _ in 0..2 {
            tokio::time::sleep(seconds(10)).await;
            let caught_up = timeout(seconds(60), table.catch_up()).await?;
            assert_says(&caught_up.unwrap_err(), ErrorKind::Corrupt, &["offset 0"]);
        }
        let loaded = timeout(seconds(60), load(stage, &name)).await?;
        assert_says(&loaded.unwrap_err(), ErrorKind::Corrupt, &["offset 0"]);
        Ok(())
    })
}

#[test]
fn json_of_the_wrong_type_is_not_quoted_in_the_log() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (name, logs) = (stage.topic(1)?, Logs::collect());
        let record = SeedRecord::new(r#""private, expected private""#).key("a");
        stage.cluster().seed(&name, 0, [record]);
        let error = load(stage, &name).await?.get("a").unwrap_err();
        assert_says(&error, ErrorKind::Encoding, &["expected u32 at line 1"]);
        let told = format!("{error:?} {}", logs.text());
        assert!(!told.contains("private"), "{told}");
        Ok(())
    })
}

#[test]
fn a_table_takes_in_no_other_topic() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let (own, other) = (stage.topic(1)?, stage.topic(1)?);
        let builder = stage.client().await?.consumer();
        let builder = builder.assign_topic(other, Start::Earliest);
        let error = builder.load_table(&own, Text, Text).await.unwrap_err();
        assert_says(&error, ErrorKind::Config, &["do not subscribe or assign"]);
        Ok(())
    })
}
