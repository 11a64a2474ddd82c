//! Latencies, kept to three digits in bounded memory.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Value, json};

const QUANTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p95", 0.95),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("max", 1.0),
];

/// In microseconds.
pub(super) struct Percentiles(Histogram<u64>);

impl Percentiles {
    pub(super) fn new() -> Self {
        Self(Histogram::new(3).expect("a histogram can have three digits"))
    }

    pub(super) fn add(&mut self, latency: Duration) {
        // It grows to hold any latency that a process can live to see.
        self.0 += latency.as_micros() as u64;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn to_json(&self) -> Value {
        let mut fields = json!({ "samples": self.0.len() });
        for (name, millis) in self.millis() {
            fields[name] = millis.into();
        }
        fields
    }

    fn millis(&self) -> [(&'static str, f64); 5] {
        QUANTILES.map(|(name, quantile)| (name, self.0.value_at_quantile(quantile) as f64 / 1e3))
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.millis().map(|(name, it)| format!("{name} {it:.2}"));
        let samples = self.0.len();
        write!(
            f,
            "latency of {samples} records, in ms: {}",
            parts.join(", ")
        )
    }
}
