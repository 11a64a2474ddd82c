//! Polls with little patience, holds records, commits, and as a loner also seeks and pauses.

use std::time::Duration;

use futures_util::future::select_all;
use ottla::{
    Client, Consumer, ConsumerBuilder, ConsumerHandle, Event, Partition, PartitionStream,
    PartitionStreams, Result, Start,
};
use ottla_tests::{Buffered, millis, seconds};
use tokio::task::yield_now;
use tokio::time::timeout;

use super::Actor;
use super::leases::Leases;
use crate::history::Fact;
use crate::plan::{Intake, Role, pick};

struct Application {
    actor: Actor,
    source: Source,
    handle: ConsumerHandle,
    leases: Leases,
    paused: Vec<Partition>,
}

enum Source {
    Events(Consumer),
    Polls(Consumer),
    Streams(PartitionStreams, Vec<PartitionStream>),
}

pub(super) async fn play(actor: Actor, client: Client, intake: Intake) -> Result<()> {
    let topics = actor.world.plan.topics;
    let consumer = match actor.part().role {
        Role::Member(_) => client.consumer().subscribe(topics).build()?,
        _ => {
            for partition in actor.world.plan.all_partitions() {
                actor.note(Fact::Assigned {
                    partition,
                    epoch: None,
                });
            }
            assign_all(client.consumer(), topics, Start::Committed).build()?
        }
    };
    let handle = consumer.handle();
    let source = match intake {
        Intake::Events => Source::Events(consumer),
        Intake::Polls => Source::Polls(consumer),
        Intake::Streams => Source::Streams(consumer.into_partition_streams(), Vec::new()),
    };
    Application {
        actor,
        source,
        handle,
        leases: Leases::default(),
        paused: Vec::new(),
    }
    .run()
    .await
}

pub(super) fn assign_all(
    builder: ConsumerBuilder,
    topics: &[&str],
    start: Start,
) -> ConsumerBuilder {
    topics.iter().fold(builder, |builder, topic| {
        builder.assign_topic(*topic, start)
    })
}

impl Application {
    async fn run(mut self) -> Result<()> {
        while !self.actor.is_leaving() {
            match self.actor.world.is_healed() {
                false => self.do_anything().await?,
                true => self.catch_up().await?,
            }
            self.actor
                .note(Fact::Buffered(self.handle.buffered_bytes()));
        }
        self.finish_all().await;
        match self.source {
            Source::Events(consumer) | Source::Polls(consumer) => consumer.close().await,
            Source::Streams(all, _) => all.close().await,
        }
    }

    async fn do_anything(&mut self) -> Result<()> {
        let is_loner = matches!(self.actor.part().role, Role::Loner(_));
        // The history could not tell whether a seek or a reset came first.
        let may_seek = is_loner && !self.actor.world.plan.has_retention;
        let partition = self.actor.world.plan.any_partition(&mut self.actor.rng);
        match self.actor.rng.u8(..100) {
            0..45 => self.leases.settle_one(&mut self.actor),
            45..49 => self.commit().await,
            49..52 if may_seek => self.seek(partition),
            52..55 if is_loner => self.pause(partition),
            55..60 => self.resume_one()?,
            _ => {
                let patience = match self.leases.is_empty() {
                    true => self.actor.pick_millis(&[0, 1, 30, 600, 2000]),
                    false => self.actor.pick_millis(&[0, 1, 30, 600]),
                };
                self.receive(patience).await?;
            }
        }
        Ok(())
    }

    /// It waits for long, so that a wake-up that is lost shows.
    async fn catch_up(&mut self) -> Result<()> {
        while !self.paused.is_empty() {
            self.resume_one()?;
        }
        self.leases.finish_all(&self.actor);
        if !self.receive(millis(100)).await? {
            self.finish_all().await;
            self.receive(seconds(2)).await?;
        }
        Ok(())
    }

    /// Says whether anything came before the future was dropped.
    async fn receive(&mut self, patience: Duration) -> Result<bool> {
        let gathering = pick(
            &mut self.actor.rng,
            &[None, None, None, Some(100), Some(4000)],
        );
        match timeout(patience, self.source.next(gathering)).await {
            Ok(Ok(event)) => self.on_event(event).await,
            Ok(Err(error)) => self.actor.survive(error)?,
            Err(_) => return Ok(false),
        }
        Ok(true)
    }

    async fn on_event(&mut self, event: Event) {
        match event {
            Event::Records(records) => self.leases.add(&self.actor, records),
            Event::Assigned(assigned) => {
                let epoch = Some(assigned.epoch());
                for partition in assigned.partitions() {
                    self.actor.note(Fact::Assigned { partition, epoch });
                }
                assigned.accept();
            }
            Event::Revoking(revoking) => {
                self.note_each(revoking.partitions(), Fact::Revoking);
                // Otherwise the revocation has to wait for the leases by itself.
                if !self.commits_automatically() || self.actor.rng.bool() {
                    self.finish_all().await;
                }
            }
            Event::Lost(lost) => self.note_each(&lost, Fact::Lost),
            Event::Reset(reset) => self.actor.note(Fact::Reset(reset)),
            _ => {}
        }
    }

    async fn finish_all(&mut self) {
        self.leases.finish_all(&self.actor);
        if !self.commits_automatically() {
            self.commit_within(seconds(3600)).await;
        }
    }

    async fn commit(&mut self) {
        if self.actor.rng.u8(..3) == 0 {
            self.actor.note(Fact::CommitAsked);
            // The next poll tells of a failure.
            let _ = self.handle.commit_in_background();
            return;
        }
        let patience = self.actor.pick_millis(&[0, 5, 5000]);
        self.commit_within(patience).await;
    }

    async fn commit_within(&mut self, patience: Duration) {
        self.actor.world.note_commits();
        self.actor.note(Fact::CommitAsked);
        if let Ok(answer) = timeout(patience, self.handle.commit()).await {
            self.actor.world.note_commits();
            self.actor.note(Fact::CommitAnswered(answer));
        }
    }

    /// This and a pause are refused until the topic's partitions are known.
    fn seek(&mut self, partition: Partition) {
        let log = self
            .actor
            .world
            .cluster
            .offsets(partition.topic(), partition.index());
        let offset = self.actor.rng.i64(0..=log.end);
        let (start, offset) = match self.actor.rng.u8(..3) {
            0 => (Start::Earliest, 0),
            _ => (Start::Offset(offset), offset),
        };
        self.actor.world.note_commits();
        if self.handle.seek(&partition, start).is_ok() {
            self.actor.note(Fact::Sought(partition, offset));
        }
    }

    fn pause(&mut self, partition: Partition) {
        if self.handle.pause(&partition).is_ok() {
            self.actor.note(Fact::Paused(partition.clone(), true));
            self.paused.push(partition);
        }
    }

    fn resume_one(&mut self) -> Result<()> {
        if let Some(partition) = self.paused.pop() {
            self.handle.resume(&partition)?;
            self.actor.note(Fact::Paused(partition, false));
        }
        Ok(())
    }

    fn commits_automatically(&self) -> bool {
        self.actor.part().commits_automatically()
    }

    fn note_each(&self, partitions: &[Partition], fact: fn(Partition) -> Fact) {
        for partition in partitions {
            self.actor.note(fact(partition.clone()));
        }
    }
}

impl Source {
    async fn next(&mut self, gathering: Option<usize>) -> Result<Event> {
        let records = match (self, gathering) {
            (Self::Events(consumer), _) => return consumer.next_event().await,
            (Self::Polls(consumer), None) => consumer.poll().await?,
            (Self::Polls(consumer), Some(bytes)) => consumer.gather(bytes, millis(20)).await?,
            (Self::Streams(all, streams), _) => loop {
                // With a fresh cooperative budget, no error can be overtaken by records.
                yield_now().await;
                let has_streams = !streams.is_empty();
                let any = async {
                    select_all(streams.iter_mut().map(|it| Box::pin(it.poll())))
                        .await
                        .0
                };
                tokio::select! {
                    biased;
                    stream = all.next() => streams.push(stream?),
                    Some(records) = any, if has_streams => break records,
                }
            },
        };
        Ok(Event::Records(records))
    }
}
