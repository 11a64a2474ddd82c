//! Running futures on a test's own terms.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::runtime::{Builder, Runtime};

use crate::Result;

/// A runtime of one thread, whose clock moves only when every task waits.
pub fn paused_runtime() -> Result<Runtime> {
    let mut builder = Builder::new_current_thread();
    Ok(builder.enable_time().start_paused(true).build()?)
}

/// Drops `future` at its `nth` await point, counted from 0, unless it ends sooner.
pub async fn drop_at<T>(nth: usize, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut waits) = (pin!(future), 0);
    let polled = poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending if waits == nth => Poll::Ready(None),
        Poll::Pending => {
            waits += 1;
            Poll::Pending
        }
    });
    polled.await
}
