//! The log, traces and health, as their readers see them.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hearth_client::{Client, HashParameters};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use serde_json::Value;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

use crate::site::Site;
use crate::{eventually, new_key};

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|of| of.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(Default::default()))
    }
}

fn traced<T>(message: T, trace: u8) -> Request<T> {
    let mut request = Request::new(message);
    let parent = format!("00-{}-{}-01", hex::encode([trace; 16]), hex::encode([trace; 8]));
    request.metadata_mut().insert("traceparent", parent.parse().unwrap());
    request
}

/// The names from a trace's first batch up to the caller's own span.
fn ancestry(spans: &[Span], trace: u8) -> Vec<&str> {
    let own = || spans.iter().filter(|span| span.trace_id == [trace; 16]);
    let parent = |child: &&Span| own().find(|span| span.span_id == child.parent_span_id);
    let line: Vec<_> =
        std::iter::successors(own().find(|span| span.name == "batch"), parent).collect();
    assert_eq!(line.last().map(|span| &span.parent_span_id[..]), Some(&[trace; 8][..]));
    line.iter().map(|span| &*span.name).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn a_callers_trace_reaches_its_batch() {
    let (site, collector) = (Site::new(), Collector::default());
    let incoming = TcpIncoming::bind((site.address(2), 4317).into()).unwrap();
    let service = TraceServiceServer::new(collector.clone());
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    let endpoint = ("HEARTHD_OTLP_ENDPOINT".into(), format!("http://{}:4317", site.address(2)));
    let sampler = ("OTEL_TRACES_SAMPLER".into(), "parentbased_always_off".into());
    let mut server = site.hearthd(10, &[endpoint, sampler]).await;

    let client = Client::connect(&server.url()).await.unwrap();
    let session = client.create_session(&new_key()).await.unwrap();
    let handle = crate::keep_declared(&session, 1).await.0.to_be_bytes();
    let operand = Some(v1::operand::Kind::Handle(Bytes::copy_from_slice(&handle)).into());
    let mut add = traced(
        v1::BinaryRequest { left: operand.clone(), right: operand, ..Default::default() },
        1,
    );
    add.metadata_mut()
        .insert("hearth-session", format!("{:032x}", session.id().0).parse().unwrap());
    let mut rpc = HearthClient::connect(server.url()).await.unwrap();
    rpc.add(add).await.unwrap();

    // A stream does its work in tasks of its own.
    let parameters = HashParameters { bits: 2048, words: 4, seed: [0; 32] };
    let header = v1::HashRequest { parameters: Some((&parameters).into()), data: Bytes::new() };
    let data = v1::HashRequest { parameters: None, data: vec![1; 100].into() };
    let hashes = rpc.hash(traced(stream::iter([header, data]), 2)).await.unwrap().into_inner();
    assert!(hashes.map(Result::unwrap).count().await > 0);

    server.process.ask_to_stop();
    assert_eq!(server.process.exit_status().await, Some(0));
    let spans = collector.0.lock();
    for trace in [1, 2] {
        assert_eq!(ancestry(&spans, trace), ["batch", "job", "call"]);
    }
    assert!(spans.iter().all(|span| [[1; 16], [2; 16]].iter().any(|id| span.trace_id == id)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn health_fails_during_a_drain_and_every_line_of_the_log_is_json() {
    let site = Site::new();
    let absent_collector = format!("http://{}:4317", site.address(2));
    let settings = [
        ("HEARTHD_LOG_FORMAT", "json"),
        ("HEARTHD_LOG", "info,hearth_server=debug"),
        ("HEARTHD_OTLP_ENDPOINT", &absent_collector),
    ];
    let settings = settings.map(|(name, value)| (name.into(), value.into()));
    let mut server = site.hearthd(10, &settings).await;
    let client = Client::connect(&server.url()).await.unwrap();
    let session = client.create_session(&new_key()).await.unwrap();
    let (hang_up, hung_up) = tokio::sync::oneshot::channel::<()>();
    let programs = stream::pending::<Vec<hearth_client::Expr<i64>>>().take_until(hung_up);
    let open_call = session.evaluate_stream(programs).await.unwrap();

    server.process.ask_to_stop();
    eventually("health fails", async || !server.is_healthy()).await;
    assert!(server.process.is_running());
    drop((hang_up, open_call));
    assert_eq!(server.process.exit_status().await, Some(0));
    let lines: Vec<Value> =
        server.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let has = |message, field, value| {
        lines.iter().any(|line| line["message"] == message && line[field] == value)
    };
    assert!(has("listening", "device", "cpu") && has("finished", "method", "CreateSession"));
}
