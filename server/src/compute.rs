//! The device with its scheduler, as request handlers use them.

use std::sync::Arc;

use hearth_kernels::big::Powers;
use hearth_kernels::cuda::{CudaDevice, CudaOptions};
use hearth_kernels::{CpuDevice, Device, Simd, Work};
use hearth_schemes::{Result, ensure, refusal};
use num_bigint::BigUint;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::scheduler::{Caller, Scheduler};
use crate::telemetry::Metrics;
use crate::{Config, DeviceChoice, worker};

const DEFAULT_CPU_MEMORY: usize = 4 << 30;

/// Lowering a program or building tables may take a gigabyte of host memory, so few run at once.
const PLANNERS: usize = 4;

/// Workspace is counted in these units.
const PAGE: usize = 64 << 10;

pub(crate) struct Compute {
    pub device: Arc<dyn Device>,
    pub scheduler: Arc<Scheduler>,
    pub metrics: Arc<Metrics>,
    /// Cancelled when the device fails.
    pub fault: CancellationToken,
    /// Big-number jobs queue for up to half of the memory, oldest first, instead of failing when
    /// many arrive at once.
    workspace: Semaphore,
    planners: Arc<Semaphore>,
}

fn open_device(config: &Config) -> anyhow::Result<Arc<dyn Device>> {
    let budget = config.memory.map(|size| usize::try_from(size.as_u64()).unwrap_or(usize::MAX));
    if config.device != DeviceChoice::Cpu {
        match CudaDevice::open(&CudaOptions {
            budget,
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
    Ok(Arc::new(CpuDevice::new(budget.unwrap_or(DEFAULT_CPU_MEMORY), Simd::detect())))
}

impl Compute {
    /// Opens the device and starts its workers.
    pub fn start(config: &Config) -> anyhow::Result<Self> {
        let device = open_device(config)?;
        let compute = Self {
            scheduler: Scheduler::new(device.info().clone()),
            metrics: Arc::new(Metrics::new(device.info(), device.arena().budget())?),
            fault: CancellationToken::new(),
            workspace: Semaphore::new(device.arena().budget() / 2 / PAGE),
            planners: Semaphore::new(PLANNERS).into(),
            device,
        };
        worker::spawn(
            &*compute.device,
            config.streams,
            &compute.scheduler,
            &compute.metrics,
            &compute.fault,
        )?;
        Ok(compute)
    }

    /// The memory that big-number jobs share.
    pub fn workspace_bytes(&self) -> usize {
        self.device.arena().budget() / 2 / PAGE * PAGE
    }

    /// Runs a copy, or another task that blocks, off the async threads.
    pub async fn with_device<T: Send + 'static>(
        &self,
        task: impl FnOnce(&dyn Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let device = self.device.clone();
        blocking(move || task(&*device)).await
    }

    /// The same for a task that may need much host memory. It keeps its turn until it ends, even
    /// if its request goes away.
    pub async fn plan<T: Send + 'static>(
        &self,
        task: impl FnOnce(&dyn Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.planners.clone().acquire_owned().await;
        self.with_device(move |device| task(device).inspect(|_| drop(turn))).await
    }

    /// Waits for `bytes` of workspace, lets `start` upload a computation, and runs it.
    pub async fn powers<Slices: Iterator<Item = Work> + Send + 'static>(
        &self,
        caller: Caller,
        bytes: usize,
        start: impl FnOnce(&dyn Device) -> Result<(Slices, Powers)> + Send + 'static,
    ) -> Result<Vec<BigUint>> {
        let most = self.workspace_bytes();
        ensure!(
            bytes <= most,
            OutOfCapacity,
            "the job needs {bytes} bytes of working memory, and this server has {most}; split it"
        );
        let pages = u32::try_from(bytes.div_ceil(PAGE)).unwrap_or(u32::MAX);
        let _room = self.workspace.acquire_many(pages).await;
        let (slices, powers) = self.with_device(start).await?;
        self.scheduler.run_in_order(caller, slices).await?;
        self.with_device(move |device| Ok(powers.read(device)?)).await
    }
}

impl Drop for Compute {
    fn drop(&mut self) {
        self.scheduler.stop();
    }
}

/// Runs a task that may take more than some microseconds off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(task)).await
}

/// Starts a task now. It goes on whether or not its result is polled, until that is dropped.
pub(crate) fn spawned<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    joined(tokio::spawn(task))
}

fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> impl Future<Output = Result<T>> {
    let task = AbortOnDropHandle::new(task);
    async { task.await.map_err(|_| refusal!(Internal, "a task failed unexpectedly"))? }
}
