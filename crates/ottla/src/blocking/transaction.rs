use std::ops::Deref;

use super::Delivery;
use crate::io::Io;
use crate::{Record, Records, Result, TransactionalTopic};

/// As [`ottla::TransactionalProducer`](crate::TransactionalProducer).
#[derive(Debug)]
pub struct TransactionalProducer {
    pub(super) twin: crate::TransactionalProducer,
    pub(super) runtime: Io,
}

/// As [`ottla::Transaction`](crate::Transaction). Dropping it aborts.
#[derive(Debug)]
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction<'a> {
    twin: crate::Transaction<'a>,
    runtime: &'a Io,
}

impl TransactionalProducer {
    /// As [`ottla::TransactionalProducer::begin`](crate::TransactionalProducer::begin).
    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        let runtime = &self.runtime;
        let twin = runtime.wait(self.twin.begin())?;
        Ok(Transaction { twin, runtime })
    }

    /// As [`ottla::TransactionalProducer::resolve`](crate::TransactionalProducer::resolve).
    pub fn resolve(&mut self) -> Result<()> {
        self.runtime.wait(self.twin.resolve())
    }

    /// As [`ottla::TransactionalProducer::close`](crate::TransactionalProducer::close).
    pub fn close(self) -> Result<()> {
        self.runtime.wait(self.twin.close())
    }
}

impl<'a> Transaction<'a> {
    /// As [`ottla::Transaction::send`](crate::Transaction::send).
    pub fn send(&self, topic: &TransactionalTopic, record: Record<'_>) -> Result<Delivery<'a>> {
        let runtime = self.runtime;
        let twin = runtime.wait(self.twin.send(topic, record))?;
        Ok(Delivery { twin, runtime })
    }

    /// As [`ottla::Transaction::consume`](crate::Transaction::consume).
    pub fn consume(&mut self, records: Records) {
        self.twin.consume(records);
    }

    /// As [`ottla::Transaction::commit`](crate::Transaction::commit).
    pub fn commit(self) -> Result<()> {
        self.runtime.wait(self.twin.commit())
    }

    /// As [`ottla::Transaction::abort`](crate::Transaction::abort).
    pub fn abort(self) -> Result<()> {
        self.runtime.wait(self.twin.abort())
    }
}

impl Deref for TransactionalProducer {
    type Target = crate::TransactionalProducer;

    fn deref(&self) -> &crate::TransactionalProducer {
        &self.twin
    }
}
