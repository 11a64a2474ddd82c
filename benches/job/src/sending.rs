//! The ways in which records are handed to a producer.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::{JoinSet, spawn_blocking};

use crate::{Items, Job, Mode, Sender, Style};

/// Sends the records in the job's style, and waits until all are acknowledged.
pub(crate) async fn send(sender: &mut impl Sender, job: &Job, mut items: Items) -> Result<()> {
    match job.style {
        Style::Plain if job.rate > 0 => send_paced(sender, job, items, Instant::now()).await?,
        Style::Plain => sender.send_each(items).await?,
        Style::Awaited => send_and_confirm(sender, items, job.stride).await?,
        Style::Tasks => sender.send_in_tasks(items.shares(job.stride)).await?,
        Style::SendAll => {
            while !items.is_empty() {
                sender.send_all(items.by_ref().take(job.stride)).await?;
            }
        }
        Style::Transactions => {
            while !items.is_empty() {
                sender.transact(items.by_ref().take(job.stride)).await?;
            }
        }
    }
    sender.flush().await
}

/// Runs a task for each share, and waits for them all.
pub async fn in_tasks<F>(shares: Vec<Items>, task: impl FnMut(Items) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let tasks = JoinSet::from_iter(shares.into_iter().map(task));
    tasks.join_all().await.into_iter().collect()
}

async fn send_and_confirm(sender: &mut impl Sender, items: Items, window: usize) -> Result<()> {
    let mut outstanding = VecDeque::with_capacity(window);
    for item in items {
        if outstanding.len() == window
            && let Some(oldest) = outstanding.pop_front()
        {
            sender.confirm(oldest).await?;
        }
        outstanding.push_back(sender.send(item).await?);
    }
    for delivery in outstanding {
        sender.confirm(delivery).await?;
    }
    Ok(())
}

/// When a paced run's record is due.
pub(crate) fn due(job: &Job, start: Instant, index: usize) -> Instant {
    start + Duration::from_millis((index * 1000 / job.rate) as u64)
}

pub(crate) async fn send_paced<S: Sender>(
    sender: &mut S,
    job: &Job,
    mut items: Items,
    start: Instant,
) -> Result<()> {
    let per_millisecond = job.rate / 1000;
    let mut sent = 0;
    while !items.is_empty() {
        let due = due(job, start, sent);
        let sleep = move || thread::sleep(due.saturating_duration_since(Instant::now()));
        if S::BLOCKS {
            sleep();
        } else if job.mode == Mode::Latency {
            // tokio's timer is up to two milliseconds late, which would count against the client.
            spawn_blocking(sleep).await?;
        } else {
            tokio::time::sleep_until(due.into()).await;
        }
        sender
            .send_each(items.by_ref().take(per_millisecond))
            .await?;
        sender.tick().await?;
        sent += per_millisecond;
    }
    Ok(())
}
