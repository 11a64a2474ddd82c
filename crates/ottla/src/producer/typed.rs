//! Sending keys and values that are not yet bytes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use ottla_protocol::{Failure, Kind};

use crate::{Delivery, Encoder, Error, Record, Result, Topic, Written};

/// A topic whose keys are `K`s and whose values are `V`s.
///
/// ```
/// use ottla::{Text, TypedRecord, TypedTopic};
///
/// # async fn send(producer: ottla::Producer) -> ottla::Result<()> {
/// let states: TypedTopic<str, str> = producer.topic("states").typed(Text, Text);
/// states.write(TypedRecord::new("paid").key("order-7")).await?;
/// # Ok(()) }
/// ```
pub struct TypedTopic<K: ?Sized, V: ?Sized> {
    topic: Topic,
    keys: Arc<dyn Encoder<K>>,
    values: Arc<dyn Encoder<V>>,
}

/// A [`Record`] whose key and value have yet to be encoded.
#[must_use]
pub struct TypedRecord<'a, K: ?Sized, V: ?Sized> {
    key: Option<&'a K>,
    value: Option<&'a V>,
    rest: Record<'a>,
}

struct Encoded<'a> {
    key: Option<Cow<'a, [u8]>>,
    value: Option<Cow<'a, [u8]>>,
}

impl Topic {
    /// Wraps this handle in one that encodes keys and values.
    pub fn typed<K: ?Sized, V: ?Sized>(
        self,
        keys: impl Encoder<K> + 'static,
        values: impl Encoder<V> + 'static,
    ) -> TypedTopic<K, V> {
        TypedTopic {
            topic: self,
            keys: Arc::new(keys),
            values: Arc::new(values),
        }
    }
}

impl<K: ?Sized, V: ?Sized> TypedTopic<K, V> {
    /// As [`Topic::send`]. A record that cannot be encoded fails alone, and is not written.
    pub async fn send(&self, record: TypedRecord<'_, K, V>) -> Result<Delivery> {
        let encoded = self.encode(&record)?;
        self.topic.send(encoded.fill(record.rest)).await
    }

    /// As [`Topic::write`].
    pub async fn write(&self, record: TypedRecord<'_, K, V>) -> Result<Written> {
        let encoded = self.encode(&record)?;
        self.topic.write(encoded.fill(record.rest)).await
    }

    /// The handle that takes bytes.
    pub fn untyped(&self) -> &Topic {
        &self.topic
    }

    fn encode<'a>(&self, record: &TypedRecord<'a, K, V>) -> Result<Encoded<'a>> {
        let failed = |part, error| {
            let message = format!("a {part} for topic {} cannot be encoded", self.topic.name());
            Error::unsent(Failure::new(Kind::Encoding, message).caused_by(error))
        };
        let key = record.key.map(|key| self.keys.encode(key));
        let value = record.value.map(|value| self.values.encode(value));
        Ok(Encoded {
            key: key.transpose().map_err(|error| failed("key", error))?,
            value: value.transpose().map_err(|error| failed("value", error))?,
        })
    }
}

impl Encoded<'_> {
    fn fill<'a>(&'a self, mut record: Record<'a>) -> Record<'a> {
        (record.key, record.value) = (self.key.as_deref(), self.value.as_deref());
        record
    }
}

impl<'a, K: ?Sized, V: ?Sized> TypedRecord<'a, K, V> {
    /// As [`Record::new`].
    pub fn new(value: &'a V) -> Self {
        Self {
            key: None,
            value: Some(value),
            rest: Record::default(),
        }
    }

    /// As [`Record::tombstone`].
    pub fn tombstone(key: &'a K) -> Self {
        Self {
            key: Some(key),
            value: None,
            rest: Record::default(),
        }
    }

    /// As [`Record::key`].
    pub fn key(mut self, key: &'a K) -> Self {
        self.key = Some(key);
        self
    }

    /// As [`Record::header`].
    pub fn header(mut self, name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.rest = self.rest.header(name, value);
        self
    }

    /// As [`Record::partition`].
    pub fn partition(mut self, partition: i32) -> Self {
        self.rest = self.rest.partition(partition);
        self
    }

    /// As [`Record::timestamp`].
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.rest = self.rest.timestamp(millis);
        self
    }
}

impl<K: ?Sized, V: ?Sized> Clone for TypedTopic<K, V> {
    fn clone(&self) -> Self {
        Self {
            topic: self.topic.clone(),
            keys: self.keys.clone(),
            values: self.values.clone(),
        }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedTopic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypedTopic({})", self.topic.name())
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedRecord<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedRecord").finish_non_exhaustive()
    }
}
