use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use ottla_connection::BoxFuture;

use crate::Result;

type Start = Box<dyn FnOnce(Option<Duration>) -> BoxFuture<'static, Result<()>> + Send>;

/// A flush or a close. Await it as it is, or give it a deadline first with [`Timed::within`].
#[must_use = "it does nothing until it is awaited"]
pub struct Timed {
    limit: Option<Duration>,
    start: Option<Start>,
    running: Option<BoxFuture<'static, Result<()>>>,
}

impl Timed {
    pub(crate) fn new<F>(start: impl FnOnce(Option<Duration>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self {
            limit: None,
            start: Some(Box::new(|limit| Box::pin(start(limit)))),
            running: None,
        }
    }

    /// Ends the call after `limit`, with an error that says what was left undone.
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = Some(limit);
        self
    }
}

impl Future for Timed {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(start) = self.start.take() {
            self.running = Some(start(self.limit));
        }
        self.running
            .as_mut()
            .map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl fmt::Debug for Timed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timed")
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}
