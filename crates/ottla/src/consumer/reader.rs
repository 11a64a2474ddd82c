//! Reading to the end of the log.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::polling::Waiting;
use crate::{Consumer, ConsumerHandle, Event, Records, Result, Timed};

/// A consumer that ends at each partition's end, as that was when the partition was assigned.
///
/// It ends on an empty topic, behind transaction markers and across the gaps of compaction. Under
/// `read_committed` it waits for a transaction that was open at the start, because acknowledged
/// records may lie behind it.
///
/// ```
/// use ottla::Start;
///
/// # async fn count(client: ottla::Client) -> ottla::Result<usize> {
/// let mut reader = client.consumer().assign_topic("prices", Start::Earliest).build_reader()?;
/// let mut count = 0;
/// while let Some(records) = reader.poll().await? {
///     count += records.len();
///     records.done();
/// }
/// # Ok(count) }
/// ```
#[derive(Debug)]
pub struct Reader(Consumer);

impl Reader {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self(consumer)
    }

    /// As [`Consumer::poll`], with `None` at the end.
    pub async fn poll(&mut self) -> Result<Option<Records>> {
        let shared = &self.0.handle.shared;
        let mut waiting = Waiting::new(shared);
        poll_fn(|cx| waiting.watch(shared.poll_records(cx))).await
    }

    /// As [`Consumer::next_event`], with `None` at the end.
    pub async fn next_event(&mut self) -> Result<Option<Event>> {
        self.0.next_event_or_end().await
    }

    /// As [`Consumer::close`].
    pub fn close(self) -> Timed {
        self.0.close()
    }
}

impl Stream for Reader {
    type Item = Result<Records>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.0).poll_next(cx)
    }
}

impl Deref for Reader {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.0
    }
}
