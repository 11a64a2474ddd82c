//! JKS, Java's older store.
//!
//! The `jks` crate is not used: it reserves memory by a count in the file, garbles passwords beyond
//! ASCII, and cannot open a trust store without its password, as Kafka's clients do.

use bytes::Buf;
use pkcs8::der::Decode;
use pkcs12::pbe_params::EncryptedPrivateKeyInfo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::{Digest, Sha1};

use super::store::{Key, Store};
use super::{Password, Source};

const DIGEST_LEN: usize = 20;
/// Goes into the store's digest between the password and the entries.
const DIGEST_PHRASE: &[u8] = b"Mighty Aphrodite";
const MAGIC_LEN: usize = 4;
const VERSION: u32 = 2;
const PRIVATE_KEY: u32 = 1;
const TRUSTED_CERTIFICATE: u32 = 2;
const DAMAGED: &str = "it is a damaged JKS store";

pub(super) fn parse(bytes: &[u8], source: &Source) -> Result<Store, String> {
    let (entries, digest) = bytes.split_last_chunk::<DIGEST_LEN>().ok_or(DAMAGED)?;
    let password = &source.store_password;
    if password.value.is_some() && sha1(&[&utf16(password), DIGEST_PHRASE, entries]) != *digest {
        return Err(password.does_not_fit());
    }
    let key_password = match source.key_password.value {
        Some(_) => &source.key_password,
        None => password,
    };
    let read = read_entries(entries, |protected| {
        unprotect(protected, &utf16(key_password)).ok_or_else(|| source.key_password.does_not_fit())
    });
    read.ok_or_else(|| DAMAGED.to_owned())
}

fn read_entries(
    mut bytes: &[u8],
    open_key: impl Fn(&[u8]) -> Result<PrivateKeyDer<'static>, String>,
) -> Option<Store> {
    let bytes = &mut bytes;
    bytes.split_off(..MAGIC_LEN)?;
    if bytes.try_get_u32().ok()? != VERSION {
        return None;
    }
    let mut store = Store::default();
    for _ in 0..bytes.try_get_u32().ok()? {
        let tag = bytes.try_get_u32().ok()?;
        let _alias = short_field(bytes)?;
        let _created_at = bytes.try_get_u64().ok()?;
        match tag {
            PRIVATE_KEY => {
                let der = open_key(long_field(bytes)?);
                let chain = (0..bytes.try_get_u32().ok()?).map(|_| certificate(bytes));
                let chain = chain.collect::<Option<_>>()?;
                store.keys.push(Key { der, chain });
            }
            TRUSTED_CERTIFICATE => store.certificates.push(certificate(bytes)?),
            _ => return None,
        }
    }
    Some(store)
}

/// A protected key is a salt, the key masked by a chain of digests, and a digest that checks it.
fn unprotect(protected: &[u8], password: &[u8]) -> Option<PrivateKeyDer<'static>> {
    let info = EncryptedPrivateKeyInfo::from_der(protected).ok()?;
    let (salt, rest) = info
        .encrypted_data
        .as_bytes()
        .split_first_chunk::<DIGEST_LEN>()?;
    let (masked, check) = rest.split_last_chunk::<DIGEST_LEN>()?;
    let digests = std::iter::successors(Some(*salt), |last| Some(sha1(&[password, last])));
    let pairs = masked.iter().zip(digests.skip(1).flatten());
    let key: Vec<u8> = pairs.map(|(byte, mask)| byte ^ mask).collect();
    (sha1(&[password, &key]) == *check).then(|| PrivateKeyDer::Pkcs8(key.into()))
}

fn certificate(bytes: &mut &[u8]) -> Option<CertificateDer<'static>> {
    let _type = short_field(bytes)?;
    Some(long_field(bytes)?.to_vec().into())
}

fn short_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = bytes.try_get_u16().ok()?;
    bytes.split_off(..usize::from(len))
}

fn long_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = bytes.try_get_u32().ok()?;
    bytes.split_off(..len as usize)
}

fn utf16(password: &Password) -> Vec<u8> {
    password
        .text()
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect()
}

fn sha1(parts: &[&[u8]]) -> [u8; DIGEST_LEN] {
    Sha1::digest(parts.concat()).into()
}
