//! How far the opening of a connection came, for a diagnosis.

use std::sync::{Arc, Mutex};

use ottla_memory::lock;

/// The steps of opening a connection, in their order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Looking the name up.
    #[default]
    NameLookup,
    /// Opening a stream.
    Tcp,
    /// Shaking hands.
    Tls,
    /// Asking what the broker speaks.
    Versions,
    /// Logging in.
    Sasl,
}

/// The furthest stage that any address of a name has begun. It outlasts a time-out.
#[derive(Debug, Clone, Default)]
pub struct Trail(Arc<Mutex<Stage>>);

impl Trail {
    /// Where an opening that failed did so.
    pub fn furthest(&self) -> Stage {
        *lock(&self.0)
    }

    pub(crate) fn begin(&self, stage: Stage) {
        let mut furthest = lock(&self.0);
        *furthest = stage.max(*furthest);
    }
}
