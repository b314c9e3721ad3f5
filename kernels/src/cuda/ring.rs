//! The ring passes' tables and launches.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::{Pod, cast_slice};

use super::compile::Tiles;
use super::driver::{Grid, Queue};
use super::kernels::LoadedModule;
use super::stream::CudaStream;
use crate::error::require;
use crate::ring::pass::{Pass, Target};
use crate::ring::{Factor, Ring, RingWork};
use crate::{Buffer, Error, Result};

/// Positions that a thread holds in a transform.
const PER_THREAD: usize = 16;
const ELEMENTWISE_THREADS: u32 = 256;
/// Small enough for the parts of the largest conversion to fit 96 KB. The kernels assume it.
const CONVERT_THREADS: u32 = 64;
/// A block of `diagonal_sums` has eight warps, which all take the same positions.
const HOISTING_THREADS: u32 = 256;
const HOISTING_POSITIONS: u32 = 32;
/// CUDA's limit on a grid's z axis.
const MAX_JOBS: usize = 65_535;

/// The kernels of the passes that may be part of a fused conversion.
const SEPARATE: [&str; 4] = ["inverse", "key_product", "key_quotient", "convert"];
const FUSED: [&str; 4] =
    ["fused_inverse", "fused_key_inverse", "fused_key_quotient", "fused_convert"];

/// Shared memory for a tile of words, with one word of padding in sixteen.
fn tile_bytes(log_tile: u32) -> u32 {
    (8 << log_tile) / 16 * 17
}

/// The key switch keeps one of its sums behind the tile.
fn key_bytes(log_tile: u32) -> u32 {
    tile_bytes(log_tile) + (8 << log_tile)
}

/// Each kernel, with the most shared memory that it is launched with.
pub(super) fn kernels(tiles: Tiles) -> Vec<(&'static str, u32)> {
    let with_shared = |names: [&'static str; 4], whole, key| {
        names.into_iter().zip([tile_bytes(whole), key_bytes(key), key_bytes(key), 96 << 10])
    };
    let fused = tiles.fused_tile.into_iter().flat_map(|tile| with_shared(FUSED, tile, tile));
    let others = [
        "inverse_outer",
        "linear",
        "dot",
        "diagonal_sums",
        "rotation_sum",
        "accumulate",
        "substitute",
        "spread",
        "gather",
        "wide_sum",
    ];
    let kernels = with_shared(SEPARATE, tiles.whole, tiles.key).chain(fused);
    kernels
        .chain([("forward", tile_bytes(tiles.whole))])
        .chain(others.map(|name| (name, 0)))
        .collect()
}

/// For each prime its `PrimeHeader`, roots and inverse roots, as `cuda/ring/pass.cuh` reads them.
pub(super) fn tables(ring: &Ring, use_float: bool) -> Vec<u64> {
    let mut words = Vec::new();
    for ntt in ring.transforms() {
        let modulus = ntt.modulus();
        words.extend(cast_slice::<_, u64>(&[modulus]));
        // The last word is padding, which aligns the roots.
        words.extend([(1.0 / modulus.value() as f64).to_bits(), 0]);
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

/// Transposes the last stages, in which each thread needs several roots, so that loads coalesce.
fn thread_order(roots: &[Factor]) -> impl Iterator<Item = Factor> {
    let threads = roots.len() / PER_THREAD;
    (0..roots.len()).map(move |index| {
        if index < threads {
            return roots[index];
        }
        let stage = 1 << index.ilog2();
        let (pair, thread) = ((index - stage) / threads, index % threads);
        roots[stage + thread * (stage / threads) + pair]
    })
}

pub(super) fn run(stream: &mut CudaStream, batch: &[&RingWork]) -> Result<Duration> {
    let kernel_plan = &batch.first().ok_or(Error::Malformed("an empty batch"))?.kernel_plan;
    let shape = kernel_plan.shape;
    require(batch.iter().all(|work| work.shape() == shape), "a batch of mixed shapes")?;
    let shared = stream.shared.clone();
    let variant = shared.kernels.ring_variant(shape.log_degree, shape.fits_float);
    let module = shared.kernels.module(variant)?;

    // Jobs run in rounds that reuse the scratch.
    let job_scratch: usize = kernel_plan.temporary_words().iter().sum();
    let scratch = stream.scratch(job_scratch)?;
    let jobs: usize = batch.iter().map(|work| work.jobs().len()).sum();
    let rounds = jobs.div_ceil((scratch.words() / job_scratch.max(1)).min(MAX_JOBS));
    let round_jobs = jobs.div_ceil(rounds.max(1)).max(1);

    let row_words = 2 + kernel_plan.buffer_words().len() + kernel_plan.temporary_words().len();
    let constant_words: usize = batch.iter().map(|work| work.kernel_plan.constants.len()).sum();
    let base = stream.reserve_arguments(jobs * row_words + constant_words)?;
    let arguments = arguments(batch, base + 8 * (jobs * row_words) as u64, &scratch, round_jobs)?;

    let (tiles, degree) =
        (shared.kernels.tiles(shape.log_degree, variant.use_float), 1 << shape.log_degree);
    let passes = match tiles.fused_tile {
        Some(_) => Cow::from(fused(&kernel_plan.passes)),
        None => Cow::from(&kernel_plan.passes),
    };
    stream.submit(
        &arguments,
        |device| batch.iter().map(|work| work.cost(device)).sum(),
        |queue| {
            for first in (0..jobs).step_by(round_jobs) {
                let rows = [base + 8 * (first * row_words) as u64, row_words as u64];
                let jobs = round_jobs.min(jobs - first) as u32;
                let round = Round { queue, module, tiles, degree, rows, jobs };
                passes.iter().try_for_each(|pass| round.launch(pass))?;
            }
            Ok(())
        },
    )
}

/// A fused key product also does the work of the inverse transform that follows it.
fn fused(passes: &[Pass]) -> Vec<Pass> {
    let mut fused = Vec::with_capacity(passes.len());
    for &pass in passes {
        match (fused.last_mut(), pass) {
            (Some(Pass::KeyProduct(product)), Pass::Inverse(inverse)) if product.fused != 0 => {
                product.target = inverse.target;
            }
            _ => fused.push(pass),
        }
    }
    fused
}

/// Every job's row of addresses, followed by the constants, which will lie at `constants_address`.
fn arguments(
    batch: &[&RingWork],
    constants_address: u64,
    scratch: &Buffer,
    round_jobs: usize,
) -> Result<Vec<u64>> {
    let (mut rows, mut constants) = (Vec::new(), Vec::new());
    let (mut previous, mut job_number, mut temporary) = (None, 0, 0);
    for work in batch {
        if previous.replace(Arc::as_ptr(&work.kernel_plan)) != Some(Arc::as_ptr(&work.kernel_plan))
        {
            constants.extend(&work.kernel_plan.constants);
        }
        let own_constants =
            constants_address + 8 * (constants.len() - work.kernel_plan.constants.len()) as u64;
        let tables =
            work.ring.tables.as_ref().ok_or(Error::Malformed("a ring of another device"))?;
        for job in work.jobs() {
            rows.extend([tables.address()?, own_constants]);
            for buffer in job {
                rows.push(buffer.address()?);
            }
            if job_number % round_jobs == 0 {
                temporary = scratch.address()?;
            }
            for &words in work.kernel_plan.temporary_words() {
                rows.push(temporary);
                temporary += 8 * words as u64;
            }
            job_number += 1;
        }
    }
    rows.append(&mut constants);
    Ok(rows)
}

/// Jobs that run each pass in one launch.
struct Round<'a> {
    queue: &'a Queue,
    module: &'a LoadedModule,
    tiles: Tiles,
    degree: u32,
    rows: [u64; 2],
    jobs: u32,
}

impl Round<'_> {
    fn launch(&self, pass: &Pass) -> Result<()> {
        let Target { polys, limbs, .. } = pass.target();
        let positions = limbs * self.degree;
        let grid = |columns: u32, polys, threads, shared_bytes| Grid {
            blocks: (columns / threads, polys, self.jobs),
            threads,
            shared_bytes,
        };
        let fused_tile = self.tiles.fused_tile.filter(|_| pass.is_fused());
        let tiled = |log_tile: u32, polys, shared_bytes| {
            let columns = positions >> log_tile;
            let blocks = if fused_tile.is_some() {
                (polys, self.jobs, columns)
            } else {
                (columns, polys, self.jobs)
            };
            Grid { blocks, threads: (1 << log_tile) / PER_THREAD as u32, shared_bytes }
        };
        let [inverse, key_product, key_quotient, convert] = fused_tile.map_or(SEPARATE, |_| FUSED);
        let [tile, key_tile] =
            [self.tiles.whole, self.tiles.key].map(|tile| fused_tile.unwrap_or(tile));
        let whole = tiled(tile, polys, tile_bytes(tile));
        let keyed = tiled(key_tile, 1, key_bytes(key_tile));
        let flat = |columns| grid(columns, polys, ELEMENTWISE_THREADS, 0);
        match pass {
            Pass::Forward(pass) => self.kernel("forward", whole, pass),
            Pass::Inverse(pass) => {
                self.kernel(inverse, whole, pass)?;
                if fused_tile.is_some() || self.tiles.clustered || self.degree == 1 << tile {
                    return Ok(());
                }
                self.kernel("inverse_outer", flat(limbs << tile), pass)
            }
            Pass::KeyProduct(pass) => self.kernel(key_product, keyed, pass),
            Pass::KeyQuotient(pass) => self.kernel(key_quotient, keyed, pass),
            Pass::Convert(pass) => {
                let per_thread = fused_tile.map_or(2, |tile| self.degree >> tile);
                let shared_bytes = 8 * per_thread * (pass.sources + 1) * CONVERT_THREADS;
                let grid = grid(self.degree / per_thread, polys, CONVERT_THREADS, shared_bytes);
                self.kernel(convert, grid, pass)
            }
            Pass::Linear(pass) => self.kernel("linear", flat(positions / 2), pass),
            Pass::Dot(pass) => self.kernel("dot", flat(positions / 2), pass),
            Pass::DiagonalSums(pass) if pass.sum_count == 1 && pass.is_weighted == 0 => {
                self.kernel("rotation_sum", grid(positions, 1, ELEMENTWISE_THREADS, 0), pass)
            }
            Pass::DiagonalSums(pass) => {
                let columns = positions / HOISTING_POSITIONS * HOISTING_THREADS;
                self.kernel("diagonal_sums", grid(columns, 1, HOISTING_THREADS, 0), pass)
            }
            Pass::Accumulate(pass) => self.kernel("accumulate", flat(positions), pass),
            Pass::Substitute(pass) => self.kernel("substitute", flat(positions / 4), pass),
            Pass::Spread(pass) => self.kernel("spread", flat(positions), pass),
            Pass::Gather(pass) => self.kernel("gather", flat(self.degree), pass),
            Pass::WideSum(pass) => self.kernel("wide_sum", flat(self.degree), pass),
        }
    }

    fn kernel(&self, name: &str, grid: Grid, pass: &impl Pod) -> Result<()> {
        // SAFETY: each kernel takes a batch and the pass of its name. A pass stays within the
        // buffer sizes of its kernel plan, which `RingWork::new` checked, and the batch outlives the
        // wait.
        unsafe { self.queue.launch(self.module.function(name)?, grid, self.rows, pass) }
    }
}
