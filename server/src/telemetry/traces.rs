//! OTLP traces. A `call` has a `job` for each piece of work that it queues, and a job has the
//! `batch` that it ran in. Spans are at the debug level, so with traces off each costs one load.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::ensure;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tonic::codegen::http::HeaderMap;
use tonic::transport::ClientTlsConfig;
use tracing::field::Empty;
use tracing::{Span, Subscriber, debug_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::registry::LookupSpan;

use crate::engine::scheduler::Batch;

/// A collector that is down may delay the end of the process by this much.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

const PARENT_HEADER: &str = "traceparent";

/// Sends spans in the background, and drops those that the collector does not keep up with.
pub(super) struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn new(endpoint: &str) -> anyhow::Result<Self> {
        let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint);
        if endpoint.starts_with("https://") {
            exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
        } else {
            ensure!(endpoint.starts_with("http://"), "it is written like http://collector:4317");
        }
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("hearthd".into());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_batch_exporter(exporter.build()?);
        Ok(Self(provider.build()))
    }

    /// It takes only Hearth's own spans: the exporter's would feed themselves.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let own = filter_fn(|site| site.is_span() && site.target().starts_with("hearth_server"));
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("hearth"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(own.with_max_level_hint(LevelFilter::DEBUG))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown_with_timeout(FLUSH_TIMEOUT) {
            tracing::warn!(%error, "the last spans were not sent");
        }
    }
}

/// A call's span, in its caller's trace if the headers name one.
pub(super) fn call_span(method: &str, headers: &HeaderMap) -> Span {
    let span = debug_span!("call", method, code = Empty, otel.kind = "server");
    if !span.is_disabled()
        && let Some(parent) = headers.get(PARENT_HEADER).and_then(|value| value.to_str().ok())
    {
        let carrier = HashMap::from([(PARENT_HEADER.to_owned(), parent.to_owned())]);
        // This fails only where the span is for the log alone.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}

/// One run of a batch, as a span under each of its jobs. They share an `id`. A single span with
/// links would have a trace of its own, which sampling would mostly leave out.
pub(crate) struct BatchSpans(Vec<Span>);

impl BatchSpans {
    pub fn open(batch: &Batch) -> Self {
        let jobs = batch.iter().map(|task| &task.item);
        let mut traced = jobs.clone().filter(|job| !job.span.is_disabled()).peekable();
        if traced.peek().is_none() {
            return Self(Vec::new());
        }
        let id = format!("{:016x}", rand::random::<u64>());
        let size = jobs.map(|job| job.work.jobs() as i64).sum::<i64>();
        let span = |parent| debug_span!(parent: parent, "batch", id, size, device_seconds = Empty);
        Self(traced.map(|job| span(&job.span)).collect())
    }

    pub fn close(self, device_time: Duration) {
        for span in self.0 {
            span.record("device_seconds", device_time.as_secs_f64());
        }
    }
}
