//! Flushing, closing, dropping, and runtimes that end.

use std::sync::mpsc;

use ottla::{Client, Error, ErrorKind, Record};
use ottla_testkit::{Action, Cluster, ErrorCode};
use ottla_tests::{Logs, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep, timeout};

use crate::common::*;

fn counts(error: &Error) -> Option<(u64, u64)> {
    error
        .undelivered()
        .map(|counts| (counts.not_written, counts.unknown))
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?)
}

#[test]
fn a_failure_that_nobody_saw_fails_every_flush_until_it_is_taken() -> Result<()> {
    embedded(async |stage| {
        let (logs, sender) = (Logs::collect(), Sender::new(stage, 1, &[]).await?);
        refuse(stage.cluster(), produce(), ErrorCode::INVALID_RECORD);
        let seen = sender.send(0..3).await?.remove(0);
        seen.await.unwrap_err();
        assert!(logs.text().contains("3 records were not written"));

        sender.write(3..4).await?;
        for result in [sender.producer.flush().await, sender.producer.close().await] {
            let error = not_written(result, ErrorKind::Undelivered, "error 87");
            assert_eq!(counts(&error), Some((2, 0)));
        }
        let failures = sender.producer.take_failures();
        assert_eq!((failures.len(), failures[0].count), (1, 2));
        assert_eq!(failures[0].error.topic(), Some(&*sender.name));
        Ok(sender.producer.close().await?)
    })
}

#[test]
fn a_failure_that_a_group_or_a_callback_reported_does_not_fail_close() -> Result<()> {
    embedded(async |stage| {
        let Sender {
            producer, topic, ..
        } = Sender::new(stage, 1, &[]).await?;
        refuse(
            stage.cluster(),
            produce().always(),
            ErrorCode::INVALID_RECORD,
        );
        let group = topic
            .send_all(&[Record::new("a"), Record::new("b")])
            .await?;
        assert_eq!(counts(&group.await.unwrap_err()), Some((2, 0)));
        let (told, heard) = mpsc::channel();
        topic
            .send_with(Record::new("c"), move |result| told.send(result).unwrap())
            .await?;
        producer.close().await?;
        not_written(heard.try_recv()?, ErrorKind::InvalidRecord, "error 87");
        Ok(())
    })
}

#[test]
fn a_flush_waits_for_earlier_records_only() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 2, &[]).await?;
        stage.cluster().remove_leader(&sender.name, 1);
        stage
            .cluster()
            .inject(produce(), Action::DelayReply(seconds(1)));
        sender
            .topic
            .send(Record::new("earlier").partition(0))
            .await?;
        let later = sender.topic.send(Record::new("later").partition(1));
        let (flushed, later) =
            tokio::join!(biased; sender.producer.flush().within(seconds(2)), later);
        flushed?;
        later?;
        assert_eq!(stage.values(&sender.name)?, ["earlier"]);
        Ok(())
    })
}

#[test]
fn past_its_deadline_a_flush_counts_the_records_and_lets_them_go_on() -> Result<()> {
    embedded(async |stage| {
        let sender = Sender::new(stage, 1, &[]).await?;
        stage
            .cluster()
            .inject(produce(), Action::DelayReply(seconds(5)));
        sender.send(0..7).await?;
        let late = sender.producer.flush().within(seconds(1)).await;
        let error = unknown(late, ErrorKind::Timeout, "has not acknowledged");
        assert_eq!(counts(&error), Some((0, 7)));
        Ok(sender.producer.flush().await?)
    })
}

#[test]
fn past_its_deadline_a_close_ends_every_record_and_every_waiting_send() -> Result<()> {
    embedded(async |stage| {
        let settings = [ONE_PER_BATCH, ("queue.buffering.max.messages", "3")];
        let sender = Sender::new(stage, 1, &settings).await?;
        stage.cluster().inject(produce(), Action::Drop);
        sender.send(0..3).await?;
        let started = Instant::now();
        let waiting = sender.topic.send(Record::new("waits"));
        let (waiting, closed) =
            tokio::join!(biased; waiting, sender.producer.close().within(seconds(2)));
        not_written(waiting, ErrorKind::Closed, "closed");
        assert_eq!(counts(&closed.unwrap_err()), Some((2, 1)));
        assert_eq!(started.elapsed(), seconds(2));
        not_written(
            sender.topic.try_send(Record::new("a")),
            ErrorKind::Closed,
            "closed",
        );
        let unasked = sender.producer.topic("unasked").try_send(Record::new("a"));
        not_written(unasked, ErrorKind::Closed, "closed");
        Ok(())
    })
}

#[test]
fn no_socket_or_task_outlives_a_close() -> Result<()> {
    on_three_brokers(async |stage| {
        let tasks = || {
            tokio::runtime::Handle::current()
                .metrics()
                .num_alive_tasks()
        };
        let (cluster, tasks_before) = (stage.cluster(), tasks());
        let sender = Sender::new(stage, 3, &[ONE_PER_BATCH]).await?;
        sender.write(0..30).await?;
        assert_eq!(cluster.connection_count(), 4);
        cluster.inject(produce(), Action::Drop);
        sender.send(30..40).await?;
        sender
            .producer
            .close()
            .within(millis(100))
            .await
            .unwrap_err();

        // The brokers' side has to run, to see the end.
        sleep(millis(1)).await;
        assert_eq!((cluster.connection_count(), tasks()), (0, tasks_before));
        Ok(())
    })
}

#[test]
fn a_dropped_producer_says_what_is_unsent_and_sends_it() -> Result<()> {
    embedded(async |stage| {
        let (logs, sender) = (
            Logs::collect(),
            Sender::new(stage, 1, &[("linger.ms", "60000")]).await?,
        );
        let (name, deliveries) = (sender.name.clone(), sender.send(0..5).await?);
        drop(sender);
        assert!(logs.text().contains("5 records were unsent"));
        timeout(seconds(1), offsets(deliveries)).await??;
        sleep(millis(1)).await;
        assert_eq!(stage.values(&name)?, numbers(0..5));
        assert_eq!(stage.cluster().connection_count(), 0);
        Ok(())
    })
}

#[test]
fn when_the_clients_runtime_ends_no_waiter_hangs() -> Result<()> {
    let (application, io) = (runtime()?, runtime()?);
    application.block_on(async {
        let cluster = Cluster::builder().loopback()?;
        cluster.create_topic("orders", 1);
        let swallowed = cluster.inject(produce(), Action::Drop);
        let client = Client::connect(cluster.config().runtime(io.handle().clone())).await?;
        let producer = client
            .producer()
            .batch_records(1_usize)
            .max_buffered_records(2_usize)
            .build()?;
        let topic = producer.topic("orders");
        let sent = topic.send(Record::new("sent")).await?;
        let queued = topic.send(Record::new("queued")).await?;
        swallowed.wait_until_fired(1).await;

        let waiters = async {
            let blocked = topic.send(Record::new("blocked"));
            tokio::join!(biased; blocked, producer.flush(), async { io.shutdown_background() })
        };
        let (blocked, flushed, ()) = timeout(seconds(30), waiters).await?;
        not_written(blocked, ErrorKind::Closed, "runtime has shut down");
        assert_eq!(counts(&flushed.unwrap_err()), Some((1, 1)));
        unknown(sent.await, ErrorKind::Closed, "runtime");
        not_written(queued.await, ErrorKind::Closed, "runtime");
        producer.close().await?;

        let late = client.producer().build()?.topic("orders");
        not_written(
            late.send(Record::new("a")).await,
            ErrorKind::Closed,
            "runtime",
        );
        Ok(())
    })
}

#[test]
fn a_producer_outlives_the_runtime_that_made_it_and_drops_outside_any() -> Result<()> {
    let brokers = runtime()?;
    let cluster = brokers.block_on(async { Cluster::builder().loopback() })?;
    cluster.create_topic("orders", 1);
    let producer = runtime()?
        .block_on(Client::connect(cluster.config()))?
        .producer()
        .build()?;
    let topic = producer.topic("orders");

    for offset in 0..2 {
        let (told, heard) = mpsc::channel();
        runtime()?.block_on(async {
            topic
                .send_with(Record::new("a"), move |result| told.send(result).unwrap())
                .await?;
            producer.flush().await
        })?;
        assert_eq!(heard.try_recv()??.offset, Some(offset));
    }

    let last = topic.try_send(Record::new("last"))?;
    drop((producer, topic));
    assert_eq!(brokers.block_on(last)?.offset, Some(2));
    Ok(())
}

#[test]
fn closing_an_idle_producer_from_another_thread_always_ends() -> Result<()> {
    runtime()?.block_on(async {
        let cluster = Cluster::builder().loopback()?;
        cluster.create_topic("orders", 1);
        let client = Client::connect(cluster.config()).await?;
        for _ in 0..50 {
            let producer = client.producer().build()?;
            producer.topic("orders").write(Record::new("a")).await?;
            timeout(seconds(30), producer.close()).await??;
        }
        Ok(())
    })
}
