//! A future that takes its terms, such as a deadline, until it is first polled.

use std::fmt;
use std::task::{Context, Poll};

use ottla_connection::BoxFuture;

type Start<T, O> = Box<dyn FnOnce(O) -> BoxFuture<'static, T> + Send>;

pub(crate) struct Deferred<T, O> {
    pub(crate) terms: O,
    start: Option<Start<T, O>>,
    running: Option<BoxFuture<'static, T>>,
}

impl<T, O> Deferred<T, O> {
    pub(crate) fn new<F>(terms: O, start: impl FnOnce(O) -> F + Send + 'static) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        Self {
            terms,
            start: Some(Box::new(|terms| Box::pin(start(terms)))),
            running: None,
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<T>
    where
        O: Copy,
    {
        if let Some(start) = self.start.take() {
            self.running = Some(start(self.terms));
        }
        let running = self.running.as_mut();
        running.map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl<T, O: fmt::Debug> fmt::Debug for Deferred<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.terms.fmt(f)
    }
}
