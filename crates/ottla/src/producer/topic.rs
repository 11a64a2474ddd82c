//! Sending to one topic.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ottla_accumulator::{Blocked, Destination, Receipt, Sticky};
use ottla_connection::now;
use ottla_protocol::{Failure, Kind};
use tokio::task::coop;

use super::Shared;
use super::delivery::Delivery;
use super::partitioner::undecided;
use super::waiting::SharedTopic;
use super::wrapping::{Wrapper, Wrapping};
use crate::{Deliveries, Record, Result, Written};

/// One send in this many uses a unit of its task's cooperative budget. A loop of sends then yields
/// every few hundred microseconds, where tokio's usual rate would cost more than the sends.
const SENDS_PER_BUDGET_UNIT: u32 = 32;

/// A handle for sending to one topic, which spares each record the look-up of its name.
///
/// Give each task a clone: every clone fills its own batch with the records that have no key, so
/// that the tasks do not meet on one lock. The producer stays open while any handle lives.
#[derive(Debug)]
pub struct Topic {
    pub(super) producer: Arc<Shared>,
    topic: Arc<SharedTopic>,
    sticky: Sticky,
    pub(super) wrapping: Wrapping,
}

impl Topic {
    pub(super) fn new(producer: Arc<Shared>, topic: Arc<SharedTopic>) -> Self {
        let sticky = Sticky::new(producer.next_sticky_seed());
        Self {
            producer,
            topic,
            sticky,
            wrapping: Wrapping::default(),
        }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        self.topic.lanes.name().as_str()
    }

    /// Queues a record, and gives a handle to its outcome.
    ///
    /// A partition's records are written in the order in which their sends were first polled. It
    /// waits, up to `max.block.ms`, only for the topic's metadata or for room. If the future is
    /// dropped before it ends, nothing is sent.
    ///
    /// # Errors
    ///
    /// An error here means that the record was not queued, and so is not written.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy the record")]
    pub fn send(&self, mut record: Record<'_>) -> impl Future<Output = Result<Delivery>> + Send {
        async move {
            if let Some(delivery) = self.send_at_once(&mut record) {
                return Ok(delivery);
            }
            // Boxed, so that the future of an ordinary send stays small.
            let delivery = Box::pin(self.send_in_turn(&mut record)).await?;
            // Built anew, or both ways would share one copy of the result, on which the ordinary one stalls.
            Ok(delivery)
        }
    }

    /// Queues a record if that needs no wait.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::BufferFull`](crate::ErrorKind::BufferFull) if there is no room, if other sends
    /// are waiting, or until the topic's partitions are known; [`Topic::partition_count`] waits for those.
    pub fn try_send(&self, record: Record<'_>) -> Result<Delivery> {
        let wrapper = self.wrapper_for(&record);
        let mut record = match &wrapper {
            Some(wrapper) => wrapper.wrap(&record),
            None => record,
        };
        let appended = match self.topic.turnstile.is_clear() {
            true => self.append(&mut record, now),
            false => self.known_partitions().and(Err(Blocked::Room(0))),
        };
        let refuse = |blocked| self.topic.refuse_to_wait(&self.producer.intake, blocked);
        appended.map(Delivery).map_err(refuse)
    }

    /// Sends a record, and waits until the broker has it.
    ///
    /// Unless `linger.ms` is set, the record leaves at once if its broker is idle. Dropping the
    /// future does not unsend a record that was already queued.
    pub async fn write(&self, record: Record<'_>) -> Result<Written> {
        let delivery = self.send(record).await?;
        self.topic
            .lanes
            .mark_awaited(&self.producer.intake, &delivery.0);
        delivery.await
    }

    /// Queues a record, and calls `callback` with its outcome.
    ///
    /// A producer's callbacks run one at a time, in each partition's order, on a task of the
    /// caller's runtime. `flush` and `close` wait for them.
    pub async fn send_with(
        &self,
        record: Record<'_>,
        callback: impl FnOnce(Result<Written>) + Send + 'static,
    ) -> Result<()> {
        let delivery = self.send(record).await?;
        self.producer
            .callbacks
            .register(delivery.0, self.producer.intake.budget(), callback);
        Ok(())
    }

    /// Queues all of the records, in order, or none of them.
    ///
    /// That holds for queueing only. Once queued they can fail apart, unless they are part of a
    /// transaction.
    pub async fn send_all(&self, records: &[Record<'_>]) -> Result<Deliveries> {
        let wrappers = records.iter().map_while(|record| self.wrapper_for(record));
        let wrappers: Vec<_> = wrappers.collect();
        let wrapped = wrappers.iter().zip(records);
        let wrapped: Vec<_> = wrapped.map(|(it, record)| it.wrap(record)).collect();
        let records = if wrapped.is_empty() {
            records
        } else {
            &wrapped
        };

        let mut chosen = Vec::with_capacity(records.len());
        let receipts = self.topic.in_turn(&self.producer, |since| {
            let count = self.known_partitions()?;
            let sticky = self.sticky.partition(&self.topic.lanes, count);
            let time = self.producer.clock.millis();
            let mut placed = Vec::with_capacity(records.len());
            for record in &records[chosen.len()..] {
                chosen.push(self.partition_of(record, count)?);
            }
            for (record, chosen) in records.iter().zip(&chosen) {
                let encoded = record.at(timestamp_of(record, || time)?);
                placed.push((chosen.unwrap_or(sticky), encoded));
            }
            self.topic
                .lanes
                .append_all(&self.producer.intake, &placed, since)
        });
        receipts.await.map(Deliveries::new)
    }

    /// How many partitions the topic has. It waits for that as a first send would.
    pub async fn partition_count(&self) -> Result<u32> {
        let attempt = |_| self.known_partitions();
        self.topic.in_turn(&self.producer, attempt).await
    }

    /// The way of nearly every record. Whatever it leaves, errors too, is found again in turn.
    #[inline(always)]
    pub(crate) fn send_at_once(&self, record: &mut Record<'_>) -> Option<Delivery> {
        match self.wrapping.is_plain() {
            true => self.append_at_once(record),
            false => None,
        }
    }

    #[inline(always)]
    fn append_at_once(&self, record: &mut Record<'_>) -> Option<Delivery> {
        if !self.topic.turnstile.is_clear() || !coop::has_budget_remaining() {
            return None;
        }
        let receipt = self.append(record, now).ok()?;
        if receipt.index().is_multiple_of(SENDS_PER_BUDGET_UNIT) {
            spend_budget_unit();
        }
        Some(Delivery(receipt))
    }

    async fn send_in_turn(&self, record: &mut Record<'_>) -> Result<Delivery> {
        let wrapper = self.wrapper_for(record);
        let mut record = match &wrapper {
            Some(wrapper) => wrapper.wrap(record),
            None => std::mem::take(record),
        };
        if wrapper.is_some()
            && let Some(delivery) = self.append_at_once(&mut record)
        {
            return Ok(delivery);
        }
        let attempt = |since| self.append(&mut record, || since);
        let receipt = self.topic.in_turn(&self.producer, attempt).await?;
        Ok(Delivery(receipt))
    }

    fn wrapper_for(&self, record: &Record<'_>) -> Option<Wrapper> {
        (!self.wrapping.is_plain()).then(|| Wrapper::new(self, record))
    }

    #[inline(always)]
    fn append(
        &self,
        record: &mut Record<'_>,
        since: impl FnOnce() -> Instant,
    ) -> Result<Receipt, Blocked> {
        let (intake, lanes) = (&self.producer.intake, &self.topic.lanes);
        let timestamp = timestamp_of(record, || self.producer.clock.millis())?;
        let encoded = record.at(timestamp);
        let Some(count) = lanes.partition_count() else {
            lanes
                .check_size(intake, encoded.max_len())
                .map_err(Blocked::Failed)?;
            return Err(Blocked::Metadata);
        };
        let chosen = self.partition_of(record, count)?;
        let destination = chosen.map_or(Destination::Sticky(&self.sticky), Destination::Partition);
        let appended = lanes.append(intake, destination, &encoded, since);
        if appended.is_err() {
            // A partitioner that keeps count would skip a turn if the next attempt asked it again.
            record.partition = chosen.map(|chosen| i32::try_from(chosen).unwrap_or(i32::MAX));
        }
        appended
    }

    #[inline(always)]
    fn partition_of(&self, record: &Record<'_>, count: u32) -> Result<Option<u32>, Blocked> {
        let producer = &*self.producer;
        match record.partition {
            None => match producer.partitioner.choose(self.name(), record.key, count) {
                None => match record.key.and(producer.keys_refused_for) {
                    Some(property) => Err(Blocked::Failed(undecided(property))),
                    None => Ok(None),
                },
                chosen => Ok(chosen),
            },
            Some(partition @ 0..) => Ok(Some(partition.unsigned_abs())),
            Some(partition) => Err(negative("partition", partition.into())),
        }
    }

    fn known_partitions(&self) -> Result<u32, Blocked> {
        self.topic.lanes.partition_count().ok_or(Blocked::Metadata)
    }
}

impl Clone for Topic {
    fn clone(&self) -> Self {
        Self {
            wrapping: self.wrapping,
            ..Self::new(self.producer.clone(), self.topic.clone())
        }
    }
}

#[inline(always)]
fn timestamp_of(record: &Record<'_>, now: impl FnOnce() -> i64) -> Result<i64, Blocked> {
    match record.timestamp {
        None => Ok(now()),
        // -1 is Kafka's "no time", which a record that is copied from an old log may have.
        Some(millis @ -1..) => Ok(millis),
        Some(millis) => Err(negative("timestamp", millis)),
    }
}

#[cold]
fn negative(what: &str, value: i64) -> Blocked {
    let message = format!("a record's {what} cannot be negative, and is {value}");
    Blocked::Failed(Failure::new(Kind::InvalidRecord, message))
}

/// Never yields: the record is queued, and a future that was dropped now would not say so.
///
/// Its ABI says that it cannot unwind. Otherwise each send would copy its receipt through memory, to be
/// dropped in that case, and stall on the copy.
#[cold]
extern "C" fn spend_budget_unit() {
    if let Poll::Ready(unit) = coop::poll_proceed(&mut Context::from_waker(Waker::noop())) {
        unit.made_progress();
    }
}
