//! Sends bursts of records in every way, and often loses interest in them.

use std::sync::Arc;
use std::time::Duration;

use ottla::{Client, Delivery, Partition, Producer, Record, Result, Topic, Written};
use ottla_tests::{Buffered, seconds};
use tokio::time::{sleep, timeout};

use super::Actor;
use crate::history::{ActorId, Ending, Fact, RecordId, value_of};
use crate::plan::pick;
use crate::world::World;

/// More than the topics accept, unless it is compressed.
const TOO_LARGE: usize = 3000;

#[derive(Clone, Copy)]
enum Way {
    Send,
    TrySend,
    Write,
    Callback,
    Forget,
    Together(usize),
    ImpatientSend(Duration),
    ImpatientWrite(Duration),
}

/// All that one send needs. It runs as a task, and so may outlive its actor.
#[derive(Clone)]
struct Errand {
    world: Arc<World>,
    actor: ActorId,
    /// With `None` the key chooses.
    partition: Option<Partition>,
    key: [u8; 1],
    len: usize,
}

pub(super) async fn play(mut actor: Actor, client: Client) -> Result<()> {
    let producer = client.producer().build()?;
    while !actor.is_leaving() {
        for _ in 0..actor.rng.u8(..8) {
            start_a_send(&mut actor, &producer);
        }
        if actor.rng.u8(..10) == 0 {
            flush(&mut actor, &producer).await;
        }
        sleep(actor.pick_millis(&[1, 10, 100, 1000, 3000])).await;
        actor.note(Fact::Buffered(producer.buffered_bytes()));
    }
    if actor.world.is_healed() {
        write_to_each_partition(&actor, &producer).await?;
    }
    actor.note(Fact::Flushing);
    if producer.close().await.is_err() {
        take_failures(&actor, &producer);
    }
    actor.note(Fact::Flushed);
    // A socket may hold a batch that has expired, until it is closed.
    sleep(seconds(1)).await;
    actor.note(Fact::Closed {
        buffered: producer.buffered_bytes(),
    });
    Ok(())
}

fn start_a_send(actor: &mut Actor, producer: &Producer) {
    let patience = actor.pick_millis(&[0, 1, 30]);
    let (plan, rng) = (&actor.world.plan, &mut actor.rng);
    let ways = [
        Way::Send,
        Way::TrySend,
        Way::Write,
        Way::Callback,
        Way::Forget,
        Way::Together(rng.usize(1..4)),
        Way::ImpatientSend(patience),
        Way::ImpatientWrite(patience),
    ];
    let partition = plan.any_partition(rng);
    let topic = producer.topic(partition.topic());
    let errand = Errand {
        world: actor.world.clone(),
        actor: actor.id,
        partition: (plan.broken.is_some() || rng.u8(..4) > 0).then_some(partition),
        key: [rng.u8(..plan.keys)],
        len: if !plan.is_mild() && rng.u8(..40) == 0 {
            TOO_LARGE
        } else {
            rng.usize(..300)
        },
    };
    tokio::spawn(errand.run(topic, pick(rng, &ways)));
}

async fn flush(actor: &mut Actor, producer: &Producer) {
    actor.note(Fact::Flushing);
    match timeout(actor.pick_millis(&[0, 5, 2000]), producer.flush()).await {
        Ok(Ok(())) => actor.note(Fact::Flushed),
        Ok(Err(_)) if actor.rng.bool() => take_failures(actor, producer),
        _ => {}
    }
}

fn take_failures(actor: &Actor, producer: &Producer) {
    let failures = producer.take_failures();
    actor.note(Fact::FailuresTaken(
        failures.iter().map(|failed| failed.count).sum(),
    ));
}

/// The same producer must get through again, once what the faults had begun has timed out.
async fn write_to_each_partition(actor: &Actor, producer: &Producer) -> Result<()> {
    for partition in actor.world.plan.healthy_partitions() {
        let topic = producer.topic(partition.topic());
        let (world, partition) = (actor.world.clone(), Some(partition));
        let errand = Errand {
            world,
            actor: actor.id,
            partition,
            key: [0],
            len: 0,
        };
        loop {
            let (id, value) = errand.begin();
            let written = topic.write(errand.record(&value)).await;
            errand.report(id, written.clone());
            match written {
                Ok(_) => break,
                Err(error) if error.is_fatal() => return Err(error),
                Err(_) => sleep(seconds(1)).await,
            }
        }
    }
    Ok(())
}

impl Errand {
    async fn run(self, topic: Topic, way: Way) {
        let (id, value) = self.begin();
        let record = self.record(&value);
        let queued = match way {
            Way::Send => topic.send(record).await,
            Way::TrySend => topic.try_send(record),
            Way::Write => return self.report(id, topic.write(record).await),
            Way::Callback => {
                let errand = self.clone();
                let queued = topic.send_with(record, move |written| errand.report(id, written));
                return queued
                    .await
                    .unwrap_or_else(|error| self.report(id, Err(error)));
            }
            Way::Forget => match topic.send(record).await {
                Ok(_) => return self.end(id, Ending::Forgotten),
                unsent => unsent,
            },
            Way::Together(more) => return self.send_together(topic, id, more).await,
            Way::ImpatientSend(patience) => match timeout(patience, topic.send(record)).await {
                Ok(queued) => queued,
                Err(_) => return self.end(id, Ending::Withdrawn),
            },
            Way::ImpatientWrite(patience) => {
                let written = timeout(patience, topic.write(record)).await;
                return self.end(id, written.map_or(Ending::Interrupted, Ending::Reported));
            }
        };
        // The handle would keep a dropped producer open.
        drop(topic);
        self.follow(id, queued).await;
    }

    async fn send_together(&self, topic: Topic, first: RecordId, more: usize) {
        let all = Vec::from_iter(
            [(first, value_of(first, self.len))]
                .into_iter()
                .chain((0..more).map(|_| self.begin())),
        );
        let records = Vec::from_iter(all.iter().map(|(_, value)| self.record(value)));
        let mut deliveries = topic.send_all(&records).await.map(|all| all.into_each());
        for &(id, _) in &all {
            let queued = match &mut deliveries {
                Ok(each) => Ok(each.next().expect("each record has a delivery")),
                Err(error) => Err(error.clone()),
            };
            tokio::spawn(self.clone().follow(id, queued));
        }
    }

    async fn follow(self, id: RecordId, queued: Result<Delivery>) {
        self.report(id, async { queued?.await }.await);
    }

    fn begin(&self) -> (RecordId, Vec<u8>) {
        let id = self.world.new_record();
        self.world
            .note(self.actor, Fact::Sent(id, self.partition.clone()));
        (id, value_of(id, self.len))
    }

    fn record<'a>(&'a self, value: &'a [u8]) -> Record<'a> {
        let record = Record::new(value).key(&self.key);
        match &self.partition {
            Some(partition) => record.partition(partition.index()),
            None => record,
        }
    }

    fn report(&self, id: RecordId, written: Result<Written>) {
        self.end(id, Ending::Reported(written));
    }

    fn end(&self, id: RecordId, ending: Ending) {
        self.world.note(self.actor, Fact::Ended(id, ending));
    }
}
