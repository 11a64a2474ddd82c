//! The workloads of what ottla builds on its producer and consumer.

use std::sync::Arc;

use ottla_bench_job::{Layer, Mode};

use super::catalogue::{KEYS, TRACEPARENT, plain};
use super::{Set, Workload};
use crate::Payload;
use crate::results::Metric;

/// The hot key gains 120 records a second and loses 48, so its backlog would be the worker's
/// `max_drain` of 10 s after 78,000 records in all.
const HOT_RECORDS: usize = 70_000;

pub(super) fn all() -> Vec<Workload> {
    let slow = worker("worker-20ms", "256 at once, 20 ms each", 96_000, 20);
    let mut hot = worker("worker-hot", "20 ms each, 1% on one key", HOT_RECORDS, 20);
    hot.job.hot_every = 100;
    let empty = worker("worker-empty", "an empty handler", 3_000_000, 0);

    let mut table = consumer("table", "100000 keys", Layer::Table, 1_000_000);
    table.job.keys = KEYS;

    let typed = consumer("typed", "through serde", Layer::Typed, 3_000_000);
    let blocking = consumer("blocking", "no runtime", Layer::Blocking, 5_000_000);

    let mut traced = consumer("traced", "a span each", Layer::Traced, 500_000);
    // The backlog has this header, and the producer must store one as long.
    traced.job.headers = vec![TRACEPARENT.to_owned()];

    let remark = "each compressed by itself";
    let values = consumer("values-zstd", remark, Layer::CompressedValues, 100_000);

    let mut all = vec![slow, hot, empty, table];
    all.extend(both(only_with(Payload::orders(), typed)));
    all.extend(both(blocking));
    all.extend(both(traced));
    all.extend(both(only_with(Payload::pages(), values)));
    all
}

fn consumer(name: &str, remark: &'static str, layer: Layer, records: usize) -> Workload {
    let mut workload = Workload {
        name: name.to_owned(),
        set: Set::Services,
        remark,
        has_peers: false,
        ..plain()
    };
    workload.job.mode = Mode::Consume;
    workload.job.layer = Some(layer);
    workload.job.records = records;
    workload
}

fn worker(name: &str, remark: &'static str, records: usize, handler_ms: u64) -> Workload {
    let mut workload = consumer(name, remark, Layer::Worker, records);
    workload.figure = Metric::RecordsPerSecond;
    workload.job.group = true;
    workload.job.keys = 5_000;
    workload.job.handler_ms = handler_ms;
    workload
}

fn only_with(payload: Payload, workload: Workload) -> Workload {
    Workload {
        payload: Arc::new(payload),
        is_about_size: true,
        ..workload
    }
}

fn both(workload: Workload) -> [Workload; 2] {
    [("produce", Mode::Produce), ("consume", Mode::Consume)].map(|(verb, mode)| {
        let mut side = workload.clone();
        side.name = format!("{verb}-{}", workload.name);
        side.job.mode = mode;
        side
    })
}
