//! A batch that has been checked, and whose records are indexed as polls ask for them.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use ottla_protocol::Failure;
use ottla_records::{Codec, Entry, HEADER_LEN, Header, Indexer};

use super::{Pass, Step, Stop};
use crate::decompressor::Plain;
use crate::{Claim, Run, Selection};

/// A control record's key is a version and then a type, of two bytes each.
const CONTROL_TYPE: Range<usize> = 2..4;
const ABORT: [u8; 2] = [0, 0];

#[derive(Debug)]
pub(super) struct OpenBatch {
    pub(super) header: Header,
    /// Where it ends in its chunk.
    pub(super) end: usize,
    /// The body, if the batch was compressed.
    plain: Option<Plain>,
    cursor: Cursor,
}

#[derive(Debug)]
struct Cursor {
    indexer: Indexer,
    /// A record that was indexed, and lay beyond the window or the poll's limits.
    held: Option<Entry>,
}

impl OpenBatch {
    /// Opens the batch at `extent` of `chunk`, unless there is no room to decompress it.
    pub(super) fn new(
        header: Header,
        chunk: &[u8],
        extent: Range<usize>,
        pass: &mut Pass,
    ) -> Result<Option<Self>, Failure> {
        let mut body = extent.start + HEADER_LEN..extent.end;
        let mut plain = None;
        if header.codec != Codec::None {
            let Some(decompressed) = pass.decompress(&header, &chunk[body])? else {
                return Ok(None);
            };
            body = 0..decompressed.bytes.len();
            plain = Some(decompressed);
        }
        let indexer = Indexer::new(&header, body);
        Ok(Some(Self {
            header,
            end: extent.end,
            plain,
            cursor: Cursor {
                indexer,
                held: None,
            },
        }))
    }

    pub(super) fn decompressed_size(&self) -> usize {
        self.plain.as_ref().map_or(0, |plain| plain.charged)
    }

    pub(super) fn is_abort_marker(&self, chunk: &Bytes, pass: &Pass) -> Result<bool, Failure> {
        let bytes = body_of(&self.plain, chunk);
        let mut indexer = self.cursor.indexer;
        let first = indexer.next(bytes);
        let first = first.map_err(|error| pass.unreadable(Some(&self.header), error))?;
        let key = first.and_then(|marker| marker.key(bytes));
        Ok(key.and_then(|key| key.get(CONTROL_TYPE)) == Some(&ABORT))
    }

    /// Adds the window's records to `selection`. The pass goes on if the batch has ended.
    pub(super) fn read(
        &mut self,
        chunk: &Bytes,
        pass: &mut Pass,
        selection: &mut Selection,
    ) -> Step {
        let bytes = body_of(&self.plain, chunk);
        let first_entry = selection.entries.len();
        let indexed = self.cursor.index(bytes, pass, selection);
        self.note_run(bytes, first_entry, pass, selection);
        indexed.map_err(|error| pass.unreadable(Some(&self.header), error))?;

        let Some(held) = self.cursor.held else {
            return Ok(ControlFlow::Continue(()));
        };
        pass.advance_into(&self.header, held.offset);
        Ok(ControlFlow::Break(match pass.is_at_window_end() {
            true => Stop::WindowEnd,
            false => Stop::PollFull,
        }))
    }

    /// Puts the entries from `first_entry` on in a run. Uncompressed batches of one pass share one.
    fn note_run(
        &self,
        bytes: &Bytes,
        first_entry: usize,
        pass: &mut Pass,
        selection: &mut Selection,
    ) {
        let added = &selection.entries[first_entry..];
        let (Some(first), Some(last)) = (added.first(), added.last()) else {
            return;
        };
        let offsets = first.offset..last.offset + 1;
        pass.advance_into(&self.header, offsets.end);

        let continues = |run: &&mut Run| {
            run.bytes.as_ptr() == bytes.as_ptr()
                && run.leader_epoch == self.header.leader_epoch
                && run.log_append_time == self.header.log_append_time
        };
        let own_runs = &mut selection.runs[pass.start.runs..];
        if let Some(run) = own_runs.last_mut().filter(continues) {
            run.len += added.len();
            run.claim.offsets.end = offsets.end;
            return;
        }
        selection.runs.push(Run {
            place: pass.place.clone(),
            bytes: bytes.clone(),
            claim: Claim {
                offsets,
                ..pass.window
            },
            len: added.len(),
            leader_epoch: self.header.leader_epoch,
            log_append_time: self.header.log_append_time,
        });
    }
}

impl Cursor {
    /// Indexes records until the batch ends, or one does not fit and is held for the next pass.
    #[inline]
    fn index(
        &mut self,
        bytes: &[u8],
        pass: &Pass,
        selection: &mut Selection,
    ) -> Result<(), ottla_records::Error> {
        // Local copies stay in registers.
        let window = pass.reached..pass.window.offsets.end;
        let (max_records, max_bytes) = (pass.max_records, pass.max_bytes);
        let (mut indexer, mut size) = (self.indexer, selection.bytes);
        let mut entries = std::mem::take(&mut selection.entries);
        let allowed = max_records.saturating_sub(entries.len());
        let held = self.held.take();
        entries.reserve(allowed.min(indexer.most_remaining() + held.iter().len()));

        let mut next = match held {
            Some(entry) => Ok(Some(entry)),
            None => indexer.next(bytes),
        };
        while let Ok(Some(entry)) = next {
            if entry.offset >= window.start {
                let grown = size + entry.extent().len();
                let is_full =
                    entries.len() >= max_records || (grown > max_bytes && !entries.is_empty());
                if is_full || entry.offset >= window.end {
                    break;
                }
                entries.push(entry);
                size = grown;
            }
            next = indexer.next(bytes);
        }

        (self.indexer, selection.bytes, selection.entries) = (indexer, size, entries);
        self.held = next?;
        Ok(())
    }
}

/// The bytes that a batch's entries point into.
fn body_of<'a>(plain: &'a Option<Plain>, chunk: &'a Bytes) -> &'a Bytes {
    plain.as_ref().map_or(chunk, |plain| &plain.bytes)
}
