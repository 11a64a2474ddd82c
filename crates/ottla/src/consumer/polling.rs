//! Taking the next event or records, in one step that is either made whole or not at all.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ottla_connection::now;
use ottla_fetch::{Selection, Slot};
use tokio::task::coop;

use super::shared::{Locked, Shared};
use crate::{Event, Records, Result};

/// What a poll found.
pub(super) enum Found {
    Event(Event),
    /// A bounded consumer has delivered everything.
    End,
}

/// What is asked of [`Shared::read`].
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Request {
    pub(super) only: Option<Slot>,
    /// Replaces the poll's limits.
    pub(super) max_bytes: Option<usize>,
}

impl Shared {
    /// The next event or records. State changes only in the call that returns them, so dropping
    /// the future around this loses nothing.
    pub(super) fn poll_event(self: &Arc<Self>, cx: &mut Context<'_>) -> Poll<Result<Found>> {
        let budget = ready!(coop::poll_proceed(cx));
        let mut state = self.lock();
        let mut selection = Selection::default();
        if !state.fetcher.has_event() {
            (state, _) = self.read(state, &mut selection, Request::default());
        }
        let found = if !selection.entries().is_empty() {
            Ok(Found::Event(Event::Records(Records::new(self, selection))))
        } else if let Some(event) = state.fetcher.next_event() {
            Event::new(self, event).map(Found::Event)
        } else if state.fetcher.is_at_end() {
            Ok(Found::End)
        } else {
            self.wait(&mut state, cx);
            return Poll::Pending;
        };
        state.note_progress();
        budget.made_progress();
        Poll::Ready(found)
    }

    /// The next records, with every event before them accepted. `None` at a bounded consumer's end.
    pub(super) fn poll_records(
        self: &Arc<Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Records>>> {
        loop {
            match ready!(self.poll_event(cx))? {
                Found::End => return Poll::Ready(Ok(None)),
                Found::Event(Event::Records(records)) => return Poll::Ready(Ok(Some(records))),
                Found::Event(event) => event.accept(),
            }
        }
    }

    /// Adds what is fetched to `selection`, and says whether the request's limits stopped that.
    pub(super) fn read<'a>(
        &'a self,
        mut state: Locked<'a>,
        selection: &mut Selection,
        request: Request,
    ) -> (Locked<'a>, bool) {
        let before = selection.entries().len();
        let mut is_full = false;
        while !is_full && let Some(mut reading) = state.fetcher.lend(request.only, selection) {
            drop(state);
            if let Some(max_bytes) = request.max_bytes {
                reading.limit_to(max_bytes);
            }
            reading.read(selection, &self.decompressed);
            state = self.lock();
            is_full = !state.fetcher.take_back(reading, selection, now);
        }
        if selection.entries().len() > before {
            selection.charge(&self.decompressed);
        }
        (state, is_full)
    }

    /// Arranges for the task to be woken when there may be something for it.
    pub(super) fn wait(&self, state: &mut Locked<'_>, cx: &mut Context<'_>) {
        self.wait_for_records(state, cx);
        state.note_waiting(true);
    }

    pub(super) fn wait_for_records(&self, state: &mut Locked<'_>, cx: &mut Context<'_>) {
        state.wake_on_news(cx.waker());
        if state.fetcher.take_decompression_refusal() {
            self.decompressed.wake_on_return(cx.waker());
            // Room may have come between the refusal and the registration.
            if self.decompressed.room() > 0 {
                cx.waker().wake_by_ref();
            }
        }
    }
}

/// Starts the poll-interval timer when a future that waits in a poll is dropped.
#[derive(Debug)]
pub(super) struct Waiting<'a> {
    shared: &'a Shared,
    is_pending: bool,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        let is_pending = false;
        Self { shared, is_pending }
    }

    pub(super) fn watch<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        self.is_pending = poll.is_pending();
        poll
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.is_pending {
            self.shared.lock().note_waiting(false);
        }
    }
}
