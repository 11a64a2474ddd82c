//! Gives a run a thread and a paused clock, and turns a panic or a busy loop into its error.

use std::cell::RefCell;
use std::sync::Once;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use anyhow::bail;
use ottla_tests::{Logs, Result, paused_runtime};

/// A run takes milliseconds. Counting waits, not time, lets the process be suspended.
const WAITS_OF_A_SECOND: usize = 120;

thread_local! {
    /// tokio keeps a task's panic to itself, and the run would only seem stuck.
    static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn run<T, F>(start: impl FnOnce() -> F + Send + 'static) -> Result<T>
where
    T: Send + 'static,
    F: Future<Output = Result<T>>,
{
    note_panics();
    let (report, reported) = mpsc::channel();
    thread::spawn(move || report.send(run_paused(start)));
    for _ in 0..WAITS_OF_A_SECOND {
        match reported.recv_timeout(Duration::from_secs(1)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => bail!("promise 7: the run panicked"),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
    bail!("promise 7: a busy loop keeps the clock from advancing")
}

fn run_paused<T, F: Future<Output = Result<T>>>(start: impl FnOnce() -> F) -> Result<T> {
    let _logs = std::env::var_os("RUST_LOG").map(|_| Logs::collect());
    let result = paused_runtime()?.block_on(start());
    match FIRST_PANIC.take() {
        Some(panic) => bail!("promise 7: a task {panic}"),
        None => result,
    }
}

fn note_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST_PANIC.set(FIRST_PANIC.take().or_else(|| Some(panic.to_string())));
            print(panic);
        }));
    });
}
