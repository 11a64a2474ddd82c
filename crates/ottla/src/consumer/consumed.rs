//! Records whose fate is tied to a transaction's.

use std::sync::Arc;

use ottla_accumulator::GroupOffsets;
use ottla_fetch::Claim;
use ottla_protocol::{Failure, Outcome};

use super::shared::Shared;
use crate::Records;

/// The claims that a transaction has on one consumer. If it is dropped unsettled, nobody knows how
/// the transaction ended, and the consumer asks its coordinator.
#[derive(Debug)]
pub(crate) struct Consumed {
    shared: Arc<Shared>,
    claims: Vec<Claim>,
}

impl Consumed {
    /// Takes over the records' claims, and frees their bytes.
    pub(crate) fn add(all: &mut Vec<Self>, mut records: Records) {
        let selection = std::mem::take(&mut records.selection);
        if selection.runs().is_empty() {
            return;
        }
        let shared = &records.shared;
        let mut state = shared.lock();
        state.fetcher.commit_only_in_transactions();
        let mut claims = Vec::new();
        for run in selection.runs() {
            state.fetcher.hand_to_transaction(run);
            claims.push(run.claim.clone());
        }
        drop(state);

        let is_same_consumer = |known: &&mut Self| Arc::ptr_eq(&known.shared, shared);
        match all.iter_mut().find(is_same_consumer) {
            Some(known) => known.claims.append(&mut claims),
            None => all.push(Self {
                shared: shared.clone(),
                claims,
            }),
        }
    }

    pub(crate) fn offsets(&self) -> Result<GroupOffsets, Failure> {
        let enlistment = self.shared.lock().fetcher.enlist(&self.claims)?;
        let positions = enlistment.positions.into_iter();
        Ok(GroupOffsets {
            group_id: enlistment.group_id,
            member: enlistment
                .member
                .map(|member| (member.member_id, member.instance_id, member.generation)),
            offsets: positions
                .map(|(place, at)| (place, at.offset, at.leader_epoch))
                .collect(),
            unfenced_starts: enlistment.unfenced_starts,
        })
    }

    pub(crate) fn catch_up(&self) {
        self.shared.lock().fetcher.catch_up(&self.claims);
    }

    pub(crate) fn settle(mut self, ending: Result<(), Outcome>) {
        let claims = std::mem::take(&mut self.claims);
        self.shared.lock().fetcher.settle(&claims, ending);
    }
}

impl Drop for Consumed {
    fn drop(&mut self) {
        if !self.claims.is_empty() {
            let mut state = self.shared.lock();
            state.fetcher.settle(&self.claims, Err(Outcome::Unknown));
        }
    }
}
