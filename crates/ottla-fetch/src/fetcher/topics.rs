//! Following the metadata of the topics in use, and reporting those that are not to be had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{
    Code, Failure, Kind, Landmark, Leader, Metadata, TopicName, TopicPartition, Uuid, after,
    earliest,
};

use super::partition::{Partition, Search};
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
            if let Some(topic) = metadata
                .topics
                .get(name)
                .filter(|topic| !topic.leaders.is_empty())
            {
                self.first_counts
                    .entry(name.clone())
                    .or_insert(topic.leaders.len());
                self.names.insert(topic.id, name.clone());
            }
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
        self.topics
            .whole
            .entry(topic)
            .or_insert(Whole { start, assigned: 0 });
        self.topics.is_stale = true;
        self.driver_cue = true;
    }

    /// Takes in the end of a refresh, or a leader hint.
    pub fn on_metadata(&mut self, metadata: Arc<Metadata>, now: Instant) {
        self.metadata = metadata;
        self.assign_whole_topics();
        for partition in self.partitions.values_mut() {
            let topic = self.metadata.topics.get(&partition.place.topic);
            if topic.is_some_and(|topic| topic.replaces(partition.topic_id)) {
                start_new_topic(partition);
            }
            follow_leader(partition, &self.metadata);
            let is_electing =
                topic.is_some_and(|topic| topic.leader(partition.place.partition).is_some());
            self.needs_refresh |= partition.leader.broker.is_none() && is_electing;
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
        let mut added = Vec::new();
        for (name, whole) in &mut self.topics.whole {
            let count = self
                .metadata
                .topics
                .get(name)
                .map_or(0, |topic| topic.leaders.len());
            let start = match whole.start {
                start if whole.assigned == 0 => start,
                _ if self.settings.stops_at_end => continue,
                Start::Committed => Start::Committed,
                _ => Start::Earliest,
            };
            let places = (whole.assigned..count)
                .map(|index| TopicPartition::new(name.clone(), index as i32));
            added.extend(places.map(|place| (place, start)));
            whole.assigned = whole.assigned.max(count);
        }
        for (place, start) in added {
            self.assign(place, start);
        }
    }

    /// Reports each missing or denied topic once, and keeps asking for it.
    fn note_absences(&mut self, now: Instant) {
        let mut absent = BTreeMap::new();
        for name in &self.topics.watched {
            let failure = self
                .metadata
                .topics
                .get(name)
                .and_then(|topic| topic.failure(name));
            absent.extend(failure.map(|failure| (name.clone(), failure)));
        }
        for place in self.slots.keys() {
            if let Some(topic) = self.metadata.topics.get(&place.topic)
                && topic.leader(place.partition).is_none()
            {
                let message = format!(
                    "{place} does not exist: the topic has {} partitions",
                    topic.leaders.len()
                );
                let missing =
                    Failure::refused(Code::UnknownTopicOrPartition, message).in_partition(place);
                absent.entry(place.topic.clone()).or_insert(missing);
            }
        }

        self.topics
            .absences
            .retain(|name, _| absent.contains_key(name));
        for (name, failure) in absent {
            let absence = self.topics.absences.entry(name).or_insert(Absence {
                since: now,
                is_reported: false,
            });
            // A topic that is being created, or a broker that is starting, denies it for a moment.
            let has_lasted = now >= after(absence.since, self.settings.topic_propagation);
            let is_certain =
                !failure.is_retriable() || (failure.kind() == Kind::UnknownTopic && has_lasted);
            let is_news = is_certain && !std::mem::replace(&mut absence.is_reported, true);
            let delay = if absence.is_reported {
                RETRY_AFTER_REPORT
            } else {
                RECHECK_BEFORE_REPORT
            };
            self.topics.next_check = earliest([self.topics.next_check, Some(now + delay)]);
            if is_news {
                self.report(failure);
            }
        }
        match self.metadata.failure.clone() {
            Some(failure) if !failure.is_retriable() => self.report(failure),
            Some(_) => self.needs_refresh = true,
            None => {}
        }
    }
}

/// Offsets of the deleted topic mean nothing in the new one, all of whose records are unread.
fn start_new_topic(partition: &mut Partition) {
    let from = partition
        .stream()
        .map(|stream| stream.progress.position().offset);
    partition.seek(Search::Landmark(
        Landmark::Earliest,
        Some((from, ResetReason::TopicRecreated)),
    ));
    partition.commits.allow_rewind();
    partition.end = None;
    partition.watermarks = None;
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
    }
}
