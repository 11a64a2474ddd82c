//! The floor's consumer. It trusts the broker, and checks only each batch's CRC.

use std::hint::black_box;
use std::io::Read;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BufMut};
use lz4_flex::frame::FrameDecoder;
use ottla_bench_job::{Codec, Job, Receiver};
use zstd::bulk::Decompressor;

use crate::wire::{
    ATTRIBUTES_AT, BATCH_HEADER_LEN, BATCH_PREFIX_LEN, CRC_AT, Socket, get_varint, put_topic,
    request_header,
};

const FETCH_BYTES: i32 = 4 << 20;
const LAST_OFFSET_DELTA_AT: usize = 23;
/// The correlation id, throttle time, error, session, number of topics and a name's length.
const REPLY_HEAD_LEN: usize = 20;
/// The error, three offsets and an empty list of aborted transactions.
const PARTITION_HEAD_LEN: usize = 30;

pub(crate) struct Reader {
    job: &'static Job,
    socket: Socket,
    offsets: Vec<i64>,
    /// Goes round, or else the first partition would fill every reply.
    first_partition: usize,
    unpacker: Unpacker,
}

struct Unpacker {
    zstd: Decompressor<'static>,
    plain: Vec<u8>,
}

impl Receiver for Reader {
    async fn connect(job: &'static Job) -> Result<Self> {
        Ok(Self {
            job,
            socket: Socket::connect(job)?,
            offsets: vec![0; job.partitions as usize],
            first_partition: 0,
            unpacker: Unpacker {
                zstd: Decompressor::new()?,
                plain: Vec::with_capacity(FETCH_BYTES as usize),
            },
        })
    }

    async fn poll(&mut self, mut on_value: impl FnMut(Option<&[u8]>)) -> Result<()> {
        let request = self.next_request();
        self.socket.send([&request[..]])?;
        let mut reply = self.socket.receive()?;
        reply.advance(REPLY_HEAD_LEN + self.job.topics[0].len());
        for _ in 0..reply.get_i32() {
            let partition = reply.get_i32() as usize;
            reply.advance(PARTITION_HEAD_LEN);
            let len = reply.get_i32().max(0) as usize;
            let mut batches = &reply[..len];
            reply.advance(len);
            while let Some(batch) = take_whole_batch(&mut batches) {
                let crc = crc_fast::crc32_iscsi(&batch[ATTRIBUTES_AT..]);
                ensure!(crc == (&batch[CRC_AT..]).get_u32(), "a CRC is wrong");
                let last_delta = (&batch[LAST_OFFSET_DELTA_AT..]).get_i32();
                self.offsets[partition] = (&batch[..]).get_i64() + i64::from(last_delta) + 1;
                let mut records = self.unpacker.records(batch)?;
                while !records.is_empty() {
                    on_value(Some(take_value(&mut records)));
                }
            }
        }
        Ok(())
    }
}

impl Reader {
    fn next_request(&mut self) -> Vec<u8> {
        let mut request = request_header(1, 10);
        request.put_i32(-1); // replica id
        request.put_i32(500); // longest wait
        request.put_i32(1); // fewest bytes
        request.put_i32(FETCH_BYTES);
        request.put_u8(0); // isolation
        request.put_i32(0); // session id
        request.put_i32(-1); // session epoch
        let count = self.offsets.len();
        put_topic(&mut request, &self.job.topics[0], count);
        self.first_partition = (self.first_partition + 1) % count;
        for partition in (self.first_partition..count).chain(0..self.first_partition) {
            request.put_i32(partition as i32);
            request.put_i32(-1); // leader epoch
            request.put_i64(self.offsets[partition]);
            request.put_i64(-1); // log start
            request.put_i32(FETCH_BYTES);
        }
        request.put_i32(0); // forgotten topics
        request
    }
}

impl Unpacker {
    fn records<'a>(&'a mut self, batch: &'a [u8]) -> Result<&'a [u8]> {
        const NONE: i16 = Codec::None as i16;
        const LZ4: i16 = Codec::Lz4 as i16;
        const ZSTD: i16 = Codec::Zstd as i16;

        let body = &batch[BATCH_HEADER_LEN..];
        self.plain.clear();
        match (&batch[ATTRIBUTES_AT..]).get_i16() & 0b111 {
            NONE => return Ok(body),
            LZ4 => FrameDecoder::new(body).read_to_end(&mut self.plain)?,
            ZSTD => self.zstd.decompress_to_buffer(body, &mut self.plain)?,
            other => bail!("the floor has no codec {other}"),
        };
        Ok(&self.plain)
    }
}

/// The last batch of a reply may be cut off.
fn take_whole_batch<'a>(batches: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = batches
        .get(BATCH_PREFIX_LEN - 4..BATCH_PREFIX_LEN)?
        .get_i32();
    batches.split_off(..BATCH_PREFIX_LEN + len as usize)
}

#[inline]
fn take_value<'a>(records: &mut &'a [u8]) -> &'a [u8] {
    let len = get_varint(records) as usize;
    let mut record = &records[1..len];
    records.advance(len);
    let time_delta = get_varint(&mut record);
    let offset_delta = get_varint(&mut record);
    black_box((time_delta, offset_delta));
    let key_len = get_varint(&mut record).max(0) as usize;
    record.advance(key_len);
    let value_len = get_varint(&mut record) as usize;
    &record[..value_len]
}
