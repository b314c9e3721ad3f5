//! `hearthd`, the Hearth server.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, Subcommand};
use hearth_allocator::Allocator;
use hearth_kernels::cuda::{Architecture, Compiler};
use hearth_server::{Config, DeviceChoice, MetricsAddress, Server, StoreCommand};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Serves homomorphic computation over gRPC.
///
/// Flags override HEARTHD_* variables, which override the configuration file.
#[derive(Parser)]
#[command(name = "hearthd", version)]
struct Arguments {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// Where to serve gRPC [default: 127.0.0.1:50051]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where to serve /metrics and /health, or "off" [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<MetricsAddress>,
    /// What to compute on [default: auto]
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// Where to keep sessions: a directory, s3://BUCKET/PREFIX, or "memory" to keep nothing
    /// [default: ~/.local/state/hearth]
    #[arg(long, value_name = "LOCATION", global = true)]
    store: Option<String>,
    /// Accept YASHE, and parameters below 128-bit security
    #[arg(long)]
    allow_insecure: bool,
    /// Serve all callers as one tenant, even beyond loopback or under mutual TLS
    #[arg(long)]
    allow_anonymous: bool,
    /// Accept tokens beyond loopback, although there is no TLS
    #[arg(long)]
    allow_plaintext: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a new token, and then its entry for the file of tokens
    NewToken,
    /// Exit with status 0 if the server with these settings, on this machine, is serving
    Health,
    /// List, check or purge what the store holds
    #[command(subcommand)]
    Store(StoreCommand),
    /// Fill the kernel cache. It needs NVRTC, but no GPU
    CompileKernels {
        /// The GPU generation, such as sm_90
        #[arg(long)]
        arch: Architecture,
        /// Where to put the kernels [default: the kernel_cache setting]
        #[arg(long, value_name = "DIR")]
        cache: Option<PathBuf>,
    },
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    if let Some(Command::NewToken) = arguments.command {
        let (token, entry) = hearth_server::new_token();
        return Ok(writeln!(std::io::stdout(), "{token}\n{entry}")?);
    }
    let mut config = Config::load(arguments.config.as_deref())?;
    config.listen = arguments.listen.unwrap_or(config.listen);
    config.metrics_listen = arguments.metrics_listen.unwrap_or(config.metrics_listen);
    config.device = arguments.device.unwrap_or(config.device);
    config.store = arguments.store.or(config.store);
    config.allow_insecure |= arguments.allow_insecure;
    config.allow_anonymous |= arguments.allow_anonymous;
    config.allow_plaintext |= arguments.allow_plaintext;

    if let Some(Command::Health) = arguments.command {
        return config.check_health();
    }

    let runtime = tokio::runtime::Runtime::new()?;
    let diagnostics = runtime.block_on(async { config.install_diagnostics() })?;
    if let Some(Command::CompileKernels { arch, cache }) = arguments.command {
        let cache =
            cache.or(config.kernel_cache).context("there is no cache folder; pass --cache")?;
        let count = Compiler::new(arch, Some(cache.clone())).compile_all()?;
        println!("{count} kernel modules are in {}", cache.display());
        return Ok(());
    }
    config.use_default_store()?;
    if let Some(Command::Store(command)) = arguments.command {
        return runtime.block_on(command.run(&config, &mut std::io::stdout()));
    }
    let outcome = runtime.block_on(serve(&config));
    drop(diagnostics);
    // The device closes on the runtime's threads. Work that outlived its call may be there too.
    runtime.shutdown_timeout(Duration::from_secs(config.grace_period_seconds.into()) / 20);
    outcome
}

async fn serve(config: &Config) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Server::start(config).await?.run_until(stop).await
}

fn main() -> ExitCode {
    Allocator::return_freed_memory_sooner();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hearthd: {error:#}");
            ExitCode::FAILURE
        }
    }
}
