//! Checking what the application gives a consumer's builder and its handles.

use ottla_group::{Pattern, Subscription};
use ottla_protocol::TopicName;

use super::not_negative;
use crate::{Error, Result, Start};

pub(super) fn check_topic(name: &str) -> Result<TopicName> {
    let name = TopicName::new(name);
    name.check().map_err(Error::new)?;
    Ok(name)
}

pub(super) fn check_start(start: Start) -> Result<ottla_fetch::Start> {
    if let Start::Offset(offset) = start {
        not_negative(offset).map_err(Error::new)?;
    }
    Ok(start.into_internal())
}

pub(super) fn topic_subscription(
    topics: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Subscription> {
    let names = topics.into_iter().map(|topic| check_topic(topic.as_ref()));
    names.collect::<Result<_>>().map(Subscription::Topics)
}

pub(super) fn pattern_subscription(pattern: &str) -> Result<Subscription> {
    Pattern::new(pattern)
        .map(Subscription::Pattern)
        .map_err(Error::new)
}
