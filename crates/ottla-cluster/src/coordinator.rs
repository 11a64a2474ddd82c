//! Finding and following the coordinator of a group or of a transactional id.

use std::sync::{Arc, Mutex};

use ottla_connection::{Connection, Peer};
use ottla_memory::lock;
use ottla_protocol::messages::FindCoordinatorRequest;
use ottla_protocol::{
    BrokerId, Code, CoordinatorApi, Endpoint, Failure, Kind, StrBytes, Versioned,
};

use crate::{Cluster, Pool};

/// What a coordinator is for, numbered as in FindCoordinator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CoordinatorKind {
    /// A consumer group.
    Group = 0,
    /// A transactional id.
    Transaction = 1,
}

/// A coordinator, and one connection to it.
#[derive(Debug, Clone)]
pub struct Coordinator {
    whereabouts: Arc<Whereabouts>,
    pool: Pool,
}

#[derive(Debug)]
struct Whereabouts {
    cluster: Cluster,
    kind: CoordinatorKind,
    key: StrBytes,
    known: Mutex<Option<(BrokerId, Peer)>>,
    searching: tokio::sync::Mutex<()>,
}

impl Coordinator {
    /// A coordinator that is looked up when first needed, and reached through `pool`.
    pub fn new(pool: Pool, kind: CoordinatorKind, key: &str) -> Self {
        let whereabouts = Whereabouts {
            cluster: pool.cluster().clone(),
            kind,
            key: StrBytes::from_string(key.to_owned()),
            known: Mutex::default(),
            searching: tokio::sync::Mutex::default(),
        };
        Self {
            whereabouts: Arc::new(whereabouts),
            pool,
        }
    }

    /// The same coordinator on a connection of its own, for requests that park.
    pub fn separately(&self) -> Self {
        Self {
            whereabouts: self.whereabouts.clone(),
            pool: self.pool.another(),
        }
    }

    /// Sends a request, once. If the coordinator is gone or has moved, the next call looks it up.
    pub async fn call<R: CoordinatorApi>(
        &self,
        request: Versioned<R>,
    ) -> Result<R::Response, Failure> {
        let connection = self.connect().await?;
        let response = connection.call(request).await;
        let has_moved = match &response {
            Ok(response) => matches!(
                R::error(response),
                Some(
                    Code::NotCoordinator
                        | Code::CoordinatorNotAvailable
                        // One that has yet to hear that it was replaced can give these.
                        | Code::ProducerFenced
                        | Code::InvalidProducerIdMapping
                )
            ),
            Err(failure) => failure.is_retriable(),
        };
        if has_moved {
            self.whereabouts.forget(connection.peer());
        }
        response
    }

    /// The connection to the coordinator.
    pub async fn connect(&self) -> Result<Connection, Failure> {
        let (broker, peer) = self
            .whereabouts
            .find()
            .await
            .map_err(Failure::before_sending)?;
        let connection = self.pool.connect_to(broker, peer.clone()).await;
        connection.inspect_err(|_| self.whereabouts.forget(&peer))
    }

    /// Looks the coordinator up again for the next call, and uses a new connection for it.
    pub fn forget(&self) {
        *lock(&self.whereabouts.known) = None;
        self.pool.disconnect_all();
    }
}

impl Whereabouts {
    async fn find(&self) -> Result<(BrokerId, Peer), Failure> {
        let _only_searcher = self.searching.lock().await;
        if let Some(known) = lock(&self.known).clone() {
            return Ok(known);
        }
        let request = FindCoordinatorRequest::default()
            .with_key_type(self.kind as i8)
            .with_coordinator_keys(vec![self.key.clone()]);
        let response = self.cluster.ask_any(request.into()).await?;

        let owner = match self.kind {
            CoordinatorKind::Group => "group",
            CoordinatorKind::Transaction => "transactional id",
        };
        let message = format!("cannot find the coordinator of {owner} {}", self.key);
        let missing = || Failure::new(Kind::Protocol, format!("{message}: the reply names none"));
        let found = response.coordinators.first().ok_or_else(missing)?;
        if let Some(code) = Code::try_from_code(found.error_code) {
            return Err(Failure::refused(code, message));
        }
        let peer = Peer {
            endpoint: Endpoint::from_wire(&found.host, found.port).ok_or_else(missing)?,
            broker: Some(found.node_id.0),
            cluster_id: self.cluster.metadata().cluster_id.clone(),
        };
        Ok(lock(&self.known).insert((found.node_id.0, peer)).clone())
    }

    /// A late failure of the old coordinator must not discard the new one.
    fn forget(&self, failed: &Peer) {
        lock(&self.known).take_if(|(_, peer)| peer == failed);
    }
}
