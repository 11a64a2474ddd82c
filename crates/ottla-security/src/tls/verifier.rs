//! Checking a broker's certificate.

use std::sync::Arc;

use ottla_protocol::Failure;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::explain::defect;
use super::source::Contents;
use super::{Files, misconfigured};

/// What is checked of a broker's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    /// That a trusted CA issued it, for the name that was dialled.
    Full,
    /// Only that a trusted CA issued it.
    ChainOnly,
    /// Nothing.
    Off,
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// Absent if verification is off.
    webpki: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    trusted: Vec<CertificateDer<'static>>,
    schemes: Vec<SignatureScheme>,
}

impl Verifier {
    pub(super) fn new(
        verification: Verification,
        files: &Files,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Failure> {
        let mut verifier = Self {
            webpki: None,
            checks_name: verification == Verification::Full,
            trusted: Vec::new(),
            schemes: provider
                .signature_verification_algorithms
                .supported_schemes(),
        };
        if verification == Verification::Off {
            return Ok(verifier);
        }
        verifier.trusted = trusted(&files.trust)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(verifier.trusted.iter().cloned());
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .with_crls(revocations(&files.revocations)?)
            .only_check_end_entity_revocation()
            .build()
            .map_err(|error| misconfigured("cannot use ssl.crl.location").caused_by(error))?;
        verifier.webpki = Some(webpki);
        Ok(verifier)
    }

    /// `openssl req -x509` marks a self-signed certificate as a CA. Java and OpenSSL accept it from
    /// a broker if that very certificate is trusted. Its dates have been checked by now.
    fn is_trusted_itself(
        &self,
        certificate: &CertificateDer<'_>,
        error: &CertificateError,
    ) -> bool {
        matches!(defect(error), Some(webpki::Error::CaUsedAsEndEntity))
            && self.trusted.iter().any(|trusted| trusted == certificate)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        let Some(webpki) = &self.webpki else {
            return Ok(ServerCertVerified::assertion());
        };
        match webpki.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is checked last, so the chain is good.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {}
            Err(Error::InvalidCertificate(error))
                if self.is_trusted_itself(certificate, &error) => {}
            verdict => return verdict,
        }
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.webpki {
            Some(webpki) => webpki.verify_tls12_signature(message, certificate, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.webpki {
            Some(webpki) => webpki.verify_tls13_signature(message, certificate, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}

/// Every certificate of the files that can anchor a chain, or the system's if there is no file.
pub(super) fn trusted(files: &[Contents]) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let can_anchor = |der: &CertificateDer<'_>| webpki::anchor_from_trusted_cert(der).is_ok();
    let mut trusted = Vec::new();
    for file in files {
        let mut store = file.open()?;
        let own = store
            .keys
            .into_iter()
            .flat_map(|key| key.chain.into_iter().take(1));
        store.certificates.extend(own);
        store.certificates.retain(can_anchor);
        if store.certificates.is_empty() {
            return Err(file.source.problem("it holds no certificate"));
        }
        trusted.append(&mut store.certificates);
    }
    if files.is_empty() {
        trusted = rustls_native_certs::load_native_certs().certs;
        trusted.retain(can_anchor);
    }
    if trusted.is_empty() {
        return Err(misconfigured(
            "this system has no CA certificates; install them (on Debian: ca-certificates), or set \
             ssl.ca.location or ssl.truststore.location",
        ));
    }
    Ok(trusted)
}

fn revocations(files: &[Contents]) -> Result<Vec<CertificateRevocationListDer<'static>>, Failure> {
    let mut lists = Vec::new();
    for file in files {
        let mut store = file.open()?;
        if store.revocations.is_empty() {
            return Err(file.source.problem("it holds no revocation list in PEM"));
        }
        lists.append(&mut store.revocations);
    }
    Ok(lists)
}
