//! PKCS12, Java's default store since Java 9 and librdkafka's only one.

use p12_keystore::error::Error;
use p12_keystore::{Certificate, CertificateBag, Pkcs12Archive, PrivateKeyBag};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Source;
use super::store::{Key, Store};

pub(super) fn parse(bytes: &[u8], source: &Source) -> Result<Store, String> {
    let password = &source.store_password;
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.text());
    let archive = archive.map_err(|error| match error {
        Error::MacError(_) | Error::UnpadError => password.does_not_fit(),
        other => format!("it is not a PKCS12 store that can be read: {other}"),
    })?;
    let keys = archive.keys.iter().map(|bag| Key {
        der: Ok(PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())),
        chain: chain_of(bag, &archive.certs).into_iter().map(der).collect(),
    });
    // As in Java, a key's issuers are not trusted just for being in its chain.
    let has_keys = !archive.keys.is_empty();
    let trusted = archive.certs.iter().filter(|bag| bag.trusted || !has_keys);
    Ok(Store {
        certificates: trusted.map(|bag| der(&bag.cert)).collect(),
        keys: keys.collect(),
        ..Store::default()
    })
}

/// The certificates of a store are in no order.
fn chain_of<'a>(key: &PrivateKeyBag, bags: &'a [CertificateBag]) -> Vec<&'a Certificate> {
    let id = key.local_key_id.as_ref().map(|id| &id.0);
    let own = bags.iter().find(|bag| bag.local_key_id.as_ref() == id);
    let mut chain = Vec::from_iter(own.map(|bag| &bag.cert));
    while let Some(last) = chain.last() {
        let mut certificates = bags.iter().map(|bag| &bag.cert);
        match certificates.find(|issuer| issuer.subject() == last.issuer()) {
            Some(issuer) if !chain.contains(&issuer) => chain.push(issuer),
            _ => break,
        }
    }
    chain
}

fn der(certificate: &Certificate) -> CertificateDer<'static> {
    certificate.as_der().to_vec().into()
}
