//! Shutting out writes that went unanswered, and may yet arrive.
//!
//! Before KIP-890 a partition learns of a new epoch only from a write or a marker, and a broker
//! before 3.6 does not ask the coordinator about a write. So a late write of the old epoch would be
//! accepted, and committed with the next transaction there. An empty transaction in the new epoch
//! prevents that: its abort markers end such a write if it has arrived, and fence it if it has not.

use std::collections::BTreeSet;

use ottla_protocol::{Failure, Kind, TopicPartition};

use super::steps::Ask;
use super::{Renewal, State, Transactions};

/// Where a late write may arrive.
#[derive(Debug, Default)]
pub(super) struct Strays {
    partitions: BTreeSet<TopicPartition>,
    groups: BTreeSet<String>,
}

impl Strays {
    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty() && self.groups.is_empty()
    }
}

impl Transactions {
    pub(crate) fn on_write_failed(&mut self, failure: &Failure) {
        if failure.is_unanswered() && !self.signature.is_v2 {
            self.renewal = self.renewal.max(Renewal::Prudent);
            let enrolled = self.current.enrolled.iter().cloned();
            self.strays.partitions.extend(enrolled);
        }
    }

    pub(super) fn on_unanswered(&mut self, ask: &Ask) {
        if self.signature.is_v2 || !ask.is_part_of_transaction() {
            return;
        }
        self.renewal = self.renewal.max(Renewal::Prudent);
        if let Ask::CommitOffsets { group_id, .. } = ask {
            self.strays.groups.insert(group_id.clone());
        }
    }

    /// Starts the empty transaction if it is needed, now that the producer has a new epoch.
    pub(super) fn on_renewed(&mut self) {
        let strays = std::mem::take(&mut self.strays);
        self.state = match strays.is_empty() {
            true => State::Ready,
            false => State::Sealing(strays.groups.into_iter().collect()),
        };
        self.current.to_enrol = strays.partitions;
    }

    pub(super) fn abort_once_sealed(&mut self) {
        if self.current.to_enrol.is_empty() {
            self.start_abort(Failure::new(Kind::Aborted, "it only fences late writes"));
        }
    }
}
