//! Where batches meet the transaction that they belong to.

use std::time::Instant;

use ottla_protocol::Failure;

use super::partition::Partition;
use super::{Dispatcher, Output};
use crate::transaction::{Batches, Effect, Transactions};
use crate::{GroupOffsets, TransactionReply};

impl Dispatcher {
    /// Opens a transaction. Records may have been queued for it already.
    pub fn begin(&mut self, now: Instant) {
        if let Some(transactions) = &mut self.transactions {
            transactions.begin();
        }
        self.review_all(now);
    }

    /// Whether the producer is initialised and its last transaction has ended. Fails if it has
    /// stopped for good.
    pub fn may_begin(&self) -> Result<bool, Failure> {
        self.transactions
            .as_ref()
            .map_or(Ok(false), Transactions::is_ready)
    }

    /// The latest reason why the coordinator has not done what was asked.
    pub fn coordinator_trouble(&self) -> Option<Failure> {
        self.transactions.as_ref()?.trouble.clone()
    }

    /// Commits the open transaction with these offsets. If they could not be had, or the commit
    /// cannot be asked for by `deadline`, the transaction is aborted.
    pub fn commit(&mut self, offsets: Result<Vec<GroupOffsets>, Failure>, deadline: Instant) {
        self.intake.hurry();
        if let Some(transactions) = &mut self.transactions {
            transactions.commit(offsets, deadline);
        }
    }

    /// Aborts the open transaction.
    pub fn abort(&mut self, reason: Failure) {
        if let Some(transactions) = &mut self.transactions {
            transactions.abort(reason);
        }
    }

    /// Takes in the answer to [`Output::Coordinate`].
    pub fn on_transaction_reply(&mut self, reply: Result<TransactionReply, Failure>, now: Instant) {
        if let Some(transactions) = &mut self.transactions {
            transactions.on_reply(reply, now, &mut self.rng);
        }
    }

    pub(super) fn advance_transaction(&mut self, now: Instant) {
        while let Some(effect) = self.next_transaction_effect(now) {
            match effect {
                Effect::Send(request) => self.outputs.push(Output::Coordinate(request)),
                Effect::Tell(event) => self.outputs.push(Output::Transaction(event)),
                Effect::Enrolled => self.review_all(now),
                Effect::Doom(doom) => {
                    self.doom = Some(doom);
                    self.review_all(now);
                }
                Effect::NewEpoch => {
                    let partitions = self.partitions.values_mut();
                    partitions.for_each(Partition::restart_sequence);
                }
            }
        }
        if let Ok(true) = self.may_begin() {
            self.doom = None;
        }
    }

    fn next_transaction_effect(&mut self, now: Instant) -> Option<Effect> {
        let transactions = self.transactions.as_mut()?;
        if self.intake.check_open().is_err() {
            transactions.on_closed(now);
        }
        // A batch fails only with a doom, so a healthy transaction is spared the search.
        let batches = if !self.requests.is_empty() || !self.intake.is_drained() {
            Batches::Pending
        } else if self.doom.is_some() && self.partitions.values().any(Partition::has_gap) {
            Batches::DrainedWithGap
        } else {
            Batches::Drained
        };
        transactions.poll(now, batches)
    }
}
