//! `ottla perf latency`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use ottla::{Client, Consumer, Partition, Producer, Record, RecordRef, Start, Topic};
use tokio::task::spawn_blocking;

use super::load::LoadArgs;
use super::percentiles::Percentiles;
use super::workload::{Cycle, Keys};
use super::{Run, Tally};
use crate::faults::ride_out;
use crate::progress;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla perf latency -b localhost:9092 --topic bench --num-records 10000 --record-size 100
  ottla perf latency -b localhost:9092 --topic bench --num-records 500000 --record-size 100 \\
      --throughput 50000 --command-property linger.ms=0 --json";

/// The header that holds a run's id and a record's number, so that others may write to the topic.
const HEADER: &str = "ottla-perf";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Latency {
    #[command(flatten)]
    pub(super) run: Run,

    /// Records per second, released once a millisecond
    #[arg(long, value_name = "RATE", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    throughput: u32,

    #[command(flatten)]
    load: LoadArgs,
}

/// When each record is due. Timing from then, not from its send, counts the time that a stall
/// costs the records behind it.
struct Schedule {
    id: [u8; 8],
    start: Instant,
    rate: u32,
    records: u64,
}

impl Latency {
    pub(super) async fn measure(&self) -> Result<()> {
        let load = self.load.set_up(&self.run.topic).await?;
        let mut consumer = reader_from_end(&load.client, &load.topic).await?;
        let shutdown = Shutdown::listen()?;

        let schedule = Schedule {
            id: fastrand::u64(..).to_be_bytes(),
            start: Instant::now(),
            rate: self.throughput,
            records: self.run.num_records,
        };
        let (mut tally, mut latencies) = (Tally::default(), Percentiles::new());
        let sending = send(
            &schedule,
            &load.producer,
            &load.topic,
            load.payloads,
            load.keys,
        );
        let reading = read(&schedule, &mut consumer, &mut tally, &mut latencies);
        let both = async { tokio::try_join!(sending, reading) };
        shutdown.interrupts(both).await.transpose()?;
        let elapsed = schedule.start.elapsed();
        load.producer.close().await?;
        consumer.close().await?;
        let latencies = Some(&latencies);
        self.run.report("sent and read", &tally, elapsed, latencies)
    }
}

/// It returns once every end is known, or else the first records could land before it.
async fn reader_from_end(client: &Client, topic: &Topic) -> Result<Consumer> {
    let indexes = 0..topic.partition_count().await?.cast_signed();
    let partitions = Vec::from_iter(indexes.map(|index| Partition::new(topic.name(), index)));
    // A service's properties file may name its group, whose offsets must not move.
    let mut builder = client.consumer().auto_commit(false);
    for partition in &partitions {
        builder = builder.assign(partition.clone(), Start::Latest);
    }
    let consumer = builder.build()?;
    for partition in &partitions {
        consumer.position(partition).await?;
    }
    Ok(consumer)
}

async fn send(
    schedule: &Schedule,
    producer: &Producer,
    topic: &Topic,
    mut payloads: Cycle,
    mut keys: Keys,
) -> Result<()> {
    let mut released = schedule.start;
    for number in 0..schedule.records {
        let due = schedule.due(number);
        if due > released {
            sleep_exactly_until(due).await?;
            released = Instant::now();
        }
        let mark = [schedule.id, number.to_be_bytes()];
        let record = Record::from_parts(keys.take(), Some(payloads.take()));
        topic
            .send(record.header(HEADER, mark.as_flattened()))
            .await?;
    }
    // A record that has failed would otherwise be waited for without end.
    Ok(producer.flush().await?)
}

/// tokio's timer is up to two milliseconds late, which would count as latency.
async fn sleep_exactly_until(time: Instant) -> Result<()> {
    let sleep = move || std::thread::sleep(time.saturating_duration_since(Instant::now()));
    Ok(spawn_blocking(sleep).await?)
}

async fn read(
    schedule: &Schedule,
    consumer: &mut Consumer,
    tally: &mut Tally,
    latencies: &mut Percentiles,
) -> Result<()> {
    let progress = progress::bar(schedule.records);
    while tally.records < schedule.records {
        let records = match consumer.poll().await {
            Ok(records) => records,
            Err(error) => {
                ride_out(error)?;
                continue;
            }
        };
        let arrival = Instant::now();
        for record in &records {
            if let Some(number) = schedule.number_of(&record) {
                latencies.add(arrival - schedule.due(number));
                tally.records += 1;
                tally.bytes += record.value().map_or(0, <[u8]>::len) as u64;
            }
        }
        records.done();
        progress.set_position(tally.records);
    }
    Ok(())
}

impl Schedule {
    fn due(&self, number: u64) -> Instant {
        let millisecond = number.saturating_mul(1000) / u64::from(self.rate);
        self.start + Duration::from_millis(millisecond)
    }

    /// `None` for a record that is not of this run.
    fn number_of(&self, record: &RecordRef<'_>) -> Option<u64> {
        let number = record.header(HEADER)?.strip_prefix(&self.id)?;
        Some(u64::from_be_bytes(number.try_into().ok()?))
    }
}
