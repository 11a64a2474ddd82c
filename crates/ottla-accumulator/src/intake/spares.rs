//! References to a batch's fate that cost no atomic operation, for receipts that are dropped unread.
//!
//! Cloning and dropping an `Arc` would take as long as encoding the record. So a dropped receipt
//! leaves its reference with its thread, and that thread's next record in the same batch takes it.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

use super::Fate;

thread_local! {
    /// By [`Fate::shelf`]. What is left here pins no payload.
    static SPARES: [Cell<Option<Arc<Fate>>>; 256] = const { [const { Cell::new(None) }; 256] };
}

/// An `Arc<Fate>`. It is empty only while it is being dropped.
#[derive(Debug)]
pub(super) struct FateRef(Option<Arc<Fate>>);

impl FateRef {
    #[inline(always)]
    pub(super) fn new(fate: &Arc<Fate>) -> Self {
        let spare = SPARES.try_with(|spares| spares[usize::from(fate.shelf)].take());
        match spare {
            Ok(Some(spare)) if Arc::ptr_eq(&spare, fate) => Self(Some(spare)),
            _ => Self(Some(fate.clone())),
        }
    }
}

impl Deref for FateRef {
    type Target = Arc<Fate>;

    #[inline]
    fn deref(&self) -> &Arc<Fate> {
        self.0.as_ref().expect("it is whole until it is dropped")
    }
}

impl Drop for FateRef {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(fate) = self.0.take() {
            // While its thread ends, the reference is simply dropped.
            let _ = SPARES.try_with(|spares| spares[usize::from(fate.shelf)].set(Some(fate)));
        }
    }
}
