//! Following the metadata of the topics in use.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{Metadata, TopicMetadata, TopicName, after, earliest};

use super::{Dispatcher, Output};
use crate::TopicLanes;
use crate::intake::LaneId;

/// Unkeyed records avoid a partition without a leader, so nothing else would notice its return.
const LEADERLESS_RECHECK: Duration = Duration::from_secs(5);

/// The setting may have been changed since it was read, or the reading may have failed.
const SETTING_TRUSTED_FOR: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) lanes: Arc<TopicLanes>,
    pub(super) last_used: Instant,
    /// Whether a sender has asked for metadata since the last refresh.
    is_awaited: bool,
    /// Whether its first look-up is under way.
    is_new: bool,
    min_insync_replicas: MinInsyncReplicas,
}

/// The topic's setting, read only to explain a refusal.
#[derive(Debug, Default)]
struct MinInsyncReplicas {
    value: Option<String>,
    asked_at: Option<Instant>,
}

impl Dispatcher {
    /// Takes in the end of a refresh, or a leader hint.
    pub fn on_metadata(&mut self, metadata: Arc<Metadata>, now: Instant) {
        self.metadata = metadata;
        for topic in self.topics.values() {
            topic.lanes.update(&self.metadata);
        }
        self.intake.budget.wake_waiters();

        let is_idempotent = self.is_idempotent();
        for partition in self.partitions.values_mut() {
            partition.follow_leader(&self.metadata);
            if is_idempotent && partition.leader.is_some() {
                partition.recall_from_old_leader();
            }
        }
        self.unschedule_moved();
        self.review_all(now);
        self.update_creatable();
        for topic in self.topics.values_mut() {
            topic.is_awaited = false;
        }
        if self.has_leaderless() {
            self.check_topics_by(now + LEADERLESS_RECHECK);
        }
    }

    /// Takes in the end of [`Output::LookUp`], at a cost that does not grow with the other topics.
    pub fn on_looked_up(&mut self, asked: &[Arc<TopicLanes>], latest: &Metadata, now: Instant) {
        let (mut lacks_awaited, mut lacks_leader) = (false, false);
        for lanes in asked {
            let Some(topic) = self.topics.get_mut(&lanes.id) else {
                continue;
            };
            topic.is_new = false;
            let found = latest.topics.get(lanes.name());
            let Some(found) = found.filter(|found| found.refusal.is_none()) else {
                lacks_awaited |= topic.is_awaited;
                continue;
            };
            let known = &mut Arc::make_mut(&mut self.metadata).topics;
            known.insert(lanes.name().clone(), found.clone());
            lanes.update(latest);
            topic.is_awaited = false;
            lacks_leader |= has_leaderless(found);
        }
        self.intake.budget.wake_waiters();
        if lacks_awaited {
            self.update_creatable();
            self.needs_refresh = true;
        }
        if lacks_leader {
            self.check_topics_by(now + LEADERLESS_RECHECK);
        }
    }

    /// Takes in the answer to [`Output::ReadMinInsyncReplicas`].
    pub fn on_min_insync_replicas(&mut self, name: &TopicName, value: String) {
        let mut topics = self.topics.values_mut();
        if let Some(topic) = topics.find(|topic| topic.lanes.name() == name) {
            topic.min_insync_replicas.value = Some(value);
        }
    }

    /// The setting as far as it is known. It is read for the next refusal's sake.
    pub(super) fn min_insync_replicas(&mut self, lane: LaneId, now: Instant) -> Option<&str> {
        let topic = self.topics.get_mut(&lane.topic)?;
        let setting = &mut topic.min_insync_replicas;
        if setting
            .asked_at
            .is_none_or(|at| at + SETTING_TRUSTED_FOR <= now)
        {
            setting.asked_at = Some(now);
            let name = topic.lanes.name().clone();
            self.outputs.push(Output::ReadMinInsyncReplicas(name));
        }
        setting.value.as_deref()
    }

    pub(super) fn want_metadata(&mut self, awaited: Vec<Arc<TopicLanes>>, now: Instant) {
        if awaited.is_empty() {
            return;
        }
        self.need_identity();
        // A program names its topics together, and would otherwise wait for each in turn.
        let mut new = self.intake.take_newly_named();
        new.extend(awaited.iter().cloned());
        new.retain(|lanes| self.add_topic(lanes, now));
        if !new.is_empty() {
            self.outputs.push(Output::LookUp(new));
            self.check_idle_topics_later(now);
        }

        let mut lacks_known = false;
        for lanes in awaited {
            if let Some(topic) = self.topics.get_mut(&lanes.id) {
                (topic.last_used, topic.is_awaited) = (now, true);
                lacks_known |= !topic.is_new;
            }
        }
        if lacks_known {
            self.update_creatable();
            self.needs_refresh = true;
        }
    }

    /// Says whether the topic is new.
    fn add_topic(&mut self, lanes: &Arc<TopicLanes>, now: Instant) -> bool {
        let Entry::Vacant(unknown) = self.topics.entry(lanes.id) else {
            return false;
        };
        unknown.insert(Topic {
            lanes: lanes.clone(),
            last_used: now,
            is_awaited: false,
            is_new: true,
            min_insync_replicas: MinInsyncReplicas::default(),
        });
        true
    }

    /// Looks again for missing leaders, and forgets the topics that nobody uses any more.
    pub(super) fn check_topics(&mut self, now: Instant) {
        if self.next_topic_check.take_if(|at| *at <= now).is_none() {
            return;
        }
        self.needs_refresh |= self.has_leaderless();
        let max_idle = self.intake.settings.topic_max_idle;
        let known = self.topics.len();
        // A transactional producer could not start such a partition's sequence again by itself.
        let may_forget = self.transactions.is_none();
        self.topics.retain(|_, topic| {
            let is_old = may_forget && after(topic.last_used, max_idle) <= now;
            !(is_old && self.intake.forget_unused(&topic.lanes))
        });
        if self.topics.len() < known {
            self.partitions
                .retain(|lane, _| self.topics.contains_key(&lane.topic));
            // Should the topic come back, its sequences start at 0 again.
            self.identity.advance();
        }
        let names = self.topics.values().map(|topic| topic.lanes.name().clone());
        self.outputs.push(Output::Watch(names.collect()));
        if !self.topics.is_empty() {
            self.check_idle_topics_later(now);
        }
    }

    fn check_idle_topics_later(&mut self, now: Instant) {
        let max_idle = self.intake.settings.topic_max_idle.max(LEADERLESS_RECHECK);
        self.check_topics_by(after(now, max_idle));
    }

    fn check_topics_by(&mut self, time: Instant) {
        self.next_topic_check = earliest([self.next_topic_check, Some(time)]);
    }

    /// Only a topic that has records waiting may be created. A routine refresh must not bring back
    /// one that was deleted.
    fn update_creatable(&mut self) {
        let is_missing = |topic: &&Topic| {
            let known = self.metadata.topics.get(topic.lanes.name());
            known.is_none_or(|known| known.refusal.is_some())
        };
        let missing = self.topics.values().filter(is_missing);
        let wanted = missing.filter(|topic| topic.is_awaited || !topic.lanes.is_idle());
        let creating: BTreeSet<_> = wanted.map(|topic| topic.lanes.name().clone()).collect();
        if creating != self.creating {
            self.creating.clone_from(&creating);
            self.outputs.push(Output::Create(creating));
        }
    }

    fn has_leaderless(&self) -> bool {
        let names = self.topics.values().map(|topic| topic.lanes.name());
        let mut known = names.filter_map(|name| self.metadata.topics.get(name));
        known.any(|topic| has_leaderless(topic))
    }
}

fn has_leaderless(topic: &TopicMetadata) -> bool {
    topic.leaders.iter().any(|leader| leader.broker.is_none())
}
