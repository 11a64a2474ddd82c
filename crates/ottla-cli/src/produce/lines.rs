//! Cutting input into lines, without copying each and without buffering one that is too long.

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_BYTES: usize = 256 << 10;

pub(super) struct Lines<R> {
    input: R,
    delimiter: Finder<'static>,
    /// Whether what editors put around a line is taken off it.
    is_text: bool,
    buffer: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// How much of that line is known to start no delimiter, so that it is not searched again.
    searched: usize,
    number: u64,
    max_len: usize,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Without a delimiter the input is text, as any system saves it.
    pub(super) fn new(input: R, delimiter: Option<Finder<'static>>, max_len: usize) -> Self {
        Self {
            input,
            is_text: delimiter.is_none(),
            delimiter: delimiter.unwrap_or_else(|| Finder::new("\n")),
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            number: 1,
            max_len,
            has_ended: false,
        }
    }

    /// Waits for any input at all, and says how many bytes came. Dropping it loses nothing.
    pub(super) async fn read(&mut self) -> Result<usize> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.buffer.reserve(READ_BYTES);
        let count = self.input.read_buf(&mut self.buffer).await;
        count.context("cannot read standard input")
    }

    /// Lets a last line count that has no delimiter.
    pub(super) fn end_last_line(&mut self) {
        self.has_ended = true;
    }

    /// The next whole line that is not empty, with its number.
    #[inline]
    pub(super) fn take(&mut self) -> Result<Option<(u64, &[u8])>> {
        let delimiter_len = self.delimiter.needle().len();
        while self.is_within_line() {
            let rest = &self.buffer[self.start..];
            let end = match self.delimiter.find(&rest[self.searched..]) {
                Some(at) => Some(self.searched + at),
                None => self.has_ended.then_some(rest.len()),
            };
            // The last bytes may be the start of a delimiter.
            let len = end.unwrap_or(rest.len().saturating_sub(delimiter_len - 1));
            ensure!(
                len <= self.max_len,
                "line {} is longer than {} bytes, and so than any record; raise max.request.size \
                 (with -X), and buffer.memory and the topic's max.message.bytes if need be",
                self.number,
                self.max_len
            );
            if end.is_none() {
                self.searched = len;
                break;
            }
            let number = self.number;
            self.start += rest.len().min(len + delimiter_len);
            (self.searched, self.number) = (0, number + 1);
            let line = match self.is_text {
                true => text_of(&rest[..len], number)?,
                false => &rest[..len],
            };
            if !line.is_empty() {
                return Ok(Some((number, line)));
            }
        }
        Ok(None)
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

/// Any line may have a byte order mark, as files get joined.
#[inline]
fn text_of(line: &[u8], number: u64) -> Result<&[u8]> {
    ensure!(
        number > 1 || !matches!(line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
        "line 1 starts as UTF-16 does; save the text as UTF-8, or give -D for binary records"
    );
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    Ok(line.strip_suffix(b"\r").unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn assert_lines(text: &[u8], delimiter: &'static str, expected: [&str; 3]) -> Result<()> {
        for cut in 1..text.len() {
            let input = text[..cut].chain(&text[cut..]);
            let mut lines = Lines::new(input, Some(Finder::new(delimiter)), 4);
            let (mut found, mut has_more) = (Vec::new(), true);
            while has_more {
                has_more = lines.read().await? > 0;
                if !has_more {
                    lines.end_last_line();
                }
                while let Some((number, line)) = lines.take()? {
                    found.push(format!("{number} {}", line.escape_ascii()));
                }
            }
            assert_eq!(found, expected, "cut at {cut}");
        }
        Ok(())
    }

    #[tokio::test]
    async fn lines_are_the_same_wherever_reads_cut_them() -> Result<()> {
        let expected = ["1 one", r"3 \xff\x00\r", "4 last"];
        assert_lines(b"one\n\n\xff\0\r\nlast", "\n", expected).await?;
        assert_lines(
            b"four------a--b---c--",
            "---",
            ["1 four", "3 a--b", "4 c--"],
        )
        .await
    }
}
