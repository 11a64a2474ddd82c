//! `ottla groups reset`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use jiff::{SignedDuration, Timestamp};
use ottla::admin::{Admin, At};
use ottla::{ErrorKind, Offset, Partition, Start};
use serde_json::json;

use super::view::{Field, Table};
use super::{Common, Failures};
use crate::console::show_note;
use crate::place;

const EXAMPLES: &str = "\
Examples:
  ottla groups reset billing -b localhost:9092 -t orders --to earliest
  ottla groups reset billing -b localhost:9092 -t orders:0,3 --shift -100 --execute
  ottla groups reset billing -b localhost:9092 --all-topics --to 2026-03-01T12:00:00Z --execute
  ottla groups reset billing -b localhost:9092 --all-topics --ago 2h30m --execute

Without --execute it only shows its plan. An offset outside a partition becomes the nearest that is \
inside, and a time after the last record becomes the end. The group's members must be stopped first.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("which").required(true))]
#[command(group = ArgGroup::new("where").required(true))]
pub(crate) struct Reset {
    /// The group's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    group: String,

    /// A topic, or only some of its partitions. It may be repeated
    #[arg(short, long, value_name = "TOPIC[:N,N]", group = "which")]
    #[arg(value_parser = parse_selection)]
    topic: Vec<Selection>,

    /// Every partition in which the group has committed
    #[arg(long, group = "which")]
    all_topics: bool,

    /// Move to earliest, latest, an offset, or a time such as 2026-03-01T12:00:00Z or s@MS
    #[arg(long, value_name = "PLACE", group = "where", value_parser = parse_place)]
    to: Option<Target>,

    /// Move to the time this long before now, such as 90s or 2h30m
    #[arg(long, value_name = "DURATION", group = "where", value_parser = parse_ago)]
    ago: Option<Target>,

    /// Move by this many offsets; a negative number goes back
    #[arg(long, value_name = "N", group = "where", allow_negative_numbers = true)]
    shift: Option<i64>,

    /// Carry out the plan
    #[arg(long)]
    execute: bool,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone)]
struct Selection {
    topic: String,
    indexes: Option<Vec<i32>>,
}

#[derive(Clone, Copy)]
enum Target {
    Place(At),
    Offset(i64),
    Shift(i64),
}

/// What is to happen in one partition.
struct Move {
    partition: Partition,
    from: Option<i64>,
    to: i64,
    end: i64,
}

impl Reset {
    pub(super) async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_change().await?;
        self.check_group(&admin).await?;
        let plan = self.plan(&admin).await?;

        let mut failures = Failures::default();
        let mut executed = BTreeSet::new();
        if self.execute {
            let offsets = plan
                .iter()
                .map(|it| Offset::new(it.partition.clone(), it.to));
            for (partition, result) in admin.set_offsets(&self.group, offsets).await {
                executed.extend(failures.keep(result).map(|()| partition));
            }
        }
        let rows = plan
            .iter()
            .map(|it| it.row(executed.contains(&it.partition)));
        self.common.finish(&rows.collect::<Table>(), failures)?;
        if !self.execute {
            show_note("Nothing has changed. Add --execute to carry out this plan.");
        }
        Ok(())
    }

    async fn check_group(&self, admin: &Admin) -> Result<()> {
        let id = &self.group;
        match admin.describe_groups([id]).await.one() {
            Ok(group) if group.members.is_empty() => {}
            Ok(_) if self.execute => bail!("group {id} has members; stop them first"),
            Ok(_) => show_note(&format!(
                "Group {id} has members, which must be stopped first."
            )),
            Err(error) if error.kind() == ErrorKind::NotFound && !self.all_topics => {
                show_note(&format!(
                    "Group {id} does not exist, and a reset creates it."
                ));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// A plan is whole or there is none, so that no group is left half moved by a typing mistake.
    async fn plan(&self, admin: &Admin) -> Result<Vec<Move>> {
        let commits = admin.committed_offsets([&self.group]).await.one()?;
        let commits = BTreeMap::from_iter(commits.into_iter().map(|it| (it.partition, it.offset)));
        let partitions = match self.all_topics {
            true => commits.keys().cloned().collect(),
            false => self.selected(admin).await?,
        };
        ensure!(
            !partitions.is_empty(),
            "group {} has no offsets; name a topic with -t",
            self.group
        );

        let target = self.to.or(self.ago).or(self.shift.map(Target::Shift));
        let target = target.context("say where to with --to, --ago or --shift")?;
        let find = async |at| admin.list_offsets(partitions.clone(), at).await.all();
        let places = match target {
            Target::Place(at) => find(at).await?,
            Target::Offset(_) | Target::Shift(_) => BTreeMap::new(),
        };
        let (starts, ends) = tokio::try_join!(find(At::Earliest), find(At::Latest))?;

        let moves = partitions.iter().map(|partition| {
            let from = commits.get(partition).copied();
            let wanted = match target {
                Target::Place(_) => places[partition].offset,
                Target::Offset(offset) => offset,
                Target::Shift(distance) => from
                    .with_context(|| format!("the group has no offset in {partition} to shift"))?
                    .saturating_add(distance),
            };
            let end = ends[partition].offset;
            Ok(Move {
                partition: partition.clone(),
                from,
                to: wanted.min(end).max(starts[partition].offset),
                end,
            })
        });
        moves.collect()
    }

    async fn selected(&self, admin: &Admin) -> Result<BTreeSet<Partition>> {
        let names = self.topic.iter().map(|it| &it.topic);
        let topics = admin.describe_topics(names).await.all()?;
        let mut partitions = BTreeSet::new();
        for Selection { topic, indexes } in &self.topic {
            let all = topics[topic]
                .partitions
                .iter()
                .map(|it| it.partition.index());
            let indexes = indexes.clone().unwrap_or_else(|| all.collect());
            partitions.extend(
                indexes
                    .into_iter()
                    .map(|index| Partition::new(topic, index)),
            );
        }
        Ok(partitions)
    }
}

impl Move {
    fn row(&self, is_executed: bool) -> [Field; 7] {
        [
            ("topic", json!(self.partition.topic())),
            ("partition", json!(self.partition.index())),
            ("from", json!(self.from)),
            ("to", json!(self.to)),
            ("change", json!(self.from.map(|from| self.to - from))),
            ("lag_after", json!((self.end - self.to).max(0))),
            ("executed", json!(is_executed)),
        ]
    }
}

fn parse_selection(text: &str) -> Result<Selection> {
    let (topic, indexes) = text.split_once(':').unzip();
    let indexes = indexes.map(|list| list.split(',').map(str::parse).collect());
    Ok(Selection {
        topic: topic.unwrap_or(text).to_owned(),
        indexes: indexes
            .transpose()
            .context("expected partitions as in orders:0,3")?,
    })
}

fn parse_place(text: &str) -> Result<Target> {
    Ok(match place::parse(text)? {
        Start::Earliest => Target::Place(At::Earliest),
        Start::Latest => Target::Place(At::Latest),
        Start::Time(millis) => Target::Place(At::Time(millis)),
        Start::Offset(offset) => Target::Offset(offset),
        _ => bail!("an offset cannot be negative; --shift moves a group back"),
    })
}

fn parse_ago(text: &str) -> Result<Target> {
    let duration = text
        .parse::<SignedDuration>()
        .ok()
        .filter(|it| !it.is_negative());
    let duration = duration.context("expected hours, minutes and seconds, as in 48h or 2m30s")?;
    let time = Timestamp::now().checked_sub(duration)?;
    Ok(Target::Place(At::Time(time.as_millisecond())))
}
