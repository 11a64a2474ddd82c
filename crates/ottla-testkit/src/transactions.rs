//! The transaction coordinator: producer ids, epochs, fencing and time-outs.

use std::collections::{BTreeMap, BTreeSet};

use crate::ErrorCode;
use crate::ids::{Ids, Millis, TopicPartition};

/// The last epoch given to a producer. The one above it is kept for fencing that producer.
const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Producer {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

impl Producer {
    pub(crate) const NONE: Self = Self { id: -1, epoch: -1 };
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Verdict {
    Abort,
    Commit,
}

/// Whether the end of every transaction bumps the epoch (KIP-890).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Protocol {
    V1,
    V2,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Participant {
    Partition(TopicPartition),
    Group(String),
}

/// A transaction that has ended, whose participants have yet to be told.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) producer: Producer,
    pub(crate) verdict: Verdict,
    pub(crate) participants: BTreeSet<Participant>,
}

#[derive(Debug)]
pub(crate) struct Transactions {
    /// The cluster's `transaction.version`, which governs the aborts that no client asked for.
    protocol: Protocol,
    first_epoch: i16,
    by_id: BTreeMap<String, Transactional>,
    endings: Vec<Ending>,
    /// The newest epoch of each producer id in each group's log, from a commit or a marker.
    group_epochs: BTreeMap<(String, i64), i16>,
}

#[derive(Debug)]
struct Transactional {
    producer: Producer,
    /// Who the producer was before a bump whose reply it may have missed.
    previous: Option<Producer>,
    timeout: Millis,
    phase: Phase,
}

#[derive(Debug)]
enum Phase {
    Empty,
    Open {
        deadline: Millis,
        participants: BTreeSet<Participant>,
    },
    Ended(Verdict),
}

impl Transactions {
    pub(crate) fn new(protocol: Protocol, first_epoch: i16) -> Self {
        Self {
            protocol,
            first_epoch,
            by_id: BTreeMap::new(),
            endings: Vec::new(),
            group_epochs: BTreeMap::new(),
        }
    }

    pub(crate) fn new_producer(&self, ids: &mut Ids) -> Producer {
        Producer {
            id: ids.producer_id(),
            epoch: self.first_epoch,
        }
    }

    /// Starts a producer, or bumps the epoch of the one that calls itself `claimed` (KIP-360).
    pub(crate) fn init(
        &mut self,
        id: &str,
        claimed: Option<Producer>,
        timeout: Millis,
        ids: &mut Ids,
    ) -> Result<Producer, ErrorCode> {
        let Some(entry) = self.by_id.get_mut(id) else {
            let producer = self.new_producer(ids);
            let entry = Transactional {
                producer,
                previous: None,
                timeout,
                phase: Phase::Empty,
            };
            self.by_id.insert(id.to_owned(), entry);
            return Ok(producer);
        };
        let is_retry = claimed.is_some() && claimed == entry.previous;
        if !is_retry && claimed.is_some_and(|claimed| claimed.id != entry.producer.id) {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        // A broker aborts before it compares epochs, so even a zombie's claim ends the transaction.
        if matches!(entry.phase, Phase::Open { .. }) {
            self.endings.push(entry.fence(self.protocol, ids));
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        if !is_retry {
            if claimed.is_some_and(|claimed| claimed != entry.producer) {
                return Err(ErrorCode::PRODUCER_FENCED);
            }
            entry.previous = claimed;
            entry.producer = successor(entry.producer, ids);
        }
        entry.timeout = timeout;
        entry.phase = Phase::Empty;
        Ok(entry.producer)
    }

    /// Adds to the open transaction, or opens one.
    pub(crate) fn enlist(
        &mut self,
        id: &str,
        producer: Producer,
        participant: Participant,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        let entry = self
            .by_id
            .get_mut(id)
            .ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        entry.check(producer)?;
        if let Phase::Open { participants, .. } = &mut entry.phase {
            participants.insert(participant);
        } else {
            let participants = BTreeSet::from([participant]);
            entry.phase = Phase::Open {
                deadline: now + entry.timeout,
                participants,
            };
        }
        Ok(())
    }

    pub(crate) fn verify(
        &self,
        id: &str,
        producer: Producer,
        participant: &Participant,
    ) -> Result<(), ErrorCode> {
        let entry = self
            .by_id
            .get(id)
            .ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        entry.check(producer)?;
        match &entry.phase {
            Phase::Open { participants, .. } if participants.contains(participant) => Ok(()),
            _ => Err(ErrorCode::TRANSACTION_ABORTABLE),
        }
    }

    /// All that Kafka 2 checks of a transaction's offsets, since it does not ask the coordinator.
    pub(crate) fn enter_group_log(
        &mut self,
        group: &str,
        producer: Producer,
    ) -> Result<(), ErrorCode> {
        let key = (group.to_owned(), producer.id);
        let newest = self.group_epochs.entry(key).or_default();
        if producer.epoch < *newest {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        *newest = producer.epoch;
        Ok(())
    }

    /// Returns who the producer is from now on.
    pub(crate) fn end(
        &mut self,
        id: &str,
        producer: Producer,
        verdict: Verdict,
        protocol: Protocol,
        ids: &mut Ids,
    ) -> Result<Producer, ErrorCode> {
        let entry = self
            .by_id
            .get_mut(id)
            .ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let is_retry = match protocol {
            Protocol::V1 => producer == entry.producer,
            Protocol::V2 => Some(producer) == entry.previous,
        };
        if let Phase::Ended(earlier) = entry.phase
            && is_retry
        {
            if earlier != verdict {
                return Err(ErrorCode::INVALID_TXN_STATE);
            }
            return Ok(entry.producer);
        }
        entry.check(producer)?;
        // Under V2 a producer cannot know whether a failed write opened a transaction.
        let may_be_empty = protocol == Protocol::V2 && verdict == Verdict::Abort;
        if !matches!(entry.phase, Phase::Open { .. }) && !may_be_empty {
            return Err(ErrorCode::INVALID_TXN_STATE);
        }
        self.endings.push(entry.finish(verdict, protocol, ids));
        Ok(entry.producer)
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.by_id
            .values()
            .filter_map(Transactional::deadline)
            .min()
    }

    pub(crate) fn abort_overdue(&mut self, now: Millis, ids: &mut Ids) {
        for entry in self.by_id.values_mut() {
            if entry.deadline().is_some_and(|deadline| deadline <= now) {
                self.endings.push(entry.fence(self.protocol, ids));
            }
        }
    }

    pub(crate) fn take_endings(&mut self) -> Vec<Ending> {
        std::mem::take(&mut self.endings)
    }
}

impl Transactional {
    fn deadline(&self) -> Option<Millis> {
        match self.phase {
            Phase::Open { deadline, .. } => Some(deadline),
            _ => None,
        }
    }

    fn check(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.producer.id {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        }
        if producer.epoch != self.producer.epoch {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        Ok(())
    }

    /// Aborts under a new epoch, so that the producer's late writes are refused.
    fn fence(&mut self, protocol: Protocol, ids: &mut Ids) -> Ending {
        if protocol == Protocol::V1 {
            self.producer.epoch = self.producer.epoch.saturating_add(1);
            self.previous = None;
        }
        self.finish(Verdict::Abort, protocol, ids)
    }

    fn finish(&mut self, verdict: Verdict, protocol: Protocol, ids: &mut Ids) -> Ending {
        let participants = match std::mem::replace(&mut self.phase, Phase::Ended(verdict)) {
            Phase::Open { participants, .. } => participants,
            _ => BTreeSet::new(),
        };
        let mut producer = self.producer;
        if protocol == Protocol::V2 {
            self.previous = Some(producer);
            self.producer = successor(producer, ids);
            producer.epoch = producer.epoch.saturating_add(1);
        }
        Ending {
            producer,
            verdict,
            participants,
        }
    }
}

fn successor(producer: Producer, ids: &mut Ids) -> Producer {
    if producer.epoch >= LAST_EPOCH {
        return Producer {
            id: ids.producer_id(),
            epoch: 0,
        };
    }
    Producer {
        id: producer.id,
        epoch: producer.epoch + 1,
    }
}

/// The coordinator's error, as the broker that took a transactional write passes it on.
pub(crate) fn as_writer_sees(error: ErrorCode, knows_abortable: bool) -> ErrorCode {
    match error {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::TRANSACTION_ABORTABLE if !knows_abortable => ErrorCode::INVALID_TXN_STATE,
        other => other,
    }
}
