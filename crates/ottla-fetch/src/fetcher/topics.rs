//! Following the metadata of the topics in use, and reporting those that are not to be had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{
    Code, Failure, Kind, Landmark, Leader, Metadata, TopicMetadata, TopicName, TopicPartition,
    Uuid, after, earliest,
};

use super::partition::{Displacement, Obstacle, Partition, Phase, Search};
use super::{Fetcher, Output, RETRY_AFTER_REPORT, ResetReason};
use crate::Start;

const RECHECK_BEFORE_REPORT: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Topics {
    subscribed: BTreeSet<TopicName>,
    /// The topics whose every partition is read without a group.
    whole: BTreeMap<TopicName, Whole>,
    watched: BTreeSet<TopicName>,
    /// Whether `watched` may no longer be the topics in use.
    pub(super) is_stale: bool,
    /// The watched topics by id, which is all that newer fetch replies give.
    pub(super) names: BTreeMap<Uuid, TopicName>,
    /// How many partitions each topic had when it was first seen.
    first_counts: BTreeMap<TopicName, usize>,
    absences: BTreeMap<TopicName, Absence>,
    pub(super) next_check: Option<Instant>,
}

#[derive(Debug)]
struct Whole {
    start: Start,
    id: Uuid,
    assigned: usize,
}

#[derive(Debug)]
struct Absence {
    since: Instant,
    is_reported: bool,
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
                start_new_topic(partition);
            }
            partition.is_denied &= !is_confirmed;
            follow_leader(partition, &self.metadata);
            let exists = topic.leader(partition.place.partition).is_some();
            self.needs_refresh |= exists && partition.leader.broker.is_none();
        }
        self.topics.learn(&self.metadata);
        self.note_absences(now);
        self.has_searches = true;
    }

    pub(super) fn check_topics(&mut self, now: Instant) {
        if self.topics.next_check.take_if(|at| *at <= now).is_some() {
            self.needs_refresh = true;
        }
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

    /// Reports each missing or denied topic once, and keeps asking for it.
    fn note_absences(&mut self, now: Instant) {
        let absent = self.absent_topics();
        let absences = &mut self.topics.absences;
        absences.retain(|name, _| absent.contains_key(name));
        for (name, failure) in absent {
            self.note_absence(name, failure, now);
        }
        match self.metadata.failure.clone() {
            Some(failure) if !failure.is_retriable() => self.report(failure),
            Some(_) => self.needs_refresh = true,
            None => {}
        }
    }

    /// Why topics that are in use cannot be read.
    pub(super) fn topic_troubles(&self) -> impl Iterator<Item = Failure> + use<> {
        self.absent_topics().into_values()
    }

    /// The topics that the cluster refuses, or that lack an assigned partition.
    fn absent_topics(&self) -> BTreeMap<TopicName, Failure> {
        let mut absent = BTreeMap::new();
        for name in &self.topics.watched {
            let topic = self.metadata.topics.get(name);
            if let Some(failure) = topic.and_then(|topic| topic.failure(name)) {
                absent.insert(name.clone(), failure);
            }
        }
        for place in self.slots.keys() {
            if let Some(topic) = self.metadata.topics.get(&place.topic)
                && topic.leader(place.partition).is_none()
            {
                let count = topic.leaders.len();
                let message = format!("{place} does not exist: the topic has {count} partitions");
                let missing = Failure::refused(Code::UnknownTopicOrPartition, message);
                let known = absent.entry(place.topic.clone());
                known.or_insert(missing.in_partition(place));
            }
        }
        absent
    }

    fn note_absence(&mut self, name: TopicName, failure: Failure, now: Instant) {
        let absence = self.topics.absences.entry(name.clone()).or_insert(Absence {
            since: now,
            is_reported: false,
        });
        // A topic that is being created, or a broker that is starting, denies it for a moment.
        let has_lasted = now >= after(absence.since, self.settings.topic_propagation);
        let is_missing = failure.kind() == Kind::UnknownTopic && has_lasted;
        let is_certain = is_missing || !failure.is_retriable();
        let is_news = is_certain && !std::mem::replace(&mut absence.is_reported, true);
        let delay = match absence.is_reported {
            true => RETRY_AFTER_REPORT,
            false => RECHECK_BEFORE_REPORT,
        };
        self.topics.next_check = earliest([self.topics.next_check, Some(now + delay)]);
        if is_news {
            self.report(failure);
        }
        if is_news && is_missing {
            self.start_from_creation(name);
        }
    }

    /// What does not exist yet will hold only records that are newer than the consumer. Starting at
    /// its end would skip those that are written before it is noticed.
    fn start_from_creation(&mut self, name: TopicName) {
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

/// Whether the cluster has denied the topic for longer than a starting broker would.
fn is_missing(topic: &TopicMetadata, propagation: Duration, now: Instant) -> bool {
    match topic.refusal {
        Some((Code::UnknownTopicOrPartition, since)) => now >= after(since, propagation),
        _ => false,
    }
}

/// Offsets of the deleted topic mean nothing in the new one, all of whose records are unread.
fn start_new_topic(partition: &mut Partition) {
    let displacement = Displacement {
        from: partition.position(),
        reason: ResetReason::TopicRecreated,
    };
    partition.seek(Search::Landmark(Landmark::Earliest, Some(displacement)));
    partition.commits.discard();
    partition.bound = None;
    partition.readable_end = None;
}

pub(super) fn follow_leader(partition: &mut Partition, metadata: &Metadata) {
    let Some(topic) = metadata.topics.get(&partition.place.topic) else {
        return;
    };
    partition.topic_id = topic.id;
    let leader = topic
        .leader(partition.place.partition)
        .unwrap_or(Leader::NONE);
    let has_lost_replica = partition
        .replica
        .is_some_and(|(replica, _)| !metadata.brokers.contains_key(&replica));
    if leader != partition.leader || has_lost_replica {
        partition.leader = leader;
        partition.replica = None;
        // Whatever was asked of the old leader may never be answered.
        partition.start_afresh();
        // Only the new leader can say whether the position is outside its log.
        if let Some(stream) = partition.stream_mut() {
            stream.obstacle.take_if(|it| *it == Obstacle::OutOfRange);
        }
    }
}
