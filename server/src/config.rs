//! Settings. Flags override `HEARTHD_*` variables, which override the TOML file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

/// The `store` that keeps nothing.
const NO_STORE: &str = "memory";

/// The settings that name a file or a folder.
const PATH_KEYS: [&str; 6] =
    ["tokens_file", "tls_cert", "tls_key", "tls_client_ca", "kernel_cache", "store"];

pub(crate) fn bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

pub(crate) fn parse_seconds(name: &str, seconds: f64) -> anyhow::Result<Duration> {
    Duration::try_from_secs_f64(seconds).with_context(|| format!("{name} is not a length of time"))
}

/// Hearth's folder in one of the user's XDG base directories, which count only if they are absolute.
pub fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    let base = named.or_else(|| Some(std::env::home_dir()?.join(in_home)))?;
    Some(base.join("hearth"))
}

fn is_path(key: &str, value: &str) -> bool {
    key != "store" || (value != NO_STORE && !value.contains("://"))
}

/// The settings of a TOML file, with its relative paths taken from the file's own folder.
fn parse_file(text: &str, folder: &Path) -> Result<config::Config, config::ConfigError> {
    let source = config::File::from_str(text, config::FileFormat::Toml);
    let settings = config::Config::builder().add_source(source).build()?;
    let mut resolved = config::Config::builder().add_source(settings.clone());
    for key in PATH_KEYS {
        if let Some(path) = settings.get_string(key).ok().filter(|value| is_path(key, value)) {
            resolved = resolved.set_override(key, folder.join(path).to_string_lossy().as_ref())?;
        }
    }
    resolved.build()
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
    pub allow_plaintext: bool,
    pub tokens_file: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_client_ca: Option<PathBuf>,
    /// With none, nothing is stored. `hearthd` first calls [`Self::use_default_store`].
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
    pub planning_seconds: f64,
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
        Self {
            listen: ([127, 0, 0, 1], 50051).into(),
            metrics_listen: MetricsAddress(Some(([127, 0, 0, 1], 9464).into())),
            device: DeviceChoice::Auto,
            allow_insecure: false,
            allow_anonymous: false,
            allow_plaintext: false,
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
            kernel_cache: user_folder("XDG_CACHE_HOME", ".cache"),
            max_connections: 10_000,
            max_sessions: 10_000,
            max_session_seconds: 30 * 24 * 3600,
            result_seconds: 3600,
            stall_seconds: 60,
            planning_seconds: 60.0,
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
            let settings = parse_file(&text, path.parent().unwrap_or(path))
                .map_err(|error| anyhow::anyhow!("bad setting in {}: {error}", path.display()))?;
            sources = sources.add_source(settings);
        }
        let environment = config::Environment::with_prefix("HEARTHD").ignore_empty(true);
        let place = file.map_or(String::new(), |path| format!("{} or ", path.display()));
        let settings =
            sources.add_source(environment).build().and_then(config::Config::try_deserialize);
        settings
            .map_err(|error| anyhow::anyhow!("bad setting in {place}a HEARTHD_* variable: {error}"))
    }

    /// Sets the store to a folder in the user's state directory, unless the settings name one.
    pub fn use_default_store(&mut self) -> anyhow::Result<()> {
        if self.store.is_none() {
            let folder = user_folder("XDG_STATE_HOME", ".local/state");
            let location = folder.as_ref().and_then(|folder| folder.to_str()).context(
                "there is no home folder for the store; set HEARTHD_STORE to a folder, or to `memory`",
            )?;
            self.store = Some(location.into());
        }
        Ok(())
    }

    /// The settings of a server that runs inside its only client: the environment's, but on a free loopback
    /// port, with no metrics, tokens or TLS.
    pub fn embedded(allow_insecure: bool) -> anyhow::Result<Self> {
        Ok(Self {
            listen: ([127, 0, 0, 1], 0).into(),
            metrics_listen: MetricsAddress(None),
            allow_insecure,
            tokens_file: None,
            tls_cert: None,
            tls_key: None,
            tls_client_ca: None,
            ..Self::load(None)?
        })
    }

    /// The store's folder or URL, or `None` if nothing is to be stored.
    pub fn store_location(&self) -> Option<&str> {
        self.store.as_deref().filter(|&location| location != NO_STORE)
    }

    /// Whether a client's certificate names its tenant, as it does unless tokens do or nothing should.
    pub(crate) fn certifies_tenants(&self) -> bool {
        self.tls_client_ca.is_some() && self.tokens_file.is_none() && !self.allow_anonymous
    }

    /// Whether tokens may travel: on loopback, under TLS, or because the operator accepts plaintext.
    pub(crate) fn can_carry_tokens(&self) -> bool {
        self.listen.ip().is_loopback() || self.tls_cert.is_some() || self.allow_plaintext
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
            self.tokens_file.is_none() || self.can_carry_tokens(),
            "{} is reachable from other machines, and tokens would travel to it in clear; set \
             tls_cert and tls_key, or pass --allow-plaintext to accept that",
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
        parse_seconds("planning_seconds", self.planning_seconds)?;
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
