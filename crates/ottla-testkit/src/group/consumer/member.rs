use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use regex_lite::Regex;
use uuid::Uuid;

use super::PartitionId;
use super::assignor::Assignor;
use crate::ErrorCode;
use crate::error_code::Refusal;
use crate::ids::Millis;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub(super) client_id: String,
    pub(super) instance_id: Option<String>,
    pub(super) epoch: i32,
    pub(super) assignor: Option<Assignor>,
    /// The subscription, resolved to topic ids and partition counts.
    pub(super) topics: BTreeMap<Uuid, i32>,
    pub(super) target: BTreeSet<PartitionId>,
    /// Each partition with the epoch at which the member was given it.
    pub(super) assigned: BTreeMap<PartitionId, i32>,
    /// Taken from `assigned`, but not yet reported as given up.
    pub(super) revoking: BTreeMap<PartitionId, i32>,
    pub(super) session_timeout: Millis,
    pub(super) last_heard: Millis,
    previous_epoch: i32,
    pub(super) topic_names: BTreeSet<String>,
    pattern: Option<Regex>,
    rebalance_timeout: Millis,
    revocation_deadline: Millis,
}

/// The fields of a heartbeat that can be refused, checked before any of them is applied.
pub(super) struct Update<'a> {
    request: &'a ConsumerGroupHeartbeatRequest,
    assignor: Option<Assignor>,
    pattern: Option<Regex>,
}

impl<'a> Update<'a> {
    pub(super) fn parse(request: &'a ConsumerGroupHeartbeatRequest) -> Result<Self, Refusal> {
        let assignor = request.server_assignor.as_deref().map(|name| {
            let message = format!("There is no assignor `{name}`: use uniform or range.");
            Assignor::named(name).ok_or(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message))
        });
        let pattern = request.subscribed_topic_regex.as_deref().map(|pattern| {
            Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map_err(|error| {
                    Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, error.to_string())
                })
        });
        Ok(Self {
            request,
            assignor: assignor.transpose()?,
            pattern: pattern.transpose()?,
        })
    }
}

impl Member {
    /// Returns whether the update restated the subscription. An absent field is unchanged.
    pub(super) fn apply(&mut self, update: Update<'_>) -> bool {
        let request = update.request;
        if request.rebalance_timeout_ms >= 0 {
            self.rebalance_timeout = request.rebalance_timeout_ms.into();
        }
        if let Some(names) = &request.subscribed_topic_names {
            self.topic_names = names.iter().map(|name| name.to_string()).collect();
        }
        self.assignor = update.assignor.or(self.assignor);
        self.pattern = update.pattern.or(self.pattern.take());
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some()
    }

    pub(super) fn subscribes_to(&self, topic: &str) -> bool {
        self.topic_names.contains(topic)
            || self
                .pattern
                .as_ref()
                .is_some_and(|pattern| pattern.is_match(topic))
    }

    /// The previous epoch passes only if the member may have missed the reply that bumped it.
    pub(super) fn check_epoch(
        &self,
        epoch: i32,
        owned: Option<&BTreeSet<PartitionId>>,
    ) -> Result<(), ErrorCode> {
        let owns_only_its_own =
            owned.is_some_and(|owned| owned.iter().all(|id| self.assigned.contains_key(id)));
        if epoch == self.epoch || (epoch == self.previous_epoch && owns_only_its_own) {
            return Ok(());
        }
        Err(ErrorCode::FENCED_MEMBER_EPOCH)
    }

    /// Moves one step towards the target. A member gives partitions up before its epoch rises, and
    /// is given one only when `is_free` says that no other member holds it.
    pub(super) fn reconcile(
        &mut self,
        group_epoch: i32,
        owned: Option<&BTreeSet<PartitionId>>,
        is_free: impl Fn(&PartitionId) -> bool,
        now: Millis,
    ) {
        let may_own = |id: &PartitionId| owned.is_none_or(|owned| owned.contains(id));
        if self.revoking.keys().any(may_own) {
            return;
        }
        self.revoking = self
            .assigned
            .extract_if(.., |id, _| !self.target.contains(id))
            .collect();
        if self.revoking.keys().any(may_own) {
            self.revocation_deadline = now + self.rebalance_timeout;
            return;
        }
        self.revoking.clear();
        if self.epoch != group_epoch {
            self.previous_epoch = self.epoch;
            self.epoch = group_epoch;
        }
        for id in &self.target {
            if !self.assigned.contains_key(id) && is_free(id) {
                self.assigned.insert(*id, group_epoch);
            }
        }
    }

    pub(super) fn held_since(&self, id: &PartitionId) -> Option<i32> {
        self.assigned.get(id).or(self.revoking.get(id)).copied()
    }

    pub(super) fn deadline(&self) -> Millis {
        let session_end = self.last_heard + self.session_timeout;
        if self.revoking.is_empty() {
            session_end
        } else {
            session_end.min(self.revocation_deadline)
        }
    }
}
