//! Topics in use that are missing or denied: each is reported once, and asked for until it is back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ottla_protocol::{Code, Failure, Kind, TopicName, after, counted, earliest};

use super::Fetcher;
use super::retries::RETRY_AFTER_REPORT;

const RECHECK_BEFORE_REPORT: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Absences {
    by_topic: BTreeMap<TopicName, Absence>,
    /// When to ask for them again.
    pub(super) next_check: Option<Instant>,
}

#[derive(Debug)]
struct Absence {
    since: Instant,
    is_reported: bool,
}

impl Fetcher {
    pub(super) fn note_absences(&mut self, now: Instant) {
        let absent = self.absent_topics();
        let absences = &mut self.absences.by_topic;
        absences.retain(|name, _| absent.contains_key(name));
        for (name, failure) in absent {
            self.note_absence(name, failure, now);
        }
        match self.metadata.failure.clone() {
            Some(failure) if !failure.is_retriable() => self.report(failure),
            Some(_) => self.needs_refresh = true,
            None => {}
        }
    }

    pub(super) fn recheck_absences(&mut self, now: Instant) {
        let due = self.absences.next_check.take_if(|at| *at <= now);
        self.needs_refresh |= due.is_some();
    }

    /// The topics that the cluster refuses, or that lack an assigned partition.
    pub(super) fn absent_topics(&self) -> BTreeMap<TopicName, Failure> {
        let mut absent = BTreeMap::new();
        for name in &self.topics.watched {
            let topic = self.metadata.topics.get(name);
            if let Some(failure) = topic.and_then(|topic| topic.failure(name)) {
                absent.insert(name.clone(), failure);
            }
        }
        for place in self.slots.keys() {
            if let Some(topic) = self.metadata.topics.get(&place.topic)
                && topic.leader(place.partition).is_none()
            {
                let count = counted(topic.leaders.len(), "partition", "partitions");
                let message = format!("{place} does not exist: the topic has {count}");
                let missing = Failure::refused(Code::UnknownTopicOrPartition, message);
                let known = absent.entry(place.topic.clone());
                known.or_insert(missing.in_partition(place));
            }
        }
        absent
    }

    fn note_absence(&mut self, name: TopicName, failure: Failure, now: Instant) {
        let absences = &mut self.absences;
        let absence = absences.by_topic.entry(name.clone()).or_insert(Absence {
            since: now,
            is_reported: false,
        });
        // A topic that is being created, or a broker that is starting, denies it for a moment.
        let has_lasted = now >= after(absence.since, self.settings.topic_propagation);
        let is_missing = failure.kind() == Kind::UnknownTopic && has_lasted;
        let is_certain = is_missing || !failure.is_retriable();
        let is_news = is_certain && !std::mem::replace(&mut absence.is_reported, true);
        let delay = match absence.is_reported {
            true => RETRY_AFTER_REPORT,
            false => RECHECK_BEFORE_REPORT,
        };
        absences.next_check = earliest([absences.next_check, Some(now + delay)]);
        if is_news {
            self.report(failure);
        }
        if is_news && is_missing {
            self.start_from_creation(name);
        }
    }
}
