//! Credentials from a provider: asked for once however many connections wait, renewed before they
//! expire, and kept through the provider's outages.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ottla_memory::lock;
use ottla_protocol::{Failure, Kind, after};
use ottla_security::sasl::{Credential, Issued};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::blocking::off_thread;
use crate::{Alarm, BoxFuture, now};

/// The share of its life after which a credential is renewed, as in Java. Sessions that end with
/// it are renewed later, and so find the next one.
const FRESH_SHARE: f64 = 0.8;
/// A provider that fails, or keeps giving one dying credential, is asked no more often unprompted.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// How long a connection waits for a newer credential than one that is not known to be bad.
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(1);
/// A call that hangs would otherwise keep every later one from being made.
const CALL_LIMIT: Duration = Duration::from_secs(60);

/// Gives the credential that is current.
pub type Provider = Arc<dyn Fn() -> BoxFuture<'static, Result<Issued, Failure>> + Send + Sync>;

type Answer = Result<Arc<Credential>, Failure>;
type Asks = mpsc::UnboundedReceiver<oneshot::Sender<Answer>>;

/// The source of a client's credentials. Its task ends when it is dropped.
pub struct Supply {
    provider: Provider,
    /// Where the provider runs. Without one, beside the sockets.
    runtime: Option<Handle>,
    asks: OnceLock<mpsc::UnboundedSender<oneshot::Sender<Answer>>>,
    held: Arc<Mutex<Option<Held>>>,
}

#[derive(Clone)]
struct Held {
    credential: Arc<Credential>,
    /// Without an expiry, the provider is asked for every login.
    validity: Option<Validity>,
}

#[derive(Clone, Copy)]
struct Validity {
    renew_at: Instant,
    expires_at: Instant,
}

impl Supply {
    /// Credentials that never change.
    pub fn fixed(credential: Credential) -> Self {
        let issued = Issued {
            credential,
            lifetime: Some(Duration::MAX),
        };
        let provider = move || Box::pin(std::future::ready(Ok(issued.clone()))) as BoxFuture<'_, _>;
        Self::new(Arc::new(provider), None)
    }

    /// Credentials from a function of ottla's own, which may block.
    pub fn blocking(fetch: impl Fn() -> Result<Issued, Failure> + Send + Sync + 'static) -> Self {
        let fetch = Arc::new(fetch);
        let provider = move || {
            let fetch = fetch.clone();
            Box::pin(async move { off_thread(move || fetch()).await? }) as BoxFuture<'_, _>
        };
        Self::new(Arc::new(provider), None)
    }

    /// Credentials from the application's code, which runs on the application's `runtime`.
    pub fn on(runtime: Handle, provider: Provider) -> Self {
        Self::new(provider, Some(runtime))
    }

    fn new(provider: Provider, runtime: Option<Handle>) -> Self {
        Self {
            provider,
            runtime,
            asks: OnceLock::new(),
            held: Arc::default(),
        }
    }

    pub(super) async fn get(&self, patience: Duration) -> Answer {
        let held = lock(&self.held).clone();
        match held {
            Some(Held {
                credential,
                validity: Some(validity),
            }) if now() < validity.expires_at => Ok(credential),
            // The provider may be down, or its runtime blocked, and heartbeats must go on.
            Some(Held {
                credential,
                validity: None,
            }) => {
                let newer = self.ask(patience.min(PATIENCE_WITH_FALLBACK)).await;
                Ok(newer.unwrap_or(credential))
            }
            _ => self.ask(patience).await,
        }
    }

    /// Makes the next login ask the provider, unless the refused credential is already replaced.
    pub(super) fn discard(&self, refused: &Arc<Credential>) {
        lock(&self.held).take_if(|held| held.credential == *refused);
    }

    async fn ask(&self, patience: Duration) -> Answer {
        let (sender, answer) = oneshot::channel();
        // If the task is gone the sender is dropped here, which the receiver sees.
        let _ = self.asks.get_or_init(|| self.start()).send(sender);
        let answer = timeout(patience, answer)
            .await
            .map_err(|_| silent(patience))?;
        answer.map_err(|_| {
            let message = "the credential provider cannot run: the runtime that called \
                           Client::connect has shut down";
            Failure::new(Kind::Authentication, message)
        })?
    }

    fn start(&self) -> mpsc::UnboundedSender<oneshot::Sender<Answer>> {
        let (sender, asks) = mpsc::unbounded_channel();
        let runtime = self.runtime.clone().unwrap_or_else(Handle::current);
        runtime.spawn(serve(self.provider.clone(), asks, self.held.clone()));
        sender
    }
}

async fn serve(provider: Provider, mut asks: Asks, held: Arc<Mutex<Option<Held>>>) {
    let mut alarm = Alarm::default();
    loop {
        let validity = lock(&held).as_ref().and_then(|held| held.validity);
        let renewable = validity.filter(|validity| validity.renew_at < validity.expires_at);
        let first_asker = tokio::select! {
            biased;
            asker = asks.recv() => match asker {
                Some(asker) => Some(asker),
                None => return,
            },
            () = alarm.until(renewable.map(|validity| validity.renew_at)) => None,
        };
        let answer = keep(call(provider.clone()).await, &held);
        let later_askers = std::iter::from_fn(|| asks.try_recv().ok());
        for asker in first_asker.into_iter().chain(later_askers) {
            let _ = asker.send(answer.clone());
        }
    }
}

/// The call is a task of its own, so that a panic in it fails only this attempt.
async fn call(provider: Provider) -> Result<Issued, Failure> {
    let mut task = JoinSet::new();
    task.spawn(async move { provider().await });
    match timeout(CALL_LIMIT, task.join_next()).await {
        Ok(Some(Ok(issued))) => issued,
        Ok(_) => Err(Failure::new(
            Kind::Authentication,
            "the credential provider panicked",
        )),
        Err(_) => Err(silent(CALL_LIMIT)),
    }
}

/// Stores what the provider gave, or plans the next try.
fn keep(issued: Result<Issued, Failure>, held: &Mutex<Option<Held>>) -> Answer {
    let issued = issued.inspect_err(|failure| fall_back(failure, held))?;
    let credential = Arc::new(issued.credential);
    *lock(held) = Some(Held {
        credential: credential.clone(),
        validity: issued.lifetime.map(Validity::new),
    });
    Ok(credential)
}

fn fall_back(failure: &Failure, held: &Mutex<Option<Held>>) {
    match &mut *lock(held) {
        Some(held) => held.validity.iter_mut().for_each(Validity::postpone),
        None => return,
    }
    tracing::warn!("{failure}; the last credentials are used while they are valid");
}

impl Validity {
    fn new(lifetime: Duration) -> Self {
        Self {
            renew_at: after(now(), lifetime.mul_f64(FRESH_SHARE).max(MIN_INTERVAL)),
            expires_at: after(now(), lifetime),
        }
    }

    fn postpone(&mut self) {
        let left = self.expires_at.saturating_duration_since(now());
        self.renew_at = after(now(), (left / 4).max(MIN_INTERVAL));
    }
}

fn silent(waited: Duration) -> Failure {
    let message = format!("the credential provider gave no answer within {waited:?}");
    Failure::new(Kind::Authentication, message).passing()
}

impl fmt::Debug for Supply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supply").finish_non_exhaustive()
    }
}
