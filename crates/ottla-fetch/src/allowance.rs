//! Sharing memory among partition streams, by what their applications hold.

use std::sync::Arc;
use std::task::Waker;

use ottla_memory::{Budget, OVERHEAD};

use crate::Selection;

/// What one stream has on lease, beside what all have. A stream may hold as much as is left for the
/// others, so that one whose records are never done cannot stop them.
#[derive(Debug)]
pub struct Allowance {
    own: Budget,
    all: Budget,
}

impl Allowance {
    /// For one of the streams that share `all`.
    pub fn new(all: &Budget) -> Self {
        Self {
            own: Budget::new(usize::MAX),
            all: all.clone(),
        }
    }

    /// Whether the stream may take more records. If not, `waker` is woken when that may change.
    pub fn check(&self, waker: &Waker) -> bool {
        let has_room = || self.own.lent() <= self.all.room();
        if has_room() {
            return true;
        }
        self.all.wake_on_return(waker);
        has_room()
    }

    /// Counts records against the stream, until the last part of them is dropped.
    pub fn charge(&self, selection: &mut Selection) {
        let size = selection.bytes + selection.index_size() + selection.runs.len() * OVERHEAD;
        // The stream's own share goes back first, since only the other's return wakes it.
        let shares = [self.own.reserve(size), self.all.reserve(size)];
        selection.allowance = Some(Arc::new(shares));
    }
}
