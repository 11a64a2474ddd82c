//! Writing in transactions.

use std::sync::Arc;

use ottla_connection::now;
use ottla_protocol::{Failure, Kind, Outcome, after};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::driver::Command;
use super::transaction_driver::{Answer, Step};
use crate::consumer::Consumed;
use crate::io::stopped;
use crate::{Deliveries, Delivery, Error, Producer, Record, Records, Result, Timed, Topic};

/// A producer that writes only in transactions, one at a time.
///
/// A transaction's records and the offsets of the records that it consumed become visible together,
/// or not at all. After an abort the consumer is rewound, so this loop handles each record once:
///
/// ```
/// use ottla::Record;
///
/// # fn bill(_: Option<&[u8]>) -> Vec<u8> { Vec::new() }
/// # async fn copy(client: ottla::Client, mut consumer: ottla::Consumer) -> ottla::Result<()> {
/// let mut transactional = client.producer().transactional("billing-1").await?;
/// let invoices = transactional.topic("invoices");
/// loop {
///     let records = consumer.poll().await?;
///     let mut transaction = transactional.begin().await?;           // dropping it aborts
///     for record in &records {
///         transaction.send(&invoices, Record::new(&bill(record.value()))).await?;
///     }
///     transaction.consume(records);                 // offsets, fencing and the rewind on abort
///     match transaction.commit().await {
///         Err(error) if error.aborted() => continue,
///         other => other?,
///     }
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct TransactionalProducer {
    producer: Producer,
}

/// A topic of a [`TransactionalProducer`]. It can be sent to only through a [`Transaction`].
#[derive(Debug, Clone)]
pub struct TransactionalTopic(Topic);

/// An open transaction. Dropping it aborts.
#[derive(Debug)]
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction<'a> {
    producer: &'a TransactionalProducer,
    consumed: Vec<Consumed>,
    /// The first record that could not even be queued, which a commit must not overlook.
    unsent: std::sync::OnceLock<Failure>,
    is_open: bool,
}

impl TransactionalProducer {
    pub(super) async fn start(producer: Producer) -> Result<Self> {
        let transactional = Self { producer };
        transactional
            .ready("the producer was not initialised")
            .await?;
        Ok(transactional)
    }

    /// A handle for sending to a topic in this producer's transactions.
    pub fn topic(&self, name: impl AsRef<str>) -> TransactionalTopic {
        TransactionalTopic(self.producer.topic(name))
    }

    /// Opens a transaction, once the one before has ended.
    ///
    /// # Errors
    ///
    /// If the producer has been fenced, or the last transaction is still undecided after
    /// `max.block.ms`.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.ready("the last transaction did not end").await?;
        self.tell(Step::Begin);
        Ok(Transaction {
            producer: self,
            consumed: Vec::new(),
            unsent: Default::default(),
            is_open: true,
        })
    }

    /// How the last transaction ended, for after a commit whose outcome was unknown or whose future
    /// was dropped. The producer keeps asking the coordinator, and this waits up to `max.block.ms`.
    pub async fn resolve(&mut self) -> Result<()> {
        let verdict = self
            .ask(Step::AwaitVerdict, "the last transaction was not decided")
            .await;
        verdict.map_err(|failure| {
            Error::new(match failure.outcome() {
                Some(_) => failure,
                None => failure.with_outcome(Outcome::Unknown),
            })
        })
    }

    /// Waits for the last transaction to end, and disconnects. Without a deadline of its own it
    /// waits up to `max.block.ms`.
    pub fn close(mut self) -> Timed {
        Timed::new(async move |limit| {
            let shared = self.producer.shared.clone();
            let limit = limit.unwrap_or(shared.max_block);
            let ended = timeout(limit, self.resolve()).await;
            shared
                .close(Some(if ended.is_ok() {
                    limit
                } else {
                    Default::default()
                }))
                .await;
            match ended {
                Ok(Err(error)) if error.outcome() == Some(crate::Outcome::Unknown) => Err(error),
                Ok(_) => Ok(()),
                Err(_) => {
                    let message = format!("the last transaction was not decided within {limit:?}");
                    Err(Error::new(
                        Failure::new(Kind::Timeout, message).with_outcome(Outcome::Unknown),
                    ))
                }
            }
        })
    }

    async fn ready(&self, what: &str) -> Result<()> {
        self.ask(Step::AwaitReady, what).await.map_err(Error::new)
    }

    async fn ask(&self, step: fn(Answer) -> Step, what: &str) -> Result<(), Failure> {
        let limit = self.producer.shared.max_block;
        if let Ok(answer) = timeout(limit, self.request(step)).await {
            return answer;
        }
        let cause = self.request(Step::Explain).await.err();
        Err(Failure::new(
            Kind::Timeout,
            format!("{what} within {limit:?} (max.block.ms)"),
        )
        .after(cause.as_ref()))
    }

    async fn request(&self, step: impl FnOnce(Answer) -> Step) -> Result<(), Failure> {
        let (answer, answered) = oneshot::channel();
        self.tell(step(answer));
        answered
            .await
            .unwrap_or_else(|_| Err(stopped().with_outcome(Outcome::Unknown)))
    }

    /// If the driver is gone, the step is dropped, and whoever waits for its answer sees that.
    fn tell(&self, step: Step) {
        let _ = self
            .producer
            .shared
            .commands
            .send(Command::Transaction(step));
    }
}

impl TransactionalTopic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }
}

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
    pub fn consume(&mut self, records: Records) {
        Consumed::add(&mut self.consumed, records);
    }

    /// Flushes the transaction's records, and commits them with its offsets.
    ///
    /// Once polled, the commit goes on even if its future is dropped.
    ///
    /// # Errors
    ///
    /// If [`Error::aborted`], nothing is visible and the next transaction may begin. If the outcome
    /// is [`Outcome::Unknown`](crate::Outcome::Unknown), see [`TransactionalProducer::resolve`].
    pub async fn commit(mut self) -> Result<()> {
        let unsent = self.unsent.take().map_or(Ok(()), Err);
        let offsets = unsent.and_then(|()| self.consumed.iter().map(Consumed::offsets).collect());
        let offsets = match offsets {
            Ok(offsets) => offsets,
            Err(reason) => {
                self.abort_for(reason);
                return self
                    .producer
                    .request(Step::AwaitVerdict)
                    .await
                    .map_err(Error::new);
            }
        };
        self.is_open = false;
        let commit = |answer| Step::Commit {
            offsets,
            consumed: std::mem::take(&mut self.consumed),
            deadline: after(now(), self.producer.producer.shared.max_block),
            answer,
        };
        self.producer.request(commit).await.map_err(Error::new)
    }

    /// Aborts, and waits until the coordinator has confirmed that.
    pub async fn abort(mut self) -> Result<()> {
        self.abort_for(Failure::new(
            Kind::Aborted,
            "the application called abort()",
        ));
        self.producer.ready("the abort was not confirmed").await
    }

    fn abort_for(&mut self, reason: Failure) {
        if std::mem::take(&mut self.is_open) {
            self.consumed
                .drain(..)
                .for_each(|consumed| consumed.settle(Err(Outcome::NotWritten)));
            self.producer.tell(Step::Abort(reason));
        }
    }

    fn own<'t>(&self, topic: &'t TransactionalTopic) -> Result<&'t Topic> {
        if Arc::ptr_eq(&topic.0.producer, &self.producer.producer.shared) {
            return Ok(&topic.0);
        }
        let message = format!(
            "the handle for topic {} belongs to another producer",
            topic.name()
        );
        Err(Error::unsent(Failure::new(Kind::InvalidState, message)))
    }

    fn note_unsent(&self, error: &Error) {
        self.unsent.get_or_init(|| error.failure().clone());
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.abort_for(Failure::new(
                Kind::Aborted,
                "it was dropped without a commit",
            ));
        }
    }
}
