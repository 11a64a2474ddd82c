//! The half of the producer that sending threads share with the dispatcher.

mod brief_lock;
mod fate;
mod group;
mod inbox;
mod insight;
mod lane;
mod ledger;
mod lookup;
mod outcomes;
mod room;
mod spares;
mod sticky;
mod topic;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::task::Waker;

use ottla_memory::{Budget, lock};
use ottla_protocol::{Failure, Nag, Outcome, TopicName};

pub(crate) use self::fate::{Ack, Fate};
pub use self::fate::{Receipt, Written};
use self::inbox::Inbox;
pub use self::insight::{ProducerMeters, Quantity};
pub(crate) use self::lane::{Glimpse, Lane, LaneId, RawBatch};
use self::ledger::Ledger;
pub use self::ledger::{FailedRecords, Undelivered};
pub use self::lookup::MetadataWait;
pub use self::outcomes::FlushMark;
pub use self::room::Claim;
use self::room::Claims;
pub use self::sticky::Sticky;
pub use self::topic::{Blocked, TopicLanes};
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
    claims: Mutex<Claims>,
    meters: Mutex<ProducerMeters>,
    failure_warnings: Nag,
}

#[derive(Debug, Default)]
struct Topics {
    by_name: BTreeMap<TopicName, Arc<TopicLanes>>,
    /// Those that the dispatcher has not been given.
    newly_named: BTreeSet<TopicName>,
    next_id: u64,
    /// The count at which topics that were named but never used are dropped.
    prune_at: usize,
}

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
            claims: Mutex::default(),
            meters: Mutex::default(),
            failure_warnings: Nag::default(),
        }
    }

    /// A topic's lanes. Nothing is asked of the cluster until a record is sent.
    pub fn topic(&self, name: &TopicName) -> Arc<TopicLanes> {
        let topics = &mut *lock(&self.topics);
        if topics.by_name.len() >= topics.prune_at {
            topics
                .by_name
                .retain(|_, lanes| Arc::strong_count(lanes) > 1);
            let kept = &topics.by_name;
            topics.newly_named.retain(|name| kept.contains_key(name));
            topics.prune_at = 2 * topics.by_name.len() + 16;
        }
        let lanes = topics.by_name.entry(name.clone()).or_insert_with(|| {
            topics.newly_named.insert(name.clone());
            topics.next_id += 1;
            Arc::new(TopicLanes::new(
                topics.next_id,
                name.clone(),
                &self.settings,
            ))
        });
        lanes.clone()
    }

    /// Wakes a blocked sender once, when room or metadata may have come or the producer has shut.
    pub fn wake_on_change(&self, waker: &Waker) {
        self.budget.wake_on_return(waker);
    }

    /// Fails every later send with `failure`. What is queued stays queued.
    pub fn shut(&self, failure: Failure) {
        let failure = failure.with_outcome(Outcome::NotWritten);
        let exclusive = self
            .shutting
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        self.post(None, |inbox| {
            inbox.shut.get_or_insert(failure);
            inbox.news.hurry = true;
            // Before the dispatcher wakes, or it could find the intake open and rest for ever.
            self.is_shut.store(true, Ordering::Relaxed);
        });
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

    /// The topics that have a handle and a valid name, and were named since this was last asked.
    pub(crate) fn take_newly_named(&self) -> Vec<Arc<TopicLanes>> {
        let mut topics = lock(&self.topics);
        let names = std::mem::take(&mut topics.newly_named);
        let valid = names.iter().filter(|name| name.check().is_ok());
        let lanes = valid.filter_map(|name| topics.by_name.get(name));
        let held = lanes.filter(|lanes| Arc::strong_count(lanes) > 1);
        held.cloned().collect()
    }

    fn topics_in_use(&self) -> impl Iterator<Item = Arc<TopicLanes>> {
        Vec::from_iter(lock(&self.topics).by_name.values().cloned()).into_iter()
    }

    /// Forgets a topic that only the intake and the dispatcher still hold, and says whether it did.
    pub(crate) fn forget_unused(&self, topic: &Arc<TopicLanes>) -> bool {
        let mut topics = lock(&self.topics);
        Arc::strong_count(topic) == 2
            && topic.is_idle()
            && topics.by_name.remove(topic.name()).is_some()
    }
}
