//! One stream for each partition.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use ottla_fetch::{Selection, Slot};
use tokio::task::coop;

use super::polling::{Request, Waiting};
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
}

/// One partition's records, until it is revoked or lost.
#[derive(Debug)]
pub struct PartitionStream {
    shared: Arc<Shared>,
    slot: Slot,
    partition: Partition,
}

impl Consumer {
    /// Gives each partition a stream of its own.
    pub fn into_partition_streams(mut self) -> PartitionStreams {
        let mut state = self.handle.shared.lock();
        if let Some(mut gathered) = self.gathered.take() {
            let claims: Vec<_> = std::mem::take(&mut gathered.selection)
                .runs()
                .iter()
                .map(|run| run.claim.clone())
                .collect();
            state
                .fetcher
                .settle(&claims, Err(ottla_protocol::Outcome::NotWritten));
        }
        state.fetcher.split();
        drop(state);
        PartitionStreams {
            consumer: self,
            last: None,
        }
    }
}

impl PartitionStreams {
    /// Waits for the next partition that this consumer is given. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<PartitionStream> {
        let shared = &self.consumer.handle.shared;
        let mut waiting = Waiting::new(shared);
        poll_fn(|cx| waiting.watch(poll_stream(shared, &mut self.last, cx))).await
    }

    /// As [`Consumer::close`]. Every stream ends.
    pub fn close(self) -> Timed {
        self.consumer.close()
    }
}

fn poll_stream(
    shared: &Arc<Shared>,
    last: &mut Option<Slot>,
    cx: &mut Context<'_>,
) -> Poll<Result<PartitionStream>> {
    loop {
        let mut state = shared.lock();
        let new = state
            .fetcher
            .slots_after(*last)
            .next()
            .map(|(slot, place)| (slot, place.clone()));
        if let Some((slot, place)) = new {
            *last = Some(slot);
            state.note_progress();
            return Poll::Ready(Ok(PartitionStream {
                shared: shared.clone(),
                slot,
                partition: Partition(place),
            }));
        }
        let Some(event) = state.fetcher.next_event() else {
            shared.wait(&mut state, cx);
            return Poll::Pending;
        };
        state.note_progress();
        drop(state);
        Event::new(shared, event)?.accept();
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
}

impl Stream for PartitionStream {
    type Item = Records;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Records>> {
        let budget = ready!(coop::poll_proceed(cx));
        let request = Request {
            only: Some(self.slot),
            ..Request::default()
        };
        let mut selection = Selection::default();
        let (mut state, _) = self
            .shared
            .read(self.shared.lock(), &mut selection, request);
        if !selection.entries().is_empty() {
            budget.made_progress();
            return Poll::Ready(Some(Records::new(&self.shared, selection)));
        }
        if state.fetcher.has_ended(self.slot) {
            return Poll::Ready(None);
        }
        self.shared.wait_for_records(&mut state, cx);
        Poll::Pending
    }
}

impl Deref for PartitionStreams {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.consumer
    }
}
