//! The floor's producer. It reads no error codes: the harness checks the end offsets.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use bytes::BufMut;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use ottla_bench_job::{Codec, Item, Job, Sender};
use zstd::bulk::Compressor;

use crate::wire::{
    ATTRIBUTES_AT, BATCH_HEADER_LEN, BATCH_PREFIX_LEN, CRC_AT, Socket, put_topic, put_varint,
    request_header, varint_len,
};

/// A little under Kafka's default limit on a batch.
const REQUEST_BYTES: usize = 960_000;
const MOST_IN_FLIGHT: usize = 5;

pub(crate) struct Writer {
    job: &'static Job,
    socket: Socket,
    batches: Vec<Batch>,
    compressed: Vec<u8>,
    zstd: Compressor<'static>,
    timestamp: i64,
    gathered_bytes: usize,
    sticky_partition: usize,
    in_flight: usize,
    ticks: u64,
}

#[derive(Clone)]
struct Batch {
    /// Room for the header, and then the records.
    bytes: Vec<u8>,
    count: usize,
}

impl Sender for Writer {
    type Delivery = ();

    const BLOCKS: bool = true;

    async fn connect(job: &'static Job) -> Result<Self> {
        let bytes = vec![0; BATCH_HEADER_LEN];
        Ok(Self {
            job,
            socket: Socket::connect(job)?,
            batches: vec![Batch { bytes, count: 0 }; job.partitions as usize],
            compressed: Vec::with_capacity(2 * REQUEST_BYTES),
            zstd: Compressor::new(1)?,
            timestamp: SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64,
            gathered_bytes: 0,
            sticky_partition: 0,
            in_flight: 0,
            ticks: 0,
        })
    }

    #[inline]
    async fn send(&mut self, item: Item) -> Result<()> {
        if self.gathered_bytes + item.value.len() > REQUEST_BYTES {
            self.dispatch()?;
        }
        let partition = match item.key {
            Some(key) => hash(key) as usize % self.batches.len(),
            None => self.sticky_partition,
        };
        self.gathered_bytes += self.batches[partition].append(item);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.dispatch()?;
        self.await_replies(0)
    }

    async fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        if self.ticks >= self.job.linger_ms.unwrap_or(0) {
            self.ticks = 0;
            self.dispatch()?;
        }
        Ok(())
    }
}

impl Writer {
    fn dispatch(&mut self) -> Result<()> {
        if self.gathered_bytes == 0 {
            return Ok(());
        }
        let mut entries = Vec::new();
        for partition in 0..self.batches.len() {
            if self.batches[partition].count > 0 {
                self.compress(partition)?;
                let batch = &mut self.batches[partition];
                batch.seal(self.job.codec, self.timestamp);
                let numbers = [partition as u32, batch.bytes.len() as u32];
                entries.push((partition, numbers.map(u32::to_be_bytes)));
            }
        }

        let mut head = request_header(0, 7);
        head.put_i16(-1); // transactional id
        head.put_i16(-1); // acks
        head.put_i32(30_000); // time-out
        put_topic(&mut head, &self.job.topics[0], entries.len());
        let mut parts = vec![&head[..]];
        for (partition, numbers) in &entries {
            parts.extend([numbers.as_flattened(), &self.batches[*partition].bytes]);
        }
        self.socket.send(parts)?;

        self.batches.iter_mut().for_each(Batch::clear);
        self.gathered_bytes = 0;
        self.sticky_partition = (self.sticky_partition + 1) % self.batches.len();
        self.in_flight += 1;
        self.await_replies(MOST_IN_FLIGHT - 1)
    }

    fn compress(&mut self, partition: usize) -> Result<()> {
        let batch = &mut self.batches[partition].bytes;
        let records = &batch[BATCH_HEADER_LEN..];
        self.compressed.clear();
        match self.job.codec {
            Codec::None => return Ok(()),
            Codec::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, &mut self.compressed);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Codec::Zstd => {
                self.zstd
                    .compress_to_buffer(records, &mut self.compressed)?;
            }
            other => bail!("the floor has no {}", other.name()),
        }
        batch.truncate(BATCH_HEADER_LEN);
        batch.extend_from_slice(&self.compressed);
        Ok(())
    }

    fn await_replies(&mut self, leaving: usize) -> Result<()> {
        while self.in_flight > leaving {
            self.socket.receive()?;
            self.in_flight -= 1;
        }
        Ok(())
    }
}

impl Batch {
    /// Gives the number of bytes that it added.
    #[inline]
    fn append(&mut self, item: Item) -> usize {
        let (out, key) = (&mut self.bytes, item.key.unwrap_or_default());
        let before = out.len();
        let field_len = |field: &[u8]| varint_len(field.len()) + field.len();
        let len = 3 + varint_len(self.count) + field_len(key) + field_len(item.value);
        put_varint(out, len as i64);
        out.extend_from_slice(&[0, 0]); // attributes and time delta
        put_varint(out, self.count as i64);
        put_varint(out, item.key.map_or(-1, |key| key.len() as i64));
        out.extend_from_slice(key);
        put_varint(out, item.value.len() as i64);
        out.extend_from_slice(item.value);
        out.push(0); // headers
        self.count += 1;
        out.len() - before
    }

    fn seal(&mut self, codec: Codec, timestamp: i64) {
        let len = self.bytes.len() - BATCH_PREFIX_LEN;
        let mut header = &mut self.bytes[..BATCH_HEADER_LEN];
        header.put_i64(0); // base offset
        header.put_i32(len as i32);
        header.put_i32(-1); // leader epoch
        header.put_u8(2); // format
        header.put_u32(0); // CRC
        header.put_i16(codec as i16);
        header.put_i32(self.count as i32 - 1);
        header.put_i64(timestamp);
        header.put_i64(timestamp);
        header.put_bytes(0xff, 14); // producer id, epoch and sequence
        header.put_i32(self.count as i32);
        let crc = crc_fast::crc32_iscsi(&self.bytes[ATTRIBUTES_AT..]);
        self.bytes[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
    }

    fn clear(&mut self) {
        self.bytes.truncate(BATCH_HEADER_LEN);
        self.count = 0;
    }
}

/// About as much work as murmur2.
#[inline]
fn hash(key: &[u8]) -> u32 {
    let mix = |hash: u32, byte: &u8| hash.wrapping_mul(0x5bd1_e995) ^ u32::from(*byte);
    key.iter().fold(0, mix)
}
