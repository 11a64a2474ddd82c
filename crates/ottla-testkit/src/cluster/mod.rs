//! The handle through which a test steers and observes the cluster.

mod brokers;
mod builder;
mod faults;
mod groups;
mod logs;
mod topics;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ottla::{Config, Connector};
use tokio::runtime::Handle;

pub use self::builder::ClusterBuilder;
pub use self::faults::Fault;
use crate::Api;
use crate::ids::Millis;
use crate::net::{Dialer, Shared};
use crate::state::brokers::Status;
use crate::state::{RequestKind, State};

/// An embedded Kafka cluster. Clones steer the same cluster, which stops when the last is dropped.
#[derive(Clone)]
#[must_use = "dropping a cluster stops it"]
pub struct Cluster(Arc<Running>);

struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0
            .state()
            .brokers
            .values_mut()
            .for_each(|broker| broker.status = Status::Stopped);
        self.0.network().shut_down();
    }
}

impl Cluster {
    /// Starts to describe a cluster: by default, one broker of the newest release.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// Every broker's address, as `bootstrap.servers` takes them.
    pub fn bootstrap_servers(&self) -> String {
        let state = self.shared().state();
        let addresses = state
            .brokers
            .values()
            .map(|broker| broker.address.to_string());
        addresses.collect::<Vec<_>>().join(",")
    }

    /// The settings for one more client of this cluster.
    ///
    /// In memory, that client runs wholly on the current runtime, takes its time from the cluster's
    /// clock and has a seed of its own, so that a test can pause the clock and repeats exactly. Call
    /// this once for each client.
    ///
    /// # Panics
    ///
    /// In memory, outside a tokio runtime.
    pub fn config(&self) -> Config {
        let config = Config::new().bootstrap_servers(self.bootstrap_servers());
        if !self.shared().network().is_in_memory() {
            return config;
        }
        let shared = Arc::clone(self.shared());
        let seed = shared.state().ids.client_seed();
        config
            .connector(self.connector())
            .runtime(Handle::current())
            .compression_threads(0)
            .seed(seed)
            .wall_clock(move || UNIX_EPOCH + Duration::from_millis(shared.now().unsigned_abs()))
    }

    /// Reaches the brokers in memory. A connection is refused if its broker is stopped, or if the
    /// cluster has been dropped.
    pub fn connector(&self) -> impl Connector + use<> {
        Dialer(Arc::clone(self.shared()))
    }

    /// The id that `Metadata` reports.
    pub fn cluster_id(&self) -> String {
        self.shared().state().cluster_id.clone()
    }

    /// Makes the same addresses lead to what looks like another cluster.
    pub fn set_cluster_id(&self, id: &str) {
        self.control(|state, _| state.cluster_id = id.to_owned());
    }

    /// The cluster's clock, in milliseconds since the Unix epoch. It advances with tokio's.
    pub fn now(&self) -> i64 {
        self.shared().now()
    }

    /// How many requests of this kind have arrived, with those that a rule dropped.
    pub fn request_count(&self, api: Api) -> usize {
        count_requests(&self.shared().state(), |kind| kind.api == api)
    }

    /// How many requests of this kind have arrived at one broker.
    pub fn request_count_at(&self, broker: i32, api: Api) -> usize {
        self.assert_exists(broker);
        count_requests(&self.shared().state(), |kind| {
            kind.api == api && kind.broker == broker
        })
    }

    /// Waits until [`request_count`](Self::request_count) has reached `count`.
    pub async fn wait_for_requests(&self, api: Api, count: usize) {
        let has_reached =
            |state: &mut State| count_requests(state, |kind| kind.api == api) >= count;
        self.shared()
            .wait_for(|state| has_reached(state).then_some(()))
            .await;
    }

    /// The versions in which requests of this kind have arrived, in rising order.
    pub fn request_versions(&self, api: Api) -> Vec<i16> {
        let state = self.shared().state();
        let kinds = state.request_counts.keys().filter(|kind| kind.api == api);
        let mut versions: Vec<i16> = kinds.map(|kind| kind.version).collect();
        versions.dedup();
        versions
    }

    /// How many connections are open. One that a client has closed counts until its broker's task
    /// has run.
    pub fn connection_count(&self) -> usize {
        self.shared().network().connection_count()
    }

    /// How many connections have ever been opened.
    pub fn connections_accepted(&self) -> usize {
        self.shared().network().connections_accepted()
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Changes the state, and has every parked fetch look at it again.
    fn control<T>(&self, change: impl FnOnce(&mut State, Millis) -> T) -> T {
        self.shared().update(|state, now| {
            state.stirred.extend(state.brokers.keys());
            change(state, now)
        })
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster")
            .field(&self.bootstrap_servers())
            .finish()
    }
}

fn count_requests(state: &State, counts: impl Fn(&RequestKind) -> bool) -> usize {
    state
        .request_counts
        .iter()
        .filter(|(kind, _)| counts(kind))
        .map(|(_, count)| count)
        .sum()
}
