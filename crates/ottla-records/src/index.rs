//! Finding and checking the records of a body, so that reading them afterwards cannot fail.

use std::ops::Range;

use crate::{Error, Header, RecordHeader, varint};

/// One byte each for the length, the attributes, the two deltas, the key, the value and the headers.
const MIN_RECORD_LEN: usize = 7;
/// An end that no buffer reaches.
const NULL_END: u32 = u32::MAX;

/// Walks through one uncompressed body. It holds positions only, so it can rest between polls.
#[derive(Debug, Clone, Copy)]
pub struct Indexer {
    at: usize,
    end: usize,
    remaining: u32,
    base_offset: i64,
    last_delta: i64,
    max_delta: i64,
    base_timestamp: i64,
    /// All ones, or zero where the broker's time replaces every record's own.
    time_delta_mask: i64,
}

/// Where one checked record lies in the bytes that it was indexed from.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// The record's offset.
    pub offset: i64,
    /// The record's time, in milliseconds since the Unix epoch.
    pub timestamp: i64,
    key: Span,
    value: Span,
    headers_at: u32,
    end: u32,
}

/// A key or a value. A null ends at [`NULL_END`].
#[derive(Debug, Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

/// A record's headers, in order.
#[derive(Debug, Clone)]
pub struct Headers<'a> {
    bytes: &'a [u8],
    at: usize,
    remaining: usize,
}

impl Indexer {
    /// Starts on the body that lies at `body` in some bytes, which are shorter than 2 GiB.
    #[inline]
    pub fn new(header: &Header, body: Range<usize>) -> Self {
        let (base_timestamp, time_delta_mask) = match header.log_append_time {
            true => (header.max_timestamp, 0),
            false => (header.base_timestamp, -1),
        };
        Self {
            at: body.start,
            end: body.end,
            remaining: header.count,
            base_offset: header.base_offset,
            last_delta: -1,
            max_delta: i64::from(header.last_offset_delta),
            base_timestamp,
            time_delta_mask,
        }
    }

    /// How many more records there can be, given both the count and the bytes that are left.
    #[inline]
    pub fn most_remaining(&self) -> usize {
        (self.remaining as usize).min(self.end.saturating_sub(self.at) / MIN_RECORD_LEN)
    }

    /// Checks the next record. After an error the indexer has not moved.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8]) -> Result<Option<Entry>, Error> {
        if self.remaining == 0 {
            return match self.at == self.end {
                true => Ok(None),
                false => Err(Error::Malformed("it holds more than its record count says")),
            };
        }
        match self.read(bytes) {
            Some(entry) => Ok(Some(entry)),
            None => Err(Error::Malformed(
                "a record's lengths or offset do not fit the batch",
            )),
        }
    }

    #[inline(always)]
    fn read(&mut self, bytes: &[u8]) -> Option<Entry> {
        let body = bytes.get(..self.end)?;
        let mut at = self.at;
        let len = u32::try_from(varint::get(body, &mut at)?).ok()?;
        let record = body.get(..at.checked_add(len as usize)?)?;

        let attributes_len = 1;
        at += attributes_len;
        let time_delta = varint::get(record, &mut at)?;
        let delta = varint::get(record, &mut at)?;
        let key = Span::read(record, &mut at)?;
        let value = Span::read(record, &mut at)?;
        let headers_at = at;
        let has_no_headers = record.get(at..) == Some(&[0]);
        if !has_no_headers {
            check_headers(record, at)?;
        }
        // Positions and commits rely on offsets that rise and stay within the batch.
        if delta <= self.last_delta || delta > self.max_delta {
            return None;
        }

        self.at = record.len();
        self.remaining -= 1;
        self.last_delta = delta;
        Some(Entry {
            offset: self.base_offset + delta,
            timestamp: self
                .base_timestamp
                .wrapping_add(time_delta & self.time_delta_mask),
            key,
            value,
            headers_at: headers_at as u32,
            end: record.len() as u32,
        })
    }
}

fn check_headers(record: &[u8], mut at: usize) -> Option<()> {
    let count = usize::try_from(varint::get(record, &mut at)?).ok()?;
    for _ in 0..count {
        read_header(record, &mut at)?;
    }
    (at == record.len()).then_some(())
}

#[inline]
fn read_header<'a>(bytes: &'a [u8], at: &mut usize) -> Option<RecordHeader<'a>> {
    let key = Span::read(bytes, at)?.of(bytes)?;
    let value = Span::read(bytes, at)?.of(bytes);
    Some((key, value))
}

impl Span {
    #[inline(always)]
    fn read(record: &[u8], at: &mut usize) -> Option<Self> {
        let len = varint::get(record, at)?;
        let start = *at as u32;
        if len < 0 {
            let end = NULL_END;
            return Some(Self { start, end });
        }
        if len as u64 > (record.len() - *at) as u64 {
            return None;
        }
        *at += len as usize;
        let end = *at as u32;
        Some(Self { start, end })
    }

    #[inline(always)]
    fn of(self, bytes: &[u8]) -> Option<&[u8]> {
        bytes.get(self.start as usize..self.end as usize)
    }

    fn moved_back(self, distance: u32) -> Self {
        let start = self.start - distance;
        let end = match self.end {
            NULL_END => NULL_END,
            end => end - distance,
        };
        Self { start, end }
    }
}

impl Entry {
    /// The key, which may be null.
    #[inline]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        self.key.of(bytes)
    }

    /// The value, which is null in a tombstone.
    #[inline]
    pub fn value<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        self.value.of(bytes)
    }

    /// The headers.
    #[inline]
    pub fn headers<'a>(&self, bytes: &'a [u8]) -> Headers<'a> {
        let mut at = self.headers_at as usize;
        let remaining = varint::get(bytes, &mut at).unwrap_or(0) as usize;
        Headers {
            bytes,
            at,
            remaining,
        }
    }

    /// Where the key, the value and the headers lie together.
    #[inline]
    pub fn extent(&self) -> Range<usize> {
        self.key.start as usize..self.end as usize
    }

    /// The same record, in a copy of the bytes that starts at `start`.
    #[inline]
    pub fn rebased(&self, start: usize) -> Self {
        let distance = start as u32;
        Self {
            key: self.key.moved_back(distance),
            value: self.value.moved_back(distance),
            headers_at: self.headers_at - distance,
            end: self.end - distance,
            ..*self
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = RecordHeader<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        read_header(self.bytes, &mut self.at)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Headers<'_> {}
