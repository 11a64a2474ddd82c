//! What each failure means to the user, and how grave it is.

use std::time::Duration;

use ottla_protocol::{Code, Failure, Kind, TopicName};

use crate::{Protocol, Reply, Settings};

/// A restarted static member often finds its predecessor still leaving.
const QUIET_TRIES_FOR_INSTANCE_ID: u32 = 3;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Severity {
    /// Try again.
    Passing,
    /// Tell the application, and try again: someone may mend it while the member runs.
    Reported,
    /// Trying again cannot help, or would fence another instance.
    Fatal,
}

pub(crate) fn severity(failure: &Failure, earlier_failures: u32) -> Severity {
    match failure.code() {
        Some(
            Code::FencedInstanceId
            | Code::InvalidSessionTimeout
            | Code::InvalidGroupId
            | Code::InvalidRegularExpression
            | Code::InvalidRequest
            | Code::UnsupportedAssignor,
        ) => Severity::Fatal,
        Some(Code::UnreleasedInstanceId) if earlier_failures < QUIET_TRIES_FOR_INSTANCE_ID => {
            Severity::Passing
        }
        _ if failure.kind() == Kind::Unsupported => Severity::Fatal,
        _ if failure.is_retriable() => Severity::Passing,
        _ => Severity::Reported,
    }
}

/// Turns a reply's error code into a failure, and adds advice to a failure that lacks it.
pub(crate) fn check(reply: Result<Reply, Failure>, settings: &Settings) -> Result<Reply, Failure> {
    let reply = reply.map_err(|failure| match failure.kind() {
        Kind::Unsupported => {
            Failure::new(Kind::Unsupported, unsupported(settings)).after(Some(&failure))
        }
        _ => failure,
    })?;
    let Some(code) = reply.error() else {
        return Ok(reply);
    };
    let detail = match &reply {
        Reply::ConsumerHeartbeat(response) => response.error_message.as_deref(),
        _ => None,
    };
    Err(refused(code, detail, settings))
}

/// The coordinator's refusal, with its own words if it gave any.
pub(crate) fn refused(code: Code, detail: Option<&str>, settings: &Settings) -> Failure {
    let mut message = advice(code, settings);
    if let Some(detail) = detail.filter(|detail| !detail.is_empty()) {
        message = format!("{message}; the broker says {detail:?}");
    }
    let failure = Failure::refused(code, message);
    match code {
        Code::InvalidSessionTimeout
        | Code::InvalidGroupId
        | Code::InvalidRegularExpression
        | Code::InconsistentGroupProtocol
        | Code::UnsupportedAssignor => failure.of_kind(Kind::Config),
        Code::GroupMaxSizeReached | Code::UnreleasedInstanceId => failure.of_kind(Kind::Membership),
        _ => failure,
    }
}

fn advice(code: Code, settings: &Settings) -> String {
    let group = &settings.group_id;
    let instance = settings.instance_id.as_deref().unwrap_or_default();
    match code {
        Code::UnknownMemberId | Code::IllegalGeneration | Code::FencedMemberEpoch => format!(
            "group {group} has gone on without this member, which will join again; if this \
             recurs, look for long pauses, or raise session.timeout.ms and max.poll.interval.ms"
        ),
        Code::FencedInstanceId => format!(
            "another consumer has joined group {group} as {instance:?}; give each consumer a \
             group.instance.id of its own"
        ),
        Code::UnreleasedInstanceId => format!(
            "another member of group {group} is still known as {instance:?}; stop it and wait \
             for its session to end, or give each consumer a group.instance.id of its own"
        ),
        Code::InvalidSessionTimeout => format!(
            "the broker refuses session.timeout.ms={}; set it between the broker's \
             group.min.session.timeout.ms and group.max.session.timeout.ms",
            settings.session_timeout.as_millis()
        ),
        Code::InvalidGroupId => format!("{group:?} is not a valid group id; change group.id"),
        Code::GroupAuthorizationFailed => {
            format!("this client may not use group {group}; check the group's ACLs")
        }
        Code::TopicAuthorizationFailed => format!(
            "this client may not describe a topic that it subscribes to in group {group}; check \
             the topics' ACLs"
        ),
        Code::InconsistentGroupProtocol => format!(
            "this member has no assignor in common with the members of group {group}; add \
             theirs to partition.assignment.strategy, or change group.id"
        ),
        Code::GroupMaxSizeReached => {
            let limit = match settings.protocol {
                Protocol::Classic => "group.max.size",
                Protocol::Consumer => "group.consumer.max.size",
            };
            format!("group {group} is full; run fewer consumers, or raise the broker's {limit}")
        }
        Code::GroupIdNotFound => format!(
            "group {group} is gone, or is not a group of this protocol; if this recurs, change \
             group.protocol or group.id"
        ),
        Code::UnsupportedAssignor => format!(
            "the broker has no assignor {:?}; set group.remote.assignor to one of its \
             group.consumer.assignors, or leave it unset",
            settings.remote_assignor.as_deref().unwrap_or_default()
        ),
        Code::InvalidRegularExpression => {
            "the broker refuses the topic pattern; write it in RE2 syntax".to_owned()
        }
        Code::UnsupportedVersion => unsupported(settings),
        _ => format!("the coordinator of group {group} refused this member; see the broker's log"),
    }
}

fn unsupported(settings: &Settings) -> String {
    let message = match settings.protocol {
        Protocol::Consumer => {
            "the broker does not support group.protocol=consumer as this member uses it, which \
             needs Kafka 4.0 with that protocol enabled; set group.protocol=classic"
        }
        Protocol::Classic if settings.instance_id.is_some() => {
            "the broker does not support static members; unset group.instance.id"
        }
        Protocol::Classic => {
            "the broker does not support consumer groups; assign partitions by hand"
        }
    };
    message.to_owned()
}

pub(crate) fn malformed(what: &str) -> Failure {
    let message = format!("the group's coordinator sent {what}; see the broker's log");
    Failure::new(Kind::Protocol, message)
}

pub(crate) fn malformed_assignment(cause: Failure) -> Failure {
    let message = "the assignment from the group's leader is malformed; check the leader's client \
                   and its assignor";
    Failure::new(Kind::Protocol, message).caused_by(cause)
}

pub(crate) fn silence() -> Failure {
    Failure::new(Kind::Timeout, "the coordinator did not answer a heartbeat")
}

pub(crate) fn session_expired(settings: &Settings, last_failure: Option<&Failure>) -> Failure {
    let message = format!(
        "no heartbeat to group {} succeeded within session.timeout.ms={}, so this member's \
         partitions may have new owners; check the network and look for pauses of this process, \
         or raise the setting",
        settings.group_id,
        settings.session_timeout.as_millis()
    );
    let failure = Failure::new(Kind::Membership, message);
    match last_failure {
        Some(cause) => failure.caused_by(cause.clone()),
        None => failure,
    }
}

pub(crate) fn too_slow(settings: &Settings, away: Duration) -> Failure {
    let message = format!(
        "this member left group {} because the application did not poll for {} ms, and \
         max.poll.interval.ms is {}; raise max.poll.interval.ms or lower max.poll.records",
        settings.group_id,
        away.as_millis(),
        settings.max_poll_interval.as_millis()
    );
    Failure::new(Kind::Membership, message)
}

pub(crate) fn starved(settings: &Settings, away: Duration) -> Failure {
    let message = format!(
        "this member left group {} because for {} ms the records that the application held \
         without done() filled the consumer's memory, and max.poll.interval.ms is {}; mark records \
         done sooner, or raise fetch.memory and decompression.memory",
        settings.group_id,
        away.as_millis(),
        settings.max_poll_interval.as_millis()
    );
    Failure::new(Kind::Membership, message)
}

pub(crate) fn revocation_overdue(limit: Duration) -> Failure {
    let message = format!(
        "revoked partitions were not let go within max.poll.interval.ms={}; finish or drop their \
         records sooner, or raise the setting",
        limit.as_millis()
    );
    Failure::new(Kind::Membership, message)
}

pub(crate) fn turned_eager(settings: &Settings) -> Failure {
    let message = format!(
        "group {} changed to an eager assignor, which moves partitions without waiting for their \
         owners; to avoid this, give every member the same partition.assignment.strategy",
        settings.group_id
    );
    Failure::new(Kind::Membership, message)
}

pub(crate) fn recreated(topic: &TopicName) -> Failure {
    let message = format!(
        "topic {topic} was deleted and created again, so its old offsets mean nothing; the new \
         topic will be assigned afresh"
    );
    Failure::new(Kind::Membership, message).in_topic(topic)
}

pub(crate) fn not_subscribed(settings: &Settings, topic: &TopicName) -> Failure {
    let message = format!(
        "the leader of group {} gave this member topic {topic}, to which it does not subscribe \
         and which it will not read; check the leader's assignor",
        settings.group_id
    );
    Failure::new(Kind::Membership, message).in_topic(topic)
}
