//! OAUTHBEARER (RFC 7628), with extensions (KIP-342).

use std::collections::BTreeMap;

use super::Token;

/// A broker explains a refusal in a challenge, and fails the exchange only after this answer.
pub const ACKNOWLEDGEMENT: &[u8] = b"\x01";

/// The client's first message. The token's own extensions win over the `configured` ones.
pub fn message(token: &Token, configured: &BTreeMap<String, String>) -> Result<Vec<u8>, String> {
    let value = &token.value.0;
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the token is empty, or has a space or a character that no token has".into());
    }
    let mut message = format!("n,,\x01auth=Bearer {value}\x01");
    let extensions: BTreeMap<_, _> = configured.iter().chain(&token.extensions).collect();
    for (name, value) in extensions {
        check_extension(name, value)?;
        message += &format!("{name}={value}\x01");
    }
    message.push('\x01');
    Ok(message.into_bytes())
}

/// Refuses an extension that a broker would misread.
pub fn check_extension(name: &str, value: &str) -> Result<(), String> {
    if name.is_empty() || name == "auth" || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(format!(
            "{name:?} cannot name a SASL extension: use letters only, and not \"auth\""
        ));
    }
    let is_allowed = |byte: u8| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte);
    if value.is_empty() || !value.bytes().all(is_allowed) {
        return Err(format!(
            "the SASL extension {name} needs a value of printable ASCII"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        let pairs = pairs.iter();
        pairs
            .map(|&(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn token(value: &str, extensions: &[(&str, &str)]) -> Token {
        Token {
            value: value.into(),
            extensions: pairs(extensions),
        }
    }

    #[test]
    fn extensions_follow_the_token() {
        let configured = pairs(&[("logicalCluster", "lkc-1"), ("pool", "old")]);
        assert_eq!(
            message(&token("a.b.", &[("pool", "new")]), &configured).unwrap(),
            b"n,,\x01auth=Bearer a.b.\x01logicalCluster=lkc-1\x01pool=new\x01\x01"
        );
    }

    #[test]
    fn nothing_can_add_a_field_and_no_error_shows_the_token() {
        for token in [
            token("hush\x01a=b", &[]),
            token("Bearer hush", &[]),
            token("", &[]),
            token("hush", &[("auth", "Bearer other")]),
            token("hush", &[("a=b", "c")]),
            token("hush", &[("a", "b\x01c=d")]),
        ] {
            let error = message(&token, &BTreeMap::new()).unwrap_err();
            assert!(!error.contains("hush"), "{error}");
        }
    }
}
