//! Waiting for a topic's metadata, and knowing when to stop.

use std::sync::Arc;
use std::time::Instant;

use ottla_memory::lock;
use ottla_protocol::{Code, Failure, Kind, after};

use super::{Intake, TopicLanes};

/// A refresh that was under way when a send began may not know of a topic created just before it.
const REFRESHES_TO_BELIEVE: u64 = 2;
/// Brokers learn of added partitions one by one, so several are asked.
const REFRESHES_TO_BELIEVE_COUNT: u64 = 4;

/// What the cluster has said about one topic.
#[derive(Debug, Default)]
pub(super) struct Lookup {
    refreshes: u64,
    /// The refresh after which another was last asked for.
    asked_after: Option<u64>,
    /// The refresh that last changed the number of partitions.
    counted_at: u64,
    refusal: Option<Failure>,
    unreachable: Option<Failure>,
    /// The wait that all senders who do not wait share.
    impatient: Option<MetadataWait>,
}

/// When a sender began to wait for metadata.
#[derive(Debug, Clone, Copy)]
pub struct MetadataWait {
    since: Instant,
    refreshes: u64,
}

impl TopicLanes {
    /// Starts to count refreshes for a sender that may have to wait for metadata.
    pub fn begin_wait(&self, since: Instant) -> MetadataWait {
        let refreshes = lock(&self.lookup).refreshes;
        MetadataWait { since, refreshes }
    }

    /// Asks for the metadata that a sender lacks, or fails once the cluster has made clear that the
    /// topic or the partition is not to be had.
    pub fn keep_waiting(
        self: &Arc<Self>,
        intake: &Intake,
        wait: MetadataWait,
        now: Instant,
    ) -> Result<(), Failure> {
        self.name().check()?;
        let mut lookup = lock(&self.lookup);
        let has_lasted = now >= after(wait.since, intake.settings.topic_propagation);
        if let Some(verdict) = self.verdict(&lookup, wait, has_lasted) {
            return Err(verdict);
        }
        let latest = lookup.refreshes;
        let is_unasked = lookup.asked_after.replace(latest) != Some(latest);
        drop(lookup);
        if is_unasked {
            intake.post(None, |inbox| inbox.news.topics.push(self.clone()));
        }
        Ok(())
    }

    /// As [`TopicLanes::keep_waiting`], for a sender that will not wait but try again.
    pub fn ask_without_waiting(
        self: &Arc<Self>,
        intake: &Intake,
        now: Instant,
    ) -> Result<(), Failure> {
        let fresh = self.begin_wait(now);
        let wait = *lock(&self.lookup).impatient.get_or_insert(fresh);
        self.keep_waiting(intake, wait, now)
            .inspect_err(|_| lock(&self.lookup).impatient = None)
    }

    /// The latest reason why the topic's metadata is lacking.
    pub fn trouble(&self) -> Option<Failure> {
        let lookup = lock(&self.lookup);
        lookup.unreachable.clone().or(lookup.refusal.clone())
    }

    /// Why the cluster does not serve the topic.
    pub(super) fn refusal(&self) -> Option<Failure> {
        lock(&self.lookup).refusal.clone()
    }

    /// Why waiting any longer is of no use.
    fn verdict(&self, lookup: &Lookup, wait: MetadataWait, has_lasted: bool) -> Option<Failure> {
        let heard = lookup.refreshes - wait.refreshes;
        if let Some(unreachable) = &lookup.unreachable {
            return (heard > 0 && !unreachable.is_retriable()).then(|| unreachable.clone());
        }
        if let Some(refusal) = &lookup.refusal {
            // A topic that is being created, perhaps for this very send, is denied for a moment too.
            let is_missing = refusal.code() == Some(Code::UnknownTopicOrPartition) && has_lasted;
            let is_final = is_missing || !refusal.is_retriable();
            return (heard >= REFRESHES_TO_BELIEVE && is_final).then(|| refusal.clone());
        }
        let count = self.partition_count()?;
        // The sender may have looked for its partition just before the count changed.
        let confirmations = heard.min(lookup.refreshes - lookup.counted_at);
        (confirmations >= REFRESHES_TO_BELIEVE_COUNT).then(|| {
            let (name, last) = (self.name(), count - 1);
            let message = format!("topic {name} has only partitions 0 to {last}");
            Failure::new(Kind::InvalidRecord, message).in_topic(name)
        })
    }
}

impl Lookup {
    pub(super) fn hear(
        &mut self,
        is_new_count: bool,
        refusal: Option<Failure>,
        unreachable: Option<Failure>,
    ) {
        self.refreshes += 1;
        self.refusal = refusal;
        self.unreachable = unreachable;
        if is_new_count {
            self.counted_at = self.refreshes;
            self.impatient = None;
        }
    }
}
