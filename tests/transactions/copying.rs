//! An exactly-once copy of 100,000 records, through aborts, a second instance, kills and a restart.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use anyhow::{Context, ensure};
use ottla_tests::{Result, Setup, Stage};

use crate::copier::{Job, Task};
use crate::support::Ownership;

const RECORDS: i32 = 100_000;
const RECORDS_PER_POLL: usize = 500;
const PHASES: i32 = 5;

/// Makes a test play the copier instead: the bootstrap servers, and its transactional id.
const COPIER_ROLE: &str = "OTTLA_TEST_COPIER";

fn job(ownership: Ownership) -> Job {
    Job {
        ownership,
        records_per_poll: RECORDS_PER_POLL,
    }
}

/// The input comes in parts, so that each upset meets a copy that is under way on any machine.
async fn copy_through_upsets<Copier>(
    stage: &Stage,
    job: Job,
    mut start: impl FnMut(&str) -> Result<Copier>,
    kill: impl AsyncFn(Copier) -> Result<()>,
) -> Result<()> {
    job.create_topics(stage)?;
    let begin_phase = async |phase: i32| {
        let (first, length) = (phase * RECORDS / PHASES, RECORDS / PHASES);
        job.feed(stage, first..first + length)?;
        job.wait_for(stage, first + 1).await
    };

    let first = start("first")?;
    begin_phase(0).await?;
    let second = start("second")?;

    begin_phase(1).await?;
    kill(first).await?;
    let first = start("first")?;

    begin_phase(2).await?;
    stage.kill(1)?;
    stage.start(1)?;

    begin_phase(3).await?;
    kill(second).await?;
    let second = start("second")?;

    begin_phase(4).await?;
    job.wait_for(stage, RECORDS).await?;
    job.check(stage, RECORDS).await?;
    kill(first).await?;
    kill(second).await
}

fn copy_in_tasks(setup: Setup, ownership: Ownership) -> Result<()> {
    setup.brokers(3).run_embedded(async |stage| {
        let (job, mut instances) = (job(ownership), 0);
        let start = |id: &str| {
            instances += 1;
            Ok(Task::start(stage, &job, id, instances))
        };
        copy_through_upsets(stage, job, start, async |task| task.kill(stage).await).await
    })
}

/// Each copier is this same test, run again in a process of its own.
fn copy_in_processes(setup: Setup, ownership: Ownership) -> Result<()> {
    if let Ok(role) = env::var(COPIER_ROLE) {
        return play_copier(&role, ownership);
    }
    let test = thread::current().name().context("no test name")?.to_owned();
    // A lone broker's restart leaves partitions without a leader. Kafka 4.4.0 then at times drops
    // their markers, and the transaction hangs (KAFKA-20734).
    setup.brokers(3).exclusive().run_real(async |stage| {
        let bootstrap = stage.kafka().bootstrap();
        let start = |id: &str| {
            let child = Command::new(env::current_exe()?)
                .args(["--exact", &test, "--include-ignored", "--nocapture"])
                .env(COPIER_ROLE, format!("{bootstrap} {id}"))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()?;
            Ok(child)
        };
        copy_through_upsets(stage, job(ownership), start, async |child| kill_9(child)).await
    })
}

fn kill_9(mut child: Child) -> Result<()> {
    ensure!(child.try_wait()?.is_none(), "a copier has ended by itself");
    child.kill()?;
    child.wait()?;
    Ok(())
}

fn play_copier(role: &str, ownership: Ownership) -> Result<()> {
    let (bootstrap, id) = role.split_once(' ').context("the role names no id")?;
    // The pipe closes however the parent ends, so no copier outlives its test.
    thread::spawn(|| {
        std::io::stdin().read_to_end(&mut Vec::new()).ok();
        std::process::exit(1);
    });
    let copying = job(ownership).run(bootstrap.into(), id.to_owned());
    Err(tokio::runtime::Runtime::new()?.block_on(copying).into())
}

#[test]
fn each_record_is_copied_once_under_version_1_embedded() -> Result<()> {
    copy_in_tasks(Setup::new().old_transactions(), Ownership::Classic)
}

#[test]
fn each_record_is_copied_once_under_version_2_embedded() -> Result<()> {
    copy_in_tasks(Setup::new(), Ownership::Kip848)
}

#[test]
#[ignore = "needs real Kafka"]
fn each_record_is_copied_once_under_version_1_real() -> Result<()> {
    copy_in_processes(Setup::new().old_transactions(), Ownership::Classic)
}

#[test]
#[ignore = "needs real Kafka"]
fn each_record_is_copied_once_under_version_2_real() -> Result<()> {
    copy_in_processes(Setup::new(), Ownership::Kip848)
}
