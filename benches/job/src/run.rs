//! A driver's `main`, and what it does in each mode.

use std::pin::pin;
use std::task::{self, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use crate::sending::{due, send, send_paced};
use crate::{Items, Job, Layer, Mode, Need, PREFIX, READY, Receiver, Report, Runtime, Sender};

/// Does the job in the environment, unless it needs more than the driver `offers`.
pub fn run<S: Sender, R: Receiver>(offers: &[Need]) -> Result<()> {
    let job = take_job()?;
    let mut report = Report::default();
    let lacking = job.needs().filter(|need| !offers.contains(need));
    report.lacks = lacking.map(|need| format!("{need:?}")).collect();
    if !report.lacks.is_empty() {
        report.finish();
    }
    perform::<S, R>(job)
}

/// Reads the job from the environment.
pub fn take_job() -> Result<&'static Job> {
    // A consumer would otherwise poll for ever after the harness was killed.
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(|errno| anyhow!("{errno}"))?;
    Ok(Box::leak(Box::new(envy::prefixed(PREFIX).from_env()?)))
}

/// Does what the job's mode says.
pub fn perform<S: Sender, R: Receiver>(job: &'static Job) -> Result<()> {
    match job.mode {
        Mode::Produce => block_on(job, produce::<S>(job)),
        Mode::Consume => block_on(job, consume::<R>(job)),
        Mode::Write => block_on(job, time_writes::<S>(job)),
        Mode::Latency => block_on(job, time_end_to_end::<S, R>(job)),
        Mode::Idle => block_on(job, idle::<S, R>(job)),
    }
}

/// Runs `work` on the job's runtime, or on none if the job's calls block.
pub fn block_on<T>(job: &Job, work: impl Future<Output = Result<T>>) -> Result<T> {
    if job.layer == Some(Layer::Blocking) {
        return match pin!(work).poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => bail!("the job needs a runtime"),
        };
    }
    let mut builder = match job.runtime {
        Runtime::Single => Builder::new_current_thread(),
        Runtime::Multi => Builder::new_multi_thread(),
    };
    builder.enable_all().build()?.block_on(work)
}

async fn produce<S: Sender>(job: &'static Job) -> Result<()> {
    let items = Items::load(job)?;
    let mut sender = S::connect(job).await?;
    println!("{READY}");
    send(&mut sender, job, items).await?;
    Report::default().finish()
}

async fn consume<R: Receiver>(job: &'static Job) -> Result<()> {
    let mut receiver = R::connect(job).await?;
    println!("{READY}");
    let (mut report, mut committed) = (Report::default(), 0);
    while report.records < job.records {
        receiver.poll(|value| report.count(value)).await?;
        if job.group && report.records >= job.records.min(committed + job.stride) {
            receiver.commit().await?;
            committed = report.records;
        }
    }
    report.finish()
}

async fn time_writes<S: Sender>(job: &'static Job) -> Result<()> {
    let items = Items::load(job)?;
    let mut sender = S::connect(job).await?;
    println!("{READY}");
    let mut report = Report::default();
    for item in items {
        let start = Instant::now();
        sender.write(item).await?;
        report.latencies_us.push(micros(start.elapsed()));
    }
    report.finish()
}

/// The first record is not timed: once it has arrived, both sides are connected.
async fn time_end_to_end<S: Sender, R: Receiver>(job: &'static Job) -> Result<()> {
    let mut items = Items::load(job)?;
    let (connected, on_connected) = oneshot::channel();
    let (finished, on_finished) = oneshot::channel();
    thread::spawn(move || finished.send(block_on(job, note_arrivals::<R>(job, connected))));
    let mut sender = S::connect(job).await?;
    println!("{READY}");
    sender.write(items.next().context("no records")?).await?;
    if on_connected.await.is_err() {
        return on_finished.await?.map(drop);
    }

    let start = Instant::now();
    send_paced(&mut sender, job, items, start).await?;
    sender.flush().await?;
    let (mut report, arrivals) = on_finished.await??;
    for (index, arrival) in arrivals[1..].iter().enumerate() {
        let latency = arrival.duration_since(due(job, start, index));
        report.latencies_us.push(micros(latency));
    }
    report.finish()
}

async fn note_arrivals<R: Receiver>(
    job: &'static Job,
    connected: oneshot::Sender<()>,
) -> Result<(Report, Vec<Instant>)> {
    let mut receiver = R::connect(job).await?;
    let (mut report, mut arrivals) = (Report::default(), Vec::with_capacity(job.records));
    let mut connected = Some(connected);
    while report.records < job.records {
        let note = |value: Option<&[u8]>| {
            report.count(value);
            arrivals.push(Instant::now());
        };
        receiver.poll(note).await?;
        if let Some(connected) = connected.take_if(|_| report.records > 0) {
            connected.send(()).ok();
        }
    }
    Ok((report, arrivals))
}

async fn idle<S: Sender, R: Receiver>(job: &'static Job) -> Result<()> {
    let mut sender = S::connect(job).await?;
    send(&mut sender, job, Items::load(job)?).await?;
    let mut receiver = R::connect(job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        receiver.poll(|value| report.count(value)).await?;
    }
    println!("{READY}");
    loop {
        receiver.poll(|_| {}).await?;
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}
