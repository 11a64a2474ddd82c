//! Collecting many polls' worth of records, for a sink that writes in batches.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use ottla_fetch::Selection;
use tokio::time::timeout;

use super::polling::{Request, Waiting};
use super::shared::Shared;
use crate::{Consumer, Event, Records, Result};

impl Consumer {
    /// Collects records until they reach `max_bytes` or `max_wait` has passed. There may be none.
    ///
    /// It returns sooner if a rebalance or an error is waiting, or if the records fill the
    /// consumer's memory. If the future is dropped, the next poll gives what it had collected.
    pub async fn gather(&mut self, max_bytes: usize, max_wait: Duration) -> Result<Records> {
        let shared = &self.handle.shared;
        let nothing = || Records::new(shared, Selection::default());
        let earlier = take_live(&mut self.gathered);
        let gathered = self.gathered.insert(earlier.unwrap_or_else(nothing));
        let mut waiting = Waiting::new(shared);
        let enough = poll_fn(|cx| {
            waiting.watch(poll_enough(shared, &mut gathered.selection, max_bytes, cx))
        });
        timeout(max_wait, enough).await.unwrap_or(Ok(()))?;
        shared.lock().note_progress();
        Ok(take_live(&mut self.gathered).unwrap_or_else(nothing))
    }
}

fn poll_enough(
    shared: &Arc<Shared>,
    selection: &mut Selection,
    max_bytes: usize,
    cx: &mut Context<'_>,
) -> Poll<Result<()>> {
    let request = Request {
        max_bytes: Some(max_bytes),
        ..Request::default()
    };
    loop {
        let mut state = shared.lock();
        let mut is_full = false;
        if !state.fetcher.has_event() {
            (state, is_full) = shared.read(state, selection, request);
        }
        let has_records = !selection.entries().is_empty();
        // A revocation waits for these records, and an error must not overtake them.
        if has_records
            && (is_full || state.fetcher.has_urgent_event() || state.fetcher.is_starved())
        {
            return Poll::Ready(Ok(()));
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

/// Takes the gathered records, less those of partitions that have been lost or sought since.
#[inline]
pub(super) fn take_live(gathered: &mut Option<Records>) -> Option<Records> {
    let mut records = gathered.take()?;
    let mut state = records.shared.lock();
    records
        .selection
        .retain(|claim| state.fetcher.is_live(claim));
    drop(state);
    Some(records).filter(|records| !records.is_empty())
}
