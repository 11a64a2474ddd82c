//! A topic as senders see it: its lanes, its limits, and why it cannot take records yet.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ottla_memory::{OVERHEAD, lock};
use ottla_protocol::{Code, Failure, Kind, Metadata, Produce, TopicName, TopicPartition, after};
use ottla_records::{HEADER_LEN, NewRecord};

use super::lane::Limits;
use super::{Intake, Lane, Receipt};
use crate::{Compression, Settings};

/// A refresh that was under way when a send began may not know of a topic created just before it.
const REFRESHES_TO_BELIEVE: u64 = 2;
/// Brokers learn of added partitions one by one, so several are asked.
const REFRESHES_TO_BELIEVE_COUNT: u64 = 4;

/// Why a record was not queued.
#[derive(Debug)]
pub enum Blocked {
    /// Its partition is not known yet.
    Metadata,
    /// The budget has no room for it yet.
    Room,
    /// It never will be.
    Failed(Failure),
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
    status: Mutex<Status>,
    /// The wait that all senders who do not wait share.
    impatient: Mutex<Option<MetadataWait>>,
    name: TopicName,
    pub(crate) id: u64,
    pub(crate) compression: Compression,
}

#[derive(Debug, Default)]
struct Status {
    refreshes: u64,
    refusal: Option<(Failure, Instant)>,
    unreachable: Option<Failure>,
}

/// How much a sender has heard since it began to wait for metadata.
#[derive(Debug, Clone, Copy)]
pub struct MetadataWait {
    began_at_refresh: u64,
    asked_at_refresh: Option<u64>,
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
            status: Mutex::default(),
            impatient: Mutex::default(),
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
        partition: u32,
        record: &NewRecord<'_>,
        since: impl FnOnce() -> Instant,
    ) -> Result<Receipt, Blocked> {
        intake.check_open().map_err(Blocked::Failed)?;
        let lane = self.known_lane(partition)?;
        if !intake.admit_records(1) {
            return Err(Blocked::Room);
        }
        let limits = || {
            self.check_size(intake, record).map_err(Blocked::Failed)?;
            Ok(self.limits(None))
        };
        lane.append(intake, record, limits, since)
            .inspect_err(|_| intake.unadmit_record())
    }

    /// Queues every record, each in its partition, or else none.
    pub fn append_all(
        &self,
        intake: &Intake,
        records: &[(u32, NewRecord<'_>)],
        since: Instant,
    ) -> Result<Vec<Receipt>, Blocked> {
        let _not_shutting = intake
            .shutting
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        intake.check_open().map_err(Blocked::Failed)?;
        let mut bytes_for = vec![0; self.lanes.count()];
        for (partition, record) in records {
            self.check_size(intake, record).map_err(Blocked::Failed)?;
            self.known_lane(*partition)?;
            bytes_for.resize(bytes_for.len().max(*partition as usize + 1), 0);
            bytes_for[*partition as usize] += record.max_len();
        }

        let needed = bytes_for
            .iter()
            .filter(|bytes| **bytes > 0)
            .map(|bytes| bytes + OVERHEAD)
            .sum();
        check_group_fits(&intake.settings, needed, records.len()).map_err(Blocked::Failed)?;
        let _reserved = intake.budget.try_reserve(needed).ok_or(Blocked::Room)?;
        if !intake.admit_records(records.len()) {
            return Err(Blocked::Room);
        }

        let mut receipts = Vec::with_capacity(records.len());
        for (partition, record) in records {
            let remaining = &mut bytes_for[*partition as usize];
            let limits = || Ok(self.limits(Some(*remaining)));
            let lane = &self.lanes[*partition as usize];
            receipts.push(lane.append(intake, record, limits, || since)?);
            *remaining -= record.max_len();
        }
        Ok(receipts)
    }

    /// Lets the batch of `receipt` leave before its linger ends, if its broker is idle.
    pub fn mark_awaited(&self, intake: &Intake, receipt: &Receipt) {
        if intake.settings.linger_yields {
            let fate = receipt.fate();
            fate.lane.mark_awaited(intake, fate.id);
        }
    }

    /// Refuses a record that could never be sent.
    pub fn check_size(&self, intake: &Intake, record: &NewRecord<'_>) -> Result<(), Failure> {
        let settings = &intake.settings;
        let (setting, limit) = if record.max_len() > self.max_record_len {
            ("max.request.size", settings.max_request_size)
        } else if record.max_len() + OVERHEAD > settings.buffer_memory {
            ("buffer.memory", settings.buffer_memory)
        } else {
            return Ok(());
        };
        let message = format!(
            "a record of {} bytes for topic {} does not fit in {setting} ({limit} bytes); \
             raise that, and the topic's max.message.bytes if need be",
            record.max_len(),
            self.name
        );
        Err(Failure::new(Kind::RecordTooLarge, message).in_topic(&self.name))
    }

    /// Starts to count refreshes for a sender that may have to wait for metadata.
    pub fn begin_wait(&self) -> MetadataWait {
        MetadataWait {
            began_at_refresh: lock(&self.status).refreshes,
            asked_at_refresh: None,
        }
    }

    /// Asks for the metadata that a sender lacks, or fails once the cluster has made clear that the
    /// topic or the partition is not to be had.
    pub fn keep_waiting(
        self: &Arc<Self>,
        intake: &Intake,
        wait: &mut MetadataWait,
        now: Instant,
    ) -> Result<(), Failure> {
        let status = lock(&self.status);
        let heard = status.refreshes - wait.began_at_refresh;
        match (&status.refusal, self.partition_count()) {
            _ if status
                .unreachable
                .as_ref()
                .is_some_and(Failure::is_retriable) => {}
            (Some((refusal, since)), _) if heard >= REFRESHES_TO_BELIEVE => {
                // A topic that is being created is denied for a moment too.
                let has_lasted = now >= after(*since, intake.settings.topic_propagation);
                let is_missing = refusal.code() == Some(Code::UnknownTopicOrPartition);
                if !refusal.is_retriable() || (is_missing && has_lasted) {
                    return Err(refusal.clone());
                }
            }
            (None, Some(count)) if heard >= REFRESHES_TO_BELIEVE_COUNT => {
                let message = format!("topic {} has only partitions 0 to {}", self.name, count - 1);
                return Err(Failure::new(Kind::InvalidRecord, message).in_topic(&self.name));
            }
            _ if heard > 0 => status.unreachable.clone().map_or(Ok(()), Err)?,
            _ => {}
        }
        let is_unasked = wait.asked_at_refresh.replace(status.refreshes) != Some(status.refreshes);
        drop(status);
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
        let mut wait = lock(&self.impatient);
        let result = self.keep_waiting(intake, wait.get_or_insert_with(|| self.begin_wait()), now);
        wait.take_if(|_| result.is_err());
        result
    }

    /// The latest reason why the topic's metadata is lacking.
    pub fn trouble(&self) -> Option<Failure> {
        let status = lock(&self.status);
        let refusal = status.refusal.as_ref().map(|(refusal, _)| refusal);
        status.unreachable.as_ref().or(refusal).cloned()
    }

    /// Takes in the end of a refresh.
    pub(crate) fn update(&self, metadata: &Metadata) {
        let topic = metadata.topics.get(&self.name);
        let leaders = topic.map_or(&[][..], |topic| &topic.leaders);
        for (partition, leader) in (0..).zip(leaders) {
            if self.lane(partition as u32).is_none() {
                let place = TopicPartition::new(self.name.clone(), partition);
                self.lanes
                    .push(Arc::new(Lane::new((self.id, partition), place)));
            }
            let is_live = leader
                .broker
                .is_some_and(|broker| metadata.brokers.contains_key(&broker));
            self.lanes[partition as usize]
                .has_leader
                .store(is_live, Ordering::Relaxed);
        }
        if !leaders.is_empty() {
            self.partition_count
                .store(leaders.len() as u32, Ordering::Release);
        }

        let mut status = lock(&self.status);
        status.refreshes += 1;
        status.unreachable = metadata.failure.clone();
        status.refusal =
            topic.and_then(|topic| Some((topic.failure(&self.name)?, topic.refusal?.1)));
    }

    /// Keeps later batches below a size that the broker refused, and gives the new limit.
    pub(crate) fn shrink_batches(&self, refused_len: usize) -> usize {
        let half = refused_len / 2;
        self.max_body_len
            .fetch_min(half, Ordering::Relaxed)
            .min(half)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.lanes
            .iter()
            .all(|(_, lane)| lane.backlog.load(Ordering::Relaxed) == 0)
    }

    #[inline]
    pub(super) fn lane(&self, partition: u32) -> Option<&Arc<Lane>> {
        self.lanes.get(partition as usize)
    }

    #[inline]
    fn known_lane(&self, partition: u32) -> Result<&Arc<Lane>, Blocked> {
        let is_known = partition < self.partition_count.load(Ordering::Acquire);
        self.lane(partition)
            .filter(|_| is_known)
            .ok_or(Blocked::Metadata)
    }

    fn limits(&self, reserved: Option<usize>) -> Limits {
        let body_len = self.max_body_len.load(Ordering::Relaxed);
        Limits { body_len, reserved }
    }
}

fn check_group_fits(settings: &Settings, bytes: usize, records: usize) -> Result<(), Failure> {
    let limit = match settings.max_buffered_records {
        Some(most) if records > most => format!("queue.buffering.max.messages ({most})"),
        _ if bytes > settings.buffer_memory => {
            format!("buffer.memory ({} bytes)", settings.buffer_memory)
        }
        _ => return Ok(()),
    };
    let message = format!(
        "{records} records of {bytes} bytes in all can never fit in {limit}; raise that, or send fewer at once"
    );
    Err(Failure::new(Kind::RecordTooLarge, message))
}
