//! Plays a plan: starts and stops the actors, makes trouble, and then demands progress.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use ottla::Partition;
use ottla_tests::{Result, millis, seconds};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::actors::Process;
use crate::history::{Fact, History};
use crate::plan::{GROUP, Plan, Weather, append};
use crate::world::World;

/// Longer than any time-out, and than any delay that a fault has begun.
const LONGEST_WAIT: Duration = seconds(300);

pub(crate) async fn direct(plan: Plan) -> Result<History> {
    tracing::info!("{plan:#?}");
    let world = Arc::new(World::new(plan));
    let tasks_of_the_cluster = alive_tasks();

    let troubles = world
        .plan
        .troubles
        .iter()
        .map(|trouble| trouble.make(&world));
    let parts = (0..world.plan.parts.len()).map(|part| Process::come_and_go(&world, part));
    let (_, _, processes) =
        tokio::join!(biased; join_all(troubles), sleep(world.plan.length), join_all(parts));

    // A garbled reply may have been a plausible lie, from which no client can recover.
    if world.plan.weather != Weather::Garbled {
        let finished = async {
            finish(&world, processes).await?;
            check_for_leaks(&world, tasks_of_the_cluster).await
        };
        // An earlier fact often explains it better, so the checker has its say first.
        if let Err(error) = finished.await {
            world.note(None, Fact::Stuck(format!("{error:#}")));
        }
    } else {
        sleep(seconds(5)).await;
    }
    world.note_commits();
    Ok(world.take_history())
}

/// With the troubles over, every writer gets a last record through, and the group catches up.
async fn finish(world: &World, processes: Vec<Process>) -> Result<()> {
    let reads = |process: &Process| world.plan.parts[process.part].role.reads();
    let (readers, writers): (Vec<_>, _) = processes.into_iter().partition(reads);
    close_all(writers)
        .await
        .context("a writer has not recovered")?;

    if readers.is_empty() {
        return Ok(());
    }
    if let Some(broken) = &world.plan.broken {
        let healthy = catch_up(world, |partition| *partition != broken.partition).await;
        healthy.context("promise 8: a broken partition holds up others")?;
        broken.mend(&world.cluster);
    }
    let mut caught_up = catch_up(world, |_| true).await;
    // A commit that was given up can land on top of a newer one, and only the next mends that.
    if caught_up.is_err() && world.plan.weather == Weather::Stormy {
        for partition in world.plan.all_partitions() {
            append(world, &partition, &mut world.rng());
        }
        caught_up = catch_up(world, |_| true).await;
    }
    caught_up?;
    close_all(readers)
        .await
        .context("a consumer does not close")
}

async fn close_all(processes: Vec<Process>) -> Result<()> {
    let closed = join_all(processes.into_iter().map(Process::close));
    timeout(LONGEST_WAIT, closed).await?;
    Ok(())
}

/// Waits until the group has committed the last record of each of these partitions.
async fn catch_up(world: &World, counts: impl Fn(&Partition) -> bool) -> Result<()> {
    let (deadline, mut pause) = (world.time() + LONGEST_WAIT, millis(200));
    while let Err(error) = check_caught_up(world, &counts) {
        ensure!(world.time() < deadline, error);
        sleep(pause).await;
        pause += pause / 4;
    }
    Ok(())
}

fn check_caught_up(world: &World, counts: impl Fn(&Partition) -> bool) -> Result<()> {
    for topic in world.plan.topics {
        let committed = world.cluster.records(topic);
        let lasts: BTreeMap<_, _> = committed
            .iter()
            .map(|it| (it.partition, it.offset))
            .collect();
        for (index, last) in lasts {
            let partition = Partition::new(topic, index);
            if counts(&partition) {
                let committed = world.cluster.committed(GROUP, topic, index);
                ensure!(
                    committed > Some(last),
                    "the group is stuck at {committed:?} of {partition}, which goes up to {last}"
                );
            }
        }
    }
    Ok(())
}

/// However a client ended, its background work ends too.
async fn check_for_leaks(world: &World, tasks_of_the_cluster: usize) -> Result<()> {
    sleep(LONGEST_WAIT).await;
    let (sockets, tasks) = (world.cluster.connection_count(), alive_tasks());
    ensure!(
        sockets == 0,
        "promise 5: {sockets} sockets outlive their clients"
    );
    ensure!(
        tasks == tasks_of_the_cluster,
        "promise 5: tasks outlive their clients"
    );
    Ok(())
}

fn alive_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}
