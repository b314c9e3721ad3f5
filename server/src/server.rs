//! Listening, serving and stopping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hearth_proto::v1::hearth_server::{HearthServer, SERVICE_NAME};
use hearth_proto::{DESCRIPTORS, FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::Config;
use crate::compute::Compute;
use crate::grpc::{Service, State};
use crate::hashers::Hashers;
use crate::session::Sessions;
use crate::telemetry::{Levels, RequestLayer};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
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
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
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
        let state = Arc::new(State {
            compute: Compute::start(config)?,
            sessions: Sessions::new(config.max_sessions),
            hashers: Hashers::new(),
            allow_insecure: config.allow_insecure,
        });

        let (health, routes) = routes(&state).await?;
        let draining = CancellationToken::new();
        let grpc = tonic::transport::Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(2 * WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .layer(RequestLayer(state.compute.metrics.clone()))
            .add_routes(routes)
            .serve_with_incoming_shutdown(
                TcpIncoming::from(listener).with_nodelay(Some(true)),
                draining.clone().cancelled_owned(),
            );

        let device = state.compute.device.info();
        let metrics = metrics_address.map_or("off".into(), |address| address.to_string());
        tracing::info!(%address, %metrics, device = device.kind.label(), name = device.name, "listening");
        Ok(Self {
            address,
            metrics_address,
            health,
            draining,
            grace_period: Duration::from_secs(config.grace_period_seconds.into()),
            grpc: AbortOnDropHandle::new(tokio::spawn(grpc)),
            _metrics: AbortOnDropHandle::new(tokio::spawn(serve_metrics(
                state.clone(),
                metrics_listener,
            ))),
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

    /// Serves until `stop` completes, then lets calls finish within the grace period. A device
    /// fault ends it with an error, so that whoever runs the server restarts it.
    pub async fn run_until(mut self, stop: impl Future) -> anyhow::Result<()> {
        let faulted = tokio::select! {
            _ = stop => false,
            () = self.state.compute.fault.cancelled() => true,
            ended = &mut self.grpc => return ended?.context("the listener failed"),
        };
        tracing::info!("stopping");
        for service in ["", SERVICE_NAME] {
            self.health.set_service_status(service, ServingStatus::NotServing).await;
        }
        self.draining.cancel();
        anyhow::ensure!(!faulted, "the device has failed");
        // A tenth of the period is left for the process to end.
        if tokio::time::timeout(self.grace_period.mul_f64(0.9), &mut self.grpc).await.is_err() {
            tracing::warn!("connections were still open at the end of the grace period");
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

async fn serve_metrics(state: Arc<State>, listener: Option<TcpListener>) {
    let metrics = state.compute.metrics.clone();
    let upkeep = async {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            metrics.run_upkeep();
        }
    };
    let render = async move || {
        let compute = &state.compute;
        let levels = Levels {
            memory_used: compute.device.arena().used(),
            host_memory_used: compute.device.host_arena().used(),
            sessions: state.sessions.count(),
            queued: compute.scheduler.queued(),
        };
        (
            [("content-type", "text/plain; version=0.0.4; charset=utf-8")],
            compute.metrics.render(levels),
        )
    };
    let serve = async {
        let Some(listener) = listener else { return };
        let router = axum::Router::new().route("/metrics", axum::routing::get(render));
        if let Err(error) = axum::serve(listener, router).await {
            tracing::error!(%error, "the metrics listener failed");
        }
    };
    tokio::join!(upkeep, serve);
}
