//! The limits on unsent records, and waiting for room.

use futures_util::future::try_join_all;
use ottla::{ErrorKind, Record};
use ottla_testkit::Action;
use ottla_tests::{Result, Stage, assert_mentions};
use tokio::time::{Instant, sleep};

use crate::common::*;

const DEFAULT_BUFFER: usize = 32 << 20;

async fn four_thousand_partitions(stage: &Stage) -> Result<()> {
    let sender = Sender::new(stage, 4000, &[]).await?;
    let mut most_buffered = 0;
    // A burst, and then small records, whose batches must not be sized by the burst's.
    for (len, rounds) in [(3000, 4), (100, 5)] {
        let value = vec![b'v'; len];
        for partition in (0..4000).cycle().take(4000 * rounds) {
            sender
                .topic
                .send(Record::new(&value).partition(partition))
                .await?;
            most_buffered = most_buffered.max(sender.producer.buffered_bytes());
        }
        sender.producer.flush().await?;
    }
    println!("at most {most_buffered} bytes were buffered");
    assert!(most_buffered <= DEFAULT_BUFFER);
    assert_eq!(sender.producer.buffered_bytes(), 0);
    assert_eq!(stage.read(&sender.name)?.len(), 4000 * 9);
    Ok(())
}

#[test]
fn four_thousand_partitions_fit_the_default_buffer() -> Result<()> {
    on_three_brokers(four_thousand_partitions)
}

#[test]
fn a_full_buffer_names_the_partition_that_fills_it() -> Result<()> {
    embedded(async |stage| {
        let settings = [("buffer.memory", "20000"), ("max.block.ms", "2000")];
        let sender = Sender::new(stage, 2, &settings).await?;
        stage.cluster().remove_leader(&sender.name, 1);
        sender.topic.partition_count().await?;
        let record = |partition| Record::new(&[0; 1000]).partition(partition);
        while sender.topic.try_send(record(1)).is_ok() {}

        let started = Instant::now();
        let refused = sender.topic.send(record(0)).await;
        let error = not_written(
            refused,
            ErrorKind::BufferFull,
            "buffer.memory (20000 bytes)",
        );
        assert_eq!(
            (error.partition(), started.elapsed()),
            (Some(1), seconds(2))
        );
        assert_mentions(&error, "has no leader");
        assert!(sender.producer.buffered_bytes() <= 20_000);
        Ok(())
    })
}

#[test]
fn a_sender_that_lacks_room_ends_the_linger_of_those_that_hold_it() -> Result<()> {
    embedded(async |stage| {
        for limit in [
            ("buffer.memory", "2000"),
            ("queue.buffering.max.messages", "10"),
        ] {
            let sender = Sender::new(stage, 4, &[limit, ("linger.ms", "50000")]).await?;
            let started = Instant::now();
            sender.send(0..1000).await?;
            assert!(started.elapsed() < seconds(1));
        }
        Ok(())
    })
}

#[test]
fn a_group_waits_quietly_under_the_limit_on_records() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("queue.buffering.max.messages", "10")]).await?;
        stage
            .cluster()
            .inject(produce(), Action::DelayReply(seconds(5)));
        sender.send(0..10).await?;
        let refused = sender.topic.try_send(Record::new("a"));
        not_written(
            refused,
            ErrorKind::BufferFull,
            "queue.buffering.max.messages (10)",
        );

        // The paused clock moves only if the sender does not spin.
        let started = Instant::now();
        sender
            .topic
            .send_all(&[Record::new("10"), Record::new("11")])
            .await?
            .await?;
        assert!(started.elapsed() >= seconds(5));
        assert_eq!(stage.values(&sender.name)?, numbers(0..12));
        Ok(())
    })
}

#[test]
fn a_group_of_many_batches_stays_within_the_buffer() -> Result<()> {
    embedded(async |stage| {
        for small_batches in [ONE_PER_BATCH, ("batch.size", "0")] {
            let sender =
                Sender::new(stage, 1, &[("buffer.memory", "1000000"), small_batches]).await?;
            let group = vec![Record::new(&[0; 100]); 1000];
            let deliveries = sender.topic.send_all(&group).await?;
            assert!(sender.producer.buffered_bytes() <= 1_000_000);
            assert_eq!(deliveries.await?.len(), 1000);
        }
        Ok(())
    })
}

#[test]
fn small_records_of_one_topic_do_not_starve_a_large_one_of_another() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(
            stage,
            1,
            &[("buffer.memory", "50000"), ("batch.size", "2000")],
        )
        .await?;
        stage
            .cluster()
            .inject(produce().always(), Action::DelayReply(millis(50)));
        let quiet = sender.producer.topic(stage.topic(1)?);
        let flood = tokio::spawn(async move {
            while sender.topic.send(Record::new(&[0; 500])).await.is_ok() {}
        });
        sleep(seconds(1)).await;

        let started = Instant::now();
        quiet.write(Record::new(&[0; 30_000])).await?;
        assert!(started.elapsed() < seconds(5));
        assert!(!flood.is_finished());
        Ok(())
    })
}

#[test]
fn a_small_record_does_not_overtake_a_large_one_that_waits() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("buffer.memory", "10000")]).await?;
        stage
            .cluster()
            .inject(produce(), Action::DelayReply(seconds(1)));
        let values = [text(5000, 0), text(6000, 0), text(1, 0)];
        try_join_all(
            values
                .iter()
                .map(|value| sender.topic.write(Record::new(value))),
        )
        .await?;
        assert_eq!(stage.values(&sender.name)?, values);
        Ok(())
    })
}
