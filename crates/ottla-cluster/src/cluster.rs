//! The state that a client's producers and consumers share.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_connection::{Connection, Options, Peer, now};
use ottla_memory::lock;
use ottla_protocol::{
    Backoff, Broker, BrokerId, Endpoint, Failure, Kind, Leader, Metadata, TopicPartition,
};
use tokio::sync::Notify;

use crate::dialler::Dialler;
use crate::watch::Watcher;

/// While a broker stays unreachable, the log says so this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// How a cluster is reached.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Where to start, and to start again when no known broker answers.
    pub seeds: Vec<Endpoint>,
    /// Whether the seeds are asked again once brokers are known (KIP-899).
    pub rebootstraps: bool,
    /// For every connection.
    pub connection: Options,
    /// The wait before a broker that could not be reached is dialled again.
    pub reconnect: Backoff,
    /// The wait between refreshes that failed or brought no news.
    pub retry: Backoff,
    /// Metadata is refreshed at least this often.
    pub metadata_max_age: Duration,
    /// How long to keep trying at the start. With zero, each address is tried once.
    pub patience_at_start: Duration,
}

/// A cluster. Its refresh task and its connection end with the last clone.
#[derive(Debug, Clone)]
pub struct Cluster(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// Tells the refresh task that it has work, or that the cluster is gone.
    pub(crate) refresh: Arc<Notify>,
    /// Held while a connection for [`Cluster::ask_any`] is sought, so that only one caller seeks.
    pub(crate) seeking: tokio::sync::Mutex<Dialler>,
    state: Mutex<State>,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) watchers: BTreeMap<u64, Watcher>,
    pub(crate) next_watcher: u64,
    pub(crate) urgency: Urgency,
    /// The connection that last answered a request for any broker.
    pub(crate) any: Option<Connection>,
    /// Rises when the cluster asks the client to start again, which retires every connection.
    pub(crate) generation: u64,
    pub(crate) rng: Rng,
    probed_at: Option<Instant>,
    warned_at: BTreeMap<Option<BrokerId>, Instant>,
}

/// How soon the next refresh is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    WhenOld,
    AfterBackoff,
    Now,
}

impl Cluster {
    pub(crate) fn new(settings: Settings, rng: Rng) -> Self {
        let state = State {
            metadata: Arc::default(),
            watchers: BTreeMap::new(),
            next_watcher: 0,
            urgency: Urgency::WhenOld,
            any: None,
            generation: 0,
            rng,
            probed_at: None,
            warned_at: BTreeMap::new(),
        };
        Self(Arc::new(Shared {
            settings,
            refresh: Arc::default(),
            seeking: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
        }))
    }

    /// What is known now.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.state().metadata.clone()
    }

    /// Asks for a refresh. Requests are merged and spaced out, so it is cheap to ask often.
    pub fn refresh(&self) {
        self.refresh_by(Urgency::AfterBackoff);
    }

    /// Why the last refresh failed. An idle client would not notice an outage, or its end, for
    /// minutes, so this asks for a refresh unless it has done so recently.
    pub fn probe(&self) -> Option<Failure> {
        let mut state = self.state();
        let failure = state.metadata.failure.clone();
        if state
            .probed_at
            .is_none_or(|at| at + PROBE_INTERVAL <= now())
        {
            state.probed_at = Some(now());
            drop(state);
            self.refresh();
        }
        failure
    }

    /// Takes in the new leader that a refusing broker named (KIP-951).
    pub fn hint(&self, place: &TopicPartition, leader: Leader, at: Option<Broker>) {
        let mut state = self.state();
        if Arc::make_mut(&mut state.metadata).hint(place, leader, at) {
            state.tell_watchers();
        }
    }

    /// A generator that follows from the client's seed.
    pub fn rng(&self) -> Rng {
        self.state().rng.fork()
    }

    /// The options that connections are opened with.
    pub fn connection_options(&self) -> &Options {
        &self.0.settings.connection
    }

    /// Where a broker is now.
    pub(crate) fn peer(&self, broker: BrokerId) -> Result<Peer, Failure> {
        let metadata = self.metadata();
        let Some(Broker { endpoint, .. }) = metadata.brokers.get(&broker) else {
            let message = format!("broker {broker} is not among the cluster's live brokers");
            let unlisted = match &metadata.failure {
                Some(lasting) if !lasting.is_retriable() => lasting.clone(),
                passing => Failure::new(Kind::Network, message).after(passing.as_ref()),
            };
            return Err(unlisted.before_sending().at_broker(Some(broker)));
        };
        Ok(Peer {
            endpoint: endpoint.clone(),
            broker: Some(broker),
            cluster_id: metadata.cluster_id.clone(),
        })
    }

    pub(crate) fn refresh_by(&self, urgency: Urgency) {
        let mut state = self.state();
        if urgency > state.urgency {
            state.urgency = urgency;
            self.0.refresh.notify_one();
        }
    }

    /// Logs that a broker, or the whole cluster, cannot be reached, unless that was said recently.
    pub(crate) fn warn(&self, broker: Option<BrokerId>, failure: &Failure) {
        let mut state = self.state();
        state
            .warned_at
            .retain(|_, at| now() < *at + WARNING_INTERVAL);
        if let Entry::Vacant(unwarned) = state.warned_at.entry(broker) {
            unwarned.insert(now());
            drop(state);
            tracing::warn!("{failure}; trying again");
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

impl State {
    pub(crate) fn tell_watchers(&self) {
        for watcher in self.watchers.values() {
            watcher.news.notify_one();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.refresh.notify_one();
    }
}
