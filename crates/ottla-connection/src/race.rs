//! Trying several ways at once, so that a dead one costs a moment and not a whole time-out.

use std::time::Duration;

use ottla_protocol::{Failure, Kind};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::security::is_refused_login;

/// Starts the attempts one after another: the next as soon as one fails, or after `patience`. Gives
/// the first success and drops the rest, or else the most telling failure.
pub async fn first_success<T, A>(attempts: Vec<A>, patience: Duration) -> Result<T, Failure>
where
    T: Send + 'static,
    A: Future<Output = Result<T, Failure>> + Send + 'static,
{
    let mut waiting = attempts.into_iter();
    let mut running = JoinSet::new();
    let mut telling: Option<Failure> = None;
    loop {
        if let Some(attempt) = waiting.next() {
            running.spawn(attempt);
        }
        let ended = tokio::select! {
            biased;
            ended = running.join_next() => ended,
            () = sleep(patience), if waiting.len() > 0 => continue,
        };
        match ended {
            Some(Ok(Ok(value))) => return Ok(value),
            // Every broker would say the same of these credentials, and a silent one takes long.
            Some(Ok(Err(failure))) if is_refused_login(&failure) => return Err(failure),
            // A broker that answered says more about the cause than an address that did not.
            Some(Ok(Err(failure))) if telling.as_ref().is_none_or(is_bare) => {
                telling = Some(failure)
            }
            Some(Ok(Err(_))) => {}
            Some(Err(ended)) => telling = Some(Failure::new(Kind::Closed, ended.to_string())),
            None => return Err(telling.unwrap_or(Failure::new(Kind::Network, "no address to try"))),
        }
    }
}

fn is_bare(failure: &Failure) -> bool {
    failure.kind() == Kind::Network && !failure.is_unanswered()
}
