//! `ottla verifiable-producer`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use clap::{Args, value_parser};
use ottla::{Record, Topic, Written};
use tokio::sync::mpsc;

use super::events::{Event, Position};
use crate::client_args::ClientArgs;
use crate::pace::{Pace, Throughput};
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla verifiable-producer --bootstrap-server localhost:9092 --topic trial --max-messages 1000
  ottla verifiable-producer --command-config client.properties --topic trial --throughput 500

Events: startup_complete, producer_send_success, producer_send_error, shutdown_complete, tool_data.";

#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub(crate) struct VerifiableProducer {
    /// The topic to write to
    #[arg(short, long)]
    topic: String,

    /// Send this many records; with -1, send until a signal comes
    #[arg(long, value_name = "N", default_value_t = -1)]
    max_messages: i64,

    /// Records per second; -1 for no limit
    #[arg(long, value_name = "RATE", default_value = "-1")]
    throughput: Throughput,

    /// How many replicas must have a record; -1 is all that are in sync
    #[arg(long, value_parser = ["0", "1", "-1"])]
    acks: Option<String>,

    /// Start the records' clock here, in milliseconds since the Unix epoch; -1 for the real time
    #[arg(long, value_name = "MS", default_value_t = -1)]
    #[arg(value_parser = value_parser!(i64).range(-1..))]
    message_create_time: i64,

    /// Put this number and a dot before each value
    #[arg(long, value_name = "N")]
    value_prefix: Option<i32>,

    /// Give the records the keys from 0 to N - 1, again and again
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    repeating_keys: Option<u64>,

    #[command(flatten)]
    client: ClientArgs,
}

/// Prints and counts outcomes, for the sender and for the callbacks.
struct Outcomes {
    topic: String,
    sent: AtomicU64,
    acked: AtomicU64,
    unprintable: mpsc::Sender<anyhow::Error>,
}

#[derive(Clone)]
struct Message {
    key: Option<String>,
    value: String,
}

impl VerifiableProducer {
    pub(crate) async fn run(self) -> Result<()> {
        let mut config = self.client.config(super::defaults())?;
        if let Some(acks) = &self.acks {
            config = config.set("acks", acks)?;
        }
        let (unprintable, mut print_errors) = mpsc::channel(1);
        let outcomes = Arc::new(Outcomes {
            topic: self.topic.clone(),
            sent: AtomicU64::new(0),
            acked: AtomicU64::new(0),
            unprintable,
        });

        let (start, shutdown) = (Instant::now(), Shutdown::listen()?);
        if let Some(client) = super::start(config, &shutdown).await? {
            let producer = client.producer().build()?;
            let sent = tokio::select! {
                biased;
                () = shutdown.requested() => Ok(()),
                Some(error) = print_errors.recv() => Err(error),
                sent = self.send(producer.topic(&self.topic), &outcomes) => sent,
            };
            producer.close().await?;
            sent?;
        }
        Event::ShutdownComplete.print()?;

        let acked = outcomes.acked.load(Ordering::Relaxed);
        let totals = Event::ToolData {
            sent: outcomes.sent.load(Ordering::Relaxed),
            acked,
            target_throughput: self.throughput.target() as i64,
            avg_throughput: acked as f64 / start.elapsed().as_secs_f64(),
        };
        totals.print()
    }

    async fn send(&self, topic: Topic, outcomes: &Arc<Outcomes>) -> Result<()> {
        let (start, pace) = (Instant::now(), Pace::start(self.throughput));
        let mut due = 0;
        for number in 0..super::limit(self.max_messages) {
            if number == due {
                due = pace.release(number).await;
            }
            let message = self.message(number);
            let key = message.key.as_deref().map(str::as_bytes);
            let mut record = Record::from_parts(key, Some(message.value.as_bytes()));
            if let origin @ 0.. = self.message_create_time {
                let elapsed = start.elapsed().as_millis() as i64;
                record = record.timestamp(origin.saturating_add(elapsed));
            }

            let (shared, copy) = (outcomes.clone(), message.clone());
            let report = move |outcome| shared.report(&copy, outcome);
            match topic.send_with(record, report).await {
                Ok(()) => {}
                Err(error) if error.kind() == ottla::ErrorKind::InvalidTopic => Err(error)?,
                Err(error) => {
                    outcomes.report(&message, Err(error));
                    // Sends that fail at once never wait, and would keep a signal from being seen.
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(())
    }

    fn message(&self, number: u64) -> Message {
        Message {
            key: self.repeating_keys.map(|keys| (number % keys).to_string()),
            value: match self.value_prefix {
                Some(prefix) => format!("{prefix}.{number}"),
                None => number.to_string(),
            },
        }
    }
}

impl Outcomes {
    fn report(&self, message: &Message, outcome: ottla::Result<Written>) {
        self.sent.fetch_add(1, Ordering::Relaxed);
        let (key, value, topic) = (message.key.as_deref(), &*message.value, &*self.topic);
        let event = match outcome {
            Ok(written) => {
                self.acked.fetch_add(1, Ordering::Relaxed);
                let at = Position {
                    topic,
                    partition: written.partition,
                    offset: written.offset.unwrap_or(-1),
                };
                Event::ProducerSendSuccess { key, value, at }
            }
            Err(error) => Event::ProducerSendError {
                key,
                value,
                topic,
                exception: format!("{:?}", error.kind()),
                message: error.to_string(),
            },
        };
        if let Err(error) = event.print() {
            // The first one is enough to stop the sender.
            let _ = self.unprintable.try_send(error);
        }
    }
}
