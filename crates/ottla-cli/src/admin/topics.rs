//! `ottla topics`.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clap::{Args, Subcommand, value_parser};
use ottla::admin::{
    At, ConfigResource, ConfigSource, Configs, FoundOffset, NewTopic, Results, TopicDescription,
};
use ottla::{ErrorKind, Partition};
use serde_json::json;

use super::view::{Field, Report, Table};
use super::{Common, Failures};

const EXAMPLES: &str = "\
Examples:
  ottla topics list -b localhost:9092
  ottla topics create orders -b localhost:9092 -p 12
  ottla topics describe orders -b localhost:9092";

const LIST_EXAMPLES: &str = "\
Examples:
  ottla topics list -b localhost:9092
  ottla topics list -F client.properties --json | jq -r 'select(.offline > 0).topic'";

const DESCRIBE_EXAMPLES: &str = "\
Examples:
  ottla topics describe orders -b localhost:9092
  ottla topics describe orders invoices -F client.properties --defaults --json";

const CREATE_EXAMPLES: &str = "\
Examples:
  ottla topics create orders -b localhost:9092 -p 12 -r 3
  ottla topics create prices stock -b localhost:9092 -c cleanup.policy=compact --if-not-exists

It ends once the topics can be used. What is not given follows the brokers' defaults.";

const DELETE_EXAMPLES: &str = "\
Examples:
  ottla topics delete orders -b localhost:9092
  ottla topics delete test-1 test-2 -F client.properties --if-exists

Names are taken as they are, never as patterns.";

#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub(crate) enum Topics {
    /// List the topics, with how many of their partitions are in trouble
    List(List),
    /// Show topics' partitions, offsets and settings
    Describe(Describe),
    /// Create topics
    Create(Create),
    /// Delete topics with all their records
    Delete(Delete),
}

#[derive(Args)]
#[command(after_help = LIST_EXAMPLES)]
pub(crate) struct List {
    /// Include the topics that Kafka itself keeps
    #[arg(long)]
    internal: bool,

    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(after_help = DESCRIBE_EXAMPLES)]
pub(crate) struct Describe {
    /// The topics to describe
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,

    /// Include the settings that have Kafka's default
    #[arg(long)]
    defaults: bool,

    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(after_help = CREATE_EXAMPLES)]
pub(crate) struct Create {
    /// The topics to create
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,

    /// How many partitions each has
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,

    /// How many brokers keep each partition
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,

    /// A setting of the topics, such as retention.ms=3600000. It may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    config: Vec<(String, String)>,

    /// Leave a topic that exists as it is, instead of failing
    #[arg(long)]
    if_not_exists: bool,

    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(after_help = DELETE_EXAMPLES)]
pub(crate) struct Delete {
    /// The topics to delete
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,

    /// Pass over a topic that does not exist, instead of failing
    #[arg(long)]
    if_exists: bool,

    #[command(flatten)]
    common: Common,
}

impl Topics {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List(list) => list.run().await,
            Self::Describe(describe) => describe.run().await,
            Self::Create(create) => create.run().await,
            Self::Delete(delete) => delete.run().await,
        }
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let mut topics = self.common.connect_to_look().await?.list_topics().await?;
        topics.retain(|topic| self.internal || !topic.is_internal);
        let table: Table = topics.iter().map(summary).collect();
        self.common.finish(&table, Failures::default())
    }
}

fn summary(topic: &TopicDescription) -> [Field; 5] {
    let partitions = topic.partitions.iter();
    let under_replicated = partitions.clone().filter(|it| it.is_under_replicated());
    let offline = partitions.filter(|it| it.leader.is_none());
    [
        ("topic", json!(topic.name)),
        ("partitions", json!(topic.partitions.len())),
        ("replication_factor", json!(topic.replication_factor())),
        ("under_replicated", json!(under_replicated.count())),
        ("offline", json!(offline.count())),
    ]
}

impl Describe {
    async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_look().await?;
        let mut failures = Failures::default();
        let topics = admin.describe_topics(&self.topics).await.into_iter();
        let topics: Vec<_> = topics.filter_map(|(_, it)| failures.keep(it)).collect();

        // An offline partition is shown as such, without a wait for its leader.
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        let led = partitions.filter_map(|it| it.leader.map(|_| it.partition.clone()));
        let (starts, ends, configs) = tokio::join!(
            admin.list_offsets(led.clone(), At::Earliest),
            admin.list_offsets(led, At::Latest),
            admin.describe_configs(topics.iter().map(|it| ConfigResource::topic(&it.name))),
        );

        let reports = topics.iter().map(|topic| {
            let id = topic
                .id
                .map(|id| BASE64_URL_SAFE_NO_PAD.encode(id.to_be_bytes()));
            let configs = failures.keep(configs[&ConfigResource::topic(&topic.name)].clone());
            Report {
                fields: vec![("topic", json!(topic.name)), ("id", json!(id))],
                tables: vec![
                    (
                        "partitions",
                        partition_table(topic, [&starts, &ends], &mut failures),
                    ),
                    ("settings", self.settings_table(configs.unwrap_or_default())),
                ],
            }
        });
        let reports: Vec<_> = reports.collect();
        self.common.finish(&reports, failures)
    }

    fn settings_table(&self, mut configs: Configs) -> Table {
        configs.retain(|_, entry| self.defaults || entry.source != ConfigSource::Default);
        let rows = configs.into_iter().map(|(name, entry)| {
            let source = match entry.source {
                ConfigSource::Topic => "topic",
                ConfigSource::Broker => "broker",
                ConfigSource::AllBrokers => "all-brokers",
                ConfigSource::BrokerFile => "broker-file",
                ConfigSource::Default => "default",
                _ => "unknown",
            };
            [
                ("setting", json!(name)),
                ("value", json!(entry.value)),
                ("source", json!(source)),
            ]
        });
        rows.collect()
    }
}

fn partition_table(
    topic: &TopicDescription,
    [starts, ends]: [&Results<Partition, FoundOffset>; 2],
    failures: &mut Failures,
) -> Table {
    let rows = topic.partitions.iter().map(|it| {
        let found = starts.get(&it.partition).zip(ends.get(&it.partition));
        let found =
            found.map(|(start, end)| anyhow::Ok((start.clone()?.offset, end.clone()?.offset)));
        let (start, end) = found.and_then(|found| failures.keep(found)).unzip();
        [
            ("partition", json!(it.partition.index())),
            ("leader", json!(it.leader)),
            ("replicas", json!(it.replicas)),
            ("in_sync", json!(it.in_sync)),
            ("offline", json!(it.offline)),
            ("start", json!(start)),
            ("end", json!(end)),
        ]
    });
    rows.collect()
}

impl Create {
    async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_change().await?;
        let topics = self.topics.iter().map(|name| self.new_topic(name));
        let mut failures = Failures::default();
        let table: Table = if self.if_not_exists {
            let before = admin.describe_topics(&self.topics).await;
            let ensured = admin.ensure_topics(topics).await.into_iter();
            let ensured = ensured.filter_map(|(name, it)| failures.keep(it).map(|_| name));
            let rows = ensured.map(|name| match before[&name] {
                Ok(_) => outcome(&name, "exists"),
                Err(_) => outcome(&name, "created"),
            });
            rows.collect()
        } else {
            let created = admin.create_topics(topics).await.into_iter();
            let created = created.filter_map(|(name, it)| failures.keep(it).map(|()| name));
            created.map(|name| outcome(&name, "created")).collect()
        };
        self.common.finish(&table, failures)
    }

    fn new_topic(&self, name: &str) -> NewTopic {
        let mut topic = NewTopic::new(name);
        if let Some(count) = self.partitions {
            topic = topic.partitions(count);
        }
        if let Some(count) = self.replication_factor {
            topic = topic.replication_factor(count);
        }
        let settings = self.config.iter();
        settings.fold(topic, |topic, (name, value)| topic.set(name, value))
    }
}

impl Delete {
    async fn run(self) -> Result<()> {
        let admin = self.common.connect_to_change().await?;
        let mut failures = Failures::default();
        let results = admin.delete_topics(&self.topics).await.into_iter();
        let rows = results.filter_map(|(name, result)| match result {
            Err(error) if self.if_exists && error.kind() == ErrorKind::UnknownTopic => {
                Some(outcome(&name, "absent"))
            }
            result => failures.keep(result).map(|()| outcome(&name, "deleted")),
        });
        let table: Table = rows.collect();
        self.common.finish(&table, failures)
    }
}

fn outcome(topic: &str, result: &str) -> [Field; 2] {
    [("topic", json!(topic)), ("result", json!(result))]
}

fn parse_setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
