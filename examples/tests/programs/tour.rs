//! Places orders through the service, and checks what each of the other examples makes of them.

use anyhow::{Context, Result};
use ottla::{Client, Json, Offset, OwnedRecord, Partition, Record, Start};
use ottla_examples::{INVOICES, ORDERS, Order, REJECTS, connect_to};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::program::{Program, Service};
use crate::{BILLING, INVOICING, SINK, order};

const PLACED: u32 = 60;
/// With one that is no order, and one without a value.
const WRITTEN: u32 = PLACED + 2;

struct Tour<'a> {
    brokers: Option<&'a str>,
    client: Client,
}

pub(crate) async fn tour(brokers: &str) -> Result<()> {
    let (client, brokers) = (connect_to(brokers).await?, Some(brokers));
    let tour = Tour { brokers, client };
    tour.service().await.context("the service")?;
    tour.billing().await.context("the worker")?;
    tour.invoicing().await.context("the pipeline")?;
    tour.sink().await.context("the sink")
}

impl Tour<'_> {
    async fn service(&self) -> Result<()> {
        self.write(Record::new("no order")).await?;
        self.write(Record::tombstone("nobody")).await?;

        let service = Service::start(self.brokers).await?;
        assert_eq!(service.readiness().await?, 200);
        for id in 0..PLACED {
            assert_eq!(service.place(&order(id)).await?, 201);
        }
        assert_eq!(service.place("{}").await?, 422);
        let huge = json!({ "id": 0, "customer": "x".repeat(600_000), "cents": 1 });
        assert_eq!(service.place(&huge.to_string()).await?, 413);
        service.program.stop().await?;
        assert_eq!(self.read(ORDERS).await?.len(), WRITTEN as usize);
        Ok(())
    }

    async fn billing(&self) -> Result<()> {
        let mut billing = Program::start(BILLING, self.brokers, &[])?;
        let mut bills = Vec::new();
        for _ in 0..PLACED {
            bills.push(billing.line().await?);
        }
        billing.stop().await?;

        let mut expected = Vec::new();
        for id in 0..PLACED {
            let Order {
                customer, cents, ..
            } = serde_json::from_str(&order(id))?;
            expected.push(format!("billed order {id}: {cents} cents to {customer:?}"));
        }
        // The sort is stable, so each customer's bills stay in their order.
        for lines in [&mut bills, &mut expected] {
            lines.sort_by_key(|line| line.rsplit(' ').next().map(str::to_owned));
        }
        assert_eq!(bills, expected);
        assert_eq!(self.read(REJECTS).await?.len(), 2);
        assert_eq!(self.lag("example-billing").await?, 0);
        Ok(())
    }

    async fn invoicing(&self) -> Result<()> {
        let mut invoicing = Program::start(INVOICING, self.brokers, &[])?;
        invoicing.counts_to(WRITTEN).await?;
        invoicing.stop().await?;

        let mut invoices = Vec::new();
        for record in self.read(INVOICES).await? {
            invoices.extend(record.decode_value::<Value>(&Json)?);
        }
        invoices.sort_by_key(|invoice| invoice["order"].as_u64());
        let expected = (0..PLACED).map(|id| json!({ "order": id, "tax_cents": 20 * id }));
        assert_eq!(invoices, Vec::from_iter(expected));
        assert_eq!(self.read(REJECTS).await?.len(), 4);
        assert_eq!(self.lag("example-invoicing").await?, 0);
        Ok(())
    }

    async fn sink(&self) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        let path = file.path().to_str().context("the path is no text")?;
        let database = Connection::open(path)?;
        let rows = || database.query_one("SELECT count(*) FROM orders", (), |row| row.get(0));

        let mut sink = Program::start(SINK, self.brokers, &[path])?;
        sink.counts_to(WRITTEN).await?;
        sink.stop().await?;
        assert_eq!(rows(), Ok(WRITTEN));

        // As after a crash between the database's commit and the group's.
        let starts = (0..3).map(|index| Offset::new(Partition::new(ORDERS, index), 0));
        self.client
            .admin()
            .set_offsets("example-sink", starts)
            .await
            .all()?;
        let mut sink = Program::start(SINK, self.brokers, &[path])?;
        self.write(Record::new("after the restart")).await?;
        sink.counts_to(1).await?;

        // As if another member had taken over, while this one stood still.
        database.execute("UPDATE claims SET epoch = epoch + 100", ())?;
        self.write(Record::new("after the takeover")).await?;
        assert_fenced(sink).await;
        assert_fenced(Program::start(SINK, self.brokers, &[path])?).await;
        assert_eq!(rows(), Ok(WRITTEN + 1));
        Ok(())
    }

    async fn write(&self, record: Record<'_>) -> Result<()> {
        let orders = self.client.producer().build()?.topic(ORDERS);
        orders.write(record).await?;
        Ok(())
    }

    async fn read(&self, topic: &str) -> Result<Vec<OwnedRecord>> {
        let builder = self.client.consumer().assign_topic(topic, Start::Earliest);
        let (mut reader, mut all) = (builder.build_reader()?, Vec::new());
        while let Some(records) = reader.poll().await? {
            all.extend(records.iter().map(|record| record.to_owned()));
            records.done();
        }
        Ok(all)
    }

    async fn lag(&self, group: &str) -> Result<u64> {
        Ok(self.client.admin().lag([group]).await.one()?.total()?)
    }
}

async fn assert_fenced(mut sink: Program) {
    let error = sink.end().await.unwrap_err().to_string();
    assert!(error.contains("is claimed in a later epoch"), "{error}");
}
