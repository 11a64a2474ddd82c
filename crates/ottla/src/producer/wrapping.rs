//! What a topic's handle can be asked to do to each record: compress its value, and trace it.

use std::borrow::Cow;

use ottla_records::Codec;

use super::{Topic, TransactionalTopic};
use crate::{Compression, Error, Record, Result, payload};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Wrapping {
    codec: Codec,
    #[cfg(feature = "opentelemetry-0-33")]
    is_traced: bool,
}

/// What one record gains, which it must borrow from somewhere.
#[derive(Default)]
pub(super) struct Wrapper {
    value: Option<Vec<u8>>,
    headers: Vec<(&'static str, Cow<'static, str>)>,
    /// It ends with the send.
    #[cfg(feature = "opentelemetry-0-33")]
    span: Option<tracing::Span>,
}

impl Topic {
    /// Makes this handle compress each value by itself, and name the codec in a header. The broker
    /// then has nothing to decompress. Read such records with
    /// [`RecordRef::plain_value`](crate::RecordRef::plain_value).
    ///
    /// A value that would not shrink, or whose record has that header already, is sent as it is.
    ///
    /// # Errors
    ///
    /// If the codec's feature is off.
    pub fn compress_values(mut self, compression: Compression) -> Result<Self> {
        let codec = compression.codec();
        codec
            .check_enabled()
            .map_err(|error| Error::config(error.to_string()))?;
        self.wrapping.codec = codec;
        Ok(self)
    }

    /// Makes this handle open a `send` span for each record, as a child of the current span, and
    /// put its W3C trace context in the record's headers.
    ///
    /// It needs the `opentelemetry-0-33` feature.
    #[cfg(feature = "opentelemetry-0-33")]
    #[must_use]
    pub fn traced(mut self) -> Self {
        self.wrapping.is_traced = true;
        self
    }
}

impl TransactionalTopic {
    /// As [`Topic::compress_values`].
    pub fn compress_values(self, compression: Compression) -> Result<Self> {
        self.0.compress_values(compression).map(Self)
    }

    /// As [`Topic::traced`].
    ///
    /// It needs the `opentelemetry-0-33` feature.
    #[cfg(feature = "opentelemetry-0-33")]
    #[must_use]
    pub fn traced(self) -> Self {
        Self(self.0.traced())
    }
}

impl Wrapping {
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self == Self::default()
    }
}

impl Wrapper {
    pub(super) fn new(topic: &Topic, record: &Record<'_>) -> Self {
        let mut wrapper = Self::default();
        if let Some(value) = record.value.filter(|_| !record.has_header(payload::HEADER))
            && let Some((compressed, label)) = payload::compress(topic.wrapping.codec, value)
        {
            wrapper.value = Some(compressed);
            wrapper.headers.push((payload::HEADER, label.into()));
        }
        #[cfg(feature = "opentelemetry-0-33")]
        if topic.wrapping.is_traced {
            let span = crate::trace::send_span(topic.name());
            wrapper.headers.extend(crate::trace::headers_of(&span));
            wrapper.span = Some(span);
        }
        wrapper
    }

    /// A header that is added replaces any of its name, such as a copied record's trace context.
    pub(super) fn wrap<'a>(&'a self, record: &Record<'a>) -> Record<'a> {
        let mut wrapped = record.clone();
        wrapped.value = self.value.as_deref().or(record.value);
        for (name, value) in &self.headers {
            wrapped = wrapped.without_header(name).header(name, value.as_bytes());
        }
        wrapped
    }
}
