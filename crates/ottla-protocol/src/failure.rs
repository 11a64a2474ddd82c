//! The one error type of the client's crates. `ottla::Error` is its public face.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use crate::{BrokerId, Code, TopicName, TopicPartition};

/// What went wrong, coarsely. Each has a twin in `ottla::ErrorKind`, which documents it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Config,
    InvalidTopic,
    InvalidRecord,
    InvalidState,
    RecordTooLarge,
    UnknownTopic,
    NotFound,
    AlreadyExists,
    Network,
    Timeout,
    BufferFull,
    Authentication,
    Authorization,
    Unsupported,
    Protocol,
    Broker,
    Undelivered,
    Corrupt,
    Position,
    Unfinished,
    Membership,
    Fenced,
    Aborted,
    Encoding,
    Handler,
    Closed,
}

/// What became of a write that did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It is not in the log and never will be.
    NotWritten,
    /// It may be in the log.
    Unknown,
}

/// An error with its place and its cause. Cloning it does not allocate.
#[derive(Clone)]
pub struct Failure(Arc<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: Kind,
    message: String,
    code: Option<Code>,
    broker: Option<BrokerId>,
    topic: Option<TopicName>,
    partition: Option<i32>,
    offset: Option<i64>,
    outcome: Option<Outcome>,
    is_unanswered: bool,
    is_fatal: bool,
    is_passing: bool,
    cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl Failure {
    /// A failure whose message says what happened, where, and what to change.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            code: None,
            broker: None,
            topic: None,
            partition: None,
            offset: None,
            outcome: None,
            is_unanswered: false,
            is_fatal: false,
            is_passing: false,
            cause: None,
        }))
    }

    /// A broker's error code. The code's name and number are added to `message`.
    pub fn refused(code: Code, message: impl fmt::Display) -> Self {
        let message = format!("{message} ({code}, error {})", code.code());
        Self::new(kind_of(code), message).with(|details| details.code = Some(code))
    }

    /// Replaces the kind.
    pub fn of_kind(self, kind: Kind) -> Self {
        self.with(|details| details.kind = kind)
    }

    /// Records the broker.
    pub fn at_broker(self, broker: Option<BrokerId>) -> Self {
        self.with(|details| details.broker = broker)
    }

    /// Records the topic.
    pub fn in_topic(self, topic: &TopicName) -> Self {
        self.with(|details| details.topic = Some(topic.clone()))
    }

    /// Records the topic and the partition.
    pub fn in_partition(self, place: &TopicPartition) -> Self {
        self.in_topic(&place.topic)
            .with(|details| details.partition = Some(place.partition))
    }

    /// Records the offset.
    pub fn at_offset(self, offset: i64) -> Self {
        self.with(|details| details.offset = Some(offset))
    }

    /// Records what became of the write.
    pub fn with_outcome(self, outcome: Outcome) -> Self {
        self.with(|details| details.outcome = Some(outcome))
    }

    /// Records that the request left this process, so that the broker may have acted on it.
    pub fn unanswered(self) -> Self {
        self.with(|details| details.is_unanswered = true)
    }

    /// Records that whoever reports this has stopped for good.
    pub fn fatal(self) -> Self {
        self.with(|details| details.is_fatal = true)
    }

    /// Records that the request never left, although one that it waited for may have.
    pub fn before_sending(self) -> Self {
        self.with(|details| details.is_unanswered = false)
    }

    /// Records that it may pass by itself, although failures of its kind do not as a rule.
    pub fn passing(self) -> Self {
        self.with(|details| details.is_passing = true)
    }

    /// Puts `context` in front of the message.
    pub fn in_context(self, context: impl fmt::Display) -> Self {
        self.with(|details| details.message = format!("{context}: {}", details.message))
    }

    /// Records the cause, and adds its text to the message: a log line that shows only the
    /// outermost error must still name the cause.
    pub fn caused_by(self, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        self.with(|details| {
            details.message = format!("{}: {cause}", details.message);
            details.cause = Some(cause.into());
        })
    }

    /// Records an earlier failure as the cause, if there was one, and takes over its error code and
    /// broker.
    pub fn after(self, cause: Option<&Failure>) -> Self {
        let Some(cause) = cause else { return self };
        self.caused_by(cause.clone()).with(|details| {
            details.code = details.code.or(cause.code());
            details.broker = details.broker.or(cause.broker());
        })
    }

    /// What went wrong, coarsely.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The broker's error code, if a broker gave one.
    pub fn code(&self) -> Option<Code> {
        self.0.code
    }

    /// The broker concerned.
    pub fn broker(&self) -> Option<BrokerId> {
        self.0.broker
    }

    /// The topic concerned.
    pub fn topic(&self) -> Option<&TopicName> {
        self.0.topic.as_ref()
    }

    /// The partition concerned.
    pub fn partition(&self) -> Option<i32> {
        self.0.partition
    }

    /// The offset concerned.
    pub fn offset(&self) -> Option<i64> {
        self.0.offset
    }

    /// What became of the write, if this is the failure of one.
    pub fn outcome(&self) -> Option<Outcome> {
        self.0.outcome
    }

    /// Whether the broker may have acted on the request.
    pub fn is_unanswered(&self) -> bool {
        self.0.is_unanswered
    }

    /// Whether whoever reported this has stopped for good.
    pub fn is_fatal(&self) -> bool {
        self.0.is_fatal || matches!(self.kind(), Kind::Closed | Kind::Fenced)
    }

    /// Whether the same request may succeed later.
    pub fn is_retriable(&self) -> bool {
        match (self.kind(), self.code()) {
            _ if self.0.is_passing => true,
            (Kind::Network | Kind::Timeout | Kind::Protocol, _) => true,
            (_, Some(code)) => code.is_retriable(),
            (_, None) => false,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

fn kind_of(code: Code) -> Kind {
    match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopicId => Kind::UnknownTopic,
        Code::InvalidTopicException => Kind::InvalidTopic,
        Code::MessageTooLarge | Code::RecordListTooLarge => Kind::RecordTooLarge,
        Code::InvalidRecord | Code::InvalidTimestamp => Kind::InvalidRecord,
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => Kind::Authorization,
        Code::SaslAuthenticationFailed | Code::UnsupportedSaslMechanism => Kind::Authentication,
        Code::UnsupportedVersion
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType => Kind::Unsupported,
        Code::ProducerFenced | Code::FencedInstanceId => Kind::Fenced,
        Code::UnknownMemberId
        | Code::IllegalGeneration
        | Code::FencedMemberEpoch
        | Code::StaleMemberEpoch
        | Code::RebalanceInProgress => Kind::Membership,
        Code::OffsetOutOfRange => Kind::Position,
        _ => Kind::Broker,
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as &dyn Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_takes_its_kind_from_its_code_and_lasts_unless_it_is_passing() {
        let refusal = Failure::refused(Code::InvalidTopicException, "no");
        assert_eq!(refusal.kind(), Kind::InvalidTopic);
        assert!(!refusal.is_retriable());
        assert!(refusal.passing().is_retriable());
    }
}
