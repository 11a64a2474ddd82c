//! The `sasl.*` settings, and `sasl.jaas.config`'s options.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_connection::{Authentication, Mechanism, Sasl, Supply};
use ottla_security::Hidden;
use ottla_security::sasl::scram::Hash;
use ottla_security::sasl::{Credential, Password, jaas};
use tokio::runtime::Handle;

use super::{NamedMechanism, SaslMechanism, secret, text};
use crate::credentials::OwnProvider;
use crate::{Config, Error, Result};

const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM";
/// Kafka's own, whose mechanism is the one in `sasl.mechanism`.
const LOGIN_MODULES: [&str; 4] = [
    "PlainLoginModule",
    "ScramLoginModule",
    "OAuthBearerLoginModule",
    "IAMLoginModule",
];
/// Classes that do what ottla does by itself.
const KNOWN_HANDLERS: [&str; 5] = [
    "OAuthBearerLoginCallbackHandler",
    "OAuthBearerSaslClientCallbackHandler",
    "OAuthBearerUnsecuredLoginCallbackHandler",
    "SaslClientCallbackHandler",
    "IAMClientCallbackHandler",
];
/// It wraps an IAM signature in a token. A listener that takes those takes AWS_MSK_IAM too.
const IAM_TOKEN_HANDLER: &str = "IAMOAuthBearerLoginCallbackHandler";

/// The options of the login module in `sasl.jaas.config`.
#[derive(Default)]
pub(super) struct JaasOptions(pub(super) BTreeMap<String, Hidden>);

impl Config {
    pub(super) fn for_sasl(&self) -> Result<Arc<dyn Authentication>> {
        let named = self.mechanism()?;
        let jaas = self.jaas_options()?;
        let scram = |hash| Mechanism::Scram {
            hash,
            is_delegation_token: jaas.is_on("tokenauth"),
        };
        let mechanism = match named {
            SaslMechanism::Plain => Mechanism::Plain,
            SaslMechanism::ScramSha256 => scram(Hash::Sha256),
            SaslMechanism::ScramSha512 => scram(Hash::Sha512),
            SaslMechanism::OAuthBearer => Mechanism::OAuthBearer {
                extensions: self.extensions(&jaas)?,
            },
            #[cfg(feature = "msk-iam")]
            SaslMechanism::AwsMskIam => Mechanism::AwsMskIam {
                region: text(&self.values.sasl_aws_region).map(str::to_owned),
            },
            #[cfg(not(feature = "msk-iam"))]
            SaslMechanism::AwsMskIam => return Err(super::needs_feature("AWS_MSK_IAM", "msk-iam")),
        };
        let supply = match &self.hooks.provider {
            Some(provider) => own_supply(provider, &mechanism)?,
            None => self.supply(&mechanism, &jaas)?,
        };
        Ok(Arc::new(Sasl::new(mechanism, supply)))
    }

    fn mechanism(&self) -> Result<SaslMechanism> {
        match self.values.sasl_mechanism {
            Some(NamedMechanism::Supported(SaslMechanism::OAuthBearer))
                if self.handlers().any(|(_, class)| class == IAM_TOKEN_HANDLER) =>
            {
                Ok(SaslMechanism::AwsMskIam)
            }
            Some(NamedMechanism::Supported(mechanism)) => Ok(mechanism),
            Some(NamedMechanism::Gssapi) => Err(Error::config(format!(
                "GSSAPI (Kerberos) is not supported; set sasl.mechanism to {MECHANISMS}"
            ))),
            None => Err(Error::config(format!(
                "sasl.mechanism is not set, and other clients' default, GSSAPI (Kerberos), is not \
                 supported; set it to {MECHANISMS}"
            ))),
        }
    }

    fn jaas_options(&self) -> Result<JaasOptions> {
        let Some(text) = secret(&self.values.sasl_jaas_config) else {
            return Ok(JaasOptions::default());
        };
        let problem = |what| Error::config(format!("cannot use sasl.jaas.config: {what}"));
        let entry = jaas::parse(text).map_err(problem)?;
        match entry.module.as_str() {
            "Krb5LoginModule" => Err(problem(
                "it is for GSSAPI (Kerberos), which is not supported",
            )),
            module if LOGIN_MODULES.contains(&module) || self.hooks.provider.is_some() => {
                Ok(JaasOptions(entry.options))
            }
            _ => Err(problem(
                "its login module is not one of Kafka's, and Java's classes cannot run here; fetch \
                 the credentials in a provider",
            )),
        }
    }

    /// Each callback handler's setting, and its class without the package.
    pub(super) fn handlers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let values = &self.values;
        let settings = [
            (
                "sasl.login.callback.handler.class",
                &values.sasl_login_callback_handler,
            ),
            (
                "sasl.client.callback.handler.class",
                &values.sasl_client_callback_handler,
            ),
        ];
        let classes = settings.into_iter();
        classes
            .filter_map(|(setting, class)| Some((setting, text(class)?.rsplit(['.', '$']).next()?)))
    }

    /// The credentials that the settings themselves lead to.
    fn supply(&self, mechanism: &Mechanism, jaas: &JaasOptions) -> Result<Supply> {
        let is_known = |class| KNOWN_HANDLERS.contains(&class) || class == IAM_TOKEN_HANDLER;
        if let Some((setting, class)) = self.handlers().find(|(_, class)| !is_known(class)) {
            return Err(Error::config(format!(
                "{setting} names {class}, and Java's classes cannot run here; fetch the credentials \
                 in Config::token_provider or Config::login_provider"
            )));
        }
        match mechanism {
            Mechanism::Plain | Mechanism::Scram { .. } => self.password_supply(jaas),
            Mechanism::OAuthBearer { .. } => self.token_supply(jaas),
            #[cfg(feature = "msk-iam")]
            Mechanism::AwsMskIam { .. } => aws_supply(jaas),
        }
    }

    fn password_supply(&self, jaas: &JaasOptions) -> Result<Supply> {
        let values = &self.values;
        let username = jaas.require("username", "sasl.username", text(&values.sasl_username))?;
        let password = jaas.require("password", "sasl.password", secret(&values.sasl_password))?;
        Ok(Supply::fixed(Credential::Password(Password {
            username: username.to_owned(),
            password: password.into(),
        })))
    }
}

impl JaasOptions {
    pub(super) fn get(&self, option: &str) -> Option<&str> {
        let value = self.0.get(option).map(|value| value.0.as_str());
        value.filter(|value| !value.is_empty())
    }

    fn is_on(&self, option: &str) -> bool {
        self.get(option)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A value that may be given as an option or as a setting of its own.
    pub(super) fn either<'a>(
        &'a self,
        option: &str,
        setting: &str,
        value: Option<&'a str>,
    ) -> Result<Option<&'a str>> {
        match (value, self.get(option)) {
            (Some(own), Some(optional)) if own != optional => Err(Error::config(format!(
                "{setting} and the option {option} in sasl.jaas.config disagree; keep one"
            ))),
            (own, optional) => Ok(own.or(optional)),
        }
    }

    pub(super) fn require<'a>(
        &'a self,
        option: &str,
        setting: &str,
        value: Option<&'a str>,
    ) -> Result<&'a str> {
        self.either(option, setting, value)?.ok_or_else(|| {
            Error::config(format!(
                "this sasl.mechanism needs {setting}, or the option {option} in sasl.jaas.config"
            ))
        })
    }
}

fn own_supply(provider: &OwnProvider, mechanism: &Mechanism) -> Result<Supply> {
    let provider = match (provider, mechanism) {
        (OwnProvider::Login(provider), Mechanism::Plain | Mechanism::Scram { .. }) => provider,
        (OwnProvider::Token(provider), Mechanism::OAuthBearer { .. }) => provider,
        #[cfg(feature = "msk-iam")]
        (OwnProvider::Aws(provider), Mechanism::AwsMskIam { .. }) => provider,
        _ => {
            return Err(Error::config(
                "the credential provider does not fit sasl.mechanism: PLAIN and SCRAM take a \
                 login_provider, OAUTHBEARER a token_provider, and AWS_MSK_IAM an \
                 aws_credentials_provider",
            ));
        }
    };
    let runtime = Handle::try_current().map_err(|_| {
        Error::config("a credential provider needs Client::connect to be called on a tokio runtime")
    })?;
    Ok(Supply::on(runtime, provider.clone()))
}

#[cfg(feature = "msk-iam")]
fn aws_supply(jaas: &JaasOptions) -> Result<Supply> {
    use ottla_protocol::{Failure, Kind};
    use ottla_security::sasl::msk::keys_from_environment;

    // The environment's keys would log in as someone else.
    let mut identities = ["awsProfileName", "awsRoleArn"].into_iter();
    if let Some(option) = identities.find(|option| jaas.get(option).is_some()) {
        return Err(Error::config(format!(
            "the option {option} in sasl.jaas.config needs the AWS SDK; fetch those credentials in \
             Config::aws_credentials_provider"
        )));
    }
    let keys = || keys_from_environment().map_err(|why| Failure::new(Kind::Config, why));
    Ok(Supply::blocking(keys))
}
