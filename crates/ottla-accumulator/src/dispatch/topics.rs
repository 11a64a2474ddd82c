//! Following the metadata of the topics in use.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_protocol::{Metadata, TopicName, after, earliest};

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
        for topic in self.topics.values_mut() {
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
        self.topics
            .values_mut()
            .for_each(|topic| topic.is_awaited = false);
        if self.has_leaderless() {
            self.next_topic_check =
                earliest([self.next_topic_check, Some(now + LEADERLESS_RECHECK)]);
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
        let topic = self.topics.get_mut(&lane.0)?;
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
        let known = self.topics.len();
        for lanes in awaited {
            let topic = self.topics.entry(lanes.id).or_insert(Topic {
                lanes,
                last_used: now,
                is_awaited: true,
                min_insync_replicas: MinInsyncReplicas::default(),
            });
            (topic.last_used, topic.is_awaited) = (now, true);
        }
        self.need_identity();
        self.update_creatable();
        if self.topics.len() > known {
            self.watch_topics(now);
        } else {
            self.needs_refresh = true;
        }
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
            !(may_forget
                && after(topic.last_used, max_idle) <= now
                && self.intake.forget_unused(&topic.lanes))
        });
        if self.topics.len() < known {
            self.partitions
                .retain(|(topic, _), _| self.topics.contains_key(topic));
            // Should the topic come back, its sequences start at 0 again.
            self.identity.advance();
        }
        self.watch_topics(now);
    }

    fn watch_topics(&mut self, now: Instant) {
        let names = self.topics.values().map(|topic| topic.lanes.name().clone());
        self.outputs.push(Output::Watch(names.collect()));
        if !self.topics.is_empty() {
            let max_idle = self.intake.settings.topic_max_idle.max(LEADERLESS_RECHECK);
            self.next_topic_check = earliest([self.next_topic_check, Some(after(now, max_idle))]);
        }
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
        let known = self
            .topics
            .values()
            .filter_map(|topic| self.metadata.topics.get(topic.lanes.name()));
        known
            .flat_map(|topic| &topic.leaders)
            .any(|leader| leader.broker.is_none())
    }
}
