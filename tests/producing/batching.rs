//! When batches leave, and what they hold.

use ottla::{Compression, Record};
use ottla_testkit::{Action, Api};
use ottla_tests::{Result, Stage, scenario};
use tokio::time::{Instant, sleep};

use crate::common::*;

#[test]
fn write_ends_the_default_linger_but_not_one_that_was_set() -> Result<()> {
    embedded(async |stage| {
        for (settings, send_takes, write_takes) in
            [(&[][..], 5, 0), (&[("linger.ms", "50")], 50, 50)]
        {
            let sender = Sender::new(stage, 1, settings).await?;
            sender.write(0..1).await?;
            let started = Instant::now();
            sender.write(1..2).await?;
            assert_eq!(started.elapsed(), millis(send_takes));
            sender.topic.write(Record::new("2")).await?;
            assert_eq!(started.elapsed(), millis(send_takes + write_takes));
        }
        Ok(())
    })
}

#[test]
fn a_full_batch_and_a_flush_do_not_linger() -> Result<()> {
    embedded(async |stage| {
        let settings = [("linger.ms", "60000"), ("batch.num.messages", "10")];
        let sender = Sender::new(stage, 1, &settings).await?;
        sender.send(0..25).await?;
        sleep(seconds(59)).await;
        assert_eq!(stage.values(&sender.name)?, numbers(0..20));
        sender.producer.flush().within(millis(1)).await?;
        assert_eq!(stage.values(&sender.name)?, numbers(0..25));
        Ok(())
    })
}

#[test]
fn no_batch_is_larger_than_batch_size() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("batch.size", "1000")]).await?;
        sender.write(0..2000).await?;
        let mut batches = stage.cluster().batches(&sender.name, 0);
        batches.pop();
        assert!(batches.len() > 10);
        assert!(
            batches
                .iter()
                .all(|batch| (950..=1000).contains(&batch.size))
        );
        Ok(())
    })
}

#[test]
fn one_request_carries_all_of_a_brokers_partitions() -> Result<()> {
    on_three_brokers(async |stage| {
        let sender = Sender::new(stage, 30, &[]).await?;
        for partition in 0..30 {
            sender
                .topic
                .send(Record::new("a").partition(partition))
                .await?;
        }
        sender.producer.flush().await?;
        assert_eq!(stage.cluster().request_count(Api::Produce), 3);
        Ok(())
    })
}

#[test]
fn a_batch_stays_open_while_its_broker_has_no_free_slot() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("max.in.flight", "1")]).await?;
        let slow = stage
            .cluster()
            .inject(produce(), Action::DelayReply(seconds(2)));
        for number in 0..50 {
            sender.send(number..number + 1).await?;
            sleep(millis(20)).await;
        }
        sender.producer.flush().await?;
        slow.assert_fired();
        assert_eq!(stamps(stage.cluster(), &sender.name), [(0, 0), (0, 1)]);
        Ok(())
    })
}

/// Sends to a topic with the producer's codec, and to one with its own.
async fn send_with_two_codecs(stage: &Stage, topic_settings: Settings<'_>) -> Result<[String; 2]> {
    let names = [stage.name("usual"), stage.name("special")];
    let builder = stage
        .client()
        .await?
        .producer()
        .compression(Compression::Lz4);
    let producer = builder
        .topic_compression(&names[1], Compression::Zstd, Some(9))
        .build()?;
    for name in &names {
        stage.create_topic(name, 1, topic_settings)?;
        producer
            .topic(name)
            .send(Record::new(&text(20_000, 0)))
            .await?;
    }
    producer.flush().await.ok();
    Ok(names)
}

scenario!(a_topics_own_codec_fits_a_record_that_the_usual_one_cannot);
async fn a_topics_own_codec_fits_a_record_that_the_usual_one_cannot(stage: &Stage) -> Result<()> {
    // Only zstd has entropy coding, which takes a quarter off random letters.
    let [usual, special] = send_with_two_codecs(stage, &[("max.message.bytes", "13000")]).await?;
    assert_eq!(stage.values(&usual)?.len(), 0);
    assert_eq!(stage.values(&special)?, [text(20_000, 0)]);
    Ok(())
}

#[test]
fn each_topic_is_written_in_its_codec() -> Result<()> {
    embedded(async |stage| {
        let names = send_with_two_codecs(stage, &[]).await?;
        let codecs = names.map(|name| stage.cluster().batches(&name, 0)[0].compression);
        assert_eq!(codecs, [Compression::Lz4, Compression::Zstd]);
        Ok(())
    })
}

#[test]
fn a_batch_that_would_grow_is_sent_plain() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("compression.type", "gzip")]).await?;
        sender.write(0..1).await?;
        assert_eq!(
            stage.cluster().batches(&sender.name, 0)[0].compression,
            Compression::None
        );
        Ok(())
    })
}

#[test]
fn batches_that_are_compressed_on_other_threads_keep_their_order() -> Result<()> {
    embedded(async |stage| {
        let settings = [
            ("compression.type", "gzip"),
            ("compression.threads", "3"),
            ONE_PER_BATCH,
        ];
        let sender = Sender::new(stage, 1, &settings).await?;
        let len = |number| if number % 2 == 0 { 200_000 } else { 100 };
        let values: Vec<_> = (0..20).map(|number| text(len(number), number)).collect();
        for value in &values {
            sender.topic.send(Record::new(value)).await?;
        }
        sender.producer.close().await?;
        assert!(stage.values(&sender.name)? == values);
        Ok(())
    })
}
