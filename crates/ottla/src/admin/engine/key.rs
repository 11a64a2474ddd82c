//! What a call's items are known by, and how names get into requests and out of replies.

use ottla_protocol::{BrokerId, Failure, StrBytes, TopicName, by_topic, messages};

use super::{Answer, invalid};
use crate::Partition;

/// A broker hangs up on a longer string, whatever the version could carry.
const MAX_TEXT_LEN: usize = i16::MAX as usize;

/// Identifies an item in a request, in the reply and in errors.
pub(in crate::admin) trait Key: Ord + Clone + Send + Sync + 'static {
    /// How an error names the item, after the verb.
    fn label(&self) -> String;

    /// Refuses an item that would fail the whole request that it travels in.
    fn check(&self) -> Answer<()> {
        Ok(())
    }

    /// Records the item as the place of a failure.
    fn place(&self, failure: Failure) -> Failure {
        failure
    }
}

/// The subject of a call that has no items, such as "the topics".
impl Key for &'static str {
    fn label(&self) -> String {
        (*self).to_owned()
    }
}

/// A group or a transactional id.
impl Key for String {
    fn label(&self) -> String {
        self.clone()
    }
}

impl Key for BrokerId {
    fn label(&self) -> String {
        format!("broker {self}")
    }

    fn place(&self, failure: Failure) -> Failure {
        failure.at_broker(Some(*self))
    }
}

impl Key for TopicName {
    fn label(&self) -> String {
        format!("topic {self}")
    }

    fn check(&self) -> Answer<()> {
        TopicName::check(self)
    }

    fn place(&self, failure: Failure) -> Failure {
        failure.in_topic(self)
    }
}

impl Key for Partition {
    fn label(&self) -> String {
        self.to_string()
    }

    fn check(&self) -> Answer<()> {
        self.0.topic.check()
    }

    fn place(&self, failure: Failure) -> Failure {
        failure.in_partition(&self.0)
    }
}

/// The application's text, as a request carries it.
pub(in crate::admin) fn text(text: &str) -> Answer<StrBytes> {
    if text.len() > MAX_TEXT_LEN {
        let message = format!("a name or a value is longer than {MAX_TEXT_LEN} bytes");
        return Err(invalid(message));
    }
    Ok(StrBytes::from_string(text.to_owned()))
}

pub(in crate::admin) fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let names = names.into_iter();
    names.map(|name| name.as_ref().to_owned()).collect()
}

pub(in crate::admin) fn topic_names(
    names: impl IntoIterator<Item = impl AsRef<str>>,
) -> Vec<TopicName> {
    let names = names.into_iter();
    names.map(|name| TopicName::new(name.as_ref())).collect()
}

/// A partition that a reply names.
pub(in crate::admin) fn partition(topic: &messages::TopicName, index: i32) -> Partition {
    Partition::new(topic.as_str(), index)
}

/// Nests a batch's entries under their topics, as requests list them.
pub(in crate::admin) fn by_partition<E: Clone, T>(
    batch: &[(Partition, E)],
    topic: impl Fn(messages::TopicName, Vec<E>) -> T,
) -> Vec<T> {
    let entries = batch.iter().map(|(at, entry)| (&at.0.topic, entry.clone()));
    let topics = by_topic(entries).into_iter();
    topics
        .map(|(name, entries)| topic(name.to_wire(), entries))
        .collect()
}

pub(in crate::admin) fn broker_ids(brokers: &[messages::BrokerId]) -> Vec<BrokerId> {
    brokers.iter().map(|id| id.0).collect()
}

pub(in crate::admin) fn wire_brokers(brokers: &[BrokerId]) -> Vec<messages::BrokerId> {
    brokers.iter().copied().map(Into::into).collect()
}
