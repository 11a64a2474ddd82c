//! SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and no SASLprep.
//!
//! [`Opening`], [`Challenge`] and [`Proof`] are the three states of an exchange.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256, Sha512};

use super::{hmac, quote};
use crate::Hidden;

/// Fewer would let whoever poses as a broker guess the password cheaply (RFC 7677). More would let
/// it burn a processor; Kafka itself stores at most 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=1_000_000;

/// The hash of a SCRAM mechanism.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Hash {
    Sha256,
    Sha512,
}

/// The client has a first message to send.
#[derive(Debug)]
pub struct Opening {
    hash: Hash,
    nonce: String,
    bare_message: String,
}

/// The broker has said how it salts the password.
#[derive(Debug)]
pub struct Challenge {
    /// How to derive the key that [`Challenge::answer`] needs.
    pub salting: Salting,
    nonce: String,
    transcript: String,
}

/// The client has a last message to send.
#[derive(Debug)]
pub struct Proof {
    message: Hidden,
    server_signature: Hidden<Vec<u8>>,
}

/// With a password, all that a [`SaltedPassword`] depends on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Salting {
    hash: Hash,
    salt: Vec<u8>,
    iterations: u32,
}

/// The result of the slow step, which is worth keeping.
#[derive(Debug, Clone)]
pub struct SaltedPassword(pub Hidden<Vec<u8>>);

impl Opening {
    /// Begins with fresh `random` bytes. A delegation token's id stands in for a user name (KIP-48).
    pub fn new(hash: Hash, username: &str, is_delegation_token: bool, random: &[u8]) -> Self {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        let nonce = BASE64_STANDARD.encode(random);
        let extension = if is_delegation_token {
            ",tokenauth=true"
        } else {
            ""
        };
        Self {
            hash,
            bare_message: format!("n={username},r={nonce}{extension}"),
            nonce,
        }
    }

    /// What to send.
    pub fn message(&self) -> Vec<u8> {
        format!("n,,{}", self.bare_message).into_bytes()
    }

    /// Reads the broker's reply.
    pub fn read(self, reply: &[u8]) -> Result<Challenge, String> {
        let malformed = || "its SCRAM challenge is malformed".to_owned();
        let reply = str::from_utf8(reply).map_err(|_| malformed())?;
        let mut fields = reply.split(',');
        let mut field = |name| {
            let value = fields.next().and_then(|field| field.strip_prefix(name));
            value.ok_or_else(malformed)
        };
        let nonce = field("r=")?;
        let salt = BASE64_STANDARD.decode(field("s=")?);
        let iterations: u32 = field("i=")?.parse().map_err(|_| malformed())?;
        if !nonce.starts_with(&self.nonce) || nonce == self.nonce {
            return Err("its SCRAM nonce does not continue the client's".to_owned());
        }
        if !ITERATIONS.contains(&iterations) {
            return Err(format!(
                "it asks for {iterations} SCRAM iterations, and only {} to {} are safe",
                ITERATIONS.start(),
                ITERATIONS.end()
            ));
        }
        Ok(Challenge {
            salting: Salting {
                hash: self.hash,
                salt: salt.map_err(|_| malformed())?,
                iterations,
            },
            nonce: nonce.to_owned(),
            transcript: format!("{},{reply}", self.bare_message),
        })
    }
}

impl Salting {
    /// For a password that a broker is to store.
    pub fn new(hash: Hash, salt: Vec<u8>, iterations: u32) -> Self {
        Self {
            hash,
            salt,
            iterations,
        }
    }

    /// Runs PBKDF2, which blocks for milliseconds at least.
    pub fn derive(&self, password: &Hidden) -> SaltedPassword {
        let (password, salt, rounds) = (password.0.as_bytes(), &self.salt, self.iterations);
        SaltedPassword(Hidden(match self.hash {
            Hash::Sha256 => pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, salt, rounds).into(),
            Hash::Sha512 => pbkdf2::pbkdf2_hmac_array::<Sha512, 64>(password, salt, rounds).into(),
        }))
    }
}

impl Challenge {
    /// Proves that the client knows the password.
    pub fn answer(self, SaltedPassword(Hidden(salted)): &SaltedPassword) -> Proof {
        let hash = self.salting.hash;
        // Newer brokers refuse any nonce but the very one that they sent.
        let without_proof = format!("c=biws,r={}", self.nonce);
        let transcript = format!("{},{without_proof}", self.transcript);

        let client_key = hash.hmac(salted, b"Client Key");
        let signature = hash.hmac(&hash.digest(&client_key), transcript.as_bytes());
        let pairs = client_key.iter().zip(signature);
        let proof: Vec<u8> = pairs.map(|(key, signature)| key ^ signature).collect();
        let server_key = hash.hmac(salted, b"Server Key");
        let proof = BASE64_STANDARD.encode(proof);
        Proof {
            message: Hidden(format!("{without_proof},p={proof}")),
            server_signature: Hidden(hash.hmac(&server_key, transcript.as_bytes())),
        }
    }
}

impl Proof {
    /// What to send.
    pub fn message(&self) -> Vec<u8> {
        self.message.0.clone().into_bytes()
    }

    /// Checks that the broker knows the password too.
    pub fn read(self, reply: &[u8]) -> Result<(), String> {
        let field = reply.split(|byte| *byte == b',').next().unwrap_or_default();
        if let Some(reason) = field.strip_prefix(b"e=") {
            return Err(format!("it ended SCRAM with the error {}", quote(reason)));
        }
        let signature = field.strip_prefix(b"v=");
        let signature = signature.and_then(|text| BASE64_STANDARD.decode(text).ok());
        if signature != Some(self.server_signature.0) {
            return Err("its SCRAM signature is wrong, so it does not know the password".into());
        }
        Ok(())
    }
}

impl Hash {
    fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => hmac::<Sha256>(key, message),
            Self::Sha512 => hmac::<Sha512>(key, message),
        }
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example of RFC 7677, section 3.
    const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

    fn opening(username: &str) -> Opening {
        let random = BASE64_STANDARD.decode(CLIENT_NONCE).unwrap();
        Opening::new(Hash::Sha256, username, false, &random)
    }

    fn proof() -> Proof {
        let reply = format!("r={NONCE},s={SALT},i=4096");
        let challenge = opening("user").read(reply.as_bytes()).unwrap();
        let salted = challenge.salting.derive(&"pencil".into());
        challenge.answer(&salted)
    }

    #[test]
    fn the_rfcs_exchange_is_reproduced() {
        assert_eq!(
            opening("user").message(),
            b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
        );
        let expected = format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let proof = proof();
        assert_eq!(proof.message(), expected.as_bytes());
        let signature = b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert_eq!(proof.read(signature), Ok(()));
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        let forged = "v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        for reply in [forged, "v=", "", "e=invalid-proof"] {
            assert!(proof().read(reply.as_bytes()).is_err(), "{reply}");
        }
    }

    #[test]
    fn user_names_are_escaped_and_delegation_tokens_marked() {
        assert!(opening("a=b,c").message().starts_with(b"n,,n=a=3Db=2Cc,r="));
        let token = Opening::new(Hash::Sha512, "id", true, b"abc");
        assert_eq!(token.message(), b"n,,n=id,r=YWJj,tokenauth=true");
    }

    #[test]
    fn unsafe_challenges_are_refused_by_name() {
        for (reply, cause) in [
            (format!("r=other,s={SALT},i=4096"), "nonce"),
            (format!("r={CLIENT_NONCE},s={SALT},i=4096"), "nonce"),
            (
                format!("r={NONCE},s={SALT},i=4095"),
                "4095 SCRAM iterations",
            ),
            (format!("r={NONCE},s={SALT},i=1000001"), "iterations"),
            (format!("m=must,r={NONCE},s={SALT},i=4096"), "malformed"),
            (format!("r={NONCE},s=?,i=4096"), "malformed"),
            (String::new(), "malformed"),
        ] {
            let error = opening("user").read(reply.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{reply}: {error}");
        }
    }
}
