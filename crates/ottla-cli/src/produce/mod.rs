//! `ottla produce`.

mod lines;

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, value_parser};
use memchr::memmem::Finder;
use ottla::{Client, Config, FailedRecords, Header, Outcome, Producer, Record, Topic};
use tokio::time::sleep;

use self::lines::Lines;
use crate::client_args::ClientArgs;
use crate::escapes;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  echo paid | ottla produce -b localhost:9092 -t orders
  echo order-7:paid | ottla produce -b localhost:9092 -t orders -K : -H trace=ab12
  ottla produce -F client.properties -t events -z zstd < events.jsonl

A line may hold any bytes, and empty lines are skipped. The first failure ends the command, which \
exits with 0 only if every line was written.";

/// How soon a failed record is noticed while the input is silent.
const FAILURE_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// After a signal, input that stays silent for this long has nothing more to give.
const LAST_READ: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Produce {
    /// The topic to write to
    #[arg(short, long)]
    topic: String,

    /// Write to this partition; with -1 each record's key chooses
    #[arg(short, long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    partition: i32,

    /// What precedes the first SEP in a line is its key; a line without one has none. SEP may hold
    /// \t and \xNN
    #[arg(short = 'K', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_separator))]
    key_separator: Option<Finder<'static>>,

    /// Add a header to every record. Without "=" its value is null
    #[arg(short = 'H', long, value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(HeaderArg::parse))]
    header: Vec<HeaderArg>,

    /// Compress batches with this codec
    #[arg(short = 'z', long, value_name = "CODEC")]
    #[arg(value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression: Option<String>,

    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Debug, Clone)]
struct HeaderArg {
    name: Vec<u8>,
    value: Option<Vec<u8>>,
}

/// Turns lines into records.
struct Sender<'a> {
    flags: &'a Produce,
    producer: Producer,
    topic: Topic,
    failures: Vec<FailedRecords>,
}

impl Produce {
    pub(crate) async fn run(self) -> Result<()> {
        let mut config = self.client.config(Config::new())?;
        if let Some(codec) = &self.compression {
            config = config.set("compression.type", codec)?;
        }
        let producer = Client::connect(config).await?.producer().build()?;
        let topic = producer.topic(&self.topic);

        // Asked first, so that a mistake shows before anyone has typed a line.
        let partitions = topic.partitions().await?;
        ensure!(
            i64::from(self.partition) < i64::from(partitions),
            "topic {} has no partition {}; its last is {}",
            self.topic,
            self.partition,
            partitions - 1
        );

        let mut sender = Sender {
            flags: &self,
            producer,
            topic,
            failures: Vec::new(),
        };
        let sent = sender.send_input(&Shutdown::listen()?).await;
        sender.close().await.and(sent)
    }
}

fn parse_separator(text: OsString) -> Result<Finder<'static>> {
    let separator = escapes::separator(text.as_encoded_bytes())?;
    Ok(Finder::new(&separator).into_owned())
}

impl HeaderArg {
    fn parse(text: OsString) -> Result<Self> {
        let mut parts = text.as_encoded_bytes().splitn(2, |byte| *byte == b'=');
        let name = parts.next().filter(|name| !name.is_empty());
        Ok(Self {
            name: name.context("a header needs a name")?.to_vec(),
            value: parts.next().map(<[u8]>::to_vec),
        })
    }
}

impl Sender<'_> {
    /// Sends until the input ends, a record fails or a signal comes.
    async fn send_input(&mut self, shutdown: &Shutdown) -> Result<()> {
        let separator = self.flags.key_separator.as_ref();
        let separator_len = separator.map_or(0, |it| it.needle().len());
        let max_len = self.producer.max_record_bytes() + separator_len;
        let mut lines = Lines::new(tokio::io::stdin(), max_len);
        loop {
            let has_more = tokio::select! {
                biased;
                () = self.failed() => return Ok(()),
                has_more = lines.read() => has_more?,
                () = shutdown.requested() => tokio::time::timeout(LAST_READ, lines.read())
                    .await
                    .unwrap_or(Ok(false))?,
            };
            // Ctrl-C stops the writer of a pipe too, whose last line may then be cut short.
            let is_interrupted = shutdown.is_requested();
            if !has_more && !is_interrupted {
                lines.end_last_line();
            }
            while let Some((number, line)) = lines.take()? {
                let sent = self.topic.send(self.record(line)).await;
                sent.with_context(|| format!("line {number}"))?;
            }
            if is_interrupted && (has_more || lines.is_within_line()) {
                bail!(
                    "interrupted: line {} and any after it were not sent",
                    lines.number()
                );
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    #[inline]
    fn record<'r>(&'r self, line: &'r [u8]) -> Record<'r> {
        let split = |separator: &Finder<'_>| {
            let at = separator.find(line)?;
            Some(Record::new(&line[at + separator.needle().len()..]).key(&line[..at]))
        };
        let keyed = self.flags.key_separator.as_ref().and_then(split);
        let headers = self.flags.header.iter().map(|header| Header {
            name: &header.name,
            value: header.value.as_deref(),
        });
        let record = keyed.unwrap_or_else(|| Record::new(line)).headers(headers);
        match self.flags.partition {
            -1 => record,
            partition => record.partition(partition),
        }
    }

    /// Ends once a queued record has failed.
    async fn failed(&mut self) {
        loop {
            self.failures.extend(self.producer.take_failures());
            if !self.failures.is_empty() {
                return;
            }
            sleep(FAILURE_CHECK_INTERVAL).await;
        }
    }

    /// Waits for every queued record, and fails if any has.
    async fn close(mut self) -> Result<()> {
        let closed = self.producer.close().await;
        self.failures.extend(self.producer.take_failures());
        let Some(first) = self.failures.first() else {
            return Ok(closed?);
        };
        let (mut not_written, mut unknown) = (0, 0);
        for failed in &self.failures {
            match failed.error.outcome() {
                Some(Outcome::NotWritten) => not_written += failed.count,
                _ => unknown += failed.count,
            }
        }
        Err(first.error.clone()).context(format!(
            "records failed (not written: {not_written}, perhaps written: {unknown})"
        ))
    }
}
