//! `ottla produce`.

mod lines;
mod sender;

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, value_parser};
use memchr::memmem::Finder;
use ottla::{Client, Config};

use self::sender::Sender;
use crate::client_args::ClientArgs;
use crate::escapes;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = r#"Examples:
  echo paid | ottla produce -b localhost:9092 -t orders
  echo order-7:paid | ottla produce -b localhost:9092 -t orders -K : -H trace=ab12
  echo order-7: | ottla produce -b localhost:9092 -t orders -K : -Z
  ottla produce -F client.properties -t events -z zstd < events.txt
  echo '{"key":"order-7","payload":"paid"}' | ottla produce -b localhost:9092 -t orders -J
  ottla consume -b old:9092 -t orders -e -J | ottla produce -b new:9092 -t orders -J

Empty lines are skipped. A byte order mark and the CR of CRLF are dropped; -D '\n' keeps every byte.
The first failure ends the command, which exits with 0 only if every line was written."#;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Produce {
    /// The topic to write to
    #[arg(short, long)]
    topic: String,

    /// Write to this partition; with -1 each record's key chooses. That is the default, but for a
    /// line of JSON that names its partition
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    partition: Option<i32>,

    /// Read each line as a record in JSON, as "consume -J" prints it
    #[arg(short = 'J', long, conflicts_with_all = ["key_separator", "null"])]
    json: bool,

    /// What ends a line, instead of LF or CRLF. SEP may hold \n, \r, \t and \xNN
    #[arg(short = 'D', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_separator))]
    delimiter: Option<Finder<'static>>,

    /// What precedes the first SEP in a line is its key; a line without one has none
    #[arg(short = 'K', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_separator))]
    key_separator: Option<Finder<'static>>,

    /// Write an empty key or value as null, so that "key:" deletes a key
    #[arg(short = 'Z', long)]
    null: bool,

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

impl Produce {
    pub(crate) async fn run(self) -> Result<()> {
        let mut config = self.client.config(Config::new())?;
        if let Some(codec) = &self.compression {
            config = config.set("compression.type", codec)?;
        }
        let producer = Client::connect(config).await?.producer().build()?;
        let topic = producer.topic(&self.topic);

        // Asked first, so that a mistake shows before anyone has typed a line.
        let partitions = topic.partition_count().await?;
        let partition = self.partition.unwrap_or(-1);
        ensure!(
            i64::from(partition) < i64::from(partitions),
            "topic {} has no partition {partition}; its last is {}",
            self.topic,
            partitions - 1
        );

        let mut sender = Sender::new(&self, producer, topic);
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
