//! `ottla perf consume`.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use ottla::{Config, Consumer, OffsetReset, Records, Start};

use super::{Run, Tally};
use crate::client_args::ClientArgs;
use crate::faults::ride_out;
use crate::progress;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla perf consume -b localhost:9092 --topic bench --num-records 5000000
  ottla perf consume -b localhost:9092 --topic bench --num-records 5000000 --group trial --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Consume {
    #[command(flatten)]
    pub(super) run: Run,

    /// Read as a member of this group, from its committed offsets if it has any. Without it, read
    /// every partition and commit nothing
    #[arg(short = 'G', long)]
    group: Option<String>,

    #[command(flatten)]
    client: ClientArgs,
}

impl Consume {
    pub(super) async fn measure(&self) -> Result<()> {
        let defaults = Config::new().offset_reset(OffsetReset::Earliest);
        let client = self.client.connect(defaults).await?;
        let (builder, topic) = (client.consumer(), &self.run.topic);
        let builder = match &self.group {
            Some(group) => builder.group(group).subscribe([topic]),
            // A service's properties file may name its group, whose offsets must not move.
            None => builder
                .assign_topic(topic, Start::Earliest)
                .auto_commit(false),
        };
        let mut consumer = builder.build()?;
        let shutdown = Shutdown::listen()?;

        let (start, mut tally) = (Instant::now(), Tally::default());
        let reading = self.read(&mut consumer, &mut tally);
        let read = shutdown.interrupts(reading).await.transpose();
        let elapsed = start.elapsed();
        let closed = consumer.close().await;
        read?;
        closed?;
        self.run.report("read", &tally, elapsed, None)
    }

    async fn read(&self, consumer: &mut Consumer, tally: &mut Tally) -> Result<()> {
        let progress = progress::bar(self.run.num_records);
        while tally.records < self.run.num_records {
            match consumer.poll().await {
                Ok(records) => tally.add(records, self.run.num_records),
                Err(error) => ride_out(error)?,
            }
            progress.set_position(tally.records);
        }
        Ok(())
    }
}

impl Tally {
    fn add(&mut self, mut records: Records, limit: u64) {
        let wanted = limit - self.records;
        if wanted < records.len() as u64 {
            drop(records.split_off(wanted as usize));
        }
        let values = records.iter().map(|record| black_box(record.value()));
        let bytes: usize = values.map(|value| value.map_or(0, <[u8]>::len)).sum();
        self.bytes += bytes as u64;
        self.records += records.len() as u64;
        records.done();
    }
}
