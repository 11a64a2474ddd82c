//! One partition's share of a fetch reply, checked and decompressed a batch at a time.

mod aborts;
mod batch;
mod pass;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use ottla_protocol::{Failure, Position};
use ottla_records::Header;

pub(crate) use self::aborts::Aborts;
use self::batch::OpenBatch;
pub(crate) use self::pass::{Pass, Stop};
use crate::Selection;

/// A step through a chunk either lets the pass go on, or ends it.
type Step = Result<ControlFlow<Stop>, Failure>;

#[derive(Debug)]
pub(crate) struct Chunk {
    bytes: Bytes,
    /// Where the batch that is being read, or else the next one, starts.
    at: usize,
    open: Option<OpenBatch>,
    /// No record from here on lies before this offset.
    passed: i64,
    aborts: Aborts,
    /// Shared by the chunks of one reply, so that its broker can tell when all are delivered.
    reply: Option<Arc<usize>>,
}

/// What the batches' headers say of a chunk that has not been read.
#[derive(Debug)]
pub(crate) struct Survey {
    /// Where the last whole batch ends.
    pub(crate) reach: Option<Position>,
    /// Whether something unreadable follows. A batch that is only cut off is no damage.
    pub(crate) is_damaged: bool,
}

impl Survey {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let (mut rest, mut last) = (bytes, None);
        while let Ok(Some(len)) = Header::whole_batch_len(rest) {
            last = rest.split_off(..len);
        }
        let last = Header::parse(last.unwrap_or_default());
        let is_damaged = last.is_err() || Header::whole_batch_len(rest).is_err();
        let end_of = |header: Header| Position::in_epoch(header.end_offset(), header.leader_epoch);
        let reach = last.ok().flatten().map(|(header, _)| end_of(header));
        Self { reach, is_damaged }
    }
}

impl Chunk {
    pub(crate) fn new(bytes: Bytes, aborts: Aborts, reply: Option<Arc<usize>>) -> Self {
        Self {
            bytes,
            at: 0,
            open: None,
            passed: 0,
            aborts,
            reply,
        }
    }

    /// Whether every other chunk of its reply has been delivered or dropped.
    pub(crate) fn is_last_of_reply(&self) -> bool {
        let is_alone = |reply| Arc::strong_count(reply) == 1;
        self.reply.as_ref().is_some_and(is_alone)
    }

    /// What the batch that is being read takes of the decompressed budget.
    pub(crate) fn decompressed_size(&self) -> usize {
        self.open.as_ref().map_or(0, OpenBatch::decompressed_size)
    }

    /// Frees a batch that is partly read. The next pass decompresses it again, and skips what was
    /// delivered.
    pub(crate) fn close_batch(&mut self) {
        self.open.take_if(|batch| batch.decompressed_size() > 0);
    }

    /// Adds the window's records to `selection`. After an error, what came before it is there.
    pub(crate) fn read(
        &mut self,
        pass: &mut Pass,
        selection: &mut Selection,
    ) -> Result<Stop, Failure> {
        loop {
            if let ControlFlow::Break(stop) = self.step(pass, selection)? {
                return Ok(stop);
            }
        }
    }

    fn step(&mut self, pass: &mut Pass, selection: &mut Selection) -> Step {
        // A batch that lost its last records to compaction may cover several windows.
        pass.advance_to(self.passed);
        if pass.is_at_window_end() {
            return Ok(ControlFlow::Break(Stop::WindowEnd));
        }
        let Some(batch) = &mut self.open else {
            return self.open_or_skip_next(pass, selection);
        };
        let flow = batch.read(&self.bytes, pass, selection)?;
        if flow.is_continue() {
            let (header, end) = (batch.header, batch.end);
            self.leave(&header, end, pass);
        }
        Ok(flow)
    }

    fn open_or_skip_next(&mut self, pass: &mut Pass, selection: &Selection) -> Step {
        let parsed = Header::parse(&self.bytes[self.at..]);
        let Some((header, len)) = parsed.map_err(|error| pass.unreadable(None, error))? else {
            return Ok(ControlFlow::Break(Stop::ChunkEnd));
        };
        if header.base_offset >= pass.window.offsets.end {
            pass.advance_into(&header, header.base_offset);
            return Ok(ControlFlow::Break(Stop::WindowEnd));
        }
        let extent = self.at..self.at + len;
        let is_aborted = self.aborts.covers(&header);
        let is_data = !header.control && !is_aborted && header.count > 0;
        if !is_data || header.end_offset() <= pass.reached {
            return self.skip(header, extent, is_aborted, pass);
        }
        if pass.is_full(selection) {
            return Ok(ControlFlow::Break(Stop::PollFull));
        }
        if !pass.has_room(selection) {
            return Ok(ControlFlow::Break(Stop::BudgetFull));
        }
        pass.verify(&header, &self.bytes[extent.clone()])?;
        self.open = OpenBatch::new(header, &self.bytes, extent, pass)?;
        Ok(match self.open {
            Some(_) => ControlFlow::Continue(()),
            None => ControlFlow::Break(Stop::BudgetFull),
        })
    }

    fn skip(
        &mut self,
        header: Header,
        extent: Range<usize>,
        is_aborted: bool,
        pass: &mut Pass,
    ) -> Step {
        // The fields that say to skip the batch may be the damage.
        pass.verify(&header, &self.bytes[extent.clone()])?;
        if header.control && is_aborted {
            let Some(marker) = OpenBatch::new(header, &self.bytes, extent.clone(), pass)? else {
                return Ok(ControlFlow::Break(Stop::BudgetFull));
            };
            if marker.is_abort_marker(&self.bytes, pass)? {
                self.aborts.end_transaction_of(&header);
            }
        }
        self.leave(&header, extent.end, pass);
        Ok(ControlFlow::Continue(()))
    }

    /// Moves past a batch, to where its last record was before any compaction.
    fn leave(&mut self, header: &Header, end: usize, pass: &mut Pass) {
        if header.end_offset() > pass.reached {
            pass.leader_epoch = header.leader_epoch;
        }
        self.passed = header.end_offset();
        self.at = end;
        self.open = None;
    }
}
