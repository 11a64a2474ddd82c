//! The `ssl.*` settings.

use std::path::Path;
use std::sync::Arc;

use ottla_connection::{Encryption, Tls};
use ottla_security::tls::{Location, Password, Settings, Source, Verification, Version};

use super::{path, secret, text};
use crate::{Config, Error, Result};

/// librdkafka's word for the system's CAs.
const SYSTEM_CAS: &str = "probe";

impl Config {
    pub(super) fn for_tls(&self) -> Result<Arc<dyn Encryption>> {
        let values = &self.values;
        let revocations = file("ssl.crl.location", path(&values.ssl_crl_location));
        let suites = text(&values.ssl_cipher_suites).unwrap_or_default();
        Ok(Arc::new(Tls::new(Settings {
            trust: self.trust(),
            identity: self.identity()?,
            revocations: revocations.into_iter().collect(),
            verification: self.verification(),
            versions: self.versions()?,
            cipher_suites: list(suites).map(str::to_owned).collect(),
        })))
    }

    fn trust(&self) -> Vec<Source> {
        let values = &self.values;
        let store = trust_store(
            path(&values.ssl_truststore_location),
            secret(&values.ssl_truststore_password),
        );
        let bundle = ca_file("ssl.ca.location", path(&values.ssl_ca_location));
        let pem = inline(
            "ssl.ca.pem (ssl.truststore.certificates)",
            text(&values.ssl_ca_pem),
        );
        [store, bundle, pem].into_iter().flatten().collect()
    }

    fn identity(&self) -> Result<Vec<Source>> {
        let values = &self.values;
        let keys = [
            file("ssl.keystore.location", path(&values.ssl_keystore_location)),
            file("ssl.key.location", path(&values.ssl_key_location)),
            inline(
                "ssl.key.pem (ssl.keystore.key)",
                secret(&values.ssl_key_pem),
            ),
        ];
        let chains = [
            file(
                "ssl.certificate.location",
                path(&values.ssl_certificate_location),
            ),
            inline(
                "ssl.certificate.pem (ssl.keystore.certificate.chain)",
                text(&values.ssl_certificate_pem),
            ),
        ];
        let sources = at_most_one(chains)?.into_iter().chain(at_most_one(keys)?);
        let with_passwords = |source| Source {
            store_password: password(
                "ssl.keystore.password",
                secret(&values.ssl_keystore_password),
            ),
            key_password: password("ssl.key.password", secret(&values.ssl_key_password)),
            ..source
        };
        Ok(sources.map(with_passwords).collect())
    }

    fn verification(&self) -> Verification {
        if !self.values.ssl_verify_certificates() {
            tracing::warn!(
                "enable.ssl.certificate.verification is false, so anyone on the network can pose \
                 as a broker"
            );
            return Verification::Off;
        }
        match self.values.ssl_verify_host_names().0 {
            true => Verification::Full,
            false => Verification::ChainOnly,
        }
    }

    fn versions(&self) -> Result<Vec<Version>> {
        let enabled = self.values.ssl_enabled_protocols();
        let is_enabled = |name: &str| {
            enabled.is_empty() || list(&enabled).any(|given| given.eq_ignore_ascii_case(name))
        };
        let mut versions = match self.values.ssl_protocol().to_uppercase().as_str() {
            "" | "TLS" | "SSL" | "TLSV1.3" => {
                vec![("TLSv1.3", Version::Tls13), ("TLSv1.2", Version::Tls12)]
            }
            "TLSV1.2" => vec![("TLSv1.2", Version::Tls12)],
            _ => Vec::new(),
        };
        versions.retain(|(name, _)| is_enabled(name));
        if versions.is_empty() {
            return Err(Error::config(
                "ssl.protocol and ssl.enabled.protocols allow neither TLSv1.2 nor TLSv1.3, and \
                 older versions are not supported",
            ));
        }
        Ok(versions.into_iter().map(|(_, version)| version).collect())
    }
}

pub(super) fn trust_store(path: Option<&Path>, store_password: Option<&str>) -> Option<Source> {
    Some(Source {
        store_password: password("ssl.truststore.password", store_password),
        ..file("ssl.truststore.location", path)?
    })
}

pub(super) fn ca_file(setting: &'static str, path: Option<&Path>) -> Option<Source> {
    file(setting, path.filter(|path| *path != Path::new(SYSTEM_CAS)))
}

pub(super) fn inline(setting: &'static str, pem: Option<&str>) -> Option<Source> {
    Some(source(setting, Location::Inline(pem?.into())))
}

fn file(setting: &'static str, path: Option<&Path>) -> Option<Source> {
    Some(source(setting, Location::Path(path?.to_owned())))
}

fn source(setting: &'static str, location: Location) -> Source {
    Source {
        setting,
        location,
        store_password: password(
            "ssl.truststore.password, with ssl.truststore.location",
            None,
        ),
        key_password: password("ssl.key.password", None),
    }
}

fn password(setting: &'static str, value: Option<&str>) -> Password {
    let value = value.map(Into::into);
    Password { setting, value }
}

fn at_most_one<const N: usize>(sources: [Option<Source>; N]) -> Result<Option<Source>> {
    let mut given = sources.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => Err(Error::config(format!(
            "{} and {} are both set; keep one",
            first.setting, second.setting
        ))),
        (only, _) => Ok(only),
    }
}

/// Java separates with commas and may print brackets, and OpenSSL separates with colons.
fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ':', ' ', '[', ']'])
        .filter(|item| !item.is_empty())
}
