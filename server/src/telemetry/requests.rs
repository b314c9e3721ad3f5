//! Counts and times every call, including those that fail before they reach a handler.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use metrics::{Counter, Histogram, counter, histogram};
use tonic::Code;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tower::{Layer, Service};
use tracing::Instrument;

use super::Metrics;

/// By number.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

struct Method {
    name: String,
    finished: [Counter; CODES.len()],
    duration: Histogram,
}

/// The series of Hearth's own methods, by path.
pub(super) struct Series(HashMap<String, Arc<Method>>);

impl Series {
    pub fn register() -> Self {
        let method = |name: String| {
            let finished = CODES.map(
                |code| counter!("hearth_requests_total", "method" => name.clone(), "code" => code),
            );
            let duration = histogram!("hearth_request_duration_seconds", "method" => name.clone());
            (format!("/hearth.v1.Hearth/{name}"), Arc::new(Method { name, finished, duration }))
        };
        Self(hearth_proto::method_names().into_iter().map(method).collect())
    }
}

/// Records a call when it is dropped. One that never reached a status was cancelled.
struct Call {
    method: Arc<Method>,
    started: Instant,
    code: Code,
}

impl Call {
    fn read_status(&mut self, headers: Option<&HeaderMap>) {
        if let Some(status) = headers.and_then(|headers| headers.get("grpc-status")) {
            self.code = Code::from_bytes(status.as_bytes());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (elapsed, code) = (self.started.elapsed(), self.code as usize);
        self.method.finished[code].increment(1);
        self.method.duration.record(elapsed);
        tracing::debug!(method = self.method.name, code = CODES[code], ?elapsed, "finished");
    }
}

#[derive(Clone)]
pub(crate) struct RequestLayer(pub Arc<Metrics>);

impl<S> Layer<S> for RequestLayer {
    type Service = Recorded<S>;

    fn layer(&self, inner: S) -> Recorded<S> {
        Recorded { inner, metrics: self.0.clone() }
    }
}

#[derive(Clone)]
pub(crate) struct Recorded<S> {
    inner: S,
    metrics: Arc<Metrics>,
}

impl<S> Service<Request<Body>> for Recorded<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(method) = self.metrics.requests.0.get(request.uri().path()).cloned() else {
            return Box::pin(self.inner.call(request));
        };
        let span = tracing::debug_span!("call", method = method.name);
        let mut call = Call { method, started: Instant::now(), code: Code::Cancelled };
        let response = self.inner.call(request).instrument(span);
        Box::pin(async move {
            let response = response.await?;
            call.read_status(Some(response.headers()));
            Ok(response.map(|body| {
                Body::new(body.map_frame(move |frame| {
                    call.read_status(frame.trailers_ref());
                    frame
                }))
            }))
        })
    }
}
