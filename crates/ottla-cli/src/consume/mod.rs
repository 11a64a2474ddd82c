//! `ottla consume`.

mod format;
mod output;
mod source;

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, value_parser};
use indicatif::ProgressBar;
use ottla::{Config, Partition, Start};

use self::format::{Format, Printer};
use self::output::Output;
use self::source::Source;
use crate::client_args::ClientArgs;
use crate::console::forgive_closed_pipe;
use crate::shutdown::Shutdown;
use crate::{place, progress};

const EXAMPLES: &str = r"Format:
  %t  topic        %k  key      %K  key's length, or -1 if null      %T  time in milliseconds
  %p  partition    %s  value    %S  value's length, or -1 if null    %h  headers as a=1,b=NULL
  %o  offset       %%  %        %R  %S as 4 big-endian bytes         \n \r \t \xNN

Examples:
  ottla consume -b localhost:9092 -t orders -e
  ottla consume -b localhost:9092 -t orders -p 0 -o -10 -f '%o %k: %s\n'
  ottla consume -F client.properties -t orders -G billing -c 1000 > next-thousand.txt
  ottla consume -b localhost:9092 -t orders -e -J > orders.jsonl

On a terminal, control characters and broken UTF-8 in records are spelled out, as in \x1b. A pipe or
a file gets the exact bytes.";

/// Each poll costs a hand-over to the thread that writes, which the library's 500 would not repay.
const POLL_RECORDS: usize = 10_000;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Consume {
    /// The topic to read
    #[arg(short, long)]
    topic: String,

    /// Read only this partition; -1 is all. With -G, use the group's offsets without joining it
    #[arg(short, long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    partition: i32,

    /// Read as a member of this group, and commit exactly what has been printed and flushed
    #[arg(short = 'G', long)]
    group: Option<String>,

    /// Where each partition starts: earliest (or beginning), latest (or end), an offset N, -N
    /// before the end, or a time such as 2026-03-01T12:00:00Z or s@MS since the Unix epoch. With -G
    /// this moves the group there, and the default is where the group stopped; without, earliest
    #[arg(short, long, value_name = "PLACE", value_parser = place::parse)]
    #[arg(allow_negative_numbers = true)]
    offset: Option<Start>,

    /// Exit at the end that each partition had at the start
    #[arg(short, long)]
    exit_at_end: bool,

    /// Exit after this many records; 0 and -1 are no limit
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i64).range(-1..))]
    count: Option<i64>,

    /// How to print each record, instead of its value and the delimiter
    #[arg(short, long, allow_hyphen_values = true, conflicts_with_all = ["json", "delimiter"])]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_format))]
    format: Option<Format>,

    /// Print all of each record as JSON, from which "produce -J" can write it again
    #[arg(short = 'J', long)]
    json: bool,

    /// What to print after each record, with a format's escapes
    #[arg(
        short = 'D',
        long,
        value_name = "SEP",
        default_value = r"\n",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_format))]
    delimiter: Format,

    /// Print NULL for a key or value that is null or empty. -J, %K and %S tell the two apart
    #[arg(short = 'Z', long)]
    null: bool,

    #[command(flatten)]
    client: ClientArgs,
}

impl Consume {
    pub(crate) async fn run(self) -> Result<()> {
        let mut output = Output::open(self.group.is_some())?;
        let mut source = self.open_source().await?;
        let shutdown = Shutdown::listen()?;
        let copied = self.copy(&mut source, &mut output, &shutdown).await;
        let closed = source.close().await;
        forgive_closed_pipe(copied)?;
        Ok(closed?)
    }

    async fn open_source(&self) -> Result<Source> {
        let defaults = Config::new().max_poll_records(POLL_RECORDS);
        let client = self.client.connect(defaults).await?;
        // Only -G commits: a service's properties file may name a group whose offsets must not move.
        let builder = client.consumer().auto_commit(self.group.is_some());
        let (builder, start) = match &self.group {
            Some(group) => (builder.group(group), Start::Committed),
            None => (builder, Start::Earliest),
        };
        let start = self.offset.unwrap_or(start);
        let builder = match (self.partition, &self.group) {
            (-1, Some(_)) => builder.subscribe([&self.topic]),
            (-1, None) => builder.assign_topic(&self.topic, start),
            (index, _) => builder.assign(Partition::new(&self.topic, index), start),
        };
        Ok(Source::new(builder, start, self.exit_at_end)?)
    }

    async fn copy(&self, source: &mut Source, output: &mut Output, stop: &Shutdown) -> Result<()> {
        let mut wanted = match self.count {
            Some(count @ 1..) => usize::try_from(count).unwrap_or(usize::MAX),
            _ => usize::MAX,
        };
        let printer = self.printer();
        let progress = match output.may_be_shown() {
            true => ProgressBar::hidden(),
            false => progress::bar(0),
        };
        while wanted > 0 {
            let next = tokio::select! {
                biased;
                () = stop.requested() => None,
                () = output.closed() => None,
                next = source.next() => next?,
            };
            let Some(records) = next else { break };
            let count = records.len().min(wanted);
            output.print(records, count, &printer, stop).await?;
            wanted -= count;
            if !progress.is_hidden() {
                let printed = progress.position() + count as u64;
                progress.set_length(printed + source.lag().min(wanted as u64));
                progress.set_position(printed);
            }
        }
        Ok(())
    }

    fn printer(&self) -> Printer {
        Printer {
            format: match &self.format {
                Some(format) => format.clone(),
                None if self.json => self.delimiter.after_envelope(),
                None => self.delimiter.after_value(),
            },
            nothing: if self.null { "NULL" } else { "" },
            is_for_terminal: io::stdout().is_terminal(),
        }
    }
}

fn parse_format(text: OsString) -> Result<Format> {
    Format::parse(text.as_encoded_bytes())
}
