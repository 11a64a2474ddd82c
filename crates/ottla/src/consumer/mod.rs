//! The consumer's handles, and the task behind them.

mod assignor;
mod builder;
mod checks;
mod consumed;
mod driver;
mod events;
mod gather;
mod handle;
mod membership;
mod polling;
mod positions;
mod reader;
mod record;
mod records;
mod shared;
mod streams;
mod view;

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use ottla_fetch::Selection;
use ottla_protocol::{Failure, Kind};
use tokio::time::timeout;

pub use self::assignor::{Assignor, CustomAssignor, Member};
pub use self::builder::ConsumerBuilder;
pub(crate) use self::consumed::Consumed;
pub use self::events::{Assigned, Event, Lost, Reset, ResetReason, Revoking};
pub use self::handle::ConsumerHandle;
use self::polling::{Found, Waiting};
pub(crate) use self::positions::not_negative;
pub use self::positions::{Offset, PartitionStatus, Start, Watermarks};
pub use self::reader::Reader;
pub use self::record::{Header, Headers, OwnedRecord, RecordRef};
pub use self::records::{Receipt, RecordIter, Records};
use self::shared::{Lifecycle, Shared};
pub use self::streams::{PartitionStream, PartitionStreams};
pub(crate) use self::view::View;
use crate::{Error, Result, Timed};

/// Java's default for the same.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Reads records, alone or as a member of a group.
///
/// A record counts as processed only once it is marked done, and only such records are committed.
/// Commits, seeks and the rest are on the [`ConsumerHandle`] that this dereferences to. It is also a
/// `Stream` of polls. Dropping it commits and leaves the group in the background, as `close` does.
#[derive(Debug)]
pub struct Consumer {
    handle: ConsumerHandle,
    /// What a `gather` had collected when its future was dropped.
    gathered: Selection,
}

/// The future of [`Consumer::poll`]. Dropping it loses nothing.
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct NextRecords<'a> {
    shared: &'a Arc<Shared>,
    waiting: Waiting<'a>,
}

impl Consumer {
    fn new(handle: ConsumerHandle) -> Self {
        let gathered = Selection::default();
        Self { handle, gathered }
    }

    /// Waits for the next records, at least one. Rebalances are accepted along the way.
    ///
    /// # Errors
    ///
    /// An error concerns a partition, a topic or the membership, and the consumer goes on: poll again
    /// for the other partitions' records. One that keeps a partition from going on is repeated
    /// every few seconds. A missing topic is reported once, and read when it appears.
    pub fn poll(&mut self) -> NextRecords<'_> {
        self.recall_gathered();
        NextRecords {
            shared: &self.handle.shared,
            waiting: Waiting::new(&self.handle.shared),
        }
    }

    /// Waits for the next records or rebalance. Dropping the future loses nothing.
    ///
    /// A sink that writes in batches, and keeps its offsets with its data:
    ///
    /// ```
    /// use ottla::{Event, Start};
    ///
    /// # struct Sink;
    /// # impl Sink {
    /// #     fn add(&mut self, _: &ottla::Records) {}
    /// #     fn is_due(&self) -> bool { true }
    /// #     async fn flush(&mut self) -> ottla::Result<()> { Ok(()) }
    /// #     async fn claim(&mut self, _: &ottla::Partition, _: i32) -> ottla::Result<i64> { Ok(0) }
    /// #     fn discard(&mut self, _: &[ottla::Partition]) {}
    /// # }
    /// # async fn run(mut consumer: ottla::Consumer, mut sink: Sink) -> ottla::Result<()> {
    /// let mut held = Vec::new();
    /// loop {
    ///     match consumer.next_event().await? {
    ///         Event::Records(records) => {
    ///             sink.add(&records);
    ///             held.push(records);
    ///             if sink.is_due() {
    ///                 sink.flush().await?;
    ///                 held.drain(..).for_each(|records| records.done());
    ///             }
    ///         }
    ///         Event::Assigned(mut assigned) => {          // nothing is fetched while this lives
    ///             for partition in assigned.partitions() {
    ///                 let offset = sink.claim(&partition, assigned.epoch()).await?;
    ///                 assigned.start_at(&partition, Start::Offset(offset));
    ///             }
    ///             assigned.accept();
    ///         }
    ///         Event::Revoking(revoking) => {
    ///             sink.flush().await?;
    ///             held.drain(..).for_each(|records| records.done());
    ///             drop(revoking);                         // commits, then lets go
    ///         }
    ///         Event::Lost(partitions) => sink.discard(&partitions),
    ///         _ => {}                                     // Reset, and later additions
    ///     }
    /// }
    /// # }
    /// ```
    pub async fn next_event(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.next_event_or_end().await? {
                return Ok(event);
            }
        }
    }

    /// A handle for other tasks.
    pub fn handle(&self) -> ConsumerHandle {
        self.handle.clone()
    }

    /// Commits what is done, unless `enable.auto.commit` is off, and leaves the group.
    ///
    /// It does not wait for records that are still held. Without a deadline of its own it gives up
    /// after 30 seconds.
    ///
    /// # Errors
    ///
    /// If the commit failed, so that its records will be delivered again.
    pub fn close(self) -> Timed {
        let shared = self.handle.shared.clone();
        Timed::new(async move |limit| {
            drop(self);
            let limit = limit.unwrap_or(CLOSE_TIMEOUT);
            if timeout(limit, ended(&shared)).await.is_err() {
                let mut state = shared.lock();
                if let Lifecycle::Closing = state.lifecycle {
                    state.lifecycle = Lifecycle::Abandoned;
                    state.wake_driver();
                }
            }
            ended(&shared).await.map_err(Error::new)
        })
    }

    async fn next_event_or_end(&mut self) -> Result<Option<Event>> {
        self.recall_gathered();
        let shared = &self.handle.shared;
        let mut waiting = Waiting::new(shared);
        match poll_fn(|cx| waiting.watch(shared.poll_event(cx))).await? {
            Found::Event(event) => Ok(Some(event)),
            Found::End => Ok(None),
        }
    }
}

async fn ended(shared: &Shared) -> Result<(), Failure> {
    poll_fn(|cx| {
        let mut state = shared.lock();
        state.wake_on_news(cx.waker());
        match &state.lifecycle {
            Lifecycle::Ended(result) => Poll::Ready(result.clone()),
            _ => Poll::Pending,
        }
    })
    .await
}

impl NextRecords<'_> {
    /// Gives `None` if no record has come after `limit`.
    pub async fn within(self, limit: Duration) -> Result<Option<Records>> {
        timeout(limit, self).await.ok().transpose()
    }
}

impl Future for NextRecords<'_> {
    type Output = Result<Records>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Records>> {
        let this = self.get_mut();
        match ready!(this.waiting.watch(this.shared.poll_records(cx)))? {
            Some(records) => Poll::Ready(Ok(records)),
            // Only a reader has an end, and it does not poll through this.
            None => Poll::Pending,
        }
    }
}

impl Stream for Consumer {
    type Item = Result<Records>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.recall_gathered();
        self.handle.shared.poll_records(cx).map(Result::transpose)
    }
}

impl Deref for Consumer {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.handle
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.recall_gathered();
        let mut state = self.handle.shared.lock();
        if let Lifecycle::Running = state.lifecycle {
            state.lifecycle = Lifecycle::Closing;
            state
                .fetcher
                .stop(Failure::new(Kind::Closed, "the consumer is closed"));
            state.wake_driver();
        }
    }
}
