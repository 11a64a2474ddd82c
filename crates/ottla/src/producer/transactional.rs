//! The producer that writes in transactions, between one and the next.

use std::sync::OnceLock;
use std::time::Duration;

use ottla_connection::now;
use ottla_protocol::{Failure, Kind, Outcome, after};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::driver::Command;
use super::transaction::Transaction;
use super::transaction_driver::{Question, Step};
use crate::consumer::Consumed;
use crate::io::stopped;
use crate::{Error, Health, Producer, ProducerMetrics, Result, Timed, Topic};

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
    pub(super) producer: Producer,
    /// It is kept here and not in the [`Transaction`], so that a leaked one can still be aborted.
    pub(super) contents: Contents,
    stage: Stage,
}

/// A topic of a [`TransactionalProducer`]. It can be sent to only through a [`Transaction`].
#[derive(Debug, Clone)]
pub struct TransactionalTopic(pub(super) Topic);

/// What the open transaction holds besides its queued records.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) consumed: Vec<Consumed>,
    /// The first record that could not even be queued, which a commit must not overlook.
    pub(super) unsent: OnceLock<Failure>,
}

/// How far the last transaction has come, as the application knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Open,
    /// Its commit was asked for, and no call has returned a definite outcome.
    Committing,
    Ended,
}

impl TransactionalProducer {
    pub(super) async fn start(producer: Producer) -> Result<Self> {
        let transactional = Self {
            producer,
            contents: Contents::default(),
            stage: Stage::Ended,
        };
        let ready = transactional.ready("the producer was not initialised");
        ready.await.map_err(Error::new)?;
        Ok(transactional)
    }

    /// A handle for sending to a topic in this producer's transactions.
    pub fn topic(&self, name: impl AsRef<str>) -> TransactionalTopic {
        TransactionalTopic(self.producer.topic(name))
    }

    /// As [`Producer::health`].
    pub fn health(&self) -> Health {
        self.producer.health()
    }

    /// As [`Producer::metrics`].
    pub fn metrics(&self) -> ProducerMetrics {
        self.producer.metrics()
    }

    /// Opens a transaction, once the one before has ended.
    ///
    /// # Errors
    ///
    /// If the producer has been fenced, or the last transaction is still undecided after
    /// `max.block.ms`.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.abort_if_leaked();
        let ready = self.ready("the last transaction did not end");
        ready.await.map_err(Error::new)?;
        self.tell(Step::Begin);
        self.stage = Stage::Open;
        Ok(Transaction(self))
    }

    /// How the last transaction ended, for after a commit whose outcome was unknown or whose future
    /// was dropped. The producer keeps asking the coordinator, and this waits up to `max.block.ms`.
    ///
    /// # Errors
    ///
    /// As for [`Transaction::commit`].
    pub async fn resolve(&mut self) -> Result<()> {
        self.abort_if_leaked();
        let (limit, late) = (self.max_block(), "the last transaction was not decided");
        let verdict = self.ask_within(limit, Question::Verdict, late).await;
        self.report(verdict)
    }

    /// Waits for the last transaction to end, and disconnects. Without a deadline of its own it
    /// waits up to `max.block.ms`.
    ///
    /// # Errors
    ///
    /// If the last commit failed and no call has returned that, if its outcome is still unknown, or
    /// if the coordinator has not in time confirmed an abort, or the new epoch that follows a failure.
    pub fn close(mut self) -> Timed {
        Timed::new(async move |limit| {
            self.abort_if_leaked();
            let limit = limit.unwrap_or(self.max_block());
            let late = "the producer did not finish with its coordinator";
            let rest = self.ask_within(limit, Question::AtRest, late).await;
            let result = match (self.stage, rest) {
                (Stage::Committing, Ok(())) => self.resolve().await,
                (Stage::Committing, undecided) => self.report(undecided),
                (_, rest) => rest.map_err(Error::unsent),
            };
            self.producer.shared.close(Some(Duration::ZERO)).await;
            result
        })
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        let Contents { consumed, unsent } = std::mem::take(&mut self.contents);
        let offsets = match unsent.into_inner() {
            Some(failure) => Err(failure),
            None => consumed.iter().map(Consumed::offsets).collect(),
        };
        self.stage = Stage::Committing;
        self.tell(Step::Commit {
            offsets,
            consumed,
            deadline: after(now(), self.max_block()),
        });
        let verdict = self.ask(Question::VerdictOrDoubt).await;
        self.report(verdict)
    }

    /// Aborts the transaction if it is open, and rewinds its consumers at once.
    pub(super) fn abort(&mut self, reason: &str) {
        if self.stage != Stage::Open {
            return;
        }
        self.stage = Stage::Ended;
        for consumed in std::mem::take(&mut self.contents).consumed {
            consumed.settle(Err(Outcome::NotWritten));
        }
        self.tell(Step::Abort(Failure::new(Kind::Aborted, reason)));
    }

    pub(super) async fn ready(&self, late: &str) -> Result<(), Failure> {
        let limit = self.max_block();
        self.ask_within(limit, Question::Ready, late).await
    }

    /// A transaction borrows its producer, so one that is open here was leaked.
    fn abort_if_leaked(&mut self) {
        self.abort("it was leaked without a commit");
    }

    /// Hands a verdict to the application. A failure that does not name its outcome leaves it unknown.
    fn report(&mut self, verdict: Result<(), Failure>) -> Result<()> {
        match verdict {
            Err(failure) if failure.outcome() != Some(Outcome::NotWritten) => {
                Err(Error::new(failure.with_outcome(Outcome::Unknown)))
            }
            definite => {
                self.stage = Stage::Ended;
                definite.map_err(Error::new)
            }
        }
    }

    async fn ask_within(
        &self,
        limit: Duration,
        question: Question,
        late: &str,
    ) -> Result<(), Failure> {
        if let Ok(answer) = timeout(limit, self.ask(question)).await {
            return answer;
        }
        let mut message = format!("{late} within {limit:?}");
        if limit == self.max_block() {
            message.push_str(" (max.block.ms)");
        }
        let cause = self.ask(Question::Trouble).await.err();
        Err(Failure::new(Kind::Timeout, message).after(cause.as_ref()))
    }

    async fn ask(&self, question: Question) -> Result<(), Failure> {
        let (answer, answered) = oneshot::channel();
        self.tell(Step::Ask(question, answer));
        answered.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// If the driver is gone, the step is dropped, and whoever waits for an answer sees that.
    fn tell(&self, step: Step) {
        let commands = &self.producer.shared.commands;
        let _ = commands.send(Command::Transaction(step));
    }

    fn max_block(&self) -> Duration {
        self.producer.shared.max_block
    }
}

impl Drop for TransactionalProducer {
    fn drop(&mut self) {
        self.abort_if_leaked();
        // Its topics can send nothing without it, so they must not keep its connections open.
        self.producer.shared.intake.shut(super::closed());
    }
}

impl TransactionalTopic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }
}
