//! The way of a send that cannot be queued at once: it lacks metadata or room, or others are ahead.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use ottla_accumulator::{Blocked, Claim, Intake, MetadataWait, TopicLanes};
use ottla_connection::now;
use ottla_protocol::{Failure, Kind, TopicName, after};
use tokio::sync::Notify;
use tokio::task::coop;
use tokio::time::timeout_at;

use super::Shared;
use super::turnstile::Turnstile;
use crate::{Error, Result};

/// Even with `max.block.ms=0`, a sender may wait this long behind others that are only yielding.
const LEAST_TIME_IN_TURNSTILE: Duration = Duration::from_secs(1);

/// The topics that have a handle.
#[derive(Debug, Default)]
pub(super) struct SharedTopics {
    by_name: BTreeMap<TopicName, Weak<SharedTopic>>,
    prune_at: usize,
}

/// What all the handles of one topic share.
#[derive(Debug)]
pub(super) struct SharedTopic {
    pub(super) lanes: Arc<TopicLanes>,
    pub(super) turnstile: Turnstile,
    bell: Arc<Bell>,
}

/// Wakes the sender whose turn it is. With a waker of its own from each sender, the intake's list
/// would grow with every send of a `join_all`, and every send would search it.
#[derive(Debug, Default)]
struct Bell(Notify);

/// One send's wait.
struct Wait<'a> {
    intake: &'a Intake,
    topic: &'a SharedTopic,
    since: Instant,
    metadata: MetadataWait,
    claim: Option<Claim<'a>>,
    lacks_metadata: bool,
}

impl SharedTopics {
    pub(super) fn get(&mut self, name: TopicName, intake: &Intake) -> Arc<SharedTopic> {
        if let Some(topic) = self.by_name.get(&name).and_then(Weak::upgrade) {
            return topic;
        }
        if self.by_name.len() >= self.prune_at {
            self.by_name.retain(|_, topic| topic.strong_count() > 0);
            self.prune_at = 2 * self.by_name.len() + 16;
        }
        let topic = Arc::new(SharedTopic {
            lanes: intake.topic(&name),
            turnstile: Turnstile::default(),
            bell: Arc::default(),
        });
        self.by_name.insert(name, Arc::downgrade(&topic));
        topic
    }
}

impl SharedTopic {
    /// Repeats `attempt`, in this sender's turn, until it is no longer blocked. It is given the time
    /// at which the wait began.
    pub(super) async fn in_turn<T>(
        &self,
        producer: &Shared,
        mut attempt: impl FnMut(Instant) -> Result<T, Blocked>,
    ) -> Result<T> {
        let (since, max_block) = (now(), producer.max_block);
        let mut wait = Wait {
            intake: &producer.intake,
            topic: self,
            since,
            metadata: self.lanes.begin_wait(since),
            claim: None,
            lacks_metadata: false,
        };

        // Each sender ahead gives up before this one must, unless its future is no longer polled.
        let patience = max_block.max(LEAST_TIME_IN_TURNSTILE);
        let turn = timeout_at(after(since, patience).into(), self.turnstile.enter());
        if let Ok(_turn) = turn.await {
            coop::consume_budget().await;
            // Most senders that get here have only queued behind others.
            if let Ok(value) = attempt(since) {
                return Ok(value);
            }
            let attempts = timeout_at(after(since, max_block).into(), wait.persist(attempt));
            if let Ok(result) = attempts.await {
                return result.map_err(Error::unsent);
            }
        }

        let waited = format!("after {max_block:?} (max.block.ms)");
        let failure = if wait.lacks_metadata || self.lanes.partition_count().is_none() {
            self.unknown_partitions(Kind::Timeout, &waited)
        } else {
            let full = producer.intake.why_full();
            full.in_context(format!("there is no room {waited}"))
        };
        Err(Error::unsent(failure))
    }

    /// The error of a sender that will not wait. What it lacks is asked for, so that a later try works.
    #[cold]
    pub(super) fn refuse_to_wait(&self, intake: &Intake, blocked: Blocked) -> Error {
        let failure = match (intake.check_open(), blocked) {
            (Err(failure), _) | (_, Blocked::Failed(failure)) => failure,
            (_, Blocked::Room(_)) => {
                intake.hurry();
                intake.why_full()
            }
            (_, Blocked::Metadata) => match self.lanes.ask_without_waiting(intake, now()) {
                Ok(()) => self.unknown_partitions(Kind::BufferFull, "yet"),
                Err(failure) => failure,
            },
        };
        Error::unsent(failure)
    }

    fn unknown_partitions(&self, kind: Kind, when: &str) -> Failure {
        let name = self.lanes.name();
        let message = format!("the partitions of topic {name} are not known {when}");
        Failure::new(kind, message)
            .in_topic(name)
            .after(self.lanes.trouble().as_ref())
    }
}

impl Wait<'_> {
    async fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(Instant) -> Result<T, Blocked>,
    ) -> Result<T, Failure> {
        let bell = Waker::from(self.topic.bell.clone());
        loop {
            // Before the attempt, or a change just after it would be missed.
            self.intake.wake_on_change(&bell);
            self.intake.check_open()?;
            if self.claim.as_ref().is_none_or(Claim::is_met) {
                match attempt(self.since) {
                    Ok(value) => return Ok(value),
                    Err(blocked) => self.ask_for(blocked)?,
                }
            }
            if !self.lacks_metadata {
                // Batches that linger hold the room that this sender waits for.
                self.intake.hurry();
            }
            self.topic.bell.0.notified().await;
        }
    }

    fn ask_for(&mut self, blocked: Blocked) -> Result<(), Failure> {
        self.lacks_metadata = matches!(blocked, Blocked::Metadata);
        match blocked {
            Blocked::Failed(failure) => return Err(failure),
            // A claim is replaced only to raise it, because giving one up rings the bell.
            Blocked::Room(bytes)
                if self
                    .claim
                    .as_ref()
                    .is_none_or(|claim| claim.bytes() < bytes) =>
            {
                self.claim = Some(self.intake.claim(self.since, bytes));
            }
            Blocked::Room(_) => {}
            Blocked::Metadata => {
                self.claim = None;
                self.topic
                    .lanes
                    .keep_waiting(self.intake, self.metadata, now())?;
            }
        }
        Ok(())
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
