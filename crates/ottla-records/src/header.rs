//! The 61 bytes in front of a batch's records.

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};

use crate::{Codec, Error};

/// The size of a batch's header.
pub const HEADER_LEN: usize = 61;

/// The base offset and the length itself are not counted in a batch's length.
const UNCOUNTED: usize = 12;
const LENGTH_AT: usize = 8;
const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = 21;

/// The message format, which Kafka calls the magic byte.
const MAGIC: u8 = 2;

const CODEC_BITS: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

/// What makes a batch idempotent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The producer's id.
    pub producer_id: i64,
    /// The producer's epoch.
    pub epoch: i16,
    /// The sequence number of the first record.
    pub sequence: i32,
}

impl Stamp {
    /// The stamp of a producer without idempotence.
    pub const NONE: Self = Self {
        producer_id: -1,
        epoch: -1,
        sequence: -1,
    };

    /// The stamp that starts an epoch, unless a broker has given -1 for no id or no epoch.
    pub fn first(producer_id: i64, epoch: i16) -> Option<Self> {
        (producer_id >= 0 && epoch >= 0).then_some(Self {
            producer_id,
            epoch,
            sequence: 0,
        })
    }

    /// The stamp of the batch that follows `records` records. Sequences wrap from `i32::MAX` to 0.
    pub fn advanced(self, records: u32) -> Self {
        let sequence = self.sequence.wrapping_add_unsigned(records) & i32::MAX;
        Self { sequence, ..self }
    }
}

/// A batch's header, less its length and checksum, which follow from the body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// The offset that records' deltas count from. A producer writes 0.
    pub base_offset: i64,
    /// The epoch of the leader that appended the batch. A producer writes -1.
    pub leader_epoch: i32,
    /// How the body is compressed.
    pub codec: Codec,
    /// Whether every record has `max_timestamp`, set by the broker, as its time.
    pub log_append_time: bool,
    /// Whether the batch belongs to a transaction.
    pub transactional: bool,
    /// Whether the batch holds a transaction's marker, not data.
    pub control: bool,
    /// The delta of the last record ever in the batch, which compaction may have removed.
    pub last_offset_delta: i32,
    /// The time that records' deltas count from.
    pub base_timestamp: i64,
    /// The latest time of any record.
    pub max_timestamp: i64,
    /// The producer and sequence.
    pub stamp: Stamp,
    /// How many records the body holds.
    pub count: u32,
}

impl Header {
    /// The size of the batch at the front of `bytes`, or `None` if it is cut off, as the last batch
    /// of a fetch may be.
    #[inline]
    pub fn whole_batch_len(bytes: &[u8]) -> Result<Option<usize>, Error> {
        match bytes.get(MAGIC_AT) {
            None => return Ok(None),
            Some(&MAGIC) => {}
            Some(&old @ (0 | 1)) => return Err(Error::OldFormat(old)),
            Some(_) => return Err(Error::Malformed("its message format is unknown")),
        }
        match usize::try_from((&bytes[LENGTH_AT..]).get_i32()) {
            Ok(len) if len + UNCOUNTED >= HEADER_LEN => {
                Ok(Some(len + UNCOUNTED).filter(|len| *len <= bytes.len()))
            }
            _ => Err(Error::Malformed("its length is less than its header's")),
        }
    }

    /// Reads the header of the batch at the front of `bytes`, with the batch's size. A batch that is
    /// cut off gives `None`.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, Error> {
        let Some(len) = Self::whole_batch_len(bytes)? else {
            return Ok(None);
        };
        let mut fields = &bytes[..HEADER_LEN];
        let base_offset = fields.get_i64();
        fields.advance(UNCOUNTED - LENGTH_AT);
        let leader_epoch = fields.get_i32();
        fields.advance(CHECKED_FROM - MAGIC_AT);
        let attributes = fields.get_u16();
        let header = Self {
            base_offset,
            leader_epoch,
            codec: Codec::from_id((attributes & CODEC_BITS) as u8)
                .ok_or(Error::Malformed("its codec is unknown"))?,
            log_append_time: attributes & LOG_APPEND_TIME != 0,
            transactional: attributes & TRANSACTIONAL != 0,
            control: attributes & CONTROL != 0,
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            stamp: Stamp {
                producer_id: fields.get_i64(),
                epoch: fields.get_i16(),
                sequence: fields.get_i32(),
            },
            count: fields.get_u32(),
        };
        let offsets_fit = (0..i64::MAX - i64::from(u32::MAX)).contains(&base_offset);
        if !offsets_fit || header.last_offset_delta < 0 {
            return Err(Error::Malformed("its offsets are out of range"));
        }
        Ok(Some((header, len)))
    }

    /// Checks the CRC-32C of one whole batch, as measured by [`Header::parse`].
    pub fn verify(batch: &[u8]) -> Result<(), Error> {
        let stated = (&batch[CRC_AT..]).get_u32();
        let computed = crc_fast::crc32_iscsi(&batch[CHECKED_FROM..]);
        if stated != computed {
            return Err(Error::Checksum { stated, computed });
        }
        Ok(())
    }

    /// Where the next batch starts, whatever compaction has removed from this one.
    #[inline]
    pub fn end_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    /// The header's bytes, for a body that is already compressed with `self.codec`.
    pub fn encode(&self, body: &[u8]) -> [u8; HEADER_LEN] {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let attributes = self.codec as u16
            | flag(self.log_append_time, LOG_APPEND_TIME)
            | flag(self.transactional, TRANSACTIONAL)
            | flag(self.control, CONTROL);

        let mut header = [0; HEADER_LEN];
        let mut fields = &mut header[..];
        fields.put_i64(self.base_offset);
        fields.put_u32((HEADER_LEN - UNCOUNTED + body.len()) as u32);
        fields.put_i32(self.leader_epoch);
        fields.put_u8(MAGIC);
        fields.put_u32(0);
        fields.put_u16(attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.stamp.producer_id);
        fields.put_i16(self.stamp.epoch);
        fields.put_i32(self.stamp.sequence);
        fields.put_u32(self.count);

        let mut crc = Digest::new(CrcAlgorithm::Crc32Iscsi);
        crc.update(&header[CHECKED_FROM..]);
        crc.update(body);
        (&mut header[CRC_AT..]).put_u32(crc.finalize() as u32);
        header
    }
}
