//! A worker's run: a feeder for each partition, and a runner for each slot that is in use.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};

use ottla_connection::now;
use ottla_memory::lock;
use ottla_protocol::Nag;
use tokio::sync::Notify;
use tokio::task::{JoinSet, coop};

use super::Worker;
use super::attempts::{Attempts, Handled, Handler};
use super::feeder::feed;
use super::schedule::{Item, Schedule, Tenure};
use super::track::{Job, Ticket, Track};
use crate::io::next_result;
use crate::{Error, ErrorKind, Result};

/// What the worker's tasks share.
pub(super) struct Floor {
    schedule: Mutex<Schedule>,
    /// Rung when records may be waiting for a runner.
    pub(super) has_work: Notify,
}

struct Runner<H> {
    floor: Arc<Floor>,
    attempts: Attempts,
    handler: H,
}

pub(super) async fn run(
    worker: Worker<impl Future<Output = ()>>,
    handler: impl Handler,
) -> Result<()> {
    worker.consumer.always_commit();
    let mut streams = worker.consumer.into_partition_streams();
    let floor = Arc::new(Floor {
        schedule: Mutex::new(Schedule::new(worker.limits)),
        has_work: Notify::new(),
    });
    let runner = Arc::new(Runner {
        floor: floor.clone(),
        attempts: worker.attempts,
        handler,
    });
    let (mut feeders, mut runners) = (JoinSet::new(), JoinSet::new());
    let mut until = pin!(worker.until);
    let mut ending: Option<Result<()>> = None;
    let (mut is_consuming, warnings) = (true, Nag::default());

    while ending.is_none() || !runners.is_empty() {
        let cause = tokio::select! {
            biased;
            () = &mut until, if ending.is_none() => Some(Ok(())),
            // Even in a drain: this is the poll that keeps the member in its group.
            next = streams.next(), if is_consuming => match next {
                Ok(stream) => {
                    feeders.spawn(feed(floor.clone(), stream, worker.order));
                    None
                }
                Err(error) => {
                    is_consuming = !error.is_fatal();
                    unless_passing(error, &warnings).map(Err)
                }
            },
            () = floor.has_work.notified() => {
                for job in floor.start_all() {
                    runners.spawn(runner.clone().run(job));
                }
                None
            }
            ran = next_result(&mut runners) => ran.err().map(Err),
            () = next_result(&mut feeders) => None,
        };
        if let Some(cause) = cause {
            floor.schedule().stop();
            ending = Some(ending.unwrap_or(Ok(())).and(cause));
        }
    }
    feeders.shutdown().await;
    let closed = streams.close().await;
    ending.unwrap_or(Ok(())).and(closed)
}

/// Gives back a consumer's error unless it mends itself.
fn unless_passing(error: Error, warnings: &Nag) -> Option<Error> {
    use ErrorKind::{Membership, Network, Timeout, Unfinished, UnknownTopic};
    match error.kind() {
        // The records that a drain drops.
        Unfinished => None,
        Membership | Network | Timeout | UnknownTopic if !error.is_fatal() => {
            let others = warnings.permit(now())?;
            tracing::warn!("{error}{others}");
            None
        }
        _ => Some(error),
    }
}

impl Floor {
    pub(super) fn schedule(&self) -> MutexGuard<'_, Schedule> {
        lock(&self.schedule)
    }

    fn start_all(&self) -> Vec<(Tenure, Job<Item>)> {
        let (mut schedule, now) = (self.schedule(), now());
        std::iter::from_fn(|| schedule.start(now)).collect()
    }
}

impl<H: Handler> Runner<H> {
    /// Handles one record after another, for as long as the schedule has one for its slot.
    async fn run(self: Arc<Self>, first: (Tenure, Job<Item>)) -> Result<()> {
        let (mut next, mut result) = (Some(first), Ok(()));
        while let Some((tenure, Job { item, ticket })) = next {
            let (record, receipt) = item;
            let is_wanted = |waited| self.floor.schedule().wants(tenure, ticket, waited);
            // Later records of its key must not overtake one that is left unfinished.
            let end_here = |track: &mut Track<Item>| track.end_at(ticket.number);
            match self.attempts.handle(&self.handler, record, is_wanted).await {
                Ok(Handled::Done) => receipt.done(),
                Ok(Handled::Unwanted) => self.floor.schedule().end(tenure, end_here),
                Err(error) => {
                    let mut schedule = self.floor.schedule();
                    schedule.end(tenure, end_here);
                    schedule.stop();
                    result = result.and(Err(error));
                }
            }
            next = self.finish(tenure, ticket);
            // A handler that never waits would keep this thread for ever.
            coop::consume_budget().await;
        }
        result
    }

    fn finish(&self, tenure: Tenure, ticket: Ticket) -> Option<(Tenure, Job<Item>)> {
        let now = now();
        let mut schedule = self.floor.schedule();
        let next = schedule.finish(tenure, ticket, now);
        if schedule.may_start() {
            self.floor.has_work.notify_one();
        }
        next
    }
}
