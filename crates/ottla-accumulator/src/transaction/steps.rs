//! Choosing the next request.

use std::collections::BTreeSet;
use std::time::Instant;

use ottla_protocol::{TopicPartition, earliest};

use super::ending::Verdict;
use super::requests::read_offsets;
use super::{Effect, GroupOffsets, Renewal, State, TransactionRequest, Transactions};

/// How the producer's batches stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Batches {
    /// A batch is waiting, or a Produce request is unanswered. Were the transaction ended now, that
    /// write could land in the next one.
    Pending,
    Drained,
    /// Drained, but a batch has failed after it was given its sequence.
    DrainedWithGap,
}

/// A request that awaits its reply, with what that must answer for.
#[derive(Debug)]
pub(super) enum Ask {
    Init,
    AddPartitions(BTreeSet<TopicPartition>),
    CompareStarts {
        group_id: String,
        starts: Vec<(TopicPartition, i64)>,
    },
    AddOffsets,
    CommitOffsets {
        group_id: String,
        partitions: usize,
    },
    Commit,
    Abort,
}

impl Transactions {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        earliest([self.verdict_due(), self.retry_at, self.give_up_at])
    }

    pub(crate) fn poll(&mut self, now: Instant, batches: Batches) -> Option<Effect> {
        if self.verdict_due().is_some_and(|at| at <= now) {
            self.on_commit_overdue();
        }
        if self.give_up_at.is_some_and(|at| at <= now) {
            self.give_up();
        }
        self.retry_at.take_if(|at| *at <= now);

        // `batches` may be out of date until the dispatcher has carried out every effect.
        if self.effects.is_empty() && self.awaited.is_none() && self.retry_at.is_none() {
            if batches != Batches::Pending {
                self.on_drained(batches);
            }
            if let Some((ask, request)) = self.next_request(batches) {
                self.current.has_started |= ask.is_part_of_transaction();
                self.awaited = Some(ask);
                self.effects.push_back(Effect::Send(request));
            }
        }
        self.effects.pop_front()
    }

    fn verdict_due(&self) -> Option<Instant> {
        match self.current.verdict {
            Verdict::DueBy(deadline) => Some(deadline),
            Verdict::NotOwed | Verdict::Overdue => None,
        }
    }

    /// Takes the steps that need no request.
    fn on_drained(&mut self, batches: Batches) {
        match &self.state {
            State::Preparing(groups) if groups.is_empty() => self.state = State::Committing,
            State::Sealing(groups) if groups.is_empty() => self.abort_once_sealed(),
            State::Aborting(_) if batches == Batches::DrainedWithGap => {
                self.renewal = Renewal::Required;
            }
            _ => {}
        }
        // The coordinator would refuse to end a transaction that it never heard of.
        let is_ending = matches!(self.state, State::Committing | State::Aborting(_));
        if is_ending && !self.current.has_started {
            self.finish();
        }
    }

    fn next_request(&self, batches: Batches) -> Option<(Ask, TransactionRequest)> {
        let (signature, to_enrol) = (&self.signature, &self.current.to_enrol);
        match &self.state {
            // Nobody needs this epoch, and the request could fence the producer's successor.
            State::Initialising if self.is_closed && self.strays.is_empty() => None,
            State::Initialising => Some((Ask::Init, signature.init())),
            State::Open | State::Preparing(_) | State::Sealing(_) if !to_enrol.is_empty() => {
                let request = signature.add_partitions(to_enrol);
                Some((Ask::AddPartitions(to_enrol.clone()), request))
            }
            State::Sealing(groups) => {
                Some((Ask::AddOffsets, signature.add_offsets(groups.last()?)))
            }
            _ if batches == Batches::Pending => None,
            State::Preparing(groups) => groups.last().map(|group| self.next_for_group(group)),
            State::Committing => Some((Ask::Commit, signature.end(true))),
            State::Aborting(_) => Some((Ask::Abort, signature.end(false))),
            State::Ready | State::Open | State::Spoiled(_) | State::Stopped(_) => None,
        }
    }

    fn next_for_group(&self, group: &GroupOffsets) -> (Ask, TransactionRequest) {
        let group_id = group.group_id.clone();
        let mut starts = group.unfenced_starts.clone();
        starts.retain(|(place, _)| !self.compared.contains(&(group_id.clone(), place.clone())));
        if !starts.is_empty() {
            let request = read_offsets(&group_id, &starts);
            return (Ask::CompareStarts { group_id, starts }, request);
        }
        if !self.signature.is_v2 && !self.current.is_group_enrolled {
            return (Ask::AddOffsets, self.signature.add_offsets(&group_id));
        }
        let ask = Ask::CommitOffsets {
            group_id,
            partitions: group.offsets.len(),
        };
        (ask, self.signature.commit_offsets(group))
    }
}

impl Ask {
    pub(super) fn is_part_of_transaction(&self) -> bool {
        !matches!(self, Self::Init | Self::CompareStarts { .. })
    }
}
