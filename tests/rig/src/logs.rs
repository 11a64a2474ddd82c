//! What the client logs during a test.

use std::io;
use std::sync::{Arc, Mutex};

use tracing::subscriber::DefaultGuard;
use tracing_subscriber::EnvFilter;

use crate::sync::lock;

/// Collects the warnings that are logged on this thread, which on the embedded cluster is all of
/// them. They are also printed with a failing test, and `RUST_LOG=debug` adds more.
#[derive(Debug)]
pub struct Logs {
    text: Text,
    _collecting: DefaultGuard,
}

#[derive(Debug, Clone, Default)]
struct Text(Arc<Mutex<String>>);

impl Logs {
    /// Collects until this is dropped.
    pub fn collect() -> Self {
        Self::at(EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn")))
    }

    /// Collects every level, for a check that something is never logged.
    pub fn collect_all() -> Self {
        Self::at(EnvFilter::new("trace"))
    }

    fn at(filter: EnvFilter) -> Self {
        let text = Text::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(move || writer.clone());
        Self {
            text,
            _collecting: tracing::subscriber::set_default(subscriber.without_time().finish()),
        }
    }

    /// Everything so far.
    pub fn text(&self) -> String {
        lock(&self.text.0).clone()
    }
}

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        eprint!("{line}");
        lock(&self.0).push_str(&line);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
