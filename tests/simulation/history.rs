//! What happened in a run, as applications and the network could see it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use ottla::{Error, Partition, Reset, Written};

/// Counts the run's records in the order in which their sends were first polled.
pub(crate) type RecordId = u32;

/// Each partition's records by offset.
pub(crate) type Logs = BTreeMap<Partition, BTreeMap<i64, RecordId>>;

#[derive(Debug, Default)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    /// Every committed record that the logs have ever held. A damaged value is `RecordId::MAX`.
    pub(crate) logs: Logs,
    /// The producer id under which each of them was written, copies aside.
    pub(crate) producer_ids: BTreeMap<RecordId, i64>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) time: Duration,
    /// `None` is the cluster.
    pub(crate) actor: Option<ActorId>,
    pub(crate) fact: Fact,
}

/// One life of one part of the plan: a process with a client of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActorId {
    pub(crate) part: usize,
    pub(crate) life: u32,
}

/// One delivery of a record.
#[derive(Debug, Clone)]
pub(crate) struct Handed {
    pub(crate) partition: Partition,
    pub(crate) offset: i64,
    /// Tells it from other deliveries of the record to the same consumer.
    pub(crate) poll: u32,
}

#[derive(Debug)]
pub(crate) enum Fact {
    // The network, and any actor.
    Dialled,
    #[expect(dead_code, reason = "runs are compared by how they print")]
    Request {
        api: i16,
        digest: u64,
    },
    Buffered(usize),
    /// An error after which the actor starts again.
    Failed(Error),

    // Producers.
    Sent(RecordId, Option<Partition>),
    Ended(RecordId, Ending),
    Flushing,
    Flushed,
    FailuresTaken(u64),
    Closed {
        buffered: usize,
    },

    // Transactions. The records that an actor sends belong to its latest one.
    Begun,
    Committing,
    Concluded(Result<(), Error>),

    // Consumers.
    Assigned {
        partition: Partition,
        epoch: Option<i32>,
    },
    Revoking(Partition),
    Lost(Partition),
    Sought(Partition, i64),
    Paused(Partition, bool),
    Reset(Reset),
    Delivered(Handed, RecordId),
    Done(Handed),
    Dropped(Handed),
    PollFailed(Error),
    CommitAsked,
    CommitAnswered(Result<(), Error>),

    // A worker's handler, which then notes `Done` or `Dropped`. It has the record's key.
    Handling(Handed, RecordId, Option<Vec<u8>>),

    // The cluster.
    Committed {
        partition: Partition,
        offset: i64,
    },
    /// Compaction or retention has taken these records. The log now starts at `start`.
    Removed {
        partition: Partition,
        offsets: Vec<i64>,
        start: i64,
    },
    Stuck(String),
}

/// What the application learned of a send.
#[derive(Debug)]
pub(crate) enum Ending {
    Reported(Result<Written, Error>),
    /// The future was dropped before the record was queued.
    Withdrawn,
    /// The record was queued, and its `Delivery` dropped.
    Forgotten,
    /// A future was dropped that may have queued it.
    Interrupted,
}

impl History {
    /// Fails unless the log has this very record there, outside any aborted transaction.
    pub(crate) fn confirm(&self, record: &Handed, id: RecordId) -> anyhow::Result<()> {
        let log = self.logs.get(&record.partition);
        let stored = log.and_then(|log| log.get(&record.offset));
        anyhow::ensure!(
            stored == Some(&id),
            "the committed log has {stored:?} there"
        );
        Ok(())
    }
}

/// A value of at least `len` bytes that shows damage anywhere in it.
pub(crate) fn value_of(id: RecordId, len: usize) -> Vec<u8> {
    id.to_be_bytes().repeat(1 + len / size_of::<RecordId>())
}

pub(crate) fn id_of(value: Option<&[u8]>) -> RecordId {
    match value.unwrap_or_default().as_chunks() {
        ([first, others @ ..], []) if others.iter().all(|other| other == first) => {
            RecordId::from_be_bytes(*first)
        }
        _ => RecordId::MAX,
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}s ", self.time.as_secs_f64())?;
        match self.actor {
            Some(actor) => write!(f, "{actor} {:?}", self.fact),
            None => write!(f, "cluster {:?}", self.fact),
        }
    }
}

impl fmt::Display for ActorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "actor-{}.{}", self.part, self.life)
    }
}
