//! What the user chose.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ottla_protocol::Backoff;

/// A consumer's settings, already checked against each other.
#[derive(Clone)]
pub struct Settings {
    /// The group whose offsets are read and committed.
    pub group_id: Option<String>,
    /// The client's rack, for fetching from a follower.
    pub rack: Option<String>,
    /// Whether aborted and open transactions are held back.
    pub read_committed: bool,
    /// Whether each batch's CRC is checked.
    pub check_crcs: bool,
    /// Unset, a partition with nothing committed starts at the earliest offset, and a position out
    /// of range is an error.
    pub offset_reset: Option<OffsetReset>,
    /// How often what is done is committed. Unset, only explicit commits happen.
    pub auto_commit: Option<Duration>,
    /// Whether each partition ends where its log ended when it was assigned.
    pub stops_at_end: bool,
    /// The limits that can change while the consumer runs.
    pub limits: Limits,
    /// The budget for fetch replies, in bytes.
    pub fetched_memory: usize,
    /// The budget for decompressed batches and records' indexes, in bytes.
    pub decompressed_memory: usize,
    /// The most that one batch may decompress to.
    pub max_decompressed_batch: usize,
    /// The wait before a request is tried again.
    pub retry: Backoff,
    /// How long a commit may take.
    pub commit_timeout: Duration,
    /// How long the cluster must deny a topic before that is reported.
    pub topic_propagation: Duration,
    /// How long a follower stays preferred before the leader is asked again.
    pub replica_preference: Duration,
    /// Gives milliseconds since the Unix epoch.
    pub wall_clock: Arc<dyn Fn() -> i64 + Send + Sync>,
}

/// The sizes of polls and fetches.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most records in a poll.
    pub poll_records: usize,
    /// The most bytes in a poll of more than one record.
    pub poll_bytes: usize,
    /// How much a broker should gather before it answers.
    pub fetch_min_bytes: usize,
    /// How long it may wait for that.
    pub fetch_max_wait: Duration,
    /// The most bytes in a reply of more than one batch.
    pub fetch_max_bytes: usize,
    /// The most of those from one partition.
    pub partition_max_bytes: usize,
}

/// Where to go when there is no position, or it is out of range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetReset {
    /// The first record that is still kept.
    Earliest,
    /// The end.
    Latest,
    /// The first record that is no older than this.
    ByDuration(Duration),
    /// Nowhere: it is an error.
    Never,
}

/// Where to read a partition from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The group's committed offset, or else as [`Settings::offset_reset`] says.
    Committed,
    /// The first record that is still kept.
    Earliest,
    /// The end.
    Latest,
    /// This offset.
    Offset(i64),
    /// This many offsets before the end.
    BeforeEnd(u64),
    /// The first record at or after this time, in milliseconds since the Unix epoch.
    Time(i64),
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("group_id", &self.group_id)
            .finish_non_exhaustive()
    }
}
