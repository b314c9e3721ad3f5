//! `hearth load`: many clients, each sending its next request as soon as one is answered.

mod lattice;
mod matvec;
mod measure;
mod numbers;
mod paillier;
mod report;
mod retrieval;

use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::value_parser;
use futures_util::future::{BoxFuture, OptionFuture, join_all, try_join_all};
use hearth_client::{Client, Parameters, Result, Scheme, Session};
use serde::Serialize;

use self::lattice::Operation;
use self::report::Report;
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Workload {
    Add,
    Multiply,
    Rotate,
    Hash,
    Multiexp,
    Paillier,
    Pir,
    Matvec,
    /// Add, multiply, rotate, hash and multiexp in turn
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
    /// Requests that each client keeps open [default: 2 on a GPU, but 1 for pir and on a CPU]
    #[arg(long, value_parser = value_parser!(u32).range(1..=64))]
    in_flight: Option<u32>,
    /// The modulus size [default: 3072 for hash, 4096 for multiexp, 2048 for paillier and pir,
    /// 1024 for matvec]
    #[arg(long, value_parser = value_parser!(u32).range(8..=24_576))]
    bits: Option<u32>,
    /// Bases in each multiexp
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u32).range(1..=1 << 20))]
    bases: u32,
    /// Register each client's multiexp bases once, and send only exponents
    #[arg(long)]
    registered: bool,
    /// Terms in a paillier sum, records for pir, or rows for matvec [default: suits the device]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1 << 20))]
    size: Option<u32>,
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
struct Plan<'a> {
    options: Options,
    target: &'a Target,
    on_gpu: bool,
    /// Takes every session that is opened, so that it is closed whatever happens.
    sessions: mpsc::Sender<Session>,
}

/// What is prepared once for all clients.
struct Shared {
    hashing: Option<numbers::Hashing>,
    table: Option<retrieval::Records>,
    matrix: Option<matvec::Matrix>,
}

impl Plan<'_> {
    fn has(&self, workload: Workload) -> bool {
        let is_mixed_in =
            !matches!(workload, Workload::Paillier | Workload::Pir | Workload::Matvec);
        self.options.workload == workload
            || (self.options.workload == Workload::Mixed && is_mixed_in)
    }

    fn or_default(&self, given: Option<u32>, on_gpu: usize, on_cpu: usize) -> usize {
        given.map_or(if self.on_gpu { on_gpu } else { on_cpu }, |value| value as usize)
    }

    fn batch(&self, on_gpu: usize, on_cpu: usize) -> usize {
        self.or_default(self.options.batch, on_gpu, on_cpu)
    }

    fn track(&self, session: Session) -> Session {
        // The receiver outlives the plan.
        let _ = self.sessions.send(session.clone());
        session
    }

    async fn share(&self, client: &Client) -> anyhow::Result<Shared> {
        let hashing = self.has(Workload::Hash).then(|| numbers::Hashing::new(self)).transpose()?;
        let table = self.has(Workload::Pir).then(|| retrieval::Records::register(self, client));
        let matrix = self.has(Workload::Matvec).then(|| matvec::Matrix::register(self, client));
        let (table, matrix) = (OptionFuture::from(table).await, OptionFuture::from(matrix).await);
        Ok(Shared { hashing, table: table.transpose()?, matrix: matrix.transpose()? })
    }

    /// One client's kinds of request.
    async fn set_up(&self, shared: &Shared) -> anyhow::Result<Vec<Sender>> {
        let (client, mut senders) = (self.target.connect().await?, Vec::new());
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
        if !operations.is_empty() {
            senders.extend(lattice::set_up(self, &client, &operations).await?);
        }
        senders.extend(shared.hashing.as_ref().map(|hashing| hashing.sender(self, client.clone())));
        if self.has(Workload::Multiexp) {
            senders.push(numbers::multi_exp(self, &client).await?);
        }
        if self.has(Workload::Paillier) {
            senders.push(paillier::sums(self, &client).await?);
        }
        if let Some(table) = &shared.table {
            senders.push(table.sender(self, &client).await?);
        }
        if let Some(matrix) = &shared.matrix {
            senders.push(matrix.sender(self, &client).await?);
        }
        Ok(senders)
    }
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let observer = target.connect().await?;
    let on_gpu = observer.server_info().await?.device == "cuda";
    let (sessions, opened) = mpsc::channel();
    let plan = Plan { options, target, on_gpu, sessions };
    let clients = plan.or_default(plan.options.clients, 32, 4);
    let in_flight =
        plan.or_default(plan.options.in_flight, if plan.has(Workload::Pir) { 1 } else { 2 }, 1);

    let measured = async {
        let shared = plan.share(&observer).await?;
        let senders = join_all((0..clients).map(|_| plan.set_up(&shared))).await;
        let senders = senders.into_iter().collect::<anyhow::Result<_>>()?;
        anyhow::Ok((
            measure::run(&observer, senders, in_flight, plan.options.seconds).await?,
            shared,
        ))
    };
    let (measured, closed) =
        (measured.await, try_join_all(opened.try_iter().map(Session::close)).await);
    let (measured, shared) = measured?;

    let hashing = shared.hashing.filter(|_| plan.options.workload == Workload::Hash);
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
