//! Following the metadata of the topics in use: their partitions, leaders and ids.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{
    Code, Landmark, Leader, Metadata, TopicMetadata, TopicName, TopicPartition, Uuid, after,
};

use super::partition::{Displacement, Obstacle, Partition, Phase, Search};
use super::{Fetcher, Output, ResetReason};
use crate::Start;

#[derive(Debug, Default)]
pub(super) struct Topics {
    subscribed: BTreeSet<TopicName>,
    /// The topics whose every partition is read without a group.
    whole: BTreeMap<TopicName, Whole>,
    pub(super) watched: BTreeSet<TopicName>,
    /// Whether `watched` may no longer be the topics in use.
    pub(super) is_stale: bool,
    /// The watched topics by id, which is all that newer fetch replies give.
    pub(super) names: BTreeMap<Uuid, TopicName>,
    /// How many partitions each topic had when it was first seen.
    first_counts: BTreeMap<TopicName, usize>,
}

#[derive(Debug)]
struct Whole {
    start: Start,
    id: Uuid,
    assigned: usize,
}

impl Topics {
    /// Whether the partition was added to its topic while this consumer ran.
    pub(super) fn is_new(&self, place: &TopicPartition) -> bool {
        self.first_counts
            .get(&place.topic)
            .is_some_and(|count| place.partition as usize >= *count)
    }

    fn learn(&mut self, metadata: &Metadata) {
        self.names.clear();
        for name in &self.watched {
            let topic = metadata.topics.get(name);
            let Some(topic) = topic.filter(|topic| !topic.leaders.is_empty()) else {
                continue;
            };
            let first_count = self.first_counts.entry(name.clone());
            first_count.or_insert(topic.leaders.len());
            self.names.insert(topic.id, name.clone());
        }
    }

    /// Whether some topic's partitions are not known yet.
    pub(super) fn has_unassigned(&self) -> bool {
        self.whole.values().any(|whole| whole.assigned == 0)
    }
}

impl Fetcher {
    /// Names the topics that the group is asked for, so that a missing one is reported.
    pub fn subscribe(&mut self, topics: BTreeSet<TopicName>) {
        self.topics.subscribed = topics;
        self.topics.is_stale = true;
        self.awaits_assignment = true;
        self.driver_cue = true;
    }

    /// Takes in how many partitions a topic had when the consumer's member first looked for it.
    pub fn set_first_count(&mut self, topic: TopicName, count: usize) {
        self.topics.first_counts.insert(topic, count);
    }

    /// Takes every partition of a topic. Those added later are read from their beginning.
    pub fn assign_topic(&mut self, topic: TopicName, start: Start) {
        self.topics.whole.entry(topic).or_insert(Whole {
            start,
            id: Uuid::nil(),
            assigned: 0,
        });
        self.topics.is_stale = true;
        self.driver_cue = true;
    }

    /// Takes in the end of a refresh, or a leader hint.
    pub fn on_metadata(&mut self, metadata: Arc<Metadata>, now: Instant) {
        let before = std::mem::replace(&mut self.metadata, metadata);
        self.assign_whole_topics();
        for partition in self.partitions.values_mut() {
            let name = &partition.place.topic;
            let Some(topic) = self.metadata.topics.get(name) else {
                continue;
            };
            let is_confirmed = topic.refusal.is_none() && self.metadata.failure.is_none();
            // Before Kafka 2.8 a topic has no id, and only its absence shows that it is another.
            let was_gone = partition.is_denied
                && before.topics.get(name).is_some_and(|before| {
                    before.id.is_nil() && is_missing(before, self.settings.topic_propagation, now)
                });
            if topic.replaces(partition.topic_id) || (was_gone && is_confirmed) {
                partition.start_new_topic();
            }
            partition.is_denied &= !is_confirmed;
            partition.follow_leader(&self.metadata);
            let exists = topic.leader(partition.place.partition).is_some();
            self.needs_refresh |= exists && partition.leader.broker.is_none();
        }
        self.topics.learn(&self.metadata);
        self.note_absences(now);
        self.has_searches = true;
    }

    pub(super) fn watch_topics(&mut self) {
        if !std::mem::take(&mut self.topics.is_stale) {
            return;
        }
        let topics = &mut self.topics;
        let assigned = self.slots.keys().map(|place| &place.topic);
        let in_use: BTreeSet<_> = assigned
            .chain(&topics.subscribed)
            .chain(topics.whole.keys())
            .cloned()
            .collect();
        if in_use != topics.watched {
            topics.first_counts.retain(|name, _| in_use.contains(name));
            topics.watched.clone_from(&in_use);
            topics.learn(&self.metadata);
            self.outputs.push(Output::Watch(in_use));
        }
    }

    fn assign_whole_topics(&mut self) {
        let (mut added, mut gone) = (Vec::new(), Vec::new());
        for (name, whole) in &mut self.topics.whole {
            let Some(topic) = self.metadata.topics.get(name) else {
                continue;
            };
            let place = |index: usize| TopicPartition::new(name.clone(), index as i32);
            let count = topic.leaders.len();
            if topic.replaces(std::mem::replace(&mut whole.id, topic.id)) {
                gone.extend((count..whole.assigned).map(place));
                whole.assigned = whole.assigned.min(count);
            }
            let start = match whole.start {
                start if whole.assigned == 0 => start,
                _ if self.settings.stops_at_end => continue,
                Start::Committed => Start::Committed,
                _ => Start::Earliest,
            };
            added.extend((whole.assigned..count).map(|index| (place(index), start)));
            whole.assigned = whole.assigned.max(count);
        }
        for place in gone {
            // The application may have unassigned it already.
            let _ = self.unassign(&place);
        }
        for (place, start) in added {
            self.assign(place, start);
        }
    }

    /// What does not exist yet will hold only records that are newer than the consumer. Starting at
    /// its end would skip those that are written before it is noticed.
    pub(super) fn start_from_creation(&mut self, name: TopicName) {
        if let Some(whole) = self.topics.whole.get_mut(&name)
            && whole.start == Start::Latest
        {
            whole.start = Start::Earliest;
        }
        let place = |index| TopicPartition::new(name.clone(), index);
        for (place, slot) in self.slots.range(place(i32::MIN)..=place(i32::MAX)) {
            if self.metadata.leader(place).is_none()
                && let Some(partition) = self.partitions.get_mut(slot)
                && let Phase::Seeking(Search::Landmark(landmark, _)) = &mut partition.phase
                && *landmark == Landmark::Latest
            {
                *landmark = Landmark::Earliest;
            }
        }
        self.topics.first_counts.entry(name).or_insert(0);
    }
}

impl Partition {
    /// Offsets of the deleted topic mean nothing in the new one, all of whose records are unread.
    fn start_new_topic(&mut self) {
        let displacement = Displacement {
            from: self.position(),
            reason: ResetReason::TopicRecreated,
        };
        self.seek(Search::Landmark(Landmark::Earliest, Some(displacement)));
        self.commits.discard();
        self.bound = None;
        self.readable_end = None;
    }

    pub(super) fn follow_leader(&mut self, metadata: &Metadata) {
        let Some(topic) = metadata.topics.get(&self.place.topic) else {
            return;
        };
        self.topic_id = topic.id;
        let leader = topic.leader(self.place.partition).unwrap_or(Leader::NONE);
        let has_lost_replica = self
            .replica
            .is_some_and(|(replica, _)| !metadata.brokers.contains_key(&replica));
        if leader != self.leader || has_lost_replica {
            self.leader = leader;
            self.replica = None;
            // Whatever was asked of the old leader may never be answered.
            self.start_afresh();
            // Only the new leader can say whether the position is outside its log.
            if let Some(feed) = self.feed_mut() {
                feed.obstacle.take_if(|it| *it == Obstacle::OutOfRange);
            }
        }
    }
}

/// Whether the cluster has denied the topic for longer than a starting broker would.
fn is_missing(topic: &TopicMetadata, propagation: Duration, now: Instant) -> bool {
    match topic.refusal {
        Some((Code::UnknownTopicOrPartition, since)) => now >= after(since, propagation),
        _ => false,
    }
}
