//! Requests that any broker can answer, sent so that a dead or frozen one cannot hold them up.

use std::sync::Arc;
use std::time::Duration;

use ottla_connection::{Connection, Peer, first_success, now};
use ottla_protocol::{Api, Failure, Versioned};

use crate::Cluster;

/// How long a broker has to answer before the next is asked as well.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);

/// A way to a broker.
enum Route {
    Open(Connection),
    ToDial(Peer),
}

impl Cluster {
    /// Asks the broker that answered last and, if it fails or is slow, the other known brokers and
    /// then the seeds (KIP-899). So the request must be harmless to repeat.
    pub async fn ask_any<R: Api>(&self, request: Versioned<R>) -> Result<R::Response, Failure> {
        let (mut seeking, asked) = (None, now());
        if self.current().is_none() {
            seeking = Some(self.0.seeking.lock().await);
        }
        let current = self.current();
        if current.is_some() {
            seeking = None;
        }
        // Each partition retries by itself, and each search dials the whole cluster.
        if let Some(dialler) = &seeking {
            dialler
                .wait(None, asked)
                .await
                .map_err(Failure::before_sending)?;
        }

        let peers = self.candidates(current.as_ref().map(Connection::peer));
        let others = peers.into_iter().map(Route::ToDial);
        let routes = current.map(Route::Open).into_iter().chain(others);
        // Few attempts ever start, and a copy for each would cost brokers times topics.
        let request = Arc::new(request);
        let attempts = routes.map(|route| {
            let (cluster, request) = (self.clone(), request.clone());
            async move {
                let connection = match route {
                    Route::Open(connection) => connection,
                    Route::ToDial(peer) => {
                        Connection::open(&peer, cluster.connection_options()).await?
                    }
                };
                let request = Arc::unwrap_or_clone(request);
                Ok((connection.call(request).await?, connection))
            }
        });
        let answered = first_success(attempts.collect(), PATIENCE).await;
        if let Some(dialler) = &mut seeking {
            // A lasting failure may be about this request, and say nothing of the others.
            let passing = answered.as_ref().err().filter(|it| it.is_retriable());
            dialler.note(self, None, passing.cloned());
        }
        let (response, connection) = answered?;
        self.state().any = Some(connection);
        Ok(response)
    }

    /// The connection that answered last, if it is still open.
    pub(crate) fn current(&self) -> Option<Connection> {
        self.state().any.clone().filter(Connection::is_open)
    }

    /// The known brokers in random order, so that clients spread over them.
    pub(crate) fn known_peers(&self) -> Vec<Peer> {
        let metadata = self.metadata();
        let brokers = metadata.brokers.keys();
        let mut peers: Vec<_> = brokers.filter_map(|id| self.peer(*id).ok()).collect();
        self.state().rng.shuffle(&mut peers);
        peers
    }

    fn candidates(&self, already_asked: Option<&Peer>) -> Vec<Peer> {
        let mut peers = self.known_peers();
        let mut seeds = match self.0.settings.rebootstraps || peers.is_empty() {
            true => self.0.settings.seeds.clone(),
            false => Vec::new(),
        };
        self.state().rng.shuffle(&mut seeds);
        peers.extend(seeds.into_iter().map(|endpoint| Peer {
            endpoint,
            broker: None,
            cluster_id: None,
        }));
        // A second connection to a broker that is only slow would not be answered sooner.
        peers.retain(|peer| already_asked.is_none_or(|asked| asked.endpoint != peer.endpoint));
        peers
    }
}
