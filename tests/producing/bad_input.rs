//! What can never work fails quickly, and names its cause.

use ottla::{Client, ErrorKind, Record};
use ottla_testkit::{Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage, Version, assert_mentions, scenario};
use tokio::time::Instant;

use crate::common::*;

#[test]
fn an_unreachable_cluster_is_named_at_once() -> Result<()> {
    embedded(async |stage| {
        stage.kill(1)?;
        let started = Instant::now();
        let error = Client::connect(stage.config()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Network);
        assert_mentions(&error, &stage.cluster().broker_address(1));
        assert!(started.elapsed().is_zero());
        Ok(())
    })
}

#[test]
fn a_bad_name_size_partition_or_time_is_refused_without_asking_the_cluster() -> Result<()> {
    embedded(async |stage| {
        let Sender {
            producer,
            topic,
            name,
        } = Sender::new(stage, 1, &[]).await?;
        topic.partition_count().await?;
        stage.freeze(1)?;
        let started = Instant::now();
        for name in ["", ".", "with space", "naïve", &"x".repeat(250)] {
            let topic = producer.topic(name);
            not_written(
                topic.send(Record::new("a")).await,
                ErrorKind::InvalidTopic,
                "",
            );
            not_written(
                topic.try_send(Record::new("a")),
                ErrorKind::InvalidTopic,
                "",
            );
        }
        let huge = vec![0; 2 << 20];
        let unasked = producer.topic("unasked").send(Record::new(&huge)).await;
        not_written(
            unasked,
            ErrorKind::RecordTooLarge,
            "max.request.size (1048576 bytes)",
        );
        for (record, kind, words) in [
            (
                Record::new(&huge),
                ErrorKind::RecordTooLarge,
                "max.request.size",
            ),
            (
                Record::new("a").partition(-2),
                ErrorKind::InvalidRecord,
                "partition",
            ),
            (
                Record::new("a").timestamp(-2),
                ErrorKind::InvalidRecord,
                "timestamp",
            ),
        ] {
            not_written(topic.send(record.clone()).await, kind, words);
            not_written(
                topic.send_all(&[Record::new("fine"), record]).await,
                kind,
                words,
            );
        }
        assert!(started.elapsed().is_zero());

        stage.thaw(1)?;
        producer.close().await?;
        assert!(stage.read(&name)?.is_empty());
        Ok(())
    })
}

#[test]
fn what_can_never_fit_the_buffer_does_not_wait_for_it() -> Result<()> {
    embedded(async |stage| {
        let settings = [
            ("buffer.memory", "10000"),
            ("queue.buffering.max.messages", "50"),
        ];
        let topic = Sender::new(stage, 1, &settings).await?.topic;
        let too_large = ErrorKind::RecordTooLarge;
        not_written(
            topic.send(Record::new(&[0; 10_000])).await,
            too_large,
            "buffer.memory",
        );
        let heavy = vec![Record::new(&[0; 1000]); 10];
        not_written(topic.send_all(&heavy).await, too_large, "buffer.memory");
        let many = vec![Record::new("a"); 51];
        not_written(
            topic.send_all(&many).await,
            too_large,
            "queue.buffering.max.messages",
        );
        Ok(())
    })
}

#[test]
fn a_broker_that_refuses_idempotence_is_never_worked_around_silently() -> Result<()> {
    embedded(async |stage| {
        stage.cluster().deny_idempotence();
        let sender = Sender::new(stage, 1, &[]).await?;
        let started = Instant::now();
        let refused = sender.topic.write(Record::new("a")).await;
        not_written(
            refused,
            ErrorKind::Authorization,
            "enable.idempotence=false",
        );
        assert!(started.elapsed() < seconds(1));

        let plain = Sender::to(
            stage,
            sender.name.clone(),
            &[("enable.idempotence", "false")],
        )
        .await?;
        assert_eq!(plain.write(0..1).await?, [0]);
        stage.cluster().allow_all();
        assert_eq!(sender.write(1..2).await?, [1]);
        Ok(())
    })
}

#[test]
fn a_broker_that_only_ever_fails_to_give_an_id_is_named_in_the_time_out() -> Result<()> {
    embedded(async |stage| {
        let when = When::request(Api::InitProducerId).always();
        refuse(stage.cluster(), when, ErrorCode::UNKNOWN_SERVER_ERROR);
        let sender = Sender::new(stage, 1, &[]).await?;
        let late = sender.topic.write(Record::new("a")).await;
        not_written(late, ErrorKind::Timeout, "enable.idempotence=false");
        Ok(())
    })
}

#[test]
fn a_denied_topic_names_its_acls_and_holds_up_no_other() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        let (known, never_seen) = (stage.topic(1)?, stage.topic(1)?);
        sender.producer.topic(&known).partition_count().await?;
        let started = Instant::now();
        for name in [known, never_seen] {
            stage.cluster().deny_topic(&name);
            let refused = sender.producer.topic(&name).write(Record::new("a")).await;
            not_written(refused, ErrorKind::Authorization, "ACLs");
        }
        assert_eq!(sender.write(0..1).await?, [0]);
        assert!(started.elapsed() < seconds(1));
        Ok(())
    })
}

const IN_THE_YEAR_2100: i64 = 4_102_444_800_000;

scenario!(kafka_4_refuses_a_record_from_the_far_future);
async fn kafka_4_refuses_a_record_from_the_far_future(stage: &Stage) -> Result<()> {
    let sender = Sender::new(stage, 1, &[]).await?;
    let record = Record::new("a").timestamp(IN_THE_YEAR_2100);
    let refused = sender.topic.write(record).await;
    not_written(refused, ErrorKind::InvalidRecord, "timestamp");
    assert_eq!(sender.write(0..1).await?, [0]);
    Ok(())
}

scenario!(
    kafka_3_takes_a_record_from_the_far_future,
    v3_9 = Setup::new().version(Version::V3_9)
);
async fn kafka_3_takes_a_record_from_the_far_future(stage: &Stage) -> Result<()> {
    let sender = Sender::new(stage, 1, &[]).await?;
    let record = Record::new("a").timestamp(IN_THE_YEAR_2100);
    sender.topic.write(record).await?;
    assert_eq!(stage.read(&sender.name)?[0].timestamp, IN_THE_YEAR_2100);
    Ok(())
}

#[test]
fn acks_zero_cannot_be_idempotent() -> Result<()> {
    embedded(async |stage| {
        let builder = stage.client().await?.producer().set("acks", "0")?;
        let error = builder.idempotence(true).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(&error, "acks=0");
        Ok(())
    })
}
