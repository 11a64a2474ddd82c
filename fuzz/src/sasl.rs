//! What a broker or a token server says in a login, and what a user's text does to our messages.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use ottla_security::Hidden;
use ottla_security::sasl::jwt::{self, Unsigned};
use ottla_security::sasl::scram::{Hash, Opening, SaltedPassword};
use ottla_security::sasl::{Credential, Password, Token, oauth, plain, quote};

/// Its nonce is `AAAA`.
const RANDOM: &[u8] = &[0; 3];
const CHALLENGE: &[u8] = b"r=AAAAbroker,s=c2FsdA==,i=4096";

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert!(!quote(input).contains(char::is_control));
    let _ = jwt::lifetime(&text, UNIX_EPOCH);

    // Deriving the key is slow on purpose, and reads nothing of the broker's but the salt.
    let key = SaltedPassword(Hidden(vec![7; 32]));
    let opening = |name| Opening::new(Hash::Sha256, name, false, RANDOM);
    let challenge = opening("alice")
        .read(input)
        .or_else(|_| opening("alice").read(CHALLENGE));
    let proof = challenge.unwrap().answer(&key);
    assert!(
        proof.read(input).is_err(),
        "a broker without the key was believed"
    );

    // No text adds a field to a message.
    assert_eq!(count(&opening(&text).message(), b','), 3);
    let login = Password {
        username: text.to_string(),
        password: Hidden(text.to_string()),
    };
    assert!(plain(&login).iter().all(|message| count(message, 0) == 2));
    let (name, value) = text.split_once('=').unwrap_or(("name", "value"));
    let extensions = BTreeMap::from([(name.to_owned(), value.to_owned())]);
    let token = Token {
        value: Hidden(value.to_owned()),
        extensions,
    };
    let message = oauth::message(&token, &BTreeMap::new());
    assert!(message.iter().all(|message| count(message, 1) == 4));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let unsigned = Unsigned::from_librdkafka("principal=alice").unwrap();
    let Credential::Token(token) = unsigned.issue(UNIX_EPOCH).credential else {
        unreachable!("it issues tokens");
    };
    let texts = [
        CHALLENGE,
        b"v=c2lnbmF0dXJl",
        b"e=invalid-proof",
        token.value.0.as_bytes(),
    ];
    texts.map(Vec::from).into()
}

fn count(message: &[u8], separator: u8) -> usize {
    message.iter().filter(|byte| **byte == separator).count()
}
