//! Where the process's events and spans go: to standard error, and perhaps to a trace collector.

use std::io::{IsTerminal, stderr};

use anyhow::Context;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use super::traces::Exporter;
use crate::Config;
use crate::config::LogFormat;

impl Config {
    /// Starts the process's log and traces, within a runtime. Dropping the result sends the last
    /// spans, so the runtime must outlive it.
    pub fn install_diagnostics(&self) -> anyhow::Result<impl Sized + use<>> {
        let filter = EnvFilter::try_new(&self.log).context("bad setting for log")?;
        let log = fmt::layer().with_writer(stderr);
        let log = match self.log_format {
            LogFormat::Text => log.with_ansi(stderr().is_terminal()).boxed(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let exporter = self.otlp_endpoint.as_deref().map(Exporter::new).transpose();
        let exporter = exporter.context("bad setting for otlp_endpoint")?;
        tracing_subscriber::registry()
            .with(log.with_filter(filter))
            .with(exporter.as_ref().map(Exporter::layer))
            .try_init()?;
        Ok(exporter)
    }
}
