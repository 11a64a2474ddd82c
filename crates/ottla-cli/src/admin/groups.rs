//! `ottla groups`, but for `lag` and `reset`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, Subcommand};
use ottla::GroupProtocol;
use ottla::admin::{GroupDescription, GroupMember};
use serde_json::json;

use super::lag::Lag;
use super::reset::Reset;
use super::view::{Field, Report, Table};
use super::{Common, Failures};

const EXAMPLES: &str = "\
Examples:
  ottla groups list -b localhost:9092
  ottla groups lag billing -b localhost:9092 --watch
  ottla groups reset billing -b localhost:9092 -t orders --to earliest";

const LIST_EXAMPLES: &str = "\
Examples:
  ottla groups list -b localhost:9092
  ottla groups list -F client.properties --json | jq -r 'select(.state == \"Empty\").group'";

const DESCRIBE_EXAMPLES: &str = "\
Examples:
  ottla groups describe billing -b localhost:9092
  ottla groups describe billing shipping -F client.properties --json";

const DELETE_EXAMPLES: &str = "\
Examples:
  ottla groups delete billing -b localhost:9092";

#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub(crate) enum Groups {
    /// List the groups
    #[command(after_help = LIST_EXAMPLES)]
    List(Common),
    /// Show groups' members, and the partitions that each holds
    #[command(after_help = DESCRIBE_EXAMPLES)]
    Describe(Named),
    /// Show how far groups are behind, once or live
    Lag(Lag),
    /// Move a group's offsets. It shows its plan, and needs --execute
    Reset(Reset),
    /// Delete groups that have no members, with their offsets
    #[command(after_help = DELETE_EXAMPLES)]
    Delete(Named),
}

#[derive(Args)]
pub(crate) struct Named {
    /// The groups' ids
    #[arg(value_name = "GROUP", required = true)]
    groups: Vec<String>,

    #[command(flatten)]
    common: Common,
}

impl Groups {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List(common) => list(common).await,
            Self::Describe(named) => describe(named).await,
            Self::Lag(lag) => lag.run().await,
            Self::Reset(reset) => reset.run().await,
            Self::Delete(named) => delete(named).await,
        }
    }
}

async fn list(common: Common) -> Result<()> {
    let (groups, errors) = common
        .connect_to_look()
        .await?
        .list_groups()
        .await
        .partial();
    let rows = groups.iter().map(|group| {
        [
            ("group", json!(group.id)),
            ("state", json!(group.state.to_string())),
            ("protocol", json!(group.protocol.map(protocol_name))),
            ("kind", json!(group.kind)),
        ]
    });
    common.finish(&rows.collect::<Table>(), errors.into())
}

async fn describe(Named { groups, common }: Named) -> Result<()> {
    let groups = common
        .connect_to_look()
        .await?
        .describe_groups(groups)
        .await;
    let mut failures = Failures::default();
    let groups = groups.into_iter().filter_map(|(_, it)| failures.keep(it));
    let reports: Vec<_> = groups.map(report).collect();
    common.finish(&reports, failures)
}

async fn delete(Named { groups, common }: Named) -> Result<()> {
    let results = common
        .connect_to_change()
        .await?
        .delete_groups(groups)
        .await;
    let mut failures = Failures::default();
    let rows = results.into_iter().filter_map(|(group, result)| {
        failures.keep(result)?;
        Some([("group", json!(group)), ("result", json!("deleted"))])
    });
    let table: Table = rows.collect();
    common.finish(&table, failures)
}

fn report(group: GroupDescription) -> Report {
    Report {
        fields: vec![
            ("group", json!(group.id)),
            ("state", json!(group.state.to_string())),
            ("protocol", json!(protocol_name(group.protocol))),
            ("assignor", json!(group.assignor)),
            ("coordinator", json!(group.coordinator)),
        ],
        tables: vec![("members", group.members.iter().map(member_row).collect())],
    }
}

fn member_row(member: &GroupMember) -> [Field; 5] {
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for held in &member.assignment {
        partitions
            .entry(held.topic())
            .or_default()
            .push(held.index());
    }
    [
        ("member", json!(member.id)),
        ("instance", json!(member.instance_id)),
        ("client", json!(member.client_id)),
        ("host", json!(member.host)),
        ("partitions", json!(partitions)),
    ]
}

/// As `group.protocol` spells it.
fn protocol_name(protocol: GroupProtocol) -> String {
    format!("{protocol:?}").to_lowercase()
}
