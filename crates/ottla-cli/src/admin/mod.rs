//! `ottla cluster`, `ottla topics` and `ottla groups`.

mod cluster;
mod failures;
mod groups;
mod lag;
mod rates;
mod reset;
mod topics;
mod view;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ottla::admin::Admin;
use ottla::{Client, Config};

pub(crate) use self::cluster::Cluster;
use self::failures::Failures;
pub(crate) use self::groups::Groups;
pub(crate) use self::topics::Topics;
use self::view::View;
use crate::client_args::ClientArgs;

/// Someone who asks during an outage wants what can be known now, and not in a minute.
const PATIENCE_TO_LOOK: Duration = Duration::from_secs(15);

/// The flags that all of these commands have.
#[derive(Args)]
pub(crate) struct Common {
    /// Print one line of JSON for each item, instead of tables
    #[arg(short = 'J', long)]
    json: bool,

    #[command(flatten)]
    client: ClientArgs,
}

impl Common {
    async fn connect_to_look(&self) -> Result<Admin> {
        self.connect(Config::new().api_timeout(PATIENCE_TO_LOOK))
            .await
    }

    async fn connect_to_change(&self) -> Result<Admin> {
        self.connect(Config::new()).await
    }

    async fn connect(&self, defaults: Config) -> Result<Admin> {
        Ok(Client::connect(self.client.config(defaults)?)
            .await?
            .admin())
    }

    /// Prints what succeeded, and then what failed. A closed pipe hides no failure.
    fn finish(&self, view: &impl View, failures: Failures) -> Result<()> {
        let printed = view.print(self.json);
        failures.into_result().and(printed)
    }
}
