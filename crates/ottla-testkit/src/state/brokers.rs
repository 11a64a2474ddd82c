//! Brokers, and what follows when one stops or starts.

use std::fmt;

use super::State;
use super::sessions::Sessions;
use crate::handlers::metadata::View;
use crate::ids::Millis;

#[derive(Debug)]
pub(crate) struct Broker {
    pub(crate) address: Address,
    pub(crate) rack: Option<String>,
    pub(crate) status: Status,
    pub(crate) sessions: Sessions,
    /// What the broker answers `Metadata` from while it lags behind the cluster.
    pub(crate) stale_view: Option<View>,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Status {
    Running,
    Frozen,
    Stopped,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Broker {
    pub(crate) fn new(address: Address, rack: Option<String>) -> Self {
        Self {
            address,
            rack,
            status: Status::Running,
            sessions: Sessions::default(),
            stale_view: None,
        }
    }
}

impl State {
    pub(crate) fn broker_mut(&mut self, id: i32) -> &mut Broker {
        let count = self.brokers.len();
        let broker = self.brokers.get_mut(&id);
        broker.unwrap_or_else(|| panic!("there is no broker {id}: the ids are 1 to {count}"))
    }

    /// The brokers that the cluster takes to be alive, which includes the frozen ones.
    pub(crate) fn live_brokers(&self) -> Vec<i32> {
        let live = self
            .brokers
            .iter()
            .filter(|(_, broker)| broker.status != Status::Stopped);
        live.map(|(id, _)| *id).collect()
    }

    pub(crate) fn listener_at(&self, address: &Address) -> Option<i32> {
        self.live_brokers()
            .into_iter()
            .find(|id| self.brokers[id].address == *address)
    }

    pub(crate) fn stop_broker(&mut self, id: i32, now: Millis) {
        let broker = self.broker_mut(id);
        broker.status = Status::Stopped;
        broker.sessions = Sessions::default();
        broker.stale_view = None;
        self.topics
            .partitions_mut()
            .for_each(|partition| partition.lose_replica(id));
        self.unseat_coordinators(id, now);
    }

    pub(crate) fn start_broker(&mut self, id: i32) {
        let broker = self.broker_mut(id);
        if broker.status == Status::Stopped {
            broker.status = Status::Running;
            let live = self.live_brokers();
            self.topics
                .partitions_mut()
                .for_each(|partition| partition.regain_replica(id, &live));
        }
    }
}
