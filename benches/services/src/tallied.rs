//! The layers that poll by themselves, whose records are counted as they pass.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ottla::{BoxError, Decoder, OwnedRecord, Raw};
use ottla_bench_driver::{connect, consumer};
use ottla_bench_job::{HOT_KEY, Job, READY, Report};
use tokio::sync::Notify;
use tokio::time::sleep;

const CONCURRENCY: usize = 256;

static RECORDS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// As [`Raw`], and counts.
struct Counting;

/// The rate leaves out the group's forming, and the hot key's records with their final drain.
pub(crate) async fn work(job: &'static Job) -> Result<()> {
    static STARTED: OnceLock<Instant> = OnceLock::new();
    static TIMED: AtomicUsize = AtomicUsize::new(0);
    static RATE: OnceLock<f64> = OnceLock::new();
    static FINISHED: Notify = Notify::const_new();

    let timed = match job.hot_every {
        0 => job.records,
        every => job.records - job.records.div_ceil(every),
    };
    let handler = move |record: OwnedRecord| async move {
        let started = STARTED.get_or_init(Instant::now);
        if job.handler_ms > 0 {
            sleep(Duration::from_millis(job.handler_ms)).await;
        }
        if record.key() != Some(HOT_KEY.as_bytes()) && TIMED.fetch_add(1, Relaxed) + 1 == timed {
            RATE.get_or_init(|| timed as f64 / started.elapsed().as_secs_f64());
        }
        if count(record.value().unwrap_or_default()) == job.records {
            FINISHED.notify_one();
        }
        anyhow::Ok(())
    };

    let worker = consumer(job).await?.worker().concurrency(CONCURRENCY);
    println!("{READY}");
    worker.until(FINISHED.notified()).run(handler).await?;
    ensure!(TIMED.load(Relaxed) == timed, "the hot key's share is wrong");
    finish(*RATE.get().context("nothing was timed")?)
}

pub(crate) async fn load_table(job: &Job) -> Result<()> {
    let builder = connect(job, job.consumer_properties()).await?.consumer();
    println!("{READY}");
    let table = builder.load_table(&job.topics[0], Raw, Counting).await?;
    let keys = table.len();
    ensure!(keys == job.keys.min(job.records), "it holds {keys} keys");
    finish(0.0)
}

impl Decoder<Vec<u8>> for Counting {
    fn decode(&self, bytes: &[u8]) -> Result<Vec<u8>, BoxError> {
        count(bytes);
        Raw.decode(bytes)
    }
}

/// Gives the number of records so far.
fn count(value: &[u8]) -> usize {
    BYTES.fetch_add(value.len(), Relaxed);
    RECORDS.fetch_add(1, Relaxed) + 1
}

fn finish(rate: f64) -> ! {
    let report = Report {
        records: RECORDS.load(Relaxed),
        bytes: BYTES.load(Relaxed),
        rate,
        ..Report::default()
    };
    report.finish()
}
