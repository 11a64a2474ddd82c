//! SCRAM's two rounds, with its slow step done once and away from the sockets.

use std::collections::VecDeque;
use std::sync::Arc;

use ottla_protocol::Failure;
use ottla_security::Hidden;
use ottla_security::sasl::Password;
use ottla_security::sasl::scram::{Hash, Opening, SaltedPassword, Salting};
use tokio::sync::Mutex;

use super::exchange::Exchange;
use crate::blocking::off_thread;

const NONCE_BYTES: usize = 24;
/// A cluster has one salt for a user, and two while a new password spreads.
const REMEMBERED: usize = 4;

pub(super) async fn prove(
    exchange: &mut Exchange<'_>,
    hash: Hash,
    is_delegation_token: bool,
    Password { username, password }: &Password,
    salted_passwords: &SaltedPasswords,
) -> Result<(), Failure> {
    // Never from the client's seed, which is no secret.
    let mut random = [0; NONCE_BYTES];
    getrandom::fill(&mut random).map_err(|why| exchange.failure(why))?;
    let opening = Opening::new(hash, username, is_delegation_token, &random);

    let reply = exchange.send(opening.message()).await?;
    let challenge = opening.read(&reply).map_err(|why| exchange.failure(why))?;
    let salted = salted_passwords.get(password, &challenge.salting).await?;
    let proof = challenge.answer(&salted);

    let reply = exchange.send(proof.message()).await?;
    proof.read(&reply).map_err(|why| exchange.failure(why))
}

#[derive(Debug, Default)]
pub(super) struct SaltedPasswords(Arc<Mutex<VecDeque<Derived>>>);

#[derive(Debug)]
struct Derived {
    from: (Hidden, Salting),
    salted: SaltedPassword,
}

impl SaltedPasswords {
    async fn get(&self, password: &Hidden, salting: &Salting) -> Result<SaltedPassword, Failure> {
        let from = (password.clone(), salting.clone());
        // Held while deriving, so that connections that open together wait for one result.
        let mut known = self.0.clone().lock_owned().await;
        if let Some(derived) = known.iter().find(|derived| derived.from == from) {
            return Ok(derived.salted.clone());
        }
        off_thread(move || {
            let (password, salting) = &from;
            let salted = salting.derive(password);
            known.truncate(REMEMBERED - 1);
            known.push_front(Derived {
                from,
                salted: salted.clone(),
            });
            salted
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test]
    async fn connections_that_open_together_derive_one_key_for_each_password() {
        let opening = Opening::new(Hash::Sha256, "user", false, b"abc");
        let salting = opening.read(b"r=YWJjZA,s=c2FsdA==,i=4096").unwrap().salting;
        let salted = Arc::new(SaltedPasswords::default());
        let mut connections = JoinSet::new();
        for password in ["old", "new"].repeat(50) {
            let (salted, salting) = (salted.clone(), salting.clone());
            connections.spawn(async move { salted.get(&password.into(), &salting).await.unwrap() });
        }
        connections.join_all().await;
        assert_eq!(salted.0.lock().await.len(), 2);
    }
}
