//! A topic as senders see it: its lanes and its limits.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ottla_memory::{OVERHEAD, lock};
use ottla_protocol::{Failure, Kind, Metadata, Produce, TopicName, TopicPartition};
use ottla_records::{HEADER_LEN, NewRecord};

use super::lane::Limits;
use super::lookup::Lookup;
use super::{Intake, Lane, Receipt, Sticky};
use crate::{Compression, Settings};

/// Why a record was not queued.
#[derive(Debug)]
pub enum Blocked {
    /// Its partition is not known yet.
    Metadata,
    /// There is no room for it yet. It needs this many bytes of the budget.
    Room(usize),
    /// It never will be.
    Failed(Failure),
}

/// Where in its topic a record goes.
#[derive(Debug, Clone, Copy)]
pub enum Destination<'a> {
    /// To this partition.
    Partition(u32),
    /// To the batch that this sender is filling.
    Sticky(&'a Sticky),
}

/// The lanes of one topic.
#[derive(Debug)]
pub struct TopicLanes {
    /// Only ever grows, so that senders read it without a lock.
    lanes: boxcar::Vec<Arc<Lane>>,
    partition_count: AtomicU32,
    /// Falls when the broker finds a batch too large.
    max_body_len: AtomicUsize,
    /// The most that one record can take in a request.
    max_record_len: usize,
    pub(super) lookup: Mutex<Lookup>,
    name: TopicName,
    pub(crate) id: u64,
    pub(crate) compression: Compression,
}

impl TopicLanes {
    pub(super) fn new(id: u64, name: TopicName, settings: &Settings) -> Self {
        let envelope =
            Produce::REQUEST_OVERHEAD + settings.id_bytes + Produce::batch_overhead(name.as_str());
        let max_record_len = settings
            .max_request_size
            .saturating_sub(envelope + HEADER_LEN);
        let max_body_len = settings
            .batch_size
            .saturating_sub(HEADER_LEN)
            .min(max_record_len);
        let compression = settings.topic_compression.get(&name);
        Self {
            lanes: boxcar::Vec::new(),
            partition_count: AtomicU32::new(0),
            max_body_len: AtomicUsize::new(max_body_len),
            max_record_len,
            lookup: Mutex::default(),
            compression: compression.copied().unwrap_or(settings.compression),
            name,
            id,
        }
    }

    /// The topic's name.
    pub fn name(&self) -> &TopicName {
        &self.name
    }

    /// How many partitions the topic has, once that is known.
    #[inline]
    pub fn partition_count(&self) -> Option<u32> {
        Some(self.partition_count.load(Ordering::Acquire)).filter(|count| *count > 0)
    }

    /// Queues a record. `since` gives the time at which its `send` began.
    #[inline(always)]
    pub fn append(
        &self,
        intake: &Intake,
        destination: Destination<'_>,
        record: &NewRecord<'_>,
        since: impl FnOnce() -> Instant,
    ) -> Result<Receipt, Blocked> {
        intake.check_open().map_err(Blocked::Failed)?;
        let lane = self.known_lane(destination)?;
        if !intake.admit_records(1) {
            return Err(Blocked::Room(0));
        }
        let len = record.max_len();
        let limits = move || {
            self.check_size(intake, len).map_err(Blocked::Failed)?;
            Ok(Limits {
                body_len: self.max_body_len(),
                reserved: None,
            })
        };
        lane.append(intake, record, limits, since)
            .inspect_err(|_| intake.unadmit_records(1))
    }

    /// Lets the batch of `receipt` leave before its linger ends, if its broker is idle.
    pub fn mark_awaited(&self, intake: &Intake, receipt: &Receipt) {
        if intake.settings.linger_yields {
            let fate = receipt.fate();
            fate.lane.mark_awaited(intake, fate.id);
        }
    }

    /// Refuses a record that could never be sent, by its [`NewRecord::max_len`].
    pub fn check_size(&self, intake: &Intake, len: usize) -> Result<(), Failure> {
        let settings = &intake.settings;
        let (setting, limit) = if len > self.max_record_len {
            ("max.request.size", settings.max_request_size)
        } else if len + OVERHEAD > settings.buffer_memory {
            ("buffer.memory", settings.buffer_memory)
        } else {
            return Ok(());
        };
        let message = format!(
            "a record of {len} bytes for topic {} does not fit in {setting} ({limit} bytes); \
             raise that, and the topic's max.message.bytes if need be",
            self.name
        );
        Err(Failure::new(Kind::RecordTooLarge, message).in_topic(&self.name))
    }

    /// Takes in the end of a refresh.
    pub(crate) fn update(&self, metadata: &Metadata) {
        let topic = metadata.topics.get(&self.name);
        let leaders = topic.map_or(&[][..], |topic| &topic.leaders);
        for partition in self.lanes.count() as i32..leaders.len() as i32 {
            let place = TopicPartition::new(self.name.clone(), partition);
            self.lanes.push(Arc::new(Lane::new(self.id, place)));
        }
        for ((_, lane), leader) in self.lanes.iter().zip(leaders) {
            let is_live = leader
                .broker
                .is_some_and(|id| metadata.brokers.contains_key(&id));
            lane.has_leader.store(is_live, Ordering::Relaxed);
        }

        // Under the lock, so that a waiting sender sees the count and the refresh together.
        let mut lookup = lock(&self.lookup);
        let count = leaders.len() as u32;
        let is_new_count =
            count > 0 && self.partition_count.swap(count, Ordering::Release) != count;
        let refusal = topic.and_then(|topic| topic.failure(&self.name));
        lookup.hear(is_new_count, refusal, metadata.failure.clone());
    }

    /// Keeps later batches below a size that the broker refused, and gives the new limit.
    pub(crate) fn shrink_batches(&self, refused_len: usize) -> usize {
        let half = refused_len / 2;
        self.max_body_len
            .fetch_min(half, Ordering::Relaxed)
            .min(half)
    }

    pub(super) fn max_body_len(&self) -> usize {
        self.max_body_len.load(Ordering::Relaxed)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.lanes
            .iter()
            .all(|(_, lane)| lane.backlog.load(Ordering::Relaxed) == 0)
    }

    #[inline(always)]
    pub(super) fn lane(&self, partition: u32) -> Option<&Arc<Lane>> {
        self.lanes.get(partition as usize)
    }

    #[inline(always)]
    pub(super) fn known_lane(&self, destination: Destination<'_>) -> Result<&Arc<Lane>, Blocked> {
        let count = self.partition_count().ok_or(Blocked::Metadata)?;
        let lane = match destination {
            Destination::Partition(partition) => self.lane(partition).filter(|_| partition < count),
            Destination::Sticky(sticky) => sticky.lane(self, count),
        };
        lane.ok_or(Blocked::Metadata)
    }
}
