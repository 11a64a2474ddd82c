//! A transactional producer's conversation with its coordinator, one request at a time.
//!
//! This file has the states, and what the application and the batches do to them. `steps` chooses
//! the next request, `replies` takes in its answer, and `ending` gives the transaction its verdict.

mod ending;
mod refusals;
mod replies;
mod requests;
mod steps;
mod strays;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use ottla_protocol::{Backoff, Failure, Kind, Produce, StrBytes, TopicPartition, after};
use ottla_records::Stamp;

use self::ending::{Verdict, aborted};
use self::requests::Signature;
pub use self::requests::{GroupOffsets, TransactionReply, TransactionRequest};
use self::steps::Ask;
pub(crate) use self::steps::Batches;
use self::strays::Strays;

/// News of a transaction that the application has asked to commit or abort.
#[derive(Debug)]
pub enum TransactionEvent {
    /// It is committed, or it failed with an outcome. This comes once for each transaction.
    Decided(Result<(), Failure>),
    /// Its commit has passed the deadline without an answer, and is still being asked for.
    InDoubt(Failure),
    /// A group's offsets are past the records that it consumed, so their consumer must go on from
    /// there. The transaction is about to abort.
    Overtaken,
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
    current: Transaction,
    renewal: Renewal,
    strays: Strays,
    /// The groups' partitions whose offsets were compared since this producer took over its id.
    compared: BTreeSet<(String, TopicPartition)>,
    awaited: Option<Ask>,
    backoff: Backoff,
    failures: u32,
    retry_at: Option<Instant>,
    is_closed: bool,
    /// When a closed producer stops asking, because the coordinator has aborted by itself.
    give_up_at: Option<Instant>,
    pub(crate) trouble: Option<Failure>,
    effects: VecDeque<Effect>,
}

#[derive(Debug)]
enum State {
    /// Asking for the first epoch, or for the next.
    Initialising,
    /// Enrolling the partitions and then these groups, in a transaction that only fences [`Strays`].
    Sealing(Vec<String>),
    Ready,
    Open,
    /// Still open to the application, but for this reason it can only abort.
    Spoiled(Failure),
    /// Flushing, and then committing the offsets of each group, from the last. It can still abort.
    Preparing(Vec<GroupOffsets>),
    /// Asking for the commit, until the coordinator grants or refuses it.
    Committing,
    Aborting(Failure),
    Stopped(Failure),
}

/// What is known of the current transaction, whatever its state.
#[derive(Debug, Default)]
struct Transaction {
    /// Before KIP-890, the coordinator must hear of a partition before its leader does.
    to_enrol: BTreeSet<TopicPartition>,
    enrolled: BTreeSet<TopicPartition>,
    /// The same, for the group whose offsets are next.
    is_group_enrolled: bool,
    /// Whether the coordinator may know of it.
    has_started: bool,
    may_have_committed: bool,
    /// How often its commit or abort was answered with a fence.
    fences: u32,
    verdict: Verdict,
}

/// Whether the next transaction needs a new epoch, which before KIP-890 it does not get by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Renewal {
    Needless,
    /// A request went unanswered. If it arrived late, it would act on the next transaction.
    Prudent,
    /// A partition's sequence starts again at 0. In the same epoch, a broker would take the next
    /// batch for one that it has, and acknowledge it without writing it.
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
            current: Transaction::default(),
            renewal: Renewal::Required,
            strays: Strays::default(),
            compared: BTreeSet::new(),
            awaited: None,
            backoff,
            failures: 0,
            retry_at: None,
            is_closed: false,
            give_up_at: None,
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
        // A renewal that is left on its way could arrive after a successor's start, and fence it.
        let is_renewing = self.awaited.is_some() && self.signature.stamp != Stamp::NONE;
        let has_no_debts = match self.state {
            State::Initialising => self.strays.is_empty() && !is_renewing,
            State::Ready | State::Stopped(_) => true,
            _ => false,
        };
        has_no_debts && self.effects.is_empty()
    }

    pub(crate) fn begin(&mut self) {
        if let State::Ready = self.state {
            self.state = State::Open;
        }
    }

    pub(crate) fn commit(&mut self, groups: Result<Vec<GroupOffsets>, Failure>, deadline: Instant) {
        self.current.verdict = Verdict::DueBy(deadline);
        match (&self.state, groups) {
            (State::Stopped(failure), _) => self.stop(failure.clone()),
            (State::Spoiled(reason), _) => self.start_abort(reason.clone()),
            (_, Err(reason)) => self.start_abort(reason),
            (State::Open, Ok(groups)) => self.state = State::Preparing(groups),
            _ => self.start_abort(Failure::new(Kind::InvalidState, "no transaction is open")),
        }
    }

    /// The verdict needs no answer from the coordinator, since only this producer could commit.
    pub(crate) fn abort(&mut self, reason: Failure) {
        if !matches!(self.state, State::Stopped(_)) {
            self.start_abort(reason.clone());
        }
        self.decide(Err(aborted(&reason)));
    }

    pub(crate) fn on_closed(&mut self, now: Instant) {
        self.is_closed = true;
        if !self.is_at_rest() {
            let timed_out = after(now, self.signature.timeout);
            self.give_up_at.get_or_insert(timed_out);
        }
    }

    /// Gives the failure for the transaction's other records.
    pub(crate) fn on_record_failed(&mut self, failure: Failure) -> Failure {
        let doom = aborted(&failure);
        self.spoil(failure);
        doom
    }

    /// Whether a batch for this partition may be sent now. If not yet, the partition is enrolled.
    pub(crate) fn admits(&mut self, place: &TopicPartition) -> bool {
        if !matches!(self.state, State::Open | State::Preparing(_)) {
            return false;
        }
        let is_enrolled = self.signature.is_v2 || self.current.enrolled.contains(place);
        if !is_enrolled {
            self.current.to_enrol.insert(place.clone());
        }
        is_enrolled
    }

    pub(crate) fn first_stamp(&self) -> Stamp {
        self.signature.stamp
    }

    pub(crate) fn enclose(&mut self, request: &mut Produce) {
        self.current.has_started = true;
        self.signature.enclose(request);
    }

    fn adopt(&mut self, stamp: Stamp) {
        self.signature.stamp = stamp;
        self.renewal = Renewal::Needless;
        self.effects.push_back(Effect::NewEpoch);
    }
}
