//! The two requests that carry every mechanism, and what their refusals mean.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use ottla_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use ottla_protocol::{Code, Failure, Kind};
use ottla_security::sasl::quote;

use super::Mechanism;
use crate::Connection;

/// How Amazon MSK words its limit on new connections, which has no error code of its own.
const RATE_LIMIT: &str = "Too many connects";

pub(super) struct Exchange<'a> {
    connection: &'a Connection,
    mechanism: &'a Mechanism,
    lifetime_ms: i64,
}

impl<'a> Exchange<'a> {
    pub(super) async fn begin(
        connection: &'a Connection,
        mechanism: &'a Mechanism,
    ) -> Result<Self, Failure> {
        let (peer, name) = (connection.peer(), mechanism.name());
        let request = SaslHandshakeRequest::default().with_mechanism(name.into());
        let response = connection.call(request.into()).await?;
        let Some(code) = Code::try_from_code(response.error_code) else {
            return Ok(Self {
                connection,
                mechanism,
                lifetime_ms: 0,
            });
        };
        let message = match code {
            Code::UnsupportedSaslMechanism => {
                let offered: Vec<&str> = response.mechanisms.iter().map(|name| &**name).collect();
                let offered = quote(offered.join(", ").as_bytes());
                format!("{peer} does not offer {name}; set sasl.mechanism to one of: {offered}")
            }
            Code::IllegalSaslState => {
                format!("{peer} expects no SASL here; set security.protocol to PLAINTEXT or SSL")
            }
            _ => format!("{peer} refused to begin SASL"),
        };
        Err(Failure::refused(code, message).of_kind(Kind::Authentication))
    }

    /// Sends one message of the mechanism, and gives the broker's.
    pub(super) async fn send(&mut self, message: Vec<u8>) -> Result<Bytes, Failure> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let response = self.connection.call(request.into()).await?;
        if let Some(code) = Code::try_from_code(response.error_code) {
            let reason = response.error_message.unwrap_or_default();
            return Err(self.refusal(code, reason.as_bytes()));
        }
        self.lifetime_ms = response.session_lifetime_ms;
        Ok(response.auth_bytes)
    }

    /// The lifetime that came with the last reply.
    pub(super) fn lifetime(&self) -> Option<Duration> {
        let millis = u64::try_from(self.lifetime_ms).ok();
        millis
            .filter(|millis| *millis > 0)
            .map(Duration::from_millis)
    }

    #[cfg(feature = "msk-iam")]
    pub(super) fn host(&self) -> &str {
        &self.connection.peer().endpoint.host
    }

    pub(super) fn refusal(&self, code: Code, reason: &[u8]) -> Failure {
        let (peer, name, reason) = (self.connection.peer(), self.mechanism.name(), quote(reason));
        if reason.contains(RATE_LIMIT) {
            let message = format!("{peer} limits the rate of new connections: {reason}");
            return Failure::refused(code, message).passing();
        }
        let credentials = self.mechanism.credentials();
        let message = format!("{peer} refused the {name} login: {reason}; check {credentials}");
        Failure::refused(code, message).of_kind(Kind::Authentication)
    }

    /// The client's own reason to stop.
    pub(super) fn failure(&self, why: impl Display) -> Failure {
        let (peer, name) = (self.connection.peer(), self.mechanism.name());
        let message = format!("cannot log in to {peer} with {name}: {why}");
        Failure::new(Kind::Authentication, message)
    }
}
