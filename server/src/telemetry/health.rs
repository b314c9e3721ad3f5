//! Whether the server is serving, for gRPC's health service, for `/health` and for `hearthd health`.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use hearth_proto::v1::hearth_server::SERVICE_NAME;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::Config;
use crate::state::State;

pub(super) const PATH: &str = "/health";
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: u64 = 1024;
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Why the server is not serving, if it is not.
pub(super) fn obstacle(state: &State) -> Option<&'static str> {
    if state.draining.is_cancelled() {
        Some("stopping")
    } else if state.tenants.is_faulty() {
        Some("the file of tokens is faulty")
    } else if state.is_store_failing() {
        Some("the store is failing")
    } else {
        None
    }
}

/// Brings gRPC's health service up to date.
pub(crate) async fn report(state: &State, reporter: &HealthReporter) {
    let status = obstacle(state).map_or(ServingStatus::Serving, |_| ServingStatus::NotServing);
    for service in ["", SERVICE_NAME] {
        reporter.set_service_status(service, status).await;
    }
}

/// Reports each change of health, until it is dropped.
pub(crate) async fn keep_reporting(state: Arc<State>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        tokio::time::sleep(REPORT_INTERVAL).await;
        let current = obstacle(&state);
        if current != reported {
            report(&state, &reporter).await;
            reported = current;
        }
    }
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
            let mut socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.write_all(format!("GET {PATH} HTTP/1.0\r\n\r\n").as_bytes())?;
            std::io::read_to_string(socket.take(MAX_ANSWER_BYTES))
        };
        let answer = ask().with_context(|| format!("no server answers at {address}"))?;
        ensure!(
            answer.split(' ').nth(1) == Some("200"),
            "the server at {address} is not serving: it says {:?}",
            answer.lines().next_back().unwrap_or_default()
        );
        Ok(())
    }
}
