//! `ottla verifiable-consumer`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ottla::{Config, Consumer, Partition, RecordRef, Records};

use super::commits::Commits;
use super::events::{Event, Position, Summary, places};
use crate::client_args::ClientArgs;
use crate::faults::outlast;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla verifiable-consumer --bootstrap-server localhost:9092 --topic trial --group-id g --verbose
  ottla verifiable-consumer --command-config client.properties --topic trial --group-id g \\
      --group-protocol consumer --enable-autocommit

Events: startup_complete, partitions_assigned, partitions_revoked, record_data, records_consumed, \
offsets_committed, shutdown_complete.";

/// How long a revocation waits to report a commit. Past that the client still tries it, for as long
/// as the rebalance allows.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub(crate) struct VerifiableConsumer {
    /// The topic to read
    #[arg(short, long)]
    topic: String,

    /// The group to join
    #[arg(long, value_name = "ID")]
    group_id: String,

    /// How the group shares out partitions
    #[arg(long, value_name = "PROTOCOL", ignore_case = true)]
    #[arg(value_parser = ["classic", "consumer"])]
    group_protocol: Option<String>,

    /// The broker's assignor; used only with --group-protocol consumer
    #[arg(long, value_name = "NAME")]
    group_remote_assignor: Option<String>,

    /// The assignors, by Java's class names or librdkafka's names; used only in a classic group
    #[arg(long, value_name = "NAMES")]
    assignment_strategy: Option<String>,

    /// Be a static member with this id
    #[arg(long, value_name = "ID")]
    group_instance_id: Option<String>,

    /// Read this many records; with -1, read until a signal comes
    #[arg(long, value_name = "N", default_value_t = -1)]
    max_messages: i64,

    /// The session time-out
    #[arg(long, value_name = "MS")]
    session_timeout: Option<String>,

    /// Print a record_data event for each record
    #[arg(long)]
    verbose: bool,

    /// Commit by the client's timer and print no commits, instead of committing after each poll
    #[arg(long)]
    enable_autocommit: bool,

    /// How long the last commit and leaving the group may take
    #[arg(long, value_name = "MS", default_value_t = 30_000)]
    close_timeout: u32,

    /// Where to go without a valid offset: earliest, latest or none
    #[arg(long, value_name = "POLICY")]
    reset_policy: Option<String>,

    #[command(flatten)]
    client: ClientArgs,
}

struct Member<'a> {
    flags: &'a VerifiableConsumer,
    consumer: Consumer,
    commits: Commits,
    wanted: u64,
}

impl VerifiableConsumer {
    pub(crate) async fn run(self) -> Result<()> {
        let (config, shutdown) = (self.config()?, Shutdown::listen()?);
        let Some(client) = super::start(config, &shutdown).await? else {
            return Event::ShutdownComplete.print();
        };
        let consumer = client.consumer().subscribe([&self.topic]).build()?;
        let mut member = Member {
            flags: &self,
            commits: Commits::new(consumer.handle()),
            consumer,
            wanted: super::limit(self.max_messages),
        };
        let read = member.read(&shutdown).await;
        let left = member.leave().await;
        read.and(left)
    }

    fn config(&self) -> Result<Config> {
        let protocol = self.group_protocol.as_deref().map(str::to_lowercase);
        let assignor = match protocol.as_deref() {
            Some("consumer") => ("group.remote.assignor", &self.group_remote_assignor),
            _ => ("partition.assignment.strategy", &self.assignment_strategy),
        };
        let mut config = self.client.config(super::defaults())?;
        for (name, value) in [
            ("group.protocol", &protocol),
            assignor,
            ("group.instance.id", &self.group_instance_id),
            ("session.timeout.ms", &self.session_timeout),
            ("auto.offset.reset", &self.reset_policy),
        ] {
            if let Some(value) = value {
                config = config.set(name, value)?;
            }
        }
        Ok(config
            .group(&self.group_id)
            .auto_commit(self.enable_autocommit))
    }
}

impl Member<'_> {
    async fn read(&mut self, shutdown: &Shutdown) -> Result<()> {
        while self.wanted > 0 {
            tokio::select! {
                biased;
                () = shutdown.requested() => break,
                printed = self.commits.advance() => printed?,
                event = self.consumer.next_event() => match event {
                    Ok(event) => self.on_event(event).await?,
                    Err(error) => outlast(error)?,
                },
            }
        }
        Ok(())
    }

    async fn on_event(&mut self, event: ottla::Event) -> Result<()> {
        match event {
            ottla::Event::Records(records) => self.on_records(records),
            ottla::Event::Assigned(assigned) => {
                let partitions = assigned.partitions();
                assigned.accept();
                let partitions = places(&partitions);
                Event::PartitionsAssigned { partitions }.print()
            }
            ottla::Event::Revoking(revoking) => {
                self.commits.finish(COMMIT_PATIENCE).await?;
                print_revoked(revoking.partitions())
            }
            ottla::Event::Lost(lost) => {
                self.commits.give_up(&lost)?;
                print_revoked(&lost)
            }
            _ => Ok(()),
        }
    }

    fn on_records(&mut self, mut records: Records) -> Result<()> {
        let count = (records.len() as u64).min(self.wanted);
        drop(records.split_off(count as usize));
        self.wanted -= count;

        let mut summaries = Vec::new();
        for record in &records {
            if self.flags.verbose {
                print_record(record)?;
            }
            summarise(record, &mut summaries);
        }
        let consumed = Event::RecordsConsumed {
            count: records.len(),
            partitions: &summaries,
        };
        consumed.print()?;
        if !self.flags.enable_autocommit {
            self.commits.add(&summaries);
        }
        records.done();
        Ok(())
    }

    async fn leave(mut self) -> Result<()> {
        let limit = Duration::from_millis(self.flags.close_timeout.into());
        let start = tokio::time::Instant::now();
        let reported = self.commits.finish(limit).await;
        let held = self.consumer.assignment().into_iter();
        let held: Vec<_> = held.map(|status| status.partition).collect();
        // Before the next owner can print that it has them.
        let revoked = print_revoked(&held);
        // A last commit that fails is a fault like any other, and the client has logged it.
        let rest = limit.saturating_sub(start.elapsed());
        let _ = self.consumer.close().within(rest).await;
        reported.and(revoked)?;
        Event::ShutdownComplete.print()
    }
}

fn print_revoked(partitions: &[Partition]) -> Result<()> {
    if partitions.is_empty() {
        return Ok(());
    }
    let partitions = places(partitions);
    Event::PartitionsRevoked { partitions }.print()
}

fn print_record(record: RecordRef<'_>) -> Result<()> {
    let data = Event::RecordData {
        key: record.key().map(String::from_utf8_lossy),
        value: record.value().map(String::from_utf8_lossy),
        at: Position {
            topic: record.topic(),
            partition: record.partition(),
            offset: record.offset(),
        },
    };
    data.print()
}

fn summarise<'a>(record: RecordRef<'a>, summaries: &mut Vec<Summary<'a>>) {
    let (partition, offset) = (record.partition(), record.offset());
    match summaries.iter_mut().rfind(|it| it.partition == partition) {
        Some(summary) => (summary.count, summary.max_offset) = (summary.count + 1, offset),
        None => summaries.push(Summary {
            topic: record.topic(),
            partition,
            count: 1,
            min_offset: offset,
            max_offset: offset,
        }),
    }
}
