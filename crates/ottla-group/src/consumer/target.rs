//! Bringing what is held into line with the coordinator's assignment, which names topics by id.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Instant;

use ottla_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use ottla_protocol::messages::consumer_group_heartbeat_response::Assignment;
use ottla_protocol::{Metadata, TopicName, TopicPartition, Uuid, by_topic};

use crate::context::Context;
use crate::holdings::Holdings;
use crate::{Subscription, refusals};

/// The latest assignment, and how far the member has come towards it.
#[derive(Debug, Default)]
pub(super) struct Target {
    /// `None` until the coordinator has sent one.
    assigned: Option<BTreeMap<Uuid, BTreeSet<i32>>>,
    /// The id that each held topic was assigned under. Metadata may have moved on from it.
    held_ids: BTreeMap<TopicName, Uuid>,
    needs_review: bool,
    /// Whether part of the assignment waits for metadata.
    is_incomplete: bool,
    owes_coordinator: bool,
    owes_application: bool,
}

impl Target {
    pub(super) fn set(&mut self, cx: &mut Context, assignment: Assignment) {
        let mut assigned: BTreeMap<Uuid, BTreeSet<i32>> = BTreeMap::new();
        for topic in assignment.topic_partitions {
            for index in topic.partitions.into_iter().filter(|index| *index >= 0) {
                assigned.entry(topic.topic_id).or_default().insert(index);
            }
        }
        if self.assigned.as_ref() != Some(&assigned) {
            self.assigned = Some(assigned);
            self.needs_review = true;
            // Even if nothing held changes: the coordinator waits to hear that a partition is let
            // go, also one that was never taken up.
            self.owes_coordinator = true;
            self.owes_application = true;
            // A new unknown topic must not inherit the slow pace of an old search.
            cx.catalog.set_searching(false);
        }
    }

    pub(super) fn review(&mut self) {
        self.needs_review = true;
    }

    pub(super) fn on_metadata(&mut self, metadata: &Metadata) {
        self.needs_review |= self.is_incomplete || self.recreated(metadata).is_some();
    }

    /// Takes the next step, and says whether the coordinator must now be told what is held.
    /// Partitions are taken up only if there is an `epoch` to take them up under.
    pub(super) fn reconcile(&mut self, cx: &mut Context, epoch: Option<i32>, now: Instant) -> bool {
        if !self.needs_review || cx.holdings.is_revoking() {
            return false;
        }
        // Commits name topics, so revoking would commit the old topic's offsets for the new one.
        while let Some(topic) = self.recreated(cx.catalog.metadata()) {
            let gone = cx.holdings.select(|place| place.topic == topic);
            cx.holdings
                .lose(gone, refusals::recreated(&topic), &mut cx.out);
            self.held_ids.remove(&topic);
            self.owes_coordinator = true;
        }

        let resolved = self.resolve(cx);
        self.is_incomplete = resolved.is_incomplete;
        cx.catalog.set_searching(resolved.is_incomplete);
        let revoked = cx
            .holdings
            .select(|place| !resolved.partitions.contains(place));
        if !revoked.is_empty() {
            cx.holdings.revoke(revoked, now, &mut cx.out);
            self.owes_coordinator = true;
            return false;
        }
        let Some(epoch) = epoch else { return false };

        self.needs_review = false;
        self.held_ids = resolved.ids;
        let has_more = resolved.partitions.len() > cx.holdings.held().len();
        if has_more || (self.owes_application && !self.is_incomplete) {
            self.owes_application = false;
            cx.holdings.add(resolved.partitions, epoch, &mut cx.out);
        }
        take(&mut self.owes_coordinator) || has_more
    }

    /// What is held, including what is still being revoked.
    pub(super) fn held_by_id(&self, holdings: &Holdings) -> Vec<TopicPartitions> {
        let held = holdings.held().iter();
        let entries = held.filter_map(|place| {
            let id = self.held_ids.get(&place.topic)?;
            Some((*id, place.partition))
        });
        let topics = by_topic(entries).into_iter().map(|(id, partitions)| {
            TopicPartitions::default()
                .with_topic_id(id)
                .with_partitions(partitions)
        });
        topics.collect()
    }

    fn recreated(&self, metadata: &Metadata) -> Option<TopicName> {
        let (name, _) = self.held_ids.iter().find(|(name, id)| {
            let topic = metadata.topics.get(name);
            topic.is_some_and(|topic| topic.replaces(**id))
        })?;
        Some(name.clone())
    }

    fn resolve(&self, cx: &Context) -> Resolved {
        let metadata = cx.catalog.metadata();
        let listed = metadata.topics.iter().map(|(name, topic)| (topic.id, name));
        let held = self.held_ids.iter().map(|(name, id)| (*id, name));
        let names: BTreeMap<Uuid, &TopicName> =
            listed.filter(|(id, _)| !id.is_nil()).chain(held).collect();

        let mut resolved = Resolved::default();
        for (id, indexes) in self.assigned.iter().flatten() {
            let Some(&name) = names.get(id) else {
                resolved.is_incomplete = true;
                continue;
            };
            let topic = metadata.topics.get(name);
            let is_wanted = match &cx.subscription {
                Subscription::Topics(topics) => topics.contains(name),
                // The broker's reading of the pattern counts, but it does not skip these.
                Subscription::Pattern(pattern) => !topic.is_some_and(|it| pattern.excludes(it)),
            };
            if !is_wanted {
                continue;
            }
            resolved.ids.insert(name.clone(), *id);
            for &index in indexes {
                let place = TopicPartition::new(name.clone(), index);
                if metadata.leader(&place).is_some() || cx.holdings.held().contains(&place) {
                    resolved.partitions.insert(place);
                } else {
                    resolved.is_incomplete = true;
                }
            }
        }
        resolved
    }
}

/// The part of an assignment that can be consumed now.
#[derive(Debug, Default)]
struct Resolved {
    partitions: BTreeSet<TopicPartition>,
    ids: BTreeMap<TopicName, Uuid>,
    is_incomplete: bool,
}
