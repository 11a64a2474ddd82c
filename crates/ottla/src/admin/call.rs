//! The future that every admin method gives, and the options that it takes before it starts.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Admin;
use super::engine::Session;
use crate::Isolation;
use crate::deferred::Deferred;

/// An admin call that gives `T`. Await it as it is, or set its options `O` and its deadline first.
///
/// It borrows nothing. Dropping it stops the retries, but not a change that a broker has been sent.
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Call<T, O = ()>(Deferred<T, Terms<O>>);

#[derive(Debug, Clone, Copy)]
struct Terms<O> {
    limit: Duration,
    options: O,
}

/// The options of a [`Call`] that the cluster can check without carrying it out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Validation {
    pub(super) only: bool,
}

impl Admin {
    pub(super) fn call<T, F>(&self, start: impl FnOnce(Session) -> F + Send + 'static) -> Call<T>
    where
        F: Future<Output = T> + Send + 'static,
    {
        self.call_with((), |session, ()| start(session))
    }

    pub(super) fn call_with<T, O, F>(
        &self,
        options: O,
        start: impl FnOnce(Session, O) -> F + Send + 'static,
    ) -> Call<T, O>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let admin = self.clone();
        let limit = self.client.config.values.api_timeout();
        let start = |Terms { limit, options }| start(Session::new(admin, limit), options);
        Call(Deferred::new(Terms { limit, options }, start))
    }
}

impl<T, O> Call<T, O> {
    /// Ends the call within `limit` instead of `default.api.timeout.ms`. What is unanswered by then
    /// fails with its last cause, and the rest keeps its answers.
    pub fn within(mut self, limit: Duration) -> Self {
        self.0.terms.limit = limit;
        self
    }

    pub(super) fn options(&mut self) -> &mut O {
        &mut self.0.terms.options
    }
}

impl<T> Call<T, Validation> {
    /// Asks whether the change would be accepted, and changes nothing.
    pub fn validate_only(mut self) -> Self {
        self.options().only = true;
        self
    }
}

impl<T> Call<T, Isolation> {
    /// With [`Isolation::ReadCommitted`], a partition ends where its oldest open transaction begins.
    /// By default it ends after its last replicated record, as in Kafka's own tools.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        *self.options() = isolation;
        self
    }
}

impl<T, O: Copy + Unpin> Future for Call<T, O> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.poll(cx)
    }
}
