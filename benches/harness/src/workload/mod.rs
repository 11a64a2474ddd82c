//! What is measured, and choosing among it.

mod catalogue;
mod services;

use std::sync::Arc;

use anyhow::{Result, ensure};
use ottla_bench_job::{Codec, Job, Layer, Mode, Style};

use crate::cluster::Route;
use crate::results::Metric;
use crate::{Options, Payload};

/// Too few for a percentile, but enough to pass through every part of a driver.
const FEWEST_RECORDS: usize = 20;
/// A user's payload makes no run move more bytes than its own payload would, or than this.
const BYTES_FOR_ANY_PAYLOAD: usize = 1 << 30;

#[derive(Debug, Clone)]
pub(crate) struct Workload {
    pub(crate) name: String,
    set: Set,
    /// What it has that its other fields do not say.
    remark: &'static str,
    /// The metric by which clients are ranked.
    pub(crate) figure: Metric,
    /// The job, less what depends on the cluster, the run and the client.
    pub(crate) job: Job,
    pub(crate) payload: Arc<Payload>,
    /// Whether it would only repeat another workload if its payload were replaced.
    is_about_size: bool,
    pub(crate) topics: usize,
    pub(crate) route: Route,
    pub(crate) has_peers: bool,
    /// The peers' variants that a quick run takes.
    pub(crate) rivals: [&'static str; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Set {
    Core,
    Extended,
    Response,
    Services,
}

impl Workload {
    /// The workloads that the options ask for, at their scale and with their payload.
    pub(crate) fn select(options: &Options) -> Result<Vec<Self>> {
        let mut all = catalogue::all();
        if let Some(path) = &options.payload {
            let payload = Arc::new(Payload::read(path)?);
            all.retain(|workload| !workload.is_about_size);
            all.iter_mut().for_each(|it| it.replace_payload(&payload));
        }
        if options.has_own_cluster() {
            all.retain(|workload| workload.route == Route::Direct);
        }
        for name in &options.workloads {
            ensure!(
                all.iter().any(|workload| workload.answers_to(name)),
                "no workload that can run here is named {name:?}; see --list"
            );
        }
        if !options.workloads.is_empty() {
            all.retain(|workload| options.workloads.iter().any(|it| workload.answers_to(it)));
        } else if !options.list && (options.has_own_cluster() || options.payload.is_some()) {
            all.retain(|workload| workload.set == Set::Core);
        }
        all.iter_mut().for_each(|it| it.scale(options.scale));
        // Only one cluster runs at a time, and each starts once.
        all.sort_by_key(|workload| workload.route.brokers());
        Ok(all)
    }

    /// Makes a broker write and read, and create the topics of its two kinds of coordinator.
    pub(crate) fn warmup(scale: f64) -> Self {
        let mut warmup = catalogue::plain();
        warmup.job.mode = Mode::Consume;
        warmup.job.records = 5_000_000;
        warmup.job.style = Style::Transactions;
        warmup.job.group = true;
        warmup.job.stride = 100_000;
        warmup.scale(scale);
        warmup
    }

    pub(crate) fn describe(&self) -> String {
        let (job, mut parts) = (&self.job, vec![self.payload.name.clone()]);
        let mut add = |applies: bool, part: String| parts.extend(applies.then_some(part));
        add(job.codec != Codec::None, job.codec.name().to_owned());
        add(job.keys > 0, "keyed".to_owned());
        add(!self.remark.is_empty(), self.remark.to_owned());
        add(
            job.partitions > 1,
            format!("{} partitions", self.partitions()),
        );
        add(job.rate > 0, format!("{} records/s", job.rate));
        add(job.records > 1, format!("{} records", job.records));
        parts.join(", ")
    }

    pub(crate) fn partitions(&self) -> usize {
        self.topics * self.job.partitions as usize
    }

    /// Whether its partitions are too many to create for each run.
    pub(crate) fn is_wide(&self) -> bool {
        self.partitions() > 100
    }

    /// Whether its records are all written before its consumers start.
    pub(crate) fn has_backlog(&self) -> bool {
        self.job.mode == Mode::Consume && self.job.rate == 0
    }

    pub(crate) fn has_floor(&self) -> bool {
        let job = &self.job;
        self.figure == Metric::CpuNsPerRecord
            && (self.route, self.topics, job.style) == (Route::Direct, 1, Style::Plain)
            && matches!(job.codec, Codec::None | Codec::Lz4 | Codec::Zstd)
            && !job.group
            && job.layer.is_none()
            && (job.headers.is_empty() || job.mode == Mode::Consume)
    }

    pub(crate) fn compares_size(&self) -> bool {
        let compresses = self.job.codec != Codec::None || self.compresses_values();
        self.job.mode == Mode::Produce && compresses
    }

    pub(crate) fn compresses_values(&self) -> bool {
        self.job.layer == Some(Layer::CompressedValues)
    }

    /// Whether its first run would pay for what the broker's warm-up leaves out.
    pub(crate) fn meets_a_cold_broker(&self) -> bool {
        let opens_many_logs = self.job.mode == Mode::Produce && self.is_wide();
        let decompresses = self.compares_size() && !self.compresses_values();
        self.route == Route::Tls || decompresses || opens_many_logs
    }

    fn answers_to(&self, name: &str) -> bool {
        let is_set = format!("{:?}", self.set).to_lowercase() == name;
        is_set || format!("-{}-", self.name).contains(&format!("-{name}-"))
    }

    fn scale(&mut self, factor: f64) {
        let records = &mut self.job.records;
        *records = ((*records as f64 * factor) as usize).max(FEWEST_RECORDS.min(*records));
    }

    fn replace_payload(&mut self, payload: &Arc<Payload>) {
        let bytes = self.payload.bytes_of(self.job.records);
        let most_records = bytes.max(BYTES_FOR_ANY_PAYLOAD) / payload.mean_len();
        self.job.records = self.job.records.min(most_records);
        self.name = self.name.replace("100B", "plain");
        self.payload = Arc::clone(payload);
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::variant::Variant;

    fn select(flags: &str) -> Result<Vec<String>> {
        let options = Options::try_parse_from(format!("race {flags}").split_whitespace())?;
        let selected = Workload::select(&options)?;
        Ok(selected.into_iter().map(|it| it.name).collect())
    }

    #[test]
    fn workloads_are_chosen_by_name_part_or_set() -> Result<()> {
        assert_eq!(select("-w lz4")?, ["produce-lz4", "consume-lz4"]);
        assert_eq!(select("-w consume-1KiB")?, ["consume-1KiB"]);
        assert_eq!(select("-w core")?.len(), 12);
        assert!(select("-w lz").is_err());
        Ok(())
    }

    #[test]
    fn a_users_cluster_gets_only_what_it_can_run_and_the_heavy_only_by_name() -> Result<()> {
        assert_eq!(select("-b localhost:1")?, select("-w core")?);
        assert!(select("-b localhost:1 -w replicated").is_err());
        Ok(())
    }

    #[test]
    fn every_rival_is_one_variant_of_a_peer() -> Result<()> {
        for rival in catalogue::all().iter().flat_map(|it| it.rivals) {
            let variants = Variant::named(&[rival.to_owned()])?;
            assert!(
                variants.len() == 1 && variants[0].client.is_peer(),
                "{rival}"
            );
        }
        Ok(())
    }
}
