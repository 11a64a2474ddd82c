//! What each reply does to the transaction: go on, ask again, abort or stop.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_protocol::messages::EndTxnResponse;
use ottla_protocol::{Backoff, Code, Failure, Kind, Positions, TopicPartition, after};
use ottla_records::Stamp;

use super::requests::Signature;
use super::steps::Ask;
use super::strays::Strays;
use super::{Effect, Renewal, State, TransactionEvent, TransactionReply, Transactions};
use crate::dispatch::identity::read_identity;

/// The coordinator is busy for a few milliseconds after every transaction, while it writes markers.
const WHILE_CONCURRENT: Backoff = Backoff {
    initial: Duration::from_millis(2),
    max: Duration::from_millis(100),
};

/// A coordinator that has lost its place, and has yet to hear of that, answers from an old state and
/// can call a sound producer fenced. So a fence counts once it has been repeated this often.
const FENCE_REPEATS: u32 = 4;
const WHILE_FENCED: Backoff = Backoff {
    initial: Duration::from_millis(400),
    max: Duration::from_millis(400),
};

impl Transactions {
    pub(crate) fn on_reply(
        &mut self,
        reply: Result<TransactionReply, Failure>,
        now: Instant,
        rng: &mut Rng,
    ) {
        let Some(ask) = self.awaited.take() else {
            return;
        };
        let result = match reply {
            Ok(reply) => self.on_answer(&ask, reply),
            Err(failure) => Err(ask.explain_unsupported(failure)),
        };
        let Signature { id, stamp, .. } = &self.signature;
        tracing::debug!(%id, stamp.epoch, ?ask, ?result, "a coordinator was asked");
        let Err(failure) = result else {
            (self.failures, self.trouble) = (0, None);
            return;
        };
        if failure.is_unanswered() {
            self.on_unanswered(&ask);
            self.current.may_have_committed |= matches!(ask, Ask::Commit);
        }

        let Some(backoff) = self.backoff_after(&ask, &failure) else {
            (self.failures, self.trouble) = (0, None);
            return self.on_refusal(&ask, failure);
        };
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(after(now, backoff.delay(self.failures, rng)));
        self.trouble = Some(failure);
    }

    /// There is none if asking again cannot help.
    fn backoff_after(&mut self, ask: &Ask, failure: &Failure) -> Option<Backoff> {
        // A request for a new epoch is not repeated, because it would abort a successor's transaction.
        if failure.kind() == Kind::Fenced && matches!(ask, Ask::Commit | Ask::Abort) {
            self.current.fences += 1;
            return (self.current.fences <= FENCE_REPEATS).then_some(WHILE_FENCED);
        }
        match (failure.code(), &self.state) {
            (Some(Code::ConcurrentTransactions), _) => Some(WHILE_CONCURRENT),
            (Some(Code::UnknownServerError), _) => Some(self.backoff),
            // The topic was deleted, and no deadline would end the retries.
            (Some(Code::UnknownTopicOrPartition), State::Sealing(_)) => None,
            _ => failure.is_retriable().then_some(self.backoff),
        }
    }

    fn on_answer(&mut self, ask: &Ask, reply: TransactionReply) -> Result<(), Failure> {
        if let Err(refusal) = self.signature.check(ask, &reply) {
            let is_in_doubt = matches!(ask, Ask::Commit) && !rules_out_commit(&refusal);
            self.current.may_have_committed |= is_in_doubt;
            return Err(refusal);
        }
        match (ask, reply) {
            (_, TransactionReply::Init(response, is_v2)) => {
                self.adopt(read_identity(&response)?);
                self.signature.is_v2 = is_v2;
                self.on_renewed();
            }
            (Ask::AddPartitions(places), _) => {
                let current = &mut self.current;
                current.to_enrol.retain(|place| !places.contains(place));
                current.enrolled.extend(places.iter().cloned());
                self.effects.push_back(Effect::Enrolled);
            }
            (Ask::CompareStarts { group_id, starts }, TransactionReply::ReadOffsets(response)) => {
                self.compare(group_id, starts, &Positions::committed(Ok(response)))?;
            }
            (Ask::AddOffsets, _) => match &mut self.state {
                State::Sealing(groups) => drop(groups.pop()),
                _ => self.current.is_group_enrolled = true,
            },
            (Ask::CommitOffsets { .. }, _) => {
                self.current.is_group_enrolled = false;
                if let State::Preparing(groups) = &mut self.state {
                    groups.pop();
                }
            }
            (_, TransactionReply::End(response)) => self.on_ended(Some(&response)),
            (ask, reply) => unreachable!("{reply:?} does not answer {ask:?}"),
        }
        Ok(())
    }

    /// A consumer outside a group may have read its offsets while the instance that this producer
    /// has since fenced was still committing.
    fn compare(
        &mut self,
        group_id: &str,
        starts: &[(TopicPartition, i64)],
        committed: &Positions,
    ) -> Result<(), Failure> {
        for (place, start) in starts {
            if let Some(ahead) = committed.of(place)?.filter(|at| at.offset > *start) {
                let event = TransactionEvent::Overtaken;
                self.effects.push_back(Effect::Tell(event));
                let message = format!(
                    "it read {place} from offset {start}, and an earlier instance has committed {}",
                    ahead.offset
                );
                return Err(Failure::new(Kind::Position, message).in_partition(place));
            }
            self.compared.insert((group_id.to_owned(), place.clone()));
        }
        Ok(())
    }

    /// Under KIP-890 the reply names the next epoch, and a new producer id when epochs run out.
    fn on_ended(&mut self, response: Option<&EndTxnResponse>) {
        if self.signature.is_v2 {
            match response.and_then(|next| Stamp::first(next.producer_id.0, next.producer_epoch)) {
                Some(next) => self.adopt(next),
                None => self.renewal = Renewal::Required,
            }
        }
        self.finish();
    }

    fn on_refusal(&mut self, ask: &Ask, failure: Failure) {
        let is_unsupported = failure.kind() == Kind::Unsupported;
        match (ask, failure.code()) {
            // A broker before 2.5 cannot raise the epoch, and can do without where that is only prudent.
            (Ask::Init, None) if is_unsupported && self.renewal == Renewal::Prudent => {
                (self.renewal, self.strays) = (Renewal::Needless, Strays::default());
                self.state = State::Ready;
            }
            // An abort is granted only if nothing was committed, so it settles any earlier doubt.
            (Ask::Commit, Some(Code::InvalidTxnState | Code::TransactionAbortable)) => {
                self.start_abort(failure);
            }
            (Ask::Abort, Some(Code::InvalidTxnState)) => self.on_nothing_to_abort(failure),
            (Ask::Init | Ask::Commit | Ask::Abort, _) => self.stop(failure),
            (_, Some(Code::TransactionalIdAuthorizationFailed)) => self.stop(failure),
            // If the producer is fenced, the answer to its abort will say so.
            _ => self.spoil(failure),
        }
    }

    /// Either the transaction never reached the coordinator, or it has been committed.
    fn on_nothing_to_abort(&mut self, failure: Failure) {
        self.current.may_have_committed |= !self.current.enrolled.is_empty();
        if self.current.may_have_committed {
            return self.stop(failure);
        }
        self.on_ended(None);
    }
}

/// A coordinator gives its other errors also after it has logged the commit, if it then finds that
/// it has lost its place or is loading again.
fn rules_out_commit(refusal: &Failure) -> bool {
    matches!(
        refusal.code(),
        Some(
            Code::ProducerFenced
                | Code::InvalidProducerEpoch
                | Code::InvalidProducerIdMapping
                | Code::InvalidTxnState
                | Code::TransactionAbortable
                | Code::TransactionalIdAuthorizationFailed
        )
    )
}
