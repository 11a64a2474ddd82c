//! The two tools by which Kafka's system tests drive a client, with the flags and events of 4.4's.
//!
//! A flag that is not given leaves ottla's own default in force, so that those are what is tested.

mod commits;
mod consumer;
mod events;
mod producer;

use std::time::Duration;

use anyhow::Result;
use ottla::{Client, Config};

pub(crate) use self::consumer::VerifiableConsumer;
use self::events::Event;
pub(crate) use self::producer::VerifiableProducer;
use crate::shutdown::Shutdown;

/// A cluster that is down at the start is one more fault to outlast.
fn defaults() -> Config {
    Config::new().wait_for_cluster(Duration::MAX)
}

/// Announces the start, and connects unless a signal comes first.
async fn start(config: Config, shutdown: &Shutdown) -> Result<Option<Client>> {
    Event::StartupComplete.print()?;
    let connected = shutdown.interrupts(Client::connect(config)).await;
    Ok(connected.transpose()?)
}

/// What `--max-messages` allows: any negative number is no limit.
fn limit(max_messages: i64) -> u64 {
    u64::try_from(max_messages).unwrap_or(u64::MAX)
}
