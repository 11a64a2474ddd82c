//! Saying why a connection ended, and for a new one, which setting may be to blame.

use std::io;

use ottla_protocol::{Failure, Kind};

use crate::connection::Shared;
use crate::reader::ReadError;

/// How far a connection has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Unanswered,
    /// Only ApiVersions has been answered, which a broker does for anyone.
    Greeted,
    Served,
}

impl Shared {
    pub(crate) fn unreadable(&self, error: ReadError, progress: Progress) -> Failure {
        match error {
            ReadError::Io(error) => self.broken(error, progress),
            ReadError::Eof => self.hung_up(progress),
            ReadError::Foreign(what) => self.failure(Kind::Protocol, &format!("answers in {what}")),
            ReadError::TooLarge(size) => {
                let limit = self.options.max_response_bytes;
                let what = format!(
                    "announced a reply of {size} bytes, and receive.message.max.bytes is {limit}"
                );
                self.failure(Kind::Protocol, &what)
            }
            ReadError::Unexpected { .. } if progress == Progress::Unanswered => self.failure(
                Kind::Protocol,
                "does not answer in Kafka's protocol; check the port",
            ),
            ReadError::Unexpected { correlation_id } => {
                let what =
                    format!("carried a reply to no request (correlation id {correlation_id})");
                self.failure(Kind::Protocol, &what)
            }
        }
    }

    pub(crate) fn broken(&self, error: io::Error, progress: Progress) -> Failure {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        // In TLS 1.3 a client hears only at its first read that its certificate was refused.
        let tls = self.options.security.tls.as_ref();
        let tls = tls.filter(|_| progress == Progress::Unanswered);
        if let Some(refusal) = tls.and_then(|tls| tls.refusal(&self.peer, &error)) {
            return refusal;
        }
        match error.kind() {
            // Brokers often end TLS without close_notify. Frames have lengths, so nothing is cut unseen.
            UnexpectedEof => self.hung_up(progress),
            BrokenPipe | ConnectionAborted | ConnectionReset => {
                self.hung_up(progress).caused_by(error)
            }
            _ => self.failure(Kind::Network, "broke").caused_by(error),
        }
    }

    pub(crate) fn failure(&self, kind: Kind, what: &str) -> Failure {
        Failure::new(kind, format!("the connection to {} {what}", self.peer))
    }

    /// A restart looks just like a wrong setting, so this is always retriable.
    fn hung_up(&self, progress: Progress) -> Failure {
        let security = &self.options.security;
        let may_lack_sasl = security.sasl.is_none() && self.peer.broker.is_none();
        let what = match (progress, security.tls.is_some()) {
            (Progress::Unanswered, false) => {
                "was closed at the first request; check that this is a Kafka listener, and that \
                 security.protocol matches it"
            }
            (Progress::Unanswered, true) => {
                "was closed at the first request; check that this is a Kafka listener, and whether \
                 it wants a client certificate (ssl.keystore.location or ssl.certificate.location)"
            }
            (Progress::Greeted, false) if may_lack_sasl => {
                "was closed at the first request that needs a login; if the listener wants SASL, \
                 set security.protocol to SASL_PLAINTEXT"
            }
            (Progress::Greeted, true) if may_lack_sasl => {
                "was closed at the first request that needs a login; if the listener wants SASL, \
                 set security.protocol to SASL_SSL"
            }
            _ => "was closed by the broker",
        };
        self.failure(Kind::Network, what)
    }
}
