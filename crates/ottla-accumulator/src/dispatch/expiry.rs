//! Ending back-offs, and records that have run out of time.

use std::time::{Duration, Instant};

use ottla_protocol::{Code, Failure, Kind, after, earliest};

use super::Dispatcher;
use super::batch::Batch;
use crate::Settings;
use crate::intake::LaneId;

/// A batch expires as a whole, by its first record. So one that cannot leave takes no more records
/// after this fraction of the delivery time-out, or the last would get no time at all.
const OPEN_FOR_ONE_IN: u32 = 16;

impl Dispatcher {
    pub(super) fn set_alarm(&mut self, lane: LaneId, now: Instant) {
        let Some(partition) = self.partitions.get_mut(&lane) else {
            return;
        };
        let max_age = max_open_age(&self.intake.settings);
        let due = earliest([
            partition.oldest().map(|batch| batch.deadline),
            partition.open.map(|open| after(open.since, max_age)),
            partition.backoff_until,
        ]);
        // An alarm that rings early does no harm, and moving it for each batch would cost more.
        let Some(due) = due.filter(|due| partition.alarm.is_none_or(|set| *due < set)) else {
            return;
        };
        // Distant alarms share a time, so that many partitions that fall idle wake the driver once.
        self.shared_alarm.take_if(|at| *at <= now);
        let due = due.min(*self.shared_alarm.get_or_insert(after(now, max_age)));
        if let Some(old) = partition.alarm.replace(due) {
            self.alarms.remove(&(old, lane));
        }
        self.alarms.insert((due, lane));
    }

    pub(super) fn ring_alarms(&mut self, now: Instant) {
        let max_age = max_open_age(&self.intake.settings);
        while let Some(&(due, lane)) = self.alarms.first()
            && due <= now
        {
            self.alarms.pop_first();
            let Some(partition) = self.partitions.get_mut(&lane) else {
                continue;
            };
            partition.alarm = None;
            partition.backoff_until.take_if(|until| *until <= now);
            if partition
                .open
                .is_some_and(|open| after(open.since, max_age) <= now)
            {
                self.collect(lane, true);
            }
            self.expire(lane, now);
            self.review(lane, now);
        }
    }

    /// The best account of why a partition's records are not moving.
    pub(super) fn trouble_of(&self, lane: LaneId) -> Option<Failure> {
        let (partition, topic) = (self.partitions.get(&lane)?, self.topics.get(&lane.topic)?);
        let Some(leader) = partition.leader else {
            let message = format!("{} has no leader", partition.lane.place);
            let leaderless = || Failure::refused(Code::LeaderNotAvailable, message);
            return Some(topic.lanes.trouble().unwrap_or_else(leaderless));
        };
        let unreachable = self
            .brokers
            .get(&leader)
            .and_then(|broker| broker.trouble.clone());
        let known = unreachable
            .or(topic.lanes.trouble())
            .or(partition.lane.trouble())
            .or(self.identity.trouble.clone())
            .or(self.coordinator_trouble());

        let message = match partition.oldest().is_some_and(Batch::is_in_flight) {
            true => format!("broker {leader} has not answered"),
            false => format!("broker {leader} has not taken them yet"),
        };
        Some(known.unwrap_or_else(|| Failure::new(Kind::Timeout, message).at_broker(Some(leader))))
    }

    /// A batch in flight expires too: its reply may be a whole request time-out away.
    fn expire(&mut self, lane: LaneId, now: Instant) {
        let partition = &self.partitions[&lane];
        if partition
            .oldest()
            .is_none_or(|oldest| now < oldest.deadline)
        {
            return;
        }
        let message = format!(
            "records for {} were not acknowledged within {:?} (delivery.timeout.ms)",
            partition.lane.place, self.intake.settings.delivery_timeout
        );
        let failure = Failure::new(Kind::Timeout, message).after(self.trouble_of(lane).as_ref());
        if let Some(partition) = self.partitions.get_mut(&lane) {
            partition.fail_expired(now, &failure, &self.intake);
        }
    }
}

fn max_open_age(settings: &Settings) -> Duration {
    let stuck_for = settings.delivery_timeout / OPEN_FOR_ONE_IN;
    let age = settings.linger.saturating_add(stuck_for);
    age.min(settings.delivery_timeout)
}
