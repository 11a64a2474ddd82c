//! Batches that are sent again.

use ottla::{ErrorKind, Record};
use ottla_testkit::{Action, Api, ErrorCode};
use ottla_tests::Result;
use tokio::time::{Instant, sleep};

use crate::common::*;

#[test]
fn no_fault_in_a_full_pipeline_loses_doubles_or_reorders() -> Result<()> {
    let faults = [
        Action::Close,
        Action::CloseAfterEffect,
        Action::CutReply(9),
        Action::Drop,
        Action::DropReply,
        Action::Omit,
        Action::Delay(seconds(40)),
        Action::ReplyBody(Vec::new()),
        Action::ReplyRaw(vec![0xff; 64]),
        Action::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Action::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        Action::Error(ErrorCode::NOT_ENOUGH_REPLICAS),
        Action::ErrorAfterEffect(ErrorCode::REQUEST_TIMED_OUT),
        Action::ErrorAfterEffect(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND),
        Action::ErrorAfterEffect(ErrorCode::UNKNOWN_SERVER_ERROR),
    ];
    embedded(async |stage| {
        for action in faults {
            for skipped in [0, 1, 7] {
                let sender = Sender::new(stage, 1, &[ONE_PER_BATCH]).await?;
                let fault = stage
                    .cluster()
                    .inject(produce().skip(skipped).times(2), action.clone());
                assert_eq!(
                    sender.write(0..20).await?,
                    Vec::from_iter(0..20),
                    "{fault:?}"
                );
                assert_eq!(fault.fired(), 2);
                sleep(seconds(60)).await;
                assert_eq!(stage.values(&sender.name)?, numbers(0..20), "{fault:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn without_idempotence_a_retry_is_not_overtaken() -> Result<()> {
    embedded(async |stage| {
        let sender =
            Sender::new(stage, 1, &[("enable.idempotence", "false"), ONE_PER_BATCH]).await?;
        let fault = refuse(
            stage.cluster(),
            produce().skip(3),
            ErrorCode::NOT_LEADER_OR_FOLLOWER,
        );
        sender.write(0..20).await?;
        fault.assert_fired();
        assert_eq!(stage.values(&sender.name)?, numbers(0..20));
        assert_eq!(stage.cluster().request_count(Api::InitProducerId), 0);
        Ok(())
    })
}

#[test]
fn without_idempotence_a_lost_reply_doubles_but_loses_nothing() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[("acks", "1"), ONE_PER_BATCH]).await?;
        let _lost = stage.lose_replies(Api::Produce, &[2]);
        sender.write(0..3).await?;
        assert_eq!(stage.values(&sender.name)?, ["0", "1", "1", "2"]);
        Ok(())
    })
}

#[test]
fn the_wait_doubles_up_to_its_maximum_until_the_retries_run_out() -> Result<()> {
    embedded(async |stage| {
        let settings = [
            ("retries", "4"),
            ("retry.backoff.ms", "1000"),
            ("retry.backoff.max.ms", "4000"),
        ];
        let sender = Sender::new(stage, 1, &settings).await?;
        let fault = refuse(
            stage.cluster(),
            produce().always(),
            ErrorCode::LEADER_NOT_AVAILABLE,
        );
        let delivery = sender.topic.send(Record::new("a")).await?;
        fault.wait_until_fired(1).await;
        for (attempt, wait) in (2..).zip([1000, 2000, 4000, 4000]) {
            let started = Instant::now();
            fault.wait_until_fired(attempt).await;
            let jittered = millis(wait * 8 / 10)..=millis(wait * 12 / 10 + 1);
            assert!(
                jittered.contains(&started.elapsed()),
                "{:?}",
                started.elapsed()
            );
        }
        let error = not_written(delivery.await, ErrorKind::Broker, "gave up after 4 retries");
        assert_eq!((error.code(), fault.fired()), (Some(5), 5));
        Ok(())
    })
}

#[test]
fn a_later_refusal_does_not_make_an_unknown_outcome_known() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        cluster.inject(produce(), Action::CloseAfterEffect);
        refuse(cluster, produce(), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        unknown(
            sender.topic.write(Record::new("a")).await,
            ErrorKind::Authorization,
            "ACLs",
        );
        assert_eq!(stage.values(&sender.name)?, ["a"]);
        Ok(())
    })
}

#[test]
fn an_error_code_from_the_future_fails_only_its_batch_as_unknown() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        refuse(stage.cluster(), produce(), ErrorCode(9999));
        let error = unknown(
            sender.topic.write(Record::new("a")).await,
            ErrorKind::Broker,
            "9999",
        );
        assert_eq!(
            (error.code(), error.partition(), error.broker()),
            (Some(9999), Some(0), Some(1))
        );
        assert_eq!(sender.write(0..1).await?, [0]);
        Ok(())
    })
}

#[test]
fn a_throttle_is_waited_out_on_the_same_connection() -> Result<()> {
    embedded(async |stage| {
        let (cluster, sender) = (stage.cluster(), Sender::new(stage, 1, &[]).await?);
        cluster.inject(produce(), Action::Throttle(seconds(45)));
        sender.write(0..1).await?;
        let (started, connections) = (Instant::now(), cluster.connections_accepted());
        assert_eq!(sender.write(1..2).await?, [1]);
        assert!(started.elapsed() >= seconds(45));
        assert_eq!(cluster.connections_accepted(), connections);
        assert_eq!(cluster.request_count(Api::Produce), 2);
        Ok(())
    })
}

#[test]
fn too_few_replicas_is_retried_and_then_reported_with_the_setting() -> Result<()> {
    on_three_brokers(async |stage| {
        let cluster = stage.cluster();
        let sender =
            Sender::with_topic_settings(stage, &[("min.insync.replicas", "3")], &[]).await?;
        cluster.set_in_sync_count(&sender.name, 0, 1);
        for value in ["3", "2"] {
            cluster.set_topic_config(&sender.name, "min.insync.replicas", value);
            let late = sender.topic.write(Record::new("a")).await;
            not_written(
                late,
                ErrorKind::Timeout,
                &format!("min.insync.replicas={value}"),
            );
        }

        let deliveries = sender.send(0..1).await?;
        let late = sender.producer.flush().within(seconds(5)).await;
        unknown(late, ErrorKind::Timeout, "min.insync.replicas=2");
        cluster.set_in_sync_count(&sender.name, 0, 2);
        assert_eq!(offsets(deliveries).await?, [0]);
        Ok(())
    })
}
