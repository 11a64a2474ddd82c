//! One record's way through the handler: its attempts, and what follows the last.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use ottla_connection::now;
use ottla_memory::lock;
use ottla_protocol::{Backoff, Failure, Kind, Nag};
use tokio::time::sleep;

use super::dead_letter::DeadLetter;
use super::verdict::Verdict;
use crate::{BoxError, Consumer, Error, OwnedRecord, Result, Topic, panics};

/// A back-off is slept in steps, so that a long one ends when its record is no longer wanted.
const BACKOFF_STEP: Duration = Duration::from_secs(1);

/// The application's handler, with its error boxed.
pub(super) trait Handler: Send + Sync + 'static {
    fn handle(&self, record: OwnedRecord) -> impl Future<Output = Result<(), BoxError>> + Send;
}

pub(super) struct Attempts {
    pub(super) most: u32,
    pub(super) backoff: Backoff,
    pub(super) dead_letters: Option<Topic>,
    group: Option<String>,
    rng: Mutex<Rng>,
    retried: Nag,
    given_up: Nag,
}

pub(super) enum Handled {
    Done,
    /// It has failed, and is left to its partition's next owner.
    Unwanted,
}

impl Attempts {
    pub(super) fn new(most: u32, backoff: Backoff, consumer: &Consumer) -> Self {
        Self {
            most,
            backoff,
            dead_letters: None,
            group: consumer.group_id(),
            rng: Mutex::new(consumer.rng()),
            retried: Nag::default(),
            given_up: Nag::default(),
        }
    }

    /// An error stops the worker. `is_wanted` is told how long the record's back-offs have taken.
    pub(super) async fn handle(
        &self,
        handler: &impl Handler,
        record: OwnedRecord,
        is_wanted: impl Fn(Duration) -> bool,
    ) -> Result<Handled> {
        let (mut attempts, mut waited) = (0, Duration::ZERO);
        while attempts == 0 || is_wanted(waited) {
            attempts += 1;
            let Err(error) = without_panic(async { handler.handle(record.clone()).await }).await
            else {
                return Ok(Handled::Done);
            };
            let until = match Verdict::of(&error) {
                Verdict::Stop => return Err(stopped_at(&record, "the handler stopped", error)),
                _ if !is_wanted(Duration::ZERO) => break,
                Verdict::Retry if attempts < self.most => {
                    waited + self.back_off(&record, attempts, error)
                }
                // Boxed, or every runner would carry the room for it.
                _ => return Box::pin(self.give_up(&record, attempts, error)).await,
            };
            while waited < until && is_wanted(waited) {
                let step = (until - waited).min(BACKOFF_STEP);
                sleep(step).await;
                waited += step;
            }
        }
        Ok(Handled::Unwanted)
    }

    fn back_off(&self, record: &OwnedRecord, attempts: u32, error: BoxError) -> Duration {
        if let Some(others) = self.retried.permit(now()) {
            let place = record.view();
            tracing::warn!("the handler failed on {place}, and will try again: {error}{others}");
        }
        self.backoff.delay(attempts, &mut lock(&self.rng))
    }

    async fn give_up(
        &self,
        record: &OwnedRecord,
        attempts: u32,
        error: BoxError,
    ) -> Result<Handled> {
        let Some(topic) = &self.dead_letters else {
            let what = "with no dead-letter topic, the worker stopped";
            return Err(stopped_at(record, what, error));
        };
        // A pattern may match the dead-letter topic. The record would circle for ever, and grow.
        if record.topic() == topic.name() && DeadLetter::is_one(record) {
            let what = "the worker reads its own dead-letter topic, and so stopped";
            return Err(stopped_at(record, what, error));
        }
        let letter = DeadLetter::new(record, self.group.as_deref(), attempts, &error);
        if let Err(unwritten) = topic.write(letter.record()).await {
            let what = format!("the dead-letter topic failed ({unwritten}), so the worker stopped");
            return Err(stopped_at(record, &what, error));
        }
        if let Some(others) = self.given_up.permit(now()) {
            let (place, topic) = (record.view(), topic.name());
            tracing::warn!("{place} went to the dead-letter topic {topic}: {error}{others}");
        }
        Ok(Handled::Done)
    }
}

impl<F, Handling> Handler for F
where
    F: Fn(OwnedRecord) -> Handling + Send + Sync + 'static,
    Handling: Future<Output = Result<(), BoxError>> + Send,
{
    fn handle(&self, record: OwnedRecord) -> impl Future<Output = Result<(), BoxError>> + Send {
        self(record)
    }
}

fn stopped_at(record: &OwnedRecord, what: &str, error: BoxError) -> Error {
    let at = record.view();
    let failure = Failure::new(Kind::Handler, format!("{what} at {at}"));
    at.blame(failure.caused_by(error))
}

async fn without_panic(work: impl Future<Output = Result<(), BoxError>>) -> Result<(), BoxError> {
    let mut work = pin!(work);
    poll_fn(|cx| {
        let polled = panics::caught("the handler", || work.as_mut().poll(cx));
        polled.unwrap_or_else(|panic| Poll::Ready(Err(panic)))
    })
    .await
}
