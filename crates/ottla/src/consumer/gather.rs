//! Collecting many polls' worth of records, for a sink that writes in batches.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ottla_fetch::{Halt, Selection, Want};
use tokio::task::coop;
use tokio::time::timeout;

use super::polling::Waiting;
use super::shared::Shared;
use crate::{Consumer, Event, Records, Result};

impl Consumer {
    /// Collects records until they reach `max_bytes` or `max_wait` has passed. There may be none.
    ///
    /// It returns sooner if a rebalance or an error is waiting, or if the records fill the
    /// consumer's memory. Dropping the future loses nothing: the next `gather` goes on with what it
    /// had collected, and any other poll delivers those records again.
    ///
    /// Like a poll, it accepts new partitions at the group's offsets. A sink that keeps its own
    /// needs [`Consumer::next_event`].
    pub async fn gather(&mut self, max_bytes: usize, max_wait: Duration) -> Result<Records> {
        if self.gathered.bytes() > max_bytes {
            self.recall_gathered();
        }
        let (shared, gathered) = (&self.handle.shared, &mut self.gathered);
        shared.lock().fetcher.recall_outdated(gathered);

        let mut waiting = Waiting::new(shared);
        let enough = poll_fn(|cx| waiting.watch(poll_enough(shared, gathered, max_bytes, cx)));
        timeout(max_wait, enough).await.unwrap_or(Ok(()))?;

        let mut state = shared.lock();
        state.note_progress();
        state.fetcher.recall_outdated(gathered);
        state.note_records(gathered);
        Ok(Records::new(shared, std::mem::take(gathered)))
    }

    /// Gives back what a dropped `gather` had collected, which may be far more than a poll's limits.
    #[inline]
    pub(super) fn recall_gathered(&mut self) {
        if !self.gathered.entries().is_empty() {
            let gathered = std::mem::take(&mut self.gathered);
            self.handle.shared.lock().fetcher.recall(&gathered);
        }
    }
}

fn poll_enough(
    shared: &Arc<Shared>,
    gathered: &mut Selection,
    max_bytes: usize,
    cx: &mut Context<'_>,
) -> Poll<Result<()>> {
    loop {
        let budget = ready!(coop::poll_proceed(cx));
        let (mut state, halt) = shared.read(Want::Gather(max_bytes), gathered);
        // A revocation waits for these records, and an error must not overtake them.
        let is_due =
            halt != Halt::Drained || state.fetcher.has_urgent_event() || state.fetcher.is_starved();
        if is_due && !gathered.entries().is_empty() {
            budget.made_progress();
            return Poll::Ready(Ok(()));
        }
        let Some(event) = state.fetcher.next_event() else {
            shared.wait_for_room(halt, cx);
            state.wait_in_poll(cx);
            return Poll::Pending;
        };
        budget.made_progress();
        state.note_progress();
        drop(state);
        Event::new(shared, event)?.accept();
    }
}
