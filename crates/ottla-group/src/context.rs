//! What the two protocols share, and what each must provide.

use std::fmt::Debug;
use std::time::Instant;

use fastrand::Rng;
use ottla_protocol::{Code, Committer, Failure, StrBytes};

use crate::catalog::Catalog;
use crate::heartbeats::Heartbeats;
use crate::holdings::Holdings;
use crate::leaving::Leaving;
use crate::output::Outbox;
use crate::refusals::{self, Severity};
use crate::{AssignmentDone, Event, Reply, Settings, Standing, Subscription, Ticket};

/// One group protocol. It sends requests only from [`Machine::advance`], which is called only
/// while the member should be in the group.
pub(crate) trait Machine: Debug + Send + Sync {
    /// Does all that is due.
    fn advance(&mut self, cx: &mut Context, now: Instant) -> Result<(), Exit>;

    /// When something is next due, besides the timers of the [`Context`].
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// A reply that carries an error code also comes as `Ok`.
    fn on_reply(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        reply: Result<Reply, Failure>,
        now: Instant,
    ) -> Result<(), Exit>;

    /// Whether a member is between two generations.
    fn is_rejoining(&self) -> bool {
        false
    }

    fn on_subscription(&mut self, cx: &mut Context);

    fn on_metadata(&mut self, cx: &mut Context);

    fn on_assignment(&mut self, _done: AssignmentDone) {}

    /// A commit under the current generation was refused.
    fn on_commit_refused(&mut self, cx: &mut Context, code: Code) -> Result<(), Exit>;

    /// The requests in flight will not be answered.
    fn on_silence(&mut self, cx: &mut Context);

    /// Forgets the generation, so that the next step is a join.
    fn start_over(&mut self, cx: &mut Context);

    /// Begins to leave, if the coordinator may know the member and should be told.
    fn depart(&mut self, cx: &Context) -> Option<Leaving>;
}

/// Why a membership ends. Whatever is held is lost.
#[derive(Debug)]
pub(crate) enum Exit {
    /// Join again.
    Removed(Failure),
    /// Leave, then join again.
    Stranded(Failure),
    /// Stop for good.
    Fatal(Failure),
}

/// The state that does not depend on the protocol.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) subscription: Subscription,
    pub(crate) standing: Standing,
    pub(crate) catalog: Catalog,
    pub(crate) heartbeats: Heartbeats,
    pub(crate) holdings: Holdings,
    pub(crate) out: Outbox,
    pub(crate) rng: Rng,
}

impl Context {
    pub(crate) fn new(settings: Settings, subscription: Subscription, rng: Rng) -> Self {
        Self {
            subscription,
            standing: Standing::Outside(None),
            catalog: Catalog::new(settings.retry),
            heartbeats: Heartbeats::new(&settings),
            holdings: Holdings::new(settings.max_poll_interval),
            out: Outbox::default(),
            rng,
            settings,
        }
    }

    /// Lets commits go out under this generation.
    pub(crate) fn admit(&mut self, member_id: &StrBytes, generation: i32) {
        self.standing = Standing::Member(Committer {
            member_id: member_id.clone(),
            instance_id: self.settings.wire_instance_id(),
            generation,
        });
    }

    /// Turns a reply's error code into a failure that says what to change.
    pub(crate) fn check(&self, reply: Result<Reply, Failure>) -> Result<Reply, Failure> {
        refusals::check(reply, &self.settings)
    }

    /// Deals with a failure that means the same in every state. `Ok` means try again.
    pub(crate) fn triage(&mut self, failure: &Failure, earlier_failures: u32) -> Result<(), Exit> {
        match refusals::severity(failure, earlier_failures) {
            Severity::Passing => {}
            Severity::Reported => self.out.emit(Event::Error(failure.clone())),
            Severity::Fatal => return Err(Exit::Fatal(failure.clone())),
        }
        Ok(())
    }

    pub(crate) fn retry_heartbeat(&mut self, failure: Failure, now: Instant) -> Result<(), Exit> {
        self.triage(&failure, self.heartbeats.failures())?;
        self.heartbeats
            .retry(failure, self.settings.retry, &mut self.rng, now);
        Ok(())
    }
}
