//! `ottla doctor`: facts are gathered, checks turn them into findings, and those are printed.

mod checks;
mod facts;
mod finding;
mod transactions;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use ottla::{Client, Config};

use self::facts::Facts;
use self::finding::{Finding, Status};
use crate::client_args::ClientArgs;
use crate::console::{describe, forgive_closed_pipe};
use crate::progress;

const EXAMPLES: &str = "\
Examples:
  ottla doctor -b localhost:9092
  ottla doctor -F client.properties -t orders -G billing
  ottla doctor -F client.properties --json | jq '.findings[] | select(.status == \"failure\")'

It changes nothing: it creates no topic, joins no group and commits no offset. The exit status is 0 \
if all is well or there is only advice, and 1 if something will fail.";

/// Someone is waiting, and a question that takes this long has found a fault already.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Doctor {
    /// The topic to check. The default is the group's topics, or else all
    #[arg(short, long)]
    topic: Option<String>,

    /// The group to check. The default is group.id, if that is set
    #[arg(short = 'G', long)]
    group: Option<String>,

    /// Print the findings as one line of JSON
    #[arg(short = 'J', long)]
    json: bool,

    #[command(flatten)]
    client: ClientArgs,
}

impl Doctor {
    pub(crate) async fn run(self) -> Result<()> {
        let mut findings = Vec::new();
        if let Err(error) = self.examine(&mut findings).await {
            findings.push(Finding::new(Status::Failure, "client", describe(&error)));
        }
        forgive_closed_pipe(match self.json {
            true => finding::print_as_json(&findings),
            false => finding::print_as_text(&findings),
        })?;
        let failed = finding::failed_checks(&findings);
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        Ok(())
    }

    async fn examine(&self, findings: &mut Vec<Finding>) -> Result<()> {
        let defaults = Config::new().api_timeout(PATIENCE);
        let mut config = self.client.config(defaults)?;
        if let Some(group) = &self.group {
            config = config.group(group);
        }

        let _progress = progress::waiting("Asking the brokers");
        let probe = Client::probe(&config).await?;
        findings.extend(checks::reach(&probe));
        findings.extend(checks::settings(&probe, &config.advice()));
        if probe.brokers.iter().any(|walk| walk.failure.is_none()) {
            let admin = Client::connect(config).await?.admin();
            let facts = Facts::gather(&admin, probe, self.topic.as_deref()).await;
            findings.extend(checks::cluster(&facts));
        }
        Ok(())
    }
}
