//! Taking the next event or records, in one step that is either made whole or not at all.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ottla_connection::now;
use ottla_fetch::{Halt, Selection, Want};
use tokio::task::coop;

use super::shared::{Locked, Shared, State};
use crate::{Event, Records, Result};

/// What a poll found.
pub(super) enum Found {
    Event(Event),
    /// A bounded consumer has delivered everything.
    End,
}

impl Shared {
    /// The next event or records. State changes only in the call that returns them, so dropping
    /// the future around this loses nothing.
    pub(super) fn poll_event(self: &Arc<Self>, cx: &mut Context<'_>) -> Poll<Result<Found>> {
        let budget = ready!(coop::poll_proceed(cx));
        let mut selection = Selection::default();
        let (mut state, halt) = self.read(Want::Poll, &mut selection);
        let found = if !selection.entries().is_empty() {
            state.note_records(&selection);
            Ok(Found::Event(Event::Records(Records::new(self, selection))))
        } else if let Some(event) = state.fetcher.next_event() {
            Event::new(self, event).map(Found::Event)
        } else if state.fetcher.is_at_end() {
            Ok(Found::End)
        } else {
            self.wait_for_room(halt, cx);
            state.wait_in_poll(cx);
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

    /// Adds what is fetched to `selection`, and says why there is no more. The state has been locked
    /// since that was found, so a caller that waits misses no news.
    pub(super) fn read(&self, want: Want, selection: &mut Selection) -> (Locked<'_>, Halt) {
        let mut state = self.lock();
        if !matches!(want, Want::Stream(_)) {
            state.note_poll();
        }
        let halt = loop {
            // Records must not overtake an event. Those of partition streams are read by another task.
            if state.fetcher.has_event() && !matches!(want, Want::Stream(_)) {
                break Halt::Drained;
            }
            let mut reading = match state.fetcher.lend(want, selection) {
                Ok(reading) => reading,
                Err(halt) => break halt,
            };
            drop(state);
            reading.read(selection);
            state = self.lock();
            if let ControlFlow::Break(halt) = state.fetcher.take_back(reading, selection, now) {
                break halt;
            }
        };
        if selection.entries().is_empty() {
            // An index whose records were taken back must not count against the next attempt.
            *selection = Selection::default();
        }
        selection.charge(&self.decompressed);
        (state, halt)
    }

    /// If room was lacking, arranges for the task to be woken when there may be some.
    pub(super) fn wait_for_room(&self, halt: Halt, cx: &mut Context<'_>) {
        let Halt::NoRoom(too_much) = halt else {
            return;
        };
        self.decompressed.wake_on_return(cx.waker());
        // Room may have come between the refusal and the registration.
        if self.decompressed.lent() < too_much {
            cx.waker().wake_by_ref();
        }
    }
}

impl State {
    /// Arranges for the task to be woken by news, and stops the poll-interval timer until then.
    pub(super) fn wait_in_poll(&mut self, cx: &mut Context<'_>) {
        self.wake_on_news(cx.waker());
        self.note_waiting(true);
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
