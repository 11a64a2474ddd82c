//! What a configuration has to say about itself: what it ignores, and what is unwise.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla_memory::lock;

use super::entry::{MALFORMED, UNKNOWN};
use crate::{Acks, Config, GroupProtocol};

/// A property that was given, and has no effect.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ignored {
    /// Its name. A line of a file that may be part of a secret has its number instead.
    pub name: String,
    /// Why it has none.
    pub reason: &'static str,
}

/// A setting that works, and is probably not what was wanted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Advice {
    /// The property to change.
    pub setting: &'static str,
    /// What is unwise about it.
    pub message: String,
}

/// Logs each piece of advice once, however many producers and consumers a client builds.
#[derive(Debug, Clone, Default)]
pub(crate) struct Adviser(Arc<Mutex<BTreeSet<Advice>>>);

impl Config {
    /// The properties that were given and have no effect, by name. Their values are not kept.
    pub fn ignored(&self) -> Vec<Ignored> {
        let listed = self.ignored.iter().map(|(name, reason)| Ignored {
            name: name.clone(),
            reason,
        });
        listed.collect()
    }

    /// The settings that are unwise. Each is also logged once, when the first producer or consumer
    /// that it concerns is built.
    pub fn advice(&self) -> Vec<Advice> {
        [self.producer_advice(), self.consumer_advice()].concat()
    }

    /// A name that no client knows may be a mistake, and the rest are routine.
    pub(crate) fn log_ignored(&self) {
        for ignored in self.ignored() {
            match ignored.reason {
                UNKNOWN | MALFORMED => tracing::warn!("{ignored}"),
                _ => tracing::debug!("{ignored}"),
            }
        }
    }

    pub(crate) fn producer_advice(&self) -> Vec<Advice> {
        let values = &self.values;
        let mut advice = Vec::new();
        let delivery = values.delivery_timeout();
        let attempt = values.linger().saturating_add(values.request_timeout());
        if !delivery.is_zero() && delivery < attempt {
            let problem = format!(
                "({delivery:?}) is below linger.ms plus request.timeout.ms ({attempt:?}), so a \
                 record can expire with an unknown outcome before its first request times out"
            );
            advice.push(Advice::new("delivery.timeout.ms", &problem));
        }
        if values.retries == Some(0) && values.idempotence.is_none() && values.acks() == Acks::All {
            let problem = "is 0, which turns idempotence off and fails records whenever a leader \
                           moves; limit delivery.timeout.ms instead";
            advice.push(Advice::new("retries", problem));
        }
        if values.partitioner_ignores_keys() && values.partitioner.is_some() {
            let problem = "has no effect, because a partitioner is named";
            advice.push(Advice::new("partitioner.ignore.keys", problem));
        }
        advice
    }

    pub(crate) fn consumer_advice(&self) -> Vec<Advice> {
        let values = &self.values;
        let mut advice = Vec::new();
        let session = values.session_timeout();
        if let Some(heartbeat) = values.heartbeat_interval
            && heartbeat > session / 3
            && values.group_protocol() == GroupProtocol::Classic
        {
            let problem = format!(
                "({heartbeat:?}) is above a third of session.timeout.ms ({session:?}), so one or \
                 two late heartbeats cost the member its partitions"
            );
            advice.push(Advice::new("heartbeat.interval.ms", &problem));
        }
        if let Some(interval) = self.commit_interval()
            && interval < Duration::from_secs(1)
        {
            let problem = format!(
                "({interval:?}) commits more often than once a second, and each commit is a \
                 replicated write on the group's coordinator"
            );
            advice.push(Advice::new("auto.commit.interval.ms", &problem));
        }
        advice
    }
}

impl Advice {
    fn new(setting: &'static str, problem: &str) -> Self {
        let message = format!("{setting} {problem}");
        Self { setting, message }
    }
}

impl Adviser {
    pub(crate) fn log(&self, advice: Vec<Advice>) {
        for advice in advice {
            let is_new = lock(&self.0).insert(advice.clone());
            if is_new {
                tracing::warn!("{advice}");
            }
        }
    }
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is ignored: {}", self.name, self.reason)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
