//! Random polls, leases, seeks, pauses and faults, with each delivery checked against a model.
//!
//! `OTTLA_SEEDS=100..5000` runs other seeds than the usual few.

mod ledger;
mod troubles;

use std::time::Duration;

use anyhow::{Context, ensure};
use fastrand::Rng;
use futures_util::FutureExt;
use ottla::{
    Consumer, ConsumerHandle, ErrorKind, Partition, PartitionStream, PartitionStreams, Records,
    Start,
};
use ottla_tests::{Result, Setup, Stage, Version};
use tokio::time::{sleep, timeout};

use self::ledger::{Lease, Ledger};
use crate::streams::split;
use crate::support::{KIB, MIB, millis, reading, seconds, within};

const PARTITIONS: i32 = 3;
const STEPS: usize = 120;

#[test]
fn nothing_is_skipped_doubled_or_stuck() -> Result<()> {
    for seed in ottla_tests::seeds(0..60)? {
        let mut rng = Rng::with_seed(seed);
        let version = pick(&mut rng, [Version::V2_4, Version::V4_4]);
        let setup = Setup::new().version(version).brokers(3).follower_fetching();
        let played = setup.run_embedded(async |stage| Run::start(stage, rng).await?.play().await);
        played.with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there is a choice")
}

enum Source {
    Whole(Consumer),
    Split(PartitionStreams, Vec<PartitionStream>),
}

struct Run<'a> {
    stage: &'a Stage,
    rng: Rng,
    topic: String,
    source: Source,
    handle: ConsumerHandle,
    ledger: Ledger,
    held: Vec<Lease>,
    /// The budgets, and the batches by which they may be passed.
    most_memory: usize,
}

impl<'a> Run<'a> {
    async fn start(stage: &'a Stage, mut rng: Rng) -> Result<Self> {
        let topic = stage.topic(PARTITIONS)?;
        troubles::write_history(stage, &topic, &mut rng).await?;
        let budgets = [(); 2].map(|()| pick(&mut rng, [2 * KIB, 16 * KIB, MIB]));
        let consumer = reading(stage, &topic)
            .await?
            .group("group")
            .rack(pick(&mut rng, ["nowhere", "rack2"]))
            .fetch_memory(budgets[0])
            .decompression_memory(budgets[1])
            .max_partition_fetch_bytes(pick(&mut rng, [1, 700, MIB]))
            .max_poll_records(pick(&mut rng, [1, 4, 500]))
            .max_poll_bytes(pick(&mut rng, [150, MIB]));
        let (handle, source) = if rng.bool() {
            let consumer = consumer.build()?;
            (consumer.handle(), Source::Whole(consumer))
        } else {
            let (all, streams) = split(consumer, PARTITIONS as usize).await?;
            (ConsumerHandle::clone(&all), Source::Split(all, streams))
        };
        crate::support::until(|| handle.assignment().len() == PARTITIONS as usize).await?;
        let mut ledger = Ledger::default();
        ledger.learn(stage.read(&topic)?);
        Ok(Self {
            stage,
            rng,
            topic,
            source,
            handle,
            ledger,
            held: Vec::new(),
            most_memory: budgets[0] + budgets[1] + 32 * KIB,
        })
    }

    async fn play(mut self) -> Result<()> {
        for _ in 0..STEPS {
            self.step().await?;
            let memory = self.handle.buffered_bytes();
            ensure!(memory <= self.most_memory, "{memory} bytes are in use");
        }
        self.drain().await
    }

    async fn step(&mut self) -> Result<()> {
        let index = self.rng.i32(0..PARTITIONS);
        let partition = Partition::new(&self.topic, index);
        let cluster = self.stage.cluster();
        match self.rng.u8(0..100) {
            0..40 => self.poll_briefly(index).await?,
            40..65 => self.settle_a_lease(),
            65..69 => {
                let end = cluster.offsets(&self.topic, index).end;
                let offset = self.rng.i64(0..=end);
                let (start, offset) = pick(
                    &mut self.rng,
                    [(Start::Offset(offset), offset), (Start::Earliest, 0)],
                );
                self.handle.seek(&partition, start)?;
                self.ledger.seek(index, offset);
            }
            69..72 => self.set_paused(index, true)?,
            72..78 => self.set_paused(index, false)?,
            78..87 => {
                troubles::change_log(cluster, &self.topic, index, &mut self.rng);
                self.ledger.learn(self.stage.read(&self.topic)?);
            }
            87..95 => troubles::disturb(cluster, &self.topic, index, &mut self.rng),
            _ => sleep(millis(self.rng.u64(0..700))).await,
        }
        Ok(())
    }

    /// Asks for records in some way, and often drops the future before they come.
    async fn poll_briefly(&mut self, index: i32) -> Result<()> {
        let patience = millis(pick(&mut self.rng, [0, 1, 30, 600]));
        let polled = match &mut self.source {
            Source::Whole(consumer) if self.rng.u8(0..3) == 0 => {
                let size = pick(&mut self.rng, [100, 2 * KIB, MIB]);
                timeout(patience, consumer.gather(size, millis(20))).await
            }
            source => timeout(patience, source.poll(index)).await,
        };
        polled.map_or(Ok(()), |polled| self.receive(polled))
    }

    fn receive(&mut self, polled: ottla::Result<Records>) -> Result<()> {
        match polled {
            Ok(records) => self.held.push(self.ledger.lease(records)?),
            Err(error) if error.kind() == ErrorKind::Unfinished => self.ledger.hear_of_drop()?,
            // Several replies in a row have been nonsense.
            Err(error) if error.kind() == ErrorKind::Protocol => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn settle_a_lease(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let mut lease = self.held.swap_remove(self.rng.usize(..self.held.len()));
        let place = self.rng.usize(..=lease.len());
        match self.rng.u8(0..10) {
            0..4 => self.ledger.finish(lease),
            4..6 => self.ledger.abandon(lease),
            6..7 => self.held.extend(lease.by_partition()),
            7..8 => self.held.extend([lease.split_off(place), lease]),
            _ => {
                self.ledger.finish_one(&lease, place);
                self.held.push(lease);
            }
        }
    }

    fn set_paused(&mut self, index: i32, is_paused: bool) -> Result<()> {
        let partition = Partition::new(&self.topic, index);
        match is_paused {
            true => self.handle.pause(&partition)?,
            false => self.handle.resume(&partition)?,
        }
        self.ledger.set_paused(index, is_paused);
        Ok(())
    }

    /// Once the troubles end, everything that is due must come, and each wait must be woken.
    async fn drain(mut self) -> Result<()> {
        const LONGEST_WAIT: Duration = Duration::from_secs(70);
        troubles::end(self.stage.cluster());
        for index in 0..PARTITIONS {
            self.set_paused(index, false)?;
        }
        self.check_commits().await?;
        loop {
            for lease in self.held.drain(..) {
                self.ledger.finish(lease);
            }
            let Some((index, offset)) = self.ledger.first_due() else {
                break;
            };
            let polled = within(LONGEST_WAIT, self.source.poll(index)).await;
            self.receive(polled.with_context(|| format!("{offset} of partition {index} is due"))?)?;
        }
        for index in 0..PARTITIONS {
            while let Ok(polled) = timeout(seconds(1), self.source.poll(index)).await {
                self.receive(polled)?;
            }
        }
        self.check_commits().await
    }

    async fn check_commits(&self) -> Result<()> {
        for index in 0..PARTITIONS {
            self.handle
                .position(&Partition::new(&self.topic, index))
                .await?;
        }
        self.handle.commit().await?;
        let committed = self.stage.committed("group", &self.topic)?;
        for index in 0..PARTITIONS {
            self.ledger
                .check_commit(index, committed.get(&index).copied())?;
        }
        Ok(())
    }
}

impl Source {
    /// The next error or records: of any partition, or of this one if each has a stream.
    async fn poll(&mut self, index: i32) -> ottla::Result<Records> {
        match self {
            Self::Whole(consumer) => consumer.poll().await,
            Self::Split(all, streams) => {
                tokio::task::yield_now().await;
                if let Some(Err(error)) = all.next().now_or_never() {
                    return Err(error);
                }
                let records = streams[index as usize].poll().await;
                Ok(records.expect("the partition stays assigned"))
            }
        }
    }
}
