//! Listening, serving and stopping.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hearth_proto::v1::hearth_server::HearthServer;
use hearth_proto::{
    CONNECTION_WINDOW_BYTES, DESCRIPTORS, FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES,
};
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};
use tonic_health::server::HealthReporter;
use tower::layer::layer_fn;

use crate::api::Service;
use crate::api::connections;
use crate::api::middleware::deadline::Timed;
use crate::api::middleware::delivery::Delivered;
use crate::api::middleware::{Middleware, admission, identity};
use crate::state::State;
use crate::store::Store;
use crate::telemetry::{RequestLayer, endpoint, health};
use crate::{Config, background};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
/// A connection is closed once it has had no open call for this many times `stall_seconds`.
const IDLE_STALLS: u32 = 5;
const MAX_STREAMS_PER_CONNECTION: u32 = 256;

/// A running server. Dropping it stops it abruptly.
pub struct Server {
    address: SocketAddr,
    metrics_address: Option<SocketAddr>,
    state: Arc<State>,
    reporter: HealthReporter,
    grace_period: Duration,
    grpc: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
    _endpoint: Option<AbortOnDropHandle<()>>,
    _health: AbortOnDropHandle<()>,
    _leftovers: Option<AbortOnDropHandle<()>>,
    _background: AbortOnDropHandle<()>,
}

fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(task))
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
        let (store, leftovers) = match config.store_location() {
            Some(location) => Some(Store::open(location).await?).unzip(),
            None => (None, None),
        };
        let state = Arc::new(State::new(config, store)?);

        let (reporter, routes) = routes(&state)?;
        health::report(&state, &reporter).await;
        let stall = Duration::from_secs(config.stall_seconds.into());
        let patience = connections::Patience {
            first_call: HANDSHAKE_TIMEOUT.min(stall),
            next_call: IDLE_STALLS * stall,
        };
        let timed_state = state.clone();
        let delivered_state = state.clone();
        let grpc = builder(config)?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .layer(layer_fn(connections::Counted))
            .layer(RequestLayer(state.compute.metrics.clone()))
            .layer(layer_fn(move |inner| Timed { state: timed_state.clone(), inner }))
            // Room is counted by tenant, so the caller must be known first.
            .layer(Middleware(state.clone(), identity::check))
            .layer(Middleware(state.clone(), admission::check))
            .layer(layer_fn(move |inner| Delivered { state: delivered_state.clone(), inner }))
            .add_routes(routes)
            .serve_with_incoming_shutdown(
                connections::accept(listener, config.max_connections, patience),
                state.draining.clone().cancelled_owned(),
            );

        let device = state.compute.main.device.info();
        let metrics = metrics_address.map_or("off".into(), |address| address.to_string());
        let store = config.store_location().unwrap_or("memory");
        tracing::info!(%address, %metrics, device = device.kind.label(), name = device.name, store, "listening");
        let endpoint = metrics_listener.map(|listener| endpoint::serve(state.clone(), listener));
        Ok(Self {
            address,
            metrics_address,
            grace_period: Duration::from_secs(config.grace_period_seconds.into()),
            grpc: spawn(grpc),
            _endpoint: endpoint.map(spawn),
            _health: spawn(health::keep_reporting(state.clone(), reporter.clone())),
            _leftovers: leftovers.map(|leftovers| spawn(leftovers.collect())),
            _background: spawn(background::run(state.clone())),
            reporter,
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
        self.state.draining.cancel();
        health::report(&self.state, &self.reporter).await;
        anyhow::ensure!(!faulted, "the device has failed");
        // A tenth of the period is left for the process to end, and some for the store if there is one.
        let after = |share| started + self.grace_period.mul_f64(share);
        let drained = after(if self.state.store.is_some() { 0.6 } else { 0.9 });
        let persisted = after(0.9);
        if timeout_at(drained, &mut self.grpc).await.is_err() {
            tracing::warn!("connections were still open at the end of their time");
        }
        if timeout_at(persisted, background::persist_results(&self.state)).await.is_err() {
            tracing::warn!("there was no time to store all results");
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.draining.cancel();
        self.state.compute.main.scheduler.stop();
    }
}

fn routes(state: &Arc<State>) -> anyhow::Result<(HealthReporter, Routes)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Without these, a stock client cannot show a refusal's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let hearth =
        HearthServer::new(Service(state.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(hearth)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok((reporter, routes))
}
