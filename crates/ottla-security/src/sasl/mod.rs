//! SASL: credentials, and the messages of each mechanism.
//!
//! Errors are text that a connection puts in its own failure. None contains a secret.

pub mod jaas;
pub mod jwt;
#[cfg(feature = "msk-iam")]
pub mod msk;
pub mod oauth;
#[cfg(feature = "oidc")]
pub mod oidc;
pub mod scram;
#[cfg(feature = "msk-iam")]
mod sigv4;

use std::collections::BTreeMap;
use std::time::Duration;

use hmac::{EagerHash, Hmac, KeyInit, Mac};

use crate::Hidden;

/// What proves who the client is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Credential {
    /// For PLAIN and SCRAM.
    Password(Password),
    /// For OAUTHBEARER.
    Token(Token),
    /// For AWS_MSK_IAM.
    Aws(AwsKeys),
}

/// A credential as its source gave it.
#[derive(Debug, Clone)]
pub struct Issued {
    /// The credential.
    pub credential: Credential,
    /// How much longer it is valid, if that is known.
    pub lifetime: Option<Duration>,
}

/// A user name with its password.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Password {
    pub username: String,
    pub password: Hidden,
}

/// A bearer token with its SASL extensions (KIP-342).
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Token {
    pub value: Hidden,
    pub extensions: BTreeMap<String, String>,
}

/// An AWS access key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: Hidden,
    pub session_token: Option<Hidden>,
}

/// The one message of PLAIN (RFC 4616).
pub fn plain(Password { username, password }: &Password) -> Result<Vec<u8>, String> {
    if username.contains('\0') || password.0.contains('\0') {
        return Err("PLAIN cannot carry a user name or password with a NUL in it".to_owned());
    }
    Ok(format!("\0{username}\0{}", password.0).into_bytes())
}

/// A peer's words, made fit for one line of a log.
pub fn quote(words: &[u8]) -> String {
    const MAX_BYTES: usize = 500;
    let words = String::from_utf8_lossy(&words[..words.len().min(MAX_BYTES)]);
    words.replace(char::is_control, " ")
}

fn hmac<H: EagerHash>(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

/// Percent-encodes all but RFC 3986's unreserved characters.
#[cfg(any(feature = "msk-iam", feature = "oidc"))]
fn url_encode(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_refuses_a_password_that_would_add_a_field() {
        let login = |password: &str| Password {
            username: "tim".into(),
            password: password.into(),
        };
        assert_eq!(plain(&login("tanstaaf")).unwrap(), b"\0tim\0tanstaaf");
        assert!(plain(&login("a\0b")).is_err());
    }

    #[test]
    fn a_peers_words_stay_on_one_short_line() {
        assert_eq!(quote(b"no\r\nway\x1b"), "no  way ");
        assert_eq!(quote(&[b'a'; 9000]).len(), 500);
    }
}
