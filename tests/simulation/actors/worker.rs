//! Handles many records at once, with a handler that takes its time and sometimes fails.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ottla::{Client, Order, OwnedRecord, Partition, Result};
use ottla_tests::millis;
use tokio::time::sleep;

use super::Actor;
use crate::history::{Fact, Handed, id_of};
use crate::plan::pick;

pub(super) async fn play(mut actor: Actor, client: Client, order: Order) -> Result<()> {
    let consumer = client
        .consumer()
        .subscribe(actor.world.plan.topics)
        .build()?;
    let worker = consumer
        .worker()
        .order(order)
        .concurrency(pick(&mut actor.rng, &[1, 4, 64]))
        .max_ahead(pick(&mut actor.rng, &[3, 1000]))
        .max_bytes(pick(&mut actor.rng, &[1000, 1 << 20]))
        .max_drain(actor.pick_millis(&[100, 10_000]));
    let (actor, failed) = (Arc::new(actor), Arc::new(Mutex::new(BTreeSet::new())));
    let leaver = actor.clone();
    let shutdown = async move {
        while !leaver.is_leaving() {
            sleep(millis(500)).await;
        }
    };
    let handler = move |record| handle(actor.clone(), failed.clone(), record);
    worker.until(shutdown).run(handler).await
}

/// No record fails twice, which would soon stop the worker.
async fn handle(
    actor: Arc<Actor>,
    failed: Arc<Mutex<BTreeSet<u32>>>,
    record: OwnedRecord,
) -> Result<(), &'static str> {
    let (mut rng, id) = (actor.world.rng(), id_of(record.value()));
    let partition = Partition::new(record.topic(), record.partition());
    let handed = Handed {
        partition,
        offset: record.offset(),
        poll: 0,
    };
    actor.note(Fact::Handling(
        handed.clone(),
        id,
        record.key().map(Vec::from),
    ));
    sleep(millis(pick(&mut rng, &[0, 1, 1, 20, 300, 1000]))).await;
    if rng.u8(..15) == 0 && failed.lock().unwrap().insert(id) {
        actor.note(Fact::Dropped(handed));
        return Err("the database is busy");
    }
    actor.world.note_commits();
    actor.note(Fact::Done(handed));
    Ok(())
}
