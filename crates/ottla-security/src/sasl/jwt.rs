//! The little that a client needs of JSON Web Tokens: when one expires, and the unsigned ones that
//! Kafka accepts for development.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use super::{Credential, Issued, Token};
use crate::Hidden;

/// The default of Java's client and of librdkafka.
const UNSIGNED_LIFETIME: Duration = Duration::from_secs(3600);

/// Describes unsigned tokens.
#[derive(Debug, Clone)]
pub struct Unsigned {
    claims: Map<String, Value>,
    lifetime: Duration,
    extensions: BTreeMap<String, String>,
}

impl Unsigned {
    /// Reads the `unsecuredLogin…` options of a JAAS entry. Gives `None` if they make no claim.
    pub fn from_jaas(options: &BTreeMap<String, Hidden>) -> Result<Option<Self>, String> {
        let mut unsigned = Self::new();
        for (option, Hidden(value)) in options {
            let (kind, name) = option.split_once('_').unwrap_or((option, ""));
            let claim = match kind {
                "unsecuredLoginStringClaim" => value.as_str().into(),
                "unsecuredLoginNumberClaim" => number::<f64>(option, value)?.into(),
                // A list begins with its own separator.
                "unsecuredLoginListClaim" => match value.chars().next() {
                    Some(separator) => value.split(separator).skip(1).collect(),
                    None => Value::Array(Vec::new()),
                },
                "unsecuredLoginExtension" => {
                    unsigned.extensions.insert(name.into(), value.clone());
                    continue;
                }
                "unsecuredLoginLifetimeSeconds" => {
                    unsigned.lifetime = Duration::from_secs(number(option, value)?);
                    continue;
                }
                _ => continue,
            };
            unsigned.claims.insert(name.to_owned(), claim);
        }
        Ok(Some(unsigned).filter(|unsigned| !unsigned.claims.is_empty()))
    }

    /// Reads librdkafka's form, such as `principal=alice scope=a,b lifeSeconds=600`.
    pub fn from_librdkafka(text: &str) -> Result<Self, String> {
        let mut unsigned = Self::new();
        let (mut principal_claim, mut scope_claim) = ("sub", "scope");
        let (mut principal, mut scope) = (None, None);
        for pair in text.split_whitespace() {
            let option = pair.split_once('=');
            match option.ok_or("it is not a list of name=value")? {
                ("principalClaimName", name) => principal_claim = name,
                ("scopeClaimName", name) => scope_claim = name,
                ("principal", value) => principal = Some(value),
                ("scope", value) => scope = Some(value.split(',').collect::<Value>()),
                (name @ "lifeSeconds", value) => {
                    unsigned.lifetime = Duration::from_secs(number(name, value)?);
                }
                (name, value) => {
                    let extension = name.strip_prefix("extension_");
                    let extension =
                        extension.ok_or(format!("{name:?} is not one of its options"))?;
                    unsigned.extensions.insert(extension.into(), value.into());
                }
            }
        }
        let principal = principal.ok_or("it lacks principal=NAME")?;
        let claims = &mut unsigned.claims;
        claims.insert(principal_claim.to_owned(), principal.into());
        claims.extend(scope.map(|scope| (scope_claim.to_owned(), scope)));
        Ok(unsigned)
    }

    /// A token that is valid from `now`.
    pub fn issue(&self, now: SystemTime) -> Issued {
        let issued_at = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let expires_at = issued_at.saturating_add(self.lifetime);
        let mut claims = self.claims.clone();
        // A broker's clock stops at milliseconds, and it would take a finer time to be in the future.
        claims.insert("iat".to_owned(), issued_at.as_secs().into());
        claims.insert("exp".to_owned(), expires_at.as_secs_f64().into());
        let header = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#);
        let claims = BASE64_URL_SAFE_NO_PAD.encode(Value::Object(claims).to_string());
        Issued {
            credential: Credential::Token(Token {
                value: Hidden(format!("{header}.{claims}.")),
                extensions: self.extensions.clone(),
            }),
            lifetime: Some(self.lifetime),
        }
    }

    fn new() -> Self {
        Self {
            claims: Map::new(),
            lifetime: UNSIGNED_LIFETIME,
            extensions: BTreeMap::new(),
        }
    }
}

/// How much longer a token is valid, if it is a JWT that says so. Its signature is the broker's
/// business.
pub fn lifetime(token: &str, now: SystemTime) -> Option<Duration> {
    let claims = token.split('.').nth(1)?.trim_end_matches('=');
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let expires_at = Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?;
    Some(expires_at.saturating_sub(now.duration_since(UNIX_EPOCH).ok()?))
}

fn number<T: std::str::FromStr>(option: &str, value: &str) -> Result<T, String> {
    value
        .parse()
        .map_err(|_| format!("{option} needs a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_dialects_describe_the_same_token() {
        let options = [
            ("unsecuredLoginStringClaim_sub", "al\"ice"),
            ("unsecuredLoginListClaim_scope", "|a|b"),
            ("unsecuredLoginLifetimeSeconds", "60"),
            ("unsecuredLoginExtension_trace", "1"),
        ];
        let options = options.map(|(name, value)| (name.to_owned(), value.into()));
        let java = Unsigned::from_jaas(&options.into()).unwrap().unwrap();
        let text = "principal=al\"ice scope=a,b lifeSeconds=60 extension_trace=1";
        let librdkafka = Unsigned::from_librdkafka(text).unwrap();

        let now = UNIX_EPOCH + Duration::from_secs(1000);
        assert_eq!(java.issue(now).credential, librdkafka.issue(now).credential);
        let Credential::Token(token) = java.issue(now).credential else {
            panic!("not a token");
        };
        let later = now + Duration::from_secs(15);
        assert_eq!(
            lifetime(&token.value.0, later),
            Some(Duration::from_secs(45))
        );
        assert_eq!(lifetime("opaque", now), None);
    }

    #[test]
    fn a_token_is_not_issued_later_than_a_clock_of_milliseconds_shows() {
        let now = UNIX_EPOCH + Duration::from_micros(1_000_000_700);
        let issued = Unsigned::from_librdkafka("principal=a").unwrap().issue(now);
        let Credential::Token(token) = issued.credential else {
            panic!("not a token");
        };
        let claims = token.value.0.split('.').nth(1).unwrap();
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!(claims["iat"], 1000);
    }

    #[test]
    fn a_number_claim_must_be_a_number() {
        let with_level = |value: &str| {
            let option = ("unsecuredLoginNumberClaim_level".to_owned(), value.into());
            Unsigned::from_jaas(&[option].into())
        };
        assert_eq!(with_level("2.5").unwrap().unwrap().claims["level"], 2.5);
        assert!(with_level("high").is_err());
    }
}
