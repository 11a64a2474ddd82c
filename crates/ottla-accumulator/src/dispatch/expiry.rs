//! Ending back-offs, and records that have run out of time.

use std::time::Instant;

use ottla_protocol::{Code, Failure, Kind, after};

use super::Dispatcher;
use super::batch::Stage;
use crate::intake::LaneId;

impl Dispatcher {
    pub(super) fn sweep(&mut self, now: Instant) {
        if self.next_sweep.take_if(|at| *at <= now).is_none() {
            return;
        }
        for partition in self.partitions.values_mut() {
            partition.backoff_until.take_if(|until| *until <= now);
        }
        for lane in self.lanes_with_records() {
            self.expire(lane, now);
            self.review(lane, now);
        }
    }

    /// A batch in flight expires too: its reply may be a whole request time-out away.
    fn expire(&mut self, lane: LaneId, now: Instant) {
        let timeout = self.intake.settings.delivery_timeout;
        let open = self.partitions[&lane].open;
        if open.is_some_and(|open| after(open.since, timeout) <= now) {
            self.collect(lane, true);
        }
        let partition = &self.partitions[&lane];
        if partition.batches.iter().any(|batch| batch.deadline <= now) {
            let message = format!(
                "records for {} were not acknowledged within {timeout:?} (delivery.timeout.ms)",
                partition.lane.place
            );
            self.fail_batches(lane, &Failure::new(Kind::Timeout, message), |batch| {
                batch.deadline <= now
            });
        }
    }

    /// The best account of why a partition's records are not moving.
    pub(super) fn trouble_of(&self, lane: LaneId) -> Option<Failure> {
        let (partition, topic) = (self.partitions.get(&lane)?, self.topics.get(&lane.0)?);
        let place = &partition.lane.place;
        let Some(leader) = partition.leader else {
            let leaderless =
                || Failure::refused(Code::LeaderNotAvailable, format!("{place} has no leader"));
            return Some(topic.lanes.trouble().unwrap_or_else(leaderless));
        };
        let refusal = partition
            .lane
            .trouble()
            .map(|refusal| topic.explain(refusal));
        let unreachable = self
            .brokers
            .get(&leader)
            .and_then(|broker| broker.trouble.clone());
        let coordination = self
            .transactions
            .as_ref()
            .and_then(|open| open.trouble.clone());
        let known = unreachable
            .or(topic.lanes.trouble())
            .or(refusal)
            .or(self.identity.trouble.clone())
            .or(coordination);

        let oldest = partition.batches.iter().find(|batch| !batch.has_ended());
        let message = match oldest.map(|batch| batch.stage) {
            Some(Stage::InFlight { .. }) => format!("broker {leader} has not answered"),
            _ => format!("broker {leader} has not taken them yet"),
        };
        Some(known.unwrap_or_else(|| Failure::new(Kind::Timeout, message).at_broker(Some(leader))))
    }
}
