//! A SASL session that expires, and its renewal on the same socket (KIP-368).
//!
//! A broker hangs up on any request that it *reads* after the expiry, except on the handshake of a
//! renewal. So an idle connection needs none until it is used again. And it reads a request only
//! after it has answered the one before, so nothing may wait on the wire behind a parked request
//! that could outlast the session.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ottla_protocol::{Failure, Kind, after};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::connection::Shared;
use crate::task::Call;
use crate::{Authentication, BoxFuture, Connection, now};

/// A broker refuses a renewal that begins sooner after the last one began.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// The low end of the 85 to 95% at which Java's client renews.
const USABLE_SHARE: f64 = 0.85;

pub(crate) struct Session {
    sasl: Arc<dyn Authentication>,
    shared: Arc<Shared>,
    state: State,
}

enum State {
    /// The session that the connection was opened with; see [`Shared::first_session_due`].
    First,
    Renewing {
        exchange: BoxFuture<'static, Result<Option<Duration>, Failure>>,
        /// The exchange's requests, which pass those that are held.
        calls: mpsc::UnboundedReceiver<Call>,
    },
    Renewed {
        at: Instant,
        due: Option<Instant>,
    },
}

/// When a session that begins now must be renewed before any other request is sent.
///
/// What is left must cover the requests that are on the wire by then, so a short session is renewed
/// as early as halfway.
pub(crate) fn due(lifetime: Duration, request_timeout: Duration) -> Instant {
    let usable = lifetime.mul_f64(USABLE_SHARE);
    let usable = usable.min(lifetime.saturating_sub(request_timeout));
    after(now(), usable.max(lifetime / 2))
}

impl Session {
    /// Gives `None` for a connection without SASL.
    pub(crate) fn of(shared: &Arc<Shared>) -> Option<Self> {
        Some(Self {
            sasl: shared.options.security.sasl.clone()?,
            shared: shared.clone(),
            state: State::First,
        })
    }

    /// Whether a request may be sent that the broker will read at `read_at`.
    pub(crate) fn admits(&self, read_at: Instant) -> bool {
        let is_renewing = matches!(self.state, State::Renewing { .. });
        !is_renewing && self.due().is_none_or(|due| read_at < due)
    }

    /// From when on the next renewal may begin.
    pub(crate) fn renewable_at(&self) -> Option<Instant> {
        match self.state {
            State::Renewed { at, due } => due.map(|due| due.max(at + RENEWAL_INTERVAL)),
            _ => self.due(),
        }
    }

    /// Begins a renewal if it is time. Nothing may be in flight.
    pub(crate) fn renew_if_due(&mut self, now: Instant) {
        if self
            .renewable_at()
            .is_none_or(|renewable_at| now < renewable_at)
        {
            return;
        }
        let (connection, calls) = Connection::with_queue(self.shared.clone());
        let (sasl, limit) = (self.sasl.clone(), self.shared.options.setup_timeout);
        let exchange = Box::pin(async move {
            let renewed = timeout(limit, sasl.authenticate(&connection)).await;
            renewed
                .map_err(|_| Failure::new(Kind::Timeout, format!("no answer within {limit:?}")))?
        });
        self.state = State::Renewing { exchange, calls };
    }

    /// Advances a renewal, and gives the request that it wants sent.
    ///
    /// A failure is always retriable: a broker refuses a renewal under another principal, for
    /// example, and accepts the same credentials on a new connection.
    pub(crate) fn advance(&mut self, cx: &mut Context<'_>) -> Result<Option<Call>, Failure> {
        let State::Renewing { exchange, calls } = &mut self.state else {
            return Ok(None);
        };
        let Poll::Ready(renewed) = exchange.as_mut().poll(cx) else {
            return Ok(calls.try_recv().ok());
        };
        let Shared { peer, options, .. } = &*self.shared;
        let lifetime = renewed.map_err(|cause| {
            let message = format!("the connection to {peer} could not renew its SASL session");
            Failure::new(Kind::Network, message).caused_by(cause)
        })?;
        tracing::debug!(%peer, ?lifetime, "a SASL session was renewed");
        self.state = State::Renewed {
            at: now(),
            due: lifetime.map(|lifetime| due(lifetime, options.request_timeout)),
        };
        Ok(None)
    }

    fn due(&self) -> Option<Instant> {
        match self.state {
            State::First => self.shared.first_session_due.get().copied(),
            State::Renewing { .. } => None,
            State::Renewed { due, .. } => due,
        }
    }
}
