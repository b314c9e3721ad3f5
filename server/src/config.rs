//! Settings. Flags override `HEARTHD_*` variables, which override the TOML file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

pub(crate) fn bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

pub(crate) fn parse_seconds(name: &str, seconds: f64) -> anyhow::Result<Duration> {
    Duration::try_from_secs_f64(seconds).with_context(|| format!("{name} is not a length of time"))
}

/// Which device to compute on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// The GPU if there is a usable one, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU, or fail.
    Cuda,
}

/// How the log's lines are written.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// For people.
    Text,
    /// One object to a line.
    Json,
}

/// An address for the metrics, or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct MetricsAddress(pub Option<SocketAddr>);

impl std::str::FromStr for MetricsAddress {
    type Err = std::net::AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(if text == "off" { None } else { Some(text.parse()?) }))
    }
}

impl TryFrom<String> for MetricsAddress {
    type Error = std::net::AddrParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The server's settings. `docs/server.md` describes each.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Config {
    pub listen: SocketAddr,
    pub metrics_listen: MetricsAddress,
    pub device: DeviceChoice,
    pub allow_insecure: bool,
    pub allow_anonymous: bool,
    pub tokens_file: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_client_ca: Option<PathBuf>,
    pub store: Option<String>,
    pub memory: Option<ByteSize>,
    pub matrix_memory: Option<ByteSize>,
    pub host_memory: Option<ByteSize>,
    pub request_memory: ByteSize,
    pub streams: usize,
    pub kernel_cache: Option<PathBuf>,
    pub max_connections: usize,
    pub max_sessions: usize,
    pub max_session_seconds: u32,
    pub result_seconds: u32,
    pub stall_seconds: u32,
    pub tenant_sessions: usize,
    pub tenant_bytes: ByteSize,
    pub tenant_calls: usize,
    pub tenant_queued_seconds: f64,
    pub grace_period_seconds: u32,
    pub log: String,
    pub log_format: LogFormat,
    pub otlp_endpoint: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        let caches = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let caches = caches.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Self {
            listen: ([127, 0, 0, 1], 50051).into(),
            metrics_listen: MetricsAddress(Some(([127, 0, 0, 1], 9464).into())),
            device: DeviceChoice::Auto,
            allow_insecure: false,
            allow_anonymous: false,
            tokens_file: None,
            tls_cert: None,
            tls_key: None,
            tls_client_ca: None,
            store: None,
            memory: None,
            matrix_memory: None,
            host_memory: None,
            request_memory: ByteSize::gib(8),
            streams: 4,
            kernel_cache: caches.map(|folder| folder.join("hearth")),
            max_connections: 10_000,
            max_sessions: 10_000,
            max_session_seconds: 30 * 24 * 3600,
            result_seconds: 3600,
            stall_seconds: 60,
            tenant_sessions: 5000,
            tenant_bytes: ByteSize::gib(256),
            tenant_calls: 8192,
            tenant_queued_seconds: 10.0,
            grace_period_seconds: 25,
            log: "info".into(),
            log_format: LogFormat::Text,
            otlp_endpoint: None,
        }
    }
}

impl Config {
    /// Reads the file, if there is one, and then the environment.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let mut sources = config::Config::builder();
        if let Some(path) = file {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            sources = sources.add_source(config::File::from_str(&text, config::FileFormat::Toml));
        }
        let environment = config::Environment::with_prefix("HEARTHD").ignore_empty(true);
        let place = file.map_or(String::new(), |path| format!("{} or ", path.display()));
        let settings =
            sources.add_source(environment).build().and_then(config::Config::try_deserialize);
        settings
            .map_err(|error| anyhow::anyhow!("bad setting in {place}a HEARTHD_* variable: {error}"))
    }

    /// Refuses settings that are unsafe or out of range.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.listen.ip().is_loopback()
                || self.allow_anonymous
                || self.tokens_file.is_some()
                || self.tls_client_ca.is_some(),
            "{} is reachable from other machines, and there is no authentication; set tokens_file \
             or tls_client_ca, or pass --allow-anonymous to accept that",
            self.listen
        );
        ensure!(
            (1..=32).contains(&self.streams),
            "streams is {}; it must be from 1 to 32",
            self.streams
        );
        ensure!(
            self.tls_cert.is_some() == self.tls_key.is_some()
                && (self.tls_cert.is_some() || self.tls_client_ca.is_none()),
            "TLS needs both tls_cert and tls_key"
        );
        let durations = [self.max_session_seconds, self.result_seconds, self.stall_seconds];
        ensure!(
            !durations.contains(&0),
            "max_session_seconds, result_seconds and stall_seconds must be at least 1"
        );
        ensure!(self.max_connections > 0, "max_connections must be at least 1");
        ensure!(self.request_memory >= ByteSize::mib(1), "request_memory must be at least 1 MiB");
        let least = ByteSize::mib(64);
        ensure!(
            self.memory.is_none_or(|memory| memory >= least),
            "memory must be at least {least}"
        );
        Ok(())
    }
}
