//! The layers that wrap each record: types, traces and compressed values.

use std::fs;
use std::hint::black_box;

use anyhow::{Result, anyhow, ensure};
use ottla::{
    Compression, Consumer, Decoder, Delivery, Json, Producer, Record, Text, Topic, TypedRecord,
    TypedTopic,
};
use ottla_bench_driver::{connect, consumer};
use ottla_bench_job::{Item, Job, Layer, Receiver, Sender};
use serde::{Deserialize, Serialize};

pub(crate) struct Writer(Producer, Outlet);

enum Outlet {
    Bytes(Topic),
    /// With the payload's lines, decoded before the first send.
    Typed(TypedTopic<str, Order>, Orders),
}

type Orders = std::iter::Cycle<std::slice::Iter<'static, Order>>;

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    item: String,
    cents: u32,
    paid: bool,
}

pub(crate) struct Reader(Consumer, Option<Layer>);

impl Sender for Writer {
    type Delivery = Delivery;

    async fn connect(job: &'static Job) -> Result<Self> {
        let client = connect(job, job.producer_properties()).await?;
        let producer = client.producer().build()?;
        let topic = producer.topic(&job.topics[0]);
        let outlet = match job.layer {
            Some(Layer::Typed) => Outlet::Typed(topic.typed(Text, Json), orders(job)?),
            Some(Layer::Traced) => Outlet::Bytes(topic.traced()),
            _ => Outlet::Bytes(topic.compress_values(Compression::Zstd)?),
        };
        Ok(Self(producer, outlet))
    }

    async fn send(&mut self, item: Item) -> Result<Delivery> {
        Ok(match &mut self.1 {
            Outlet::Bytes(topic) => topic.send(Record::new(item.value)).await?,
            Outlet::Typed(topic, orders) => {
                let order = orders.next().expect("a payload is never empty");
                topic.send(TypedRecord::new(order)).await?
            }
        })
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush().await?)
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        Ok(Self(consumer(job).await?, job.layer))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        let records = self.0.poll().await?;
        for record in &records {
            match self.1 {
                Some(Layer::Typed) => {
                    black_box(record.decode_value::<Order>(&Json)?);
                    on_value(record.value());
                }
                Some(Layer::Traced) => {
                    let span = record.span();
                    ensure!(!span.is_disabled(), "nothing records the spans");
                    span.in_scope(|| on_value(record.value()));
                }
                _ => on_value(record.plain_value()?.as_deref()),
            }
        }
        records.done();
        Ok(())
    }
}

fn orders(job: &Job) -> Result<Orders> {
    let lines = fs::read_to_string(&job.payload)?;
    let orders = lines.lines().map(|line| Json.decode(line.as_bytes()));
    let orders: Result<Vec<Order>, _> = orders.collect();
    Ok(orders
        .map_err(|error| anyhow!(error))?
        .leak()
        .iter()
        .cycle())
}
