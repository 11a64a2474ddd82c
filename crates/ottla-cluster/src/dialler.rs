//! Spacing out attempts to connect.

use std::time::Instant;

use ottla_connection::now;
use ottla_protocol::{Endpoint, Failure, after};
use tokio::time::sleep_until;

use crate::Cluster;

/// The reconnect back-off of one broker, or of the search for any. Callers queue for its lock.
#[derive(Debug, Default)]
pub(crate) struct Dialler {
    failures: u32,
    last: Option<Attempt>,
}

#[derive(Debug)]
struct Attempt {
    /// `None` for the search.
    endpoint: Option<Endpoint>,
    ended: Instant,
    next_allowed: Instant,
    failure: Option<Failure>,
}

impl Dialler {
    /// Waits out the back-off, for a caller that has queued since `asked`.
    pub(crate) async fn wait(
        &self,
        endpoint: Option<&Endpoint>,
        asked: Instant,
    ) -> Result<(), Failure> {
        let is_same_place = |last: &&Attempt| last.endpoint.as_ref() == endpoint;
        let Some(last) = self.last.as_ref().filter(is_same_place) else {
            return Ok(());
        };
        // Callers that queued behind one dial share its failure, or each would wait for all.
        if let Some(failure) = last.failure.as_ref().filter(|_| last.ended > asked) {
            return Err(failure.clone());
        }
        sleep_until(last.next_allowed.into()).await;
        Ok(())
    }

    /// A success counts too: a broker that accepts and then hangs up must not be dialled in a loop.
    pub(crate) fn note(
        &mut self,
        cluster: &Cluster,
        endpoint: Option<Endpoint>,
        failure: Option<Failure>,
    ) {
        self.failures = match failure {
            Some(_) => self.failures.saturating_add(1),
            None => 0,
        };
        let backoff = cluster.0.settings.reconnect;
        let delay = backoff.delay(self.failures, &mut cluster.state().rng);
        self.last = Some(Attempt {
            endpoint,
            ended: now(),
            next_allowed: after(now(), delay),
            failure,
        });
    }
}
