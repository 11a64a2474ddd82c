//! The half of the producer that sending threads share with the dispatcher.

mod all_or_none;
mod brief_lock;
mod fate;
mod inbox;
mod insight;
mod lane;
mod ledger;
mod lookup;
mod outcomes;
mod registry;
mod room;
mod spares;
mod sticky;
mod topic;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};
use std::task::Waker;

use ottla_memory::{Budget, lock};
use ottla_protocol::{Failure, Nag, Outcome};

pub(crate) use self::fate::{Ack, Fate};
pub use self::fate::{Receipt, Written};
use self::inbox::Inbox;
pub use self::insight::{ProducerMeters, Quantity};
pub(crate) use self::lane::{Glimpse, Lane, LaneId, RawBatch};
use self::ledger::Ledger;
pub use self::ledger::{FailedRecords, Undelivered};
pub use self::lookup::MetadataWait;
pub use self::outcomes::FlushMark;
use self::registry::Registry;
pub use self::room::Claim;
use self::room::Claims;
pub use self::sticky::Sticky;
pub use self::topic::{Blocked, Destination, TopicLanes};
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
    /// Held for reading across records that are queued as one, so that shutting cannot part them.
    shutting: RwLock<()>,
    registry: Mutex<Registry>,
    inbox: Mutex<Inbox>,
    ledger: Mutex<Ledger>,
    claims: Mutex<Claims>,
    meters: Mutex<ProducerMeters>,
    failure_warnings: Nag,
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
            registry: Mutex::default(),
            inbox: Mutex::default(),
            ledger: Mutex::default(),
            claims: Mutex::default(),
            meters: Mutex::default(),
            failure_warnings: Nag::default(),
        }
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
}
