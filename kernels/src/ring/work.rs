//! A kernel plan bound to buffers.

use std::slice::ChunksExact;
use std::sync::Arc;
use std::time::Duration;

use super::{KernelPlan, Ring, RingShape};
use crate::error::require;
use crate::{Buffer, DeviceInfo, Result};

/// A ring whose tables are on a device.
pub struct LoadedRing {
    pub(crate) ring: Arc<Ring>,
    /// Absent on the CPU, which reads the ring's own tables.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) tables: Option<Buffer>,
}

/// Any number of jobs of one kernel plan.
pub struct RingWork {
    pub(crate) ring: Arc<LoadedRing>,
    pub(crate) kernel_plan: Arc<KernelPlan>,
    buffers: Vec<Buffer>,
}

impl RingWork {
    /// Binds `buffers`: for each job in turn its outputs, then its operands. Each may be longer than the
    /// kernel plan needs.
    pub fn new(
        ring: Arc<LoadedRing>,
        kernel_plan: Arc<KernelPlan>,
        buffers: Vec<Buffer>,
    ) -> Result<Self> {
        let primes = ring.ring.transforms().iter().map(|ntt| ntt.modulus());
        let same_ring = ring.ring.log_degree() == kernel_plan.shape.log_degree
            && primes.eq(kernel_plan.primes.iter().copied());
        require(same_ring, "a kernel plan for another ring")?;
        let sizes = kernel_plan.buffer_words();
        for job in buffers.chunks(sizes.len()) {
            let are_long_enough =
                job.iter().zip(sizes).all(|(buffer, &size)| buffer.words() >= size);
            require(job.len() == sizes.len() && are_long_enough, "buffer sizes")?;
            let is_repeated = |at: usize| job[at + 1..].iter().any(|later| later.is(&job[at]));
            require(!(0..kernel_plan.outputs()).any(is_repeated), "an output that is named twice")?;
        }
        Ok(Self { ring, kernel_plan, buffers })
    }

    /// What this work can share launches with.
    pub fn shape(&self) -> RingShape {
        self.kernel_plan.shape
    }

    pub(crate) fn jobs(&self) -> ChunksExact<'_, Buffer> {
        self.buffers.chunks_exact(self.kernel_plan.buffer_words().len())
    }

    /// Its expected share of a fully busy device.
    pub fn cost(&self, device: &DeviceInfo) -> Duration {
        self.kernel_plan.cost(device) * self.jobs().len() as u32
    }
}
