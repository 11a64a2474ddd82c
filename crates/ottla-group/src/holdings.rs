//! The partitions that the consumer holds. Every event that changes them comes from here.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::{Duration, Instant};

use ottla_protocol::{Failure, TopicPartition, after};

use crate::output::Outbox;
use crate::{Event, refusals};

/// A partition is held from `Assigned` until it is released or lost.
#[derive(Debug)]
pub(crate) struct Holdings {
    held: BTreeSet<TopicPartition>,
    activity: Activity,
    rebalance_timeout: Duration,
}

#[derive(Debug, Default)]
enum Activity {
    #[default]
    Delivering,
    Revoking {
        partitions: Vec<TopicPartition>,
        deadline: Instant,
    },
    Suspended,
}

impl Holdings {
    pub(crate) fn new(rebalance_timeout: Duration) -> Self {
        Self {
            held: BTreeSet::new(),
            activity: Activity::Delivering,
            rebalance_timeout,
        }
    }

    /// Includes those that are being revoked.
    pub(crate) fn held(&self) -> &BTreeSet<TopicPartition> {
        &self.held
    }

    pub(crate) fn select(&self, test: impl Fn(&TopicPartition) -> bool) -> Vec<TopicPartition> {
        let selected = self.held.iter().filter(|place| test(place));
        selected.cloned().collect()
    }

    pub(crate) fn is_revoking(&self) -> bool {
        matches!(self.activity, Activity::Revoking { .. })
    }

    pub(crate) fn is_suspended(&self) -> bool {
        matches!(self.activity, Activity::Suspended)
    }

    /// Takes up those of `assigned` that are not held yet.
    pub(crate) fn add(&mut self, assigned: BTreeSet<TopicPartition>, epoch: i32, out: &mut Outbox) {
        let partitions: Vec<_> = assigned.difference(&self.held).cloned().collect();
        self.held.extend(partitions.iter().cloned());
        out.emit(Event::Assigned { partitions, epoch });
    }

    pub(crate) fn revoke(
        &mut self,
        partitions: Vec<TopicPartition>,
        now: Instant,
        out: &mut Outbox,
    ) {
        self.activity = Activity::Revoking {
            partitions: partitions.clone(),
            deadline: after(now, self.rebalance_timeout),
        };
        out.emit(Event::Revoke { partitions });
    }

    pub(crate) fn on_released(&mut self) {
        if let Activity::Revoking { partitions, .. } = &self.activity {
            self.held
                .retain(|place| partitions.binary_search(place).is_err());
            self.activity = Activity::Delivering;
        }
    }

    pub(crate) fn suspend(&mut self, out: &mut Outbox) {
        if !self.held.is_empty() {
            self.activity = Activity::Suspended;
            out.emit(Event::Suspend);
        }
    }

    /// Ends a revocation or a suspension too, so `partitions` must include any being revoked.
    pub(crate) fn lose(
        &mut self,
        partitions: Vec<TopicPartition>,
        cause: Failure,
        out: &mut Outbox,
    ) {
        for place in &partitions {
            self.held.remove(place);
        }
        // Without word that an empty revocation is over, its late answer would release the next.
        if !partitions.is_empty() || self.is_revoking() {
            out.emit(Event::Lost { partitions, cause });
        }
        if let Activity::Suspended = take(&mut self.activity) {
            out.emit(Event::Resume);
        }
    }

    pub(crate) fn lose_all(&mut self, cause: Failure, out: &mut Outbox) {
        self.lose(self.select(|_| true), cause, out);
    }

    /// Forgets everything without a word, for a consumer that has already let go.
    pub(crate) fn clear(&mut self) {
        self.held.clear();
        self.activity = Activity::Delivering;
    }

    /// Gives up on a revocation that has outlasted the rebalance time-out.
    pub(crate) fn expire(&mut self, now: Instant, out: &mut Outbox) {
        if let Activity::Revoking {
            partitions,
            deadline,
        } = &self.activity
            && *deadline <= now
        {
            let cause = refusals::revocation_overdue(self.rebalance_timeout);
            self.lose(partitions.clone(), cause, out);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.activity {
            Activity::Revoking { deadline, .. } => Some(deadline),
            _ => None,
        }
    }
}
