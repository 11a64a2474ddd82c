//! `ottla dev-cluster`.

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use ottla_testkit::Cluster;

use crate::console::{print_line, show_note};
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla dev-cluster
  ottla dev-cluster --brokers 3 --port 19092

It is for tests and local development: it listens on 127.0.0.1 alone, asks for no login, and holds \
its records in memory until it ends. A topic is created when a producer first names it. Standard \
output gets one line, the value for bootstrap.servers, once the brokers are ready.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DevCluster {
    /// How many brokers to run
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    brokers: u16,

    /// The first broker's port, which the others' follow; with 0 each takes any free port
    #[arg(long, default_value_t = 9092)]
    port: u16,
}

impl DevCluster {
    pub(crate) async fn run(self) -> Result<()> {
        let shutdown = Shutdown::listen()?;
        // With the ids of the last run, a client that outlived it would take the logs for the same.
        let builder = Cluster::builder().seed(fastrand::u64(..));
        let cluster = builder.brokers(self.brokers).port(self.port).loopback();
        let cluster = cluster.with_context(|| format!("cannot serve from --port {}", self.port))?;
        show_note("This cluster is for tests, and keeps nothing when it ends. Ctrl-C ends it.");
        print_line(cluster.bootstrap_servers())?;
        shutdown.requested().await;
        Ok(())
    }
}
