//! One pass through a chunk: what it may take, how far it came, and how it words what it cannot read.

use std::sync::Arc;

use ottla_protocol::{Failure, Kind, TopicPartition};
use ottla_records::Header;

use crate::decompressor::{Decompressor, Expansion, Plain};
use crate::selection::Mark;
use crate::{Claim, Selection};

#[derive(Debug)]
pub(crate) struct Pass {
    pub(crate) place: TopicPartition,
    /// The offsets to deliver.
    pub(crate) window: Claim,
    /// Every offset of the window before this is in the selection, or has no record to deliver.
    pub(crate) reached: i64,
    /// The epoch of the batch before `reached`.
    pub(crate) leader_epoch: i32,
    /// What the selection held before.
    pub(crate) start: Mark,
    pub(crate) max_records: usize,
    pub(crate) max_bytes: usize,
    pub(crate) check_crcs: bool,
    pub(crate) decompressor: Arc<Decompressor>,
    pub(crate) expansion: Expansion,
}

/// Why a pass ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    ChunkEnd,
    WindowEnd,
    PollFull,
    BudgetFull,
}

impl Pass {
    pub(crate) fn is_full(&self, selection: &Selection) -> bool {
        let count = selection.entries.len();
        count >= self.max_records || (count > 0 && selection.bytes >= self.max_bytes)
    }

    /// Whether another batch may be opened.
    pub(super) fn has_room(&self, selection: &Selection) -> bool {
        self.decompressor.budget().room() > selection.uncharged()
    }

    pub(super) fn is_at_window_end(&self) -> bool {
        self.reached >= self.window.offsets.end
    }

    pub(super) fn advance_to(&mut self, offset: i64) {
        self.reached = self.reached.max(offset.min(self.window.offsets.end));
    }

    /// Advances to an offset of this batch, or to the gap before it.
    pub(super) fn advance_into(&mut self, batch: &Header, offset: i64) {
        let before = self.reached;
        self.advance_to(offset);
        if self.reached > before {
            self.leader_epoch = batch.leader_epoch;
        }
    }

    pub(super) fn verify(&self, header: &Header, batch: &[u8]) -> Result<(), Failure> {
        if !self.check_crcs {
            return Ok(());
        }
        Header::verify(batch).map_err(|error| self.unreadable(Some(header), error))
    }

    /// `None` if the budget has no room.
    pub(super) fn decompress(
        &mut self,
        header: &Header,
        body: &[u8],
    ) -> Result<Option<Plain>, Failure> {
        self.decompressor
            .decompress(header.codec, body, &mut self.expansion)
            .map_err(|error| self.undecompressable(header, error))
    }

    pub(super) fn unreadable(
        &self,
        header: Option<&Header>,
        error: ottla_records::Error,
    ) -> Failure {
        let kind = match error {
            ottla_records::Error::OldFormat(_) => Kind::Unsupported,
            _ => Kind::Corrupt,
        };
        self.failure(kind, header, "").caused_by(error)
    }

    fn undecompressable(&self, header: &Header, error: ottla_compression::Error) -> Failure {
        let (kind, condition) = match error {
            ottla_compression::Error::Disabled(_) => (Kind::Unsupported, ""),
            ottla_compression::Error::TooLarge(_) => {
                (Kind::RecordTooLarge, " under max.decompressed.batch.bytes")
            }
            ottla_compression::Error::Invalid(_) => (Kind::Corrupt, ""),
        };
        self.failure(kind, Some(header), condition).caused_by(error)
    }

    fn failure(&self, kind: Kind, header: Option<&Header>, condition: &str) -> Failure {
        let offset = header.map_or(self.reached, |header| header.base_offset);
        let way_on = match header {
            Some(header) => format!(" (to skip it, seek to {})", header.end_offset()),
            None => String::new(),
        };
        let message = format!(
            "the batch at offset {offset} of {}{way_on} cannot be read{condition}",
            self.place
        );
        Failure::new(kind, message)
            .in_partition(&self.place)
            .at_offset(offset)
    }
}
