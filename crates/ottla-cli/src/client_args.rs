//! The flags by which every subcommand finds its cluster.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use ottla::{Client, Config};

/// It has no `Debug`, because a property may be a password.
#[derive(Args)]
#[command(next_help_heading = "Client")]
pub(crate) struct ClientArgs {
    /// Brokers to start from, separated by commas. Needed unless bootstrap.servers is set
    #[arg(short = 'b', long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// Read properties from this file, of Java's client or of librdkafka
    #[arg(short = 'F', long, value_name = "FILE")]
    #[arg(aliases = ["producer.config", "consumer.config"])]
    command_config: Option<PathBuf>,

    /// Set a property by its Kafka name. It overrides the file, and a flag overrides it
    #[arg(short = 'X', long, value_name = "NAME=VALUE", num_args = 1..)]
    command_property: Vec<String>,
}

impl ClientArgs {
    /// Lays the file, the properties and `-b` over the subcommand's defaults, in that order.
    pub(crate) fn config(&self, defaults: Config) -> Result<Config> {
        let mut config = defaults;
        if let Some(path) = &self.command_config {
            config = config.load(path)?;
        }
        for property in &self.command_property {
            // The text is not repeated, in case it is a password that lost its name.
            let (name, value) = property
                .split_once('=')
                .context("-X and --command-property take NAME=VALUE, and one has no \"=\"")?;
            config = config.set(name.trim(), value)?;
        }
        if let Some(servers) = &self.bootstrap_server {
            config = config.bootstrap_servers(servers);
        }
        Ok(config)
    }

    pub(crate) async fn connect(&self, defaults: Config) -> Result<Client> {
        Ok(Client::connect(self.config(defaults)?).await?)
    }
}
