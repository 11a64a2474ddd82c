//! The client's own certificates.

use std::sync::Arc;

use ottla_protocol::Failure;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys, SignatureScheme};

use super::Source;
use super::source::Contents;
use super::store::Key;

#[derive(Debug)]
pub(super) struct Identities(Vec<Arc<CertifiedKey>>);

impl Identities {
    pub(super) fn new(files: &[Contents], provider: &CryptoProvider) -> Result<Self, Failure> {
        let (mut keys, mut loose) = (Vec::new(), Vec::new());
        for file in files {
            let store = file.open()?;
            keys.extend(store.keys.into_iter().map(|key| (key, &file.source)));
            // One file may be named both for the key and for the certificates.
            if loose.is_empty() {
                loose = store.certificates;
            }
        }
        if let Some(file) = files.last().filter(|_| keys.is_empty()) {
            return Err(file.source.problem(
                "it holds no private key; set ssl.key.location or ssl.keystore.key to the key",
            ));
        }
        let identities = keys.into_iter().map(|(mut key, source)| {
            if key.chain.is_empty() {
                key.chain = loose.clone();
            }
            certify(key, source, provider).map(Arc::new)
        });
        Ok(Self(identities.collect::<Result<_, _>>()?))
    }
}

fn certify(key: Key, source: &Source, provider: &CryptoProvider) -> Result<CertifiedKey, Failure> {
    let der = key.der.map_err(|what| source.problem(what))?;
    if key.chain.is_empty() {
        return Err(source.problem(
            "its key has no certificate; set ssl.certificate.location or \
             ssl.keystore.certificate.chain",
        ));
    }
    let signer = provider.key_provider.load_private_key(der).map_err(|_| {
        source.problem("its key is not RSA of 2,048 bits or more, ECDSA P-256 or P-384, or Ed25519")
    })?;
    let certified = CertifiedKey::new(key.chain, signer);
    // Any other error is about a certificate that rustls cannot parse, such as one of X.509
    // version 1. Only the broker has to accept it.
    if certified.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err(source.problem("its key does not belong to the first certificate of the chain"));
    }
    Ok(certified)
}

impl ResolvesClientCert for Identities {
    /// Of a store's several keys, takes one from a CA that the broker names, as Java does.
    fn resolve(&self, cas: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let can_sign =
            |identity: &&Arc<CertifiedKey>| identity.key.choose_scheme(schemes).is_some();
        let mut usable = self.0.iter().filter(can_sign);
        let wanted = usable.clone().find(|identity| {
            let mut chain = identity.cert.iter();
            chain.any(|certificate| cas.iter().any(|ca| mentions(certificate, ca)))
        });
        wanted.or_else(|| usable.next()).cloned()
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}

/// A certificate holds its issuer's name in the very encoding in which a broker sends it.
fn mentions(certificate: &[u8], name: &[u8]) -> bool {
    !name.is_empty() && certificate.windows(name.len()).any(|window| window == name)
}
