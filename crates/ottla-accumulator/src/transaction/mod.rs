//! A transactional producer's conversation with its coordinator, one request at a time.

mod requests;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_protocol::{
    Backoff, Code, Failure, Kind, Outcome, Produce, StrBytes, TopicPartition, after, earliest,
};
use ottla_records::Stamp;

use self::requests::Signature;
pub use self::requests::{GroupOffsets, TransactionReply, TransactionRequest};
use crate::dispatch::identity::read_identity;

/// The coordinator is busy for a few milliseconds after every transaction, while it writes markers.
const WHILE_CONCURRENT: Backoff = Backoff {
    initial: Duration::from_millis(2),
    max: Duration::from_millis(100),
};

/// News of a transaction that the application has asked to commit or abort.
#[derive(Debug)]
pub enum TransactionEvent {
    /// It is committed, or it failed with an outcome. This comes once for each transaction.
    Decided(Result<(), Failure>),
    /// Its commit has passed the deadline without an answer, and is still being asked for.
    InDoubt(Failure),
}

/// What the dispatcher must do for the transaction.
#[derive(Debug)]
pub(crate) enum Effect {
    Send(TransactionRequest),
    Tell(TransactionEvent),
    /// More partitions may be written to.
    Enrolled,
    /// No more batches may be sent.
    Doom(Failure),
    /// Every sequence starts again at 0.
    NewEpoch,
}

#[derive(Debug)]
pub(crate) struct Transactions {
    signature: Signature,
    state: State,
    enrolment: Enrolment,
    /// Whether the coordinator may know of this transaction.
    has_started: bool,
    renewal: Renewal,
    /// The request that awaits its reply, and how many partitions that must answer for.
    awaited: Option<(Ask, usize)>,
    backoff: Backoff,
    failures: u32,
    retry_at: Option<Instant>,
    pub(crate) trouble: Option<Failure>,
    effects: VecDeque<Effect>,
}

#[derive(Debug)]
enum State {
    /// Asking for the first epoch, or for the next.
    Initialising,
    Ready,
    Open {
        /// Why it can only abort.
        failure: Option<Failure>,
    },
    /// Flushing, and then committing the offsets of each group. It can still abort.
    Preparing {
        groups: Vec<GroupOffsets>,
        is_group_added: bool,
        deadline: Instant,
    },
    /// Asking for the commit. Only the same verdict may be asked for again.
    Committing {
        may_have_committed: bool,
        deadline: Option<Instant>,
    },
    Aborting,
    Stopped(Failure),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ask {
    Init,
    AddPartitions,
    AddOffsets,
    CommitOffsets,
    End,
}

/// Before KIP-890, the coordinator must hear of a partition before its leader does.
#[derive(Debug, Default)]
struct Enrolment {
    wanted: BTreeSet<TopicPartition>,
    asked: BTreeSet<TopicPartition>,
    done: BTreeSet<TopicPartition>,
}

/// Whether the next transaction needs a new epoch, which before KIP-890 it does not get by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Renewal {
    Needless,
    /// A request went unanswered. If it arrived late, it would act on the next transaction.
    Prudent,
    /// A batch failed, and left a gap in its partition's sequence.
    Required,
}

impl Transactions {
    pub(crate) fn new(id: &str, timeout: Duration, backoff: Backoff) -> Self {
        let signature = Signature {
            id: StrBytes::from_string(id.to_owned()),
            timeout,
            stamp: Stamp::NONE,
            is_v2: false,
        };
        Self {
            signature,
            state: State::Initialising,
            enrolment: Enrolment::default(),
            has_started: false,
            renewal: Renewal::Required,
            awaited: None,
            backoff,
            failures: 0,
            retry_at: None,
            trouble: None,
            effects: VecDeque::new(),
        }
    }

    pub(crate) fn is_ready(&self) -> Result<bool, Failure> {
        match &self.state {
            State::Stopped(failure) => Err(failure.clone()),
            state => Ok(matches!(state, State::Ready)),
        }
    }

    /// Whether nothing would be left undone if the producer went away.
    pub(crate) fn is_at_rest(&self) -> bool {
        matches!(
            self.state,
            State::Initialising | State::Ready | State::Stopped(_)
        ) && self.effects.is_empty()
    }

    pub(crate) fn begin(&mut self) {
        if let State::Ready = self.state {
            self.state = State::Open { failure: None };
        }
    }

    pub(crate) fn commit(&mut self, groups: Vec<GroupOffsets>, deadline: Instant) {
        match &self.state {
            State::Open { failure: None } => {
                self.state = State::Preparing {
                    groups,
                    is_group_added: false,
                    deadline,
                };
            }
            _ => self.abort(Failure::new(Kind::InvalidState, "no transaction is open")),
        }
    }

    /// Aborts, for `reason` unless an earlier one is known.
    pub(crate) fn abort(&mut self, reason: Failure) {
        let failure = match &self.state {
            State::Stopped(failure) => failure.clone(),
            State::Open { failure } => {
                let aborted = aborted(failure.as_ref().unwrap_or(&reason));
                self.state = State::Aborting;
                aborted
            }
            State::Preparing { .. } | State::Committing { .. } => {
                self.state = State::Aborting;
                aborted(&reason)
            }
            State::Initialising | State::Ready | State::Aborting => reason,
        };
        self.effects.push_back(Effect::Doom(failure.clone()));
        self.decide(Err(failure.with_outcome(Outcome::NotWritten)));
    }

    /// Gives the failure for the transaction's other records.
    pub(crate) fn on_record_failed(&mut self, failure: Failure) -> Failure {
        self.renewal = Renewal::Required;
        self.spoil(&failure);
        aborted(&failure)
    }

    pub(crate) fn on_write_failed(&mut self, failure: &Failure) {
        if failure.is_unanswered() {
            self.renewal = self.renewal.max(Renewal::Prudent);
        }
    }

    /// Whether a batch for this partition may be sent now. If not yet, the partition is enrolled.
    pub(crate) fn admits(&mut self, place: &TopicPartition) -> bool {
        if !matches!(
            self.state,
            State::Open { failure: None } | State::Preparing { .. }
        ) {
            return false;
        }
        let is_enrolled = self.signature.is_v2 || self.enrolment.done.contains(place);
        if !is_enrolled && !self.enrolment.asked.contains(place) {
            self.enrolment.wanted.insert(place.clone());
        }
        is_enrolled
    }

    pub(crate) fn first_stamp(&self) -> Option<Stamp> {
        Some(self.signature.stamp)
    }

    pub(crate) fn enclose(&mut self, request: &mut Produce) {
        self.has_started = true;
        self.signature.enclose(request);
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let own = match self.state {
            State::Preparing { deadline, .. } => Some(deadline),
            State::Committing { deadline, .. } => deadline,
            _ => None,
        };
        earliest([own, self.retry_at])
    }

    /// `is_drained` says that no batch is waiting and no Produce request is unanswered.
    pub(crate) fn poll(&mut self, now: Instant, is_drained: bool) -> Option<Effect> {
        self.check_deadline(now);
        self.retry_at.take_if(|at| *at <= now);
        if self.effects.is_empty() && self.awaited.is_none() && self.retry_at.is_none() {
            self.step(is_drained);
        }
        self.effects.pop_front()
    }

    fn check_deadline(&mut self, now: Instant) {
        match &mut self.state {
            State::Preparing { deadline, .. } if *deadline <= now => {
                let message = "its records and offsets were not acknowledged within max.block.ms";
                self.abort(Failure::new(Kind::Timeout, message).after(self.trouble.as_ref()));
            }
            State::Committing { deadline, .. } if deadline.is_some_and(|at| at <= now) => {
                *deadline = None;
                let message = "the commit was not confirmed within max.block.ms, so it may or may not \
                               have happened; the producer keeps asking";
                let doubt = Failure::new(Kind::Timeout, message).after(self.trouble.as_ref());
                let doubt = TransactionEvent::InDoubt(doubt.with_outcome(Outcome::Unknown));
                self.effects.push_back(Effect::Tell(doubt));
            }
            _ => {}
        }
    }

    fn step(&mut self, is_drained: bool) {
        let signature = &self.signature;
        match &self.state {
            State::Initialising => self.ask(Ask::Init, signature.init(), 0),
            State::Open { failure: None } | State::Preparing { .. }
                if !self.enrolment.wanted.is_empty() =>
            {
                self.enrolment.asked = std::mem::take(&mut self.enrolment.wanted);
                let request = signature.add_partitions(&self.enrolment.asked);
                self.ask(Ask::AddPartitions, request, self.enrolment.asked.len());
            }
            State::Preparing {
                groups,
                is_group_added,
                deadline,
            } if is_drained => match groups.last() {
                Some(group) if *is_group_added || signature.is_v2 => {
                    self.ask(
                        Ask::CommitOffsets,
                        signature.commit_offsets(group),
                        group.offsets.len(),
                    );
                }
                Some(group) => self.ask(Ask::AddOffsets, signature.add_offsets(group), 0),
                None => {
                    self.state = State::Committing {
                        may_have_committed: false,
                        deadline: Some(*deadline),
                    };
                    self.step(is_drained);
                }
            },
            State::Committing { .. } if self.has_started => {
                self.ask(Ask::End, signature.end(true), 0)
            }
            State::Aborting if self.has_started && is_drained => {
                self.ask(Ask::End, signature.end(false), 0)
            }
            // The coordinator would refuse to end a transaction that it never heard of.
            State::Committing { .. } | State::Aborting if is_drained => {
                self.finish(None);
                self.step(is_drained);
            }
            _ => {}
        }
    }

    fn ask(&mut self, ask: Ask, request: TransactionRequest, partitions: usize) {
        self.has_started |= ask != Ask::Init;
        self.awaited = Some((ask, partitions));
        self.effects.push_back(Effect::Send(request));
    }

    pub(crate) fn on_reply(
        &mut self,
        reply: Result<TransactionReply, Failure>,
        now: Instant,
        rng: &mut Rng,
    ) {
        let Some((ask, partitions)) = self.awaited.take() else {
            return;
        };
        let asked = std::mem::take(&mut self.enrolment.asked);
        let checked =
            reply.and_then(|reply| self.signature.check(&reply, partitions).map(|()| reply));
        let Err(failure) = checked.and_then(|reply| self.on_success(reply, &asked)) else {
            (self.failures, self.trouble) = (0, None);
            return;
        };
        self.enrolment.wanted.extend(asked);
        let backoff = match failure.code() {
            Some(Code::ConcurrentTransactions) => WHILE_CONCURRENT,
            Some(Code::UnknownServerError) => self.backoff,
            _ if failure.is_retriable() => self.backoff,
            _ => return self.on_refusal(ask, failure),
        };
        if ask != Ask::Init && may_have_acted(&failure) {
            self.renewal = self.renewal.max(Renewal::Prudent);
            if let State::Committing {
                may_have_committed, ..
            } = &mut self.state
            {
                *may_have_committed = true;
            }
        }
        self.failures += 1;
        self.retry_at = Some(after(now, backoff.delay(self.failures, rng)));
        self.trouble = Some(failure);
    }

    fn on_success(
        &mut self,
        reply: TransactionReply,
        asked: &BTreeSet<TopicPartition>,
    ) -> Result<(), Failure> {
        match (reply, &mut self.state) {
            (TransactionReply::Init(response, is_v2), _) => {
                self.adopt(read_identity(&response)?);
                self.signature.is_v2 = is_v2;
                self.state = State::Ready;
            }
            (TransactionReply::AddPartitions(_), _) => {
                self.enrolment.done.extend(asked.iter().cloned());
                self.effects.push_back(Effect::Enrolled);
            }
            (TransactionReply::AddOffsets(_), State::Preparing { is_group_added, .. }) => {
                *is_group_added = true
            }
            (
                TransactionReply::CommitOffsets(_),
                State::Preparing {
                    groups,
                    is_group_added,
                    ..
                },
            ) => {
                groups.pop();
                *is_group_added = false;
            }
            (TransactionReply::End(response), _) => {
                let next = Stamp {
                    producer_id: response.producer_id.0,
                    epoch: response.producer_epoch,
                    sequence: 0,
                };
                self.finish(
                    Some(next).filter(|next| next.producer_id >= 0 && self.signature.is_v2),
                );
            }
            (TransactionReply::AddOffsets(_) | TransactionReply::CommitOffsets(_), _) => {}
        }
        Ok(())
    }

    fn on_refusal(&mut self, ask: Ask, failure: Failure) {
        let is_final = failure.kind() == Kind::Fenced && ask != Ask::CommitOffsets
            || matches!(
                failure.code(),
                Some(Code::TransactionalIdAuthorizationFailed | Code::InvalidProducerIdMapping)
            );
        match (ask, &self.state, failure.code()) {
            // A broker before 2.5 cannot raise the epoch, and can do without where that is only prudent.
            (Ask::Init, _, None)
                if failure.kind() == Kind::Unsupported && self.renewal == Renewal::Prudent =>
            {
                self.renewal = Renewal::Needless;
                self.state = State::Ready;
            }
            // Every attempt to enrol was refused, so there was nothing to abort.
            (Ask::End, State::Aborting, Some(Code::InvalidTxnState)) => {
                self.renewal = self.renewal.max(Renewal::Prudent);
                self.finish(None);
            }
            (
                Ask::End,
                State::Committing {
                    may_have_committed: false,
                    ..
                },
                Some(Code::TransactionAbortable | Code::InvalidTxnState),
            ) => {
                self.abort(failure);
            }
            (Ask::Init | Ask::End, ..) => self.stop(failure),
            _ if is_final => self.stop(failure),
            _ => self.spoil(&failure),
        }
    }

    /// Makes the transaction one that can only abort.
    fn spoil(&mut self, reason: &Failure) {
        match &mut self.state {
            State::Open { failure } => {
                let doom = aborted(failure.get_or_insert(reason.clone()));
                self.effects.push_back(Effect::Doom(doom));
            }
            State::Preparing { .. } => self.abort(reason.clone()),
            _ => {}
        }
    }

    fn finish(&mut self, next: Option<Stamp>) {
        if let State::Committing { .. } = self.state {
            self.decide(Ok(()));
        }
        if let Some(next) = next {
            self.adopt(next);
        }
        self.enrolment = Enrolment::default();
        self.has_started = false;
        self.state = match self.renewal {
            Renewal::Needless => State::Ready,
            Renewal::Prudent | Renewal::Required => State::Initialising,
        };
    }

    fn adopt(&mut self, stamp: Stamp) {
        self.signature.stamp = stamp;
        self.renewal = Renewal::Needless;
        self.effects.push_back(Effect::NewEpoch);
    }

    fn stop(&mut self, failure: Failure) {
        let outcome = match std::mem::replace(&mut self.state, State::Stopped(failure.clone())) {
            State::Committing {
                may_have_committed: true,
                ..
            } => Some(Outcome::Unknown),
            State::Committing { .. } if failure.is_unanswered() => Some(Outcome::Unknown),
            State::Committing { .. } | State::Preparing { .. } => Some(Outcome::NotWritten),
            _ => None,
        };
        self.effects.push_back(Effect::Doom(failure.clone()));
        if let Some(outcome) = outcome {
            self.decide(Err(failure.with_outcome(outcome)));
        }
    }

    fn decide(&mut self, result: Result<(), Failure>) {
        self.effects
            .push_back(Effect::Tell(TransactionEvent::Decided(result)));
    }
}

fn aborted(reason: &Failure) -> Failure {
    Failure::new(Kind::Aborted, "the transaction was aborted").after(Some(reason))
}

/// A coordinator that fails while it writes its log cannot say whether the write will survive.
fn may_have_acted(failure: &Failure) -> bool {
    let is_clean = |code| {
        matches!(
            code,
            Code::ConcurrentTransactions | Code::CoordinatorLoadInProgress
        )
    };
    failure.is_unanswered() || failure.code().is_some_and(|code| !is_clean(code))
}
