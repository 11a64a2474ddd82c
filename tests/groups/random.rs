//! Members that come and go at random, under random faults of their coordinator.
//!
//! `OTTLA_SEEDS=100..5000` runs other seeds than the first few.

use anyhow::{Context, ensure};
use fastrand::Rng;
use ottla::Client;
use ottla_testkit::{Action, Api, ErrorCode, When};
use ottla_tests::{Result, Setup, Stage};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

const STEPS: usize = 30;
const MAX_WORKERS: usize = 5;

struct Run<'a> {
    group: Group<'a>,
    rng: Rng,
    ledger: Ledger,
    workers: Vec<Worker>,
    closing: JoinSet<Result<()>>,
    /// Whether the coordinator may remove a member whose session is alive. That member cannot know
    /// before its next heartbeat, and so overlaps with the next owner in any client.
    evicts: bool,
}

#[test]
fn members_that_come_and_go_under_faults_skip_nothing_and_never_share_a_partition() -> Result<()> {
    let mut failures = Vec::new();
    for seed in ottla_tests::seeds(0..24)? {
        let setup = Setup::new().brokers(3);
        let outcome = setup.run_embedded(async |stage| Run::new(stage, seed).play().await);
        failures.extend(outcome.err().map(|error| format!("seed {seed}: {error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

impl<'a> Run<'a> {
    fn new(stage: &'a Stage, seed: u64) -> Self {
        let mode = [Mode::Classic, Mode::Eager, Mode::Kip848][seed as usize % 3];
        Self {
            group: Group {
                stage,
                mode,
                // Fixed names, so that a seed repeats exactly whatever has run before it.
                name: "group".to_owned(),
                topic: "topic".to_owned(),
            },
            rng: Rng::with_seed(seed),
            ledger: Ledger::default(),
            workers: Vec::new(),
            closing: JoinSet::new(),
            evicts: seed.is_multiple_of(4),
        }
    }

    async fn play(mut self) -> Result<()> {
        self.group
            .stage
            .create_topic(&self.group.topic, PARTITIONS as i32, &[])?;
        for _ in 0..STEPS {
            self.step().await?;
            for _ in 0..self.rng.u32(0..4) {
                self.group.write_to_each(self.rng.usize(1..4))?;
                sleep(millis(self.rng.u64(0..300))).await;
                self.check()?;
            }
        }
        self.group.cluster().clear_faults();
        self.join().await?;
        self.group.write_to_each(1)?;
        let end = self.group.cluster().offsets(&self.group.topic, 0).end;
        eventually("everything is processed and committed", || {
            self.check()?;
            Ok(self.group.commits()?.into_values().eq([end; PARTITIONS]))
        })
        .await
        .with_context(|| self.describe())?;
        let shared = Worker::wait_for_even_shares(&Vec::from_iter(&self.workers)).await;
        shared.with_context(|| self.describe())?;
        self.check()
    }

    fn describe(&self) -> String {
        let held = Vec::from_iter(self.workers.iter().map(Worker::partitions));
        let members = self.group.cluster().members(&self.group.name);
        let commits = self.group.commits();
        let entries = self.ledger.entries();
        let (processed, errors) = (Vec::from_iter(entries.prefixes()), &entries.errors);
        format!("held {held:?}, processed {processed:?}, {commits:?}, {members:?}, {errors:?}")
    }

    fn check(&self) -> Result<()> {
        let entries = self.ledger.entries();
        let commits = self.group.commits()?;
        for (processed, partition) in entries.prefixes().zip(0..) {
            let committed = commits.get(&partition).copied().unwrap_or(0);
            ensure!(
                committed <= processed,
                "partition {partition} is committed at {committed}, past {processed}"
            );
        }
        ensure!(
            self.evicts || entries.overlaps.is_empty(),
            "{:?}",
            entries.overlaps
        );
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        let (cluster, name) = (self.group.cluster(), self.group.name.clone());
        let broker = self.rng.i32(1..=3);
        match self.rng.u32(0..12) {
            0..3 if self.workers.len() < MAX_WORKERS => self.join().await?,
            3 => {
                if let Some(worker) = self.pick_worker() {
                    self.closing.spawn(worker.close());
                }
            }
            4 => drop(self.pick_worker()),
            5 => cluster.move_group_coordinator(&name, broker),
            6 => cluster.restart_broker(broker),
            7 if self.evicts => {
                if let Some(member) = self.rng.choice(cluster.members(&name)) {
                    cluster.expire_member(&name, &member.id);
                }
            }
            _ => self.inject(),
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<()> {
        let client = Client::connect(self.group.config().metadata_max_age(seconds(300))).await?;
        let member = client
            .consumer()
            .subscribe([&self.group.topic])
            .heartbeat_interval(seconds(1))
            .fetch_max_wait(seconds(3))
            .session_timeout(seconds(6))
            .max_poll_interval(seconds(20))
            .request_timeout(seconds(5))
            .api_timeout(seconds(10))
            .auto_commit_interval(seconds(1));
        let committing = match self.rng.bool() {
            true => Committing::Automatically,
            false => Committing::Explicitly,
        };
        self.workers
            .push(Worker::committing(committing, member, &self.ledger)?);
        Ok(())
    }

    fn pick_worker(&mut self) -> Option<Worker> {
        let index = self.rng.choice(0..self.workers.len())?;
        Some(self.workers.swap_remove(index))
    }

    fn inject(&mut self) {
        let mut apis = vec![Api::OffsetCommit, Api::OffsetFetch, Api::FindCoordinator];
        apis.extend([self.group.heartbeat_api(); 2]);
        if self.group.mode != Mode::Kip848 {
            apis.extend([Api::JoinGroup, Api::SyncGroup, Api::LeaveGroup]);
        }
        let api = apis[self.rng.usize(..apis.len())];
        let delay = millis(self.rng.u64(0..8000));
        let mut actions = vec![
            Action::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            Action::Error(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            Action::ErrorAfterEffect(ErrorCode::NOT_COORDINATOR),
            Action::Close,
            Action::CloseAfterEffect,
            Action::Delay(delay),
            Action::DelayReply(delay),
        ];
        // A rebalance that waits in vain for a join or a sync ends in an eviction.
        if self.evicts || !matches!(api, Api::JoinGroup | Api::SyncGroup) {
            actions.extend([Action::Drop, Action::DropReply]);
        }
        let action = actions.swap_remove(self.rng.usize(..actions.len()));
        let when = When::request(api).skip(self.rng.usize(0..3));
        self.group
            .cluster()
            .inject(when.times(self.rng.usize(1..5)), action);
    }
}
