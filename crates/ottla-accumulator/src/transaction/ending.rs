//! How a transaction ends, and what the application is told of that, and when.

use std::time::Instant;

use ottla_protocol::{Code, Failure, Kind, Outcome};

use super::{Effect, Renewal, State, Transaction, TransactionEvent, Transactions};

/// Whether the application has asked for a commit, and has yet to hear how that ended.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    #[default]
    NotOwed,
    DueBy(Instant),
    /// It has been told that the outcome is unknown so far.
    Overdue,
}

impl Transactions {
    /// Makes the transaction one that can only abort.
    pub(super) fn spoil(&mut self, reason: Failure) {
        match self.state {
            State::Open => {
                self.effects.push_back(Effect::Doom(aborted(&reason)));
                self.state = State::Spoiled(reason);
            }
            State::Preparing(_) | State::Sealing(_) => self.start_abort(reason),
            _ => {}
        }
    }

    /// A failed commit gets its verdict only with the abort's answer, which tells a fenced producer
    /// from one that may go on.
    pub(super) fn start_abort(&mut self, reason: Failure) {
        self.effects.push_back(Effect::Doom(aborted(&reason)));
        self.state = State::Aborting(reason);
    }

    /// Takes in that the commit or abort has happened.
    pub(super) fn finish(&mut self) {
        match &self.state {
            State::Committing => self.decide(Ok(())),
            State::Aborting(reason) if self.current.verdict != Verdict::NotOwed => {
                self.fail_commit(commit_failure(reason));
            }
            _ => {}
        }
        self.current = Transaction::default();
        self.state = match self.renewal {
            Renewal::Needless => State::Ready,
            Renewal::Prudent | Renewal::Required => State::Initialising,
        };
    }

    /// Stops the producer for good.
    pub(super) fn stop(&mut self, failure: Failure) {
        self.effects.push_back(Effect::Doom(failure.clone()));
        if self.current.verdict != Verdict::NotOwed {
            let outcome = match self.current.may_have_committed {
                true => Outcome::Unknown,
                false => Outcome::NotWritten,
            };
            self.fail_commit(failure.clone().with_outcome(outcome));
        }
        self.state = State::Stopped(failure);
        (self.awaited, self.retry_at, self.give_up_at) = (None, None, None);
    }

    pub(super) fn give_up(&mut self) {
        let message = "the producer was closed, and its last transaction has timed out";
        self.current.may_have_committed |= matches!(self.state, State::Committing);
        self.stop(Failure::new(Kind::Closed, message).after(self.trouble.as_ref()));
    }

    /// Tells the application as much as is known when its commit runs out of time.
    pub(super) fn on_commit_overdue(&mut self) {
        let timed_out = |message| Failure::new(Kind::Timeout, message).after(self.trouble.as_ref());
        match &self.state {
            State::Preparing(_) => {
                let reason =
                    timed_out("its records and offsets were not acknowledged within max.block.ms");
                self.fail_commit(commit_failure(&reason));
                self.start_abort(reason);
            }
            State::Aborting(reason) if !self.current.may_have_committed => {
                self.fail_commit(commit_failure(reason));
            }
            _ => {
                let doubt = timed_out(
                    "the commit was not confirmed within max.block.ms, so it may or may not have \
                     happened; the producer keeps asking",
                );
                let event = TransactionEvent::InDoubt(doubt.with_outcome(Outcome::Unknown));
                self.effects.push_back(Effect::Tell(event));
                self.current.verdict = Verdict::Overdue;
            }
        }
    }

    pub(super) fn decide(&mut self, verdict: Result<(), Failure>) {
        self.current.verdict = Verdict::NotOwed;
        let event = TransactionEvent::Decided(verdict);
        self.effects.push_back(Effect::Tell(event));
    }

    /// It is logged, because the usual loop goes on after an abort without a word.
    fn fail_commit(&mut self, failure: Failure) {
        tracing::warn!("a commit of {} failed: {failure}", self.signature.id);
        self.decide(Err(failure));
    }
}

pub(super) fn aborted(reason: &Failure) -> Failure {
    Failure::new(Kind::Aborted, "the transaction was aborted")
        .after(Some(reason))
        .with_outcome(Outcome::NotWritten)
}

/// A reason that the next transaction would meet again keeps its kind. Otherwise a loop that goes on
/// after an abort would spin for ever.
fn commit_failure(reason: &Failure) -> Failure {
    let kind = match reason.kind() {
        // The valid records of a batch fail with the code of the invalid one.
        _ if reason.code() == Some(Code::InvalidRecord) => Kind::InvalidRecord,
        lasting @ (Kind::Config
        | Kind::InvalidTopic
        | Kind::InvalidRecord
        | Kind::InvalidState
        | Kind::RecordTooLarge
        | Kind::UnknownTopic
        | Kind::Authentication
        | Kind::Authorization
        | Kind::Unsupported) => lasting,
        _ => Kind::Aborted,
    };
    aborted(reason).of_kind(kind)
}
