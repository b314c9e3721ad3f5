//! A recipe bound to buffers.

use std::slice::ChunksExact;
use std::sync::Arc;
use std::time::Duration;

use super::{Recipe, Ring, RingShape};
use crate::error::require;
use crate::{Buffer, DeviceInfo, Result};

/// A ring whose tables are on a device.
pub struct LoadedRing {
    pub(crate) ring: Arc<Ring>,
    /// Absent on the CPU, which reads the ring's own tables.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) tables: Option<Buffer>,
}

/// Any number of jobs of one recipe.
pub struct RingWork {
    pub(crate) ring: Arc<LoadedRing>,
    pub(crate) recipe: Arc<Recipe>,
    buffers: Vec<Buffer>,
}

impl RingWork {
    /// Binds `buffers`: for each job in turn its outputs, then its operands.
    pub fn new(ring: Arc<LoadedRing>, recipe: Arc<Recipe>, buffers: Vec<Buffer>) -> Result<Self> {
        let primes = ring.ring.transforms().iter().map(|ntt| ntt.modulus());
        let same_ring = ring.ring.log_degree() == recipe.shape.log_degree
            && primes.eq(recipe.primes.iter().copied());
        require(same_ring, "a recipe for another ring")?;
        let sizes = recipe.buffer_words();
        for job in buffers.chunks(sizes.len()) {
            require(job.iter().map(Buffer::words).eq(sizes.iter().copied()), "buffer sizes")?;
            let is_repeated = |at: usize| job[at + 1..].iter().any(|later| later.is(&job[at]));
            require(!(0..recipe.outputs()).any(is_repeated), "an output that is named twice")?;
        }
        Ok(Self { ring, recipe, buffers })
    }

    pub(crate) fn shape(&self) -> RingShape {
        self.recipe.shape
    }

    pub(crate) fn jobs(&self) -> ChunksExact<'_, Buffer> {
        self.buffers.chunks_exact(self.recipe.buffer_words().len())
    }

    pub(crate) fn cost(&self, device: &DeviceInfo) -> Duration {
        self.recipe.cost(device) * self.jobs().len() as u32
    }
}
