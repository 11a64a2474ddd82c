use std::path::PathBuf;

use clap::{Parser, value_parser};

/// Races ottla against other Kafka clients, and writes a table, JSON and a chart.
#[derive(Debug, Parser)]
#[command(max_term_width = 100)]
pub struct Options {
    /// Workloads to run: names such as produce-lz4, parts of names such as lz4 or consume, and the
    /// sets core, extended, response and services [default: all, or core on your own cluster or payload]
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) workloads: Vec<String>,

    /// Clients or their variants, such as java, franz/tuned or kacrab/default/single
    /// [default: all, or ottla and floor with --quick]
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) clients: Vec<String>,

    /// Run only each workload's two cheapest peers, besides --clients
    #[arg(long)]
    pub(crate) quick: bool,

    /// Take the cheapest peers from the results.json of an earlier run
    #[arg(long, value_name = "FILE", requires = "quick")]
    pub(crate) cheapest_from: Option<PathBuf>,

    /// How often each variant runs. The median counts [default: 3, or 1 with --quick]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    rounds: Option<u16>,

    /// Multiply every workload's size by this. Below 1, start-up outweighs the records
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = scale)]
    pub(crate) scale: f64,

    /// End a run after this long, and show it as failed
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    #[arg(value_parser = value_parser!(u64).range(1..=86_400))]
    pub(crate) time_limit: u64,

    /// Use this cluster instead of starting one. Topics named ottla-bench-* are created and deleted
    #[arg(short, long, value_name = "HOST:PORT", value_delimiter = ',')]
    pub(crate) bootstrap_server: Vec<String>,

    /// Reach that cluster over TLS, trusting the certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "bootstrap_server")]
    pub(crate) tls_ca: Option<PathBuf>,

    /// Send this file's lines as the values
    #[arg(long, value_name = "FILE")]
    pub(crate) payload: Option<PathBuf>,

    /// Where to write results.md, results.json and results.svg [default: benches/target/results]
    #[arg(short, long, value_name = "FOLDER")]
    pub(crate) output: Option<PathBuf>,

    /// Use the drivers as they were last built
    #[arg(long)]
    pub(crate) no_build: bool,

    /// List the workloads, and run nothing
    #[arg(long)]
    pub(crate) list: bool,
}

impl Options {
    pub(crate) fn rounds(&self) -> usize {
        let default = if self.quick { 1 } else { 3 };
        self.rounds.unwrap_or(default).into()
    }

    pub(crate) fn has_own_cluster(&self) -> bool {
        !self.bootstrap_server.is_empty()
    }
}

fn scale(text: &str) -> Result<f64, &'static str> {
    let factor = text.parse().ok();
    let factor = factor.filter(|factor| *factor > 0.0 && *factor <= 10.0);
    factor.ok_or("expected a number above 0, and up to 10")
}
