//! Which broker coordinates each group and transactional id.

use super::{Resource, State};
use crate::ErrorCode;
use crate::ids::Millis;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Coordinated {
    Group(String),
    Transaction(String),
}

impl Coordinated {
    pub(crate) fn group(name: &str) -> Self {
        Self::Group(name.to_owned())
    }

    pub(crate) fn transaction(id: &str) -> Self {
        Self::Transaction(id.to_owned())
    }
}

impl State {
    /// Chosen from the name on first use, and kept until that broker stops.
    pub(crate) fn coordinator(&mut self, key: &Coordinated) -> Option<i32> {
        if let Some(broker) = self.coordinators.get(key) {
            return Some(*broker);
        }
        let (Coordinated::Group(name) | Coordinated::Transaction(name)) = key;
        let live = self.live_brokers();
        let hash: usize = name.bytes().map(usize::from).sum();
        let broker = live[hash.checked_rem(live.len())?];
        self.coordinators.insert(key.clone(), broker);
        Some(broker)
    }

    /// The coordinator, as a client is told it.
    pub(crate) fn find_coordinator(&mut self, key: &Coordinated) -> Result<i32, ErrorCode> {
        self.authorize(&Resource::Coordinated(key.clone()))?;
        self.coordinator(key)
            .ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
    }

    pub(crate) fn check_coordinator(
        &mut self,
        key: &Coordinated,
        broker: i32,
    ) -> Result<(), ErrorCode> {
        if self.find_coordinator(key)? != broker {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        Ok(())
    }

    pub(crate) fn move_coordinator(&mut self, key: &Coordinated, broker: i32, now: Millis) {
        if self.coordinators.insert(key.clone(), broker) != Some(broker) {
            self.hand_over(key, now);
        }
    }

    pub(super) fn unseat_coordinators(&mut self, broker: i32, now: Millis) {
        let unseated: Vec<_> = self
            .coordinators
            .extract_if(.., |_, id| *id == broker)
            .collect();
        for (key, _) in unseated {
            self.hand_over(&key, now);
        }
    }

    fn hand_over(&mut self, key: &Coordinated, now: Millis) {
        if let Coordinated::Group(name) = key
            && let Some(group) = self.groups.get_mut(name)
        {
            group.change_coordinator(now);
        }
    }
}
