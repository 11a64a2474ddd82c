//! What a driver implements.

use std::iter::Take;

use anyhow::{Result, bail};

use crate::{Item, Items, Job};

/// A client's producer.
pub trait Sender: Sized {
    /// What a send gives back, by which to learn its outcome.
    type Delivery;

    /// Whether the client has threads of its own and a blocking API, and so needs no tokio timer.
    const BLOCKS: bool = false;

    /// Makes a producer for the job.
    async fn connect(job: &'static Job) -> Result<Self>;

    /// Queues a record, waiting only for room.
    async fn send(&mut self, item: Item) -> Result<Self::Delivery>;

    /// Waits until every record is acknowledged.
    async fn flush(&mut self) -> Result<()>;

    /// Waits for one record's outcome.
    async fn confirm(&mut self, _delivery: Self::Delivery) -> Result<()> {
        bail!("the driver has no outcomes of single records")
    }

    /// Sends a record, and waits until it is acknowledged.
    async fn write(&mut self, item: Item) -> Result<()> {
        let delivery = self.send(item).await?;
        self.confirm(delivery).await
    }

    /// Queues the records with one plain send each.
    async fn send_each(&mut self, items: impl Iterator<Item = Item>) -> Result<()> {
        for item in items {
            self.send(item).await?;
        }
        Ok(())
    }

    /// Queues several records of one topic, in one call if the client has one.
    async fn send_all(&mut self, items: Take<&mut Items>) -> Result<()> {
        self.send_each(items).await
    }

    /// Queues each share from a task of its own.
    async fn send_in_tasks(&mut self, _shares: Vec<Items>) -> Result<()> {
        bail!("the driver cannot share its producer")
    }

    /// Commits the records as one transaction.
    async fn transact(&mut self, _items: Take<&mut Items>) -> Result<()> {
        bail!("the driver has no transactions")
    }

    /// Called once a millisecond in a paced run, for a client that works only when it is called.
    async fn tick(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A client's consumer.
pub trait Receiver: Sized {
    /// Makes a consumer that reads the job's topics from their start.
    async fn connect(job: &'static Job) -> Result<Self>;

    /// Polls once, and shows each record's value to `on_value`.
    async fn poll(&mut self, on_value: impl FnMut(Option<&[u8]>)) -> Result<()>;

    /// Commits all that was polled, and waits for the answer.
    async fn commit(&mut self) -> Result<()> {
        bail!("the driver has no groups")
    }
}
