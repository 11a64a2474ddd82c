use std::io;

use super::Cluster;
use crate::handlers::metadata::View;
use crate::state::brokers::{Address, Status};
use crate::state::sessions::Sessions;

/// # Brokers
impl Cluster {
    /// The brokers' ids, with those that are stopped.
    pub fn brokers(&self) -> Vec<i32> {
        self.shared().state().brokers.keys().copied().collect()
    }

    /// The broker's `host:port`.
    pub fn broker_address(&self, broker: i32) -> String {
        self.address(broker).to_string()
    }

    /// Closes the broker's connections and refuses new ones. Its groups and transactions move to
    /// other brokers, and its partitions to other in-sync replicas where there are any.
    pub fn stop_broker(&self, broker: i32) {
        self.control(|state, now| state.stop_broker(broker, now));
        self.close_address(&self.address(broker));
        self.close_connections(broker);
    }

    /// Starts a stopped broker. It catches up at once, and leads only what had no leader.
    pub fn start_broker(&self, broker: i32) {
        self.open_address(&self.address(broker));
        self.control(|state, _| state.start_broker(broker));
    }

    /// Stops the broker and starts it again.
    pub fn restart_broker(&self, broker: i32) {
        self.stop_broker(broker);
        self.start_broker(broker);
    }

    /// Has the broker accept connections, but read and answer nothing. It stays leader and
    /// coordinator until a test moves those.
    pub fn freeze_broker(&self, broker: i32) {
        self.change_status(broker, Status::Running, Status::Frozen);
    }

    /// Lets a frozen broker go on with the requests that have piled up.
    pub fn thaw_broker(&self, broker: i32) {
        self.change_status(broker, Status::Frozen, Status::Running);
    }

    /// Closes the broker's connections, and changes nothing else.
    pub fn close_connections(&self, broker: i32) {
        self.assert_exists(broker);
        self.shared().network().disconnect(broker);
    }

    /// Moves the broker to a new address. Its connections close, and the old address refuses.
    pub fn change_address(&self, broker: i32) {
        let old = self.address(broker);
        let new = expect_socket(self.shared().network().new_address(0));
        self.assign_address(broker, new);
        self.close_address(&old);
    }

    /// Gives each of two brokers the other's address, and closes their connections.
    pub fn swap_addresses(&self, first: i32, second: i32) {
        let (of_first, of_second) = (self.address(first), self.address(second));
        self.assign_address(first, of_second);
        self.assign_address(second, of_first);
    }

    /// Has the broker answer `Metadata` with the cluster as it is now, whatever changes later.
    pub fn hold_metadata(&self, broker: i32) {
        self.control(|state, _| state.broker_mut(broker).stale_view = Some(View::of(state)));
    }

    /// Ends [`hold_metadata`](Self::hold_metadata).
    pub fn release_metadata(&self, broker: i32) {
        self.control(|state, _| state.broker_mut(broker).stale_view = None);
    }

    /// Makes the broker forget its fetch sessions.
    pub fn evict_fetch_sessions(&self, broker: i32) {
        self.control(|state, _| state.broker_mut(broker).sessions = Sessions::default());
    }

    pub(super) fn assert_exists(&self, broker: i32) {
        self.shared().state().broker_mut(broker);
    }

    fn address(&self, broker: i32) -> Address {
        self.shared().state().broker_mut(broker).address.clone()
    }

    fn assign_address(&self, broker: i32, address: Address) {
        let status = self.control(|state, _| {
            let broker = state.broker_mut(broker);
            broker.address = address.clone();
            broker.status
        });
        match status {
            Status::Stopped => self.close_address(&address),
            Status::Running | Status::Frozen => self.open_address(&address),
        }
        self.close_connections(broker);
    }

    fn open_address(&self, address: &Address) {
        expect_socket(self.shared().network().listen(self.shared(), address));
    }

    fn close_address(&self, address: &Address) {
        expect_socket(self.shared().network().stop_listening(address));
    }

    fn change_status(&self, broker: i32, from: Status, to: Status) {
        self.control(|state, _| {
            let broker = state.broker_mut(broker);
            if broker.status == from {
                broker.status = to;
            }
        });
    }
}

fn expect_socket<T>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|error| panic!("cannot open a broker's port: {error}"))
}
