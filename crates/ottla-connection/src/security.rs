//! Where TLS and SASL plug in, and when a broker's refusal is believed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io};

use ottla_memory::lock;
use ottla_protocol::{Code, Failure, Kind, after};

use crate::{BoxFuture, Connection, Peer, Stream, now};

/// Refusals further apart than this are separate incidents.
const INCIDENT_GAP: Duration = Duration::from_secs(60);

/// A stream that is being opened.
pub type Opening<'a> = BoxFuture<'a, Result<Box<dyn Stream>, Failure>>;

/// Encrypts streams.
pub trait Encryption: Send + Sync + 'static {
    /// Loads the certificates, opens the stream and shakes hands over it.
    fn secure<'a>(&'a self, peer: &'a Peer, stream: Opening<'a>) -> Opening<'a>;

    /// The refusal that an error of such a stream stands for, if any.
    fn refusal(&self, peer: &Peer, error: &io::Error) -> Option<Failure>;
}

/// Authenticates connections.
pub trait Authentication: Send + Sync + 'static {
    /// Runs one whole exchange, and gives the session's lifetime if it has one.
    fn authenticate<'a>(
        &'a self,
        connection: &'a Connection,
    ) -> BoxFuture<'a, Result<Option<Duration>, Failure>>;
}

/// How all connections of one client are secured. By default they are not.
#[derive(Clone, Default)]
pub struct Security {
    pub(crate) tls: Option<Arc<dyn Encryption>>,
    pub(crate) sasl: Option<Arc<dyn Authentication>>,
    grace: Duration,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct History {
    was_accepted: bool,
    /// By address, those that have refused since they last accepted.
    incidents: BTreeMap<String, Incident>,
}

struct Incident {
    began: Instant,
    last_refusal: Instant,
}

impl Security {
    /// Once the client has been accepted, a broker must refuse it for `grace` to be believed. A
    /// password or a certificate is never rotated on both sides at the same instant.
    pub fn new(
        tls: Option<Arc<dyn Encryption>>,
        sasl: Option<Arc<dyn Authentication>>,
        grace: Duration,
    ) -> Self {
        Self {
            tls,
            sasl,
            grace,
            history: Arc::default(),
        }
    }

    /// Notes how opening a connection ended, and makes a refusal retriable within the grace.
    pub(crate) fn weigh<T>(&self, peer: &Peer, opened: Result<T, Failure>) -> Result<T, Failure> {
        let mut history = lock(&self.history);
        let address = peer.endpoint.to_string();
        match opened {
            Ok(connection) => {
                history.was_accepted = true;
                history.incidents.remove(&address);
                Ok(connection)
            }
            Err(failure) if is_refusal(&failure) && history.was_accepted => {
                let now = now();
                let incidents = &mut history.incidents;
                incidents.retain(|_, incident| now < incident.last_refusal + INCIDENT_GAP);
                let incident = incidents.entry(address).or_insert(Incident {
                    began: now,
                    last_refusal: now,
                });
                incident.last_refusal = now;
                match now < after(incident.began, self.grace) {
                    true => Err(failure.passing()),
                    false => Err(failure),
                }
            }
            Err(failure) => Err(failure),
        }
    }
}

/// Whether a broker has judged the SASL credentials, and not only limited the rate of logins.
pub(crate) fn is_refused_login(failure: &Failure) -> bool {
    failure.code() == Some(Code::SaslAuthenticationFailed) && !failure.is_retriable()
}

fn is_refusal(failure: &Failure) -> bool {
    failure.kind() == Kind::Authentication && !failure.is_retriable()
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security")
            .field("tls", &self.tls.is_some())
            .field("sasl", &self.sasl.is_some())
            .finish_non_exhaustive()
    }
}
