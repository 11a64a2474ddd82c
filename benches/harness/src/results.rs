//! What was measured, as `results.json` holds it, and how ottla compares.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Client;
use crate::variant::Variant;
use crate::workload::Workload;

const QUICK_PEERS: usize = 2;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Results {
    pub(crate) machine: String,
    pub(crate) cluster: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) rounds: usize,
    #[serde(rename = "workloads")]
    pub(crate) heats: Vec<Heat>,
}

/// One workload's results.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Heat {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) figure: Metric,
    /// The best first, and last those that have no figure.
    pub(crate) entries: Vec<Entry>,
}

/// One variant's result on one workload.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) variant: String,
    pub(crate) client: String,
    pub(crate) is_peer: bool,
    /// Empty unless every run was measured.
    pub(crate) median: Sample,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Measured(Vec<Sample>),
    NotDriven(String),
    Failed(String),
}

pub(crate) type Sample = BTreeMap<Metric, f64>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    CpuNsPerRecord,
    RecordsPerSecond,
    MedianUs,
    P99Us,
    PercentOfCore,
    StartMs,
    PeakMib,
    StoredBytesPerRecord,
}

/// ottla's best variant against the best peer's, by one metric.
pub(crate) struct Comparison<'a> {
    pub(crate) metric: Metric,
    pub(crate) ours: f64,
    pub(crate) theirs: f64,
    pub(crate) peer: &'a str,
}

impl Results {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read results from {}", path.display()))
    }

    pub(crate) fn cheapest_peers(&self, workload: &str) -> Option<Vec<String>> {
        let heat = self.heats.iter().find(|heat| heat.name == workload)?;
        let best = heat.best_of_each_client().into_iter();
        let peers = best.filter(|entry| entry.is_peer && entry.problem().is_none());
        let peers = peers.take(QUICK_PEERS).map(|entry| entry.variant.clone());
        Some(Vec::from_iter(peers)).filter(|peers| !peers.is_empty())
    }
}

impl Heat {
    /// The variant whose compressed size ottla's is compared with.
    pub(crate) const SIZE_REFERENCE: &str = "rdkafka/default";

    pub(crate) fn new(workload: &Workload, mut entries: Vec<Entry>) -> Self {
        let (figure, last) = (workload.figure, f64::INFINITY);
        let rank = |entry: &Entry| entry.get(figure).map_or(last, |it| figure.cost(it));
        entries.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        Self {
            name: workload.name.clone(),
            description: workload.describe(),
            figure,
            entries,
        }
    }

    pub(crate) fn metrics(&self) -> BTreeSet<Metric> {
        let medians = self.entries.iter().map(|entry| &entry.median);
        medians.flat_map(Sample::keys).copied().collect()
    }

    pub(crate) fn best_of_each_client(&self) -> Vec<&Entry> {
        let mut seen = BTreeSet::new();
        let entries = self.entries.iter();
        entries.filter(|entry| seen.insert(&entry.client)).collect()
    }

    pub(crate) fn compare(&self, metric: Metric) -> Option<Comparison<'_>> {
        let (ours, _) = self.best(metric, Entry::is_ottla)?;
        let (theirs, peer) = self.best(metric, |entry| entry.is_peer)?;
        Some(Comparison {
            metric,
            ours,
            theirs,
            peer,
        })
    }

    pub(crate) fn best(
        &self,
        metric: Metric,
        among: impl Fn(&Entry) -> bool,
    ) -> Option<(f64, &str)> {
        let entries = self.entries.iter().filter(|entry| among(entry));
        let values = entries.filter_map(|entry| Some((entry.get(metric)?, entry.variant.as_str())));
        values.min_by(|a, b| metric.cost(a.0).total_cmp(&metric.cost(b.0)))
    }

    pub(crate) fn has_ottla_failed(&self) -> bool {
        let mut entries = self.entries.iter();
        entries.any(|entry| entry.is_ottla() && entry.problem().is_some())
    }
}

impl Entry {
    pub(crate) fn new(variant: Variant) -> Self {
        Self {
            variant: variant.to_string(),
            client: variant.client.name().to_owned(),
            is_peer: variant.client.is_peer(),
            median: Sample::new(),
            outcome: Outcome::Measured(Vec::new()),
        }
    }

    /// One run that fails takes the figures of the others with it.
    pub(crate) fn add(&mut self, outcome: Outcome) {
        match (&mut self.outcome, outcome) {
            (Outcome::Measured(samples), Outcome::Measured(more)) => {
                samples.extend(more);
                for metric in samples[0].keys() {
                    let values = samples.iter().filter_map(|it| it.get(metric).copied());
                    self.median.insert(*metric, median(values));
                }
            }
            (_, Outcome::Measured(_)) => {}
            (_, problem) => {
                self.median.clear();
                self.outcome = problem;
            }
        }
    }

    pub(crate) fn get(&self, metric: Metric) -> Option<f64> {
        self.median.get(&metric).copied()
    }

    pub(crate) fn is_ottla(&self) -> bool {
        self.client == Client::Ottla.name()
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.outcome.problem()
    }
}

impl Outcome {
    pub(crate) fn problem(&self) -> Option<String> {
        match self {
            Self::Measured(_) => None,
            Self::NotDriven(reason) => Some(format!("not driven: {reason}")),
            Self::Failed(reason) => Some(format!("failed: {reason}")),
        }
    }
}

impl From<Sample> for Outcome {
    fn from(sample: Sample) -> Self {
        Self::Measured(vec![sample])
    }
}

impl Metric {
    pub(crate) fn label(self) -> &'static str {
        self.label_and_unit().0
    }

    /// The value to at least three digits, and its unit.
    pub(crate) fn with_unit(self, value: f64) -> String {
        let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
        format!("{value:.decimals$}{}", self.label_and_unit().1)
    }

    fn label_and_unit(self) -> (&'static str, &'static str) {
        match self {
            Self::CpuNsPerRecord => ("CPU per record", " ns"),
            Self::RecordsPerSecond => ("throughput", "/s"),
            Self::MedianUs => ("median latency", " µs"),
            Self::P99Us => ("p99 latency", " µs"),
            Self::PercentOfCore => ("share of a core", "%"),
            Self::StartMs => ("time from process start", " ms"),
            Self::PeakMib => ("peak memory", " MiB"),
            Self::StoredBytesPerRecord => ("stored per record", " B"),
        }
    }

    /// The value, turned so that less is better.
    fn cost(self, value: f64) -> f64 {
        if self == Self::RecordsPerSecond {
            value.recip()
        } else {
            value
        }
    }
}

impl Comparison<'_> {
    /// How many times better ottla is. Below 1 it loses.
    pub(crate) fn lead(&self) -> f64 {
        self.metric.cost(self.theirs) / self.metric.cost(self.ours)
    }
}

/// Of an even number, the mean of the middle two. There must be a value.
fn median(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let upper = -percentile(values.clone().map(|value| -value), 0.5);
    percentile(values, 0.5).midpoint(upper)
}

/// By nearest rank. There must be a value.
pub(crate) fn percentile(values: impl Iterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    let rank = (values.len() as f64 * fraction).ceil() as usize;
    *values.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) const HOSTILE: &str = "a|b <script>&\"*x*\u{1}\nc";

    fn entry(name: &str, outcomes: impl IntoIterator<Item = Outcome>) -> Entry {
        let mut entry = Entry::new(Variant::named(&[name.to_owned()]).unwrap()[0]);
        outcomes.into_iter().for_each(|outcome| entry.add(outcome));
        entry
    }

    fn run(cpu: f64, rate: f64) -> Outcome {
        Sample::from([
            (Metric::CpuNsPerRecord, cpu),
            (Metric::RecordsPerSecond, rate),
        ])
        .into()
    }

    /// ottla needs half of the CPU of the best peer that finished, and is slower than another.
    pub(crate) fn example() -> Results {
        let entries = vec![
            entry("ottla", [run(900.0, 8.0), run(100.0, 8.0), run(50.0, 8.0)]),
            entry("ottla-inline", [run(20.0, 99.0)]),
            entry("floor", [run(10.0, 99.0)]),
            entry("franz/default", [run(300.0, 10.0)]),
            entry("franz/tuned", [run(200.0, 5.0)]),
            entry("java", [run(400.0, 1.0)]),
            entry(
                "kacrab",
                [run(1.0, 99.0), Outcome::Failed(HOSTILE.to_owned())],
            ),
            entry(
                "krafka",
                [Outcome::NotDriven("its driver has no tls".to_owned())],
            ),
        ];
        let mut heat = Heat::new(&Workload::warmup(1.0), entries);
        heat.name = "example".to_owned();
        heat.description = HOSTILE.to_owned();
        Results {
            machine: "2 cores".to_owned(),
            cluster: HOSTILE.to_owned(),
            arguments: vec![HOSTILE.to_owned()],
            rounds: 3,
            heats: vec![heat],
        }
    }

    #[test]
    fn ottlas_median_meets_the_best_peer_that_always_finished() {
        let heat = &example().heats[0];
        let cpu = heat.compare(Metric::CpuNsPerRecord).unwrap();
        assert_eq!((cpu.lead(), cpu.peer), (2.0, "franz/tuned"));
        let rate = heat.compare(Metric::RecordsPerSecond).unwrap();
        assert_eq!((rate.lead(), rate.peer), (0.8, "franz/default"));
    }

    #[test]
    fn saved_results_name_the_cheapest_variants_of_different_peers() -> Result<()> {
        let saved: Results = serde_json::from_str(&serde_json::to_string(&example())?)?;
        let cheapest = saved.cheapest_peers("example").unwrap();
        assert_eq!(cheapest, ["franz/tuned", "java/default"]);
        Ok(())
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let values = || (1..=200).rev().map(f64::from);
        assert_eq!(percentile(values(), 0.5), 100.0);
        assert_eq!(percentile(values(), 0.99), 198.0);
        assert_eq!(median(values()), 100.5);
    }
}
