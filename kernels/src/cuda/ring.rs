//! The ring passes' tables, and the arguments of their launches.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::cast_slice;

use super::ring_launch::{PER_THREAD, Round};
use super::stream::CudaStream;
use crate::error::require;
use crate::ring::{Factor, KernelPlan, Ring, RingWork};
use crate::{Buffer, Error, LargeScratch, Result};

/// CUDA's limit on a grid's z axis.
const MAX_JOBS: usize = 65_535;

/// For each prime its `PrimeHeader`, roots and inverse roots, as `cuda/ring/pass.cuh` reads them.
pub(super) fn tables(ring: &Ring, use_float: bool) -> Vec<u64> {
    let mut words = Vec::new();
    for ntt in ring.transforms() {
        let modulus = ntt.modulus();
        words.extend(cast_slice::<_, u64>(&[modulus]));
        words.extend([(1.0 / modulus.value() as f64).to_bits(), 3 * modulus.value()]);
        for root in
            [&ntt.roots, &ntt.inverse_roots].into_iter().flat_map(|roots| thread_order(roots))
        {
            if use_float {
                words.push((modulus.centre(root.value) as f64).to_bits());
            } else {
                words.extend(cast_slice::<_, u64>(&[root]));
            }
        }
    }
    words
}

/// Transposes the four stages before the last, so that loads coalesce. In those, two threads share
/// a run of positions that has roots of its own.
fn thread_order(roots: &[Factor]) -> impl Iterator<Item = Factor> {
    let runs = roots.len() / (2 * PER_THREAD);
    (0..roots.len()).map(move |index| {
        if !(runs..roots.len() / 2).contains(&index) {
            return roots[index];
        }
        let stage = 1 << index.ilog2();
        let pair = (index - stage) / runs;
        let run = index % runs;
        roots[stage + run * (stage / runs) + pair]
    })
}

/// Work of one shape, whose jobs run in rounds that reuse the scratch.
struct Batch<'a> {
    work: &'a [&'a RingWork],
    /// The first job's. The others have the same passes.
    kernel_plan: &'a KernelPlan,
    jobs: usize,
}

impl<'a> Batch<'a> {
    fn new(work: &'a [&'a RingWork]) -> Result<Self> {
        let kernel_plan = &work.first().ok_or(Error::Malformed("an empty batch"))?.kernel_plan;
        let has_one_shape = work.iter().all(|work| work.shape() == kernel_plan.shape);
        require(has_one_shape, "a batch of mixed shapes")?;
        Ok(Self { work, kernel_plan, jobs: work.iter().map(|work| work.jobs().len()).sum() })
    }

    fn round_jobs(&self, scratch: &Buffer) -> usize {
        let most = (scratch.words() / self.kernel_plan.scratch_words().max(1)).min(MAX_JOBS);
        self.jobs.div_ceil(self.jobs.div_ceil(most).max(1)).max(1)
    }

    /// The addresses in a job's row: its tables, its constants, its buffers and its temporaries.
    fn row_words(&self) -> usize {
        2 + self.kernel_plan.buffer_words().len() + self.kernel_plan.temporary_words().len()
    }

    fn most_argument_words(&self) -> usize {
        let constants = self.work.iter().map(|work| work.kernel_plan.constants.len());
        self.jobs * self.row_words() + constants.sum::<usize>()
    }

    /// Appends every job's row, followed by the constants, to `arguments` that will lie at `base`.
    fn append_arguments(
        &self,
        arguments: &mut Vec<u64>,
        base: u64,
        scratch: &Buffer,
    ) -> Result<()> {
        let round_jobs = self.round_jobs(scratch);
        let mut next_constants = base + 8 * (arguments.len() + self.jobs * self.row_words()) as u64;
        let is_alike = |a: &&RingWork, b: &&RingWork| Arc::ptr_eq(&a.kernel_plan, &b.kernel_plan);
        let mut job_number = 0;
        let mut temporary = 0;
        for alike in self.work.chunk_by(is_alike) {
            for (work, job) in alike.iter().flat_map(|work| work.jobs().map(move |job| (work, job)))
            {
                let tables = work.ring.tables.as_ref();
                let tables = tables.ok_or(Error::Malformed("a ring of another device"))?;
                arguments.extend([tables.address()?, next_constants]);
                for buffer in job {
                    arguments.push(buffer.address()?);
                }
                if job_number % round_jobs == 0 {
                    temporary = scratch.address()?;
                }
                for &words in self.kernel_plan.temporary_words() {
                    arguments.push(temporary);
                    temporary += 8 * words as u64;
                }
                job_number += 1;
            }
            next_constants += 8 * alike[0].kernel_plan.constants.len() as u64;
        }
        for alike in self.work.chunk_by(is_alike) {
            arguments.extend(&alike[0].kernel_plan.constants);
        }
        Ok(())
    }
}

/// Queues every batch at once. Whatever can fail without a fault fails before the first launch.
pub(super) fn run(stream: &mut CudaStream, batches: &[Vec<&RingWork>]) -> Result<Duration> {
    let batches = batches.iter().map(|work| Batch::new(work)).collect::<Result<Vec<_>>>()?;
    let shared = stream.shared.clone();
    let scratch_words =
        batches.iter().map(|batch| batch.kernel_plan.scratch_words()).max().unwrap_or(0);
    let is_large = shared.outgrows_streams(scratch_words);
    let reserved = is_large.then(|| shared.large_scratch.find(scratch_words)).flatten();
    let turn = reserved.as_deref().map(LargeScratch::lock);
    let scratch = turn.as_deref().cloned().map_or_else(|| stream.scratch(scratch_words), Ok)?;
    let words = batches.iter().map(Batch::most_argument_words).sum();
    let base = stream.reserve_arguments(words)?;

    let mut arguments = Vec::with_capacity(words);
    let mut rounds = Vec::with_capacity(batches.len());
    for batch in &batches {
        let shape = batch.kernel_plan.shape;
        let variant = shared.kernels.ring_variant(shape.log_degree, shape.fits_float);
        let round_jobs = batch.round_jobs(&scratch);
        for first in (0..batch.jobs).step_by(round_jobs) {
            rounds.push(Round {
                passes: &batch.kernel_plan.passes,
                module: shared.kernels.module(variant)?,
                tiles: shared.kernels.tiles(shape.log_degree, variant.use_float),
                degree: 1 << shape.log_degree,
                first_row: base + 8 * (arguments.len() + first * batch.row_words()) as u64,
                row_words: batch.row_words() as u64,
                jobs: round_jobs.min(batch.jobs - first) as u32,
            });
        }
        batch.append_arguments(&mut arguments, base, &scratch)?;
    }
    let work = batches.iter().flat_map(|batch| batch.work);
    stream.submit(
        &arguments,
        |device| work.map(|work| work.cost(device)).sum(),
        |queue| rounds.iter().try_for_each(|round| round.launch(queue)),
    )
}
