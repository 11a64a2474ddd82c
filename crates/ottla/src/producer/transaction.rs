//! An open transaction.

use std::sync::Arc;

use ottla_protocol::{Failure, Kind};

use crate::consumer::Consumed;
use crate::{
    Deliveries, Delivery, Error, Record, Records, Result, Topic, TransactionalProducer,
    TransactionalTopic,
};

/// An open transaction. Dropping it aborts.
#[derive(Debug)]
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction<'a>(pub(super) &'a mut TransactionalProducer);

impl Transaction<'_> {
    /// Queues a record, as [`Topic::send`] does. The commit fails if the record does, so its
    /// handle need not be awaited.
    pub async fn send(&self, topic: &TransactionalTopic, record: Record<'_>) -> Result<Delivery> {
        let sent = async { self.own(topic)?.send(record).await };
        sent.await.inspect_err(|error| self.note_unsent(error))
    }

    /// Queues all of the records or none, as [`Topic::send_all`] does.
    pub async fn send_all(
        &self,
        topic: &TransactionalTopic,
        records: &[Record<'_>],
    ) -> Result<Deliveries> {
        let sent = async { self.own(topic)?.send_all(records).await };
        sent.await.inspect_err(|error| self.note_unsent(error))
    }

    /// Makes these records part of the transaction: their offsets are committed with it, and if it
    /// aborts they are delivered again. From now on their consumer makes no automatic commits.
    ///
    /// A partition that the group wants back is kept until the transaction has ended. So poll for
    /// more records in an open transaction only with a time limit.
    pub fn consume(&mut self, records: Records) {
        Consumed::add(&mut self.0.contents.consumed, records);
    }

    /// Flushes the transaction's records, and commits them with its offsets. It takes up to
    /// `max.block.ms`.
    ///
    /// Once polled, the commit goes on even if its future is dropped.
    ///
    /// # Errors
    ///
    /// - If [`Error::aborted`], nothing is visible, and the next transaction may succeed.
    /// - If the outcome is [`Outcome::Unknown`](crate::Outcome::Unknown), see
    ///   [`TransactionalProducer::resolve`].
    /// - Otherwise nothing is visible either, but trying again would not help: a record was invalid,
    ///   say, or the producer is [fenced](crate::ErrorKind::Fenced).
    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }

    /// Aborts, and waits up to `max.block.ms` until the coordinator has confirmed that.
    ///
    /// # Errors
    ///
    /// If it has not, or the producer is fenced. The transaction is aborted all the same.
    pub async fn abort(self) -> Result<()> {
        self.0.abort("the application called abort()");
        let ready = self.0.ready("the abort was not confirmed");
        ready.await.map_err(Error::unsent)
    }

    fn own<'t>(&self, topic: &'t TransactionalTopic) -> Result<&'t Topic> {
        if Arc::ptr_eq(&topic.0.producer, &self.0.producer.shared) {
            return Ok(&topic.0);
        }
        let message = format!(
            "the handle for topic {} belongs to another producer",
            topic.name()
        );
        Err(Error::unsent(Failure::new(Kind::InvalidState, message)))
    }

    fn note_unsent(&self, error: &Error) {
        let unsent = &self.0.contents.unsent;
        unsent.get_or_init(|| error.failure().clone());
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.0.abort("it was dropped without a commit");
    }
}
