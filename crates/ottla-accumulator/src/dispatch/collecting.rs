//! Hearing of new batches, letting them linger, and taking them over from their senders.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::after;

use super::batch::Batch;
use super::partition::Partition;
use super::{CompressionJob, Dispatcher};
use crate::intake::{Lane, LaneId};

/// Under steady traffic the timer is set for the next batch before that opens. Its sender then need
/// not wake the dispatcher only to have it set a timer, which is a third of all wake-ups.
#[derive(Debug, Default)]
pub(super) struct Rhythm {
    last_ripe: Option<Instant>,
    pub(super) expects_until: Option<Instant>,
}

impl Rhythm {
    fn on_ripe(&mut self, due: Instant, linger: Duration, now: Instant) {
        let opened_within_linger = |last| due <= after(last, linger.saturating_mul(2));
        let is_steady = self
            .last_ripe
            .replace(now)
            .is_some_and(opened_within_linger);
        self.expects_until = Some(after(now, linger)).filter(|until| is_steady && *until > now);
    }
}

impl Dispatcher {
    pub(super) fn hear_news(&mut self, now: Instant) {
        let news = self.intake.take_news();
        self.want_metadata(news.topics, now);
        for lane in news.lanes {
            self.meet(&lane, now);
            self.collect(lane.id, false);
            self.review(lane.id, now);
        }
        if news.hurry {
            self.ripen_while(now, |_| true);
        }
    }

    /// Takes over a lane's full batches, and with `close` its open one.
    pub(super) fn collect(&mut self, lane: LaneId, close: bool) {
        let (Some(partition), Some(topic)) =
            (self.partitions.get_mut(&lane), self.topics.get(&lane.topic))
        else {
            return;
        };
        let settings = &self.intake.settings;
        let (closed, open) = partition.lane.collect(close);
        if open.map(|open| open.id) != partition.open.map(|open| open.id) {
            partition.is_ripe = false;
            if let Some(open) = open {
                let due = after(open.since, settings.linger);
                // A sender that had to wait opens a batch with an earlier start.
                let place = self.lingering.partition_point(|(other, ..)| *other <= due);
                self.lingering.insert(place, (due, lane, open.id));
            }
        }
        partition.open = open;

        for raw in closed {
            let deadline = after(raw.since, settings.delivery_timeout);
            let (batch, body) = Batch::new(raw, deadline);
            let job = CompressionJob {
                lane,
                batch: batch.fate.id,
                body,
                compression: topic.lanes.compression,
            };
            partition.batches.push_back(batch);
            if let Some(compressed) = self.compressor.submit(job) {
                partition.put_body(compressed);
            }
        }
    }

    pub(super) fn ripen(&mut self, now: Instant) {
        self.rhythm.expects_until.take_if(|until| *until <= now);
        if let Some(&(due, ..)) = self.lingering.front().filter(|(due, ..)| *due <= now) {
            self.rhythm.on_ripe(due, self.intake.settings.linger, now);
        }
        self.ripen_while(now, |due| due <= now);
    }

    /// Keeps the timer from ringing for batches that have already left.
    pub(super) fn forget_closed_lingerers(&mut self) {
        let has_left = |(_, lane, batch): &mut (Instant, LaneId, u64)| {
            let open = self
                .partitions
                .get(lane)
                .and_then(|partition| partition.open);
            open.is_none_or(|open| open.id != *batch)
        };
        while self.lingering.pop_front_if(has_left).is_some() {}
    }

    /// Makes open batches eligible. They stay open until their broker has a free slot.
    fn ripen_while(&mut self, now: Instant, is_due: impl Fn(Instant) -> bool) {
        while let Some((_, lane, batch)) = self.lingering.pop_front_if(|(due, ..)| is_due(*due)) {
            if let Some(partition) = self.partitions.get_mut(&lane)
                && partition.open.is_some_and(|open| open.id == batch)
            {
                partition.is_ripe = true;
                partition.lane.mark_overdue(batch);
                self.review(lane, now);
            }
        }
    }

    fn meet(&mut self, lane: &Arc<Lane>, now: Instant) {
        self.need_identity();
        if let Some(topic) = self.topics.get_mut(&lane.id.topic) {
            topic.last_used = now;
        }
        self.partitions.entry(lane.id).or_insert_with(|| {
            let mut partition = Partition::new(lane.clone());
            partition.follow_leader(&self.metadata);
            partition
        });
    }
}
