//! ottla's driver for the jobs that name a [`Layer`].

mod blocking;
mod tallied;
mod wrapped;

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use ottla_bench_job::{Layer, block_on, perform, take_job};
use tracing_subscriber::layer::SubscriberExt;

#[derive(Debug)]
struct Discard;

fn main() -> Result<()> {
    let job = take_job()?;
    let layer = job.layer.context("the job names no layer")?;
    if layer == Layer::Traced {
        record_spans()?;
    }
    match layer {
        Layer::Worker => block_on(job, tallied::work(job)),
        Layer::Table => block_on(job, tallied::load_table(job)),
        Layer::Blocking => perform::<blocking::Writer, blocking::Reader>(job),
        Layer::Typed | Layer::Traced | Layer::CompressedValues => {
            perform::<wrapped::Writer, wrapped::Reader>(job)
        }
    }
}

/// A batching exporter would drop the spans that outrun it, and so do less work in a faster run.
fn record_spans() -> Result<()> {
    let provider = SdkTracerProvider::builder().with_simple_exporter(Discard);
    let layer = tracing_opentelemetry::layer().with_tracer(provider.build().tracer("benchmark"));
    let subscriber = tracing_subscriber::registry().with(layer);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

impl SpanExporter for Discard {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        Ok(())
    }
}
