//! One device with its scheduler and its workers.

use std::sync::Arc;

use hearth_kernels::big::{Calculation, Residues};
use hearth_kernels::{Device, Slices};
use hearth_schemes::units::size;
use hearth_schemes::{Result, ensure};
use num_bigint::BigUint;
use tokio_util::sync::CancellationToken;

use crate::fair_queue::{FairQueue, Permit};
use crate::scheduler::policy::Tenant;
use crate::scheduler::{Caller, Scheduler};
use crate::tasks::blocking;
use crate::telemetry::Metrics;
use crate::worker::Workers;

/// A tenant with work under way leaves this fraction of the memory to the others' small jobs.
const HEADROOM_SHARE: usize = 16;

/// A larger table rarely pays, and several jobs should fit the workspace at once.
const MAX_JOB_TABLE_BYTES: usize = 512 << 20;

pub(crate) struct Engine {
    pub device: Arc<dyn Device>,
    pub scheduler: Arc<Scheduler>,
    /// Big-number jobs queue for up to half of the memory, instead of failing when many arrive at once.
    pub workspace: FairQueue,
    _workers: Workers,
}

impl Engine {
    /// Starts the workers. They cancel `fault` if the device fails.
    pub fn start(
        device: Arc<dyn Device>,
        streams: usize,
        metrics: &Arc<Metrics>,
        fault: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let scheduler = Scheduler::new(device.info().clone(), streams);
        let budget = device.arena().budget();
        Ok(Self {
            _workers: Workers::start(&*device, streams, &scheduler, metrics, fault)?,
            workspace: FairQueue::new(budget / 2, budget / HEADROOM_SHARE),
            scheduler,
            device,
        })
    }

    /// The memory that big-number jobs share.
    pub fn workspace_bytes(&self) -> usize {
        self.device.arena().budget() / 2
    }

    /// The memory that a tenant's next program must leave free.
    pub fn headroom(&self, tenant: Tenant) -> usize {
        let is_idle = self.scheduler.backlog(tenant).is_zero();
        if is_idle { 0 } else { self.device.arena().budget() / HEADROOM_SHARE }
    }

    /// What one job may spend on tables.
    pub fn table_bytes(&self) -> usize {
        MAX_JOB_TABLE_BYTES.min(self.workspace_bytes() / 8)
    }

    /// Waits for `bytes` of workspace.
    pub async fn reserve(&self, caller: Caller, bytes: usize) -> Result<Permit> {
        let most = self.workspace_bytes();
        ensure!(
            bytes <= most,
            OutOfCapacity,
            "the job needs {} of working memory, and this server has {}; split it, or raise the \
             server's `memory` setting",
            size(bytes),
            size(most)
        );
        Ok(self.workspace.acquire(caller.tenant, bytes).await)
    }

    /// Runs a copy, or another task that blocks, off the async threads.
    pub async fn with_device<T: Send + 'static>(
        &self,
        task: impl FnOnce(&dyn Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let device = self.device.clone();
        blocking(move || task(&*device)).await
    }

    /// Lets `start` upload its operands, and runs the slices that it returns.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: Caller,
        start: impl FnOnce(&dyn Device) -> Result<(Slices, T)> + Send + 'static,
    ) -> Result<T> {
        let (slices, result) = self.with_device(start).await?;
        self.scheduler.run_in_order(caller, slices).await.map(|()| result)
    }

    /// Lets `record` upload its operands and set out a calculation, and runs that.
    pub async fn calculate<T: Send + 'static>(
        &self,
        caller: Caller,
        record: impl FnOnce(&mut Calculation) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let recorded = self.run(caller, |device| {
            let mut calculation = Calculation::new(device);
            let result = record(&mut calculation)?;
            Ok((calculation.finish(), result))
        });
        recorded.await
    }

    /// Runs a calculation as [`Self::calculate`] does, and reads its results.
    pub async fn fetch(
        &self,
        caller: Caller,
        record: impl FnOnce(&mut Calculation) -> Result<Residues> + Send + 'static,
    ) -> Result<Vec<BigUint>> {
        let residues = self.calculate(caller, record).await?;
        self.with_device(move |device| Ok(residues.read(device)?)).await
    }
}
