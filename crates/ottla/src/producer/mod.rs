//! The producer's handles, and the task behind them.

mod builder;
mod callbacks;
mod delivery;
mod driver;
mod header_list;
mod partitioner;
mod record;
mod topic;
mod transaction;
mod transaction_driver;
mod transactional;
mod turnstile;
mod typed;
mod waiting;
mod wrapping;

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla_accumulator::{FlushMark, Intake};
use ottla_cluster::WeakPool;
use ottla_memory::lock;
use ottla_protocol::{Failure, Kind, TopicName, counted};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub use self::builder::ProducerBuilder;
use self::callbacks::Callbacks;
pub use self::delivery::{Deliveries, Delivery, Written};
use self::driver::Command;
pub use self::partitioner::Partitioner;
pub use self::record::Record;
pub use self::topic::Topic;
pub use self::transaction::Transaction;
pub use self::transactional::{TransactionalProducer, TransactionalTopic};
pub use self::typed::{TypedRecord, TypedTopic};
use self::waiting::SharedTopics;
use crate::clock::WallClock;
use crate::{Error, Health, Problem, ProducerMetrics, Result, Timed, Undelivered};

/// Sends records to any topic of a cluster, through [`Topic`] handles.
///
/// Clones share one buffer and one order. If the last clone and the last handle are dropped without
/// [`Producer::close`], the queued records are still sent, for as long as the process lives.
#[derive(Debug, Clone)]
pub struct Producer {
    shared: Arc<Shared>,
}

/// Records of one partition that failed for one reason, and that no handle has reported.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FailedRecords {
    /// The reason, with the topic, the partition and the outcome.
    pub error: Error,
    /// How many records.
    pub count: u64,
}

#[derive(Debug)]
struct Shared {
    intake: Arc<Intake>,
    partitioner: Partitioner,
    /// The property that leaves in doubt how keys were placed so far.
    keys_refused_for: Option<&'static str>,
    clock: WallClock,
    max_block: Duration,
    sticky_seed: AtomicU32,
    topics: Mutex<SharedTopics>,
    callbacks: Callbacks,
    pool: WeakPool,
    commands: mpsc::UnboundedSender<Command>,
}

impl Producer {
    /// A handle for sending to a topic. Nothing is checked or asked of the cluster until a send,
    /// which also looks up the topics of the other handles.
    pub fn topic(&self, name: impl AsRef<str>) -> Topic {
        let name = TopicName::new(name.as_ref());
        let topic = lock(&self.shared.topics).get(name, &self.shared.intake);
        Topic::new(self.shared.clone(), topic)
    }

    /// Sends what is queued without lingering, and waits until each of those records has its outcome.
    ///
    /// # Errors
    ///
    /// It fails while any record has failed that no handle has reported, until
    /// [`Producer::take_failures`] is called. Past a deadline, the records that are still on their
    /// way are counted as unknown, and go on.
    pub fn flush(&self) -> Timed {
        let shared = self.shared.clone();
        Timed::new(async move |limit| {
            let mark = shared.intake.hurry();
            match shared.flushed(mark, limit).await {
                Ok(()) => shared.report(None),
                Err(late) => shared.report(Some((shared.intake.unresolved_records(mark), late))),
            }
        })
    }

    /// Refuses further sends, from every clone and handle, then flushes and disconnects.
    ///
    /// # Errors
    ///
    /// As for [`Producer::flush`], but past a deadline every record ends at once.
    pub fn close(&self) -> Timed {
        let shared = self.shared.clone();
        Timed::new(async move |limit| {
            shared.close(limit).await;
            shared.report(None)
        })
    }

    /// Lists the failures that no handle has reported, and lets `flush` and `close` succeed again.
    pub fn take_failures(&self) -> Vec<FailedRecords> {
        let failures = self.shared.intake.take_failures().into_iter();
        let public = failures.map(|failed| FailedRecords {
            error: Error::new(failed.failure),
            count: failed.count,
        });
        public.collect()
    }

    /// No record of more bytes can be sent: the lesser of `max.request.size` and `buffer.memory`.
    /// Whoever reads records from a stream can give up on one here, instead of buffering all of it.
    pub fn max_record_bytes(&self) -> usize {
        self.shared.intake.max_record_bytes()
    }

    /// What holds the producer up.
    pub fn health(&self) -> Health {
        let troubles = self.shared.intake.troubles().into_iter();
        Health::new(
            self.shared.pool.upgrade(),
            troubles.map(Problem::of_failure),
        )
    }

    /// What the producer has done.
    pub fn metrics(&self) -> ProducerMetrics {
        ProducerMetrics::of(&self.shared.intake)
    }
}

impl Shared {
    /// Successive handles start on successive partitions.
    fn next_sticky_seed(&self) -> u32 {
        self.sticky_seed.fetch_add(1, Ordering::Relaxed)
    }

    async fn flushed(&self, mark: FlushMark, limit: Option<Duration>) -> Result<(), Failure> {
        let flushed = async {
            poll_fn(|cx| self.intake.poll_flushed(mark, cx)).await;
            self.callbacks.drained().await;
        };
        let limit = limit.unwrap_or(Duration::MAX);
        timeout(limit, flushed).await.map_err(|_| {
            let message = format!("the deadline of {limit:?} passed");
            Failure::new(Kind::Timeout, message).after(self.intake.oldest_trouble().as_ref())
        })
    }

    async fn close(&self, limit: Option<Duration>) {
        self.intake.shut(closed());
        let limit = limit.unwrap_or(Duration::MAX);
        if timeout(limit, self.commands.closed()).await.is_err() {
            let message = format!("the producer was closed with a deadline of {limit:?}");
            let give_up = Command::GiveUp(Failure::new(Kind::Timeout, message));
            // It fails only if the driver has just ended by itself.
            let _ = self.commands.send(give_up);
            self.commands.closed().await;
        }
        self.callbacks.drained().await;
    }

    /// Fails if records failed unseen, or if `late` counts some that are still on their way.
    fn report(&self, late: Option<(u64, Failure)>) -> Result<()> {
        let failed = self.intake.undelivered();
        let mut counts = Undelivered::default();
        if let Some(failed) = &failed {
            (counts.not_written, counts.unknown) = (failed.not_written, failed.unknown);
        }
        match (late, failed) {
            (Some((pending, cause)), _) => {
                counts.unknown += pending;
                Err(Error::about_many(Kind::Timeout, counts, &cause))
            }
            (None, Some(failed)) => Err(Error::about_many(
                Kind::Undelivered,
                counts,
                &failed.example,
            )),
            (None, None) => Ok(()),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let was_open = self.intake.check_open().is_ok();
        self.intake.shut(closed());
        let unsent = self.intake.unresolved_records(self.intake.hurry());
        if was_open && unsent > 0 {
            let records = counted(unsent, "record was", "records were");
            tracing::warn!(
                "a producer was dropped without close() while {records} unsent; \
                 sending goes on in the background, and the rest is lost if the process ends first"
            );
        }
    }
}

fn closed() -> Failure {
    Failure::new(Kind::Closed, "the producer is closed")
}
