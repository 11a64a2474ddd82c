//! The values of the security settings.

use std::path::PathBuf;

use crate::config::value::{Value, one_of};

/// Whether connections are encrypted, and whether they log in with SASL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SecurityProtocol {
    /// Neither.
    Plaintext,
    /// TLS, with a client certificate if one is given.
    Ssl,
    /// SASL without encryption. PLAIN's password and OAUTHBEARER's token travel in the clear.
    SaslPlaintext,
    /// SASL inside TLS.
    SaslSsl,
}

impl SecurityProtocol {
    pub(crate) fn uses_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub(crate) fn uses_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// How the client logs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SaslMechanism {
    /// A user name and password, sent as they are.
    Plain,
    /// A user name and a proof of the password, with SHA-256.
    ScramSha256,
    /// The same with SHA-512.
    ScramSha512,
    /// A bearer token.
    OAuthBearer,
    /// A request signed with AWS credentials, for Amazon MSK. It needs the `msk-iam` feature.
    AwsMskIam,
}

/// What `sasl.mechanism` can say. GSSAPI is other clients' default, so it stands in many files that
/// use no SASL, and is refused only where it would be used.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "sasl"), allow(dead_code))]
pub(crate) enum NamedMechanism {
    Supported(SaslMechanism),
    Gssapi,
}

/// Whether a broker's certificate must be for its host name.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "tls-core"), allow(dead_code))]
pub(crate) struct NameCheck(pub(super) bool);

/// librdkafka's switch for its own OIDC client.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "sasl"), allow(dead_code))]
pub(crate) struct UsesOidc(pub(super) bool);

impl Value for SecurityProtocol {
    fn parse(text: &str) -> Result<Self, String> {
        let protocols = [
            ("PLAINTEXT", Self::Plaintext),
            ("SSL", Self::Ssl),
            ("SASL_PLAINTEXT", Self::SaslPlaintext),
            ("SASL_SSL", Self::SaslSsl),
        ];
        one_of(text, &protocols)
    }
}

impl Value for NamedMechanism {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("GSSAPI") {
            return Ok(Self::Gssapi);
        }
        let mechanisms = [
            ("PLAIN", SaslMechanism::Plain),
            ("SCRAM-SHA-256", SaslMechanism::ScramSha256),
            ("SCRAM-SHA-512", SaslMechanism::ScramSha512),
            ("OAUTHBEARER", SaslMechanism::OAuthBearer),
            ("AWS_MSK_IAM", SaslMechanism::AwsMskIam),
        ];
        one_of(text, &mechanisms).map(Self::Supported)
    }
}

impl Value for NameCheck {
    /// Java turns it off with an empty value, and librdkafka with `none`.
    fn parse(text: &str) -> Result<Self, String> {
        let text = if text.is_empty() { "none" } else { text };
        one_of(text, &[("https", true), ("none", false)]).map(Self)
    }
}

impl Value for UsesOidc {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("default", false), ("oidc", true)]).map(Self)
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl From<SaslMechanism> for NamedMechanism {
    fn from(mechanism: SaslMechanism) -> Self {
        Self::Supported(mechanism)
    }
}

impl From<bool> for NameCheck {
    fn from(is_on: bool) -> Self {
        Self(is_on)
    }
}

impl From<bool> for UsesOidc {
    fn from(is_on: bool) -> Self {
        Self(is_on)
    }
}
