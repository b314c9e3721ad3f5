//! The big-number stages' launches.

use std::time::Duration;

use bytemuck::{Pod, Zeroable, cast_slice};

use super::compile::BIG_THREADS;
use super::driver::Grid;
use super::stream::CudaStream;
use crate::big::{BigWork, Dimensions, Stage};
use crate::error::require;
use crate::{Error, Result};

const WARP: usize = 32;

/// Mirrored in `cuda/big/slice.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slice {
    /// Moduli, table, input and output.
    addresses: [u64; 4],
    dimensions: Dimensions,
    /// The first item and the end, then the same for steps.
    bounds: [u32; 4],
    first_thread: u64,
}

fn kernel_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Tabulate => "tabulate",
        Stage::Index => "index_exponents",
        Stage::Walk => "walk",
        Stage::Fold => "fold",
    }
}

/// Each kernel, with the shared memory that it is launched with.
pub(super) fn kernels() -> Vec<(&'static str, u32)> {
    [Stage::Tabulate, Stage::Index, Stage::Walk, Stage::Fold]
        .map(|stage| (kernel_name(stage), 0))
        .into()
}

pub(super) fn run(stream: &mut CudaStream, batch: &[&BigWork]) -> Result<Duration> {
    let shape = batch.first().ok_or(Error::Malformed("an empty batch"))?.shape;
    require(batch.iter().all(|work| work.shape == shape), "a batch of mixed shapes")?;
    let shared = stream.shared.clone();
    let function = shared
        .kernels
        .module(shared.kernels.big_variant(shape.width))?
        .function(kernel_name(shape.stage))?;

    let item_threads = if shape.stage == Stage::Index { 1 } else { shape.width.lanes };
    let (mut slices, mut threads) = (Vec::with_capacity(batch.len()), 0);
    for BigWork { dimensions, items, steps, moduli, table, input, output, .. } in
        batch.iter().copied()
    {
        slices.push(Slice {
            addresses: [moduli.address()?, table.address()?, input.address()?, output.address()?],
            dimensions: *dimensions,
            bounds: [items.start, items.end, steps.start, steps.end].map(|bound| bound as u32),
            first_thread: threads as u64,
        });
        threads += (items.len() * item_threads).next_multiple_of(WARP);
    }

    let arguments: &[u64] = cast_slice(&slices);
    let address = stream.reserve_arguments(arguments.len())?;
    let blocks = (threads.div_ceil(BIG_THREADS as usize) as u32, 1, 1);
    let grid = Grid { blocks, threads: BIG_THREADS, shared_bytes: 0 };
    stream.submit(
        arguments,
        |device| batch.iter().map(|work| work.cost(device)).sum(),
        // SAFETY: these kernels take only the batch. `Table` and `Powers` sized each buffer for its
        // dimensions, and the batch outlives the wait.
        |queue| unsafe { queue.launch(function, grid, [address, slices.len() as u64], &0u8) },
    )
}
