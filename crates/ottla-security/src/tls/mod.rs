//! TLS: from settings and files to a rustls configuration.

mod cryptography;
#[cfg(feature = "key-stores")]
mod encrypted;
mod explain;
mod identity;
#[cfg(feature = "key-stores")]
mod jks;
mod pem;
#[cfg(feature = "key-stores")]
mod pkcs12;
mod source;
mod store;
#[cfg(all(test, feature = "key-stores", feature = "ring"))]
mod tests;
mod verifier;

use std::sync::Arc;

use ottla_protocol::{Failure, Kind};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;

pub use self::cryptography::{Version, cryptography};
pub use self::explain::explain;
use self::identity::Identities;
use self::source::Contents;
pub use self::source::{Location, Password, Source};
pub use self::verifier::Verification;
use self::verifier::Verifier;

/// How connections are encrypted.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The CAs to trust. With none, the system's.
    pub trust: Vec<Source>,
    /// The client's key and its chain, together or apart.
    pub identity: Vec<Source>,
    /// Lists of revoked certificates.
    pub revocations: Vec<Source>,
    /// What is checked of a broker's certificate.
    pub verification: Verification,
    /// The versions to offer.
    pub versions: Vec<Version>,
    /// The cipher suites to offer, by IANA's or OpenSSL's names. With none, all.
    pub cipher_suites: Vec<String>,
}

/// Keeps a configuration in step with its files.
#[derive(Debug)]
pub struct Loader {
    settings: Settings,
    /// The files as they last were, and the newest configuration that was whole.
    loaded: Option<(Files, Arc<ClientConfig>)>,
    /// What was last logged, so that each connection does not say it again.
    complaint: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
struct Files {
    trust: Vec<Contents>,
    identity: Vec<Contents>,
    revocations: Vec<Contents>,
}

impl Loader {
    /// Reads nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            loaded: None,
            complaint: None,
        }
    }

    /// Reads the files, and blocks. Keys are decrypted only if a file has changed.
    ///
    /// Once they have been good, bad files leave the configuration as it was: halfway through a
    /// rotation a file is missing, or a key does not match its certificate.
    pub fn load(&mut self) -> Result<Arc<ClientConfig>, Failure> {
        let failure = match self.reload() {
            Ok(config) => return Ok(config),
            Err(failure) => failure,
        };
        let Some((_, config)) = &self.loaded else {
            return Err(failure);
        };
        let complaint = Some(failure.to_string());
        if complaint != self.complaint {
            self.complaint = complaint;
            tracing::warn!("{failure}; going on with the certificates that were read before");
        }
        Ok(config.clone())
    }

    fn reload(&mut self) -> Result<Arc<ClientConfig>, Failure> {
        let files = Files {
            trust: source::read_all(&self.settings.trust)?,
            identity: source::read_all(&self.settings.identity)?,
            revocations: source::read_all(&self.settings.revocations)?,
        };
        let built = match &self.loaded {
            Some((known, config)) if *known == files => return Ok(config.clone()),
            _ => self.build(&files).map(Arc::new),
        };
        // Bad files are remembered too, or each connection would pay for decrypting them.
        let previous = self.loaded.take().map(|(_, config)| config);
        let config = built.clone().ok().or(previous);
        self.loaded = config.map(|config| (files, config));
        self.complaint.take_if(|_| built.is_ok());
        built
    }

    fn build(&self, files: &Files) -> Result<ClientConfig, Failure> {
        let settings = &self.settings;
        let provider = Arc::new(cryptography::with_suites(&settings.cipher_suites)?);
        let verifier = Verifier::new(settings.verification, files, &provider)?;
        let identities = Identities::new(&files.identity, &provider)?;
        let versions = settings.versions.iter().map(|version| version.for_rustls());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions.collect::<Vec<_>>())
            .map_err(|_| {
                misconfigured("ssl.cipher.suites has none for a version in ssl.enabled.protocols")
            })?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(Arc::new(identities));
        // A resumed session skips both certificates, and so would outlive an expiry.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

/// The name to send (SNI) and to check. It is never looked up, forwards or in reverse.
pub fn server_name(host: &str) -> Result<ServerName<'static>, Failure> {
    // A certificate has neither the dot of an absolute name nor the zone of an IPv6 address.
    let name = host.strip_suffix('.').unwrap_or(host);
    let name = name.split_once('%').map_or(name, |(address, _)| address);
    ServerName::try_from(name.to_owned())
        .map_err(|_| misconfigured(format!("TLS cannot be used with the host name {host:?}")))
}

/// The certificates in `sources`, or the system's if there is no source. It blocks.
#[cfg(feature = "oidc")]
pub(crate) fn read_trusted(
    sources: &[Source],
) -> Result<Vec<rustls::pki_types::CertificateDer<'static>>, Failure> {
    verifier::trusted(&source::read_all(sources)?)
}

fn misconfigured(message: impl Into<String>) -> Failure {
    Failure::new(Kind::Config, message)
}
