//! The topics that senders have named.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_memory::lock;
use ottla_protocol::TopicName;

use super::{Intake, TopicLanes};

#[derive(Debug, Default)]
pub(super) struct Registry {
    by_name: BTreeMap<TopicName, Arc<TopicLanes>>,
    /// Those that the dispatcher has not been given.
    newly_named: BTreeSet<TopicName>,
    next_id: u64,
    /// The count at which topics that were named but never used are dropped.
    prune_at: usize,
}

impl Intake {
    /// A topic's lanes. Nothing is asked of the cluster until a record is sent.
    pub fn topic(&self, name: &TopicName) -> Arc<TopicLanes> {
        let registry = &mut *lock(&self.registry);
        if registry.by_name.len() >= registry.prune_at {
            registry.prune();
        }
        let lanes = registry.by_name.entry(name.clone()).or_insert_with(|| {
            registry.newly_named.insert(name.clone());
            registry.next_id += 1;
            let lanes = TopicLanes::new(registry.next_id, name.clone(), &self.settings);
            Arc::new(lanes)
        });
        lanes.clone()
    }

    /// The topics that have a handle and a valid name, and were named since this was last asked.
    pub(crate) fn take_newly_named(&self) -> Vec<Arc<TopicLanes>> {
        let mut registry = lock(&self.registry);
        let names = std::mem::take(&mut registry.newly_named);
        let valid = names.iter().filter(|name| name.check().is_ok());
        let lanes = valid.filter_map(|name| registry.by_name.get(name));
        lanes.filter(|lanes| is_held(lanes)).cloned().collect()
    }

    /// Forgets a topic that only the intake and the dispatcher still hold, and says whether it did.
    pub(crate) fn forget_unused(&self, topic: &Arc<TopicLanes>) -> bool {
        let mut registry = lock(&self.registry);
        Arc::strong_count(topic) == 2
            && topic.is_idle()
            && registry.by_name.remove(topic.name()).is_some()
    }

    pub(super) fn topics(&self) -> Vec<Arc<TopicLanes>> {
        lock(&self.registry).by_name.values().cloned().collect()
    }
}

impl Registry {
    fn prune(&mut self) {
        self.by_name.retain(|_, lanes| is_held(lanes));
        let kept = &self.by_name;
        self.newly_named.retain(|name| kept.contains_key(name));
        self.prune_at = 2 * kept.len() + 16;
    }
}

/// Whether anyone but the registry has the topic.
fn is_held(lanes: &Arc<TopicLanes>) -> bool {
    Arc::strong_count(lanes) > 1
}
