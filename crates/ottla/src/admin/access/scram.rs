//! The users who log in with SCRAM.

use std::fmt;
use std::ops::RangeInclusive;

use ottla_protocol::Code;
use ottla_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ottla_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
};
use ottla_security::Hidden;
use ottla_security::sasl::scram::{Hash, Salting};
use tokio::task::spawn_blocking;

use crate::admin::engine::{Answer, Key, Route, Session, accepted, invalid, left_out, text};
use crate::admin::{Admin, Call, Results};
use crate::io::stopped;
use crate::{Result, Secret};

/// What Kafka accepts. The least is its default.
const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
const SALT_LEN: usize = 32;

/// A user may have a password for each of these. It is displayed as in `sasl.mechanism`.
///
/// It needs the `sasl` feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ScramMechanism {
    /// `SCRAM-SHA-256`.
    Sha256 = 1,
    /// `SCRAM-SHA-512`.
    Sha512 = 2,
}

/// A password that the cluster stores.
///
/// It needs the `sasl` feature.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ScramCredential {
    /// Whose it is.
    pub user: String,
    /// What it is for.
    pub mechanism: ScramMechanism,
    /// How often it was hashed.
    pub iterations: u32,
}

/// A password to store. Only a salted hash of it leaves this process.
///
/// It needs the `sasl` feature.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct NewScramCredential {
    user: String,
    mechanism: ScramMechanism,
    password: Secret,
    iterations: u32,
}

type Login = (String, ScramMechanism);

impl Admin {
    /// Every user's SCRAM credentials, in order. It needs Kafka 2.7.
    ///
    /// It needs the `sasl` feature.
    pub fn list_scram_credentials(&self) -> Call<Result<Vec<ScramCredential>>> {
        self.call(async |session| {
            let request = DescribeUserScramCredentialsRequest::default().with_users(None);
            let job = session.about("list", vec!["the SCRAM credentials"]);
            job.since("2.7").once(request, listed).await
        })
    }

    /// Creates users, or replaces their passwords. The brokers take a moment to hear of it. It needs
    /// Kafka 2.7.
    ///
    /// It needs the `sasl` feature.
    pub fn set_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = NewScramCredential>,
    ) -> Call<Results<(String, ScramMechanism)>> {
        let credentials: Vec<_> = credentials.into_iter().collect();
        self.call(async move |session| {
            let mut requests = Vec::new();
            for credential in credentials {
                let login = (credential.user.clone(), credential.mechanism);
                let request = spawn_blocking(move || credential.request()).await;
                requests.push((login, request.unwrap_or_else(|_| Err(stopped()))));
            }
            session.alter_logins("set", requests).await
        })
    }

    /// Deletes users' passwords. Connections that have logged in stay. It needs Kafka 2.7.
    ///
    /// It needs the `sasl` feature.
    pub fn delete_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = (impl Into<String>, ScramMechanism)>,
    ) -> Call<Results<(String, ScramMechanism)>> {
        let requests = credentials.into_iter().map(|(user, mechanism)| {
            let user = user.into();
            let request = text(&user).map(|name| {
                let deletion = ScramCredentialDeletion::default().with_name(name);
                let deletions = vec![deletion.with_mechanism(mechanism as i8)];
                AlterUserScramCredentialsRequest::default().with_deletions(deletions)
            });
            ((user, mechanism), request)
        });
        let requests = requests.collect();
        self.call(async move |session| {
            let deleted = session.alter_logins("delete", requests).await;
            deleted.gone_is_done(&[Code::ResourceNotFound])
        })
    }
}

impl Session {
    /// A request may change only one password of a user.
    async fn alter_logins(
        &self,
        verb: &str,
        requests: Vec<(Login, Answer<AlterUserScramCredentialsRequest>)>,
    ) -> Results<Login> {
        let job = self.job(verb, requests).since("2.7");
        job.changing(|_| Route::Controller)
            .singly(
                |_, request| request.clone(),
                |response| {
                    let result = response.results.first().ok_or_else(left_out)?;
                    accepted(result.error_code, &result.error_message)
                },
            )
            .await
    }
}

fn listed(response: DescribeUserScramCredentialsResponse) -> Answer<Vec<ScramCredential>> {
    accepted(response.error_code, &response.error_message)?;
    let mut credentials = Vec::new();
    for user in &response.results {
        accepted(user.error_code, &user.error_message)?;
        credentials.extend(user.credential_infos.iter().filter_map(|info| {
            let mut known = [ScramMechanism::Sha256, ScramMechanism::Sha512].into_iter();
            Some(ScramCredential {
                user: user.user.to_string(),
                mechanism: known.find(|it| *it as i8 == info.mechanism)?,
                iterations: info.iterations.try_into().ok()?,
            })
        }));
    }
    credentials.sort();
    Ok(credentials)
}

impl NewScramCredential {
    /// A user's password for one mechanism.
    pub fn new(
        user: impl Into<String>,
        mechanism: ScramMechanism,
        password: impl Into<Secret>,
    ) -> Self {
        Self {
            user: user.into(),
            mechanism,
            password: password.into(),
            iterations: *ITERATIONS.start(),
        }
    }

    /// How often it is hashed, from the default of 4,096 to 16,384.
    pub fn iterations(mut self, count: u32) -> Self {
        self.iterations = count;
        self
    }

    /// Hashes the password, which blocks for milliseconds.
    fn request(&self) -> Answer<AlterUserScramCredentialsRequest> {
        if !ITERATIONS.contains(&self.iterations) {
            let (least, most) = ITERATIONS.into_inner();
            return Err(invalid(format!("it takes {least} to {most} iterations")));
        }
        if self.password.expose().is_empty() {
            return Err(invalid("the password is empty"));
        }
        let mut salt = vec![0; SALT_LEN];
        getrandom::fill(&mut salt).map_err(|error| {
            crate::Error::system("get random numbers", error)
                .failure()
                .clone()
        })?;
        let hash = match self.mechanism {
            ScramMechanism::Sha256 => Hash::Sha256,
            ScramMechanism::Sha512 => Hash::Sha512,
        };
        let salting = Salting::new(hash, salt.clone(), self.iterations);
        let Hidden(salted) = salting.derive(&self.password.expose().into()).0;
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(text(&self.user)?)
            .with_mechanism(self.mechanism as i8)
            .with_iterations(self.iterations as i32)
            .with_salt(salt.into())
            .with_salted_password(salted.into());
        Ok(AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]))
    }
}

impl fmt::Display for ScramMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        })
    }
}

impl Key for Login {
    fn label(&self) -> String {
        let (user, mechanism) = self;
        format!("the {mechanism} password of {user}")
    }
}
