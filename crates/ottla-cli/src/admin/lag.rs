//! `ottla groups lag`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp};
use ottla::ErrorKind;
use ottla::admin::{Admin, GroupLag, PartitionLag};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use super::rates::{History, Sample, Trend};
use super::view::{Field, Report, Table, View};
use super::{Common, Failures};
use crate::console::{CANNOT_PRINT, print_line};
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla groups lag billing -b localhost:9092
  ottla groups lag -b localhost:9092 --summary --watch
  ottla groups lag -F client.properties --json | jq -c '{group, lag}'

LAG is what is left to read. MISSED is what retention deleted before the group had read it. A \
partition that is held without a commit counts from its start.

--watch adds offsets read and written per second over the last 30 s, and the time to catch up at \
those rates. A group's time is that of its slowest member. In JSON it is in seconds, and null \
while the lag is not shrinking.";

const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Lag {
    /// The groups' ids. Without any, every consumer group
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,

    /// Show one line for each group, without its partitions
    #[arg(short, long)]
    summary: bool,

    /// Keep looking until Ctrl-C, and show rates and the time to catch up
    #[arg(short, long)]
    watch: bool,

    /// How often to look
    #[arg(long, value_name = "SECONDS", default_value = "2", requires = "watch")]
    #[arg(value_parser = parse_interval)]
    interval: Duration,

    #[command(flatten)]
    common: Common,
}

impl Lag {
    pub(super) async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_look().await?;
        if self.watch {
            let shutdown = Shutdown::listen()?;
            return shutdown
                .interrupts(self.watch(&admin))
                .await
                .unwrap_or(Ok(()));
        }
        let (groups, failures) = self.look(&admin).await;
        let printed = self.print(&groups, &mut History::default());
        failures.into_result().and(printed)
    }

    /// What fails is shown under each view, since it may be over by the next.
    async fn watch(&self, admin: &Admin) -> Result<()> {
        let mut history = History::default();
        let mut ticks = interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let (groups, failures) = self.look(admin).await;
            if !self.common.json {
                if io::stdout().is_terminal() {
                    io::stdout().write_all(CLEAR_SCREEN).context(CANNOT_PRINT)?;
                }
                print_line(format_args!("{:.0}\n", Timestamp::now()))?;
            }
            self.print(&groups, &mut history)?;
            if !self.common.json {
                print_line("")?;
            }
            failures.show();
            history.prune(Instant::now());
        }
    }

    async fn look(&self, admin: &Admin) -> (Vec<GroupLag>, Failures) {
        let (mut ids, mut failures) = (self.groups.clone(), Failures::default());
        if self.groups.is_empty() {
            let (listed, errors) = admin.list_groups().await.partial();
            let of_consumers = listed.into_iter().filter(|it| it.is_for_consumers());
            (ids, failures) = (of_consumers.map(|it| it.id).collect(), errors.into());
        }
        let mut groups = Vec::new();
        for (_, result) in admin.lag(ids).await {
            // One that was deleted since it was listed has no lag to ask about.
            let is_gone = result
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::NotFound);
            if !(is_gone && self.groups.is_empty()) {
                groups.extend(failures.keep(result));
            }
        }
        // Groups share partitions, and each that cannot be read is named once.
        let partitions = groups.iter().flat_map(|group| &group.partitions);
        let watermarks = partitions.map(|it| (&it.partition, &it.watermarks));
        for watermarks in BTreeMap::from_iter(watermarks).into_values() {
            failures.keep(watermarks.clone());
        }
        (groups, failures)
    }

    fn print(&self, groups: &[GroupLag], history: &mut History) -> Result<()> {
        let now = Instant::now();
        let reports = groups.iter().map(|group| self.report(group, history, now));
        match self.summary {
            true => Table::from_iter(reports.map(|it| it.fields)).print(self.common.json),
            false => Vec::from_iter(reports).print(self.common.json),
        }
    }

    fn report(&self, lag: &GroupLag, history: &mut History, now: Instant) -> Report {
        let group = &lag.group;
        let members = group.members.iter();
        let held = members.flat_map(|member| member.assignment.iter().map(move |it| (it, member)));
        let holders = BTreeMap::from_iter(held);

        let (mut rows, mut shares) = (Vec::new(), Vec::new());
        for partition in &lag.partitions {
            let trend = measure(&group.id, partition, history, now);
            let holder = holders.get(&partition.partition);
            shares.push(trend.map(|trend| (holder.map(|it| it.id.as_str()), trend)));
            let mut row = partition_fields(partition);
            row.extend(self.trend_fields(trend));
            row.push(("client", json!(holder.map(|it| &it.client_id))));
            row.push(("host", json!(holder.map(|it| &it.host))));
            rows.push(row);
        }

        let mut fields = vec![
            ("group", json!(group.id)),
            ("state", json!(group.state.to_string())),
            ("members", json!(group.members.len())),
            ("lag", json!(lag.total().ok())),
        ];
        let shares: Option<Vec<_>> = shares.into_iter().collect();
        fields.extend(self.trend_fields(shares.map(Trend::of_group)));
        if self.watch && self.common.json {
            fields.push(("time", json!(Timestamp::now().as_millisecond())));
        }
        let tables = vec![("partitions", Table::from_iter(rows))];
        Report { fields, tables }
    }

    fn trend_fields(&self, trend: Option<Trend>) -> Vec<Field> {
        if !self.watch {
            return Vec::new();
        }
        let rounded = |rate: f64| (rate * 10.0).round() / 10.0;
        let catch_up = match trend.map(|it| it.seconds_to_catch_up.ceil()) {
            None => Value::Null,
            Some(f64::INFINITY) if self.common.json => Value::Null,
            Some(f64::INFINITY) => json!("never"),
            Some(seconds) if self.common.json => json!(seconds as u64),
            Some(seconds) => json!(format!("{:#}", SignedDuration::from_secs(seconds as i64))),
        };
        vec![
            ("read_rate", json!(trend.map(|it| rounded(it.read)))),
            ("write_rate", json!(trend.map(|it| rounded(it.written)))),
            ("catch_up", catch_up),
        ]
    }
}

fn measure(group: &str, lag: &PartitionLag, history: &mut History, time: Instant) -> Option<Trend> {
    let sample = Sample {
        time,
        committed: lag.committed,
        end: lag.watermarks.as_ref().ok()?.latest,
        lag: lag.lag().ok()?,
    };
    history.record(group, &lag.partition, sample)
}

fn partition_fields(lag: &PartitionLag) -> Vec<Field> {
    let end = lag.watermarks.as_ref().map(|it| it.latest);
    vec![
        ("topic", json!(lag.partition.topic())),
        ("partition", json!(lag.partition.index())),
        ("committed", json!(lag.committed)),
        ("end", json!(end.ok())),
        ("lag", json!(lag.lag().ok())),
        ("missed", json!(lag.missed().ok())),
    ]
}

fn parse_interval(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!(
        (0.1..=86_400.0).contains(&seconds),
        "expected 0.1 to 86400 seconds"
    );
    Ok(Duration::from_secs_f64(seconds))
}
