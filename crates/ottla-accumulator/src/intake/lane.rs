//! One partition's open batch, which senders write into.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ottla_memory::{Buffer, OVERHEAD, lock};
use ottla_protocol::{Failure, TopicPartition};
use ottla_records::{BodyWriter, NewRecord};

use super::brief_lock::BriefLock;
use super::spares::FateRef;
use super::{Blocked, Fate, Intake, Receipt};

/// Senders may start to wait when one part in this many of the budget is still free.
const WORTH_WAITING_FRACTION: usize = 8;

/// The size of an older batch says nothing of the next, and wrong guesses for many partitions could
/// use up the budget.
const GUESS_HOLDS_FOR: Duration = Duration::from_secs(1);

/// From this size on, a larger batch saves next to nothing unless its partition falls behind.
const AMPLE_LEN: usize = 128 << 10;
const BEHIND_FROM_BATCHES: u32 = 5;

const PREFETCH_DISTANCE: usize = 256;
/// Beyond this the processor sees the pattern by itself.
const MOST_PREFETCHED: usize = 2048;
const CACHE_LINE: usize = 64;

/// Later than any batch.
const NONE_OVERDUE: u64 = u64::MAX;

/// A lane's place among all of a producer's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId {
    /// The number that the intake gave its topic.
    pub(crate) topic: u64,
    pub(crate) partition: i32,
}

/// The way into one partition. It has a cache line to itself, so that senders on neighbouring
/// partitions do not slow each other.
#[derive(Debug)]
#[repr(align(64))]
pub(crate) struct Lane {
    batches: BriefLock<Batches>,
    /// Rises when a sticky sender should move on: the open batch is full, gone or overdue.
    pub(super) turn: AtomicU32,
    /// How many batches have no outcome yet.
    pub(super) backlog: AtomicU32,
    /// The number of the open batch while that is overdue, and otherwise `NONE_OVERDUE`.
    pub(super) overdue: AtomicU64,
    pub(super) has_leader: AtomicBool,
    pub(crate) id: LaneId,
    pub(crate) place: TopicPartition,
    trouble: Mutex<Option<Failure>>,
}

#[derive(Debug, Default)]
struct Batches {
    open: Option<RawBatch>,
    full: Vec<RawBatch>,
    /// When the last batch opened, and how long it grew.
    last: Option<(Instant, usize)>,
    /// The most room that any closed batch had.
    widest: usize,
}

/// A batch as senders wrote it.
#[derive(Debug)]
pub(crate) struct RawBatch {
    pub(crate) body: Buffer,
    pub(crate) writer: BodyWriter,
    pub(crate) fate: Arc<Fate>,
    /// When the `send` of its first record began.
    pub(crate) since: Instant,
    /// The length at which the body must grow or the batch is full.
    room: usize,
    is_awaited: bool,
}

/// What the dispatcher knows of a batch that is still open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Glimpse {
    pub(crate) id: u64,
    pub(crate) since: Instant,
    /// Whether a caller is waiting for one of its records.
    pub(crate) is_awaited: bool,
}

/// What an append may do to make room.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// The most bytes in the body of a batch of several records.
    pub(super) body_len: usize,
    /// If set, the budget already holds this many bytes for a batch that this record opens.
    pub(super) reserved: Option<usize>,
}

impl Lane {
    pub(super) fn new(topic: u64, place: TopicPartition) -> Self {
        let partition = place.partition;
        Self {
            batches: BriefLock::default(),
            turn: AtomicU32::new(0),
            backlog: AtomicU32::new(0),
            overdue: AtomicU64::new(NONE_OVERDUE),
            has_leader: AtomicBool::new(false),
            id: LaneId { topic, partition },
            place,
            trouble: Mutex::default(),
        }
    }

    /// Encodes a record into the open batch. `limits` and `since` are asked only when a batch opens
    /// or grows.
    #[inline(always)]
    pub(super) fn append(
        self: &Arc<Self>,
        intake: &Intake,
        record: &NewRecord<'_>,
        limits: impl FnOnce() -> Result<Limits, Blocked>,
        since: impl FnOnce() -> Instant,
    ) -> Result<Receipt, Blocked> {
        let mut batches = self.batches.lock();
        let open = match &mut batches.open {
            Some(open) if open.body.len() + record.max_len() <= open.room => open,
            _ => self.make_room(&mut batches, intake, record.max_len(), limits()?, since)?,
        };
        let index = open.writer.count();
        open.writer.append(&mut open.body, record);
        prefetch_after(&open.body, record.max_len());
        open.fate.records.store(index + 1, Ordering::Relaxed);
        let fate = FateRef::new(&open.fate);
        // Only a record that is larger than a whole batch gets past `room`.
        if index + 1 >= intake.settings.batch_records || open.body.len() > open.room {
            self.hand_over(&mut batches, intake);
        }
        // Last, so that no call above keeps it out of the registers.
        Ok(Receipt::new(fate, index, record.timestamp()))
    }

    /// Tells the dispatcher that a caller is waiting for a record of this batch.
    pub(super) fn mark_awaited(self: &Arc<Self>, intake: &Intake, batch: u64) {
        let mut batches = self.batches.lock();
        if let Some(open) = &mut batches.open
            && open.fate.id == batch
            && !std::mem::replace(&mut open.is_awaited, true)
        {
            drop(batches);
            intake.post(None, |inbox| inbox.news.lanes.push(self.clone()));
        }
    }

    /// Takes the full batches, oldest first, and with `close` the open one too.
    pub(crate) fn collect(&self, close: bool) -> (Vec<RawBatch>, Option<Glimpse>) {
        let mut batches = self.batches.lock();
        if close {
            self.close(&mut batches);
        }
        let glimpse = batches.open.as_ref().map(|open| Glimpse {
            id: open.fate.id,
            since: open.since,
            is_awaited: open.is_awaited,
        });
        (std::mem::take(&mut batches.full), glimpse)
    }

    /// The length of the open batch's body.
    pub(crate) fn open_len(&self) -> usize {
        let batches = self.batches.lock();
        batches.open.as_ref().map_or(0, |open| open.body.len())
    }

    /// Sends sticky senders elsewhere, because this open batch is ready to leave and may be stuck.
    pub(crate) fn mark_overdue(&self, batch: u64) {
        let batches = self.batches.lock();
        if let Some(open) = &batches.open
            && open.fate.id == batch
        {
            self.overdue.store(batch, Ordering::Relaxed);
            self.turn.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Why the partition's records are not moving, if that is known.
    pub(crate) fn trouble(&self) -> Option<Failure> {
        lock(&self.trouble).clone()
    }

    pub(crate) fn set_trouble(&self, trouble: Option<Failure>) {
        *lock(&self.trouble) = trouble;
    }

    #[cold]
    fn make_room<'a>(
        self: &Arc<Self>,
        batches: &'a mut Batches,
        intake: &Intake,
        record_len: usize,
        limits: Limits,
        since: impl FnOnce() -> Instant,
    ) -> Result<&'a mut RawBatch, Blocked> {
        let since = since();
        let room = intake.room_for(since).saturating_sub(OVERHEAD);
        let take = |len| {
            let buffer = (len <= room).then(|| intake.budget.try_take(len));
            buffer.flatten().ok_or(Blocked::Room(len + OVERHEAD))
        };
        // Up to this size a sender waits for the buffer that it wants. Settling for whatever is free
        // would shrink the batches just when the producer is at its limit.
        let worth_waiting_for = intake.budget.limit() / WORTH_WAITING_FRACTION;

        let widest = batches.open.as_ref().map_or(0, |open| open.room);
        let limits = self.under_pressure(limits, widest.max(batches.widest), intake);
        if let Some(open) = &mut batches.open {
            let needed = open.body.len() + record_len;
            let wanted = (needed + needed / 2)
                .next_power_of_two()
                .min(limits.body_len);
            match (needed <= limits.body_len).then(|| take(wanted)) {
                Some(Ok(larger)) => {
                    open.move_to(larger, limits.body_len);
                    return Ok(batches.open.as_mut().expect("it has just grown"));
                }
                Some(Err(blocked)) if wanted <= worth_waiting_for && limits.reserved.is_none() => {
                    return Err(blocked);
                }
                _ => self.hand_over(batches, intake),
            }
        }

        let guess = batches
            .guess(since)
            .min(limits.body_len)
            .min(worth_waiting_for);
        let body = match limits.reserved {
            Some(reserved) => intake.budget.take(reserved),
            None => take(guess.max(record_len))?,
        };
        Ok(batches.open.insert(RawBatch {
            fate: intake.open_batch(self, since).map_err(Blocked::Failed)?,
            room: body.capacity().min(limits.body_len),
            body,
            writer: BodyWriter::default(),
            since,
            is_awaited: false,
        }))
    }

    /// Keeps batches from growing further once half of the budget is lent. Many lanes that grew and
    /// shrank in turn would have the pool free one size to allocate another, without end.
    fn under_pressure(&self, limits: Limits, widest: usize, intake: &Intake) -> Limits {
        let is_tight = intake.budget.lent() > intake.budget.limit() / 2;
        let is_behind = self.backlog.load(Ordering::Relaxed) >= BEHIND_FROM_BATCHES;
        if !is_tight || is_behind || limits.reserved.is_some() {
            return limits;
        }
        let body_len = limits.body_len.min(widest.max(AMPLE_LEN));
        Limits { body_len, ..limits }
    }

    #[cold]
    fn hand_over(self: &Arc<Self>, batches: &mut Batches, intake: &Intake) {
        self.close(batches);
        intake.post(None, |inbox| inbox.news.lanes.push(self.clone()));
    }

    fn close(&self, batches: &mut Batches) {
        if let Some(open) = batches.open.take() {
            batches.last = Some((open.since, open.body.len()));
            batches.widest = batches.widest.max(open.room);
            batches.full.push(open);
            self.overdue.store(NONE_OVERDUE, Ordering::Relaxed);
            self.turn.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Batches {
    /// The size that the next batch is likely to reach. Starting there saves copies. Sizes are
    /// powers of two, so that the pool has a buffer to fit and no fresh pages are faulted in.
    fn guess(&self, now: Instant) -> usize {
        match self.last {
            Some((opened, len)) if now < opened + GUESS_HOLDS_FOR => {
                (len + len / 8).next_power_of_two()
            }
            _ => 0,
        }
    }
}

impl RawBatch {
    fn move_to(&mut self, mut larger: Buffer, max_len: usize) {
        larger.extend_from_slice(&self.body);
        self.room = larger.capacity().min(max_len);
        self.body = larger;
    }
}

/// Asks for the memory that the next records will take. A lock waits for earlier stores, so each
/// cache miss would otherwise be paid in full.
#[inline(always)]
fn prefetch_after(body: &[u8], record_len: usize) {
    let next = body.as_ptr_range().end.wrapping_add(PREFETCH_DISTANCE);
    for offset in (0..record_len.min(MOST_PREFETCHED)).step_by(CACHE_LINE) {
        branches::prefetch_write_data::<u8, 0>(next.wrapping_add(offset));
    }
}
