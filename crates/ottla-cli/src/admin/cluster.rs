//! `ottla cluster`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Common;
use super::view::{Report, View};

const EXAMPLES: &str = "\
Examples:
  ottla cluster -b localhost:9092
  ottla cluster -F client.properties --json | jq -r '.brokers[].address'

The addresses are those that the brokers advertise to this client. Under KRaft the controller need \
not be a broker, and is shown only to a client that may describe the cluster.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Cluster {
    #[command(flatten)]
    common: Common,
}

impl Cluster {
    pub(crate) async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_look().await?;
        let cluster = admin.describe_cluster().await?;
        let brokers = cluster.brokers.iter().map(|broker| {
            [
                ("broker", json!(broker.id)),
                ("address", json!(broker.address())),
                ("rack", json!(broker.rack)),
            ]
        });
        let features = cluster.features.iter().map(|feature| {
            [
                ("feature", json!(feature.name)),
                ("level", json!(feature.level)),
                ("min_level", json!(feature.supported.start())),
                ("max_level", json!(feature.supported.end())),
            ]
        });
        let report = Report {
            fields: vec![
                ("cluster", json!(cluster.id)),
                ("controller", json!(cluster.controller)),
            ],
            tables: vec![
                ("brokers", brokers.collect()),
                ("features", features.collect()),
            ],
        };
        vec![report].print(self.common.json)
    }
}
