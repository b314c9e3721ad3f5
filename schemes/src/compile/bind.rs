//! From a plan to device work.

use std::sync::Arc;
use std::time::Duration;

use hearth_kernels::ring::{KernelPlan, LoadedRing, RingWork};
use hearth_kernels::{Buffer, Device, LargeScratch, SLICE, Work};
use rayon::prelude::*;
use smallvec::SmallVec;

use super::plan::{Batch, Place};
use super::{Allowance, Plan};
use crate::rlwe::{Context, LedgerEntry};
use crate::{Refusal, Result};

/// From this degree one primitive fills a GPU, so it gains more from following the last one at once than
/// from sharing its launches with other callers' primitives.
const CHAINED_DEGREE: usize = 1 << 16;

/// The plaintexts that are encoded side by side.
const PLAINTEXTS_AT_ONCE: usize = 8;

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
    /// The diagonals of the context's bootstrapper, if the plan bootstraps.
    pub bootstrap_diagonals: &'a [Buffer],
    /// The bytes of device memory that must stay free.
    pub headroom: usize,
    /// The limit on the time that encoding takes, if there is one.
    pub allowance: Option<&'a dyn Allowance>,
}

/// Work that is ready to run. All of its memory is already reserved.
pub struct Schedule {
    /// Each stage must finish before the next starts. Within one, any order will do.
    pub stages: Vec<Vec<Work>>,
    /// Each output's entry, and the buffers that will hold its ciphertexts. Neighbours whose entries
    /// are equal share one.
    pub outputs: Vec<(Arc<LedgerEntry>, Ciphertexts)>,
    /// Room for the largest primitive's temporaries, which must be held until the stages have run.
    pub scratch: Option<Arc<LargeScratch>>,
}

impl Plan {
    /// Reserves the plan's peak memory all at once, and then encodes and uploads its plaintexts.
    pub fn bind(&self, resources: &Resources) -> Result<Schedule> {
        let Resources { context, device, ring, inputs, keys, matrices, .. } = *resources;
        let kernel_plans = self.stages.iter().flatten().map(|batch| &batch.kernel_plan);
        let scratch_words = kernel_plans.map(|plan| plan.scratch_words()).max().unwrap_or(0);
        let scratch = device.reserve_scratch(scratch_words)?;
        let scratch_bytes = if scratch.is_some() { size_of::<u64>() * scratch_words } else { 0 };
        let working = device.arena().allocate_leaving(&self.working_words, resources.headroom);
        let working = working.map_err(|error| Refusal::from(error).letting_go(scratch_bytes))?;
        let batches =
            self.plaintexts.chunks(PLAINTEXTS_AT_ONCE).zip(working.chunks(PLAINTEXTS_AT_ONCE));
        for (plaintexts, buffers) in batches {
            resources.allowance.allow(0)?;
            plaintexts.par_iter().zip(buffers).try_for_each(|(plaintext, buffer)| {
                Result::Ok(device.write(
                    buffer,
                    0,
                    bytemuck::cast_slice(&plaintext.encode(context)?),
                )?)
            })?;
        }
        let buffer = |&place: &Place| match place {
            Place::Input { input, ciphertext } => {
                inputs[input as usize][ciphertext as usize].clone()
            }
            Place::Key(index) => keys[index as usize].clone(),
            Place::Diagonal { matrix, index } => matrices[matrix as usize][index as usize].clone(),
            Place::BootstrapDiagonal(index) => {
                resources.bootstrap_diagonals[index as usize].clone()
            }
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
        let stages = match context.degree() >= CHAINED_DEGREE && stages.len() > 1 {
            true => chained(stages, device),
            false => stages.into_iter().map(separate).collect(),
        };
        let mut outputs = Vec::with_capacity(self.outputs.len());
        for alike in self.outputs.chunk_by(|(a, _), (b, _)| a == b) {
            let entry = Arc::new(alike[0].0.clone());
            for (_, places) in alike {
                outputs.push((entry.clone(), places.iter().map(buffer).collect()));
            }
        }
        Ok(Schedule { stages, outputs, scratch })
    }
}

pub(crate) fn separate(stage: Vec<RingWork>) -> Vec<Work> {
    stage.into_iter().map(Work::Ring).collect()
}

/// Joins consecutive stages into chains of up to a slice. Others get their turn between two chains.
fn chained(stages: Vec<Vec<RingWork>>, device: &dyn Device) -> Vec<Vec<Work>> {
    let mut joined = Vec::<Vec<Work>>::new();
    let mut chain_cost = Duration::ZERO;
    for stage in stages {
        let cost = stage.iter().map(|work| work.cost(device.info())).sum();
        chain_cost += cost;
        match joined.last_mut().map(Vec::as_mut_slice) {
            _ if cost > SLICE => joined.push(separate(stage)),
            Some([Work::Chain(chain)]) if chain_cost <= SLICE => chain.extend(by_shape(stage)),
            _ => {
                chain_cost = cost;
                joined.push(vec![Work::Chain(by_shape(stage))]);
            }
        }
    }
    joined
}

fn by_shape(stage: Vec<RingWork>) -> Vec<Vec<RingWork>> {
    let mut batches = Vec::<Vec<RingWork>>::new();
    for work in stage {
        match batches.iter_mut().find(|batch| batch[0].shape() == work.shape()) {
            Some(batch) => batch.push(work),
            None => batches.push(vec![work]),
        }
    }
    batches
}

/// The jobs of one kernel plan, given by their `buffers`, as work in small pieces. Those leave the
/// scheduler room to mix callers, and to use several streams.
pub(crate) fn slices(
    device: &dyn Device,
    ring: &Arc<LoadedRing>,
    kernel_plan: &Arc<KernelPlan>,
    mut buffers: impl ExactSizeIterator<Item = Buffer>,
) -> Result<Vec<RingWork>> {
    let jobs = (SLICE / 4).div_duration_f64(kernel_plan.cost(device.info())).max(1.0) as usize;
    let slice_buffers = jobs.saturating_mul(kernel_plan.buffer_words().len());
    let mut work = Vec::new();
    while buffers.len() > 0 {
        let bound = buffers.by_ref().take(slice_buffers).collect();
        work.push(RingWork::new(ring.clone(), kernel_plan.clone(), bound)?);
    }
    Ok(work)
}
