//! Holds ottla's hot paths to a count of instructions per record.
//!
//! ottla's driver runs under callgrind, and the embedded cluster in this process, so only the
//! client is counted. The difference between two sizes leaves out what a start costs.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ottla_bench::{Built, Client, Driver, Payload};
use ottla_bench_job::{Job, Mode};
use ottla_testkit::Cluster;
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

/// The most instructions that a record of 100 B may take, with the driver's own loop.
///
/// Each is about 15% above what x86-64 takes, because the count depends on the compiler and on
/// the `memcpy` that the C library picks. Lower a ceiling when its path gets cheaper.
const CEILINGS: [(Path, u64); 3] = [(Path::Send, 840), (Path::SendKeyed, 930), (Path::Poll, 340)];

const SIZES: [usize; 2] = [50_000, 150_000];
const TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Path {
    Send,
    SendKeyed,
    /// With iterating over the records.
    Poll,
}

struct Counter {
    built: Built,
    payload: Payload,
    payload_file: NamedTempFile,
}

fn main() -> Result<()> {
    // The embedded cluster runs on its workers, while this thread blocks on the driver.
    let runtime = Runtime::new()?;
    let _entered = runtime.enter();
    let counter = Counter {
        built: Built::locate()?,
        payload: Payload::letters(100),
        payload_file: NamedTempFile::new()?,
    };
    counter.built.build(&BTreeSet::from([Client::Ottla]))?;
    counter.payload.write(counter.payload_file.path())?;

    let mut too_costly = Vec::new();
    for (path, ceiling) in CEILINGS {
        let [few, many] = SIZES.map(|records| counter.count(path, records));
        let extra = many?.checked_sub(few?).context("more records cost less")?;
        let per_record = extra / (SIZES[1] - SIZES[0]) as u64;
        println!("{path:?}: {per_record} instructions per record, of at most {ceiling}");
        if per_record > ceiling {
            too_costly.push(path);
        }
    }
    ensure!(too_costly.is_empty(), "over the ceiling: {too_costly:?}");
    Ok(())
}

impl Counter {
    /// All instructions of a process that moves this many records.
    fn count(&self, path: Path, records: usize) -> Result<u64> {
        let cluster = Cluster::builder().loopback()?;
        let mut job = Job {
            bootstrap: vec![cluster.bootstrap_servers()],
            topics: vec!["counted".to_owned()],
            partitions: 4,
            records,
            payload: self.payload_file.path().to_owned(),
            keys: if path == Path::SendKeyed { 1000 } else { 0 },
            // Only full batches leave, or else their number would depend on the machine's speed.
            linger_ms: Some(60_000),
            ..Job::default()
        };
        cluster.create_topic(&job.topics[0], job.partitions);
        let program = self.built.program(Client::Ottla);
        if path == Path::Poll {
            Driver::start(Command::new(&program), &job, TIME_LIMIT)?.report()?;
            job.mode = Mode::Consume;
        }

        let counts = NamedTempFile::new()?;
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--quiet", "--tool=callgrind"]);
        valgrind.arg(format!("--callgrind-out-file={}", counts.path().display()));
        valgrind.arg(program);
        let mut driver = Driver::start(valgrind, &job, TIME_LIMIT)?;
        let report = driver.report()?;
        driver.dismiss()?;

        let ends = (0..job.partitions).map(|index| cluster.offsets(&job.topics[0], index).end);
        ensure!(ends.sum::<i64>() == records as i64, "not all were written");
        let has_read_all = report.bytes == self.payload.bytes_of(records);
        ensure!(path != Path::Poll || has_read_all, "not all were read");
        total(&fs::read_to_string(counts.path())?)
    }
}

fn total(counts: &str) -> Result<u64> {
    let total = counts.lines().find_map(|line| line.strip_prefix("totals:"));
    Ok(total.context("callgrind gave no total")?.trim().parse()?)
}
