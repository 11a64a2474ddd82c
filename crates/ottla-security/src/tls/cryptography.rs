//! Choosing the cryptography. It is always passed to rustls, which panics if it has to choose
//! between two.

use ottla_protocol::{Failure, Kind};
use rustls::SupportedProtocolVersion;
use rustls::crypto::CryptoProvider;

use super::misconfigured;

/// A version of TLS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Version {
    Tls12,
    Tls13,
}

impl Version {
    pub(super) fn for_rustls(self) -> &'static SupportedProtocolVersion {
        match self {
            Self::Tls12 => &rustls::version::TLS12,
            Self::Tls13 => &rustls::version::TLS13,
        }
    }
}

/// The first of aws-lc-rs, ring and graviola that is compiled in and runs on this processor.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and builds far sooner"
)]
pub fn cryptography() -> Result<CryptoProvider, Failure> {
    let providers: &[fn() -> Option<CryptoProvider>] = &[
        #[cfg(feature = "aws-lc-rs")]
        || Some(rustls::crypto::aws_lc_rs::default_provider()),
        #[cfg(feature = "ring")]
        || Some(rustls::crypto::ring::default_provider()),
        #[cfg(all(
            feature = "graviola",
            any(target_arch = "x86_64", target_arch = "aarch64")
        ))]
        || graviola_runs_here().then(rustls_graviola::default_provider),
    ];
    providers.iter().find_map(|provider| provider()).ok_or_else(|| {
        let message = if cfg!(feature = "graviola") {
            "this processor lacks instructions that graviola needs; turn on ottla's \"tls\" feature"
        } else {
            "TLS is not compiled in; turn on ottla's \"tls\" feature"
        };
        Failure::new(Kind::Config, message)
    })
}

/// Graviola panics at its first use on a processor without these.
#[cfg(all(feature = "graviola", target_arch = "x86_64"))]
fn graviola_runs_here() -> bool {
    is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("avx")
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("pclmulqdq")
}

/// Graviola panics at its first use on a processor without these.
#[cfg(all(feature = "graviola", target_arch = "aarch64"))]
fn graviola_runs_here() -> bool {
    use std::arch::is_aarch64_feature_detected;
    is_aarch64_feature_detected!("aes")
        && is_aarch64_feature_detected!("neon")
        && is_aarch64_feature_detected!("pmull")
        && is_aarch64_feature_detected!("sha2")
}

/// The cryptography with only these cipher suites. Those that rustls lacks are not offered.
pub(super) fn with_suites(names: &[String]) -> Result<CryptoProvider, Failure> {
    let mut provider = cryptography()?;
    if names.is_empty() {
        return Ok(provider);
    }
    let known: Vec<String> = provider
        .cipher_suites
        .iter()
        .map(|suite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_"))
        .collect();
    let wanted: Vec<String> = names.iter().map(|name| essence(name)).collect();
    let mut is_wanted = known.iter().map(|name| wanted.contains(&essence(name)));
    provider
        .cipher_suites
        .retain(|_| is_wanted.next() == Some(true));
    // Passing over one of OpenSSL's exclusions could offer a suite that was meant to be off.
    let has_exclusion = names.iter().any(|name| name.starts_with(['!', '-']));
    if has_exclusion || provider.cipher_suites.is_empty() {
        return Err(misconfigured(format!(
            "ssl.cipher.suites must be a plain list with at least one of {}",
            known.join(", ")
        )));
    }
    Ok(provider)
}

/// What IANA's and OpenSSL's names for a suite have in common.
fn essence(name: &str) -> String {
    let name = name.to_ascii_uppercase();
    let words = name.split(['_', '-']);
    let words = words.filter(|word| !["TLS", "WITH"].contains(word));
    words
        .collect::<String>()
        .replace("POLY1305SHA256", "POLY1305")
}

#[cfg(all(test, feature = "ring"))]
mod tests {
    use rustls::CipherSuite::{self, *};

    use super::*;

    fn offered(names: &[&str]) -> Result<Vec<CipherSuite>, Failure> {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        let suites = with_suites(&names)?.cipher_suites;
        Ok(suites.iter().map(|suite| suite.suite()).collect())
    }

    #[test]
    fn only_the_named_suites_are_offered_in_either_spelling() {
        let names = [
            "TLS_AES_256_GCM_SHA384",
            "ECDHE-RSA-CHACHA20-POLY1305",
            "RC4-MD5",
        ];
        let meant = [
            TLS13_AES_256_GCM_SHA384,
            TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        ];
        assert_eq!(offered(&names).unwrap(), meant);
    }

    #[test]
    fn a_list_with_an_exclusion_or_without_a_known_suite_is_refused() {
        assert!(offered(&["TLS_AES_256_GCM_SHA384", "!AES256"]).is_err());
        assert!(offered(&["RC4-MD5"]).is_err());
    }
}
