//! Applications of the real client. They note what they do and see, and judge nothing.

mod consumer;
mod leases;
mod producer;
mod transactions;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use ottla::{Client, Error, Result};
use ottla_tests::{millis, seconds};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::history::{ActorId, Fact};
use crate::plan::{Exit, Part, Role, pick};
use crate::wire::Wire;
use crate::world::World;

/// How long a restart waits for the old process to close, before it kills it.
const GRACE: Duration = seconds(60);

/// A running part. As under a supervisor, an actor that fails is followed by a new one.
pub(crate) struct Process {
    pub(crate) part: usize,
    is_leaving: Arc<AtomicBool>,
    has_crashed: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

/// One life of a part, with one client.
struct Actor {
    world: Arc<World>,
    id: ActorId,
    rng: Rng,
    is_leaving: Arc<AtomicBool>,
}

impl Process {
    /// Plays the part's restarts, and gives the process that then runs on.
    pub(crate) async fn come_and_go(world: &Arc<World>, part: usize) -> Self {
        sleep(world.plan.parts[part].first_start).await;
        let mut process = Self::start(world, part);
        for restart in &world.plan.parts[part].restarts {
            sleep(restart.after).await;
            tracing::info!("part {part}: {restart:?}");
            match restart.exit {
                Exit::Close => process.close_or_crash().await,
                Exit::Drop => process.drop_everything().await,
                Exit::Crash => process.crash(),
                Exit::Zombie => process.crash_later(),
            }
            sleep(restart.downtime).await;
            process = Self::start(world, part);
        }
        process
    }

    pub(crate) async fn close(self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        let _ = self.task.await;
    }

    fn start(world: &Arc<World>, part: usize) -> Self {
        let (is_leaving, has_crashed) = (Arc::default(), Arc::default());
        let lives = supervise(
            world.clone(),
            part,
            Arc::clone(&is_leaving),
            Arc::clone(&has_crashed),
        );
        Self {
            part,
            is_leaving,
            has_crashed,
            task: tokio::spawn(lives),
        }
    }

    async fn close_or_crash(mut self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        if timeout(GRACE, &mut self.task).await.is_err() {
            self.crash();
        }
    }

    /// The process lives on for a moment, so that the client can finish in the background.
    async fn drop_everything(self) {
        self.task.abort();
        sleep(seconds(1)).await;
    }

    fn crash(self) {
        self.has_crashed.store(true, Ordering::Relaxed);
        self.task.abort();
    }

    fn crash_later(self) {
        tokio::spawn(async {
            sleep(seconds(4)).await;
            self.crash();
        });
    }
}

async fn supervise(
    world: Arc<World>,
    part: usize,
    is_leaving: Arc<AtomicBool>,
    has_crashed: Arc<AtomicBool>,
) {
    loop {
        let id = world.new_actor(part);
        let wire = Wire {
            world: world.clone(),
            actor: id,
            has_crashed: has_crashed.clone(),
        };
        let actor = Actor {
            world: world.clone(),
            id,
            rng: world.rng(),
            is_leaving: is_leaving.clone(),
        };
        let Err(error) = actor.play(wire).await else {
            return;
        };
        world.note(id, Fact::Failed(error));
        sleep(seconds(1)).await;
    }
}

impl Actor {
    async fn play(self, wire: Wire) -> Result<()> {
        let mut config = self
            .world
            .cluster
            .config()
            .connector(wire)
            .client_id(self.id.to_string());
        if self.world.plan.has_static_members && self.part().role.subscribes() {
            config = config.group_instance_id(format!("instance-{}", self.id.part));
        }
        let client = Client::connect(self.part().settings.apply(config)?).await?;
        match self.part().role {
            Role::Producer => producer::play(self, client).await,
            Role::Transactor => transactions::write(self, client).await,
            Role::Copier { subscribes } => transactions::copy(self, client, subscribes).await,
            Role::Worker(order) => worker::play(self, client, order).await,
            Role::Loner(intake) | Role::Member(intake) => {
                consumer::play(self, client, intake).await
            }
        }
    }

    fn part(&self) -> &Part {
        &self.world.plan.parts[self.id.part]
    }

    fn note(&self, fact: Fact) {
        self.world.note(self.id, fact);
    }

    /// Notes a poll's error, and gives it back if the consumer has stopped.
    fn survive(&self, error: Error) -> Result<()> {
        if error.is_fatal() {
            return Err(error);
        }
        self.note(Fact::PollFailed(error));
        Ok(())
    }

    fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    fn pick_millis(&mut self, choices: &[u64]) -> Duration {
        millis(pick(&mut self.rng, choices))
    }
}

pub(crate) fn transactional_id(part: usize) -> String {
    format!("transactions-{part}")
}
