//! The server's devices, and which of them takes a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hearth_kernels::big::{MultiExpStrategy, Split};
use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::{CpuDevice, Device, DeviceKind, Simd};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{DeviceMemory, Engine};
use crate::config::bytes;
use crate::quota::Quota;
use crate::telemetry::Metrics;
use crate::{Config, DeviceChoice};

const LEAST_CPU_MEMORY: usize = 4 << 30;

/// On the CPU, moving data to the host gains nothing, so there it has no default.
const DEFAULT_HOST_MEMORY: usize = 16 << 30;

/// For the jobs that a GPU server gives to its CPU.
const OFFLOAD_MEMORY: usize = 256 << 20;

/// The server's engines.
pub(crate) struct Compute {
    /// It holds every object.
    pub main: Engine,
    /// Beside a GPU: a core runs a chain of products several times faster than a warp.
    host: Option<Engine>,
    /// For streamed matrices, and for spilled vectors and keys.
    pub host_memory: Quota,
    /// Searches for a hash group's primes use every core, so they take turns.
    pub prime_searches: Semaphore,
    pub metrics: Arc<Metrics>,
    /// Cancelled when the device fails.
    pub fault: CancellationToken,
    jobs_in_flight: AtomicUsize,
}

/// A big-number job that is under way. One that is alone may spend the idle devices on its latency.
pub(crate) struct InFlight<'a>(&'a Compute);

/// Half of the machine's memory, or of its container's. A bootstrap alone needs more than the least.
fn default_cpu_memory() -> usize {
    let total = sysinfo::System::new().map_or(0, |mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    (total as usize / 2).max(LEAST_CPU_MEMORY)
}

fn open_device(config: &Config) -> anyhow::Result<Arc<dyn Device>> {
    let budget = config.memory.map(bytes);
    let host_budget = config.host_memory.map(bytes);
    if config.device != DeviceChoice::Cpu {
        match CudaDevice::open(&CudaOptions {
            budget,
            host_budget: host_budget.unwrap_or(DEFAULT_HOST_MEMORY),
            streams: config.streams,
            cache: config.kernel_cache.clone(),
            integers_only: false,
        }) {
            Ok(gpu) => return Ok(Arc::new(gpu)),
            Err(error) if config.device == DeviceChoice::Cuda => {
                anyhow::bail!("the device is set to cuda, but {error}")
            }
            Err(error) => tracing::info!("using the CPU, because {error}"),
        }
    }
    let cpu = CpuDevice::new(budget.unwrap_or_else(default_cpu_memory), Simd::detect());
    Ok(Arc::new(cpu.with_host_budget(host_budget.unwrap_or(0))))
}

impl Compute {
    /// Opens the devices and starts their workers.
    pub fn start(config: &Config) -> anyhow::Result<Self> {
        let device = open_device(config)?;
        let fault = CancellationToken::new();
        let metrics = Arc::new(Metrics::new(device.info(), device.arena().budget())?);
        let host = (device.info().kind == DeviceKind::Cuda).then(|| {
            let cpu = Arc::new(CpuDevice::new(OFFLOAD_MEMORY, Simd::detect()));
            Engine::start(DeviceMemory::new(cpu, None)?, 1, &metrics, &fault)
        });
        let host_memory = Quota::new(device.host_arena().budget());
        let memory = DeviceMemory::new(device, config.matrix_memory.map(bytes))?;
        Ok(Self {
            main: Engine::start(memory, config.streams, &metrics, &fault)?,
            host: host.transpose()?,
            host_memory,
            prime_searches: Semaphore::new(2),
            metrics,
            fault,
            jobs_in_flight: 0.into(),
        })
    }

    pub fn in_flight(&self) -> InFlight<'_> {
        self.jobs_in_flight.fetch_add(1, Relaxed);
        InFlight(self)
    }
}

impl<'a> InFlight<'a> {
    pub fn split(&self) -> Split {
        let is_alone =
            self.0.jobs_in_flight.load(Relaxed) == 1 && self.0.main.scheduler.queued().is_zero();
        if is_alone { Split::ForLatency } else { Split::ForThroughput }
    }

    /// The engine for a job whose operands are on the host, and that needs `bytes` of workspace.
    pub fn engine(
        &self,
        layout: MultiExpStrategy,
        [tables, instances]: [usize; 2],
        bytes: usize,
    ) -> &'a Engine {
        let Compute { main, host, metrics, .. } = self.0;
        let latency =
            |engine: &Engine| layout.latency(tables as u64, instances as u64, engine.device.info());
        let host = host.as_ref().filter(|host| {
            self.split() == Split::ForLatency
                && bytes <= host.memory.workspace_bytes()
                && latency(host) < latency(main)
        });
        host.inspect(|_| metrics.offloads.increment(1)).unwrap_or(main)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.jobs_in_flight.fetch_sub(1, Relaxed);
    }
}
