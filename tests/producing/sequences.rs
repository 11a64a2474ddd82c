//! Sequences, epochs, and how many batches may be in flight.

use ottla::{Client, ErrorKind, Record};
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use ottla_tests::{Logs, Result};
use tokio::time::sleep;

use crate::common::*;

#[test]
fn the_sequence_of_an_abandoned_batch_is_never_used_again() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("delivery.timeout.ms", "5000")]).await?;
        let lost = Action::ErrorAfterEffect(ErrorCode::REQUEST_TIMED_OUT);
        let fault = stage.cluster().inject(produce().always(), lost);
        unknown(
            sender.topic.write(Record::new("0")).await,
            ErrorKind::Timeout,
            "error 7",
        );
        fault.remove();
        assert_eq!(sender.write(1..2).await?, [1]);
        assert_eq!(stamps(stage.cluster(), &sender.name), [(0, 0), (1, 0)]);
        Ok(())
    })
}

#[test]
fn a_batch_goes_alone_while_the_broker_may_not_know_the_producer() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (
            stage.cluster(),
            Sender::new(stage, 1, &[ONE_PER_BATCH]).await?,
        );
        // At the start, and after a long pause.
        for range in [0..10, 10..20] {
            let fault = refuse(cluster, produce(), ErrorCode::NOT_LEADER_OR_FOLLOWER);
            sender.write(range).await?;
            fault.assert_fired();
            sleep(seconds(60)).await;
            cluster.forget_producers();
        }
        assert_eq!(stage.values(&sender.name)?, numbers(0..20));
        Ok(())
    })
}

#[test]
fn five_batches_are_in_flight_and_no_more_whatever_the_setting() -> Result<()> {
    embedded(async |stage| {
        let settings = [("max.in.flight", "100"), ONE_PER_BATCH];
        let sender = Sender::new(stage, 1, &settings).await?;
        sender.write(0..1).await?;
        stage.freeze(1)?;
        sender.send(1..21).await?;
        let counts = sender
            .producer
            .close()
            .within(seconds(1))
            .await
            .unwrap_err()
            .undelivered();
        assert_eq!(
            counts.map(|counts| (counts.unknown, counts.not_written)),
            Some((5, 15))
        );
        Ok(())
    })
}

#[test]
fn a_topic_that_is_denied_for_a_moment_keeps_its_sequence() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        sender.write(0..2).await?;
        let denial = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let in_metadata = refuse(cluster, When::request(Api::Metadata).times(3), denial);
        refuse(cluster, produce().times(3), denial);
        sender.write(2..4).await?;
        in_metadata.assert_fired();
        assert_eq!(stamps(cluster, &sender.name), [(0, 0), (0, 2)]);
        Ok(())
    })
}

#[test]
fn a_duplicate_is_written_but_has_no_offset() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        let duplicate = Action::ErrorAfterEffect(ErrorCode::DUPLICATE_SEQUENCE_NUMBER);
        stage.cluster().inject(produce(), duplicate);
        assert_eq!(sender.write(0..3).await?, [0; 0]);
        assert_eq!(sender.write(3..4).await?, [3]);
        Ok(())
    })
}

#[test]
fn the_batches_behind_a_failed_one_go_on_under_a_new_epoch() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[ONE_PER_BATCH]).await?;
        sender.write(0..1).await?;
        refuse(stage.cluster(), produce(), ErrorCode::INVALID_RECORD);
        let refused = sender.topic.send(Record::new("refused")).await?;
        sender.write(1..4).await?;
        not_written(refused.await, ErrorKind::InvalidRecord, "error 87");
        assert_eq!(stage.values(&sender.name)?, numbers(0..4));
        assert_eq!(
            stamps(stage.cluster(), &sender.name),
            [(0, 0), (1, 0), (1, 1), (1, 2)]
        );
        Ok(())
    })
}

#[test]
fn a_broker_that_has_lost_records_is_reported_and_written_to_again() -> Result<()> {
    embedded(async |stage| {
        let logs = Logs::collect();
        let sender = Sender::new(stage, 1, &[ONE_PER_BATCH]).await?;
        sender.write(0..3).await?;
        stage.cluster().truncate(&sender.name, 0, 1);
        sender.write(3..6).await?;
        assert_eq!(stage.values(&sender.name)?, ["0", "3", "4", "5"]);
        assert!(
            logs.text()
                .contains("lost records that it had acknowledged")
        );
        Ok(())
    })
}

#[test]
fn a_batch_that_may_be_written_is_not_renumbered() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        cluster.inject(produce(), Action::CloseAfterEffect);
        refuse(cluster, produce(), ErrorCode::UNKNOWN_PRODUCER_ID);
        unknown(
            sender.topic.write(Record::new("0")).await,
            ErrorKind::Broker,
            "error 59",
        );
        sender.write(1..2).await?;
        assert_eq!(stage.values(&sender.name)?, numbers(0..2));
        Ok(())
    })
}

#[test]
fn a_batch_is_not_renumbered_behind_a_later_one_that_may_be_written() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (
            stage.cluster(),
            Sender::new(stage, 1, &[ONE_PER_BATCH]).await?,
        );
        sender.write(0..1).await?;
        cluster.forget_producers();
        refuse(cluster, produce(), ErrorCode::LEADER_NOT_AVAILABLE);
        cluster.inject(produce(), Action::CloseAfterEffect);
        let mut deliveries = sender.send(1..3).await?;
        not_written(
            deliveries.remove(0).await,
            ErrorKind::Broker,
            "behind later records",
        );
        unknown(deliveries.remove(0).await, ErrorKind::Broker, "twice");
        assert_eq!(stage.values(&sender.name)?, ["0", "2"]);
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn a_producer_whose_epochs_run_out_takes_a_new_id() -> Result<()> {
    let cluster = Cluster::builder().first_producer_epoch(32_766).in_memory();
    cluster.create_topic("orders", 1);
    let topic = Client::connect(cluster.config())
        .await?
        .producer()
        .build()?
        .topic("orders");
    for _ in 0..3 {
        topic.write(Record::new("written")).await?;
        refuse(&cluster, produce(), ErrorCode::INVALID_RECORD);
        topic.write(Record::new("refused")).await.unwrap_err();
    }
    assert_eq!(
        stamps(&cluster, "orders"),
        [(32_766, 0), (32_767, 0), (32_766, 0)]
    );
    let batches = cluster.batches("orders", 0);
    assert!(batches[2].producer_id > batches[0].producer_id);
    Ok(())
}

#[test]
fn a_gapless_producer_writes_nothing_after_a_failed_or_lost_record() -> Result<()> {
    embedded(async |stage| {
        for code in [
            ErrorCode::INVALID_RECORD,
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        ] {
            let settings = [("enable.gapless.guarantee", "true"), ONE_PER_BATCH];
            let sender = Sender::new(stage, 1, &settings).await?;
            sender.write(0..1).await?;
            refuse(stage.cluster(), produce(), code);
            for delivery in sender.send(1..10).await? {
                assert_eq!(delivery.await.unwrap_err().code(), Some(code.0));
            }
            not_written(
                sender.topic.send(Record::new("a")).await,
                ErrorKind::Closed,
                "gapless",
            );
            assert_eq!(stage.values(&sender.name)?, ["0"]);
        }
        Ok(())
    })
}
