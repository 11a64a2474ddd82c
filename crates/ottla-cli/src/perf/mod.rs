//! `ottla perf`. It is measured from outside too, so the loops of `produce` and `consume` add
//! nothing to the cost of a record: no allocation, clock read or formatting.

mod consume;
mod latency;
mod load;
mod percentiles;
mod produce;
mod sampler;
mod workload;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use self::percentiles::Percentiles;
use crate::console::{print_json, print_line};
use crate::runtime::Runtime;

#[derive(Subcommand)]
pub(crate) enum Perf {
    /// Send records, one plain send each, and report the rate and a sample's time to be acknowledged
    Produce(produce::Produce),
    /// Read records from the earliest offset, and report the rate
    Consume(consume::Consume),
    /// Send records at a steady rate, and report the time from when each was due until it is read
    Latency(latency::Latency),
}

/// The flags that every measurement has.
#[derive(Args)]
struct Run {
    /// The topic
    #[arg(short, long)]
    topic: String,

    /// Stop after this many records
    #[arg(long, value_name = "N")]
    num_records: u64,

    /// The kind of runtime that calls the client
    #[arg(long, value_enum, default_value_t = Runtime::Single)]
    runtime: Runtime,

    /// Report as one line of JSON
    #[arg(short = 'J', long)]
    json: bool,
}

/// How many records were moved, and the total length of their values.
#[derive(Debug, Default)]
struct Tally {
    records: u64,
    bytes: u64,
}

impl Perf {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Produce(produce) => produce.run.runtime.run(produce.measure()),
            Self::Consume(consume) => consume.run.runtime.run(consume.measure()),
            Self::Latency(latency) => latency.run.runtime.run(latency.measure()),
        }
    }
}

impl Run {
    fn report(
        &self,
        verb: &str,
        tally: &Tally,
        elapsed: Duration,
        latencies: Option<&Percentiles>,
    ) -> Result<()> {
        let latencies = latencies.filter(|latencies| !latencies.is_empty());
        let Tally { records, bytes } = *tally;
        let seconds = elapsed.as_secs_f64();
        let records_per_second = records as f64 / seconds;
        let mib_per_second = bytes as f64 / seconds / f64::from(1 << 20);
        if self.json {
            let mut report = json!({
                "records": records,
                "bytes": bytes,
                "seconds": seconds,
                "records_per_second": records_per_second,
                "mib_per_second": mib_per_second,
            });
            if let Some(latencies) = latencies {
                report["latency_ms"] = latencies.to_json();
            }
            return print_json(&report);
        }
        print_line(format_args!(
            "{records} records {verb} in {seconds:.3} s: \
             {records_per_second:.0} records/s, {mib_per_second:.2} MiB/s"
        ))?;
        latencies.map_or(Ok(()), print_line)
    }
}
