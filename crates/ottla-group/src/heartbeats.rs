//! The heartbeat timer and the session timer, for both protocols.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_protocol::{Backoff, Failure, after, earliest};

use crate::pacer::Pacer;
use crate::{Settings, Ticket};

/// Keeps an interval of zero, or nearly, from becoming a busy loop.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

/// Keeps one heartbeat in flight, and knows how long the coordinator is sure to keep the member.
#[derive(Debug)]
pub(crate) struct Heartbeats {
    interval: Duration,
    session_timeout: Duration,
    beat: Beat,
    pacer: Pacer,
    /// When the last request that the coordinator accepted was sent. The coordinator's own timer
    /// started no earlier, whereas the reply may have waited in a socket for any time.
    renewed: Option<Instant>,
    last_failure: Option<Failure>,
}

#[derive(Debug, Clone, Copy)]
enum Beat {
    Stopped,
    Due(Instant),
    InFlight { ticket: Ticket, sent: Instant },
}

impl Heartbeats {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut heartbeats = Self {
            interval: MIN_INTERVAL,
            session_timeout: settings.session_timeout,
            beat: Beat::Stopped,
            pacer: Pacer::default(),
            renewed: None,
            last_failure: None,
        };
        heartbeats.set_interval(settings.heartbeat_interval);
        heartbeats
    }

    /// A broker's interval may be longer than the local session, which would then always expire.
    pub(crate) fn set_interval(&mut self, interval: Duration) {
        self.interval = interval.min(self.session_timeout / 2).max(MIN_INTERVAL);
    }

    /// Starts or continues under a new generation. A reply still to come is about the old one.
    pub(crate) fn restart(&mut self, now: Instant) {
        self.beat = Beat::Due(match self.beat {
            Beat::Stopped => after(now, self.interval),
            Beat::Due(due) => due,
            Beat::InFlight { sent, .. } => after(sent, self.interval),
        });
    }

    /// Ends the session. The pace is kept, so that being removed again and again is no busy loop.
    pub(crate) fn stop(&mut self) {
        self.beat = Beat::Stopped;
        self.renewed = None;
        self.last_failure = None;
    }

    /// Brings the next heartbeat forward, unless one is in flight.
    pub(crate) fn send_by(&mut self, time: Instant) {
        match self.beat {
            Beat::Stopped => self.beat = Beat::Due(time),
            Beat::Due(due) => self.beat = Beat::Due(due.min(time)),
            Beat::InFlight { .. } => {}
        }
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        matches!(self.beat, Beat::Due(due) if due <= now) && self.pacer.is_ready(now)
    }

    pub(crate) fn in_flight(&self) -> Option<Ticket> {
        match self.beat {
            Beat::InFlight { ticket, .. } => Some(ticket),
            _ => None,
        }
    }

    pub(crate) fn on_sent(&mut self, ticket: Ticket, now: Instant) {
        self.beat = Beat::InFlight { ticket, sent: now };
        self.pacer.on_sent(now);
    }

    /// Ends the heartbeat in flight if it has this ticket, and says when it was sent.
    pub(crate) fn settle(&mut self, replied: Ticket) -> Option<Instant> {
        match self.beat {
            Beat::InFlight { ticket, sent } if ticket == replied => {
                self.beat = Beat::Due(after(sent, self.interval));
                Some(sent)
            }
            _ => None,
        }
    }

    /// Records that the coordinator accepted a request that was sent at `sent`.
    pub(crate) fn renew(&mut self, sent: Instant) {
        self.renewed = self.renewed.max(Some(sent));
        self.last_failure = None;
        self.pacer.on_success();
    }

    /// Tries again after a back-off, instead of a whole interval.
    pub(crate) fn retry(
        &mut self,
        failure: Failure,
        backoff: Backoff,
        rng: &mut Rng,
        now: Instant,
    ) {
        self.beat = Beat::Due(now);
        self.last_failure = Some(failure);
        self.pacer.on_failure(backoff, rng, now);
    }

    pub(crate) fn failures(&self) -> u32 {
        self.pacer.failures()
    }

    pub(crate) fn last_failure(&self) -> Option<&Failure> {
        self.last_failure.as_ref()
    }

    pub(crate) fn session_end(&self) -> Option<Instant> {
        Some(after(self.renewed?, self.session_timeout))
    }

    /// When to give up on the heartbeat in flight: early enough to find a new coordinator within
    /// the session. A retry gets longer, in case the coordinator is only slow; replies that take
    /// over half the session could not keep it alive anyway.
    pub(crate) fn patience_end(&self) -> Option<Instant> {
        let Beat::InFlight { sent, .. } = self.beat else {
            return None;
        };
        let share = if self.failures() == 0 { 4 } else { 2 };
        Some(after(sent, self.session_timeout / share))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let next = match self.beat {
            Beat::Due(due) => Some(due).max(self.pacer.not_before()),
            _ => None,
        };
        earliest([next, self.patience_end(), self.session_end()])
    }
}
