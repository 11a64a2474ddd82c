//! PEM as it arrives in settings: a properties file joins its lines, and an environment variable
//! often spells them `\n`. Strict readers refuse both, and the headers of OpenSSL's older keys.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::PrivateKeyDer;

use super::Password;
#[cfg(feature = "key-stores")]
use super::encrypted::decrypt;
use super::store::Store;

const DASHES: &str = "-----";

pub(super) fn parse(text: &str, password: &Password) -> Result<Store, String> {
    let text = text.replace("\\n", "\n").replace("\\r", "\r");
    if !text.contains("-----BEGIN ") {
        return Err("it is not PEM, DER, JKS or PKCS12".to_owned());
    }
    let mut store = Store::default();
    for block in text.split("-----BEGIN ").skip(1) {
        let (label, rest) = block.split_once(DASHES).unwrap_or_default();
        let (body, _) = rest
            .split_once("-----END ")
            .ok_or("its PEM text is cut off")?;
        let (cipher, body) = split_headers(body);
        let base64: String = body.split_whitespace().collect();
        // The decoder's own error would show a byte of the key.
        let der = BASE64_STANDARD.decode(base64);
        let der = der.map_err(|_| "its PEM text is damaged")?;
        match label {
            "CERTIFICATE" | "X509 CERTIFICATE" => store.certificates.push(der.into()),
            "X509 CRL" => store.revocations.push(der.into()),
            "ENCRYPTED PRIVATE KEY" => store.add_key(decrypt(&der, None, password)),
            _ if !label.ends_with("PRIVATE KEY") => {}
            _ if cipher.is_some() => store.add_key(decrypt(&der, cipher, password)),
            _ => {
                store.add_key(PrivateKeyDer::try_from(der).map_err(|_| "its key is damaged".into()))
            }
        }
    }
    Ok(store)
}

/// The value of a `DEK-Info` header, which is the last, and what follows it.
fn split_headers(body: &str) -> (Option<&str>, &str) {
    let header = body.split_once("DEK-Info:");
    match header.and_then(|(_, rest)| rest.trim_start().split_once(char::is_whitespace)) {
        Some((cipher, rest)) => (Some(cipher), rest),
        None => (None, body),
    }
}

#[cfg(not(feature = "key-stores"))]
fn decrypt(_: &[u8], _: Option<&str>, _: &Password) -> Result<PrivateKeyDer<'static>, String> {
    Err("encrypted keys need ottla's \"key-stores\" feature".to_owned())
}
