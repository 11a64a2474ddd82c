//! ottla for programs without an async runtime. Each call waits for its async twin.
//!
//! ```
//! use ottla::Record;
//! use ottla::blocking::Client;
//!
//! # fn copy() -> ottla::Result<()> {
//! let client = Client::connect("localhost:9092")?;
//!
//! let producer = client.producer().build()?;
//! producer.topic("orders").write(Record::new("paid").key("order-7"))?;
//! producer.close()?;
//!
//! let mut consumer = client.consumer().group("billing").subscribe(["orders"]).build()?;
//! let records = consumer.poll()?;
//! println!("{} orders", records.len());
//! records.done();
//! consumer.close()
//! # }
//! ```
//!
//! The client, the producers, the topic and the consumer dereference to their twins. So whatever
//! needs no wait is called as it is, and [`Client::wait`] waits for anything else.
//!
//! # Panics
//!
//! A call that waits panics inside an async runtime, whose thread it would block.

mod consumer;
mod producer;
mod transaction;

use std::ops::Deref;

pub use self::consumer::{Consumer, ConsumerBuilder};
pub use self::producer::{Delivery, Producer, ProducerBuilder, Topic};
pub use self::transaction::{Transaction, TransactionalProducer};
use crate::io::Io;
use crate::{Config, Result};

/// As [`ottla::Client`](crate::Client).
#[derive(Debug, Clone)]
pub struct Client {
    twin: crate::Client,
    /// Stands in for the application's runtime: it has the timers, and runs credential providers.
    runtime: Io,
}

impl Client {
    /// As [`ottla::Client::connect`](crate::Client::connect).
    pub fn connect(config: impl Into<Config>) -> Result<Self> {
        let runtime = Io::start()?;
        let twin = runtime.wait(crate::Client::connect(config))?;
        Ok(Self { twin, runtime })
    }

    /// Starts to build a producer, from the client's settings.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self)
    }

    /// Starts to build a consumer, from the client's settings.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self)
    }

    /// Waits for any of ottla's futures, such as a call of the admin client.
    pub fn wait<F: IntoFuture>(&self, future: F) -> F::Output {
        self.runtime.wait(future.into_future())
    }
}

impl Deref for Client {
    type Target = crate::Client;

    fn deref(&self) -> &crate::Client {
        &self.twin
    }
}
