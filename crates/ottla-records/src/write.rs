//! Encoding records straight into a batch's body.

use crate::{Codec, Header, Stamp, varint};

/// A header's key and value. Keys may repeat, and need not be UTF-8 in what others wrote.
pub type RecordHeader<'a> = (&'a [u8], Option<&'a [u8]>);

/// The most that a record's length, attributes and two deltas can take.
const MAX_PREFIX_LEN: usize = 5 + 1 + 10 + 5;

/// A record to append, with its size worked out, so that the caller can do that outside its lock.
#[derive(Debug, Clone, Copy)]
pub struct NewRecord<'a> {
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: &'a [RecordHeader<'a>],
    fields_len: usize,
}

impl<'a> NewRecord<'a> {
    /// Borrows a record's parts.
    #[inline(always)]
    pub fn new(
        timestamp: i64,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: &'a [RecordHeader<'a>],
    ) -> Self {
        let mut fields_len = field_len(key) + field_len(value) + varint::len(headers.len() as i64);
        for &(key, value) in headers {
            fields_len += field_len(Some(key)) + field_len(value);
        }
        Self {
            timestamp,
            key,
            value,
            headers,
            fields_len,
        }
    }

    /// The record's time.
    #[inline(always)]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The most that the record can add to any batch.
    #[inline(always)]
    pub fn max_len(&self) -> usize {
        MAX_PREFIX_LEN + self.fields_len
    }
}

/// The state of a body being written. The caller keeps the bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct BodyWriter {
    count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BodyWriter {
    /// How many records have been appended.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Appends a record. With [`NewRecord::max_len`] bytes to spare, `body` does not reallocate.
    #[inline(always)]
    pub fn append(&mut self, body: &mut Vec<u8>, record: &NewRecord<'_>) {
        if self.count == 0 {
            self.base_timestamp = record.timestamp;
            self.max_timestamp = record.timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        let time_delta = record.timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = i64::from(self.count);
        self.count += 1;

        let len = 1 + varint::len(time_delta) + varint::len(offset_delta) + record.fields_len;
        varint::put(body, len as i64);
        let attributes = 0;
        body.push(attributes);
        varint::put(body, time_delta);
        varint::put(body, offset_delta);
        put_field(body, record.key);
        put_field(body, record.value);
        varint::put(body, record.headers.len() as i64);
        for &(key, value) in record.headers {
            put_field(body, Some(key));
            put_field(body, value);
        }
    }

    /// The header for the body so far, uncompressed and without a stamp.
    pub fn header(&self) -> Header {
        Header {
            base_offset: 0,
            leader_epoch: -1,
            codec: Codec::None,
            log_append_time: false,
            transactional: false,
            control: false,
            last_offset_delta: self.count as i32 - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            stamp: Stamp::NONE,
            count: self.count,
        }
    }
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(body: &mut Vec<u8>, field: Option<&[u8]>) {
    match field {
        None => varint::put(body, -1),
        Some(bytes) => {
            varint::put(body, bytes.len() as i64);
            body.extend_from_slice(bytes);
        }
    }
}
