//! The `ottla` command: produce to Kafka, consume from it and measure it.
//!
//! Each subcommand is a module with its flags and its `run`, built on ottla's public API alone.

mod admin;
mod client_args;
mod completions;
mod console;
mod consume;
mod demo;
mod dev_cluster;
mod doctor;
mod envelope;
mod escapes;
mod faults;
mod pace;
mod perf;
mod place;
mod produce;
mod progress;
mod runtime;
mod shutdown;
mod stdio;
mod terminal;
mod verifiable;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::runtime::Runtime;

const EXAMPLES: &str = "\
Examples:
  ottla demo
  echo paid | ottla produce -b localhost:9092 -t orders
  ottla consume -b localhost:9092 -t orders -e
  ottla consume -F client.properties -t orders -G billing
  ottla groups lag -b localhost:9092 --watch
  ottla doctor -F client.properties -t orders -G billing

The exit status is 0 on success, 1 on a failure and 2 on a mistake in the flags. Ctrl-C or SIGTERM \
flushes or commits, and then exits; a second one exits at once, with 130.";

/// Produce to Kafka, consume from it and measure it.
#[derive(Parser)]
#[command(name = "ottla", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write each line of standard input as a record
    Produce(Box<produce::Produce>),
    /// Print a topic's records
    Consume(consume::Consume),
    /// Show the cluster's controller, brokers and features
    Cluster(admin::Cluster),
    /// List, describe, create and delete topics
    #[command(subcommand)]
    Topics(admin::Topics),
    /// List, describe and delete consumer groups, watch their lag and reset their offsets
    #[command(subcommand)]
    Groups(admin::Groups),
    /// Find what is wrong between this client, the cluster, a topic and a group
    Doctor(doctor::Doctor),
    /// Measure how fast records are written or read
    #[command(subcommand)]
    Perf(perf::Perf),
    /// Produce and consume through faults on an embedded cluster, and check every record
    Demo,
    /// Serve an embedded cluster on loopback, for tests and local development
    DevCluster(dev_cluster::DevCluster),
    /// Write rising numbers and print each outcome as JSON, as Kafka's VerifiableProducer does
    VerifiableProducer(verifiable::VerifiableProducer),
    /// Read in a group and print each event as JSON, as Kafka's VerifiableConsumer does
    VerifiableConsumer(verifiable::VerifiableConsumer),
    /// Print the script with which a shell completes this command's words
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    console::show_warnings();
    match console::forgive_closed_pipe(cli.command.run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::show_error(&error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Produce(produce) => Runtime::Single.run(produce.run()),
            Self::Consume(consume) => Runtime::Single.run(consume.run()),
            Self::Cluster(cluster) => Runtime::Single.run(cluster.run()),
            Self::Topics(topics) => Runtime::Single.run(topics.run()),
            Self::Groups(groups) => Runtime::Single.run(groups.run()),
            Self::Doctor(doctor) => Runtime::Single.run(doctor.run()),
            Self::Perf(perf) => perf.run(),
            Self::Demo => Runtime::Multi.run(demo::run()),
            Self::DevCluster(cluster) => Runtime::Multi.run(cluster.run()),
            Self::VerifiableProducer(tool) => Runtime::Single.run(tool.run()),
            Self::VerifiableConsumer(tool) => Runtime::Single.run(tool.run()),
            Self::Completions(completions) => completions.run(),
        }
    }
}
