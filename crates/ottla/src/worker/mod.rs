//! Handling many records at once, in order where that matters.

mod attempts;
mod dead_letter;
mod feeder;
mod schedule;
mod shift;
mod track;
mod verdict;

use std::fmt;
use std::future::{Pending, pending};
use std::time::Duration;

use ottla_protocol::Backoff;

use self::attempts::Attempts;
use self::schedule::Limits;
pub use self::verdict::{Reject, Stop};
use crate::{BoxError, Consumer, Error, OwnedRecord, Result, Topic};

const CONCURRENCY: usize = 64;
const ATTEMPTS: u32 = 3;
const BACKOFF: Backoff = Backoff {
    initial: Duration::from_millis(100),
    max: Duration::from_secs(10),
};
const MAX_BYTES: usize = 32 << 20;
const MAX_AHEAD: u64 = 100_000;
const MAX_DRAIN: Duration = Duration::from_secs(10);

/// Runs a handler on many records at once, and commits what it has finished.
///
/// ```
/// use ottla::{Order, OwnedRecord};
///
/// # async fn handle(_: Option<&[u8]>, _: Option<&[u8]>) -> std::io::Result<()> { Ok(()) }
/// # async fn run(consumer: ottla::Consumer, producer: ottla::Producer) -> ottla::Result<()> {
/// # let shutdown = async {};
/// consumer.worker().concurrency(256).order(Order::Key).attempts(3).dead_letter(producer.topic("billing.dead"))
///     .until(shutdown)
///     .run(|record: OwnedRecord| async move { handle(record.key(), record.value()).await })
///     .await?;
/// # Ok(()) }
/// ```
///
/// When a partition is revoked, or the worker stops, it finishes every record below the highest
/// that it has started, and drops the rest. The next owner then repeats nothing.
#[must_use = "it does nothing until run() is awaited"]
pub struct Worker<Until = Pending<()>> {
    consumer: Consumer,
    order: Order,
    limits: Limits,
    attempts: Attempts,
    until: Until,
}

/// Which of a partition's records must wait for each other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// Those with the same key. A record without a key waits for none.
    #[default]
    Key,
    /// All of them.
    Partition,
    /// None.
    Unordered,
}

impl Consumer {
    /// Turns the consumer into a worker. Take a [`Consumer::handle`] first to watch its health.
    pub fn worker(self) -> Worker {
        Worker {
            order: Order::default(),
            limits: Limits {
                concurrency: CONCURRENCY,
                max_bytes: MAX_BYTES,
                max_ahead: MAX_AHEAD,
                max_drain: MAX_DRAIN,
            },
            attempts: Attempts::new(ATTEMPTS, BACKOFF, &self),
            consumer: self,
            until: pending(),
        }
    }
}

impl<Until: Future<Output = ()> + Send> Worker<Until> {
    /// How many records are handled at once, over all partitions. 64 by default.
    pub fn concurrency(mut self, records: usize) -> Self {
        self.limits.concurrency = records;
        self
    }

    /// Which records wait for each other. By default, those with the same key.
    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// How many times the handler is called for a record before that has failed. 3 by default.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts.most = attempts;
        self
    }

    /// The wait before a record's second attempt, which doubles up to `longest`. By default 100 ms
    /// and 10 s. A record that waits keeps its place in the concurrency.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.attempts.backoff.initial, self.attempts.backoff.max) = (first, longest);
        self
    }

    /// Where a record goes that was rejected, or has failed every attempt. It counts as done once it
    /// is written there. Without this, such a record stops the worker.
    pub fn dead_letter(mut self, topic: Topic) -> Self {
        self.attempts.dead_letters = Some(topic);
        self
    }

    /// The memory for records that wait or are being handled, which one poll of each partition
    /// may exceed. 32 MiB by default.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_bytes = bytes;
        self
    }

    /// How many records a partition may run ahead of its oldest unfinished one, which holds back its
    /// commits. A crash repeats them. 100,000 by default.
    pub fn max_ahead(mut self, records: u64) -> Self {
        self.limits.max_ahead = records;
        self
    }

    /// How long a revocation or a shutdown should take at most. A partition starts no later records
    /// while one key's queue would take longer, by that key's recent pace, and a failing record is
    /// left to the next owner once its back-offs have taken longer, and at least 10 s. 10 s by default.
    pub fn max_drain(mut self, limit: Duration) -> Self {
        self.limits.max_drain = limit;
        self
    }

    /// Stops the worker when `shutdown` ends.
    pub fn until<Shutdown: Future<Output = ()> + Send>(
        self,
        shutdown: Shutdown,
    ) -> Worker<Shutdown> {
        Worker {
            consumer: self.consumer,
            order: self.order,
            limits: self.limits,
            attempts: self.attempts,
            until: shutdown,
        }
    }

    /// Calls `handler` for each record, on tasks of the caller's runtime. In the end it commits, even
    /// with `enable.auto.commit=false`, and closes the consumer.
    ///
    /// An error or a panic of the handler is tried again, unless it is a [`Reject`] or a [`Stop`].
    /// Dropping the future cancels the handlers, and commits what was finished.
    ///
    /// # Errors
    ///
    /// No record is ever skipped. The worker stops with [`ErrorKind::Handler`](crate::ErrorKind) at
    /// one that it can neither handle nor write to the dead-letter topic, and with the consumer's
    /// error at a partition that cannot be read.
    pub async fn run<Handler, Handling, E>(self, handler: Handler) -> Result<()>
    where
        Handler: Fn(OwnedRecord) -> Handling + Send + Sync + 'static,
        Handling: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        self.check()?;
        let handler = move |record| {
            let handling = handler(record);
            async move { handling.await.map_err(Into::into) }
        };
        shift::run(self, handler).await
    }

    fn check(&self) -> Result<()> {
        let counts = [
            ("concurrency", self.limits.concurrency as u64),
            ("attempts", self.attempts.most.into()),
            ("max_bytes", self.limits.max_bytes as u64),
            ("max_ahead", self.limits.max_ahead),
        ];
        match counts.into_iter().find(|(_, count)| *count == 0) {
            Some((name, _)) => Err(Error::config(format!(
                "a worker's {name} must be at least 1"
            ))),
            None => Ok(()),
        }
    }
}

impl<Until> fmt::Debug for Worker<Until> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("order", &self.order)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
