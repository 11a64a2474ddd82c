//! Passing the snapshots on to the `metrics` crate's recorder.
//!
//! Only changes are passed on, so that producers or consumers with equal labels add up.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use metrics::Label;
use tokio::time::timeout;

use crate::{Config, ConsumerMetrics, ProducerMetrics, Spread};

const INTERVAL: Duration = Duration::from_secs(1);

/// A snapshot that can be published.
pub(crate) trait Snapshot {
    const PREFIX: &'static str;

    fn publish(&self, to: &mut Publisher);
}

pub(crate) struct Publisher {
    prefix: &'static str,
    labels: Vec<Label>,
    counters: BTreeMap<(&'static str, &'static str), u64>,
    gauges: BTreeMap<&'static str, u64>,
}

/// Runs a driver, and publishes its owner's figures every second and at its end.
pub(crate) fn publishing<S: Snapshot, Driver: Future<Output = ()>, Take: Fn() -> S>(
    driver: Driver,
    config: &Config,
    group: Option<&str>,
    snapshot: Take,
) -> impl Future<Output = ()> + use<S, Driver, Take> {
    let mut labels = vec![Label::new("client_id", config.values.client_id())];
    labels.extend(group.map(|group| Label::new("group", group.to_owned())));
    let publisher = Publisher {
        prefix: S::PREFIX,
        labels,
        counters: BTreeMap::new(),
        gauges: BTreeMap::new(),
    };
    publish(driver, publisher, snapshot)
}

async fn publish<S: Snapshot>(
    driver: impl Future<Output = ()>,
    mut publisher: Publisher,
    snapshot: impl Fn() -> S,
) {
    let (mut driver, mut has_ended) = (pin!(driver), false);
    while !has_ended {
        has_ended = timeout(INTERVAL, &mut driver).await.is_ok();
        snapshot().publish(&mut publisher);
    }
    for name in publisher.gauges.clone().into_keys() {
        publisher.gauge(name, 0);
    }
}

impl Snapshot for ProducerMetrics {
    const PREFIX: &'static str = "ottla_producer";

    fn publish(&self, to: &mut Publisher) {
        to.total("records", self.records.total);
        to.total("failed_records", self.failed_records.total);
        to.total("retries", self.retries.total);
        to.sizes("batch_records", self.batch_records);
        to.sizes("batch_bytes", self.batch_bytes);
        to.total("uncompressed_bytes", self.uncompressed_bytes.total);
        to.times("queue_time_microseconds", self.queue_time);
        to.times("request_latency_microseconds", self.request_latency);
        to.gauge("buffer_memory_bytes", self.buffer_memory.used as u64);
    }
}

impl Snapshot for ConsumerMetrics {
    const PREFIX: &'static str = "ottla_consumer";

    fn publish(&self, to: &mut Publisher) {
        to.total("records", self.records.total);
        to.total("bytes", self.bytes.total);
        to.total("fetched_bytes", self.fetched_bytes.total);
        to.total("retries", self.retries.total);
        to.total("rebalances", self.rebalances.total);
        to.total("lost_partitions", self.lost_partitions.total);
        to.sizes("poll_records", self.poll_records);
        to.times("time_between_polls_microseconds", self.time_between_polls);
        to.times("fetch_latency_microseconds", self.fetch_latency);
        to.times("commit_latency_microseconds", self.commit_latency);
        to.gauge("lag", self.lag);
        to.gauge("fetch_memory_bytes", self.fetch_memory.used as u64);
        let decompressed = self.decompression_memory.used as u64;
        to.gauge("decompression_memory_bytes", decompressed);
    }
}

impl Publisher {
    fn total(&mut self, name: &'static str, total: u64) {
        self.counter(name, "total", total);
    }

    fn sizes(&mut self, name: &'static str, sizes: Spread<u64>) {
        self.counter(name, "count", sizes.count);
        self.counter(name, "sum", sizes.total);
    }

    fn times(&mut self, name: &'static str, times: Spread<Duration>) {
        self.counter(name, "count", times.count);
        self.counter(name, "sum", times.total.as_micros() as u64);
    }

    fn counter(&mut self, name: &'static str, suffix: &'static str, value: u64) {
        let before = self.counters.insert((name, suffix), value);
        if before != Some(value) {
            let name = format!("{}_{name}_{suffix}", self.prefix);
            metrics::counter!(name, self.labels.iter()).increment(value - before.unwrap_or(0));
        }
    }

    fn gauge(&mut self, name: &'static str, value: u64) {
        let before = self.gauges.insert(name, value);
        if before != Some(value) {
            let change = value as f64 - before.unwrap_or(0) as f64;
            let name = format!("{}_{name}", self.prefix);
            metrics::gauge!(name, self.labels.iter()).increment(change);
        }
    }
}
