//! Health over plain HTTP, beside the metrics. Probes can reach it whatever TLS the gRPC port has.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::Config;

const PATH: &str = "/health";
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_STATUS_BYTES: u64 = 64;

pub(crate) fn health_route(draining: CancellationToken) -> Router {
    let answer = async move || match draining.is_cancelled() {
        false => (StatusCode::OK, "serving\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    };
    Router::new().route(PATH, axum::routing::get(answer))
}

impl Config {
    /// Succeeds if the server that has these settings, on this machine, is serving.
    pub fn check_health(&self) -> anyhow::Result<()> {
        let mut address =
            self.metrics_listen.0.context("health is served at metrics_listen, which is off")?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let ask = || {
            let (mut socket, mut line) =
                (TcpStream::connect_timeout(&address, TIMEOUT)?, String::new());
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.write_all(format!("GET {PATH} HTTP/1.0\r\n\r\n").as_bytes())?;
            BufReader::new(socket.take(MAX_STATUS_BYTES)).read_line(&mut line).map(|_| line)
        };
        let status = ask().with_context(|| format!("no server answers at {address}"))?;
        ensure!(
            status.split(' ').nth(1) == Some("200"),
            "the server at {address} is not serving: it says {:?}",
            status.trim_end()
        );
        Ok(())
    }
}
