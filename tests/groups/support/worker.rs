//! A member that holds records for a while, and finishes them in any order.

use std::collections::BTreeSet;

use fastrand::Rng;
use ottla::{Consumer, ConsumerBuilder, ConsumerHandle, Event, OwnedRecord, Receipt};
use ottla_tests::Result;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::{Ledger, PARTITIONS, eventually, millis};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Committing {
    Automatically,
    Explicitly,
}

/// Dropping it drops its consumer, with the records that it holds.
#[derive(Debug)]
pub(crate) struct Worker {
    handle: ConsumerHandle,
    stop: oneshot::Sender<()>,
    task: JoinHandle<ottla::Result<()>>,
}

struct Job {
    id: usize,
    consumer: Consumer,
    committing: Committing,
    ledger: Ledger,
    held: Vec<(OwnedRecord, Receipt)>,
    rng: Rng,
}

impl Worker {
    pub(crate) fn start(member: ConsumerBuilder, ledger: &Ledger) -> Result<Self> {
        Self::committing(Committing::Automatically, member, ledger)
    }

    pub(crate) fn committing(
        committing: Committing,
        member: ConsumerBuilder,
        ledger: &Ledger,
    ) -> Result<Self> {
        let is_automatic = committing == Committing::Automatically;
        let consumer = member.auto_commit(is_automatic).build()?;
        let (handle, id) = (consumer.handle(), ledger.entries().enrol());
        let job = Job {
            id,
            consumer,
            committing,
            ledger: ledger.clone(),
            held: Vec::new(),
            rng: Rng::with_seed(id as u64),
        };
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(job.run(stopped));
        Ok(Self { handle, stop, task })
    }

    pub(crate) fn partitions(&self) -> Vec<i32> {
        let held = self.handle.assignment().into_iter();
        held.map(|status| status.partition.index()).collect()
    }

    /// Finishes what it holds, and closes.
    pub(crate) async fn close(self) -> Result<()> {
        let _ = self.stop.send(());
        Ok(self.task.await??)
    }

    /// Waits until these workers have every partition once, in even shares.
    pub(crate) async fn wait_for_even_shares(workers: &[&Self]) -> Result<()> {
        eventually("the partitions are shared evenly", || {
            let shares: Vec<_> = workers.iter().map(|worker| worker.partitions()).collect();
            let all = shares.concat();
            let is_even = |share: &Vec<i32>| {
                let (fewest, most) = (PARTITIONS / shares.len(), PARTITIONS.div_ceil(shares.len()));
                (fewest..=most).contains(&share.len())
            };
            let is_whole = all.len() == PARTITIONS && BTreeSet::from_iter(&all).len() == PARTITIONS;
            Ok(is_whole && shares.iter().all(is_even))
        })
        .await
    }
}

impl Job {
    async fn run(mut self, mut stopped: oneshot::Receiver<()>) -> ottla::Result<()> {
        let mut next_turn = Instant::now();
        loop {
            tokio::select! {
                biased;
                order = &mut stopped => {
                    if order.is_err() {
                        return Ok(());
                    }
                    self.finish(self.held.len()).await;
                    return self.consumer.close().await;
                }
                () = sleep_until(next_turn), if !self.held.is_empty() => {
                    self.finish(self.held.len().div_ceil(2)).await;
                    next_turn = Instant::now() + millis(50);
                }
                event = self.consumer.next_event() => match event {
                    Ok(event) => self.on_event(event).await,
                    Err(error) => self.on_error(error).await,
                },
            }
        }
    }

    async fn on_event(&mut self, event: Event) {
        match event {
            Event::Records(records) => {
                let mut entries = self.ledger.entries();
                for record in &records {
                    entries.on_delivered(self.id, record.partition());
                }
                self.held.extend(records.into_owned());
            }
            Event::Assigned(assigned) => {
                let mut entries = self.ledger.entries();
                for partition in assigned.partitions() {
                    entries.on_assigned(self.id, partition.index(), assigned.epoch());
                }
                assigned.accept();
            }
            Event::Revoking(_revoking) => {
                self.ledger.entries().revocations += 1;
                self.finish(self.held.len()).await;
            }
            Event::Lost(lost) => {
                self.ledger.entries().losses.push(lost.cause().clone());
                let is_lost = |index| lost.iter().any(|partition| partition.index() == index);
                self.held.retain(|(record, _)| !is_lost(record.partition()));
            }
            _ => {}
        }
    }

    /// The error of a consumer that has stopped comes again at once.
    async fn on_error(&mut self, error: ottla::Error) {
        self.ledger.entries().errors.push(error);
        sleep_until(Instant::now() + millis(50)).await;
    }

    async fn finish(&mut self, count: usize) {
        self.rng.shuffle(&mut self.held);
        for (record, receipt) in self.held.drain(..count) {
            let mut entries = self.ledger.entries();
            entries.on_processed(record.partition(), record.offset());
            receipt.done();
        }
        if self.committing == Committing::Explicitly
            && let Err(error) = self.consumer.commit().await
        {
            self.ledger.entries().errors.push(error);
        }
    }
}
