//! Cutting input into lines, without copying each and without buffering one that is too long.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_BYTES: usize = 256 << 10;

pub(super) struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// How much of that line is known to have no newline, so that no byte is searched twice.
    searched: usize,
    number: u64,
    max_len: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(input: R, max_len: usize) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            number: 1,
            max_len,
        }
    }

    /// Waits for any input at all, and says whether there was some. Dropping it loses nothing.
    pub(super) async fn read(&mut self) -> Result<bool> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.buffer.reserve(READ_BYTES);
        let count = self.input.read_buf(&mut self.buffer).await;
        Ok(count.context("cannot read standard input")? > 0)
    }

    /// Lets a last line count that has no newline.
    pub(super) fn end_last_line(&mut self) {
        self.buffer.push(b'\n');
    }

    /// The next whole line that is not empty, with its number.
    #[inline]
    pub(super) fn take(&mut self) -> Result<Option<(u64, &[u8])>> {
        loop {
            let rest = &self.buffer[self.start..];
            let newline = memchr::memchr(b'\n', &rest[self.searched..]);
            let len = newline.map_or(rest.len(), |at| self.searched + at);
            ensure!(
                len <= self.max_len,
                "line {} is longer than {} bytes, and so than any record; raise max.request.size \
                 (with -X), and buffer.memory and the topic's max.message.bytes if need be",
                self.number,
                self.max_len
            );
            if newline.is_none() {
                self.searched = len;
                return Ok(None);
            }
            let number = self.number;
            (self.start, self.searched, self.number) = (self.start + len + 1, 0, number + 1);
            if len > 0 {
                return Ok(Some((number, &rest[..len])));
            }
        }
    }

    /// The number of the next line, from 1. Empty lines count.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// Whether a part of the next line has been read.
    pub(super) fn is_within_line(&self) -> bool {
        self.start < self.buffer.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lines_are_the_same_wherever_reads_cut_them() -> Result<()> {
        let text = b"one\n\n\xff\0\r\nlast";
        for cut in 1..text.len() {
            let mut lines = Lines::new(text[..cut].chain(&text[cut..]), 4);
            let (mut found, mut has_more) = (Vec::new(), true);
            while has_more {
                has_more = lines.read().await?;
                if !has_more {
                    lines.end_last_line();
                }
                while let Some((number, line)) = lines.take()? {
                    found.push(format!("{number} {}", line.escape_ascii()));
                }
            }
            assert_eq!(found, ["1 one", r"3 \xff\x00\r", "4 last"]);
        }
        Ok(())
    }
}
