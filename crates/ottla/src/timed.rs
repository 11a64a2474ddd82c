use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::Result;
use crate::deferred::Deferred;

/// A flush or a close. Await it as it is, or give it a deadline first with [`Timed::within`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Timed(Deferred<Result<()>, Option<Duration>>);

impl Timed {
    pub(crate) fn new<F>(start: impl FnOnce(Option<Duration>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self(Deferred::new(None, start))
    }

    /// Ends the call after `limit`, with an error that says what was left undone.
    pub fn within(mut self, limit: Duration) -> Self {
        self.0.terms = Some(limit);
        self
    }
}

impl Future for Timed {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.poll(cx)
    }
}
