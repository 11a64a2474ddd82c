//! Keeping senders that must wait in the order in which they came.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, MutexGuard};
use tokio::task::coop;

/// A first-come queue that is held through the append. A fair semaphore on memory would not do:
/// the tasks that it wakes may run in any order.
#[derive(Debug, Default)]
pub(super) struct Turnstile {
    waiting: AtomicUsize,
    turn: Mutex<()>,
}

/// A sender's place in the queue, and then its turn.
#[derive(Debug)]
pub(super) struct Place<'a> {
    waiting: &'a AtomicUsize,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Turnstile {
    /// Whether a sender may go straight on, because nobody is waiting.
    #[inline(always)]
    pub(super) fn is_clear(&self) -> bool {
        self.waiting.load(Ordering::Acquire) == 0
    }

    /// Takes a place when first polled, and waits for its turn.
    pub(super) async fn enter(&self) -> Place<'_> {
        self.waiting.fetch_add(1, Ordering::AcqRel);
        let mut place = Place {
            waiting: &self.waiting,
            _turn: None,
        };
        // With its task's budget used up, the lock would yield before joining the queue, and tokio
        // wakes such futures in reverse.
        place._turn = Some(coop::unconstrained(self.turn.lock()).await);
        place
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.waiting.fetch_sub(1, Ordering::AcqRel);
    }
}
