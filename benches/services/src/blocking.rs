//! The blocking API. These futures never wait, and run on no runtime.

use anyhow::Result;
use ottla::blocking::{Client, Consumer, Producer, Topic};
use ottla::{Record, Start};
use ottla_bench_driver::config;
use ottla_bench_job::{Item, Job, Receiver, Sender};

pub(crate) struct Writer(Producer, Topic);

pub(crate) struct Reader(Consumer);

impl Sender for Writer {
    type Delivery = ();

    async fn connect(job: &'static Job) -> Result<Self> {
        let client = Client::connect(config(job, job.producer_properties())?)?;
        let producer = client.producer().build()?;
        let topic = producer.topic(&job.topics[0]);
        Ok(Self(producer, topic))
    }

    async fn send(&mut self, item: Item) -> Result<()> {
        self.1.send(Record::new(item.value))?;
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        let builder = Client::connect(config(job, job.consumer_properties())?)?.consumer();
        let builder = builder.assign_topic(&job.topics[0], Start::Earliest);
        Ok(Self(builder.build()?))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        let records = self.0.poll()?;
        for record in &records {
            on_value(record.value());
        }
        records.done();
        Ok(())
    }
}
