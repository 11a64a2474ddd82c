use std::ops::Deref;

use super::{Client, TransactionalProducer};
use crate::config::Values;
use crate::io::Io;
use crate::{Compression, Record, Result, Written};

/// As [`ottla::ProducerBuilder`](crate::ProducerBuilder).
#[derive(Debug, Clone)]
#[must_use]
pub struct ProducerBuilder {
    twin: crate::ProducerBuilder,
    runtime: Io,
}

/// As [`ottla::Producer`](crate::Producer).
#[derive(Debug, Clone)]
pub struct Producer {
    twin: crate::Producer,
    runtime: Io,
}

/// As [`ottla::Topic`](crate::Topic).
#[derive(Debug, Clone)]
pub struct Topic {
    twin: crate::Topic,
    runtime: Io,
}

/// As [`ottla::Delivery`](crate::Delivery).
#[derive(Debug)]
pub struct Delivery<'a> {
    pub(super) twin: crate::Delivery,
    pub(super) runtime: &'a Io,
}

impl ProducerBuilder {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            twin: client.twin.producer(),
            runtime: client.runtime.clone(),
        }
    }

    /// Sets a producer's property by its Kafka name.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        self.twin = self.twin.set(name, value)?;
        Ok(self)
    }

    /// As [`ottla::ProducerBuilder::build`](crate::ProducerBuilder::build).
    pub fn build(self) -> Result<Producer> {
        let (twin, runtime) = (self.twin.build()?, self.runtime);
        Ok(Producer { twin, runtime })
    }

    /// As [`ottla::ProducerBuilder::transactional`](crate::ProducerBuilder::transactional).
    pub fn transactional(self, id: impl Into<String>) -> Result<TransactionalProducer> {
        let runtime = self.runtime;
        let twin = runtime.wait(self.twin.transactional(id))?;
        Ok(TransactionalProducer { twin, runtime })
    }

    /// As [`ottla::ProducerBuilder::build_transactional`](crate::ProducerBuilder::build_transactional).
    pub fn build_transactional(self) -> Result<TransactionalProducer> {
        let runtime = self.runtime;
        let twin = runtime.wait(self.twin.build_transactional())?;
        Ok(TransactionalProducer { twin, runtime })
    }

    pub(crate) fn values_mut(&mut self) -> &mut Values {
        self.twin.values_mut()
    }
}

impl Producer {
    /// As [`ottla::Producer::topic`](crate::Producer::topic).
    pub fn topic(&self, name: impl AsRef<str>) -> Topic {
        Topic {
            twin: self.twin.topic(name),
            runtime: self.runtime.clone(),
        }
    }

    /// As [`ottla::Producer::flush`](crate::Producer::flush).
    pub fn flush(&self) -> Result<()> {
        self.runtime.wait(self.twin.flush())
    }

    /// As [`ottla::Producer::close`](crate::Producer::close).
    pub fn close(&self) -> Result<()> {
        self.runtime.wait(self.twin.close())
    }
}

impl Topic {
    /// As [`ottla::Topic::send`](crate::Topic::send).
    #[inline]
    pub fn send(&self, mut record: Record<'_>) -> Result<Delivery<'_>> {
        let runtime = &self.runtime;
        // Entering the runtime would cost as much as the send.
        let twin = match self.twin.send_at_once(&mut record) {
            Some(delivery) => delivery,
            None => runtime.wait(self.twin.send(record))?,
        };
        Ok(Delivery { twin, runtime })
    }

    /// As [`ottla::Topic::write`](crate::Topic::write).
    pub fn write(&self, record: Record<'_>) -> Result<Written> {
        self.runtime.wait(self.twin.write(record))
    }

    /// As [`ottla::Topic::compress_values`](crate::Topic::compress_values).
    pub fn compress_values(mut self, compression: Compression) -> Result<Self> {
        self.twin = self.twin.compress_values(compression)?;
        Ok(self)
    }
}

impl Delivery<'_> {
    /// Waits for the record's outcome.
    pub fn wait(self) -> Result<Written> {
        self.runtime.wait(self.twin)
    }
}

impl Deref for Producer {
    type Target = crate::Producer;

    fn deref(&self) -> &crate::Producer {
        &self.twin
    }
}

impl Deref for Topic {
    type Target = crate::Topic;

    fn deref(&self) -> &crate::Topic {
        &self.twin
    }
}
