//! The plain HTTP port, with metrics and health. Probes reach it whatever TLS the gRPC port has.

use std::sync::Arc;

use axum::Router;
use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::{health, levels};
use crate::state::State;

async fn metrics(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], levels::render(&state))
}

async fn readiness(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    match health::obstacle(&state) {
        None => (StatusCode::OK, "serving\n".into()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
    }
}

/// Serves until it is dropped.
pub(crate) async fn serve(state: Arc<State>, listener: TcpListener) {
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route(health::PATH, get(readiness))
        // A restart mends neither a store nor a file of tokens, and loses results.
        .route("/live", get(async || "live\n"))
        .with_state(state);
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(%error, "the metrics listener failed");
    }
}
