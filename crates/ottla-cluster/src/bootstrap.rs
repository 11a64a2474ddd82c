//! The first contact, which fails at once and by name where nothing could ever work.

use fastrand::Rng;
use ottla_connection::{Connection, first_success, now};
use ottla_protocol::{Failure, Kind, after};
use tokio::time::sleep;

use crate::any_broker::PATIENCE;
use crate::{Cluster, Settings};

impl Cluster {
    /// Learns the brokers from a seed, and starts the refresh task on the current runtime.
    pub async fn connect(settings: Settings, rng: Rng) -> Result<Self, Failure> {
        let deadline = after(now(), settings.patience_at_start);
        let backoff = settings.reconnect;
        let cluster = Self::new(settings, rng);
        let mut failures = 0;
        while let Err(failure) = cluster.meet().await {
            failures += 1;
            let delay = backoff.delay(failures, &mut cluster.state().rng);
            if !failure.is_retriable() || after(now(), delay) >= deadline {
                return Err(failure);
            }
            cluster.warn(None, &failure);
            sleep(delay).await;
        }
        cluster.start_refreshing();
        Ok(cluster)
    }

    async fn meet(&self) -> Result<(), Failure> {
        self.load_metadata().await?;
        let advertised = self.known_peers();
        let reached = self
            .current()
            .map(|connection| connection.peer().endpoint.clone());
        if advertised
            .iter()
            .any(|peer| Some(&peer.endpoint) == reached.as_ref())
        {
            return Ok(());
        }

        // All later requests go to advertised addresses. If none works from here, every send would
        // only time out.
        let attempts = advertised.into_iter().map(|peer| {
            let cluster = self.clone();
            async move { Connection::open(&peer, cluster.connection_options()).await }
        });
        let connection = first_success(attempts.collect(), PATIENCE).await.map_err(|cause| {
            let message = "a bootstrap server answered, but no address that the cluster advertises \
                           can be reached from here; check the brokers' advertised.listeners";
            Failure::new(Kind::Network, message).after(Some(&cause))
        })?;
        self.state().any = Some(connection);
        Ok(())
    }
}
