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
use ottla::Config;
use ottla::admin::Admin;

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
// With several properties after one -X, it would take the topics and groups that follow it too.
#[command(mut_arg("command_property", |flag| flag.num_args(1)))]
pub(crate) struct Common {
    /// Print one line of JSON for each item, instead of tables
    #[arg(short = 'J', long)]
    json: bool,

    #[command(flatten)]
    client: ClientArgs,
}

impl Common {
    async fn connect_to_look(&self) -> Result<Admin> {
        let defaults = Config::new().api_timeout(PATIENCE_TO_LOOK);
        Ok(self.client.connect(defaults).await?.admin())
    }

    async fn connect_to_change(&self) -> Result<Admin> {
        Ok(self.client.connect(Config::new()).await?.admin())
    }

    /// Prints what succeeded, and then what failed. A closed pipe hides no failure.
    fn finish(&self, view: &impl View, failures: Failures) -> Result<()> {
        let printed = view.print(self.json);
        failures.into_result().and(printed)
    }
}
