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
        let claims = selection.runs().iter().map(|run| run.claim.clone());
        if let Some(known) = all
            .iter_mut()
            .find(|known| Arc::ptr_eq(&known.shared, &records.shared))
        {
            known.claims.extend(claims);
        } else if !selection.runs().is_empty() {
            records.shared.lock().fetcher.commit_only_in_transactions();
            all.push(Self {
                shared: records.shared.clone(),
                claims: claims.collect(),
            });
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
        })
    }

    pub(crate) fn settle(mut self, ending: Result<(), Outcome>) {
        self.shared
            .lock()
            .fetcher
            .settle(&std::mem::take(&mut self.claims), ending);
    }
}

impl Drop for Consumed {
    fn drop(&mut self) {
        if !self.claims.is_empty() {
            self.shared
                .lock()
                .fetcher
                .settle(&self.claims, Err(Outcome::Unknown));
        }
    }
}
