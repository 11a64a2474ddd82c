//! One client's connection to one broker: a request at a time, as in Kafka.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use super::Shared;
use crate::handlers::fetch::ParkedFetch;
use crate::handlers::groups::{join_reply, sync_reply};
use crate::handlers::{Call, Handler, Outcome};
use crate::state::brokers::Status;
use crate::{Action, ErrorCode};

pub(super) struct Connection<S> {
    shared: Arc<Shared>,
    broker: i32,
    stream: BufReader<S>,
}

/// The connection is over, whichever side ended it.
struct Closed;

impl From<io::Error> for Closed {
    fn from(_: io::Error) -> Self {
        Self
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    pub(super) fn new(shared: Arc<Shared>, broker: i32, stream: S) -> Self {
        Self {
            shared,
            broker,
            stream: BufReader::new(stream),
        }
    }

    pub(super) async fn run(mut self) {
        while self.serve_request().await.is_ok() {}
    }

    async fn serve_request(&mut self) -> Result<(), Closed> {
        let frame = self.read_frame().await?;
        let received = self
            .shared
            .update(|state, _| Call::receive(frame, self.broker, state));
        let (call, handler) = received.map_err(|reason| self.refuse(&reason))?;

        match call.fault.action() {
            Some(Action::Drop) => return self.go_silent().await,
            Some(Action::Close) => return Err(Closed),
            Some(Action::ReplyBody(body)) => return self.write(&call.frame(body)).await,
            Some(Action::ReplyRaw(bytes)) => return self.write(bytes).await,
            Some(Action::Delay(time)) => sleep(*time).await,
            _ => {}
        }
        let body = self.execute(&call, handler.as_ref()).await?;
        let reply = body.map(|body| call.frame(&body)).unwrap_or_default();
        match call.fault.action() {
            Some(Action::DropReply) => self.go_silent().await,
            Some(Action::CloseAfterEffect) => Err(Closed),
            Some(Action::CutReply(len)) => {
                self.write(&reply[..reply.len().saturating_sub(1).min(*len)])
                    .await?;
                Err(Closed)
            }
            Some(Action::DelayReply(time)) => {
                sleep(*time).await;
                self.write(&reply).await
            }
            Some(Action::Throttle(time)) => {
                self.write(&reply).await?;
                sleep(*time).await;
                Ok(())
            }
            _ => self.write(&reply).await,
        }
    }

    async fn read_frame(&mut self) -> Result<Bytes, Closed> {
        let (max_idle, max_len) = {
            let configs = &self.shared.state().settings.broker;
            (
                configs.number("connections.max.idle.ms"),
                configs.size("socket.request.max.bytes"),
            )
        };
        let max_idle = u64::try_from(max_idle).map_or(Duration::MAX, Duration::from_millis);
        let len = timeout(max_idle, self.stream.read_u32())
            .await
            .map_err(|_| Closed)?? as usize;
        running(&self.shared, self.broker).await?;
        if len > max_len {
            return Err(self.refuse(&format!("{len} bytes exceed `socket.request.max.bytes`")));
        }
        let mut frame = vec![0; len];
        self.stream.read_exact(&mut frame).await?;
        Ok(frame.into())
    }

    /// The reply's body, if the request has a reply.
    async fn execute(
        &mut self,
        call: &Call,
        handler: &dyn Handler,
    ) -> Result<Option<Bytes>, Closed> {
        running(&self.shared, self.broker).await?;
        let outcome = self
            .shared
            .update(|state, now| handler.handle(state, call, now));
        tokio::select! {
            biased;
            body = settle(&self.shared, call, outcome) => body,
            closed = hang_up(&mut self.stream) => Err(closed),
        }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Closed> {
        running(&self.shared, self.broker).await?;
        Ok(self.stream.write_all(bytes).await?)
    }

    async fn go_silent(&mut self) -> Result<(), Closed> {
        tokio::io::copy_buf(&mut self.stream, &mut tokio::io::sink()).await?;
        Err(Closed)
    }

    fn refuse(&self, reason: &str) -> Closed {
        tracing::warn!(broker = self.broker, "closing a connection: {reason}");
        Closed
    }
}

/// Waits for as long as the broker is frozen.
async fn running(shared: &Shared, broker: i32) -> Result<(), Closed> {
    let thawed = shared.wait_for(|state| match state.brokers[&broker].status {
        Status::Running => Some(Ok(())),
        Status::Stopped => Some(Err(Closed)),
        Status::Frozen => None,
    });
    thawed.await
}

async fn settle(shared: &Shared, call: &Call, outcome: Outcome) -> Result<Option<Bytes>, Closed> {
    let abandoned = ErrorCode::UNKNOWN_MEMBER_ID;
    let body = match outcome {
        Outcome::NoReply => return Ok(None),
        Outcome::Close => return Err(Closed),
        Outcome::Reply(body) => body,
        Outcome::Fetching(fetch) => await_fetch(shared, call, &fetch).await,
        Outcome::Joining(awaited) => join_reply(awaited.await.unwrap_or(Err(abandoned)), call),
        Outcome::Syncing(awaited) => sync_reply(awaited.await.unwrap_or(Err(abandoned)), call),
    };
    Ok(Some(body))
}

async fn await_fetch(shared: &Shared, call: &Call, fetch: &ParkedFetch) -> Bytes {
    loop {
        let stirred = shared.stirred[&call.broker].notified();
        if let Some(body) = fetch.try_answer(&mut shared.state(), call, shared.now()) {
            return body;
        }
        tokio::select! {
            biased;
            () = shared.sleep_until(fetch.deadline) => {}
            () = stirred => {}
        }
    }
}

/// Resolves if the client hangs up with no further request waiting to be read.
async fn hang_up<S: AsyncRead + Unpin>(stream: &mut BufReader<S>) -> Closed {
    if stream
        .fill_buf()
        .await
        .is_ok_and(|waiting| !waiting.is_empty())
    {
        std::future::pending::<()>().await;
    }
    Closed
}
