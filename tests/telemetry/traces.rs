use opentelemetry::trace::{SpanKind, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use ottla::{Record, Start};
use ottla_tests::{Result, Stage, scenario};
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

const FOREIGN: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn attribute(span: &SpanData, name: &str) -> String {
    let found = span.attributes.iter().find(|it| it.key.as_str() == name);
    found.map(|it| it.value.to_string()).unwrap_or_default()
}

scenario!(a_trace_goes_on_from_the_sender_to_whoever_processes_the_record);
async fn a_trace_goes_on_from_the_sender_to_whoever_processes_the_record(
    stage: &Stage,
) -> Result<()> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone());
    let provider = provider.build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _tracing = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

    let (name, client) = (stage.topic(1)?, stage.client().await?);
    let plain = client.producer().build()?.topic(&name);
    let with_context = |context| Record::new("a").header("traceparent", context);
    let traced = plain.clone().traced();
    let request = traced.write(with_context("of an earlier hop"));
    request.instrument(info_span!("request")).await?;
    plain.write(with_context(FOREIGN)).await?;
    plain.write(with_context("nonsense")).await?;

    let consumer = client.consumer().assign_topic(&name, Start::Earliest);
    let mut reader = consumer.build_reader()?;
    while let Some(records) = reader.poll().await? {
        records.iter().for_each(|it| it.span().in_scope(|| ()));
        records.done();
    }

    let spans = exporter.get_finished_spans()?;
    let [send, request, ours, foreign, garbled] = &spans[..] else {
        panic!("{spans:#?}");
    };
    let (trace, sender) = (send.span_context.trace_id(), send.span_context.span_id());
    let header = format!("00-{trace}-{sender}-01");
    let expected = [(b"traceparent".to_vec(), Some(header.into_bytes()))];
    assert_eq!(stage.read(&name)?[0].headers, expected);
    assert_eq!(send.parent_span_id, request.span_context.span_id());
    assert_eq!(ours.parent_span_id, sender);
    assert_eq!(ours.span_context.trace_id(), trace);
    assert_eq!(foreign.parent_span_id.to_string(), "b7ad6b7169203331");
    assert_eq!(garbled.parent_span_id, opentelemetry::SpanId::INVALID);

    assert_eq!(
        (&*send.name, &send.span_kind),
        (&*format!("send {name}"), &SpanKind::Producer)
    );
    assert_eq!(ours.name, format!("process {name}"));
    assert_eq!(ours.span_kind, SpanKind::Consumer);
    assert_eq!(attribute(send, "messaging.system"), "kafka");
    assert_eq!(attribute(send, "messaging.destination.name"), name);
    assert_eq!(attribute(ours, "messaging.operation.type"), "process");
    assert_eq!(
        attribute(foreign, "messaging.destination.partition.id"),
        "0"
    );
    assert_eq!(attribute(foreign, "messaging.kafka.offset"), "1");
    Ok(())
}
