//! Ctrl-C and SIGTERM: the first asks a command to finish up, and the second ends it at once.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;

/// What a shell reports for a process that Ctrl-C has killed.
const INTERRUPTED: i32 = 130;

pub(crate) struct Shutdown(watch::Receiver<bool>);

impl Shutdown {
    /// Until this is called, a signal kills the process.
    pub(crate) fn listen() -> Result<Self> {
        let mut next_signal = signals().context("cannot listen for signals")?;
        let (request, requested) = watch::channel(false);
        tokio::spawn(async move {
            next_signal.recv().await;
            request.send_replace(true);
            next_signal.recv().await;
            std::process::exit(INTERRUPTED);
        });
        Ok(Self(requested))
    }

    pub(crate) fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn requested(&self) {
        // The sender goes only with the runtime.
        let _ = self.0.clone().wait_for(|requested| *requested).await;
    }

    /// Ends `grace` after the request, or after this call if that is later.
    pub(crate) async fn overdue(&self, grace: Duration) {
        self.requested().await;
        tokio::time::sleep(grace).await;
    }

    /// Runs `work` to its end, or drops it and gives `None` once a shutdown is requested.
    pub(crate) async fn interrupts<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.requested() => None,
            output = work => Some(output),
        }
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
fn signals() -> io::Result<Signals> {
    use tokio::signal::unix::{SignalKind, signal};

    let interrupt = signal(SignalKind::interrupt())?;
    Ok(Signals([interrupt, signal(SignalKind::terminate())?]))
}

#[cfg(unix)]
impl Signals {
    async fn recv(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
fn signals() -> io::Result<tokio::signal::windows::CtrlC> {
    tokio::signal::windows::ctrl_c()
}
