//! The devices, and what runs work on them: a scheduler, its workers, and one manager of memory for each.

mod cache;
pub(crate) mod fair_queue;
mod memory;
pub(crate) mod passes;
mod pool;
pub(crate) mod scheduler;
mod tables;
pub(crate) mod turns;
mod worker;

use std::sync::Arc;

use hearth_kernels::big::{Recorder, Residues};
use hearth_kernels::{Device, Slices};
use hearth_schemes::Result;
use num_bigint::BigUint;
use tokio_util::sync::CancellationToken;

pub(crate) use self::cache::clock;
pub(crate) use self::memory::{DeviceMemory, DiagonalsKey, DiagonalsSource};
pub(crate) use self::pool::{Compute, InFlight};
use self::scheduler::policy::Tenant;
use self::scheduler::{Caller, Scheduler};
pub(crate) use self::tables::{Part, Prepared, ResidentTable, TableVersion};
use self::worker::Workers;
use crate::tasks::blocking;
use crate::telemetry::Metrics;

/// One device with its scheduler and its workers.
pub(crate) struct Engine {
    pub device: Arc<dyn Device>,
    pub memory: DeviceMemory,
    pub scheduler: Arc<Scheduler>,
    _workers: Workers,
}

impl Engine {
    /// Starts the workers. They cancel `fault` if the device fails.
    pub fn start(
        memory: DeviceMemory,
        streams: usize,
        metrics: &Arc<Metrics>,
        fault: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let device = memory.device.clone();
        let scheduler = Scheduler::new(device.info().clone(), streams);
        Ok(Self {
            _workers: Workers::start(&*device, streams, &scheduler, metrics, fault)?,
            memory,
            scheduler,
            device,
        })
    }

    /// The memory that a tenant's next program must leave free.
    pub fn headroom(&self, tenant: Tenant) -> usize {
        if self.scheduler.backlog(tenant).is_zero() { 0 } else { self.memory.headroom() }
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
        record: impl FnOnce(&mut Recorder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let recorded = self.run(caller, |device| {
            let mut recorder = Recorder::new(device);
            let result = record(&mut recorder)?;
            Ok((recorder.finish(), result))
        });
        recorded.await
    }

    /// Runs a calculation as [`Self::calculate`] does, and reads its results.
    pub async fn fetch(
        &self,
        caller: Caller,
        record: impl FnOnce(&mut Recorder) -> Result<Residues> + Send + 'static,
    ) -> Result<Vec<BigUint>> {
        let residues = self.calculate(caller, record).await?;
        self.with_device(move |device| Ok(residues.read(device)?)).await
    }
}
