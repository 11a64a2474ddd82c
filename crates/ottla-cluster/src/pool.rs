//! One owner's connections for one kind of request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ottla_connection::{Connection, Options, Peer, now};
use ottla_memory::lock;
use ottla_protocol::{Api, BrokerId, Failure, Versioned};

use crate::Cluster;
use crate::dialler::Dialler;

/// At most one connection to each broker, opened when needed. They close with the last clone.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Shared>);

/// A [`Pool`] that may be gone.
#[derive(Debug, Clone)]
pub struct WeakPool(Weak<Shared>);

#[derive(Debug)]
struct Shared {
    cluster: Cluster,
    options: Options,
    links: Mutex<BTreeMap<BrokerId, Link>>,
}

#[derive(Debug, Default)]
struct Link {
    /// With the cluster's generation at the time that it was opened.
    open: Option<(Connection, u64)>,
    dialler: Arc<tokio::sync::Mutex<Dialler>>,
}

impl Pool {
    /// An empty pool whose connections are opened with `options`.
    pub fn new(cluster: &Cluster, options: Options) -> Self {
        Self(Arc::new(Shared {
            cluster: cluster.clone(),
            options,
            links: Mutex::default(),
        }))
    }

    /// The connection to a broker, if one is open to where that broker is now.
    pub fn ready(&self, broker: BrokerId) -> Option<Connection> {
        let connection = self.open_to(broker)?;
        let metadata = self.0.cluster.metadata();
        let listed = metadata.brokers.get(&broker)?;
        (listed.endpoint == connection.peer().endpoint).then_some(connection)
    }

    /// The connection to a broker. If there is none, waits out the back-off and dials once.
    pub async fn connect(&self, broker: BrokerId) -> Result<Connection, Failure> {
        if let Some(connection) = self.ready(broker) {
            return Ok(connection);
        }
        match self.0.cluster.peer(broker) {
            Ok(peer) => self.connect_to(broker, peer).await,
            Err(unlisted) => {
                self.0.cluster.refresh();
                Err(unlisted)
            }
        }
    }

    /// Sends a request to a broker, once.
    pub async fn call<R: Api>(
        &self,
        broker: BrokerId,
        request: Versioned<R>,
    ) -> Result<R::Response, Failure> {
        let connection = self.connect(broker).await?;
        let response = connection.call(request).await;
        response.inspect_err(|_| self.0.cluster.refresh())
    }

    /// Lets go of the connection to a broker. It closes when its last awaited reply is dropped.
    pub fn disconnect(&self, broker: BrokerId) {
        lock(&self.0.links).entry(broker).or_default().open = None;
    }

    /// Lets go of every connection.
    pub fn disconnect_all(&self) {
        lock(&self.0.links)
            .values_mut()
            .for_each(|link| link.open = None);
    }

    /// The brokers that throttle these connections, and for how much longer.
    pub fn throttles(&self) -> Vec<(BrokerId, Duration)> {
        let links = lock(&self.0.links);
        let throttle = |(broker, link): (&BrokerId, &Link)| {
            let (connection, _) = link.open.as_ref()?;
            Some((*broker, connection.throttle()?))
        };
        links.iter().filter_map(throttle).collect()
    }

    /// A reference that keeps no connection open.
    pub fn downgrade(&self) -> WeakPool {
        WeakPool(Arc::downgrade(&self.0))
    }

    /// An empty pool like this one.
    pub fn another(&self) -> Self {
        Self::new(&self.0.cluster, self.0.options.clone())
    }

    /// The cluster that it connects to.
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub(crate) async fn connect_to(
        &self,
        broker: BrokerId,
        peer: Peer,
    ) -> Result<Connection, Failure> {
        let reusable = || {
            self.open_to(broker)
                .filter(|open| open.peer().endpoint == peer.endpoint)
        };
        if let Some(connection) = reusable() {
            return Ok(connection);
        }
        let asked = now();
        let dialler = lock(&self.0.links)
            .entry(broker)
            .or_default()
            .dialler
            .clone();
        let mut dialler = dialler.lock().await;
        if let Some(connection) = reusable() {
            return Ok(connection);
        }
        dialler.wait(Some(&peer.endpoint), asked).await?;
        self.dial(broker, peer, &mut dialler).await
    }

    async fn dial(
        &self,
        broker: BrokerId,
        peer: Peer,
        dialler: &mut Dialler,
    ) -> Result<Connection, Failure> {
        let cluster = &self.0.cluster;
        let generation = cluster.state().generation;
        let opened = Connection::open(&peer, &self.0.options).await;
        if let Err(failure) = &opened {
            cluster.warn(Some(broker), failure);
            cluster.refresh();
        }
        dialler.note(cluster, Some(peer.endpoint), opened.as_ref().err().cloned());
        let open = opened.clone().ok().map(|open| (open, generation));
        lock(&self.0.links).entry(broker).or_default().open = open;
        opened
    }

    fn open_to(&self, broker: BrokerId) -> Option<Connection> {
        let (connection, generation) = lock(&self.0.links).get(&broker)?.open.clone()?;
        let is_current = generation == self.0.cluster.state().generation;
        (is_current && connection.is_open()).then_some(connection)
    }
}

impl WeakPool {
    /// The pool, while its owner has it.
    pub fn upgrade(&self) -> Option<Pool> {
        self.0.upgrade().map(Pool)
    }
}
