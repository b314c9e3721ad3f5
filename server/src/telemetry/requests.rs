//! Counts and times every call, including those that fail before they reach a handler.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body::Frame;
use metrics::{Counter, Histogram, counter, histogram};
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tonic::{Code, Status};
use tower::{Layer, Service};
use tracing::{Instrument, Span};

use super::Metrics;
use super::traces::call_span;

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
    span: Span,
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
        let elapsed = self.started.elapsed();
        let code = self.code as usize;
        self.method.finished[code].increment(1);
        self.method.duration.record(elapsed);
        self.span.record("code", CODES[code]);
        tracing::debug!(method = self.method.name, code = CODES[code], ?elapsed, "finished");
    }
}

/// A call lasts until its response has been sent, and a stream does its work while that is polled.
struct Reply {
    body: Body,
    call: Call,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { body, call } = &mut *self;
        let polled = call.span.in_scope(|| Pin::new(body).poll_frame(context));
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            call.read_status(frame.trailers_ref());
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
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
        let span = call_span(&method.name, request.headers());
        let mut call =
            Call { method, started: Instant::now(), code: Code::Cancelled, span: span.clone() };
        let response = self.inner.call(request).instrument(span);
        Box::pin(async move {
            let response = response.await?;
            call.read_status(Some(response.headers()));
            Ok(response.map(|body| Body::new(Reply { body, call })))
        })
    }
}
