//! SASL exchanges over a connection. `ottla-security` writes and reads each mechanism's messages.

mod exchange;
mod scram;
mod supply;

use std::collections::BTreeMap;
use std::time::Duration;

use ottla_protocol::{Code, Failure};
use ottla_security::sasl::scram::Hash;
#[cfg(feature = "msk-iam")]
use ottla_security::sasl::{AwsKeys, msk};
use ottla_security::sasl::{Credential, Token, oauth, plain};

use self::exchange::Exchange;
use self::scram::SaltedPasswords;
pub use self::supply::{Provider, Supply};
use crate::security::is_refused_login;
use crate::{Authentication, BoxFuture, Connection};

/// A mechanism with its own settings.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Mechanism {
    Plain,
    Scram {
        hash: Hash,
        is_delegation_token: bool,
    },
    OAuthBearer {
        extensions: BTreeMap<String, String>,
    },
    #[cfg(feature = "msk-iam")]
    AwsMskIam {
        region: Option<String>,
    },
}

/// Authenticates with one mechanism, and the credentials that are current each time.
#[derive(Debug)]
pub struct Sasl {
    mechanism: Mechanism,
    supply: Supply,
    salted_passwords: SaltedPasswords,
}

impl Sasl {
    /// The supply must give the kind of credential that the mechanism takes.
    pub fn new(mechanism: Mechanism, supply: Supply) -> Self {
        Self {
            mechanism,
            supply,
            salted_passwords: SaltedPasswords::default(),
        }
    }

    async fn log_in(&self, connection: &Connection) -> Result<Option<Duration>, Failure> {
        // Less than the whole set-up, so that the error can name the provider.
        let patience = connection.options().setup_timeout / 4 * 3;
        let credential = self.supply.get(patience).await?;
        let mut exchange = Exchange::begin(connection, &self.mechanism).await?;
        let proved = self.prove(&mut exchange, &credential).await;
        if proved.as_ref().is_err_and(is_refused_login) {
            self.supply.discard(&credential);
        }
        proved.map(|()| exchange.lifetime())
    }

    async fn prove(
        &self,
        exchange: &mut Exchange<'_>,
        credential: &Credential,
    ) -> Result<(), Failure> {
        match (&self.mechanism, credential) {
            (Mechanism::Plain, Credential::Password(password)) => {
                let message = plain(password).map_err(|why| exchange.failure(why))?;
                exchange.send(message).await.map(drop)
            }
            (
                &Mechanism::Scram {
                    hash,
                    is_delegation_token,
                },
                Credential::Password(password),
            ) => {
                let salted = &self.salted_passwords;
                scram::prove(exchange, hash, is_delegation_token, password, salted).await
            }
            (Mechanism::OAuthBearer { extensions }, Credential::Token(token)) => {
                prove_token(exchange, token, extensions).await
            }
            #[cfg(feature = "msk-iam")]
            (Mechanism::AwsMskIam { region }, Credential::Aws(keys)) => {
                prove_aws_keys(exchange, keys, region.as_deref()).await
            }
            _ => Err(exchange.failure("the credentials are of another mechanism")),
        }
    }
}

async fn prove_token(
    exchange: &mut Exchange<'_>,
    token: &Token,
    extensions: &BTreeMap<String, String>,
) -> Result<(), Failure> {
    let message = oauth::message(token, extensions).map_err(|why| exchange.failure(why))?;
    let reason = exchange.send(message).await?;
    if reason.is_empty() {
        return Ok(());
    }
    // The reason is known by now, however the broker takes this.
    let _ = exchange.send(oauth::ACKNOWLEDGEMENT.to_vec()).await;
    Err(exchange.refusal(Code::SaslAuthenticationFailed, &reason))
}

#[cfg(feature = "msk-iam")]
async fn prove_aws_keys(
    exchange: &mut Exchange<'_>,
    keys: &AwsKeys,
    region: Option<&str>,
) -> Result<(), Failure> {
    let message = msk::message(keys, exchange.host(), region, std::time::SystemTime::now());
    let message = message.map_err(|why| exchange.failure(why))?;
    if exchange.send(message).await?.is_empty() {
        return Err(exchange.failure("it did not confirm the login"));
    }
    Ok(())
}

impl Authentication for Sasl {
    fn authenticate<'a>(
        &'a self,
        connection: &'a Connection,
    ) -> BoxFuture<'a, Result<Option<Duration>, Failure>> {
        Box::pin(self.log_in(connection))
    }
}

impl Mechanism {
    fn name(&self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram {
                hash: Hash::Sha256, ..
            } => "SCRAM-SHA-256",
            Self::Scram {
                hash: Hash::Sha512, ..
            } => "SCRAM-SHA-512",
            Self::OAuthBearer { .. } => "OAUTHBEARER",
            #[cfg(feature = "msk-iam")]
            Self::AwsMskIam { .. } => "AWS_MSK_IAM",
        }
    }

    /// What to check when a broker refuses.
    fn credentials(&self) -> &'static str {
        match self {
            Self::Plain | Self::Scram { .. } => {
                "the user name and password (sasl.username and sasl.password, or sasl.jaas.config)"
            }
            Self::OAuthBearer { .. } => "the token's source and sasl.oauthbearer.extensions",
            #[cfg(feature = "msk-iam")]
            Self::AwsMskIam { .. } => "the AWS credentials, their policy and sasl.aws.region",
        }
    }
}
