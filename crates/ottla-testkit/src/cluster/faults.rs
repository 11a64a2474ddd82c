use std::fmt;
use std::sync::Arc;

use super::Cluster;
use crate::net::Shared;
use crate::state::Resource;
use crate::state::coordinators::Coordinated;
use crate::{Action, When};

/// # Faults and denials
impl Cluster {
    /// Adds a rule. It stays in force when the returned handle is dropped.
    pub fn inject(&self, when: When, action: Action) -> Fault {
        let index = self.shared().state().rules.add(when, action);
        Fault {
            shared: Arc::clone(self.shared()),
            index,
        }
    }

    /// Removes every rule.
    pub fn clear_faults(&self) {
        self.shared().state().rules.remove_all();
    }

    /// Refuses every request for a topic with `TOPIC_AUTHORIZATION_FAILED`.
    pub fn deny_topic(&self, topic: &str) {
        self.deny(Resource::Topic(topic.to_owned()));
    }

    /// Refuses every request for a group with `GROUP_AUTHORIZATION_FAILED`.
    pub fn deny_group(&self, group: &str) {
        self.deny(Resource::Coordinated(Coordinated::group(group)));
    }

    /// Refuses every request for a transactional id with `TRANSACTIONAL_ID_AUTHORIZATION_FAILED`.
    pub fn deny_transactional_id(&self, transactional_id: &str) {
        self.deny(Resource::Coordinated(Coordinated::transaction(
            transactional_id,
        )));
    }

    /// Refuses a producer id to idempotent producers with `CLUSTER_AUTHORIZATION_FAILED`.
    pub fn deny_idempotence(&self) {
        self.deny(Resource::Idempotence);
    }

    /// Ends every denial.
    pub fn allow_all(&self) {
        self.control(|state, _| state.denied.clear());
    }

    fn deny(&self, resource: Resource) {
        self.control(|state, _| state.denied.insert(resource));
    }
}

/// A rule that has been injected into a cluster.
#[derive(Clone)]
pub struct Fault {
    shared: Arc<Shared>,
    index: usize,
}

impl Fault {
    /// How many requests the rule has fired on.
    pub fn fired(&self) -> usize {
        self.shared.state().rules.get(self.index).fired
    }

    /// Panics unless the rule has fired, since the test would then prove nothing about it.
    #[track_caller]
    pub fn assert_fired(&self) {
        assert!(self.fired() > 0, "{self:?} has not fired");
    }

    /// Waits until the rule has fired `times` times in all.
    pub async fn wait_until_fired(&self, times: usize) {
        let fired = self
            .shared
            .wait_for(|state| (state.rules.get(self.index).fired >= times).then_some(()));
        fired.await;
    }

    /// Keeps the rule from firing again.
    pub fn remove(&self) {
        self.shared.state().rules.get(self.index).removed = true;
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut state = self.shared.state();
        let rule = state.rules.get(self.index);
        f.debug_struct("Fault")
            .field("when", &rule.when)
            .field("action", &rule.action)
            .finish()
    }
}
