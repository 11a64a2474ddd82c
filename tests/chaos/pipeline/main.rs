//! A producer, two exactly-once copiers and two workers, in a process whose memory, tasks and
//! sockets are theirs alone. Any error ends it.
//!
//! It answers each line of its input with a sample. `replace` first gives one copier and one worker
//! new clients. At the end of the input it stops sending, and waits for the workers.

mod stages;
mod tally;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, process};

use anyhow::{Context, Result};
use ottla::Config;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::{sleep, timeout};
use tracing_subscriber::EnvFilter;

use self::stages::{Shutdown, copy, produce, work};
use self::tally::Tally;

const LAST_RECORDS_WITHIN: Duration = Duration::from_secs(120);

struct Stage {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn"));
    let log = tracing_subscriber::fmt().with_env_filter(filter);
    log.with_writer(io::stderr).init();
    let brokers = env::args().nth(1).context("no brokers")?;
    // On this runtime, the clients' tasks can be counted.
    let config = Config::from(brokers).runtime(Handle::current());
    let config = config.client_id("pipeline");
    let config = config.request_timeout(Duration::from_secs(5));
    let tally = Arc::new(Tally::default());

    let producer = Stage::start(|stop| produce(config.clone(), tally.clone(), stop));
    let pair = |number: usize| {
        let copier = Stage::start(|stop| copy(config.clone(), number, stop));
        let worker = Stage::start(|stop| work(config.clone(), tally.clone(), stop));
        (number, [copier, worker])
    };
    let mut pairs = VecDeque::from([pair(0), pair(1)]);

    while let Some(command) = block_in_place(|| io::stdin().lines().next()).transpose()? {
        if let Some((number, stages)) = pairs.pop_front_if(|_| command == "replace") {
            Stage::stop_all(stages).await?;
            pairs.push_back(pair(number));
        }
        print_sample(&tally)?;
    }

    Stage::stop_all([producer]).await?;
    let caught_up = async {
        while tally.counts().handled < tally.counts().sent {
            sleep(Duration::from_millis(50)).await;
        }
    };
    // The sample shows what is missing.
    let _ = timeout(LAST_RECORDS_WITHIN, caught_up).await;
    Stage::stop_all(pairs.into_iter().flat_map(|(_, stages)| stages)).await?;
    print_sample(&tally)
}

impl Stage {
    fn start<F>(stage: impl FnOnce(Shutdown) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (stop, shutdown) = oneshot::channel();
        let running = stage(shutdown);
        let task = tokio::spawn(async {
            if let Err(error) = running.await {
                eprintln!("the pipeline has failed: {error:?}");
                process::exit(1);
            }
        });
        Self { stop, task }
    }

    async fn stop_all(stages: impl IntoIterator<Item = Self>) -> Result<()> {
        for Self { stop, task } in stages {
            drop(stop);
            task.await?;
        }
        Ok(())
    }
}

fn print_sample(tally: &Tally) -> Result<()> {
    let memory = fs::read_to_string("/proc/self/statm")?;
    let resident_pages: u64 = memory.split(' ').nth(1).context("no statm")?.parse()?;
    let counts = tally.counts();
    let sample = serde_json::json!({
        "sent": counts.sent,
        "handled": counts.handled,
        "repeats": counts.repeats,
        "resident_kib": 4 * resident_pages,
        "tasks": Handle::current().metrics().num_alive_tasks(),
        "descriptors": fs::read_dir("/proc/self/fd")?.count(),
    });
    println!("{sample}");
    Ok(())
}
