//! `ottla perf produce`.

use std::time::Instant;

use anyhow::Result;
use clap::Args;
use ottla::{Record, Topic};

use super::load::LoadArgs;
use super::sampler::Sampler;
use super::workload::{Cycle, Keys};
use super::{Run, Tally};
use crate::pace::{Pace, Throughput};
use crate::progress;
use crate::shutdown::Shutdown;

const EXAMPLES: &str = "\
Examples:
  ottla perf produce -b localhost:9092 --topic bench --num-records 5000000 --record-size 100
  ottla perf produce -b localhost:9092 --topic bench --num-records 100000 --throughput 20000 \\
      --payload-file events.jsonl --key-distribution range --record-key-range 1000 \\
      --command-property compression.type=zstd";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Produce {
    #[command(flatten)]
    pub(super) run: Run,

    /// Records per second, released once a millisecond; -1 for no limit
    #[arg(
        long,
        value_name = "RATE",
        default_value = "-1",
        allow_negative_numbers = true
    )]
    throughput: Throughput,

    #[command(flatten)]
    load: LoadArgs,
}

impl Produce {
    pub(super) async fn measure(&self) -> Result<()> {
        let load = self.load.set_up(&self.run.topic).await?;
        let shutdown = Shutdown::listen()?;

        let mut sampler = Sampler::new(self.run.num_records);
        let (start, mut tally) = (Instant::now(), Tally::default());
        let sending = self.send(
            &load.topic,
            load.payloads,
            load.keys,
            &mut tally,
            &mut sampler,
        );
        shutdown.interrupts(sending).await.transpose()?;
        load.producer.close().await?;
        let (elapsed, latencies) = (start.elapsed(), sampler.finish()?);
        self.run.report("sent", &tally, elapsed, Some(&latencies))
    }

    async fn send(
        &self,
        topic: &Topic,
        mut payloads: Cycle,
        mut keys: Keys,
        tally: &mut Tally,
        sampler: &mut Sampler,
    ) -> Result<()> {
        let progress = progress::bar(self.run.num_records);
        let mut next_timed = sampler.gap() - 1;
        let pace = Pace::start(self.throughput);
        while tally.records < self.run.num_records {
            let due = pace.release(tally.records).await.min(self.run.num_records);
            while tally.records < due {
                let value = payloads.take();
                let record = Record::from_parts(keys.take(), Some(value));
                let sent = (tally.records == next_timed).then(Instant::now);
                let delivery = topic.send(record).await?;
                tally.records += 1;
                tally.bytes += value.len() as u64;
                if let Some(sent) = sent {
                    sampler.time(sent, delivery)?;
                    next_timed += sampler.gap();
                    progress.set_position(tally.records);
                }
            }
        }
        Ok(())
    }
}
