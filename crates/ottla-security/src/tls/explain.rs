//! Turning a failed handshake into its cause and the setting to change.

use rustls::{AlertDescription, CertificateError, Error};

const TRUST_SETTINGS: &str = "ssl.ca.location or ssl.truststore.location";
const IDENTITY_SETTINGS: &str =
    "ssl.keystore.location, or ssl.certificate.location and ssl.key.location";
const SKIP_NAMES: &str = "set ssl.endpoint.identification.algorithm to none";
const VERSION_SETTINGS: &str = "ssl.enabled.protocols and ssl.cipher.suites";

/// Why a broker and this client will never agree, or `None` if the error may be an accident.
pub fn explain(error: &Error) -> Option<String> {
    match error {
        Error::InvalidCertificate(error) => Some(format!("its certificate {}", certificate(error))),
        Error::AlertReceived(alert) => refusal(*alert),
        Error::PeerIncompatible(why) => Some(format!(
            "it has no TLS version or cipher in common with this client ({why:?}); TLS 1.2 or 1.3 \
             is needed; check {VERSION_SETTINGS}"
        )),
        _ => None,
    }
}

fn certificate(error: &CertificateError) -> String {
    match (error, defect(error)) {
        (CertificateError::UnknownIssuer | CertificateError::BadSignature, _) => format!(
            "was not issued by a trusted CA; set {TRUST_SETTINGS} to the cluster's CA certificate"
        ),
        (
            CertificateError::NotValidForNameContext {
                expected,
                presented,
            },
            _,
        ) => {
            let expected = expected.to_str();
            if presented.is_empty() {
                return format!(
                    "has no subjectAltName, and a common name alone is not accepted; reissue it for \
                     {expected}, or {SKIP_NAMES}"
                );
            }
            format!(
                "is not for the host name {expected} but for {}; use such a name in \
                 bootstrap.servers and advertised.listeners, or {SKIP_NAMES}",
                presented.join(", ")
            )
        }
        (CertificateError::Revoked, _) => "is revoked by ssl.crl.location".to_owned(),
        (CertificateError::UnknownRevocationStatus, _) => {
            "is from a CA for which ssl.crl.location has no list".to_owned()
        }
        (
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. },
            _,
        ) => {
            format!("is out of date; renew it, or check this machine's clock ({error})")
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "is of X.509 version 1, which is not accepted; reissue it with a subjectAltName".into()
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => format!(
            "is a CA's (basicConstraints has CA:TRUE); reissue it, or add that very certificate to \
             {TRUST_SETTINGS}"
        ),
        _ => format!("is not acceptable: {error}"),
    }
}

fn refusal(alert: AlertDescription) -> Option<String> {
    use AlertDescription::*;
    match alert {
        // Java sends the first of these for a missing certificate too.
        BadCertificate
        | CertificateRequired
        | CertificateUnknown
        | CertificateExpired
        | CertificateRevoked
        | UnsupportedCertificate
        | UnknownCA
        | AccessDenied => Some(format!(
            "it wants a valid client certificate from a CA that it trusts (TLS alert {alert:?}); \
             check {IDENTITY_SETTINGS}"
        )),
        HandshakeFailure | ProtocolVersion | InsufficientSecurity => Some(format!(
            "it refused the handshake (TLS alert {alert:?}); check {VERSION_SETTINGS}, and if it \
             wants a client certificate, {IDENTITY_SETTINGS}"
        )),
        UnrecognisedName => {
            Some("it does not serve this host name; check bootstrap.servers".into())
        }
        _ => None,
    }
}

/// A defect for which rustls has no name of its own.
pub(super) fn defect(error: &CertificateError) -> Option<&webpki::Error> {
    match error {
        CertificateError::Other(other) => other.0.downcast_ref(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rustls::PeerIncompatible::NoCipherSuitesInCommon;

    use super::*;

    #[test]
    fn a_refusal_names_its_setting_and_an_accident_is_none() {
        let alert = Error::AlertReceived;
        for (error, setting) in [
            (alert(AlertDescription::UnknownCA), "ssl.keystore.location"),
            (
                alert(AlertDescription::ProtocolVersion),
                "ssl.enabled.protocols",
            ),
            (
                alert(AlertDescription::UnrecognisedName),
                "bootstrap.servers",
            ),
            (NoCipherSuitesInCommon.into(), "ssl.cipher.suites"),
            (
                CertificateError::UnknownRevocationStatus.into(),
                "ssl.crl.location",
            ),
        ] {
            assert!(explain(&error).unwrap().contains(setting), "{error}");
        }
        assert_eq!(explain(&alert(AlertDescription::InternalError)), None);
    }
}
