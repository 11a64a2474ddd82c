//! The `ottla` command: produce to Kafka, consume from it and measure it.

mod client_args;
mod console;
mod faults;
mod pace;
mod perf;
mod runtime;
mod shutdown;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Produce to Kafka, consume from it and measure it.
#[derive(Parser)]
#[command(name = "ottla", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure how fast records are written or read
    #[command(subcommand)]
    Perf(perf::Perf),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    console::show_warnings();
    match cli.command.run() {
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
            Self::Perf(perf) => perf.run(),
        }
    }
}
