//! The one error type.

use std::fmt;

use ottla_protocol::{Failure, Kind, counted};

/// A result whose error is ottla's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of the application's own. Any error converts into it with `?`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, where, and why.
///
/// The message is complete by itself: it includes the underlying cause, which
/// [`source`](std::error::Error::source) also gives as a value, and says what to change.
#[derive(Clone)]
pub struct Error {
    failure: Failure,
    undelivered: Option<Box<Undelivered>>,
}

/// The kinds of [`Error`] that a program may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, invalid, or at odds with another or with the broker's.
    Config,
    /// No topic can have this name.
    InvalidTopic,
    /// The record cannot go into this topic, as it is or where it was addressed.
    InvalidRecord,
    /// The call does not fit the state that the producer, the consumer or the group is in.
    InvalidState,
    /// A record or batch is over a limit, which the message names.
    RecordTooLarge,
    /// The topic or partition does not exist.
    UnknownTopic,
    /// The group, member, broker, credential or transactional id that an admin call names does not exist.
    NotFound,
    /// The topic that was to be created exists.
    AlreadyExists,
    /// A broker cannot be reached, or the connection broke.
    Network,
    /// A deadline passed. The message ends with the last cause that was known.
    Timeout,
    /// The producer has no room for the record.
    BufferFull,
    /// The broker did not accept the client's credentials.
    Authentication,
    /// The client is not allowed to do this.
    Authorization,
    /// The broker, or this build of ottla, lacks what is needed.
    Unsupported,
    /// A broker's reply broke the protocol.
    Protocol,
    /// A broker refused for another reason; see [`Error::code`].
    Broker,
    /// Records failed, and no handle has reported it; see [`Error::undelivered`].
    Undelivered,
    /// A batch in the log is damaged.
    Corrupt,
    /// A partition has no valid position: it is out of range or truncated, or none was committed.
    Position,
    /// Records were dropped without `done`.
    Unfinished,
    /// The consumer is not, or no longer, a member of its group.
    Membership,
    /// Another instance has taken over the transactional id or the group instance id.
    Fenced,
    /// The transaction was aborted. The next one may succeed.
    Aborted,
    /// One key or value cannot be encoded or decoded.
    Encoding,
    /// A worker's handler has failed on a record, or has stopped the worker.
    Handler,
    /// The producer or consumer has been closed, or has stopped.
    Closed,
}

/// What became of a record or a transaction that did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It is not in the log, and never will be. Sending it again cannot double it.
    NotWritten,
    /// It may be in the log.
    Unknown,
}

/// How many records a flush, a close or a group of sends could not confirm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undelivered {
    /// Those that are not in the log.
    pub not_written: u64,
    /// Those that may be.
    pub unknown: u64,
}

impl Error {
    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        match self.failure.kind() {
            Kind::Config => ErrorKind::Config,
            Kind::InvalidTopic => ErrorKind::InvalidTopic,
            Kind::InvalidRecord => ErrorKind::InvalidRecord,
            Kind::InvalidState => ErrorKind::InvalidState,
            Kind::RecordTooLarge => ErrorKind::RecordTooLarge,
            Kind::UnknownTopic => ErrorKind::UnknownTopic,
            Kind::NotFound => ErrorKind::NotFound,
            Kind::AlreadyExists => ErrorKind::AlreadyExists,
            Kind::Network => ErrorKind::Network,
            Kind::Timeout => ErrorKind::Timeout,
            Kind::BufferFull => ErrorKind::BufferFull,
            Kind::Authentication => ErrorKind::Authentication,
            Kind::Authorization => ErrorKind::Authorization,
            Kind::Unsupported => ErrorKind::Unsupported,
            Kind::Protocol => ErrorKind::Protocol,
            Kind::Broker => ErrorKind::Broker,
            Kind::Undelivered => ErrorKind::Undelivered,
            Kind::Corrupt => ErrorKind::Corrupt,
            Kind::Position => ErrorKind::Position,
            Kind::Unfinished => ErrorKind::Unfinished,
            Kind::Membership => ErrorKind::Membership,
            Kind::Fenced => ErrorKind::Fenced,
            Kind::Aborted => ErrorKind::Aborted,
            Kind::Encoding => ErrorKind::Encoding,
            Kind::Handler => ErrorKind::Handler,
            Kind::Closed => ErrorKind::Closed,
        }
    }

    /// The protocol's error code, if a broker gave one.
    pub fn code(&self) -> Option<i16> {
        self.failure.code().map(|code| code.code())
    }

    /// The `node.id` of the broker concerned.
    pub fn broker(&self) -> Option<i32> {
        self.failure.broker()
    }

    /// The topic concerned.
    pub fn topic(&self) -> Option<&str> {
        self.failure.topic().map(|topic| topic.as_str())
    }

    /// The partition concerned.
    pub fn partition(&self) -> Option<i32> {
        self.failure.partition()
    }

    /// The offset concerned.
    pub fn offset(&self) -> Option<i64> {
        self.failure.offset()
    }

    /// What became of the record or the transaction. Every error of a send or a commit has one.
    /// That of an admin call has [`Outcome::Unknown`] if the change may have been made.
    pub fn outcome(&self) -> Option<Outcome> {
        self.failure.outcome().map(|outcome| match outcome {
            ottla_protocol::Outcome::NotWritten => Outcome::NotWritten,
            ottla_protocol::Outcome::Unknown => Outcome::Unknown,
        })
    }

    /// Whether a transaction was aborted cleanly: nothing of it is visible, the records that it
    /// consumed will be delivered again, and the producer can begin the next. An abort whose cause
    /// would only come back, such as a record that is too large, has that cause's kind instead.
    pub fn aborted(&self) -> bool {
        self.kind() == ErrorKind::Aborted
    }

    /// Whether the producer or consumer has stopped for good, so that every later call fails too.
    pub fn is_fatal(&self) -> bool {
        self.failure.is_fatal()
    }

    /// How many records were not confirmed, for an error about several.
    pub fn undelivered(&self) -> Option<Undelivered> {
        self.undelivered.as_deref().copied()
    }

    /// An error of the client's own. `From` would make the internal type part of the API.
    pub(crate) fn new(failure: Failure) -> Self {
        let undelivered = None;
        Self {
            failure,
            undelivered,
        }
    }

    pub(crate) fn failure(&self) -> &Failure {
        &self.failure
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(Failure::new(Kind::Config, message))
    }

    pub(crate) fn system(what: &str, cause: impl Into<BoxError>) -> Self {
        Self::new(Failure::new(Kind::Unsupported, format!("cannot {what}")).caused_by(cause))
    }

    /// The error of a send that was never queued.
    #[cold]
    pub(crate) fn unsent(failure: Failure) -> Self {
        Self::new(failure.with_outcome(ottla_protocol::Outcome::NotWritten))
    }

    pub(crate) fn about_many(kind: Kind, counts: Undelivered, cause: &Failure) -> Self {
        let Undelivered {
            not_written,
            unknown,
        } = counts;
        let subject = counted(not_written, "record was", "records were");
        let message = format!("{subject} not written, and {unknown} may not have been");
        let outcome = match unknown {
            0 => ottla_protocol::Outcome::NotWritten,
            _ => ottla_protocol::Outcome::Unknown,
        };
        Self {
            failure: Failure::new(kind, message)
                .after(Some(cause))
                .with_outcome(outcome),
            undelivered: Some(Box::new(counts)),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.failure, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.failure.source()
    }
}
