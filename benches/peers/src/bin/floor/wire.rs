//! The little of Kafka's protocol that the floor needs.

use std::io::{IoSlice, Read, Write};
use std::net::TcpStream;

use anyhow::Result;
use bytes::{Buf, BufMut};
use ottla_bench_job::Job;

pub(crate) const BATCH_HEADER_LEN: usize = 61;
/// A batch's length does not count its base offset or itself.
pub(crate) const BATCH_PREFIX_LEN: usize = 12;
pub(crate) const CRC_AT: usize = 17;
/// The CRC covers the batch from here.
pub(crate) const ATTRIBUTES_AT: usize = 21;

pub(crate) struct Socket {
    stream: TcpStream,
    reply: Vec<u8>,
}

impl Socket {
    pub(crate) fn connect(job: &Job) -> Result<Self> {
        let stream = TcpStream::connect(&job.bootstrap[0])?;
        stream.set_nodelay(true)?;
        // Pages that no reply reaches cost nothing.
        let reply = vec![0; 64 << 20];
        Ok(Self { stream, reply })
    }

    pub(crate) fn send<'a>(&mut self, parts: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        let mut slices: Vec<_> = parts.into_iter().map(IoSlice::new).collect();
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        let len = (len as u32).to_be_bytes();
        slices.insert(0, IoSlice::new(&len));
        let mut unwritten = &mut slices[..];
        while !unwritten.is_empty() {
            let written = self.stream.write_vectored(unwritten)?;
            IoSlice::advance_slices(&mut unwritten, written);
        }
        Ok(())
    }

    pub(crate) fn receive(&mut self) -> Result<&[u8]> {
        let mut len = [0; 4];
        self.stream.read_exact(&mut len)?;
        let reply = &mut self.reply[..u32::from_be_bytes(len) as usize];
        self.stream.read_exact(reply)?;
        Ok(reply)
    }
}

pub(crate) fn request_header(api_key: i16, version: i16) -> Vec<u8> {
    let mut request = Vec::new();
    request.put_i16(api_key);
    request.put_i16(version);
    request.put_i32(0); // correlation id
    request.put_i16(-1); // client id
    request
}

/// A list of one topic, up to the entries of its partitions.
pub(crate) fn put_topic(request: &mut Vec<u8>, topic: &str, partitions: usize) {
    request.put_i32(1);
    request.put_i16(topic.len() as i16);
    request.put_slice(topic.as_bytes());
    request.put_i32(partitions as i32);
}

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub(crate) fn varint_len(value: usize) -> usize {
    (value << 1 | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub(crate) fn get_varint(input: &mut &[u8]) -> i64 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = input.get_u8();
        value |= u64::from(byte & 0x7f) << shift;
        shift += 7;
        if byte < 0x80 {
            return (value >> 1) as i64 ^ -((value & 1) as i64);
        }
    }
}
