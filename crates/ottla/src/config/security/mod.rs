//! From the security settings of either dialect to what connections need.

#[cfg(feature = "sasl")]
mod oauth;
#[cfg(feature = "sasl")]
mod sasl;
#[cfg(feature = "tls-core")]
mod tls;
mod types;

use std::path::{Path, PathBuf};

use ottla_connection::Security;

pub(crate) use self::types::{NameCheck, NamedMechanism, UsesOidc};
pub use self::types::{SaslMechanism, SecurityProtocol};
use crate::{Config, Error, Result, Secret};

impl Config {
    /// Providers will run on the current runtime.
    pub(crate) fn for_security(&self) -> Result<Security> {
        let protocol = self.values.security_protocol();
        let (uses_tls, uses_sasl) = (protocol.uses_tls(), protocol.uses_sasl());
        self.check_unused(self.tls_setting().filter(|_| !uses_tls), "SSL")?;
        self.check_unused(self.sasl_setting().filter(|_| !uses_sasl), "SASL_PLAINTEXT")?;
        Ok(Security::new(
            uses_tls.then(|| self.for_tls()).transpose()?,
            uses_sasl.then(|| self.for_sasl()).transpose()?,
            self.values.authentication_grace(),
        ))
    }

    /// Other clients connect in plaintext, without a word, if only `security.protocol` is forgotten.
    fn check_unused(&self, unused: Option<&str>, protocol: &str) -> Result<()> {
        let Some(setting) = unused else {
            return Ok(());
        };
        let advice = format!("set security.protocol to {protocol} or SASL_SSL");
        if self.values.security_protocol.is_none() {
            return Err(Error::config(format!(
                "{setting} is set, but connections would not use it; {advice}, or to PLAINTEXT if \
                 that is meant"
            )));
        }
        tracing::warn!("{setting} is not used; to use it, {advice}");
        Ok(())
    }

    /// A setting that shows that TLS is meant.
    fn tls_setting(&self) -> Option<&'static str> {
        let values = &self.values;
        first_given([
            ("ssl.ca.location", path(&values.ssl_ca_location).is_some()),
            ("ssl.ca.pem", text(&values.ssl_ca_pem).is_some()),
            (
                "ssl.truststore.location",
                path(&values.ssl_truststore_location).is_some(),
            ),
            (
                "ssl.keystore.location",
                path(&values.ssl_keystore_location).is_some(),
            ),
            ("ssl.key.location", path(&values.ssl_key_location).is_some()),
            ("ssl.key.pem", secret(&values.ssl_key_pem).is_some()),
        ])
    }

    /// A setting that shows that SASL is meant.
    fn sasl_setting(&self) -> Option<&'static str> {
        let values = &self.values;
        let is_chosen = matches!(values.sasl_mechanism, Some(NamedMechanism::Supported(_)));
        first_given([
            (
                "sasl.jaas.config",
                secret(&values.sasl_jaas_config).is_some(),
            ),
            ("sasl.username", text(&values.sasl_username).is_some()),
            ("sasl.password", secret(&values.sasl_password).is_some()),
            ("sasl.mechanism", is_chosen),
            #[cfg(feature = "sasl")]
            ("a credential provider", self.hooks.provider.is_some()),
        ])
    }

    #[cfg(not(feature = "tls-core"))]
    fn for_tls(&self) -> Result<std::sync::Arc<dyn ottla_connection::Encryption>> {
        Err(needs_feature(
            "TLS, which security.protocol asks for,",
            "tls",
        ))
    }

    #[cfg(not(feature = "sasl"))]
    fn for_sasl(&self) -> Result<std::sync::Arc<dyn ottla_connection::Authentication>> {
        Err(needs_feature(
            "SASL, which security.protocol asks for,",
            "sasl",
        ))
    }
}

#[allow(dead_code, reason = "unused when every feature is on")]
fn needs_feature(what: &str, feature: &str) -> Error {
    Error::config(format!(
        "{what} is not compiled in; turn on ottla's \"{feature}\" feature"
    ))
}

fn first_given<const N: usize>(settings: [(&'static str, bool); N]) -> Option<&'static str> {
    settings
        .into_iter()
        .find_map(|(name, is_given)| is_given.then_some(name))
}

// Templates leave the settings that they do not need empty, so empty means unset.

fn text(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.is_empty())
}

fn secret(value: &Option<Secret>) -> Option<&str> {
    value
        .as_ref()
        .map(Secret::expose)
        .filter(|text| !text.is_empty())
}

fn path(value: &Option<PathBuf>) -> Option<&Path> {
    value.as_deref().filter(|path| !path.as_os_str().is_empty())
}
