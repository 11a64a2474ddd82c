//! The tasks around the state: connections, listeners and the timer.

mod connection;
mod dialer;
mod network;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use self::dialer::Dialer;
pub(crate) use self::network::{Network, Transport};
use crate::ids::{Millis, millis};
use crate::state::State;

/// What the cluster's handle and all of its tasks share.
#[derive(Debug)]
pub(crate) struct Shared {
    state: Mutex<State>,
    network: Mutex<Network>,
    /// Signalled after every update.
    changed: Notify,
    /// By broker, so that a write wakes only the fetches that may want it.
    stirred: BTreeMap<i32, Notify>,
    started: Instant,
    start_time: Millis,
}

impl Shared {
    pub(crate) fn start(state: State, network: Network, start_time: Millis) -> Arc<Self> {
        let shared = Arc::new(Self {
            stirred: state
                .brokers
                .keys()
                .map(|id| (*id, Notify::new()))
                .collect(),
            state: Mutex::new(state),
            network: Mutex::new(network),
            changed: Notify::new(),
            started: Instant::now(),
            start_time,
        });
        shared
            .network()
            .spawn_timer(Arc::clone(&shared).run_timer());
        shared
    }

    pub(crate) fn now(&self) -> Millis {
        self.start_time + millis(self.started.elapsed())
    }

    /// The state, for a use that nobody needs to be woken for.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        // A control that panics on a wrong name does so before it changes anything.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes whoever waits for that.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State, Millis) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state, self.now());
        let stirred = std::mem::take(&mut state.stirred);
        drop(state);
        for broker in stirred {
            self.stirred[&broker].notify_waiters();
        }
        self.changed.notify_waiters();
        result
    }

    pub(crate) async fn wait_for<T>(&self, mut probe: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            // Made before the probe, so that an update between the two is not missed.
            let changed = self.changed.notified();
            if let Some(found) = probe(&mut self.state()) {
                return found;
            }
            changed.await;
        }
    }

    async fn sleep_until(&self, deadline: Millis) {
        let since_start = u64::try_from(deadline - self.start_time).unwrap_or(0);
        tokio::time::sleep_until(self.started + Duration::from_millis(since_start)).await;
    }

    async fn run_timer(self: Arc<Self>) {
        loop {
            let changed = self.changed.notified();
            let Some(deadline) = self.state().next_deadline() else {
                changed.await;
                continue;
            };
            tokio::select! {
                biased;
                () = self.sleep_until(deadline) => self.update(State::expire),
                () = changed => {}
            }
        }
    }
}
