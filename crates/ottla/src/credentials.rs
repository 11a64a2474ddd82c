//! Credentials that the application fetches itself, because they change while the client runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ottla_connection::{BoxFuture, Provider};
use ottla_protocol::{Failure, Kind};
use ottla_security::Hidden;
use ottla_security::sasl::{self, Credential, Issued, jwt};

use crate::{BoxError, Config, Secret};

/// A user name and its password, for PLAIN and SCRAM; see [`Config::login_provider`].
///
/// It needs the `sasl` feature.
#[derive(Debug, Clone)]
pub struct Login(sasl::Password);

/// A bearer token, for OAUTHBEARER; see [`Config::token_provider`].
///
/// It needs the `sasl` feature.
#[derive(Debug, Clone)]
#[must_use]
pub struct Token {
    token: sasl::Token,
    expires_at: Option<SystemTime>,
}

/// An AWS access key, for AWS_MSK_IAM; see [`Config::aws_credentials_provider`].
///
/// It needs the `msk-iam` feature.
#[cfg(feature = "msk-iam")]
#[derive(Debug, Clone)]
#[must_use]
pub struct AwsCredentials {
    keys: sasl::AwsKeys,
    expires_at: Option<SystemTime>,
}

/// The application's provider, by what it gives.
#[derive(Clone)]
pub(crate) enum OwnProvider {
    Login(Provider),
    Token(Provider),
    #[cfg(feature = "msk-iam")]
    Aws(Provider),
}

impl Config {
    /// Takes the user name and password for PLAIN or SCRAM from `provider`, which is asked for
    /// every login. It runs as a [token provider](Config::token_provider) does.
    ///
    /// It needs the `sasl` feature.
    pub fn login_provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Login, BoxError>> + Send + 'static,
    {
        self.hooks.provider = Some(OwnProvider::Login(adapt(provider, Login::issued)));
        self
    }

    /// Takes OAUTHBEARER's tokens from `provider`.
    ///
    /// It needs the `sasl` feature.
    ///
    /// It runs on the runtime that calls [`Client::connect`](crate::Client::connect), one call at a
    /// time. A token whose expiry is known serves every connection, and is replaced in the
    /// background after 80% of its life, or when a broker refuses it. Otherwise the provider is
    /// asked for every login. While it fails, the last token is used as long as it is valid.
    ///
    /// ```
    /// use ottla::{Config, SaslMechanism, SecurityProtocol, Token};
    ///
    /// # async fn ask_the_vault() -> std::io::Result<String> { Ok(String::new()) }
    /// let config = Config::from("kafka.example.com:9093")
    ///     .security_protocol(SecurityProtocol::SaslSsl)
    ///     .sasl_mechanism(SaslMechanism::OAuthBearer)
    ///     .token_provider(|| async {
    ///         Ok(Token::new(ask_the_vault().await?).extension("logicalCluster", "lkc-123"))
    ///     });
    /// ```
    pub fn token_provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + Send + 'static,
    {
        self.hooks.provider = Some(OwnProvider::Token(adapt(provider, Token::issued)));
        self
    }

    /// Takes the keys for AWS_MSK_IAM from `provider`, instead of from `AWS_ACCESS_KEY_ID`,
    /// `AWS_SECRET_ACCESS_KEY` and `AWS_SESSION_TOKEN`. It runs as a
    /// [token provider](Config::token_provider) does.
    ///
    /// It needs the `msk-iam` feature.
    ///
    /// Keep an assumed role's session name the same, or every change of keys costs a reconnection.
    #[cfg(feature = "msk-iam")]
    pub fn aws_credentials_provider<F>(
        mut self,
        provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<AwsCredentials, BoxError>> + Send + 'static,
    {
        self.hooks.provider = Some(OwnProvider::Aws(adapt(provider, AwsCredentials::issued)));
        self
    }
}

impl Login {
    /// A user name and its password.
    pub fn new(username: impl Into<String>, password: impl Into<Secret>) -> Self {
        Self(sasl::Password {
            username: username.into(),
            password: hide(password),
        })
    }

    fn issued(self) -> Issued {
        Issued {
            credential: Credential::Password(self.0),
            lifetime: None,
        }
    }
}

impl Token {
    /// A token, without the word `Bearer`. If it is a JWT, its expiry is read from it.
    pub fn new(token: impl Into<Secret>) -> Self {
        Self {
            token: sasl::Token {
                value: hide(token),
                extensions: BTreeMap::new(),
            },
            expires_at: None,
        }
    }

    /// Says when it expires.
    pub fn expires_at(mut self, time: SystemTime) -> Self {
        self.expires_at = Some(time);
        self
    }

    /// Adds a SASL extension (KIP-342), whose name is of letters only.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.token.extensions.insert(name.into(), value.into());
        self
    }

    fn issued(self) -> Issued {
        let claimed = jwt::lifetime(&self.token.value.0, SystemTime::now());
        Issued {
            credential: Credential::Token(self.token),
            lifetime: self.expires_at.map(time_until).or(claimed),
        }
    }
}

#[cfg(feature = "msk-iam")]
impl AwsCredentials {
    /// An access key.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<Secret>) -> Self {
        Self {
            keys: sasl::AwsKeys {
                access_key_id: access_key_id.into(),
                secret_access_key: hide(secret_access_key),
                session_token: None,
            },
            expires_at: None,
        }
    }

    /// Adds the token that a temporary key comes with.
    pub fn session_token(mut self, token: impl Into<Secret>) -> Self {
        self.keys.session_token = Some(hide(token));
        self
    }

    /// Says when a temporary key expires.
    pub fn expires_at(mut self, time: SystemTime) -> Self {
        self.expires_at = Some(time);
        self
    }

    fn issued(self) -> Issued {
        Issued {
            credential: Credential::Aws(self.keys),
            lifetime: self.expires_at.map(time_until),
        }
    }
}

fn adapt<T: 'static, F>(
    provider: impl Fn() -> F + Send + Sync + 'static,
    convert: fn(T) -> Issued,
) -> Provider
where
    F: Future<Output = Result<T, BoxError>> + Send + 'static,
{
    Arc::new(move || {
        let provided = provider();
        Box::pin(async move { provided.await.map(convert).map_err(failed) }) as BoxFuture<'_, _>
    })
}

/// Nothing says whether a provider's error will last, and records must outlive one that does not.
fn failed(error: BoxError) -> Failure {
    let cause: Arc<dyn std::error::Error + Send + Sync> = error.into();
    let failure = Failure::new(Kind::Authentication, "the credential provider failed");
    failure.caused_by(cause).passing()
}

fn hide(secret: impl Into<Secret>) -> Hidden {
    secret.into().expose().into()
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}
