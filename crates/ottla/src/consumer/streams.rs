//! One stream for each partition.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use ottla_fetch::{Allowance, Fetcher, Halt, Selection, Slot, Want};
use ottla_memory::Budget;
use tokio::task::coop;

use super::polling::Waiting;
use super::shared::Shared;
use crate::{Consumer, ConsumerHandle, Event, Partition, Records, Result, Timed};

/// A consumer whose partitions are read apart, so that a slow one holds up no other.
///
/// Keep calling [`PartitionStreams::next`]: it carries out the rebalances, reports the errors of all
/// partitions, and is the poll that `max.poll.interval.ms` is about.
///
/// ```
/// # async fn run(consumer: ottla::Consumer) -> ottla::Result<()> {
/// let mut streams = consumer.into_partition_streams();
/// loop {
///     let mut partition = streams.next().await?;
///     tokio::spawn(async move {
///         while let Some(records) = partition.poll().await {
///             println!("{} records from {}", records.len(), partition.partition());
///             records.done();
///         }
///     });
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct PartitionStreams {
    consumer: Consumer,
    /// Every partition up to this one has been given its stream.
    last: Option<Slot>,
    /// What the streams' allowances share.
    leases: Budget,
}

/// One partition's records, until it is revoked or lost.
///
/// The streams share the consumer's memory. With many partitions a poll is therefore smaller than
/// `max.poll.bytes`, and a stream whose unfinished records take more than is left for the others
/// waits until some are done.
#[derive(Debug)]
pub struct PartitionStream {
    shared: Arc<Shared>,
    slot: Slot,
    partition: Partition,
    allowance: Allowance,
}

/// Tells the task that polls a stream of its end, even while it does not poll.
pub(crate) struct Ownership {
    shared: Arc<Shared>,
    slot: Slot,
}

impl Consumer {
    /// Gives each partition a stream of its own.
    pub fn into_partition_streams(mut self) -> PartitionStreams {
        self.recall_gathered();
        let leases = self.handle.shared.lock().fetcher.split();
        PartitionStreams {
            consumer: self,
            last: None,
            leases,
        }
    }
}

impl PartitionStreams {
    /// Waits for the next partition that this consumer is given. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<PartitionStream> {
        let shared = &self.consumer.handle.shared;
        let mut waiting = Waiting::new(shared);
        let assigned = poll_fn(|cx| waiting.watch(poll_assigned(shared, self.last, cx)));
        let (slot, partition) = assigned.await?;
        self.last = Some(slot);
        Ok(PartitionStream {
            shared: shared.clone(),
            slot,
            partition,
            allowance: Allowance::new(&self.leases),
        })
    }

    /// As [`Consumer::close`]. Every stream ends.
    pub fn close(self) -> Timed {
        self.consumer.close()
    }
}

/// The first partition after `last`, with every event before it accepted.
fn poll_assigned(
    shared: &Arc<Shared>,
    last: Option<Slot>,
    cx: &mut Context<'_>,
) -> Poll<Result<(Slot, Partition)>> {
    loop {
        let budget = ready!(coop::poll_proceed(cx));
        let mut state = shared.lock();
        let assigned = state.fetcher.slot_after(last);
        if assigned.is_none() && !state.fetcher.has_event() {
            state.wait_in_poll(cx);
            return Poll::Pending;
        }
        budget.made_progress();
        state.note_progress();
        if let Some((slot, place)) = assigned {
            return Poll::Ready(Ok((slot, Partition(place))));
        }
        if let Some(event) = state.fetcher.next_event() {
            drop(state);
            Event::new(shared, event)?.accept();
        }
    }
}

impl PartitionStream {
    /// The partition.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Waits for the partition's next records. `None` once it is revoked or lost; the revocation
    /// then waits for the records that are still held. Dropping the future loses nothing.
    pub async fn poll(&mut self) -> Option<Records> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    pub(crate) fn ownership(&self) -> Ownership {
        Ownership {
            shared: self.shared.clone(),
            slot: self.slot,
        }
    }
}

impl Ownership {
    /// Waits until the partition delivers no more records.
    pub(crate) async fn ending(&self) {
        self.until(Fetcher::has_ended).await;
    }

    /// Waits until it has been let go, or lost.
    pub(crate) async fn ended(&self) {
        self.until(|fetcher, slot| !fetcher.holds(slot)).await;
    }

    async fn until(&self, is_over: impl Fn(&Fetcher, Slot) -> bool) {
        poll_fn(|cx| {
            let mut state = self.shared.lock();
            if is_over(&state.fetcher, self.slot) {
                return Poll::Ready(());
            }
            state.wake_stream_on_news(self.slot, cx.waker());
            Poll::Pending
        })
        .await;
    }
}

impl Stream for PartitionStream {
    type Item = Records;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Records>> {
        let budget = ready!(coop::poll_proceed(cx));
        let mut selection = Selection::default();
        let (mut state, halt) = match self.allowance.check(cx.waker()) {
            true => self.shared.read(Want::Stream(self.slot), &mut selection),
            false => (self.shared.lock(), Halt::Drained),
        };
        if !selection.entries().is_empty() {
            state.note_records(&selection);
            drop(state);
            budget.made_progress();
            self.allowance.charge(&mut selection);
            return Poll::Ready(Some(Records::new(&self.shared, selection)));
        }
        if state.fetcher.has_ended(self.slot) {
            return Poll::Ready(None);
        }
        // After an error, the partition's records are gone and must be asked for.
        if halt == Halt::Complete {
            cx.waker().wake_by_ref();
        }
        self.shared.wait_for_room(halt, cx);
        state.wake_stream_on_news(self.slot, cx.waker());
        Poll::Pending
    }
}

impl Deref for PartitionStreams {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.consumer
    }
}
