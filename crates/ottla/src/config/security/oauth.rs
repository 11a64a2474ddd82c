//! The settings that say where OAUTHBEARER's tokens come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ottla_connection::Supply;
use ottla_protocol::{Failure, Kind};
use ottla_security::read_file;
use ottla_security::sasl::jwt::Unsigned;
use ottla_security::sasl::{Credential, Issued, Token, oauth};

use super::sasl::JaasOptions;
use super::{secret, text};
use crate::{Config, Error, Result};

const URL_SETTING: &str = "sasl.oauthbearer.token.endpoint.url";

impl Config {
    pub(super) fn extensions(&self, jaas: &JaasOptions) -> Result<BTreeMap<String, String>> {
        let mut extensions = BTreeMap::new();
        for (option, value) in &jaas.0 {
            let name = option.strip_prefix("extension_");
            extensions.extend(name.map(|name| (name.to_owned(), value.0.clone())));
        }
        let listed = text(&self.values.sasl_oauthbearer_extensions).unwrap_or_default();
        for pair in listed.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| {
                Error::config("sasl.oauthbearer.extensions is not a list of name=value")
            })?;
            extensions.insert(name.trim().to_owned(), value.trim().to_owned());
        }
        for (name, value) in &extensions {
            oauth::check_extension(name, value).map_err(Error::config)?;
        }
        Ok(extensions)
    }

    pub(super) fn token_supply(&self, jaas: &JaasOptions) -> Result<Supply> {
        if let Some(url) = text(&self.values.sasl_oauthbearer_token_endpoint) {
            let Some(path) = url.strip_prefix("file://").or(url.strip_prefix("file:")) else {
                return self.oidc_supply(url, jaas);
            };
            let path = PathBuf::from(path);
            return Ok(Supply::blocking(move || read_token(&path)));
        }
        match self.unsigned_tokens(jaas)? {
            Some(unsigned) if !self.values.sasl_oauthbearer_oidc().0 => {
                Ok(Supply::blocking(move || {
                    Ok(unsigned.issue(SystemTime::now()))
                }))
            }
            _ => Err(Error::config(format!(
                "OAUTHBEARER has no source of tokens; set {URL_SETTING} or Config::token_provider"
            ))),
        }
    }

    fn unsigned_tokens(&self, jaas: &JaasOptions) -> Result<Option<Unsigned>> {
        let problem = |setting, what| Error::config(format!("cannot use {setting}: {what}"));
        if !self.values.sasl_oauthbearer_unsigned() {
            return Unsigned::from_jaas(&jaas.0).map_err(|what| problem("sasl.jaas.config", what));
        }
        let claims = secret(&self.values.sasl_oauthbearer_config).unwrap_or_default();
        let unsigned = Unsigned::from_librdkafka(claims).map(Some);
        unsigned.map_err(|what| problem("sasl.oauthbearer.config", what))
    }

    #[cfg(not(feature = "oidc"))]
    fn oidc_supply(&self, _: &str, _: &JaasOptions) -> Result<Supply> {
        Err(super::needs_feature(
            &format!("the HTTP client for {URL_SETTING}"),
            "oidc",
        ))
    }

    #[cfg(feature = "oidc")]
    fn oidc_supply(&self, url: &str, jaas: &JaasOptions) -> Result<Supply> {
        let values = &self.values;
        let id = text(&values.sasl_oauthbearer_client_id);
        let id = jaas.require("clientId", "sasl.oauthbearer.client.id", id)?;
        let key = secret(&values.sasl_oauthbearer_client_secret);
        let key = jaas.require("clientSecret", "sasl.oauthbearer.client.secret", key)?;
        let scope = text(&values.sasl_oauthbearer_scope);
        let scope = jaas.either("scope", "sasl.oauthbearer.scope", scope)?;
        let client = ottla_security::sasl::oidc::ClientCredentials {
            url: url.to_owned(),
            client_id: id.to_owned(),
            client_secret: key.into(),
            scope: scope.map(str::to_owned),
            encodes_header: values.sasl_oauthbearer_header_urlencode(),
            trust: self.token_server_trust(jaas)?,
            timeout: values.connection_setup_timeout(),
        };
        Ok(Supply::blocking(move || client.fetch()))
    }

    /// As in both other clients, the brokers' CAs say nothing about the token server.
    #[cfg(feature = "oidc")]
    fn token_server_trust(&self, jaas: &JaasOptions) -> Result<Vec<ottla_security::tls::Source>> {
        use super::path;
        use super::tls::{ca_file, inline, trust_store};

        let is_honoured =
            |option: &str| option.starts_with("ssl.truststore.") || option == "ssl.protocol";
        let mut options = jaas.0.keys().filter(|option| option.starts_with("ssl."));
        if let Some(option) = options.find(|option| !is_honoured(option)) {
            return Err(Error::config(format!(
                "the option {option} in sasl.jaas.config is not supported for the token server; \
                 fetch tokens in Config::token_provider"
            )));
        }
        let store = jaas.get("ssl.truststore.location").map(Path::new);
        let sources = [
            ca_file("https.ca.location", path(&self.values.https_ca_location)),
            inline("https.ca.pem", text(&self.values.https_ca_pem)),
            trust_store(store, jaas.get("ssl.truststore.password")),
            inline(
                "ssl.truststore.certificates",
                jaas.get("ssl.truststore.certificates"),
            ),
        ];
        Ok(sources.into_iter().flatten().collect())
    }
}

/// Whoever writes the file may replace the token at any time, so it is read for every login.
fn read_token(path: &Path) -> Result<Issued, Failure> {
    let bytes = read_file(path).map_err(|error| {
        let message = format!("cannot read {}, which {URL_SETTING} names", path.display());
        Failure::new(Kind::Authentication, message).caused_by(error)
    })?;
    Ok(Issued {
        credential: Credential::Token(Token {
            value: String::from_utf8_lossy(&bytes).trim().into(),
            extensions: BTreeMap::new(),
        }),
        lifetime: None,
    })
}
