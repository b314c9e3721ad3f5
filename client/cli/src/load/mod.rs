//! `hearth load`: many clients, each sending its next request as soon as one is answered.

mod lattice;
mod measure;
mod numbers;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::value_parser;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use hearth_client::{Client, Parameters, Result, Scheme, Session};
use serde::Serialize;

use self::lattice::Operation;
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Workload {
    Add,
    Multiply,
    Rotate,
    Hash,
    Multiexp,
    /// All of the others in turn
    Mixed,
}

#[derive(clap::Args)]
pub struct Options {
    /// What each client asks for
    #[arg(long)]
    workload: Workload,
    /// SCHEME-N for SEAL's default primes, or hearth-SCHEME-N for Hearth's own preset
    #[arg(long, default_value = "bgv-8192", value_parser = parse_preset)]
    preset: Parameters,
    /// Clients, each with its own connection, session and keys [default: 32 on a GPU, else 4]
    #[arg(long, value_parser = value_parser!(u32).range(1..=4096))]
    clients: Option<u32>,
    /// How long to send requests for
    #[arg(long, default_value = "5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Operations in each request [default: suits the workload and the device]
    #[arg(long, value_parser = value_parser!(u32).range(1..=4096))]
    batch: Option<u32>,
    /// Requests that each client keeps open [default: 2 on a GPU, else 1]
    #[arg(long, value_parser = value_parser!(u32).range(1..=64))]
    in_flight: Option<u32>,
    /// The modulus size for hash [default: 3072] and multiexp [default: 4096]
    #[arg(long, value_parser = value_parser!(u32).range(8..=24_576))]
    bits: Option<u32>,
    /// Bases in each multiexp
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u32).range(1..=65_536))]
    bases: u32,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be from 0.001 to 1000000")
}

fn parse_preset(text: &str) -> anyhow::Result<Parameters> {
    let (name, is_own) = text.strip_prefix("hearth-").map_or((text, false), |name| (name, true));
    let parts = name.split_once('-').and_then(|(name, degree)| {
        let mut schemes = [Scheme::Bgv, Scheme::Bfv, Scheme::Ckks, Scheme::Yashe].into_iter();
        schemes.find(|scheme| scheme.to_string() == name).zip(degree.parse().ok())
    });
    let Some((scheme, degree)) = parts else {
        bail!("a preset is bgv, bfv, ckks or yashe, then a degree, like bgv-8192")
    };
    let seal = Parameters::seal_default(scheme, degree).ok().filter(|_| !is_own);
    Ok(seal.map_or_else(|| Parameters::preset(scheme, degree), Ok)?)
}

/// An answered request.
struct Done {
    operations: usize,
    /// Compares one of its results with plain arithmetic. It runs after the clock has stopped.
    check: BoxFuture<'static, Result<bool>>,
}

/// Sends a client's request of the given number.
type Sender = Arc<dyn Fn(usize) -> BoxFuture<'static, Result<Done>> + Send + Sync>;

/// What every client's set-up shares.
struct Plan {
    options: Options,
    on_gpu: bool,
    allow_insecure: bool,
    hashing: Option<numbers::Hashing>,
}

impl Plan {
    fn has(&self, workload: Workload) -> bool {
        [workload, Workload::Mixed].contains(&self.options.workload)
    }

    fn batch(&self, on_gpu: usize, on_cpu: usize) -> usize {
        self.options.batch.map_or(if self.on_gpu { on_gpu } else { on_cpu }, |batch| batch as usize)
    }

    /// One client's kinds of request, and its session if it has one.
    async fn set_up(&self, client: Client) -> Result<(Vec<Sender>, Option<Session>)> {
        let can_rotate = self.options.preset.scheme != Scheme::Yashe
            || self.options.workload == Workload::Rotate;
        let wanted = [
            (Operation::Add, self.has(Workload::Add)),
            (Operation::Multiply, self.has(Workload::Multiply)),
            (Operation::Rotate, self.has(Workload::Rotate) && can_rotate),
        ];
        let operations: Vec<_> = wanted
            .into_iter()
            .filter_map(|(operation, wanted)| wanted.then_some(operation))
            .collect();
        let (mut senders, session) = match operations.is_empty() {
            true => (Vec::new(), None),
            false => lattice::set_up(self, &client, &operations)
                .await
                .map(|(senders, session)| (senders, Some(session)))?,
        };
        senders.extend(self.hashing.as_ref().map(|hashing| hashing.sender(self, client.clone())));
        senders.extend(self.has(Workload::Multiexp).then(|| numbers::multi_exp(self, client)));
        Ok((senders, session))
    }
}

#[derive(Serialize)]
struct Report {
    workload: Workload,
    device: String,
    device_name: String,
    clients: u32,
    ops_per_second: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_per_second: Option<f64>,
    p50_ms: f64,
    p99_ms: f64,
    mean_batch_size: f64,
    errors: u64,
    checked: usize,
    wrong: usize,
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bytes = self
            .bytes_per_second
            .map_or(String::new(), |rate| format!(" ({:.1} MB/s)", rate / 1e6));
        writeln!(formatter, "device      {} ({})", self.device, self.device_name)?;
        writeln!(
            formatter,
            "throughput  {:.0} operations/s{bytes} from {} clients",
            self.ops_per_second, self.clients
        )?;
        writeln!(
            formatter,
            "latency     p50 {:.3} ms, p99 {:.3} ms a request",
            self.p50_ms, self.p99_ms
        )?;
        writeln!(formatter, "batches     {:.1} jobs on average", self.mean_batch_size)?;
        write!(
            formatter,
            "results     {} checked, {} wrong, {} errors",
            self.checked, self.wrong, self.errors
        )
    }
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let observer = target.connect().await?;
    let on_gpu = observer.server_info().await?.device == "cuda";
    let clients = options.clients.unwrap_or(if on_gpu { 32 } else { 4 });
    let in_flight = options.in_flight.unwrap_or(if on_gpu { 2 } else { 1 });
    let mut plan = Plan { options, on_gpu, allow_insecure: target.allow_insecure, hashing: None };
    plan.hashing = plan.has(Workload::Hash).then(|| numbers::Hashing::new(&plan)).transpose()?;

    let set_up =
        join_all((0..clients).map(async |_| plan.set_up(target.connect().await?).await)).await;
    let sessions: Vec<_> =
        set_up.iter().flatten().filter_map(|(_, session)| session.clone()).collect();
    let measured = async {
        let senders = set_up.into_iter().map(|client| Ok(client?.0)).collect::<Result<Vec<_>>>()?;
        measure::run(&observer, senders, in_flight as usize, plan.options.seconds).await
    };
    let (measured, closed) =
        (measured.await, try_join_all(sessions.into_iter().map(Session::close)).await);
    let measured = measured?;

    let hashing = plan.hashing.as_ref().filter(|_| plan.options.workload == Workload::Hash);
    let report = Report {
        workload: plan.options.workload,
        device: measured.server.device,
        device_name: measured.server.device_name,
        clients,
        ops_per_second: measured.rate,
        bytes_per_second: hashing.map(|hashing| measured.rate * hashing.block_bytes() as f64),
        p50_ms: measured.latency.value_at_quantile(0.5) as f64 / 1e3,
        p99_ms: measured.latency.value_at_quantile(0.99) as f64 / 1e3,
        mean_batch_size: measured.mean_batch_size,
        errors: measured.errors,
        checked: measured.checked,
        wrong: measured.wrong,
    };
    writeln!(
        output,
        "{}",
        if plan.options.json { serde_json::to_string(&report)? } else { report.to_string() }
    )?;
    ensure!(
        report.wrong == 0,
        "{} of the {} results that were checked are wrong",
        report.wrong,
        report.checked
    );
    if let Some(error) = measured.first_error {
        ensure!(report.checked > 0, "every request failed: {error}");
        eprintln!("hearth: the first of {} errors: {error}", report.errors);
    }
    Ok(closed.map(drop)?)
}
