//! A closed batch, from its compression to its outcome.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use ottla_memory::{Budget, Buffer};
use ottla_protocol::BrokerId;
use ottla_records::{BodyWriter, Codec, HEADER_LEN, Header, Indexer, NewRecord, Stamp};

use super::RequestId;
use crate::Compression;
use crate::intake::{Fate, LaneId, RawBatch};

/// A thread keeps this much scratch space between batches.
const KEPT_SCRATCH: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) fate: Arc<Fate>,
    /// Which of the fate's records this holds: all, unless it came from a split.
    pub(super) records: Range<u32>,
    pub(super) header: Header,
    /// `None` while it is being compressed, and once the batch has ended.
    pub(super) body: Option<Bytes>,
    pub(super) plain_len: usize,
    pub(super) deadline: Instant,
    pub(super) stage: Stage,
    pub(super) stamp: Option<Stamp>,
    /// Whether no broker can ever accept the stamp, so that the batch is free to take another.
    pub(super) stamp_is_void: bool,
    /// Whether any attempt may have reached the log. A later refusal cannot undo that.
    pub(super) may_be_written: bool,
    pub(super) failures: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    InFlight {
        request: RequestId,
        broker: BrokerId,
        /// Whether all earlier batches had ended when it was sent. If not, their failure explains a
        /// refusal of its sequence.
        was_oldest: bool,
    },
    Written,
    Failed,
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

impl Batch {
    /// A batch without its body, which the caller compresses and puts back.
    pub(super) fn new(raw: RawBatch, deadline: Instant) -> (Self, Buffer) {
        let batch = Self {
            fate: raw.fate,
            records: 0..raw.writer.count(),
            header: raw.writer.header(),
            body: None,
            plain_len: raw.body.len(),
            deadline,
            stage: Stage::Waiting,
            stamp: None,
            stamp_is_void: false,
            may_be_written: false,
            failures: 0,
        };
        (batch, raw.body)
    }

    pub(super) fn is_in_flight(&self) -> bool {
        matches!(self.stage, Stage::InFlight { .. })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Written | Stage::Failed)
    }

    /// Its size in a request, once it has a body.
    pub(super) fn wire_len(&self) -> Option<usize> {
        self.body.as_ref().map(|body| HEADER_LEN + body.len())
    }

    /// Rewrites the records as batches of at most `max_len` plain bytes, or of one record. The parts
    /// keep the records' sequence numbers, so the batches behind them keep theirs.
    pub(super) fn split(
        &self,
        max_len: usize,
        compression: Compression,
        budget: &Budget,
    ) -> Vec<Self> {
        let mut plain = Vec::with_capacity(self.plain_len);
        let body = self.body.as_deref().unwrap_or_default();
        let decompressed = self
            .header
            .codec
            .decompress(body, &mut plain, self.plain_len);
        decompressed.expect("the producer compressed this batch itself");

        let mut parts = Vec::new();
        let (mut writer, mut body) = (BodyWriter::default(), Vec::new());
        let mut first = 0;
        let mut indexer = Indexer::new(&self.header, 0..plain.len());
        while let Some(entry) = indexer
            .next(&plain)
            .expect("the producer wrote this batch itself")
        {
            let headers: Vec<_> = entry.headers(&plain).collect();
            let record = NewRecord::new(
                entry.timestamp,
                entry.key(&plain),
                entry.value(&plain),
                &headers,
            );
            if writer.count() > 0 && body.len() + record.max_len() > max_len {
                parts.push(self.part(first, &writer, &body, compression, budget));
                first += writer.count();
                writer = BodyWriter::default();
                body.clear();
            }
            writer.append(&mut body, &record);
        }
        parts.push(self.part(first, &writer, &body, compression, budget));
        parts
    }

    fn part(
        &self,
        first: u32,
        writer: &BodyWriter,
        plain: &[u8],
        compression: Compression,
        budget: &Budget,
    ) -> Self {
        // Waiting for room would wait for this very batch, which is freed as soon as it is split.
        let mut buffer = budget.take(plain.len());
        buffer.extend_from_slice(plain);
        let (body, codec) = compress(buffer, compression);
        let start = self.records.start + first;
        Self {
            fate: self.fate.clone(),
            records: start..start + writer.count(),
            header: Header {
                codec,
                ..writer.header()
            },
            body: Some(body),
            plain_len: plain.len(),
            stamp: self.stamp.map(|stamp| stamp.advanced(first)),
            ..*self
        }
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
fn compress(mut body: Buffer, Compression { codec, level }: Compression) -> (Bytes, Codec) {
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
