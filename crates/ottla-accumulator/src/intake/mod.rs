//! The half of the producer that sending threads share with the dispatcher.

mod fate;
mod lane;
mod ledger;
mod sticky;
mod topic;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ottla_memory::{Budget, lock};
use ottla_protocol::{Failure, Kind, Outcome, TopicName, after};

pub(crate) use fate::{Ack, Fate};
pub use fate::{Receipt, Written};
pub(crate) use lane::{Glimpse, Lane, LaneId, RawBatch};
use ledger::Ledger;
pub use ledger::{FailedRecords, Undelivered};
pub use sticky::Sticky;
pub use topic::{Blocked, MetadataWait, TopicLanes};

use crate::Settings;

/// Where records enter a producer.
///
/// A lane's lock may be held while the inbox or the budget is locked, and never the other way round.
#[derive(Debug)]
pub struct Intake {
    pub(crate) settings: Settings,
    pub(crate) budget: Budget,
    /// Counted only under `max_buffered_records`, because it costs an atomic write per record.
    buffered_records: AtomicUsize,
    is_shut: AtomicBool,
    /// Held for reading across a group of records, so that shutting cannot cut it in two.
    shutting: RwLock<()>,
    topics: Mutex<Topics>,
    inbox: Mutex<Inbox>,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Topics {
    by_name: BTreeMap<TopicName, Arc<TopicLanes>>,
    next_id: u64,
}

#[derive(Debug, Default)]
struct Inbox {
    news: News,
    next_batch: u64,
    unresolved: BTreeMap<u64, Arc<Fate>>,
    flushers: Vec<(FlushMark, Waker)>,
    shut: Option<Failure>,
    /// The dispatcher's waker while it rests, and when it will wake by itself.
    resting: Option<(Waker, Option<Instant>)>,
}

/// What the dispatcher has yet to hear.
#[derive(Debug, Default)]
pub(crate) struct News {
    pub(crate) lanes: Vec<Arc<Lane>>,
    /// Topics whose senders wait for metadata.
    pub(crate) topics: Vec<Arc<TopicLanes>>,
    /// Whether every open batch should stop lingering.
    pub(crate) hurry: bool,
}

/// Stands for every record that was queued before it was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlushMark(u64);

impl Intake {
    /// An empty intake.
    pub fn new(settings: Settings) -> Self {
        Self {
            budget: Budget::new(settings.buffer_memory),
            settings,
            buffered_records: AtomicUsize::new(0),
            is_shut: AtomicBool::new(false),
            shutting: RwLock::default(),
            topics: Mutex::default(),
            inbox: Mutex::default(),
            ledger: Mutex::default(),
        }
    }

    /// The budget for unsent records.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// A topic's lanes. Nothing is asked of the cluster until a record is sent.
    pub fn topic(&self, name: &TopicName) -> Arc<TopicLanes> {
        let mut topics = lock(&self.topics);
        let Topics { by_name, next_id } = &mut *topics;
        let lanes = by_name.entry(name.clone()).or_insert_with(|| {
            *next_id += 1;
            Arc::new(TopicLanes::new(*next_id, name.clone(), &self.settings))
        });
        lanes.clone()
    }

    /// Wakes a blocked sender once, when room or metadata may have come or the producer has shut.
    pub fn wake_on_change(&self, waker: &Waker) {
        self.budget.wake_on_return(waker);
    }

    /// Ends the linger of every open batch, and marks the records queued so far.
    pub fn hurry(&self) -> FlushMark {
        self.post(None, |inbox| {
            inbox.news.hurry = true;
            FlushMark(inbox.next_batch)
        })
    }

    /// Ready when every record before `mark` has its outcome.
    pub fn poll_flushed(&self, mark: FlushMark, cx: &mut Context<'_>) -> Poll<()> {
        let mut inbox = lock(&self.inbox);
        if inbox.has_resolved(mark) {
            return Poll::Ready(());
        }
        inbox
            .flushers
            .retain(|(other, waker)| *other != mark || !waker.will_wake(cx.waker()));
        inbox.flushers.push((mark, cx.waker().clone()));
        Poll::Pending
    }

    /// How many records before `mark` have no outcome yet.
    pub fn unresolved_records(&self, mark: FlushMark) -> u64 {
        let inbox = lock(&self.inbox);
        inbox
            .unresolved
            .range(..mark.0)
            .map(|(_, fate)| u64::from(fate.unresolved()))
            .sum()
    }

    /// Why the oldest records without an outcome are not moving, if that is known.
    pub fn oldest_trouble(&self) -> Option<Failure> {
        let oldest = lock(&self.inbox).unresolved.first_key_value()?.1.clone();
        oldest.lane.trouble()
    }

    /// The failed records that no receipt has reported, if there are any.
    pub fn undelivered(&self) -> Option<Undelivered> {
        lock(&self.ledger).summary()
    }

    /// Lists the failed records that no receipt has reported, and forgets them.
    pub fn take_failures(&self) -> Vec<FailedRecords> {
        lock(&self.ledger).take()
    }

    /// Fails every later send with `failure`. What is queued stays queued.
    pub fn shut(&self, failure: Failure) {
        let exclusive = self
            .shutting
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        self.post(None, |inbox| {
            inbox
                .shut
                .get_or_insert(failure.with_outcome(Outcome::NotWritten));
            inbox.news.hurry = true;
        });
        self.is_shut.store(true, Ordering::Relaxed);
        drop(exclusive);
        self.budget.wake_waiters();
    }

    /// Fails if the producer takes no more records.
    #[inline]
    pub fn check_open(&self) -> Result<(), Failure> {
        if !self.is_shut.load(Ordering::Relaxed) {
            return Ok(());
        }
        lock(&self.inbox).shut.clone().map_or(Ok(()), Err)
    }

    /// Why a sender cannot have room, naming the partition that holds the most.
    pub fn why_full(&self) -> Failure {
        let limit = match self.settings.max_buffered_records {
            Some(most) if self.buffered_records.load(Ordering::Relaxed) >= most => {
                format!("queue.buffering.max.messages ({most})")
            }
            _ => format!("buffer.memory ({} bytes)", self.budget.limit()),
        };
        let mut backlogs: BTreeMap<LaneId, (u64, Arc<Lane>)> = BTreeMap::new();
        for fate in lock(&self.inbox).unresolved.values() {
            let backlog = backlogs
                .entry(fate.lane.id)
                .or_insert((0, fate.lane.clone()));
            backlog.0 += u64::from(fate.unresolved());
        }
        let Some((records, lane)) = backlogs.into_values().max_by_key(|(records, _)| *records)
        else {
            return Failure::new(Kind::BufferFull, format!("{limit} is used up"));
        };
        let message = format!(
            "{limit} is used up, most of all by {records} unsent records for {}",
            lane.place
        );
        Failure::new(Kind::BufferFull, message)
            .in_partition(&lane.place)
            .after(lane.trouble().as_ref())
    }

    /// Ready when there is news for the dispatcher. Otherwise it is woken for news that cannot wait
    /// until `wakes_at`.
    pub fn poll_news(&self, cx: &mut Context<'_>, wakes_at: Option<Instant>) -> Poll<()> {
        let mut inbox = lock(&self.inbox);
        let News {
            lanes,
            topics,
            hurry,
        } = &inbox.news;
        if *hurry || !lanes.is_empty() || !topics.is_empty() {
            return Poll::Ready(());
        }
        inbox.resting = Some((cx.waker().clone(), wakes_at));
        Poll::Pending
    }

    pub(crate) fn take_news(&self) -> News {
        let mut inbox = lock(&self.inbox);
        inbox.resting = None;
        std::mem::take(&mut inbox.news)
    }

    /// Whether every queued record has its outcome.
    pub(crate) fn is_drained(&self) -> bool {
        lock(&self.inbox).unresolved.is_empty()
    }

    /// Forgets a topic that only the intake and the dispatcher still hold, and says whether it did.
    pub(crate) fn forget_unused(&self, topic: &Arc<TopicLanes>) -> bool {
        let mut topics = lock(&self.topics);
        Arc::strong_count(topic) == 2
            && topic.is_idle()
            && topics.by_name.remove(topic.name()).is_some()
    }

    /// Gives some records of a batch their outcome.
    pub(crate) fn resolve(
        &self,
        fate: &Fate,
        records: std::ops::Range<u32>,
        result: Result<Ack, Failure>,
    ) {
        let count = records.len();
        let result = result.map_err(|failure| lock(&self.ledger).enter(failure, count as u32));
        if self.settings.max_buffered_records.is_some() {
            self.buffered_records.fetch_sub(count, Ordering::Relaxed);
            self.budget.wake_waiters();
        }
        if !fate.resolve(records, result) {
            return;
        }
        let mut inbox = lock(&self.inbox);
        inbox.unresolved.remove(&fate.id);
        let mut flushers = std::mem::take(&mut inbox.flushers);
        let finished: Vec<_> = flushers
            .extract_if(.., |(mark, _)| inbox.has_resolved(*mark))
            .collect();
        inbox.flushers = flushers;
        drop(inbox);
        finished.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Ends every record that is still waiting, for when the dispatcher is gone.
    pub(crate) fn abandon(&self, failure: &Failure) {
        self.shut(failure.clone());
        let fates: Vec<_> = lock(&self.inbox).unresolved.values().cloned().collect();
        for fate in fates {
            drop(fate.lane.collect(true));
            let failure = failure
                .clone()
                .in_partition(&fate.lane.place)
                .with_outcome(Outcome::Unknown);
            for records in fate.unresolved_ranges() {
                self.resolve(&fate, records, Err(failure.clone()));
            }
        }
    }

    /// Starts a batch in `lane`. The check for shutting is made under the inbox's lock, or a batch
    /// could open after the dispatcher had seen the last.
    fn open_batch(&self, lane: &Arc<Lane>, since: Instant) -> Result<Arc<Fate>, Failure> {
        let patience = self.settings.linger.min(self.settings.delivery_timeout);
        self.post(Some(after(since, patience)), |inbox| {
            if let Some(failure) = &inbox.shut {
                return Err(failure.clone());
            }
            let fate = Arc::new(Fate::new(inbox.next_batch, lane.clone()));
            inbox.next_batch += 1;
            inbox.unresolved.insert(fate.id, fate.clone());
            inbox.news.lanes.push(lane.clone());
            Ok(fate)
        })
    }

    /// Changes the inbox, and wakes the dispatcher unless it wakes by `needed_by` anyway.
    fn post<T>(&self, needed_by: Option<Instant>, change: impl FnOnce(&mut Inbox) -> T) -> T {
        let mut inbox = lock(&self.inbox);
        let result = change(&mut inbox);
        let can_wait =
            |wakes_at: Option<Instant>| wakes_at.zip(needed_by).is_some_and(|(at, by)| at <= by);
        let woken = inbox.resting.take_if(|(_, wakes_at)| !can_wait(*wakes_at));
        drop(inbox);
        if let Some((waker, _)) = woken {
            waker.wake();
        }
        result
    }

    /// Counts `count` more records against `max_buffered_records`, unless they would pass it.
    #[inline]
    fn admit_records(&self, count: usize) -> bool {
        let Some(most) = self.settings.max_buffered_records else {
            return true;
        };
        let within = |buffered: usize| Some(buffered + count).filter(|total| *total <= most);
        self.buffered_records
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .is_ok()
    }

    fn unadmit_record(&self) {
        if self.settings.max_buffered_records.is_some() {
            self.buffered_records.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Inbox {
    fn has_resolved(&self, mark: FlushMark) -> bool {
        self.unresolved
            .first_key_value()
            .is_none_or(|(oldest, _)| *oldest >= mark.0)
    }
}
