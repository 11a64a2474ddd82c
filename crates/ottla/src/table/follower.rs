//! The task that applies a topic's records to a table.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::sync::{Arc, PoisonError, RwLockWriteGuard};
use std::task::{Context, Poll};

use ottla_connection::now;
use ottla_protocol::{Failure, Kind, Nag};
use tokio::sync::{mpsc, oneshot};

use super::{Row, Rows};
use crate::{
    BoxError, Consumer, ConsumerHandle, Decoder, Error, Event, Partition, PartitionStatus,
    RecordRef, Records, Reset, Result, Start, panics,
};

/// A caller that waits until the table has reached some offsets.
pub(super) struct Goal {
    ends: Vec<(Partition, i64)>,
    reached: oneshot::Sender<Result<()>>,
}

pub(super) struct Follower<K, V, Keys, Values> {
    rows: Arc<Rows<K, V>>,
    keys: Guarded<Keys>,
    values: Guarded<Values>,
    goals: Vec<Goal>,
    warnings: Nag,
}

/// A decoder's panic would end the task, and leave every key's old value standing.
struct Guarded<D>(D);

impl<T, D: Decoder<T>> Decoder<T> for Guarded<D> {
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        panics::caught("the decoder", || self.0.decode(bytes))?
    }
}

impl Goal {
    pub(super) fn new(ends: Vec<PartitionStatus>, reached: oneshot::Sender<Result<()>>) -> Self {
        let ends = ends.into_iter();
        let ends = ends.filter_map(|status| Some((status.partition, status.position?)));
        Self {
            ends: ends.collect(),
            reached,
        }
    }

    fn is_over(&mut self, consumer: &ConsumerHandle) -> bool {
        let is_reached = |(partition, end): &mut (Partition, i64)| {
            let position = consumer.known_position(partition);
            position.is_some_and(|position| position >= *end)
        };
        while self.ends.pop_if(is_reached).is_some() {}
        self.ends.is_empty() || self.reached.is_closed()
    }
}

impl<K: Hash + Eq, V, Keys: Decoder<K>, Values: Decoder<V>> Follower<K, V, Keys, Values> {
    pub(super) fn new(rows: Arc<Rows<K, V>>, keys: Keys, values: Values) -> Self {
        Self {
            rows,
            keys: Guarded(keys),
            values: Guarded(values),
            goals: Vec::new(),
            warnings: Nag::default(),
        }
    }

    pub(super) async fn run(
        mut self,
        mut consumer: Consumer,
        mut wanted: mpsc::UnboundedReceiver<Goal>,
    ) {
        let handle = consumer.handle();
        loop {
            let mut event = pin!(consumer.next_event());
            // A poll that finds only transaction markers moves the position, and gives nothing.
            let event = poll_fn(|cx| {
                let event = event.as_mut().poll(cx);
                if event.is_pending() {
                    self.answer_goals(&handle, &mut wanted, cx);
                }
                event
            });
            match event.await {
                Ok(Event::Records(records)) => self.apply(records),
                Ok(Event::Reset(reset)) => self.reload(&reset, &handle),
                Ok(_) => {}
                Err(error) => {
                    self.fail_goals(&error);
                    if error.is_fatal() {
                        return;
                    }
                }
            }
            poll_fn(|cx| {
                self.answer_goals(&handle, &mut wanted, cx);
                Poll::Ready(())
            })
            .await;
        }
    }

    /// Decodes and frees outside the lock, which readers are waiting for.
    fn apply(&self, records: Records) {
        let changes = records.iter().filter_map(|record| self.change_of(record));
        let changes: Vec<_> = changes.collect();
        let mut rows = self.rows();
        let apply = |(key, row)| match row {
            Some(row) => rows.insert(key, row),
            None => rows.remove(&key),
        };
        let replaced: Vec<_> = changes.into_iter().map(apply).collect();
        drop((rows, replaced));
        records.done();
    }

    fn change_of(&self, record: RecordRef<'_>) -> Option<(K, Option<Row<V>>)> {
        let keyless = || {
            let message = format!("{} has no key", record.view());
            Error::new(Failure::new(Kind::InvalidRecord, message))
        };
        let key = record.decode_key(&self.keys).transpose();
        let key = key.unwrap_or_else(|| Err(keyless()));
        let key = key.inspect_err(|error| self.warn(error)).ok()?;
        let value = record.decode_value(&self.values);
        let value = value.inspect_err(|error| self.warn(error)).transpose();
        let row = value.map(|value| Row {
            value: value.map(Arc::new),
            partition: record.partition(),
        });
        Some((key, row))
    }

    /// After a gap or a truncation, the map may hold keys that the log does not. A topic
    /// that was created again may also have fewer partitions.
    fn reload(&mut self, reset: &Reset, consumer: &ConsumerHandle) {
        let (index, count) = (reset.partition.index(), consumer.assignment().len() as i32);
        self.rows()
            .retain(|_, row| row.partition != index && row.partition < count);
        let message = format!(
            "the log of {} was cut or replaced, and the table reads it again",
            reset.partition
        );
        let replaced = Error::new(Failure::new(Kind::Position, message));
        let sought = consumer.seek(&reset.partition, Start::Earliest);
        self.fail_goals(&sought.err().unwrap_or(replaced));
    }

    fn answer_goals(
        &mut self,
        consumer: &ConsumerHandle,
        wanted: &mut mpsc::UnboundedReceiver<Goal>,
        cx: &mut Context<'_>,
    ) {
        while let Poll::Ready(Some(goal)) = wanted.poll_recv(cx) {
            self.goals.push(goal);
        }
        for goal in self.goals.extract_if(.., |goal| goal.is_over(consumer)) {
            // Nobody is listening if the caller dropped its future.
            let _ = goal.reached.send(Ok(()));
        }
    }

    fn fail_goals(&mut self, error: &Error) {
        self.warn(error);
        for goal in self.goals.drain(..) {
            let _ = goal.reached.send(Err(error.clone()));
        }
    }

    fn warn(&self, error: &Error) {
        if let Some(others) = self.warnings.permit(now()) {
            tracing::warn!("in a table: {error}{others}");
        }
    }

    fn rows(&self) -> RwLockWriteGuard<'_, HashMap<K, Row<V>>> {
        self.rows.write().unwrap_or_else(PoisonError::into_inner)
    }
}
