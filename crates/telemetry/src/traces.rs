//! The OTLP exporter, set up from the standard `OTEL_*` variables.
//!
//! A row's spans are made after the fact from its signed record, and all others come from `tracing`. Both are queued for
//! a thread of their own. A full queue drops spans, so a slow or dead collector costs a run nothing.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::trace::{SpanKind, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, SdkTracerProvider, ShouldSample, Span, SpanData,
    SpanExporter, SpanProcessor,
};
use rtin_core::trace::TraceId;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use crate::names;

const QUEUED_SPANS: usize = 16_384;
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

pub(crate) struct Tracer {
    pub processor: BatchSpanProcessor,
    sampler: Box<dyn ShouldSample>,
    pub captures_messages: bool,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("no traces will be sent; check the OTEL_EXPORTER_OTLP_* variables")]
pub struct BadSettings;

/// Puts the spans of `tracing` in the same queue as the rows'.
#[derive(Debug)]
struct SharedQueue(&'static BatchSpanProcessor);

impl SpanProcessor for SharedQueue {
    fn on_start(&self, _: &mut Span, _: &opentelemetry::Context) {}

    fn on_end(&self, span: SpanData) {
        self.0.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    /// [`finish`] ends the queue.
    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

/// Exports rtinctl's own spans, once [`start`] has found an endpoint. Events are left out, since they may quote a prompt.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> Option<impl Layer<S>> {
    let provider = SdkTracerProvider::builder().with_span_processor(SharedQueue(&TRACER.get()?.processor)).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("rtinctl")).with_location(false);
    Some(layer.with_filter(filter_fn(|about| about.is_span() && about.target().starts_with("rtin"))))
}

/// Says so when a batch is lost.
#[derive(Debug)]
struct Watched(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        // The error's own words may hold the endpoint's credentials.
        let warn = |_: &_| tracing::warn!("the OTLP collector did not take a batch of spans; rows are not affected");
        self.0.export(batch).await.inspect_err(warn)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// Does nothing unless an endpoint is set. It needs a Tokio runtime to have been entered, and must not run on one.
pub fn start(service: &'static str) -> Result<(), BadSettings> {
    let has_endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|name| variable(name).is_some());
    let is_wanted = variable("OTEL_TRACES_EXPORTER").map_or(has_endpoint, |names| names.contains("otlp"));
    if !is_wanted || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(());
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().build().map_err(|_| BadSettings)?;
    let mut batches = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batches = batches.with_max_queue_size(QUEUED_SPANS);
    }
    let mut processor = BatchSpanProcessor::builder(Watched(exporter)).with_batch_config(batches.build()).build();
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name(service) };
    processor.set_resource(&resource.build());
    let captures_messages =
        variable(names::CAPTURE_MESSAGES).is_some_and(|value| value == "true" || value.starts_with("span"));
    let _ = TRACER.set(Tracer { processor, sampler: Config::default().sampler, captures_messages });
    Ok(())
}

pub fn is_on() -> bool {
    TRACER.get().is_some()
}

pub(crate) fn tracer() -> Option<&'static Tracer> {
    TRACER.get()
}

/// Sampling goes by the trace's id alone, so every process keeps the same rows.
pub(crate) fn tracer_for(trace: TraceId) -> Option<&'static Tracer> {
    TRACER.get().filter(|tracer| {
        let result = tracer.sampler.should_sample(None, trace.0.into(), "row", &SpanKind::Internal, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    })
}

/// Sends what is queued, waiting a second at most.
pub fn finish() {
    let _ = TRACER.get().map(|tracer| tracer.processor.shutdown_with_timeout(LONGEST_FLUSH));
}
