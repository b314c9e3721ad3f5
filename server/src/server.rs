//! Listening, serving and stopping.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hearth_proto::v1::hearth_server::{HearthServer, SERVICE_NAME};
use hearth_proto::{
    CONNECTION_WINDOW_BYTES, DESCRIPTORS, FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES,
};
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::gate::{Gate, admission, identity};
use crate::grpc::Service;
use crate::state::State;
use crate::telemetry::{Levels, RequestLayer, health_route};
use crate::{Config, connections, upkeep};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_STREAMS_PER_CONNECTION: u32 = 256;

/// A running server. Dropping it stops it abruptly.
pub struct Server {
    address: SocketAddr,
    metrics_address: Option<SocketAddr>,
    state: Arc<State>,
    health: HealthReporter,
    draining: CancellationToken,
    grace_period: Duration,
    grpc: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
    _metrics: AbortOnDropHandle<()>,
    _upkeep: AbortOnDropHandle<()>,
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

fn builder(config: &Config) -> anyhow::Result<tonic::transport::Server> {
    let builder = tonic::transport::Server::builder();
    let Some((certificate, key)) = config.tls_cert.as_ref().zip(config.tls_key.as_ref()) else {
        return Ok(builder);
    };
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let mut tls =
        ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
    if let Some(authority) = &config.tls_client_ca {
        tls = tls.client_ca_root(Certificate::from_pem(read(authority)?));
    }
    builder
        .tls_config(tls.timeout(HANDSHAKE_TIMEOUT))
        .context("the TLS files must hold PEM certificates, and the matching key")
}

impl Server {
    /// Opens the device and starts listening.
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        config.check()?;
        let listener = bind(config.listen).await?;
        let metrics_listener = match config.metrics_listen.0 {
            Some(address) => Some(bind(address).await?),
            None => None,
        };
        let address = listener.local_addr()?;
        let metrics_address = metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let state = Arc::new(State::open(config).await?);

        let (health, routes) = routes(&state).await?;
        let draining = CancellationToken::new();
        let grpc = builder(config)?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .layer(RequestLayer(state.compute.metrics.clone()))
            // Room is counted by tenant, so the caller must be known first.
            .layer(Gate(state.clone(), identity::check))
            .layer(Gate(state.clone(), admission::check))
            .add_routes(routes)
            .serve_with_incoming_shutdown(
                connections::accept(listener, config.max_connections),
                draining.clone().cancelled_owned(),
            );

        let device = state.compute.device.info();
        let metrics = metrics_address.map_or("off".into(), |address| address.to_string());
        tracing::info!(%address, %metrics, device = device.kind.label(), name = device.name, "listening");
        Ok(Self {
            address,
            metrics_address,
            health,
            draining: draining.clone(),
            grace_period: Duration::from_secs(config.grace_period_seconds.into()),
            grpc: AbortOnDropHandle::new(tokio::spawn(grpc)),
            _metrics: AbortOnDropHandle::new(tokio::spawn(serve_metrics(
                state.clone(),
                metrics_listener,
                draining,
            ))),
            _upkeep: AbortOnDropHandle::new(tokio::spawn(upkeep::run(state.clone()))),
            state,
        })
    }

    /// Where gRPC is served.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where the metrics are served, if they are.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Serves until `stop` completes, then lets calls finish and stores their results, within the
    /// grace period. A device fault ends it with an error, so that whoever runs the server restarts it.
    pub async fn run_until(mut self, stop: impl Future) -> anyhow::Result<()> {
        let faulted = tokio::select! {
            _ = stop => false,
            () = self.state.compute.fault.cancelled() => true,
            ended = &mut self.grpc => return ended?.context("the listener failed"),
        };
        let started = Instant::now();
        tracing::info!("stopping");
        for service in ["", SERVICE_NAME] {
            self.health.set_service_status(service, ServingStatus::NotServing).await;
        }
        self.draining.cancel();
        anyhow::ensure!(!faulted, "the device has failed");
        // A tenth of the period is left for the process to end, and some for the store if there is one.
        let after = |share| started + self.grace_period.mul_f64(share);
        let (drained, persisted) =
            (after(if self.state.store.is_some() { 0.6 } else { 0.9 }), after(0.9));
        if timeout_at(drained, &mut self.grpc).await.is_err() {
            tracing::warn!("connections were still open at the end of their time");
        }
        if timeout_at(persisted, upkeep::persist_results(&self.state)).await.is_err() {
            tracing::warn!("there was no time to store all results");
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.draining.cancel();
        self.state.compute.scheduler.stop();
    }
}

async fn routes(state: &Arc<State>) -> anyhow::Result<(HealthReporter, Routes)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let hearth =
        HearthServer::new(Service(state.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(hearth).add_service(health);
    Ok((
        reporter,
        routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?),
    ))
}

async fn serve_metrics(
    state: Arc<State>,
    listener: Option<TcpListener>,
    draining: CancellationToken,
) {
    let Some(listener) = listener else { return };
    let render = async move || {
        let compute = &state.compute;
        let levels = Levels {
            memory_used: compute.device.arena().used(),
            host_memory_used: compute.host_memory.used(),
            request_memory_used: state.request_bytes.used(),
            sessions: state.sessions.count(),
            queued: compute.scheduler.total_backlog(),
        };
        (
            [("content-type", "text/plain; version=0.0.4; charset=utf-8")],
            compute.metrics.render(levels),
        )
    };
    let router = health_route(draining).route("/metrics", axum::routing::get(render));
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(%error, "the metrics listener failed");
    }
}
