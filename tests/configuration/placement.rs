//! No key moves silently.

use ottla::{Client, Outcome, Partitioner, Record};
use ottla_rig::Tool;
use ottla_tests::{Result, Setup, Stage, scenario};

use crate::{assert_names, client};

const CHOICES: [&str; 2] = [
    "partitioner=consistent_random",
    "partitioner=murmur2_random",
];

/// Where records with these keys go, in a new topic.
async fn partitions(stage: &Stage, client: &Client, keys: &[&str]) -> Result<Vec<i32>> {
    let topic = client.producer().build()?.topic(stage.topic(7)?);
    let mut partitions = Vec::new();
    for key in keys {
        partitions.push(topic.write(Record::new("v").key(key)).await?.partition);
    }
    Ok(partitions)
}

scenario!(librdkafkas_properties_hold_back_only_keyed_sends);
async fn librdkafkas_properties_hold_back_only_keyed_sends(stage: &Stage) -> Result<()> {
    let name = stage.topic(3)?;
    let producer = client(stage, "queue.buffering.max.ms=1")
        .await?
        .producer()
        .build()?;
    let topic = producer.topic(&name);
    let keyed = || Record::new("keyed").key("k");

    let error = topic.send(keyed()).await.unwrap_err();
    assert_names(&error, &["queue.buffering.max.ms", CHOICES[0], CHOICES[1]]);
    assert_eq!(error.outcome(), Some(Outcome::NotWritten));
    assert_names(&topic.try_send(keyed()).unwrap_err(), &CHOICES);
    let group = [Record::new("with a keyed one"), keyed()];
    assert_names(&topic.send_all(&group).await.unwrap_err(), &CHOICES);

    topic.write(Record::new("open")).await?;
    topic
        .write(Record::new("placed").key("k").partition(2))
        .await?;
    producer.close().await?;
    assert_eq!(stage.values(&name)?, ["open", "placed"]);
    Ok(())
}

#[test]
fn the_question_comes_with_a_name_and_goes_with_a_partitioner() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let name = stage.topic(3)?;
        let write = async |builder: ottla::ProducerBuilder| {
            builder
                .build()?
                .topic(&name)
                .write(Record::new("v").key("k"))
                .await
        };
        for properties in ["api.version.request=true", "debug=broker", "topic.acks=all"] {
            let client = client(stage, properties).await?;
            assert_names(&write(client.producer()).await.unwrap_err(), &CHOICES);
            write(client.producer().partitioner(Partitioner::Murmur2Random)).await?;
        }
        let shared = client(stage, "linger.ms=1 acks=all debug=true").await?;
        write(shared.producer().batch_records(9)).await?;
        let named = shared.producer().set("batch.num.messages", "9")?;
        assert_names(&write(named).await.unwrap_err(), &CHOICES);
        Ok(())
    })
}

#[test]
fn javas_ways_to_disregard_keys_are_honoured() -> Result<()> {
    Setup::new().run_embedded(async |stage| {
        let class = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
        let dealt = partitions(stage, &client(stage, class).await?, &["k"; 9]).await?;
        assert_eq!(dealt, [0, 1, 2, 3, 4, 5, 6, 0, 1]);

        let ignoring = client(stage, "partitioner.ignore.keys=true").await?;
        let spread = partitions(stage, &ignoring, &["k"; 20]).await?;
        assert!(spread.iter().any(|partition| *partition != spread[0]));
        Ok(())
    })
}

#[test]
#[ignore = "needs real Kafka and kcat"]
fn the_first_choice_places_keys_as_kcat_does() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let keys = ["a", "b", "order-7", "customer-1234", "ключ", "f", "g", "h"];
        let name = stage.topic(7)?;
        let kcat = Tool::kcat(&stage.kafka().bootstrap()).args(["-P", "-K:", "-t", &name]);
        kcat.input(keys.map(|key| format!("{key}:{key}\n")).concat())
            .run()?;
        let stored = stage.read(&name)?;
        let kcats = keys.map(|key| {
            stored
                .iter()
                .find(|record| record.text() == key)
                .unwrap()
                .partition
        });

        assert_eq!(
            partitions(stage, &client(stage, CHOICES[0]).await?, &keys).await?,
            kcats
        );
        assert_ne!(
            partitions(stage, &client(stage, CHOICES[1]).await?, &keys).await?,
            kcats
        );
        Ok(())
    })
}
