//! Why a consumer is not moving, and what it has done.

use ottla_connection::now;
use ottla_fetch::Hindrance;

use super::ConsumerHandle;
use crate::{ConsumerMetrics, Health, Problem};

impl ConsumerHandle {
    /// What holds the consumer up.
    pub fn health(&self) -> Health {
        let mut state = self.shared.lock();
        let mut hindrances = state.fetcher.hindrances(now());
        let is_handover = |it: &Hindrance| matches!(it, Hindrance::Handover);
        if state.is_joining && !hindrances.iter().any(is_handover) {
            hindrances.push(Hindrance::Handover);
        }
        drop(state);
        let problems = hindrances.into_iter().map(Problem::of_hindrance);
        Health::new(self.link.fetches.upgrade(), problems)
    }

    /// What the consumer has done.
    pub fn metrics(&self) -> ConsumerMetrics {
        ConsumerMetrics::of(&mut self.shared.lock().fetcher)
    }
}
