//! What is built on the producer and the consumer, and what they tell of themselves.

mod blocking;
mod health;
mod metrics;
mod payloads;
mod tables;
mod typed;

use ottla::{OwnedRecord, Start};
use ottla_tests::{Result, Stage};

/// A whole topic, as ottla reads it with these settings.
async fn read(stage: &Stage, topic: &str, settings: &[(&str, &str)]) -> Result<Vec<OwnedRecord>> {
    let mut builder = stage.client().await?.consumer();
    for (name, value) in settings {
        builder = builder.set(name, value)?;
    }
    let mut reader = builder
        .assign_topic(topic, Start::Earliest)
        .build_reader()?;
    let mut all = Vec::new();
    while let Some(records) = reader.poll().await? {
        all.extend(records.iter().map(|record| record.to_owned()));
        records.done();
    }
    Ok(all)
}
