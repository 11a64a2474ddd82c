//! A closed batch, from its compression to its outcome.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use ottla_memory::{Budget, Buffer};
use ottla_protocol::BrokerId;
use ottla_records::{BodyWriter, HEADER_LEN, Header, Indexer, NewRecord, Stamp};

use super::RequestId;
use super::compression::compress;
use crate::Compression;
use crate::intake::{Fate, ProducerMeters, Quantity, RawBatch};

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) fate: Arc<Fate>,
    /// Which of the fate's records this holds: all, unless it came from a split.
    pub(super) records: Range<u32>,
    pub(super) header: Header,
    /// `None` while it is being compressed, and once the batch has ended.
    pub(super) body: Option<Bytes>,
    pub(super) plain_len: usize,
    /// When the `send` of its first record began, until the batch has been sent.
    pub(super) queued_since: Option<Instant>,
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
    InFlight(Flight),
    Written,
    Failed,
}

/// One attempt to write a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Flight {
    pub(super) request: RequestId,
    pub(super) broker: BrokerId,
    /// Whether all earlier batches had ended when it was sent. If not, their failure explains a
    /// refusal of its sequence.
    pub(super) was_oldest: bool,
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
            queued_since: Some(raw.since),
            deadline,
            stage: Stage::Waiting,
            stamp: None,
            stamp_is_void: false,
            may_be_written: false,
            failures: 0,
        };
        (batch, raw.body)
    }

    pub(super) fn flight(&self) -> Option<Flight> {
        match self.stage {
            Stage::InFlight(flight) => Some(flight),
            _ => None,
        }
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.flight().is_some()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Written | Stage::Failed)
    }

    /// Its size in a request, once it has a body.
    pub(super) fn wire_len(&self) -> Option<usize> {
        self.body.as_ref().map(|body| HEADER_LEN + body.len())
    }

    /// Counts the batch as it joins a request.
    pub(super) fn measure(&mut self, meters: &mut ProducerMeters, now: Instant) {
        let Some(since) = self.queued_since.take() else {
            return meters.add(Quantity::Retries, 1);
        };
        meters.add(Quantity::BatchRecords, self.records.len());
        meters.add(Quantity::BatchBytes, self.wire_len().unwrap_or_default());
        meters.add(Quantity::PlainBytes, HEADER_LEN + self.plain_len);
        meters.add_time(Quantity::QueueTime, now.saturating_duration_since(since));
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
