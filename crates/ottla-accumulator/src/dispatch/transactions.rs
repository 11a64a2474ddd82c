//! Where batches meet the transaction that they belong to.

use std::time::Instant;

use ottla_protocol::Failure;

use super::{Dispatcher, Output};
use crate::transaction::Effect;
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
            .map_or(Ok(false), |open| open.is_ready())
    }

    /// The latest reason why the coordinator has not done what was asked.
    pub fn coordinator_trouble(&self) -> Option<Failure> {
        self.transactions.as_ref()?.trouble.clone()
    }

    /// Commits the open transaction with these offsets. If the commit cannot be asked for by
    /// `deadline`, the transaction is aborted.
    pub fn commit(&mut self, offsets: Vec<GroupOffsets>, deadline: Instant) {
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
        while let Some(transactions) = &mut self.transactions {
            let is_drained = self.requests.is_empty() && self.intake.is_drained();
            match transactions.poll(now, is_drained) {
                None => {
                    self.doom
                        .take_if(|_| matches!(transactions.is_ready(), Ok(true)));
                    return;
                }
                Some(Effect::Send(request)) => self.outputs.push(Output::Coordinate(request)),
                Some(Effect::Tell(event)) => self.outputs.push(Output::Transaction(event)),
                Some(Effect::Enrolled) => self.review_all(now),
                Some(Effect::Doom(doom)) => {
                    self.doom = Some(doom);
                    self.review_all(now);
                }
                Some(Effect::NewEpoch) => {
                    self.partitions
                        .values_mut()
                        .for_each(|partition| partition.restart_sequence());
                }
            }
        }
    }
}
