//! Writes transactions of its own, or copies records in them, and ends them in every way.

use std::collections::BTreeMap;

use ottla::{Client, Error, Outcome, Record, Result, Start, Transaction, TransactionalProducer};
use ottla_tests::seconds;
use tokio::time::{sleep, timeout};

use super::{Actor, transactional_id};
use crate::history::{Fact, value_of};
use crate::plan::{COPIES, pick};

/// How far the application followed a transaction.
enum Left {
    Committed,
    Aborted,
    InDoubt,
}

pub(super) async fn write(mut actor: Actor, client: Client) -> Result<()> {
    let mut producer = client
        .producer()
        .transactional(transactional_id(actor.id.part))
        .await?;
    let topics = actor.world.plan.topics.iter();
    let topics = BTreeMap::from_iter(topics.map(|name| (*name, producer.topic(name))));
    // An open transaction would hold up the healthy partitions' readers, in any client.
    let partitions = actor.world.plan.healthy_partitions();
    loop {
        let transaction = producer.begin().await?;
        actor.note(Fact::Begun);
        for _ in 0..actor.rng.u8(1..6) {
            let (id, partition) = (actor.world.new_record(), pick(&mut actor.rng, &partitions));
            let (key, value) = (
                [actor.rng.u8(..actor.world.plan.keys)],
                value_of(id, actor.rng.usize(..300)),
            );
            let record = Record::new(&value).key(&key).partition(partition.index());
            actor.note(Fact::Sent(id, Some(partition.clone())));
            // The commit must fail if this does.
            let _ = transaction.send(&topics[partition.topic()], record).await;
        }
        let left = end(&mut actor, transaction).await;
        let has_committed = resolve(&actor, &mut producer, left).await;
        if actor.is_leaving() && (has_committed || !actor.world.is_healed()) {
            return producer.close().await;
        }
        sleep(actor.pick_millis(&[0, 100, 1000, 3000])).await;
    }
}

pub(super) async fn copy(mut actor: Actor, client: Client, subscribes: bool) -> Result<()> {
    let topics = actor.world.plan.topics;
    let consumer = match subscribes {
        true => client.consumer().subscribe(topics),
        false => super::consumer::assign_all(client.consumer(), topics, Start::Committed),
    };
    // One transaction for each record would make a seed slow.
    let consumer = consumer
        .max_poll_bytes(1 << 20)
        .max_poll_records(actor.rng.usize(4..20));
    let mut consumer = consumer.build()?;
    let mut producer = client
        .producer()
        .transactional(transactional_id(actor.id.part))
        .await?;
    let copies = producer.topic(COPIES);
    while !actor.is_leaving() {
        let records = match consumer.poll().within(seconds(2)).await {
            Ok(Some(records)) => records,
            Ok(None) => continue,
            Err(error) => {
                actor.survive(error)?;
                continue;
            }
        };
        let mut transaction = producer.begin().await?;
        actor.note(Fact::Begun);
        for record in &records {
            let copy = Record::from_parts(None, record.value()).partition(record.partition());
            let _ = transaction.send(&copies, copy).await;
        }
        transaction.consume(records);
        let left = end(&mut actor, transaction).await;
        resolve(&actor, &mut producer, left).await;
    }
    producer.close().await?;
    consumer.close().await
}

async fn end(actor: &mut Actor, transaction: Transaction<'_>) -> Left {
    // Often longer than the linger, so that the transaction is open at the brokers.
    sleep(actor.pick_millis(&[0, 15, 15, 150])).await;
    let patience = match actor.rng.u8(..12) {
        0 => return Left::Aborted,
        1 => {
            let _ = transaction.abort().await;
            return Left::Aborted;
        }
        2 | 3 => actor.pick_millis(&[0, 2, 30]),
        _ => seconds(3600),
    };
    actor.note(Fact::Committing);
    let verdict = timeout(patience, transaction.commit()).await;
    verdict.map_or(Left::InDoubt, |verdict| conclude(actor, verdict))
}

/// Says whether the transaction is known to have committed.
async fn resolve(actor: &Actor, producer: &mut TransactionalProducer, mut left: Left) -> bool {
    if let Left::InDoubt = left {
        left = conclude(actor, producer.resolve().await);
    }
    matches!(left, Left::Committed)
}

fn conclude(actor: &Actor, verdict: Result<()>) -> Left {
    let left = match verdict.as_ref().map_err(Error::outcome) {
        Ok(()) => Left::Committed,
        Err(Some(Outcome::NotWritten)) => Left::Aborted,
        Err(_) => Left::InDoubt,
    };
    actor.note(Fact::Concluded(verdict));
    left
}
