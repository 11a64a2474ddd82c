//! Snapshots of what a producer or a consumer has done.

use std::time::Duration;

use ottla_accumulator::Intake;
use ottla_connection::now;
use ottla_fetch::Fetcher;
use ottla_memory::Budget;
use ottla_protocol::Reading;

/// A producer's figures. Totals count from its start, and the rest covers the last 10 to 20 seconds.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ProducerMetrics {
    /// Records that a broker has acknowledged.
    pub records: Flow,
    /// Records that have failed, whether or not a handle has reported them.
    pub failed_records: Flow,
    /// Bytes of batches as they were sent, without retries.
    pub bytes: Flow,
    /// What those would have been without compression.
    pub uncompressed_bytes: Flow,
    /// Batches that were sent again.
    pub retries: Flow,
    /// Records in a batch.
    pub batch_records: Spread<u64>,
    /// Bytes in a batch, after compression.
    pub batch_bytes: Spread<u64>,
    /// The batches' size after compression over their size before. 1 if none was sent.
    pub compression_ratio: f64,
    /// From the `send` of a batch's first record to its request.
    pub queue_time: Spread<Duration>,
    /// From a request to its reply.
    pub request_latency: Spread<Duration>,
    /// `buffer.memory`.
    pub buffer_memory: Usage,
}

/// A consumer's figures. Totals count from its start, and the rest covers the last 10 to 20 seconds.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ConsumerMetrics {
    /// Records that were handed to the application.
    pub records: Flow,
    /// Their keys, values and headers.
    pub bytes: Flow,
    /// Bytes of batches as they were fetched.
    pub fetched_bytes: Flow,
    /// Records in a poll.
    pub poll_records: Spread<u64>,
    /// From the end of a poll to the start of the next, which `max.poll.interval.ms` limits.
    pub time_between_polls: Spread<Duration>,
    /// From a fetch to a reply with records. It includes the broker's wait for them.
    pub fetch_latency: Spread<Duration>,
    /// From a commit to its reply.
    pub commit_latency: Spread<Duration>,
    /// Times that a partition had to ask again.
    pub retries: Flow,
    /// Assignments from the group.
    pub rebalances: Flow,
    /// Partitions that were taken without a commit.
    pub lost_partitions: Flow,
    /// Offsets that are readable and not yet delivered, over all partitions.
    /// [`ConsumerHandle::assignment`](crate::ConsumerHandle::assignment) has each partition's.
    pub lag: u64,
    /// `fetch.memory`.
    pub fetch_memory: Usage,
    /// `decompression.memory`.
    pub decompression_memory: Usage,
}

/// An amount that only grows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Flow {
    /// Since the start.
    pub total: u64,
    /// Of late.
    pub per_second: f64,
}

/// A size or a time that is observed again and again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spread<T> {
    /// How many observations there have been since the start.
    pub count: u64,
    /// Their sum.
    pub total: T,
    /// The mean of late, or zero.
    pub mean: T,
    /// The largest of late, or zero.
    pub max: T,
}

/// How much of a memory budget is taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes in use.
    pub used: usize,
    /// The budget.
    pub limit: usize,
}

impl ProducerMetrics {
    pub(crate) fn of(intake: &Intake) -> Self {
        use ottla_accumulator::Quantity::*;
        let mut meters = intake.meters();
        meters.advance(now());
        let (sent, plain) = (meters.read(BatchBytes), meters.read(PlainBytes));
        Self {
            records: Flow::of(meters.read(Written)),
            failed_records: Flow::of(meters.read(Failed)),
            bytes: Flow::of(sent),
            uncompressed_bytes: Flow::of(plain),
            retries: Flow::of(meters.read(Retries)),
            batch_records: Spread::of(meters.read(BatchRecords), u64::from),
            batch_bytes: Spread::of(sent, u64::from),
            compression_ratio: match plain.recent.sum {
                0 => 1.0,
                plain => sent.recent.sum as f64 / plain as f64,
            },
            queue_time: Spread::of(meters.read(QueueTime), Duration::from_micros),
            request_latency: Spread::of(meters.read(RequestLatency), Duration::from_micros),
            buffer_memory: Usage::of(intake.budget()),
        }
    }
}

impl ConsumerMetrics {
    pub(crate) fn of(fetcher: &mut Fetcher) -> Self {
        use ottla_fetch::Quantity::*;
        let meters = fetcher.meters(now()).clone();
        let time = |quantity| Spread::of(meters.read(quantity), Duration::from_micros);
        Self {
            records: Flow::of(meters.read(PollRecords)),
            bytes: Flow::of(meters.read(PollBytes)),
            fetched_bytes: Flow::of(meters.read(FetchedBytes)),
            poll_records: Spread::of(meters.read(PollRecords), u64::from),
            time_between_polls: time(TimeBetweenPolls),
            fetch_latency: time(FetchLatency),
            commit_latency: time(CommitLatency),
            retries: Flow::of(meters.read(Retries)),
            rebalances: Flow::of(meters.read(Rebalances)),
            lost_partitions: Flow::of(meters.read(LostPartitions)),
            lag: (fetcher.statuses().filter_map(|status| status.lag)).fold(0, u64::saturating_add),
            fetch_memory: Usage::of(fetcher.fetched_budget()),
            decompression_memory: Usage::of(fetcher.decompressed_budget()),
        }
    }
}

impl Flow {
    fn of(reading: Reading) -> Self {
        // The first moment's records would otherwise make an absurd rate.
        let seconds = reading.period.as_secs_f64().max(1.0);
        Self {
            total: reading.total.sum,
            per_second: reading.recent.sum as f64 / seconds,
        }
    }
}

impl<T> Spread<T> {
    fn of(Reading { total, recent, .. }: Reading, unit: impl Fn(u64) -> T) -> Self {
        Self {
            count: total.count,
            total: unit(total.sum),
            mean: unit(recent.sum.checked_div(recent.count).unwrap_or(0)),
            max: unit(recent.max),
        }
    }
}

impl Usage {
    fn of(budget: &Budget) -> Self {
        Self {
            used: budget.lent(),
            limit: budget.limit(),
        }
    }
}
