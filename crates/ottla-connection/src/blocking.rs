//! Work that would hold up every socket of the thread.

use ottla_protocol::{Failure, Kind};

/// Runs work that reads files or derives keys on tokio's blocking threads, away from the sockets.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let logger = tracing::dispatcher::get_default(Clone::clone);
    let work = move || tracing::dispatcher::with_default(&logger, work);
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Failure::new(Kind::Closed, "cannot load credentials").caused_by(error))
}
