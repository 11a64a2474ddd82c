//! What the user chose.

use std::time::Duration;

use ottla_protocol::messages::GroupId;
use ottla_protocol::{Backoff, StrBytes};

use crate::Assignor;

/// `group.protocol`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// Members join in rounds, and one of them assigns the partitions.
    Classic,
    /// KIP-848: the coordinator assigns, and tells each member in its heartbeats.
    Consumer,
}

/// The settings of one member.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `group.id`.
    pub group_id: String,
    /// `group.instance.id`, which makes the member static.
    pub instance_id: Option<String>,
    /// `client.rack`.
    pub rack: Option<String>,
    /// `group.protocol`.
    pub protocol: Protocol,
    /// `partition.assignment.strategy`, in order of preference. Classic only.
    pub assignors: Vec<Assignor>,
    /// `group.remote.assignor`. KIP-848 only.
    pub remote_assignor: Option<String>,
    /// `session.timeout.ms`. Under KIP-848 it is only the local limit on time without a reply.
    pub session_timeout: Duration,
    /// `heartbeat.interval.ms`. Under KIP-848 it applies only if the broker gives none.
    pub heartbeat_interval: Duration,
    /// `max.poll.interval.ms`, which is also the rebalance time-out.
    pub max_poll_interval: Duration,
    /// The wait after a failed request.
    pub retry: Backoff,
}

impl Settings {
    pub(crate) fn wire_group_id(&self) -> GroupId {
        GroupId(text(&self.group_id))
    }

    pub(crate) fn wire_instance_id(&self) -> Option<StrBytes> {
        self.instance_id.as_deref().map(text)
    }

    /// Brokers refuse an empty rack, which is Java's way to write none.
    pub(crate) fn wire_rack(&self) -> Option<StrBytes> {
        let rack = self.rack.as_deref();
        rack.filter(|rack| !rack.is_empty()).map(text)
    }
}

/// Copies a string, so that one taken from a reply does not keep the whole reply alive.
pub(crate) fn text(string: &str) -> StrBytes {
    StrBytes::from_string(string.to_owned())
}
