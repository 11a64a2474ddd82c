//! Properties at work: what they make clients do, and how they compare with Java's and librdkafka's.

mod building;
mod peers;
mod placement;

use ottla::{Client, Config};
use ottla_tests::{Result, Stage};

/// A client with these properties, written as `name=value` and separated by spaces.
async fn client(stage: &Stage, properties: &str) -> Result<Client> {
    let pairs = properties
        .split(' ')
        .filter_map(|pair| pair.split_once('='));
    Ok(Client::connect(stage.config().load_pairs(pairs)?).await?)
}

/// Adds a file with this text.
fn load(config: Config, text: &str) -> Result<Config> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Ok(config.load(&file)?)
}

#[track_caller]
fn assert_names(error: &ottla::Error, words: &[&str]) {
    ottla_tests::assert_says(error, ottla::ErrorKind::Config, words);
}
