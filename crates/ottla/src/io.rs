//! Where the sockets and the drivers run.

use std::sync::Arc;

use ottla_protocol::{Failure, Kind};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::Error;

/// A runtime. If it is the client's own, its thread ends with the last clone and the last driver.
#[derive(Debug, Clone)]
pub(crate) struct Io {
    handle: Handle,
    _keep_alive: Option<Arc<oneshot::Sender<()>>>,
}

impl Io {
    /// A thread of the client's own, so that heartbeats go on while the application blocks its runtime.
    pub(crate) fn start() -> Result<Self, Error> {
        Self::start_thread().map_err(|error| Error::system("start a thread", error))
    }

    fn start_thread() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("ottla-worker")
            .build()?;
        let handle = runtime.handle().clone();
        let (keep_alive, released) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().name("ottla-io".into());
        thread.spawn(move || runtime.block_on(released))?;
        Ok(Self {
            handle,
            _keep_alive: Some(Arc::new(keep_alive)),
        })
    }

    pub(crate) fn on(handle: Handle) -> Self {
        Self {
            handle,
            _keep_alive: None,
        }
    }

    /// Runs a driver to its end, whatever the application drops.
    pub(crate) fn spawn(&self, driver: impl Future<Output = ()> + Send + 'static) {
        let keep_alive = self.clone();
        self.handle.spawn(async move {
            driver.await;
            drop(keep_alive);
        });
    }

    /// Runs `future` on the calling thread, with this runtime's timers.
    pub(crate) fn wait<F: Future>(&self, future: F) -> F::Output {
        self.handle.block_on(future)
    }

    /// Runs `work` beside the sockets, for as long as the caller waits for it.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut task = JoinSet::new();
        task.spawn_on(work, &self.handle);
        task.join_next()
            .await
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(stopped()))
    }
}

/// What a caller hears when the task that should answer it is gone.
pub(crate) fn stopped() -> Failure {
    Failure::new(
        Kind::Closed,
        "the client has stopped: it was closed, or its runtime has shut down",
    )
}

/// The next result of a driver's tasks. A panic in one is a bug in ottla, and ends the driver, which
/// fails everything that waits for it.
pub(crate) async fn next_result<T: 'static>(tasks: &mut JoinSet<T>) -> T {
    loop {
        match tasks.join_next().await {
            Some(Ok(result)) => return result,
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Some(Err(_aborted)) => {}
            None => std::future::pending().await,
        }
    }
}
