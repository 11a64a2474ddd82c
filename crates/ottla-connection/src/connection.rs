//! The handle through which requests reach a socket's task.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use ottla_memory::{Budget, lock};
use ottla_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse};
use ottla_protocol::{
    Api, BrokerId, BrokerVersions, Endpoint, Failure, Frame, Kind, Produce, StrBytes, Versioned,
    after, decode_response,
};
use tokio::sync::{mpsc, oneshot};

use crate::task::{Call, Task};
use crate::{Connector, Security, Stream, now, session};

/// How connections are made and kept.
#[derive(Clone)]
pub struct Options {
    /// Opens the streams.
    pub connector: Arc<dyn Connector>,
    /// Encrypts and authenticates them.
    pub security: Security,
    /// Sent unchanged in every request.
    pub client_id: StrBytes,
    /// Covers name look-up, connecting, TLS, the first exchange and SASL together.
    pub setup_timeout: Duration,
    /// Covers queueing, writing and the reply, beyond what the broker is asked to wait.
    pub request_timeout: Duration,
    /// A connection closes after this long without a request.
    pub max_idle: Duration,
    /// How many requests may await their replies.
    pub max_in_flight: usize,
    /// The largest reply that is accepted.
    pub max_response_bytes: usize,
    /// Where replies are read into, if they count against a budget.
    pub buffers: Option<Budget>,
}

/// Whom a connection is meant to reach.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    /// The address.
    pub endpoint: Endpoint,
    /// The broker expected there. A bootstrap address may lead to any.
    pub broker: Option<BrokerId>,
    /// The cluster expected there.
    pub cluster_id: Option<String>,
}

/// An open connection. It closes when its last clone and its last awaited reply are dropped.
#[derive(Clone)]
pub struct Connection {
    calls: mpsc::UnboundedSender<Call>,
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) peer: Peer,
    pub(crate) options: Options,
    pub(crate) versions: OnceLock<BrokerVersions>,
    /// When the SASL session that the connection was opened with must be renewed, if ever.
    pub(crate) first_session_due: OnceLock<Instant>,
    pub(crate) throttled_until: Mutex<Option<Instant>>,
    pub(crate) ended: OnceLock<Failure>,
}

impl Connection {
    pub(crate) fn start(stream: Box<dyn Stream>, peer: Peer, options: Options) -> Self {
        let shared = Arc::new(Shared {
            peer,
            options,
            versions: OnceLock::new(),
            first_session_due: OnceLock::new(),
            throttled_until: Mutex::default(),
            ended: OnceLock::new(),
        });
        let (connection, calls) = Self::with_queue(shared.clone());
        tokio::spawn(Task::new(stream, calls, shared).run());
        connection
    }

    /// A handle whose requests go into a new queue.
    pub(crate) fn with_queue(shared: Arc<Shared>) -> (Self, mpsc::UnboundedReceiver<Call>) {
        let (calls, receiver) = mpsc::unbounded_channel();
        (Self { calls, shared }, receiver)
    }

    /// Whom the connection was opened to.
    pub fn peer(&self) -> &Peer {
        &self.shared.peer
    }

    /// Whether a request sent now could still be answered.
    pub fn is_open(&self) -> bool {
        !self.calls.is_closed()
    }

    /// For how much longer a quota makes the broker ignore this connection.
    pub fn throttle(&self) -> Option<Duration> {
        let until = (*lock(&self.shared.throttled_until))?;
        until.checked_duration_since(now())
    }

    /// What the broker speaks.
    pub fn versions(&self) -> &BrokerVersions {
        self.shared.versions.get_or_init(BrokerVersions::default)
    }

    /// Queues a request at once, in the highest version that both sides speak, and gives its reply.
    pub fn call<R: Api>(
        &self,
        request: Versioned<R>,
    ) -> impl Future<Output = Result<R::Response, Failure>> + use<R> {
        let version = self.versions().choose(R::KEY, &request.versions);
        self.call_in(request.request, version)
    }

    /// Queues a Produce request at once. With `acks=0` it gives `None` when the request is written.
    pub fn produce(
        &self,
        request: &Produce,
    ) -> impl Future<Output = Result<Option<ProduceResponse>, Failure>> + use<> {
        let version = self.versions().choose(ApiKey::Produce, &request.spoken());
        let frame =
            version.and_then(|version| request.frame(version, &self.shared.options.client_id));
        self.exchange::<ProduceRequest>(frame)
    }

    pub(crate) fn call_in<R: Api>(
        &self,
        request: R,
        version: Result<i16, Failure>,
    ) -> impl Future<Output = Result<R::Response, Failure>> + use<R> {
        let client_id = &self.shared.options.client_id;
        let frame = version.and_then(|version| Frame::new(request, version, client_id));
        let reply = self.exchange::<R>(frame);
        async {
            let response = reply.await?;
            Ok(response.expect("only a Produce request goes without a reply"))
        }
    }

    pub(crate) fn learn(&self, versions: BrokerVersions) {
        self.shared.versions.get_or_init(|| versions);
    }

    pub(crate) fn options(&self) -> &Options {
        &self.shared.options
    }

    pub(crate) fn begin_session(&self, lifetime: Duration) {
        let due = session::due(lifetime, self.options().request_timeout);
        self.shared.first_session_due.get_or_init(|| due);
    }

    fn exchange<R: Api>(
        &self,
        frame: Result<Frame, Failure>,
    ) -> impl Future<Output = Result<Option<R::Response>, Failure>> + use<R> {
        let queued = frame.map(|frame| self.enqueue::<R>(frame));
        let connection = self.clone();
        async move {
            let broker = connection.peer().broker;
            let reply = queued.map_err(|failure| failure.at_broker(broker))?;
            reply.await.unwrap_or_else(|_| Err(connection.why_closed()))
        }
    }

    fn enqueue<R: Api>(
        &self,
        frame: Frame,
    ) -> oneshot::Receiver<Result<Option<R::Response>, Failure>> {
        let (sender, receiver) = oneshot::channel();
        let version = frame.version;
        let broker = self.peer().broker;
        let on_reply = move |reply: Result<Option<Bytes>, Failure>| {
            let decode = |bytes| {
                let response = decode_response::<R>(bytes, version);
                response.map_err(|failure| failure.at_broker(broker).unanswered())
            };
            let response = reply.and_then(|bytes| bytes.map(decode).transpose());
            let throttle_ms = match &response {
                Ok(response) => Ok(response.as_ref().map_or(0, R::throttle_ms)),
                Err(failure) => Err(failure.clone()),
            };
            // Nobody is listening if the caller dropped its future.
            let _ = sender.send(response);
            throttle_ms
        };
        let patience = self
            .options()
            .request_timeout
            .saturating_add(frame.parks_for);
        // On a closed connection the call is dropped here, which the receiver sees.
        let _ = self.calls.send(Call {
            deadline: after(now(), patience),
            frame,
            on_reply: Box::new(on_reply),
        });
        receiver
    }

    fn why_closed(&self) -> Failure {
        self.shared.ended.get().cloned().unwrap_or_else(|| {
            let message = "the runtime that ran the client has shut down";
            Failure::new(Kind::Closed, message).unanswered()
        })
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.broker {
            Some(broker) => write!(f, "broker {broker} at {}", self.endpoint),
            None => write!(f, "the broker at {}", self.endpoint),
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Connection({})", self.peer())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
