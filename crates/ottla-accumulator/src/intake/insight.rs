//! What a producer has done, and what keeps it from doing more.

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use ottla_memory::lock;
use ottla_protocol::{Failure, Meters};

use super::Intake;

/// What a producer counts, each once for a batch or a request.
#[derive(Debug, Clone, Copy)]
pub enum Quantity {
    /// The records of a batch that was acknowledged.
    Written,
    /// The records of a batch that failed.
    Failed,
    /// A batch that is sent again.
    Retries,
    /// The records of a batch, when it is first sent.
    BatchRecords,
    /// Its bytes in the request.
    BatchBytes,
    /// What those would be without compression.
    PlainBytes,
    /// The time from its first `send` until then.
    QueueTime,
    /// The time from a request to its reply.
    RequestLatency,
}

/// One meter for each [`Quantity`].
pub type ProducerMeters = Meters<{ Quantity::RequestLatency as usize + 1 }>;

impl Intake {
    /// The meters. No other lock may be taken while they are held.
    pub fn meters(&self) -> MutexGuard<'_, ProducerMeters> {
        lock(&self.meters)
    }

    /// Why the producer takes no records, and why those of each partition are not moving.
    pub fn troubles(&self) -> Vec<Failure> {
        let mut troubles = Vec::from_iter(self.check_open().err());
        if self.is_full() {
            troubles.push(self.why_full());
        }
        troubles.extend(self.topics().iter().filter_map(|topic| topic.refusal()));
        let inbox = lock(&self.inbox);
        let busy = inbox.unresolved.values().map(|fate| &fate.lane);
        let busy: BTreeMap<_, _> = busy.map(|lane| (lane.id, lane.clone())).collect();
        drop(inbox);
        for lane in busy.values() {
            troubles.extend(lane.trouble().map(|it| it.in_partition(&lane.place)));
        }
        troubles
    }
}

impl From<Quantity> for usize {
    fn from(quantity: Quantity) -> Self {
        quantity as Self
    }
}
