use std::ops::Deref;
use std::time::Duration;

use super::Client;
use crate::config::Values;
use crate::io::Io;
use crate::{ConsumerHandle, Event, Partition, Records, Result, Start};

/// As [`ottla::ConsumerBuilder`](crate::ConsumerBuilder).
#[derive(Debug, Clone)]
#[must_use]
pub struct ConsumerBuilder {
    twin: crate::ConsumerBuilder,
    runtime: Io,
}

/// As [`ottla::Consumer`](crate::Consumer).
#[derive(Debug)]
pub struct Consumer {
    twin: crate::Consumer,
    runtime: Io,
}

impl ConsumerBuilder {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            twin: client.twin.consumer(),
            runtime: client.runtime.clone(),
        }
    }

    /// Sets a consumer's property by its Kafka name.
    pub fn set(mut self, name: &str, value: impl AsRef<str>) -> Result<Self> {
        self.twin = self.twin.set(name, value)?;
        Ok(self)
    }

    /// As [`ottla::ConsumerBuilder::subscribe`](crate::ConsumerBuilder::subscribe).
    pub fn subscribe(mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.twin = self.twin.subscribe(topics);
        self
    }

    /// As [`ottla::ConsumerBuilder::subscribe_pattern`](crate::ConsumerBuilder::subscribe_pattern).
    pub fn subscribe_pattern(mut self, pattern: &str) -> Self {
        self.twin = self.twin.subscribe_pattern(pattern);
        self
    }

    /// As [`ottla::ConsumerBuilder::assign`](crate::ConsumerBuilder::assign).
    pub fn assign(mut self, partition: Partition, start: Start) -> Self {
        self.twin = self.twin.assign(partition, start);
        self
    }

    /// As [`ottla::ConsumerBuilder::assign_topic`](crate::ConsumerBuilder::assign_topic).
    pub fn assign_topic(mut self, topic: impl Into<String>, start: Start) -> Self {
        self.twin = self.twin.assign_topic(topic, start);
        self
    }

    /// As [`ottla::ConsumerBuilder::build`](crate::ConsumerBuilder::build).
    pub fn build(self) -> Result<Consumer> {
        let (twin, runtime) = (self.twin.build()?, self.runtime);
        Ok(Consumer { twin, runtime })
    }

    pub(crate) fn values_mut(&mut self) -> &mut Values {
        self.twin.values_mut()
    }
}

impl Consumer {
    /// As [`ottla::Consumer::poll`](crate::Consumer::poll).
    pub fn poll(&mut self) -> Result<Records> {
        self.runtime.wait(self.twin.poll())
    }

    /// As [`Consumer::poll`], with `None` if no record has come after `limit`.
    pub fn poll_within(&mut self, limit: Duration) -> Result<Option<Records>> {
        self.runtime.wait(self.twin.poll().within(limit))
    }

    /// As [`ottla::Consumer::next_event`](crate::Consumer::next_event).
    pub fn next_event(&mut self) -> Result<Event> {
        self.runtime.wait(self.twin.next_event())
    }

    /// As [`ottla::Consumer::gather`](crate::Consumer::gather).
    pub fn gather(&mut self, max_bytes: usize, max_wait: Duration) -> Result<Records> {
        self.runtime.wait(self.twin.gather(max_bytes, max_wait))
    }

    /// As [`ConsumerHandle::commit`].
    pub fn commit(&self) -> Result<()> {
        self.runtime.wait(self.twin.commit())
    }

    /// As [`ottla::Consumer::close`](crate::Consumer::close).
    pub fn close(self) -> Result<()> {
        self.runtime.wait(self.twin.close())
    }
}

impl Deref for Consumer {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.twin
    }
}
