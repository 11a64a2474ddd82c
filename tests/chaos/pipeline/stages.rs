//! The pipeline's clients, as an application would write them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ottla::{Client, Config, GroupProtocol, OwnedRecord, Record, Stop};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::sleep;

use crate::tally::{KEYS, Tally};

const TICK: Duration = Duration::from_millis(100);
const ABORT_EVERY: u64 = 10;

/// It ends when its sender is dropped.
pub(crate) type Shutdown = oneshot::Receiver<()>;

/// Sends each key its next number, ten times a second.
pub(crate) async fn produce(config: Config, tally: Arc<Tally>, mut stop: Shutdown) -> Result<()> {
    let producer = Client::connect(config).await?.producer().build()?;
    let input = producer.topic("input");
    let mut number: u64 = 0;
    while stop.try_recv() == Err(TryRecvError::Empty) {
        for key in 0..KEYS {
            let (key, value) = ([key], number.to_be_bytes());
            input.send(Record::new(&value).key(&key)).await?;
            tally.on_sent();
        }
        number += 1;
        sleep(TICK).await;
    }
    Ok(producer.close().await?)
}

pub(crate) async fn copy(config: Config, number: usize, mut stop: Shutdown) -> Result<()> {
    let client = Client::connect(config).await?;
    let member = client.consumer().group("copiers").subscribe(["input"]);
    let mut consumer = member.heartbeat_interval(5 * TICK).build()?;
    let id = format!("copier-{number}");
    let mut transactional = client.producer().transactional(id).await?;
    let output = transactional.topic("output");
    for round in 1.. {
        let records = tokio::select! {
            _ = &mut stop => break,
            records = consumer.poll() => records?,
        };
        let mut transaction = transactional.begin().await?;
        for record in &records {
            let copy = Record::from_parts(record.key(), record.value());
            transaction.send(&output, copy).await?;
        }
        transaction.consume(records);
        if round % ABORT_EVERY == 0 {
            continue;
        }
        match transaction.commit().await {
            Err(error) if error.aborted() => {}
            other => other?,
        }
    }
    transactional.close().await?;
    Ok(consumer.close().await?)
}

pub(crate) async fn work(config: Config, tally: Arc<Tally>, stop: Shutdown) -> Result<()> {
    let member = Client::connect(config).await?.consumer().group("workers");
    let member = member.group_protocol(GroupProtocol::Consumer);
    let member = member.auto_commit_interval(5 * TICK);
    let consumer = member.subscribe(["output"]).build()?;
    let handler = move |record: OwnedRecord| {
        let noted = tally.on_handled(&record).map_err(Stop::new);
        async { noted }
    };
    let worker = consumer.worker().until(async { drop(stop.await) });
    Ok(worker.run(handler).await?)
}
