//! The clock, and a timer for deadlines that keep moving.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};

/// The monotonic time. It follows tokio's clock, which tests can pause.
#[inline]
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// A timer that is cheap to set on every turn of a loop.
///
/// It is never moved to a later time, only set again once it has rung: bringing a tokio timer
/// forward costs a system call, and most deadlines recede before they arrive.
#[derive(Debug, Default)]
pub struct Alarm {
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Alarm {
    /// Ready once `deadline` has passed. Never ready without one.
    pub(crate) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Instant>,
    ) -> Poll<()> {
        let Some(deadline) = deadline.map(tokio::time::Instant::from_std) else {
            return Poll::Pending;
        };
        let sleep = self
            .sleep
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if deadline < sleep.deadline() {
            sleep.as_mut().reset(deadline);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if sleep.deadline() >= deadline {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
    }

    /// Waits until `deadline` has passed, or for ever without one.
    pub async fn until(&mut self, deadline: Option<Instant>) {
        poll_fn(|cx| self.poll_until(cx, deadline)).await;
    }
}
