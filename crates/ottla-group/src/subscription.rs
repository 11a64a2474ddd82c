//! The topics that a member wants.

use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::{Code, Failure, Kind, Metadata, TopicMetadata, TopicName};
use regex_lite::Regex;

/// The topics that a member wants.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subscription {
    /// These topics. With none, the member gives back its partitions and leaves the group.
    Topics(BTreeSet<TopicName>),
    /// Every topic that matches, now or later.
    Pattern(Pattern),
}

impl Subscription {
    /// Whether a pattern passes over Kafka's internal topics, as it does at first.
    pub fn excluding_internal(mut self, excludes: bool) -> Self {
        if let Self::Pattern(pattern) = &mut self {
            pattern.excludes_internal = excludes;
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Topics(topics) if topics.is_empty())
    }
}

/// A regular expression that must match the whole of a topic's name.
#[derive(Debug, Clone)]
pub struct Pattern {
    source: String,
    anchored: Regex,
    excludes_internal: bool,
}

impl Pattern {
    /// Compiles a pattern.
    pub fn new(source: &str) -> Result<Self, Failure> {
        if source.is_empty() {
            let message = "the topic pattern is empty; use \".*\" for every topic";
            return Err(Failure::new(Kind::Config, message));
        }
        let invalid = |error| {
            let message = format!("the topic pattern {source:?} is not a valid regular expression");
            Failure::new(Kind::Config, message).caused_by(error)
        };
        // Inside the anchors, the stray brackets of "a)|(b" would pair up.
        Regex::new(source).map_err(invalid)?;
        Ok(Self {
            source: source.to_owned(),
            anchored: Regex::new(&format!("^(?:{source})$")).map_err(invalid)?,
            excludes_internal: true,
        })
    }

    /// The pattern as it was written.
    pub(crate) fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether the topic is one of Kafka's own, and the pattern passes over those.
    pub(crate) fn excludes(&self, topic: &TopicMetadata) -> bool {
        topic.internal && self.excludes_internal
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Pattern {}

/// Remembers which names match one pattern, so that a refresh runs it on new names only.
#[derive(Debug, Default)]
pub(crate) struct Matcher {
    verdicts: BTreeMap<TopicName, bool>,
}

impl Matcher {
    /// The live topics that match.
    pub(crate) fn select(&mut self, pattern: &Pattern, metadata: &Metadata) -> BTreeSet<TopicName> {
        if self.verdicts.len() > 2 * metadata.topics.len() {
            self.verdicts.clear();
        }
        let mut selected = BTreeSet::new();
        for (name, topic) in &metadata.topics {
            if pattern.excludes(topic) || !is_live(topic) {
                continue;
            }
            let verdict = self.verdicts.entry(name.clone());
            if *verdict.or_insert_with(|| pattern.anchored.is_match(name.as_str())) {
                selected.insert(name.clone());
            }
        }
        selected
    }
}

fn is_live(topic: &TopicMetadata) -> bool {
    match topic.refusal {
        Some((Code::UnknownTopicOrPartition | Code::TopicAuthorizationFailed, _)) => false,
        _ => !topic.leaders.is_empty(),
    }
}
