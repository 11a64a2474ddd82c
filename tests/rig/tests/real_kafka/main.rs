//! The rig against real Kafka.

mod brokers;
mod faults;
mod tools;
mod witness;

use std::sync::OnceLock;
use std::time::Duration;

use ottla_rig::{Isolation, Kafka, NewRecord, Result, Witness};

const PATIENCE: Duration = Duration::from_secs(90);

/// One proxied broker, for the tests that leave it running.
fn shared_kafka() -> &'static Kafka {
    static KAFKA: OnceLock<Kafka> = OnceLock::new();
    KAFKA.get_or_init(|| Kafka::builder().proxied().start().unwrap())
}

fn records(values: &[&str]) -> Vec<NewRecord> {
    values.iter().copied().map(NewRecord::new).collect()
}

fn read_values(witness: &Witness, topic: &str, isolation: Isolation) -> Result<Vec<String>> {
    let records = witness.read(topic, isolation)?;
    let values = records.into_iter().filter_map(|record| record.value);
    values.map(|value| Ok(String::from_utf8(value)?)).collect()
}
