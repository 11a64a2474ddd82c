//! The task that owns a socket.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use ottla_memory::lock;
use ottla_protocol::messages::ApiKey;
use ottla_protocol::{Failure, Frame, Kind, Nag, after, earliest};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;

use crate::connection::Shared;
use crate::ending::Progress;
use crate::reader::FrameReader;
use crate::session::Session;
use crate::{Alarm, Stream, now};

/// The correlation id of requests that expect no reply. Some services answer them anyway, and
/// this is how those answers are told apart and discarded.
const UNWANTED: i32 = i32::MAX;

/// The most pieces in one vectored write, which Linux and macOS limit to 1,024.
const MAX_PIECES: usize = 512;

/// Takes a reply, or `None` once a request without one is written. Gives the broker's throttle time
/// in milliseconds, or the reason why the reply cannot be trusted.
type OnReply = Box<dyn FnOnce(Result<Option<Bytes>, Failure>) -> Result<i32, Failure> + Send>;

/// A request on its way to the task.
pub(crate) struct Call {
    pub(crate) frame: Frame,
    pub(crate) deadline: Instant,
    pub(crate) on_reply: OnReply,
}

/// A request that is being written, or awaits its reply.
struct Sent {
    key: ApiKey,
    correlation_id: i32,
    /// How many bytes the stream will have carried with the last of this request.
    ends_at: u64,
    parks_for: Duration,
    deadline: Instant,
    on_reply: OnReply,
}

pub(crate) struct Task {
    stream: Box<dyn Stream>,
    calls: mpsc::UnboundedReceiver<Call>,
    shared: Arc<Shared>,
    waiting: VecDeque<Call>,
    in_flight: VecDeque<Sent>,
    next_correlation_id: i32,
    unwritten: VecDeque<Bytes>,
    bytes_accepted: u64,
    bytes_written: u64,
    reader: FrameReader,
    progress: Progress,
    session: Option<Session>,
    /// The end of the latest throttle. The broker reads nothing until then (KIP-219).
    quiet_until: Instant,
    throttle_warnings: Nag,
    last_used: Instant,
    alarm: Alarm,
}

impl Task {
    pub(crate) fn new(
        stream: Box<dyn Stream>,
        calls: mpsc::UnboundedReceiver<Call>,
        shared: Arc<Shared>,
    ) -> Self {
        let options = &shared.options;
        Self {
            reader: FrameReader::new(options.buffers.clone(), options.max_response_bytes),
            progress: Progress::Unanswered,
            session: Session::of(&shared),
            stream,
            calls,
            shared,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            next_correlation_id: 0,
            unwritten: VecDeque::new(),
            bytes_accepted: 0,
            bytes_written: 0,
            quiet_until: now(),
            throttle_warnings: Nag::default(),
            last_used: now(),
            alarm: Alarm::default(),
        }
    }

    pub(crate) async fn run(mut self) {
        let Err(failure) = poll_fn(|cx| self.poll(cx)).await;
        let failure = failure.at_broker(self.shared.peer.broker);
        tracing::debug!(%failure, "a connection closed");
        self.shared.ended.get_or_init(|| failure.clone());
        self.calls.close();
        drop(self.unwritten);
        for sent in self.in_flight {
            // A broker acts only on whole frames.
            let failure = match sent.ends_at <= self.bytes_written {
                true => failure.clone().unanswered(),
                false => failure.clone(),
            };
            let _ = (sent.on_reply)(Err(failure));
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Infallible, Failure>> {
        loop {
            while let Poll::Ready(call) = self.calls.poll_recv(cx) {
                let unneeded = || self.shared.failure(Kind::Network, "is no longer needed");
                self.waiting.push_back(call.ok_or_else(unneeded)?);
            }
            // Replies come before deadlines: after a pause of the whole process both are due.
            while self.poll_reply(cx)?.is_ready() {}
            self.tend_session(cx)?;
            let resumption = self.admit();
            if self.poll_write(cx)?.is_ready() && self.complete_unanswerable() {
                continue;
            }
            let expiry = self.expiry();
            let deadline = earliest([Some(expiry), resumption]);
            ready!(self.alarm.poll_until(cx, deadline));
            if now() >= expiry {
                return Poll::Ready(Err(self.expired()));
            }
        }
    }

    fn has_room(&self) -> bool {
        self.in_flight.len() < self.shared.options.max_in_flight
    }

    fn tend_session(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        if self.in_flight.is_empty() && !self.waiting.is_empty() {
            let now = now();
            if now >= self.quiet_until {
                // Time that a request was held for the session is no sign of a dead broker.
                self.quiet_until = now;
                session.renew_if_due(now);
            }
        }
        if let Some(call) = session.advance(cx)? {
            self.put_in_flight(call);
        }
        Ok(())
    }

    /// Sends what may be sent. If only time holds the rest back, says until when.
    fn admit(&mut self) -> Option<Instant> {
        while !self.waiting.is_empty() && self.has_room() {
            self.last_used = now();
            if self.last_used < self.quiet_until {
                return Some(self.quiet_until);
            }
            if let Some(session) = &self.session {
                let parked = self.in_flight.iter().map(|sent| sent.parks_for);
                if !session.admits(after(self.last_used, parked.sum())) {
                    return session.renewable_at().filter(|_| self.in_flight.is_empty());
                }
            }
            let call = self.waiting.pop_front()?;
            self.put_in_flight(call);
        }
        None
    }

    fn put_in_flight(&mut self, call: Call) {
        let mut correlation_id = UNWANTED;
        if call.frame.expects_reply {
            correlation_id = self.next_correlation_id;
            self.next_correlation_id = (correlation_id + 1) % UNWANTED;
        }
        let (key, parks_for) = (call.frame.key, call.frame.parks_for);
        for piece in call.frame.into_pieces(correlation_id) {
            self.bytes_accepted += piece.len() as u64;
            self.unwritten.push_back(piece);
        }
        self.in_flight.push_back(Sent {
            key,
            correlation_id,
            ends_at: self.bytes_accepted,
            parks_for,
            deadline: call.deadline,
            on_reply: call.on_reply,
        });
    }

    /// Ready when everything is written.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        while !self.unwritten.is_empty() {
            let pieces = self.unwritten.iter().take(MAX_PIECES);
            let pieces: Vec<_> = pieces.map(|piece| IoSlice::new(piece)).collect();
            let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &pieces));
            let mut written = match written {
                Ok(0) => return Poll::Ready(Err(self.broken(io::ErrorKind::WriteZero.into()))),
                Ok(written) => written,
                Err(error) => return Poll::Ready(Err(self.broken(error))),
            };
            self.bytes_written += written as u64;
            while let Some(piece) = self.unwritten.pop_front_if(|piece| piece.len() <= written) {
                written -= piece.len();
            }
            if let Some(piece) = self.unwritten.front_mut() {
                piece.advance(written);
            }
        }
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        flushed.map_err(|error| self.broken(error))
    }

    /// Ends the written requests that expect no reply, and says whether there were any.
    fn complete_unanswerable(&mut self) -> bool {
        let before = self.in_flight.len();
        let wants_no_reply = |sent: &mut Sent| sent.correlation_id == UNWANTED;
        while let Some(sent) = self.in_flight.pop_front_if(wants_no_reply) {
            let _ = (sent.on_reply)(Ok(None));
        }
        self.in_flight.len() < before
    }

    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let expected = self.in_flight.front().map(|sent| sent.correlation_id);
        let is_expected = |id| id == UNWANTED || Some(id) == expected;
        let frame = ready!(self.reader.poll_frame(cx, &mut *self.stream, is_expected));
        let frame = frame.map_err(|error| self.shared.unreadable(error, self.progress))?;
        let is_wanted = !frame.starts_with(&UNWANTED.to_be_bytes());
        if let Some(sent) = self.in_flight.pop_front_if(|_| is_wanted) {
            self.progress = match sent.key {
                ApiKey::ApiVersions => Progress::Greeted,
                _ => Progress::Served,
            };
            let throttle_ms = (sent.on_reply)(Ok(Some(frame)))?;
            self.last_used = now();
            if let Ok(throttle_ms @ 1..) = u64::try_from(throttle_ms) {
                self.throttle(Duration::from_millis(throttle_ms));
            }
        }
        Poll::Ready(Ok(()))
    }

    fn throttle(&mut self, time: Duration) {
        self.quiet_until = self.quiet_until.max(after(self.last_used, time));
        *lock(&self.shared.throttled_until) = Some(self.quiet_until);
        if let Some(others) = self.throttle_warnings.permit(self.last_used) {
            let peer = &self.shared.peer;
            tracing::warn!("{peer} throttles this client for {time:?}; check its quotas{others}");
        }
    }

    /// When the connection will have waited too long for a reply, or been idle too long.
    fn expiry(&self) -> Instant {
        let options = &self.shared.options;
        let in_flight = self.in_flight.front().map(|sent| sent.deadline);
        match in_flight.or(self.waiting.front().map(|call| call.deadline)) {
            // Time under a throttle is no sign of a dead broker.
            Some(deadline) => deadline.max(after(self.quiet_until, options.request_timeout)),
            None => after(self.last_used, options.max_idle),
        }
    }

    fn expired(&self) -> Failure {
        let Some(sent) = self.in_flight.front() else {
            return self
                .shared
                .failure(Kind::Network, "was idle for connections.max.idle.ms");
        };
        let message = format!(
            "{} did not answer a {:?} request within {:?} (request.timeout.ms)",
            self.shared.peer, sent.key, self.shared.options.request_timeout
        );
        Failure::new(Kind::Timeout, message)
    }

    fn broken(&self, error: io::Error) -> Failure {
        self.shared.broken(error, self.progress)
    }
}
