//! Which partition a record goes to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering};

use ottla::{Partitioner, Record};
use ottla_rig::{NewRecord, Tool};
use ottla_testkit::Action;
use ottla_tests::{Result, Setup, Stage};
use tokio::time::{Instant, sleep};

use crate::common::*;

/// Keys of every length that a hash's tail can have, some with bytes that are negative in Java.
fn keys() -> Vec<String> {
    (0..120)
        .map(|number| format!("{number}{}", "é".repeat(number % 5)))
        .collect()
}

async fn partitions_of(sender: &Sender, keys: &[String]) -> Result<Vec<i32>> {
    let records: Vec<_> = keys.iter().map(|key| Record::new(key).key(key)).collect();
    let written = sender.topic.send_all(&records).await?.await?;
    Ok(written.iter().map(|written| written.partition).collect())
}

/// Sends a record without a key every 20 ms, and counts those that are written in each partition.
async fn trickle(stage: &Stage, sender: &Sender, count: usize) -> Result<BTreeMap<i32, usize>> {
    for number in 0..count {
        sender.send(number..number + 1).await?;
        sleep(millis(20)).await;
    }
    let mut counts = BTreeMap::new();
    for record in stage.read(&sender.name)? {
        *counts.entry(record.partition).or_default() += 1;
    }
    Ok(counts)
}

#[test]
#[ignore = "needs real Kafka"]
fn keys_land_where_java_puts_them() -> Result<()> {
    Setup::new().run_real(async |stage| {
        let sender = Sender::new(stage, 7, &[]).await?;
        let keys = [keys(), vec![String::new()]].concat();
        let records: Vec<_> = keys
            .iter()
            .map(|key| NewRecord::new("java").key(&**key))
            .collect();
        let by_java = stage
            .kafka()
            .witness()
            .writer(&sender.name)
            .write(&records)?;
        let by_java: Vec<_> = by_java.iter().map(|position| position.partition).collect();
        assert_eq!(partitions_of(&sender, &keys).await?, by_java);
        Ok(())
    })
}

#[test]
#[ignore = "needs real Kafka"]
fn keys_land_where_librdkafka_puts_them() -> Result<()> {
    Setup::new().run_real(async |stage| {
        for hash in ["consistent", "murmur2", "fnv1a"] {
            for partitioner in [hash.to_owned(), format!("{hash}_random")] {
                let sender = Sender::new(stage, 7, &[("partitioner", &partitioner)]).await?;
                let mut lines: Vec<_> = keys().iter().map(|key| format!("{key}:{key}")).collect();
                if partitioner == hash {
                    lines.push("no key".to_owned());
                    sender.topic.write(Record::new("no key")).await?;
                }
                Tool::kcat(&stage.kafka().bootstrap())
                    .args(["-P", "-K:", "-t", &sender.name, "-X"])
                    .arg(format!("partitioner={partitioner}"))
                    .input(lines.join("\n") + "\n")
                    .run()?;
                partitions_of(&sender, &keys()).await?;

                let stored = stage.read(&sender.name)?;
                let places: BTreeSet<_> =
                    stored.iter().map(|it| (it.text(), it.partition)).collect();
                assert_eq!(
                    (stored.len(), places.len()),
                    (2 * lines.len(), lines.len()),
                    "{partitioner}"
                );
            }
        }
        Ok(())
    })
}

#[test]
fn a_key_keeps_its_partition_while_another_has_no_leader() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 5, &[]).await?;
        let placed = keys()
            .into_iter()
            .zip(partitions_of(&sender, &keys()).await?);
        let (keys, before): (Vec<_>, Vec<_>) =
            placed.filter(|(_, partition)| *partition != 0).unzip();
        stage.cluster().remove_leader(&sender.name, 0);
        let later = Sender::to(stage, sender.name, &[]).await?;
        assert_eq!(partitions_of(&later, &keys).await?, before);
        Ok(())
    })
}

#[test]
fn an_explicit_partition_overrides_the_applications_partitioner() -> Result<()> {
    embedded(async |stage| {
        let by_length = Partitioner::custom(|_, key, count| Some(key?.len() as u32 % count));
        let producer = stage
            .client()
            .await?
            .producer()
            .partitioner(by_length)
            .build()?;
        let topic = producer.topic(stage.topic(4)?);
        let record = Record::new("a").key("seven..");
        assert_eq!(topic.write(record.clone()).await?.partition, 3);
        assert_eq!(topic.write(record.partition(1)).await?.partition, 1);
        assert!(topic.write(Record::new("left open")).await?.partition < 4);
        Ok(())
    })
}

#[test]
fn records_without_a_key_share_a_batch_and_batches_take_turns() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 4, &[]).await?;
        for _ in 0..8 {
            sender.write(0..10).await?;
        }
        for partition in 0..4 {
            let batches = stage.cluster().batches(&sender.name, partition);
            assert_eq!(
                Vec::from_iter(batches.iter().map(|batch| batch.records)),
                [10, 10]
            );
        }
        Ok(())
    })
}

#[test]
fn records_without_a_key_avoid_a_leaderless_partition_until_it_is_back() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 2, &[]).await?;
        stage.cluster().remove_leader(&sender.name, 0);
        assert_eq!(trickle(stage, &sender, 50).await?, [(1, 50)].into());
        stage.cluster().move_leader(&sender.name, 0, 1);
        sleep(seconds(6)).await;
        assert_eq!(
            trickle(stage, &sender, 50).await?,
            [(0, 25), (1, 75)].into()
        );
        Ok(())
    })
}

#[test]
fn records_without_a_key_avoid_a_broker_that_does_not_answer() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 2, &[]).await?);
        sender.topic.partition_count().await?;
        cluster.freeze_broker(stage.leader(&sender.name, 0)?);
        // Like any real broker, the healthy one has a backlog too.
        let latency = cluster.inject(produce().always(), Action::DelayReply(millis(30)));
        let counts = trickle(stage, &sender, 200).await?;
        latency.assert_fired();
        assert!(counts[&1] > 150, "{counts:?}");
        Ok(())
    })
}

#[test]
fn records_without_a_key_go_mostly_to_the_faster_broker() -> Result<()> {
    Setup::new().brokers(2).run_embedded(async |stage| {
        let sender = Sender::new(stage, 2, &[]).await?;
        let to_slow = produce().broker(stage.leader(&sender.name, 0)?).always();
        stage
            .cluster()
            .inject(to_slow, Action::DelayReply(millis(400)));
        let counts = trickle(stage, &sender, 200).await?;
        assert!(counts[&1] > 5 * counts[&0], "{counts:?}");
        Ok(())
    })
}

#[test]
fn a_partitioner_that_keeps_count_is_asked_once_for_a_send_that_waits() -> Result<()> {
    embedded(async |stage| {
        let turns = AtomicU32::new(0);
        let in_turn = move |_: &str, _: Option<&[u8]>, count| {
            Some(turns.fetch_add(1, Ordering::Relaxed) % count)
        };
        let producer = stage.client().await?.producer();
        let producer = producer.set("buffer.memory", "1048576")?;
        let producer = producer.partitioner(Partitioner::custom(in_turn)).build()?;
        let topic = producer.topic(stage.topic(7)?);
        let slow = Action::Delay(seconds(1));
        stage.cluster().inject(produce().always(), slow);

        let (value, started) = (text(100_000, 1), Instant::now());
        let mut deliveries = Vec::new();
        for _ in 0..50 {
            deliveries.push(topic.send(Record::new(&value)).await?);
        }
        assert!(started.elapsed() > seconds(2), "the sends must wait");
        for (turn, delivery) in (0..).zip(deliveries) {
            assert_eq!(delivery.await?.partition, turn % 7);
        }
        Ok(())
    })
}
