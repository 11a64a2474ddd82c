//! Listeners with TLS and SASL.

use anyhow::Result;

use super::settings::{Listener, Settings};
use crate::Pki;
use crate::loopback::Port;

/// Who may log in with PLAIN and SCRAM.
pub const USERNAME: &str = "alice";
/// That user's password.
pub const PASSWORD: &str = "alice-secret";

const SECURITY: &str = "org.apache.kafka.common.security";
const SCRAM_MECHANISMS: [&str; 2] = ["SCRAM-SHA-256", "SCRAM-SHA-512"];

/// A listener of a [`secure`](crate::KafkaBuilder::secure) cluster. Each advertises `localhost`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Secured {
    /// TLS, with a client certificate required.
    Ssl,
    /// PLAIN, both SCRAMs, and OAUTHBEARER with unsigned tokens.
    SaslPlaintext,
    /// The same inside TLS, without a client certificate.
    SaslSsl,
}

impl Secured {
    /// The value of `security.protocol` that fits it.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }
}

/// One port for each kind of [`Secured`], in its order.
#[derive(Debug)]
pub(super) struct SecurePorts([Port; 3]);

impl SecurePorts {
    pub(super) fn reserve() -> Result<Self> {
        Ok(Self([Port::reserve()?, Port::reserve()?, Port::reserve()?]))
    }

    pub(super) fn address(&self, listener: Secured) -> String {
        format!("localhost:{}", self.0[listener as usize].address.port())
    }

    pub(super) fn describe(&self) -> [Listener; 3] {
        [Secured::Ssl, Secured::SaslPlaintext, Secured::SaslSsl].map(|listener| Listener {
            name: listener.protocol(),
            security_protocol: listener.protocol(),
            bound: self.0[listener as usize].address,
            advertised: self.address(listener),
        })
    }
}

pub(super) fn settings(pki: &Pki) -> Settings {
    let mut settings = Settings::default();
    settings.set("ssl.keystore.type", "PEM");
    settings.set(
        "ssl.keystore.location",
        pki.path("server-store.pem").display(),
    );
    settings.set("ssl.truststore.type", "PEM");
    settings.set("ssl.truststore.location", pki.path("ca.pem").display());
    settings.set("listener.name.ssl.ssl.client.auth", "required");

    let plain = format!("plain.PlainLoginModule required user_{USERNAME}=\"{PASSWORD}\"");
    let scram = "scram.ScramLoginModule required";
    let oauth =
        "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\"";
    let modules = [
        ("PLAIN", plain.as_str()),
        (SCRAM_MECHANISMS[0], scram),
        (SCRAM_MECHANISMS[1], scram),
        ("OAUTHBEARER", oauth),
    ];
    settings.set(
        "sasl.enabled.mechanisms",
        modules.map(|(name, _)| name).join(","),
    );
    for listener in [Secured::SaslPlaintext, Secured::SaslSsl] {
        for (mechanism, module) in modules {
            let key = format!(
                "listener.name.{}.{mechanism}.sasl.jaas.config",
                listener.protocol()
            );
            settings.set(&key.to_lowercase(), format!("{SECURITY}.{module};"));
        }
    }
    settings
}

/// The arguments with which the storage tool creates the SCRAM user.
pub(super) fn scram_arguments() -> [String; 2] {
    SCRAM_MECHANISMS
        .map(|mechanism| format!("--add-scram={mechanism}=[name={USERNAME},password={PASSWORD}]"))
}
