//! The cluster that a workload runs on.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use nix::sys::statvfs::statvfs;
use ottla_bench_job::Job;
use ottla_rig::{Kafka, Pki, Secured};

use crate::steward::Steward;
use crate::{Built, Options};

const TMPFS: &str = "/dev/shm";
/// The largest workload's log, and the one before it that is still being deleted.
const ROOM_AT_FULL_SCALE: f64 = 12e9;
const DELAY_EACH_WAY: Duration = Duration::from_millis(10);

/// How clients reach their brokers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Route {
    #[default]
    Direct,
    Delayed,
    Tls,
    /// Directly, to three brokers that each hold every partition.
    Replicated,
}

pub(crate) struct Cluster {
    /// First, so that it ends while its brokers still answer.
    pub(crate) steward: Steward,
    place: Place,
}

enum Place {
    /// The user's cluster, as a job that holds only the way to it.
    Theirs(Box<Job>),
    Ours(Box<Kafka>, Pki),
}

impl Route {
    pub(crate) fn brokers(self) -> u8 {
        if self == Self::Replicated { 3 } else { 1 }
    }
}

impl Cluster {
    pub(crate) fn open(options: &Options, built: &Built, brokers: u8) -> Result<Self> {
        let place = if options.has_own_cluster() {
            let tls_ca = options.tls_ca.as_ref().map(fs::canonicalize).transpose();
            Place::Theirs(Box::new(Job {
                bootstrap: options.bootstrap_server.clone(),
                tls_ca: tls_ca.context("cannot find the file of --tls-ca")?,
                ..Job::default()
            }))
        } else {
            start(brokers, &data_folder(options.scale))?
        };
        let steward = Steward::start(built, &place.connect(Route::Direct, &Job::default()))?;
        Ok(Self { steward, place })
    }

    /// The job, with the way to this cluster.
    pub(crate) fn connect(&self, route: Route, job: &Job) -> Job {
        self.place.connect(route, job)
    }
}

impl Place {
    fn connect(&self, route: Route, job: &Job) -> Job {
        let list = |servers: String| servers.split(',').map(str::to_owned).collect();
        let (bootstrap, tls_ca) = match (self, route) {
            (Self::Theirs(way), _) => (way.bootstrap.clone(), way.tls_ca.clone()),
            (Self::Ours(kafka, pki), Route::Tls) => {
                let address = kafka.broker(1).secure_address(Secured::Ssl);
                (vec![address], Some(pki.path("ca.pem")))
            }
            (Self::Ours(kafka, _), Route::Delayed) => (list(kafka.bootstrap()), None),
            (Self::Ours(kafka, _), _) => (list(kafka.direct_bootstrap()), None),
        };
        Job {
            bootstrap,
            tls_ca,
            ..job.clone()
        }
    }
}

/// A tmpfs, if it has room, so that no disk decides the result.
pub(crate) fn data_folder(scale: f64) -> PathBuf {
    let free = statvfs(TMPFS).map(|it| it.blocks_available() as f64 * it.fragment_size() as f64);
    match free {
        Ok(free) if free >= ROOM_AT_FULL_SCALE * scale => TMPFS.into(),
        _ => env::temp_dir(),
    }
}

fn start(brokers: u8, folder: &Path) -> Result<Place> {
    eprintln!(
        "starting Kafka with {brokers} broker(s) in {}",
        folder.display()
    );
    let pki = Pki::new()?;
    let kafka = Kafka::builder()
        .brokers(brokers)
        .data_under(folder)
        .jvm_option("-XX:TieredStopAtLevel=4")
        .jvm_option("-XX:-UseSerialGC")
        .jvm_option("-XX:+UseG1GC")
        .jvm_option("-Xms1g")
        .jvm_option("-Dorg.slf4j.simpleLogger.log.org.apache.kafka.storage=warn")
        .proxied()
        .secure(&pki)
        .setting("listener.name.ssl.ssl.client.auth", "none")
        .setting("auto.create.topics.enable", false)
        // A broker that is busy with thousands of partitions must not be taken for dead.
        .setting("broker.session.timeout.ms", 60_000)
        .setting("broker.heartbeat.interval.ms", 2_000)
        // By default a deleted topic keeps its room for a minute.
        .setting("log.segment.delete.delay.ms", 0)
        .setting("log.initial.task.delay.ms", 0)
        .start()?;
    kafka.set_latency(DELAY_EACH_WAY);
    Ok(Place::Ours(Box::new(kafka), pki))
}
