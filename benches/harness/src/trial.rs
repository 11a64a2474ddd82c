//! One workload's runs: their topics, their measurement, and the checks that make it count.

use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ottla_bench_job::{Codec, Job, Layer, Mode, Report, Style};
use tempfile::NamedTempFile;

use crate::cluster::{Cluster, Route};
use crate::driver::Usage;
use crate::results::{Metric, Outcome, Sample, percentile};
use crate::variant::Variant;
use crate::workload::Workload;
use crate::{Built, Client, Driver, Options};

/// A wide workload's producers share its topics until they hold this much.
const MOST_SHARED_BYTES: usize = 2 << 30;
/// `Driver.java` has the same number.
const WARMUP_PARTITIONS: i32 = 6;
/// Two heartbeats, and a turn of the commit timer.
const IDLE_TIME: Duration = Duration::from_secs(6);
const IDLE_SETTLING_TIME: Duration = Duration::from_secs(1);
/// Writing a backlog is no part of a run, and may take this many times as long as one.
const BACKLOG_PATIENCE: u32 = 4;
/// A record's length, attributes, two deltas, two lengths and number of headers.
const LEAST_RECORD_OVERHEAD: usize = 7;
const BATCH_HEADER_LEN: usize = 61;

pub(crate) struct Trial<'a> {
    options: &'a Options,
    built: &'a Built,
    cluster: &'a mut Cluster,
    workload: &'a Workload,
    payload: NamedTempFile,
    topics: Vec<String>,
    /// Whether a run may have written to the topics, and whether that run has failed.
    is_used: bool,
    is_spoilt: bool,
}

/// What the topics hold.
#[derive(Debug, Clone, Copy)]
struct Log {
    offsets: usize,
    /// A user's cluster may refuse to tell.
    bytes: Option<usize>,
}

impl Log {
    const EMPTY: Self = Self {
        offsets: 0,
        bytes: Some(0),
    };
}

impl<'a> Trial<'a> {
    pub(crate) fn prepare(
        options: &'a Options,
        built: &'a Built,
        cluster: &'a mut Cluster,
        workload: &'a Workload,
    ) -> Result<Self> {
        let payload = NamedTempFile::new()?;
        workload.payload.write(payload.path())?;
        let topics = cluster
            .steward
            .create(workload.topics, workload.job.partitions)?;
        let mut trial = Self {
            options,
            built,
            cluster,
            workload,
            payload,
            topics,
            is_used: false,
            is_spoilt: false,
        };
        if workload.has_backlog() {
            let written = trial.fill().and_then(|()| trial.check_growth(Log::EMPTY));
            written.context("cannot write the backlog")?;
        }
        Ok(trial)
    }

    /// An error is the cluster's or the harness's. A client's is an [`Outcome`].
    pub(crate) fn run(&mut self, variant: Variant, is_first: bool) -> Result<Outcome> {
        let before = self.make_room()?;
        let mut job = variant.apply(&self.job(self.workload.route));
        if job.mode == Mode::Write && variant.client.is_peer() {
            job.linger_ms = Some(0);
        }
        let is_warm = !matches!(
            self.workload.figure,
            Metric::StartMs | Metric::PercentOfCore
        );
        if variant.client == Client::Java && is_warm {
            job.warmup_topic = self.cluster.steward.create(1, WARMUP_PARTITIONS)?.pop();
            job.warmup_records = self.warmup_records();
        }
        let outcome = self.measure(variant.client, &job, before, is_first);
        self.cluster.steward.delete(job.warmup_topic.as_slice())?;
        self.is_spoilt = outcome.is_err();
        self.is_used |= !matches!(outcome, Ok(Outcome::NotDriven(_)));
        Ok(outcome.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}"))))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.cluster.steward.delete(&self.topics)
    }

    /// Gives a run that writes topics of its own where that is quick, and says what they hold.
    fn make_room(&mut self) -> Result<Log> {
        if self.workload.has_backlog() || !self.is_used {
            return Ok(Log::EMPTY);
        }
        // What a killed client sent last may still be on its way into the log.
        if self.workload.is_wide() && !self.is_spoilt {
            let log = self.log()?;
            if log.bytes.is_some_and(|bytes| bytes < MOST_SHARED_BYTES) {
                return Ok(log);
            }
        }
        let steward = &mut self.cluster.steward;
        steward.delete(&mem::take(&mut self.topics))?;
        self.topics = steward.create(self.workload.topics, self.workload.job.partitions)?;
        self.is_used = false;
        Ok(Log::EMPTY)
    }

    fn measure(
        &mut self,
        client: Client,
        job: &Job,
        before: Log,
        is_first: bool,
    ) -> Result<Outcome> {
        let mut driver = Driver::start(self.built.driver(client, job)?, job, self.time_limit())?;
        if !driver.ready()? {
            let lacks = driver.report()?.lacks.join(", ").to_lowercase();
            return Ok(Outcome::NotDriven(format!("its driver has no {lacks}")));
        }
        if job.mode == Mode::Idle {
            return self.measure_idle(driver).map(Outcome::from);
        }
        let uncounted = match job.warmup_topic {
            Some(_) => driver.usage()?,
            None => Usage::default(),
        };
        if job.mode == Mode::Consume && !self.workload.has_backlog() {
            self.fill().context("its producer has failed")?;
        }
        let report = driver.report()?;
        let usage = driver.usage()?.since(uncounted);
        drop(driver);

        let mut sample = self.sample(usage, &report)?;
        if matches!(job.mode, Mode::Consume | Mode::Latency) {
            self.check_read(job, &report)?;
        }
        if job.mode != Mode::Consume {
            let stored = self.check_growth(before)?;
            if let Some(bytes) = stored.filter(|_| self.workload.compares_size()) {
                sample.insert(
                    Metric::StoredBytesPerRecord,
                    bytes as f64 / job.records as f64,
                );
            }
            let size_tells =
                stored.is_some() && !self.workload.compares_size() && !job.is_transactional();
            if is_first && before.offsets == 0 && !(size_tells && self.options.quick) {
                self.read_back().context("reading its records back")?;
            }
        }
        Ok(sample.into())
    }

    fn measure_idle(&self, mut driver: Driver) -> Result<Sample> {
        driver.stays_silent(IDLE_SETTLING_TIME)?;
        let before = driver.usage()?;
        driver.stays_silent(IDLE_TIME.mul_f64(self.options.scale.max(0.2)))?;
        let usage = driver.usage()?.since(before);
        Ok(Sample::from([
            (
                Metric::PercentOfCore,
                100.0 * usage.cpu.div_duration_f64(usage.wall),
            ),
            (Metric::PeakMib, usage.peak_kib as f64 / 1024.0),
        ]))
    }

    fn sample(&self, usage: Usage, report: &Report) -> Result<Sample> {
        let job = &self.workload.job;
        let mut sample = Sample::new();
        match self.workload.figure {
            Metric::StartMs => sample.extend([(Metric::StartMs, usage.wall.as_secs_f64() * 1e3)]),
            Metric::CpuNsPerRecord | Metric::RecordsPerSecond => {
                let records = job.records as f64;
                sample.insert(
                    Metric::CpuNsPerRecord,
                    usage.cpu.as_nanos() as f64 / records,
                );
                sample.insert(Metric::PeakMib, usage.peak_kib as f64 / 1024.0);
                if job.layer == Some(Layer::Worker) {
                    sample.insert(Metric::RecordsPerSecond, report.rate);
                } else if job.rate == 0 {
                    sample.insert(Metric::RecordsPerSecond, records / usage.wall.as_secs_f64());
                }
            }
            _ => {
                let timed = &report.latencies_us;
                ensure!(
                    timed.len() + 1 >= job.records,
                    "it timed {} records",
                    timed.len()
                );
                // The first tenth pays for connections and cold caches.
                let warm = || {
                    timed[timed.len() / 10..]
                        .iter()
                        .map(|micros| *micros as f64)
                };
                sample.insert(Metric::MedianUs, percentile(warm(), 0.5));
                sample.insert(Metric::P99Us, percentile(warm(), 0.99));
            }
        }
        Ok(sample)
    }

    fn check_read(&mut self, job: &Job, report: &Report) -> Result<()> {
        let read = (report.records, report.bytes);
        let written = (job.records, self.workload.payload.bytes_of(job.records));
        ensure!(
            read == written,
            "it read {read:?} records and bytes of {written:?}"
        );
        if job.group {
            let committed = self.cluster.steward.committed(&job.id)?;
            ensure!(
                committed == job.records,
                "it committed {committed} of {}",
                job.records
            );
        }
        Ok(())
    }

    /// Checks that the logs have grown by the workload's records, and gives by how many bytes.
    fn check_growth(&mut self, before: Log) -> Result<Option<usize>> {
        let (after, workload) = (self.log()?, self.workload);
        let (job, records) = (&workload.job, workload.job.records);
        let most_markers = match job.style {
            Style::Transactions => records.div_ceil(job.stride) * workload.partitions(),
            _ => 0,
        };
        let offsets = after.offsets - before.offsets;
        let expected = records..=records + most_markers;
        ensure!(
            expected.contains(&offsets),
            "{records} records took {offsets} offsets"
        );

        let bytes = after
            .bytes
            .zip(before.bytes)
            .map(|(after, before)| after - before);
        if let Some(bytes) = bytes.filter(|_| job.codec == Codec::None) {
            let headers: usize = job.headers.iter().map(String::len).sum();
            let batch = if job.one_per_batch {
                BATCH_HEADER_LEN
            } else {
                0
            };
            let overhead = LEAST_RECORD_OVERHEAD + headers + batch;
            let least = workload.payload.bytes_of(records) + records * overhead;
            ensure!(
                (bytes < least) == workload.compresses_values(),
                "{bytes} bytes are stored, and uncompressed records take {least} or more"
            );
        }
        Ok(bytes)
    }

    fn fill(&mut self) -> Result<()> {
        let job = self.helper_job(Mode::Produce);
        self.help(&job).map(drop)
    }

    fn read_back(&mut self) -> Result<()> {
        let job = self.helper_job(Mode::Consume);
        let report = self.help(&job)?;
        self.check_read(&job, &report)
    }

    fn help(&self, job: &Job) -> Result<Report> {
        let helper = if job.one_per_batch || job.hot_every > 0 || job.layer.is_some() {
            Variant::OTTLA
        } else {
            Variant::HELPER
        };
        let command = self.built.driver(helper.client, job)?;
        let time_limit = self.time_limit() * BACKLOG_PATIENCE;
        Driver::start(command, &helper.apply(job), time_limit)?.report()
    }

    fn helper_job(&mut self, mode: Mode) -> Job {
        Job {
            mode,
            group: false,
            // No other layer changes what is stored in a way that the helper cannot follow.
            layer: (self.workload.compresses_values()).then_some(Layer::CompressedValues),
            ..self.job(Route::Direct)
        }
    }

    fn job(&mut self, route: Route) -> Job {
        Job {
            topics: self.topics.clone(),
            payload: self.payload.path().to_owned(),
            id: self.cluster.steward.new_name(),
            ..self.cluster.connect(route, &self.workload.job)
        }
    }

    fn log(&mut self) -> Result<Log> {
        let steward = &mut self.cluster.steward;
        let offsets = steward.end_offsets(&self.topics)?;
        let bytes = match steward.stored_bytes(&self.topics) {
            Err(_) if self.options.has_own_cluster() => None,
            stored => Some(stored?),
        };
        Ok(Log { offsets, bytes })
    }

    /// Enough for Java's optimising compiler, and no more than a backlog holds.
    fn warmup_records(&self) -> usize {
        let job = &self.workload.job;
        match job.mode {
            Mode::Write => 4 * job.records,
            _ if job.rate > 0 => {
                let bytes = 2e8 * self.options.scale;
                (bytes as usize / self.workload.payload.mean_len()).min(1_000_000)
            }
            _ => job.records.min(1_000_000),
        }
    }

    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.options.time_limit)
    }
}
