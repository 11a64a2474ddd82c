//! Standard output, which marks a record as done only once the system has taken its last byte.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ottla::Records;
use tokio::task::{JoinHandle, spawn_blocking};

use super::format::Printer;
use crate::console::CANNOT_PRINT;
use crate::shutdown::Shutdown;
use crate::stdio;

/// How much text is gathered for one hand-over to the thread that writes.
const TEXT_BYTES: usize = 1 << 20;
/// A pipe takes a write of up to `PIPE_BUF` bytes whole or not at all.
const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
/// After a signal, how long a reader may take over the text in hand.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Output {
    sink: Arc<Sink>,
    text: Vec<u8>,
    /// Where each record ends in the text.
    ends: Vec<usize>,
    hang_up: Option<JoinHandle<bool>>,
}

/// What the thread that writes shares.
struct Sink {
    /// Not `Stdout`, whose buffer would hide how much has really been written.
    file: File,
    max_write: usize,
    written: AtomicUsize,
}

impl Output {
    /// With `is_exact`, the count of printed records is right even if a write never returns.
    pub(super) fn open(is_exact: bool) -> Result<Self> {
        let file = stdio::unbuffered(io::stdout()).context(CANNOT_PRINT)?;
        // What waits in a pipe counts as printed, so for a group that should stay little.
        if !is_exact {
            stdio::widen_pipe(&file);
        }
        let may_stall = !file.metadata().is_ok_and(|metadata| metadata.is_file());
        let sink = Sink {
            file,
            max_write: if is_exact && may_stall {
                PIPE_BUF
            } else {
                usize::MAX
            },
            written: AtomicUsize::new(0),
        };
        Ok(Self {
            sink: Arc::new(sink),
            text: Vec::new(),
            ends: Vec::new(),
            hang_up: Some(spawn_blocking(stdio::wait_for_hang_up)),
        })
    }

    /// Whether the records may end up on the screen, at once or through a filter such as `grep`.
    pub(super) fn may_be_shown(&self) -> bool {
        self.sink.file.is_terminal() || stdio::is_pipe(&self.sink.file)
    }

    /// Prints the first `count` records, or fewer after a signal, and marks those that it printed.
    pub(super) async fn print(
        &mut self,
        mut records: Records,
        count: usize,
        printer: &Printer,
        shutdown: &Shutdown,
    ) -> Result<()> {
        let (mut printed, mut result) = (0, Ok(()));
        let mut unprinted = records.iter().take(count);
        while printed < count && result.is_ok() && !shutdown.is_requested() {
            self.text.clear();
            self.ends.clear();
            while self.text.len() < TEXT_BYTES
                && let Some(record) = unprinted.next()
            {
                printer.append(record, &mut self.text);
                self.ends.push(self.text.len());
            }
            result = self.write(shutdown).await;
            let written = self.sink.written.load(Ordering::Relaxed);
            printed += self.ends.partition_point(|end| *end <= written);
        }
        drop(records.split_off(printed));
        records.done();
        result
    }

    /// Ends when nobody reads the pipe any more, which on an idle topic no write would show.
    pub(super) async fn closed(&mut self) {
        if let Some(watch) = &mut self.hang_up {
            match watch.await {
                Ok(true) => return,
                _ => self.hang_up = None,
            }
        }
        std::future::pending().await
    }

    /// Writes on another thread, so that a reader that has stalled cannot hold up a shutdown.
    async fn write(&mut self, shutdown: &Shutdown) -> Result<()> {
        self.sink.written.store(0, Ordering::Relaxed);
        let (sink, text) = (self.sink.clone(), std::mem::take(&mut self.text));
        let writing = spawn_blocking(move || (sink.write(&text), text));
        let (result, text) = tokio::select! {
            biased;
            ended = writing => ended?,
            () = shutdown.overdue(GRACE) => {
                bail!("interrupted while standard output was full; the last record may be cut short")
            }
        };
        self.text = text;
        result.context(CANNOT_PRINT)
    }
}

impl Sink {
    fn write(&self, mut text: &[u8]) -> io::Result<()> {
        while !text.is_empty() {
            match (&self.file).write(&text[..text.len().min(self.max_write)]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.written.fetch_add(count, Ordering::Relaxed);
                    text = &text[count..];
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
