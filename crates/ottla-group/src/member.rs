//! A member's life, whatever the protocol: when it should be in the group, and its timers.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use ottla_protocol::{Code, Failure, Metadata, TopicName, Uuid, after, earliest};

use crate::classic::Classic;
use crate::consumer::Consumer;
use crate::context::{Context, Exit, Machine};
use crate::leaving::Leaving;
use crate::{
    AssignmentDone, Event, Output, Protocol, Reply, Settings, Standing, Subscription, Ticket,
    refusals,
};

/// One member of one group.
///
/// After every input, and at [`Member::deadline`], call [`Member::poll`] until it gives `None`.
#[derive(Debug)]
pub struct Member {
    cx: Context,
    machine: Box<dyn Machine>,
    phase: Phase,
    /// A departure can overlap any phase, and the next join waits for it.
    leaving: Option<Leaving>,
    away_since: Option<Instant>,
    is_starved: bool,
    last_polled: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Unsubscribed,
    /// In the group, or trying to be.
    Active,
    /// Out of the group until the application comes back.
    Stalled(Absence),
    Failed,
    Closing,
    Closed,
}

/// An application that has outlasted the poll interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Absence {
    since: Instant,
    was_starved: bool,
}

impl Absence {
    fn failure(self, settings: &Settings, until: Instant) -> Failure {
        let away = until.saturating_duration_since(self.since);
        if self.was_starved {
            refusals::starved(settings, away)
        } else {
            refusals::too_slow(settings, away)
        }
    }
}

impl Member {
    /// A member that starts to join at the first [`Member::poll`].
    ///
    /// `member_uuid` is its id under KIP-848, and must be unique in the group. This calls the
    /// `name` and `is_cooperative` of custom assignors, which nothing calls again.
    pub fn new(
        settings: Settings,
        subscription: Subscription,
        rng: Rng,
        member_uuid: Uuid,
    ) -> Self {
        let mut machine: Box<dyn Machine> = match settings.protocol {
            Protocol::Classic => Box::new(Classic::new(&settings)),
            Protocol::Consumer => Box::new(Consumer::new(member_uuid)),
        };
        let mut cx = Context::new(settings, subscription, rng);
        machine.on_subscription(&mut cx);
        Self {
            cx,
            machine,
            phase: Phase::Unsubscribed,
            leaving: None,
            away_since: None,
            is_starved: false,
            last_polled: None,
        }
    }

    /// What the member subscribes to.
    pub fn subscription(&self) -> &Subscription {
        &self.cx.subscription
    }

    /// How many partitions a topic had when the member first looked for it: none, if it was created
    /// later. The others hold only records that are newer than the member.
    pub fn first_count(&self, topic: &TopicName) -> Option<usize> {
        self.cx.catalog.first_count(topic)
    }

    /// Replaces the subscription. A classic join that is in flight ends first.
    pub fn subscribe(&mut self, subscription: Subscription) {
        if subscription != self.cx.subscription {
            self.cx.subscription = subscription;
            self.machine.on_subscription(&mut self.cx);
        }
    }

    /// Takes in the metadata, at the start and after every refresh, changed or not.
    pub fn on_metadata(&mut self, metadata: Arc<Metadata>) {
        if self.cx.catalog.update(metadata) {
            self.machine.on_metadata(&mut self.cx);
        }
    }

    /// Takes in the result of an [`Output::Send`]. Results may come in any order, or never.
    pub fn on_reply(&mut self, ticket: Ticket, reply: Result<Reply, Failure>, now: Instant) {
        // A process that was frozen finds old replies waiting, which must not revive its session.
        self.enforce_session(now);
        if let Some(leaving) = &mut self.leaving {
            leaving.on_reply(&mut self.cx, ticket, reply, now);
        } else if self.phase == Phase::Active {
            let outcome = self.machine.on_reply(&mut self.cx, ticket, reply, now);
            self.conclude(outcome);
        }
    }

    /// Takes in the result of an [`Output::Assign`].
    pub fn on_assignment(&mut self, done: AssignmentDone) {
        self.machine.on_assignment(done);
    }

    /// Answers [`Event::Revoke`]: what was done is committed, or cannot be, and the partitions are
    /// let go. A classic member does not rejoin before this, so a commit that was refused for its
    /// generation must not wait for the next one.
    pub fn on_released(&mut self) {
        self.cx.holdings.on_released();
    }

    /// Takes in the refusal of an OffsetCommit or OffsetFetch sent under `generation`.
    pub fn on_commit_refused(&mut self, code: Code, generation: i32) {
        let Standing::Member(committer) = &self.cx.standing else {
            return;
        };
        let outcome = if code == Code::FencedInstanceId {
            let fenced = refusals::refused(code, None, &self.cx.settings);
            Err(Exit::Fatal(fenced))
        } else if generation == committer.generation {
            self.machine.on_commit_refused(&mut self.cx, code)
        } else {
            Ok(())
        };
        self.conclude(outcome);
    }

    /// Says since when the application has been outside its poll, or `None` while it waits there.
    pub fn set_away_since(&mut self, since: Option<Instant>) {
        self.away_since = since;
    }

    /// Says whether the application counts as away although it is in its poll, because the records
    /// that it holds leave no room for more.
    pub fn set_starved(&mut self, is_starved: bool) {
        self.is_starved = is_starved;
    }

    /// Whether the member has left because the poll interval passed. It joins again once
    /// [`Member::set_away_since`] shows that the application has come back.
    pub fn has_left_for_slowness(&self) -> bool {
        matches!(self.phase, Phase::Stalled(_))
    }

    /// Whether the member is trying to join, or to join again.
    pub fn is_joining(&self) -> bool {
        let is_outside = matches!(self.cx.standing, Standing::Outside(_));
        self.phase == Phase::Active && (is_outside || self.machine.is_rejoining())
    }

    /// Leaves now, from any state. The only event that follows is [`Event::Closed`].
    pub fn close(&mut self) {
        if matches!(self.phase, Phase::Closing | Phase::Closed) {
            return;
        }
        self.leave(None);
        self.cx.out.discard_events();
        self.phase = Phase::Closing;
    }

    /// The next thing for the driver to do.
    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        if self.cx.out.is_empty() {
            self.advance(now);
        }
        self.cx.out.pop()
    }

    /// When to poll again if no input comes first.
    pub fn deadline(&self) -> Option<Instant> {
        if let Some(leaving) = &self.leaving {
            return leaving.deadline();
        }
        if self.phase != Phase::Active {
            return None;
        }
        // An application that is in its poll may step out at any time without saying so.
        let away_since = self.away_since.or(self.last_polled);
        earliest([
            away_since.map(|since| after(since, self.cx.settings.max_poll_interval)),
            self.cx.heartbeats.deadline(),
            self.cx.holdings.deadline(),
            self.cx.catalog.deadline(),
            self.machine.deadline(),
        ])
    }

    /// Whether, and as whom, offsets may be committed. Read it once [`Member::poll`] has given
    /// `None`: a new generation must not be used for partitions whose loss is still queued.
    pub fn standing(&self) -> Standing {
        self.cx.standing.clone()
    }

    fn advance(&mut self, now: Instant) {
        self.last_polled = Some(now);
        self.enforce_poll_interval(now);
        self.enforce_session(now);
        self.cx.holdings.expire(now, &mut self.cx.out);
        self.follow_subscription();

        if let Some(leaving) = &mut self.leaving {
            leaving.advance(&mut self.cx, now);
            if !leaving.is_done() {
                return;
            }
            self.leaving = None;
        }
        match self.phase {
            Phase::Active => {
                self.enforce_patience(now);
                let outcome = self.machine.advance(&mut self.cx, now);
                self.conclude(outcome);
            }
            Phase::Unsubscribed => {}
            Phase::Closing => {
                self.phase = Phase::Closed;
                return self.cx.out.emit(Event::Closed);
            }
            Phase::Stalled(_) | Phase::Failed | Phase::Closed => return,
        }
        let cx = &mut self.cx;
        cx.catalog.advance(now, &mut cx.rng, &mut cx.out);
    }

    fn enforce_poll_interval(&mut self, now: Instant) {
        if let Phase::Stalled(absence) = self.phase
            && self.away_since != Some(absence.since)
        {
            let came_back = self.away_since.unwrap_or(now);
            let failure = absence.failure(&self.cx.settings, came_back);
            self.cx.standing = Standing::Outside(Some(failure.clone()));
            self.cx.out.emit(Event::Error(failure));
            self.phase = Phase::Active;
        }
        if self.phase == Phase::Active
            && let Some(since) = self.away_since
            && after(since, self.cx.settings.max_poll_interval) <= now
        {
            let was_starved = self.is_starved;
            let absence = Absence { since, was_starved };
            self.leave(Some(absence.failure(&self.cx.settings, now)));
            self.phase = Phase::Stalled(absence);
        }
    }

    fn enforce_session(&mut self, now: Instant) {
        let heartbeats = &self.cx.heartbeats;
        if heartbeats.session_end().is_some_and(|end| end <= now) {
            let cause = refusals::session_expired(&self.cx.settings, heartbeats.last_failure());
            self.drop_out(Some(cause));
            self.cx.out.push(Output::ForgetCoordinator);
        }
    }

    fn enforce_patience(&mut self, now: Instant) {
        let cx = &mut self.cx;
        if cx.heartbeats.patience_end().is_some_and(|end| end <= now) {
            cx.heartbeats
                .retry(refusals::silence(), cx.settings.retry, &mut cx.rng, now);
            cx.out.push(Output::ForgetCoordinator);
            self.machine.on_silence(cx);
        }
    }

    /// Each protocol revokes what is not subscribed to, so an unsubscribed member leaves when it
    /// has nothing left.
    fn follow_subscription(&mut self) {
        let is_subscribed = !self.cx.subscription.is_empty();
        match self.phase {
            Phase::Unsubscribed if is_subscribed => self.phase = Phase::Active,
            Phase::Active if !is_subscribed && self.cx.holdings.held().is_empty() => {
                self.leave(None);
                self.phase = Phase::Unsubscribed;
            }
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: Result<(), Exit>) {
        match outcome {
            Ok(()) => {}
            Err(Exit::Removed(cause)) => self.drop_out(Some(cause)),
            Err(Exit::Stranded(cause)) => self.leave(Some(cause)),
            Err(Exit::Fatal(cause)) => {
                if cause.code() == Some(Code::FencedInstanceId) {
                    // The instance id is another's now, and a leave would speak for it.
                    self.drop_out(Some(cause.clone()));
                } else {
                    self.leave(Some(cause.clone()));
                }
                self.cx.out.emit(Event::Fatal(cause));
                self.phase = Phase::Failed;
            }
        }
    }

    fn leave(&mut self, cause: Option<Failure>) {
        if self.phase == Phase::Active && self.leaving.is_none() {
            self.leaving = self.machine.depart(&self.cx);
        }
        self.drop_out(cause);
    }

    fn drop_out(&mut self, cause: Option<Failure>) {
        let cx = &mut self.cx;
        match &cause {
            Some(cause) => cx.holdings.lose_all(cause.clone(), &mut cx.out),
            None => cx.holdings.clear(),
        }
        cx.standing = Standing::Outside(cause);
        cx.heartbeats.stop();
        self.machine.start_over(cx);
    }
}
