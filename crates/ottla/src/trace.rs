//! W3C trace context in headers, and spans named by OpenTelemetry's conventions for messaging.

use std::borrow::Cow;

use opentelemetry::Context;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::consumer::View;
use crate::{OwnedRecord, RecordRef};

const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

struct Outgoing(Vec<(&'static str, Cow<'static, str>)>);

impl RecordRef<'_> {
    /// A `process` span for this record, whose parent is the span that sent it. Without a valid
    /// `traceparent` header, its parent is the current span.
    ///
    /// It needs the `opentelemetry-0-33` feature.
    pub fn span(&self) -> Span {
        process_span(self.view())
    }
}

impl OwnedRecord {
    /// As [`RecordRef::span`].
    ///
    /// It needs the `opentelemetry-0-33` feature.
    pub fn span(&self) -> Span {
        process_span(self.view())
    }
}

pub(crate) fn send_span(topic: &str) -> Span {
    tracing::info_span!(
        "send",
        otel.name = %format_args!("send {topic}"),
        otel.kind = "producer",
        messaging.system = "kafka",
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = topic,
    )
}

/// The headers that carry a span's context. If it is filtered out, the trace goes on from its parent.
pub(crate) fn headers_of(span: &Span) -> Vec<(&'static str, Cow<'static, str>)> {
    let mut headers = Outgoing(Vec::new());
    let context = span.clone().or_current().context();
    TraceContextPropagator::new().inject_context(&context, &mut headers);
    headers.0
}

/// Keys stay out of it, since they may be private.
fn process_span(record: View<'_>) -> Span {
    let topic = record.place.topic.as_str();
    let span = tracing::info_span!(
        "process",
        otel.name = %format_args!("process {topic}"),
        otel.kind = "consumer",
        messaging.system = "kafka",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = topic,
        messaging.destination.partition.id = %record.place.partition,
        messaging.kafka.offset = record.entry.offset,
    );
    let sender = TraceContextPropagator::new().extract_with_context(&Context::new(), &record);
    if sender.has_active_span() {
        // It fails if no OpenTelemetry layer records the span, and then nothing needs the parent.
        let _ = span.set_parent(sender);
    }
    span
}

impl Injector for Outgoing {
    fn set(&mut self, key: &str, value: String) {
        let name = HEADERS.into_iter().find(|name| *name == key);
        if let Some(name) = name.filter(|_| !value.is_empty()) {
            self.0.push((name, value.into()));
        }
    }
}

impl Extractor for View<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.header(key)?).ok()
    }

    fn keys(&self) -> Vec<&str> {
        HEADERS.into()
    }
}
