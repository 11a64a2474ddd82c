//! What a broker's error codes mean to an admin call.

use ottla_protocol::{Code, Failure, Kind, StrBytes};

use super::{Answer, Route};

/// Reads an error code, with the broker's own explanation if the reply has one.
pub(in crate::admin) fn accepted(code: i16, explanation: &Option<StrBytes>) -> Answer<()> {
    let explanation = explanation.as_deref().filter(|text| !text.is_empty());
    Code::try_from_code(code).map_or(Ok(()), |code| Err(explained(code, explanation)))
}

/// The failure that a broker would give with this code.
pub(in crate::admin) fn refusal(code: Code) -> Failure {
    explained(code, None)
}

/// The application asked for what no broker would accept.
pub(in crate::admin) fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(Kind::Config, message)
}

/// A reply that lacks an item's answer is neither a success nor a "there is none".
pub(in crate::admin) fn left_out() -> Failure {
    Failure::new(Kind::Protocol, "the broker's reply leaves it out")
}

/// Whether an item that failed on `route` is worth another attempt.
pub(super) fn may_pass(failure: &Failure, route: &Route) -> bool {
    match failure.code() {
        // A new leader may not have heard of its partition yet. If the topic is really gone, the
        // next search for the leader says so.
        Some(Code::UnknownTopicOrPartition) => matches!(route, Route::Leader(_)),
        Some(
            Code::UnknownTopicId
            | Code::PreferredLeaderNotAvailable
            | Code::EligibleLeadersNotAvailable,
        ) => false,
        _ => failure.is_retriable(),
    }
}

/// Whether the change may have been made, although this attempt failed.
pub(super) fn leaves_doubt(failure: &Failure) -> bool {
    failure.is_unanswered()
        || failure.kind() == Kind::Protocol
        || failure.code() == Some(Code::RequestTimedOut)
}

fn explained(code: Code, explanation: Option<&str>) -> Failure {
    let message = advice(code).or(explanation).unwrap_or("the broker refused");
    let failure = Failure::refused(code, message.trim_end_matches('.'));
    match code {
        Code::TopicAlreadyExists => failure.of_kind(Kind::AlreadyExists),
        Code::GroupIdNotFound | Code::TransactionalIdNotFound | Code::ResourceNotFound => {
            failure.of_kind(Kind::NotFound)
        }
        Code::NonEmptyGroup | Code::GroupSubscribedToTopic => failure.of_kind(Kind::InvalidState),
        Code::InvalidConfig => failure.of_kind(Kind::Config),
        Code::SecurityDisabled => failure.of_kind(Kind::Unsupported),
        _ => failure,
    }
}

/// For the codes that brokers explain badly, or not at all.
fn advice(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopicId => {
            "there is no such topic or partition"
        }
        Code::TopicAlreadyExists => "it exists already",
        Code::LeaderNotAvailable => "there is no leader",
        Code::OffsetOutOfRange => "the offset is past the end of the partition",
        Code::GroupIdNotFound => "there is no such group",
        Code::TransactionalIdNotFound => "there is no such transactional id",
        Code::NonEmptyGroup => "the group has members; stop them first",
        Code::GroupSubscribedToTopic => "the group's members read that topic; stop them first",
        Code::OffsetMetadataTooLarge => {
            "the metadata is over the broker's offset.metadata.max.bytes"
        }
        Code::TopicDeletionDisabled => "the brokers have delete.topic.enable=false",
        Code::SecurityDisabled => "the brokers have no authorizer; set their authorizer.class.name",
        Code::TopicAuthorizationFailed => "this client may not; check the topic's ACLs",
        Code::GroupAuthorizationFailed => "this client may not; check the group's ACLs",
        Code::ClusterAuthorizationFailed => "this client may not; check the cluster's ACLs",
        Code::TransactionalIdAuthorizationFailed => {
            "this client may not; check the transactional id's ACLs"
        }
        _ => return None,
    })
}
