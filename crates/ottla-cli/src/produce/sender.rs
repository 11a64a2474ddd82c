//! Turning standard input into records.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use memchr::memmem::Finder;
use ottla::{FailedRecords, Header, Outcome, Producer, Record, Topic};
use tokio::time::{sleep, timeout};

use super::Produce;
use super::lines::Lines;
use crate::envelope::Envelope;
use crate::shutdown::Shutdown;
use crate::{progress, stdio};

/// How soon a failed record is noticed while the input is silent.
const FAILURE_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// After a signal, input that stays silent for this long has nothing more to give.
const LAST_READ: Duration = Duration::from_millis(100);
/// After a signal, a pipe is read this many more times. That empties it of what its writer has
/// counted as delivered, as `consume -G` does, and still ends if the writer goes on.
const READS_TO_DRAIN: usize = 16;

pub(super) struct Sender<'a> {
    flags: &'a Produce,
    producer: Producer,
    topic: Topic,
    failures: Vec<FailedRecords>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(flags: &'a Produce, producer: Producer, topic: Topic) -> Self {
        Self {
            flags,
            producer,
            topic,
            failures: Vec::new(),
        }
    }

    /// Sends until the input ends, a record fails or a signal comes.
    pub(super) async fn send_input(&mut self, shutdown: &Shutdown) -> Result<()> {
        let input = stdio::unbuffered(io::stdin()).context("cannot read standard input")?;
        stdio::widen_pipe(&input);
        let progress = progress_of(&input);
        let (is_pipe, mut last_reads) = (stdio::is_pipe(&input), 0..READS_TO_DRAIN);
        let delimiter = self.flags.delimiter.clone();
        let mut lines = Lines::new(tokio::io::stdin(), delimiter, self.max_line_len());
        loop {
            let count = tokio::select! {
                biased;
                () = self.failed() => return Ok(()),
                count = lines.read() => count?,
                () = shutdown.requested() => timeout(LAST_READ, lines.read()).await.unwrap_or(Ok(0))?,
            };
            // Ctrl-C stops the writer of a pipe too, whose last line may then be cut short.
            let (has_more, is_interrupted) = (count > 0, shutdown.is_requested());
            if !has_more && !is_interrupted {
                lines.end_last_line();
            }
            while let Some((number, line)) = lines.take()? {
                let sent = match self.flags.json {
                    true => self.send_json(line).await,
                    false => self.send(self.split(line), self.flags.partition).await,
                };
                sent.with_context(|| format!("line {number}"))?;
            }
            let leaves_input = match has_more {
                true => is_interrupted && (!is_pipe || last_reads.next().is_none()),
                false => lines.is_within_line(),
            };
            if leaves_input {
                let number = lines.number();
                bail!("interrupted: line {number} and any after it were not sent");
            }
            if !has_more {
                return Ok(());
            }
            progress.inc(count as u64);
        }
    }

    /// Waits for every queued record, and fails if any has.
    pub(super) async fn close(mut self) -> Result<()> {
        let closed = self.producer.close().await;
        self.failures.extend(self.producer.take_failures());
        let Some(first) = self.failures.first() else {
            return Ok(closed?);
        };
        let (mut not_written, mut unknown) = (0, 0);
        for failed in &self.failures {
            match failed.error.outcome() {
                Some(Outcome::NotWritten) => not_written += failed.count,
                _ => unknown += failed.count,
            }
        }
        Err(first.error.clone()).context(format!(
            "records failed (not written: {not_written}, perhaps written: {unknown})"
        ))
    }

    fn max_line_len(&self) -> usize {
        let record_bytes = self.producer.max_record_bytes();
        match &self.flags.key_separator {
            Some(separator) => record_bytes + separator.needle().len(),
            None if self.flags.json => Envelope::max_len(record_bytes),
            None => record_bytes,
        }
    }

    #[inline]
    fn split<'r>(&self, line: &'r [u8]) -> Record<'r> {
        let kept = |part: &'r [u8]| Some(part).filter(|it| !(self.flags.null && it.is_empty()));
        let split = |separator: &Finder<'_>| {
            let at = separator.find(line)?;
            let (key, value) = (&line[..at], &line[at + separator.needle().len()..]);
            Some(Record::from_parts(kept(key), kept(value)))
        };
        let keyed = self.flags.key_separator.as_ref().and_then(split);
        keyed.unwrap_or_else(|| Record::new(line))
    }

    async fn send_json(&self, line: &[u8]) -> Result<()> {
        let Some(envelope) = Envelope::parse(line)? else {
            return Ok(());
        };
        let partition = self.flags.partition.or(envelope.partition);
        let sent = self.send(envelope.record()?, partition).await;
        if let (Err(error), Some(partition @ 0..)) = (&sent, partition)
            && let Ok(count) = self.topic.partition_count().await
            && partition.cast_unsigned() >= count
        {
            bail!("{error}; add partitions, or let the keys choose with -p -1");
        }
        sent
    }

    #[inline]
    async fn send<'r>(&'r self, record: Record<'r>, partition: Option<i32>) -> Result<()> {
        let headers = self.flags.header.iter().map(|header| Header {
            name: &header.name,
            value: header.value.as_deref(),
        });
        let record = match partition {
            None | Some(-1) => record.headers(headers),
            Some(partition) => record.headers(headers).partition(partition),
        };
        self.topic.send(record).await?;
        Ok(())
    }

    /// Ends once a queued record has failed.
    async fn failed(&mut self) {
        loop {
            self.failures.extend(self.producer.take_failures());
            if !self.failures.is_empty() {
                return;
            }
            sleep(FAILURE_CHECK_INTERVAL).await;
        }
    }
}

/// No bar is drawn over what is being typed.
fn progress_of(input: &File) -> ProgressBar {
    if input.is_terminal() {
        return ProgressBar::hidden();
    }
    let file = input.metadata().ok().filter(|metadata| metadata.is_file());
    progress::bytes(file.map(|metadata| metadata.len()))
}
