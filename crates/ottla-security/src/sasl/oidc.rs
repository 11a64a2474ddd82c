//! Tokens from an OpenID Connect provider, by the client credentials grant (KIP-768).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ottla_protocol::{Failure, Kind};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Credential, Issued, Token, jwt, quote, url_encode};
use crate::{Hidden, tls};

const MAX_REPLY_BYTES: u64 = 1 << 20;
const URL_SETTING: &str = "sasl.oauthbearer.token.endpoint.url";

/// How to get tokens.
#[derive(Debug, Clone)]
pub struct ClientCredentials {
    /// The token endpoint.
    pub url: String,
    /// Who asks.
    pub client_id: String,
    /// The proof of that.
    pub client_secret: Hidden,
    /// What is asked for.
    pub scope: Option<String>,
    /// Whether the id and the secret are percent-encoded, as RFC 6749 asks and not all servers expect.
    pub encodes_header: bool,
    /// The CAs of the endpoint. With none, the system's.
    pub trust: Vec<tls::Source>,
    /// Limits a whole request.
    pub timeout: Duration,
}

impl ClientCredentials {
    /// Asks for a token, and blocks. A failure is retriable unless the server refused the client.
    pub fn fetch(&self) -> Result<Issued, Failure> {
        let (status, body) = self.post()?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            return Err(self.refusal(status, &reply));
        }
        let Some(token) = reply["access_token"].as_str() else {
            let message =
                format!("the token server's reply has no access_token; check {URL_SETTING}");
            return Err(Failure::new(Kind::Authentication, message));
        };
        // Some servers write the number as a string.
        let seconds = &reply["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let claimed = jwt::lifetime(token, SystemTime::now());
        Ok(Issued {
            credential: Credential::Token(Token {
                value: token.into(),
                extensions: BTreeMap::new(),
            }),
            lifetime: seconds.map(Duration::from_secs).or(claimed),
        })
    }

    fn post(&self) -> Result<(StatusCode, Vec<u8>), Failure> {
        let mut form = "grant_type=client_credentials".to_owned();
        if let Some(scope) = &self.scope {
            form += &format!("&scope={}", url_encode(scope));
        }
        let unreachable = |error: ureq::Error| {
            let message = format!("cannot get a token from the server in {URL_SETTING}");
            let failure = Failure::new(Kind::Authentication, message);
            failure.caused_by(error).passing()
        };
        let mut response = self
            .agent()?
            .post(&self.url)
            .header("Authorization", self.authorization())
            .header("Accept", "application/json")
            .content_type("application/x-www-form-urlencoded")
            .send(form)
            .map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES);
        let body = body.read_to_vec().map_err(unreachable)?;
        Ok((response.status(), body))
    }

    fn agent(&self) -> Result<Agent, Failure> {
        let config = Agent::config_builder()
            .timeout_global(Some(self.timeout))
            .http_status_as_error(false)
            // The secret is for this server alone.
            .max_redirects(0)
            .user_agent(concat!("ottla/", env!("CARGO_PKG_VERSION")));
        let url = self.url.parse::<Uri>().unwrap_or_default();
        let config = match url.scheme_str() {
            // A proxy would see the secret in the clear.
            Some("http") => config.proxy(None),
            Some("https") => config.tls_config(self.tls()?),
            _ => {
                let message = format!("{URL_SETTING} is not an https:, http: or file: URL");
                return Err(Failure::new(Kind::Config, message));
            }
        };
        Ok(config.build().into())
    }

    fn tls(&self) -> Result<TlsConfig, Failure> {
        let trusted = tls::read_trusted(&self.trust)?;
        let trusted = trusted
            .iter()
            .map(|der| Certificate::from_der(der).to_owned());
        Ok(TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(trusted.collect())))
            .unversioned_rustls_crypto_provider(Arc::new(tls::cryptography()?))
            .build())
    }

    fn authorization(&self) -> String {
        let (id, secret) = (&self.client_id, &self.client_secret.0);
        let pair = match self.encodes_header {
            true => format!("{}:{}", url_encode(id), url_encode(secret)),
            false => format!("{id}:{secret}"),
        };
        format!("Basic {}", BASE64_STANDARD.encode(pair))
    }

    fn refusal(&self, status: StatusCode, reply: &Value) -> Failure {
        let mut message = format!("the token server answered {status}");
        for field in ["error", "error_description"] {
            if let Some(words) = reply[field].as_str() {
                let words = words.replace(&self.client_secret.0, "[hidden]");
                message += &format!(": {}", quote(words.as_bytes()));
            }
        }
        let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS];
        if status.is_server_error() || is_busy.contains(&status) {
            return Failure::new(Kind::Authentication, message).passing();
        }
        message += &format!("; check the client's id, secret and scope, and {URL_SETTING}");
        Failure::new(Kind::Authentication, message)
    }
}
