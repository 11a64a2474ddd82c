//! Three brokers that are killed, frozen and restarted under load, while replies get lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ottla::{Delivery, ErrorKind, Record, Topic};
use ottla_testkit::Api;
use ottla_tests::{Result, Setup, Stage, assert_mentions, scenario};
use tokio::time::sleep;

use crate::common::*;

const PARTITIONS: i32 = 6;

/// Sends rising numbers to each partition in turn, until it is told to stop.
async fn keep_sending(topic: Topic, stop: Arc<AtomicBool>) -> Result<Vec<Delivery>> {
    let mut deliveries = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        for partition in (0..PARTITIONS).cycle().take(30) {
            let number = deliveries.len().to_string();
            deliveries.push(
                topic
                    .send(Record::new(&number).partition(partition))
                    .await?,
            );
        }
        sleep(millis(20)).await;
    }
    Ok(deliveries)
}

/// Waits until everything that is queued within the next moment has been written.
async fn make_progress(sender: &Sender) -> Result<()> {
    sleep(millis(500)).await;
    Ok(sender.producer.flush().await?)
}

scenario!(
    nothing_is_lost_doubled_or_reordered,
    three = Setup::new().brokers(3).proxied().exclusive()
);
async fn nothing_is_lost_doubled_or_reordered(stage: &Stage) -> Result<()> {
    let strict_name = stage.name("strict");
    stage.create_topic(&strict_name, 1, &[("min.insync.replicas", "3")])?;
    let sender = Sender::new(stage, PARTITIONS, &[]).await?;
    let stop = Arc::new(AtomicBool::new(false));
    let load = tokio::spawn(keep_sending(sender.topic.clone(), stop.clone()));

    let lost = stage.lose_replies(Api::Produce, &[1, 8, 9, 30, 50, 51, 52, 80]);
    while lost.count() < 8 {
        make_progress(&sender).await?;
    }

    let killed = stage.leader(&sender.name, 0)?;
    stage.kill(killed)?;
    make_progress(&sender).await?;
    too_few_replicas_are_named(stage, strict_name).await?;
    stage.start(killed)?;
    stage.wait_until_in_sync(&sender.name)?;
    make_progress(&sender).await?;

    let frozen = stage.leader(&sender.name, 0)?;
    stage.freeze(frozen)?;
    sleep(seconds(1)).await;
    stage.depose(frozen, &sender.name);
    make_progress(&sender).await?;
    stage.thaw(frozen)?;
    make_progress(&sender).await?;

    stop.store(true, Ordering::Relaxed);
    let reported = offsets(load.await??).await?;
    sender.producer.close().await?;
    let stored = stage.read(&sender.name)?;
    assert_eq!(stored.len(), reported.len());
    for record in stored {
        let number = record.offset * i64::from(PARTITIONS) + i64::from(record.partition);
        assert_eq!(record.text(), number.to_string());
        assert_eq!(reported[number as usize], record.offset);
    }
    Ok(())
}

/// This needs a dead broker too, and so shares the cluster.
async fn too_few_replicas_are_named(stage: &Stage, name: String) -> Result<()> {
    let sender = Sender::to(stage, name, &[("delivery.timeout.ms", "5000")]).await?;
    let error = sender.topic.write(Record::new("a")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_mentions(&error, "min.insync.replicas=3");
    Ok(())
}
