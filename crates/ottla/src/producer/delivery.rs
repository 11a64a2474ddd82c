//! The outcomes of sends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ottla_accumulator::Receipt;
use ottla_protocol::{Failure, Outcome};

use crate::{Error, Result, Undelivered};

/// Where a record is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Written {
    /// The partition.
    pub partition: i32,
    /// The offset. There is none with `acks=0`, or if the broker knew the batch only as a duplicate.
    pub offset: Option<i64>,
    /// The record's time in milliseconds since the Unix epoch: its own, or the broker's on a topic
    /// with `LogAppendTime`.
    pub timestamp: i64,
}

/// The outcome of one queued record. Await it, or drop it: that does not unsend the record, and its
/// failure is then reported by the next `flush` or `close`.
#[derive(Debug)]
pub struct Delivery(pub(super) Receipt);

/// The outcomes of records that were queued together, in their order.
///
/// It ends when all of them have. If any failed, the error counts them and names the first.
#[derive(Debug)]
pub struct Deliveries {
    waiting: std::vec::IntoIter<Receipt>,
    written: Vec<Written>,
    /// Failures are taken from their receipts only at the end, so that dropping this hides none.
    failed: Vec<Receipt>,
}

impl Written {
    pub(super) fn new(result: Result<ottla_accumulator::Written, Failure>) -> Result<Self> {
        let written = result.map_err(Error::new)?;
        Ok(Self {
            partition: written.partition,
            offset: written.offset,
            timestamp: written.timestamp,
        })
    }
}

impl Future for Delivery {
    type Output = Result<Written>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx).map(Written::new)
    }
}

impl Deliveries {
    pub(super) fn new(receipts: Vec<Receipt>) -> Self {
        Self {
            waiting: receipts.into_iter(),
            written: Vec::new(),
            failed: Vec::new(),
        }
    }

    /// Gives each record that is still awaited a handle of its own, in order.
    pub fn into_each(self) -> impl ExactSizeIterator<Item = Delivery> {
        self.waiting.map(Delivery)
    }

    fn report_failures(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let (mut counts, mut first) = (Undelivered::default(), None);
        for mut receipt in self.failed.drain(..) {
            if let Poll::Ready(Err(failure)) = receipt.poll(cx) {
                match failure.outcome() {
                    Some(Outcome::Unknown) => counts.unknown += 1,
                    _ => counts.not_written += 1,
                }
                first.get_or_insert(failure);
            }
        }
        first.map_or(Ok(()), |first| {
            Err(Error::about_many(first.kind(), counts, &first))
        })
    }
}

impl Future for Deliveries {
    type Output = Result<Vec<Written>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        this.written.reserve(this.waiting.len());
        while let Some(receipt) = this.waiting.as_mut_slice().first_mut() {
            let written = ready!(receipt.poll_written(cx));
            let receipt = this.waiting.next();
            match written {
                Some(written) => this.written.extend(Written::new(Ok(written))),
                None => this.failed.extend(receipt),
            }
        }
        Poll::Ready(
            this.report_failures(cx)
                .map(|()| std::mem::take(&mut this.written)),
        )
    }
}
