//! The metadata that a member has, and asking for what it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ottla_protocol::{Backoff, Code, Metadata, TopicName};

use crate::output::Outbox;
use crate::pacer::Pacer;
use crate::{Interest, Output};

/// A topic may stay missing for ever, so asking for it slows down to this.
const SLOWEST_REFRESH: Duration = Duration::from_secs(5);

/// Tells the driver what to watch, and has it refresh while something is missing.
#[derive(Debug)]
pub(crate) struct Catalog {
    metadata: Arc<Metadata>,
    interest: Interest,
    progress: Progress,
    /// Set while something is missing.
    search: Option<Pacer>,
    backoff: Backoff,
    /// How many partitions each topic had when the member first looked for it.
    first_counts: BTreeMap<TopicName, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unannounced,
    Announced,
    Refreshed,
}

impl Catalog {
    pub(crate) fn new(retry: Backoff) -> Self {
        Self {
            metadata: Arc::default(),
            interest: Interest::Topics(BTreeSet::new()),
            progress: Progress::Refreshed,
            search: None,
            first_counts: BTreeMap::new(),
            backoff: Backoff {
                initial: retry.initial,
                max: retry.max.max(SLOWEST_REFRESH),
            },
        }
    }

    pub(crate) fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// Whether a refresh has listed every topic.
    pub(crate) fn lists_all(&self) -> bool {
        self.interest == Interest::AllTopics && self.progress == Progress::Refreshed
    }

    /// Takes in the result of a refresh, and says whether it may hold news.
    pub(crate) fn update(&mut self, metadata: Arc<Metadata>) -> bool {
        // A refresh that was already under way knows nothing of a new interest in every topic.
        let is_answer = metadata.failure.is_none()
            && (metadata.lists_all_topics || self.interest != Interest::AllTopics);
        let is_first = self.progress == Progress::Announced && is_answer;
        self.note_first_counts(&metadata);
        if is_first {
            self.progress = Progress::Refreshed;
        }
        let is_other = !Arc::ptr_eq(&self.metadata, &metadata);
        self.metadata = metadata;
        is_first || is_other
    }

    pub(crate) fn first_count(&self, topic: &TopicName) -> Option<usize> {
        self.first_counts.get(topic).copied()
    }

    pub(crate) fn watch(&mut self, interest: Interest) {
        if interest != self.interest {
            self.interest = interest;
            self.progress = Progress::Unannounced;
        }
    }

    /// Starts or ends repeated refreshes. A search that is under way keeps its pace.
    pub(crate) fn set_searching(&mut self, is_searching: bool) {
        self.search = is_searching.then(|| self.search.take().unwrap_or_default());
    }

    pub(crate) fn advance(&mut self, now: Instant, rng: &mut Rng, out: &mut Outbox) {
        if self.progress == Progress::Unannounced {
            self.progress = Progress::Announced;
            self.search = self.search.take().map(|_| Pacer::default());
            out.push(Output::Watch(self.interest.clone()));
        } else if self.search.as_ref().is_some_and(|pace| pace.is_ready(now)) {
            out.push(Output::Refresh);
        } else {
            return;
        }
        if let Some(search) = &mut self.search {
            search.on_failure(self.backoff, rng, now);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.search.as_ref()?.not_before()
    }

    fn note_first_counts(&mut self, metadata: &Metadata) {
        // A topic that an earlier list of all topics lacked has been created since.
        let were_all_known = self.lists_all();
        let is_watched = |name: &TopicName| match &self.interest {
            Interest::Topics(topics) => topics.contains(name),
            Interest::AllTopics => metadata.topics.contains_key(name),
        };
        self.first_counts.retain(|name, _| is_watched(name));
        for (name, topic) in &metadata.topics {
            let is_missing = matches!(topic.refusal, Some((Code::UnknownTopicOrPartition, _)));
            if is_watched(name) && (is_missing || !topic.leaders.is_empty()) {
                let count = if were_all_known {
                    0
                } else {
                    topic.leaders.len()
                };
                self.first_counts.entry(name.clone()).or_insert(count);
            }
        }
    }
}

/// How many partitions a topic has. A topic that was seen and is now denied keeps its count: a
/// restarting broker denies live topics, and that must not cost every member its partitions.
pub(crate) fn partition_count(metadata: &Metadata, topic: &TopicName) -> usize {
    let topic = metadata.topics.get(topic);
    topic.map_or(0, |topic| topic.leaders.len())
}
