//! One partition's share of a fetch reply, checked and decompressed a batch at a time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ottla_memory::Budget;
use ottla_protocol::{Failure, Kind, Position, TopicPartition};
use ottla_records::{Codec, Entry, HEADER_LEN, Header, Indexer};

use crate::{Claim, Run, Selection};

/// The key of a control record that aborts: any version, and then type 0.
const ABORT_TYPE: [u8; 2] = [0, 0];

#[derive(Debug)]
pub(crate) struct Chunk {
    bytes: Bytes,
    /// Where the next batch starts.
    at: usize,
    open: Option<OpenBatch>,
    aborts: Aborts,
    /// Shared by the chunks of one reply, so that its broker can tell when all are delivered.
    pub(crate) reply: Option<Arc<usize>>,
}

#[derive(Debug)]
struct OpenBatch {
    header: Header,
    /// The decompressed body, if the batch was compressed.
    plain: Option<Bytes>,
    indexer: Indexer,
    /// A record that was indexed, and lay beyond the window or the poll's limits.
    held: Option<Entry>,
}

/// The aborted transactions that overlap a chunk.
#[derive(Debug, Default)]
pub(crate) struct Aborts {
    /// First offsets and producer ids, latest first.
    upcoming: Vec<(i64, i64)>,
    under_way: BTreeSet<i64>,
}

/// What one pass through a chunk may take, and how far it came.
#[derive(Debug)]
pub(crate) struct Pass {
    pub(crate) place: TopicPartition,
    /// Its offsets are the window: those to deliver.
    pub(crate) claim: Claim,
    /// Every offset of the window before this is in the selection, or has no record to deliver.
    pub(crate) reached: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) max_records: usize,
    pub(crate) max_bytes: usize,
    pub(crate) check_crcs: bool,
    pub(crate) max_decompressed_batch: usize,
    /// By how many sixteenths the partition's last compressed batch grew.
    pub(crate) expansion: usize,
}

/// Why a pass ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    ChunkEnd,
    WindowEnd,
    PollFull,
    BudgetFull,
}

/// How far the whole batches of a reply reach, and whether something unreadable follows them.
pub(crate) fn survey(bytes: &[u8]) -> (Option<Position>, bool) {
    let (mut rest, mut last) = (bytes, None);
    let is_damaged = loop {
        match Header::whole_batch_len(rest) {
            Ok(Some(len)) => last = rest.split_off(..len),
            Ok(None) => break false,
            Err(_) => break true,
        }
    };
    match last.map(Header::parse) {
        Some(Ok(Some((header, _)))) => (
            Some(Position::in_epoch(header.end_offset(), header.leader_epoch)),
            is_damaged,
        ),
        Some(_) => (None, true),
        None => (None, is_damaged),
    }
}

impl Aborts {
    /// Takes first offsets and producer ids, in any order.
    pub(crate) fn new(mut upcoming: Vec<(i64, i64)>) -> Self {
        upcoming.sort_unstable_by(|a, b| b.cmp(a));
        let under_way = BTreeSet::new();
        Self {
            upcoming,
            under_way,
        }
    }

    fn covers(&mut self, header: &Header) -> bool {
        while let Some((_, producer)) = self
            .upcoming
            .pop_if(|(first, _)| *first < header.end_offset())
        {
            self.under_way.insert(producer);
        }
        header.transactional && self.under_way.contains(&header.stamp.producer_id)
    }
}

impl Chunk {
    pub(crate) fn new(bytes: Bytes, aborts: Aborts, reply: Option<Arc<usize>>) -> Self {
        Self {
            bytes,
            at: 0,
            open: None,
            aborts,
            reply,
        }
    }

    pub(crate) fn has_decompressed_batch(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|batch| batch.plain.is_some())
    }

    /// Adds the window's records to `selection`. After an error, what came before it is there.
    pub(crate) fn read(
        &mut self,
        pass: &mut Pass,
        selection: &mut Selection,
        budget: &Budget,
    ) -> Result<Stop, Failure> {
        let first_run = selection.runs.len();
        loop {
            if pass.reached >= pass.claim.offsets.end {
                return Ok(Stop::WindowEnd);
            }
            let Some(batch) = &mut self.open else {
                match self.open_next(pass, selection, budget)? {
                    Some(stop) => return Ok(stop),
                    None => continue,
                }
            };
            let first_entry = selection.entries.len();
            let bytes = batch.plain.as_ref().unwrap_or(&self.bytes);
            let indexed = index(&mut batch.indexer, &mut batch.held, bytes, pass, selection);
            batch.note_run(&self.bytes, first_entry, first_run, pass, selection);
            if let Some(stop) =
                indexed.map_err(|error| pass.unreadable(Some(&batch.header), error))?
            {
                return Ok(stop);
            }
            pass.skip(&batch.header);
            self.open = None;
        }
    }

    /// Opens or skips the next batch, unless there is a reason to stop before it.
    fn open_next(
        &mut self,
        pass: &mut Pass,
        selection: &Selection,
        budget: &Budget,
    ) -> Result<Option<Stop>, Failure> {
        let parsed = Header::parse(&self.bytes[self.at..]);
        let Some((header, len)) = parsed.map_err(|error| pass.unreadable(None, error))? else {
            return Ok(Some(Stop::ChunkEnd));
        };
        if header.base_offset >= pass.claim.offsets.end {
            pass.reached = pass.claim.offsets.end;
            return Ok(Some(Stop::WindowEnd));
        }
        let is_aborted = self.aborts.covers(&header);
        let is_wanted = !header.control
            && !is_aborted
            && header.count > 0
            && header.end_offset() > pass.reached;
        if is_wanted && pass.is_full(selection) {
            return Ok(Some(Stop::PollFull));
        }
        if is_wanted && header.codec != Codec::None && budget.room() == 0 {
            return Ok(Some(Stop::BudgetFull));
        }

        // A batch that is skipped is checked too: the fields that say to skip it may be the damage.
        let batch = self.at..self.at + len;
        if pass.check_crcs {
            Header::verify(&self.bytes[batch.clone()])
                .map_err(|error| pass.unreadable(Some(&header), error))?;
        }
        let body = batch.start + HEADER_LEN..batch.end;
        if is_wanted {
            self.open = Some(self.open_batch(header, body, pass, budget)?);
        } else {
            if header.control
                && is_aborted
                && self.holds_abort_marker(header, body, pass, budget)?
            {
                self.aborts.under_way.remove(&header.stamp.producer_id);
            }
            pass.skip(&header);
        }
        self.at = batch.end;
        Ok(None)
    }

    fn open_batch(
        &self,
        header: Header,
        mut body: Range<usize>,
        pass: &mut Pass,
        budget: &Budget,
    ) -> Result<OpenBatch, Failure> {
        let mut plain = None;
        if header.codec != Codec::None {
            let packed = &self.bytes[body];
            let guess = packed
                .len()
                .saturating_mul(pass.expansion + pass.expansion / 8)
                / 16;
            let mut buffer = budget.take(guess.min(budget.room()).min(pass.max_decompressed_batch));
            let decompressed =
                header
                    .codec
                    .decompress(packed, &mut buffer, pass.max_decompressed_batch);
            buffer.charge_growth();
            decompressed.map_err(|error| pass.undecompressable(&header, error))?;
            pass.expansion = (16 * buffer.len()).div_ceil(packed.len().max(1));
            body = 0..buffer.len();
            plain = Some(buffer.freeze());
        }
        Ok(OpenBatch {
            indexer: Indexer::new(&header, body),
            header,
            plain,
            held: None,
        })
    }

    fn holds_abort_marker(
        &self,
        header: Header,
        body: Range<usize>,
        pass: &mut Pass,
        budget: &Budget,
    ) -> Result<bool, Failure> {
        let mut batch = self.open_batch(header, body, pass, budget)?;
        let bytes = batch.plain.as_ref().unwrap_or(&self.bytes);
        let marker = batch
            .indexer
            .next(bytes)
            .map_err(|error| pass.unreadable(Some(&header), error))?;
        Ok(marker.and_then(|marker| marker.key(bytes)?.get(2..4)) == Some(&ABORT_TYPE))
    }
}

/// Indexes a batch's records until it ends, which gives `None`, or there is a reason to stop.
#[inline]
fn index(
    resting: &mut Indexer,
    held: &mut Option<Entry>,
    bytes: &[u8],
    pass: &mut Pass,
    selection: &mut Selection,
) -> Result<Option<Stop>, ottla_records::Error> {
    let window = pass.reached..pass.claim.offsets.end;
    // Local copies stay in registers.
    let (mut indexer, mut size) = (*resting, selection.bytes);
    let mut entries = std::mem::take(&mut selection.entries);
    entries.reserve(
        indexer
            .most_remaining()
            .min(pass.max_records.saturating_sub(entries.len())),
    );

    let mut next = held
        .take()
        .map_or_else(|| indexer.next(bytes), |entry| Ok(Some(entry)));
    while let Ok(Some(entry)) = next {
        if entry.offset >= window.start {
            let grown = size + entry.extent().len();
            let is_full = entries.len() >= pass.max_records
                || (grown > pass.max_bytes && !entries.is_empty());
            if is_full || entry.offset >= window.end {
                break;
            }
            entries.push(entry);
            size = grown;
        }
        next = indexer.next(bytes);
    }

    (*resting, selection.bytes, selection.entries) = (indexer, size, entries);
    *held = next?;
    Ok(held.map(|entry| {
        pass.reached = entry.offset.min(window.end);
        if entry.offset >= window.end {
            Stop::WindowEnd
        } else {
            Stop::PollFull
        }
    }))
}

impl OpenBatch {
    /// Puts the entries from `first_entry` on in a run. Uncompressed batches of one pass share one.
    fn note_run(
        &self,
        chunk: &Bytes,
        first_entry: usize,
        first_run: usize,
        pass: &mut Pass,
        selection: &mut Selection,
    ) {
        let added = &selection.entries[first_entry..];
        let (Some(first), Some(last)) = (added.first(), added.last()) else {
            return;
        };
        pass.reached = pass.reached.max(last.offset + 1);
        pass.leader_epoch = self.header.leader_epoch;
        let bytes = self.plain.as_ref().unwrap_or(chunk);
        let kind = (
            bytes.as_ptr(),
            self.header.leader_epoch,
            self.header.log_append_time,
        );
        match selection.runs[first_run..].last_mut() {
            Some(run) if (run.bytes.as_ptr(), run.leader_epoch, run.log_append_time) == kind => {
                run.len += added.len();
                run.claim.offsets.end = last.offset + 1;
            }
            _ => selection.runs.push(Run {
                place: pass.place.clone(),
                bytes: bytes.clone(),
                claim: Claim {
                    offsets: first.offset..last.offset + 1,
                    ..pass.claim
                },
                len: added.len(),
                leader_epoch: self.header.leader_epoch,
                log_append_time: self.header.log_append_time,
            }),
        }
    }
}

impl Pass {
    pub(crate) fn is_full(&self, selection: &Selection) -> bool {
        let count = selection.entries.len();
        count >= self.max_records || (count > 0 && selection.bytes >= self.max_bytes)
    }

    /// Moves past a batch, to where its last record was before any compaction.
    fn skip(&mut self, header: &Header) {
        if header.end_offset() > self.reached {
            self.reached = header.end_offset().min(self.claim.offsets.end);
            self.leader_epoch = header.leader_epoch;
        }
    }

    fn unreadable(&self, header: Option<&Header>, error: ottla_records::Error) -> Failure {
        let kind = match error {
            ottla_records::Error::OldFormat(_) => Kind::Unsupported,
            _ => Kind::Corrupt,
        };
        self.failure(kind, header, "").caused_by(error)
    }

    fn undecompressable(&self, header: &Header, error: ottla_compression::Error) -> Failure {
        let (kind, advice) = match error {
            ottla_compression::Error::Disabled(_) => (Kind::Unsupported, ""),
            ottla_compression::Error::TooLarge(_) => {
                (Kind::RecordTooLarge, " under max.decompressed.batch.bytes")
            }
            ottla_compression::Error::Invalid(_) => (Kind::Corrupt, ""),
        };
        self.failure(kind, Some(header), advice).caused_by(error)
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
