//! Races ottla against other Kafka clients.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    ottla_bench::race(&ottla_bench::Options::parse())
}
