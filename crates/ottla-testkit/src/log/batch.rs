//! One batch: building it, checking what a producer sent, and reading it back.

use std::borrow::Cow;
use std::error::Error;
use std::ops::Range;

use bytes::Bytes;
use ottla::Compression;
use ottla_records::{BodyWriter, Codec, Entry, HEADER_LEN, Header, Indexer, NewRecord, Stamp};

use crate::error_code::Refusal;
use crate::ids::Millis;
use crate::transactions::{Producer, Verdict};
use crate::{ErrorCode, SeedRecord, StoredBatch, StoredRecord};

/// Kafka has no such limit. This one keeps a hostile batch from taking the machine's memory.
const MAX_DECOMPRESSED: usize = 1 << 30;

const CODECS: [(Compression, Codec); 5] = [
    (Compression::None, Codec::None),
    (Compression::Gzip, Codec::Gzip),
    (Compression::Snappy, Codec::Snappy),
    (Compression::Lz4, Codec::Lz4),
    (Compression::Zstd, Codec::Zstd),
];

/// A marker's key: a version, then the kind.
const ABORT_KEY: [u8; 4] = [0, 0, 0, 0];
const COMMIT_KEY: [u8; 4] = [0, 0, 0, 1];
/// A marker's value: a version, then the coordinator's epoch.
const MARKER_VALUE: [u8; 6] = [0; 6];

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub(crate) header: Header,
    bytes: Bytes,
    /// Bytes that a test supplied, which are served but never read. `header` gives only offsets.
    is_opaque: bool,
}

/// A batch's uncompressed body, and where each record lies in it.
pub(crate) struct Contents<'a> {
    pub(crate) body: Cow<'a, [u8]>,
    pub(crate) records: Vec<(Entry, Range<usize>)>,
}

impl Batch {
    pub(crate) fn of_records(
        records: &[SeedRecord],
        compression: Compression,
        now: Millis,
    ) -> Self {
        let mut writer = BodyWriter::default();
        let mut body = Vec::new();
        for record in records {
            let headers = record.headers.iter();
            let headers: Vec<_> = headers
                .map(|(key, value)| (&key[..], value.as_deref()))
                .collect();
            let (key, value) = (record.key.as_deref(), record.value.as_deref());
            let timestamp = record.timestamp.unwrap_or(now);
            writer.append(&mut body, &NewRecord::new(timestamp, key, value, &headers));
        }
        let mut header = writer.header();
        header.codec = codec_of(compression);
        Self::compress(header, &body)
    }

    pub(crate) fn marker(producer: Producer, verdict: Verdict, now: Millis) -> Self {
        let key = if verdict == Verdict::Commit {
            COMMIT_KEY
        } else {
            ABORT_KEY
        };
        let mut batch = Self::of_records(
            &[SeedRecord::new(MARKER_VALUE).key(key)],
            Compression::None,
            now,
        );
        batch.header.control = true;
        batch.header.transactional = true;
        batch.header.stamp = Stamp {
            producer_id: producer.id,
            epoch: producer.epoch,
            sequence: -1,
        };
        batch
    }

    pub(crate) fn opaque(bytes: &[u8], offsets: i32) -> Self {
        let header = Header {
            last_offset_delta: offsets - 1,
            ..BodyWriter::default().header()
        };
        Self {
            header,
            bytes: Bytes::copy_from_slice(bytes),
            is_opaque: true,
        }
    }

    /// Takes a partition's bytes from a `Produce` request, which must be exactly one intact batch.
    pub(crate) fn from_producer(bytes: Bytes) -> Result<Self, Refusal> {
        let invalid = |message: &str| Refusal::new(ErrorCode::INVALID_RECORD, message);
        let corrupt = |error: ottla_records::Error| match error {
            ottla_records::Error::OldFormat(_) => invalid("Only message format 2 may be produced."),
            _ => Refusal::new(
                ErrorCode::CORRUPT_MESSAGE,
                format!("The batch is corrupt: {error}."),
            ),
        };
        let parsed = Header::parse(&bytes).map_err(corrupt)?;
        let Some((header, _)) = parsed.filter(|(_, len)| *len == bytes.len()) else {
            return Err(invalid("A partition's data must be exactly one batch."));
        };
        Header::verify(&bytes).map_err(corrupt)?;
        if header.base_offset != 0 || header.control {
            return Err(invalid(
                "A producer's batch must start at offset 0, and not be a marker.",
            ));
        }
        if header.end_offset() != i64::from(header.count) {
            return Err(invalid(
                "The batch's record count and offset range disagree.",
            ));
        }
        if header.stamp.producer_id >= 0 && header.stamp.sequence < 0 {
            return Err(invalid(
                "A batch with a producer id needs a sequence number.",
            ));
        }
        Ok(Self {
            header,
            bytes,
            is_opaque: false,
        })
    }

    /// Checks every record, and corrects the header's latest time as a broker does.
    pub(crate) fn check_records(
        &mut self,
        keys_required: bool,
        latest_allowed: Millis,
    ) -> Result<(), Refusal> {
        let contents = self.try_contents().map_err(|error| {
            Refusal::new(
                ErrorCode::INVALID_RECORD,
                format!("The batch cannot be read: {error}."),
            )
        })?;
        let mut faults = Vec::new();
        let mut code = ErrorCode::INVALID_RECORD;
        let mut max_timestamp = i64::MIN;
        for (index, (entry, _)) in (0..).zip(&contents.records) {
            max_timestamp = max_timestamp.max(entry.timestamp);
            if keys_required && entry.key(&contents.body).is_none() {
                faults.push((index, "A compacted topic takes no record without a key."));
            } else if entry.timestamp > latest_allowed {
                faults.push((index, "The timestamp is too far in the future."));
                code = ErrorCode::INVALID_TIMESTAMP;
            }
        }
        if !faults.is_empty() {
            let refusal = Refusal::new(code, "Some records were refused.");
            return Err(Refusal {
                records: faults,
                ..refusal
            });
        }
        self.header.max_timestamp = max_timestamp;
        Ok(())
    }

    /// Gives the batch its place in a log, and writes the header's changes into its bytes.
    pub(super) fn place(&mut self, base_offset: i64, leader_epoch: i32) {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
        let mut bytes = self.bytes.to_vec();
        if !self.is_opaque {
            let header = self.header.encode(&bytes[HEADER_LEN..]);
            bytes[..HEADER_LEN].copy_from_slice(&header);
        } else if let Some(field) = bytes.first_chunk_mut() {
            *field = base_offset.to_be_bytes();
        }
        self.bytes = bytes.into();
    }

    /// The same batch with only some of its records. Its offset range stays, as in compaction.
    pub(super) fn retaining(&self, keep: impl Fn(&Entry, &[u8]) -> bool) -> Self {
        let Some(contents) = self.contents() else {
            return self.clone();
        };
        let mut body = Vec::new();
        let mut count = 0;
        for (_, place) in contents
            .records
            .iter()
            .filter(|(entry, _)| keep(entry, &contents.body))
        {
            body.extend_from_slice(&contents.body[place.clone()]);
            count += 1;
        }
        let codec = if count == 0 {
            Codec::None
        } else {
            self.header.codec
        };
        Self::compress(
            Header {
                count,
                codec,
                ..self.header
            },
            &body,
        )
    }

    pub(super) fn corrupt(&mut self) {
        let mut bytes = self.bytes.to_vec();
        if let Some(last) = bytes.last_mut() {
            *last = !*last;
        }
        self.bytes = bytes.into();
        self.is_opaque = true;
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn producer(&self) -> Producer {
        Producer {
            id: self.header.stamp.producer_id,
            epoch: self.header.stamp.epoch,
        }
    }

    pub(super) fn is_opaque(&self) -> bool {
        self.is_opaque
    }

    pub(super) fn is_abort_marker(&self) -> bool {
        let says_abort = |contents: Contents<'_>| {
            contents
                .records
                .iter()
                .any(|(entry, _)| entry.key(&contents.body) == Some(&ABORT_KEY))
        };
        self.header.control && self.contents().is_some_and(says_abort)
    }

    pub(crate) fn contents(&self) -> Option<Contents<'_>> {
        if self.is_opaque {
            None
        } else {
            self.try_contents().ok()
        }
    }

    pub(crate) fn records(&self, partition: i32) -> Vec<StoredRecord> {
        let Some(Contents { body, records }) = self.contents() else {
            return Vec::new();
        };
        let own_header =
            |(key, value): (&[u8], Option<&[u8]>)| (key.to_vec(), value.map(Vec::from));
        let own = |(entry, _): (Entry, _)| StoredRecord {
            partition,
            offset: entry.offset,
            timestamp: entry.timestamp,
            key: entry.key(&body).map(Vec::from),
            value: entry.value(&body).map(Vec::from),
            headers: entry.headers(&body).map(own_header).collect(),
        };
        records.into_iter().map(own).collect()
    }

    pub(crate) fn describe(&self) -> StoredBatch {
        let header = &self.header;
        StoredBatch {
            base_offset: header.base_offset,
            end_offset: header.end_offset(),
            records: header.count as usize,
            size: self.bytes.len(),
            compression: compression_of(header.codec),
            producer_id: header.stamp.producer_id,
            producer_epoch: header.stamp.epoch,
            base_sequence: header.stamp.sequence,
            leader_epoch: header.leader_epoch,
            is_transactional: header.transactional,
            is_marker: header.control,
        }
    }

    fn compress(header: Header, body: &[u8]) -> Self {
        let mut compressed = Vec::new();
        if let Err(error) = header.codec.compress(None, body, &mut compressed) {
            panic!("cannot compress a batch: {error}");
        }
        let bytes = [&header.encode(&compressed)[..], &compressed].concat();
        Self {
            header,
            bytes: bytes.into(),
            is_opaque: false,
        }
    }

    fn try_contents(&self) -> Result<Contents<'_>, Box<dyn Error>> {
        let mut body = Cow::Borrowed(&self.bytes[HEADER_LEN..]);
        if self.header.codec != Codec::None {
            let mut plain = Vec::new();
            self.header
                .codec
                .decompress(&body, &mut plain, MAX_DECOMPRESSED)?;
            body = Cow::Owned(plain);
        }
        let mut indexer = Indexer::new(&self.header, 0..body.len());
        let mut records = Vec::new();
        let mut start = 0;
        while let Some(entry) = indexer.next(&body)? {
            records.push((entry, start..entry.extent().end));
            start = entry.extent().end;
        }
        Ok(Contents { body, records })
    }
}

fn codec_of(compression: Compression) -> Codec {
    let found = CODECS.into_iter().find(|pair| pair.0 == compression);
    found.expect("every codec is listed").1
}

fn compression_of(codec: Codec) -> Compression {
    let found = CODECS.into_iter().find(|pair| pair.1 == codec);
    found.expect("every codec is listed").0
}
