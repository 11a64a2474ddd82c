//! Compressing closed batches: small ones at once, large ones on a few other threads.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use ottla_memory::Buffer;
use ottla_records::Codec;

use super::Dispatcher;
use crate::Compression;
use crate::intake::LaneId;

/// Up to this size, compressing a batch here costs less than handing it to another thread.
const INLINE_UP_TO: usize = 128 << 10;

/// A thread keeps this much scratch space between batches.
const KEPT_SCRATCH: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Compressor {
    threads: usize,
    running: usize,
    backlog: VecDeque<CompressionJob>,
}

/// A batch to compress, on any thread.
#[derive(Debug)]
pub struct CompressionJob {
    pub(super) lane: LaneId,
    pub(super) batch: u64,
    pub(super) body: Buffer,
    pub(super) compression: Compression,
}

/// The result of a [`CompressionJob`].
#[derive(Debug)]
pub struct Compressed {
    pub(super) lane: LaneId,
    pub(super) batch: u64,
    pub(super) body: Bytes,
    pub(super) codec: Codec,
}

impl Dispatcher {
    /// Takes in a compressed batch.
    pub fn on_compressed(&mut self, compressed: Compressed, now: Instant) {
        self.compressor.running -= 1;
        let lane = compressed.lane;
        if let Some(partition) = self.partitions.get_mut(&lane) {
            partition.put_body(compressed);
            self.review(lane, now);
        }
    }
}

impl Compressor {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            threads,
            running: 0,
            backlog: VecDeque::new(),
        }
    }

    /// Runs a job that is quick, and queues any other.
    pub(super) fn submit(&mut self, job: CompressionJob) -> Option<Compressed> {
        let is_quick = job.compression.codec == Codec::None || job.body.len() <= INLINE_UP_TO;
        if is_quick || self.threads == 0 {
            return Some(job.run());
        }
        self.backlog.push_back(job);
        None
    }

    /// The oldest queued job, if a thread is free for it.
    pub(super) fn next_job(&mut self) -> Option<CompressionJob> {
        let job = self.backlog.pop_front_if(|_| self.running < self.threads)?;
        self.running += 1;
        Some(job)
    }
}

impl CompressionJob {
    /// Compresses the batch.
    pub fn run(self) -> Compressed {
        let (body, codec) = compress(self.body, self.compression);
        Compressed {
            lane: self.lane,
            batch: self.batch,
            body,
            codec,
        }
    }
}

/// Compresses a body within its own buffer, so that it never has to wait for the budget. One that
/// would grow stays plain, because it was sized to fit the request as it is.
pub(super) fn compress(
    mut body: Buffer,
    Compression { codec, level }: Compression,
) -> (Bytes, Codec) {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    if codec == Codec::None {
        return (body.freeze(), codec);
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let is_smaller =
            codec.compress(level, &body, scratch).is_ok() && scratch.len() < body.len();
        if is_smaller {
            body.clear();
            body.extend_from_slice(scratch);
        }
        scratch.clear();
        scratch.shrink_to(KEPT_SCRATCH);
        (body.freeze(), if is_smaller { codec } else { Codec::None })
    })
}
