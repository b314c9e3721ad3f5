//! From a plan to device work.

use std::sync::Arc;

use hearth_kernels::ring::{KernelPlan, LoadedRing, RingWork};
use hearth_kernels::{Buffer, Device, SLICE, Work};
use smallvec::SmallVec;

use super::plan::{Batch, Place};
use super::{Allowance, Plan};
use crate::Result;
use crate::rlwe::{Context, LedgerEntry};

/// A vector's buffers. Most have one.
pub type Ciphertexts = SmallVec<[Buffer; 1]>;

/// What a plan runs on.
pub struct Resources<'a> {
    /// The parameters that it was checked under.
    pub context: &'a Context,
    /// The device that holds everything below.
    pub device: &'a dyn Device,
    /// The context's ring.
    pub ring: &'a Arc<LoadedRing>,
    /// Each input's ciphertexts.
    pub inputs: &'a [&'a [Buffer]],
    /// One buffer for each of the plan's keys.
    pub keys: &'a [Buffer],
    /// The diagonals of each of the plan's matrices.
    pub matrices: &'a [&'a [Buffer]],
    /// The bytes of device memory that must stay free.
    pub headroom: usize,
    /// The limit on the time that encoding takes, if there is one.
    pub allowance: Option<&'a dyn Allowance>,
}

/// Work that is ready to run. All of its memory is already reserved.
pub struct Schedule {
    /// Each stage must finish before the next starts. Within one, any order will do.
    pub stages: Vec<Vec<Work>>,
    /// Each output's entry, and the buffers that will hold its ciphertexts.
    pub outputs: Vec<(LedgerEntry, Ciphertexts)>,
}

impl Plan {
    /// Reserves the plan's peak memory all at once, and then encodes and uploads its plaintexts.
    pub fn bind(&self, resources: &Resources) -> Result<Schedule> {
        let Resources { context, device, ring, inputs, keys, matrices, .. } = *resources;
        let working = device.arena().allocate_leaving(&self.working_words, resources.headroom)?;
        for (plaintext, buffer) in self.plaintexts.iter().zip(&working) {
            resources.allowance.allow(0)?;
            device.write(buffer, 0, bytemuck::cast_slice(&plaintext.encode(context)?))?;
        }
        let buffer = |&place: &Place| match place {
            Place::Input { input, ciphertext } => {
                inputs[input as usize][ciphertext as usize].clone()
            }
            Place::Key(index) => keys[index as usize].clone(),
            Place::Diagonal { matrix, index } => matrices[matrix as usize][index as usize].clone(),
            Place::Working(index) => working[index as usize].clone(),
        };
        let mut stages = Vec::with_capacity(self.stages.len());
        for batches in &self.stages {
            let mut stage = Vec::new();
            for Batch { kernel_plan, places } in batches {
                stage.extend(slices(device, ring, kernel_plan, places.iter().map(buffer))?);
            }
            stages.push(stage);
        }
        let output = |(entry, places): &(LedgerEntry, SmallVec<[Place; 1]>)| {
            (entry.clone(), places.iter().map(buffer).collect())
        };
        Ok(Schedule { stages, outputs: self.outputs.iter().map(output).collect() })
    }
}

/// The jobs of one kernel plan, given by their `buffers`, as work in small pieces. Those leave the
/// scheduler room to mix callers, and to use several streams.
pub(crate) fn slices(
    device: &dyn Device,
    ring: &Arc<LoadedRing>,
    kernel_plan: &Arc<KernelPlan>,
    mut buffers: impl ExactSizeIterator<Item = Buffer>,
) -> Result<Vec<Work>> {
    let jobs = (SLICE / 4).div_duration_f64(kernel_plan.cost(device.info())).max(1.0) as usize;
    let slice_buffers = jobs.saturating_mul(kernel_plan.buffer_words().len());
    let mut work = Vec::new();
    while buffers.len() > 0 {
        let bound = buffers.by_ref().take(slice_buffers).collect();
        work.push(Work::Ring(RingWork::new(ring.clone(), kernel_plan.clone(), bound)?));
    }
    Ok(work)
}
