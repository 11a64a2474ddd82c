//! ottla's driver. It uses the public API, and sets only what the job asks for.

use std::iter::Take;

use anyhow::{Result, bail};
use ottla::{
    Consumer, Delivery, Producer, Record, Topic, TransactionalProducer, TransactionalTopic,
};
use ottla_bench_driver::{connect, consumer};
use ottla_bench_job::{Item, Items, Job, Need, Receiver, Sender, in_tasks, run};

const OFFERS: &[Need] = &[
    Need::Deliveries,
    Need::Groups,
    Need::Headers,
    Need::Tasks,
    Need::Tls,
    Need::Transactions,
];

type Headers = &'static [(&'static str, &'static str)];

struct Writer {
    headers: Headers,
    /// Empty in a transactional job.
    topics: Vec<Topic>,
    producer: Kind,
}

enum Kind {
    Plain(Producer),
    Transactional(Box<TransactionalProducer>, TransactionalTopic),
}

struct Reader(Consumer);

fn main() -> Result<()> {
    run::<Writer, Reader>(OFFERS)
}

/// As a call, it would add two copies of the record that a user's loop does not make.
#[inline(always)]
fn record(item: Item, headers: Headers) -> Record<'static> {
    let mut record = Record::from_parts(item.key, Some(item.value));
    for (name, value) in headers {
        record = record.header(name, *value);
    }
    record
}

impl Sender for Writer {
    type Delivery = Delivery;

    async fn connect(job: &'static Job) -> Result<Self> {
        let builder = connect(job, job.producer_properties()).await?.producer();
        let mut topics = Vec::new();
        let producer = if job.is_transactional() {
            let producer = builder.build_transactional().await?;
            let topic = producer.topic(&job.topics[0]);
            Kind::Transactional(Box::new(producer), topic)
        } else {
            let producer = builder.build()?;
            topics.extend(job.topics.iter().map(|name| producer.topic(name)));
            Kind::Plain(producer)
        };
        Ok(Self {
            headers: job.header_pairs().leak(),
            topics,
            producer,
        })
    }

    #[inline]
    async fn send(&mut self, item: Item) -> Result<Delivery> {
        let topic = &self.topics[item.topic];
        Ok(topic.send(record(item, self.headers)).await?)
    }

    /// The loop that a user would write, without a future of the driver's around each send.
    async fn send_each(&mut self, items: impl Iterator<Item = Item>) -> Result<()> {
        for item in items {
            let topic = &self.topics[item.topic];
            topic.send(record(item, self.headers)).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if let Kind::Plain(producer) = &self.producer {
            producer.flush().await?;
        }
        Ok(())
    }

    async fn confirm(&mut self, delivery: Delivery) -> Result<()> {
        delivery.await?;
        Ok(())
    }

    async fn write(&mut self, item: Item) -> Result<()> {
        let topic = &self.topics[item.topic];
        topic.write(record(item, self.headers)).await?;
        Ok(())
    }

    async fn send_all(&mut self, items: Take<&mut Items>) -> Result<()> {
        let records: Vec<_> = items.map(|item| record(item, self.headers)).collect();
        drop(self.topics[0].send_all(&records).await?);
        Ok(())
    }

    async fn send_in_tasks(&mut self, shares: Vec<Items>) -> Result<()> {
        let Kind::Plain(producer) = &self.producer else {
            bail!("a transactional producer cannot be shared");
        };
        let task = |share| {
            let mut writer = Self {
                headers: self.headers,
                topics: self.topics.clone(),
                producer: Kind::Plain(producer.clone()),
            };
            async move { writer.send_each(share).await }
        };
        in_tasks(shares, task).await
    }

    async fn transact(&mut self, items: Take<&mut Items>) -> Result<()> {
        let Kind::Transactional(producer, topic) = &mut self.producer else {
            bail!("the producer is not transactional");
        };
        let transaction = producer.begin().await?;
        for item in items {
            transaction.send(topic, record(item, self.headers)).await?;
        }
        Ok(transaction.commit().await?)
    }
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        Ok(Self(consumer(job).await?))
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        let records = self.0.poll().await?;
        for record in &records {
            on_value(record.value());
        }
        records.done();
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}
