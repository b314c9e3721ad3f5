//! The big-number stages' launches.

use std::time::Duration;

use bytemuck::{Pod, Zeroable, cast_slice};

use super::compile::BIG_THREADS;
use super::driver::Grid;
use super::stream::CudaStream;
use crate::big::{BigShape, BigWork, Kind, Parameters, Reduction, Width};
use crate::error::require;
use crate::{Error, Result, SLICE};

const WARP: usize = 32;

/// Mirrored in `cuda/big/slice.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slice {
    /// Moduli, table, input and output.
    addresses: [u64; 4],
    parameters: Parameters,
    kind: u32,
    per_modulus: u32,
    /// The first item and the end, then the same for steps.
    bounds: [u32; 4],
    first_thread: u64,
}

/// The walk is most of the work, so it has a kernel to itself. The other chains share one.
fn kernel_name(shape: BigShape) -> &'static str {
    match (shape.kind, shape.reduction) {
        (Kind::Index, _) => "index_digits",
        (Kind::Sort, _) => "sort_digits",
        (Kind::Walk, Reduction::ByRows) => "walk",
        (Kind::Walk, Reduction::OnTensorCores) => "tensor_walk",
        (Kind::Walk, Reduction::WithTwins) => "twin_walk",
        (_, Reduction::OnTensorCores) => "tensor_chain",
        _ => "chain",
    }
}

/// Each kernel, with the shared memory that it is launched with.
pub(super) fn kernels(width: Width) -> Vec<(&'static str, u32)> {
    let tensor = ["tensor_walk", "tensor_chain"].into_iter().filter(|_| width.suits_tensor_cores());
    let twins = width.suits_twins().then_some("twin_walk");
    let names =
        ["index_digits", "sort_digits", "walk", "chain"].into_iter().chain(tensor).chain(twins);
    names.map(|name| (name, 0)).collect()
}

pub(super) fn run(stream: &mut CudaStream, batch: &[&BigWork]) -> Result<Duration> {
    let shape = batch.first().ok_or(Error::Malformed("an empty batch"))?.shape;
    require(batch.iter().all(|work| work.shape == shape), "a batch of mixed shapes")?;
    let shared = stream.shared.clone();
    let function = shared
        .kernels
        .module(shared.kernels.big_variant(shape.width))?
        .function(kernel_name(shape))?;

    let item_threads = shape.kind.item_threads(shape.width);
    let (mut slices, mut threads) = (Vec::with_capacity(batch.len()), 0);
    for &work in batch {
        let BigWork { items, steps, moduli, table, input, output, .. } = work;
        slices.push(Slice {
            addresses: [moduli.address()?, table.address()?, input.address()?, output.address()?],
            parameters: work.parameters,
            kind: shape.kind as u32,
            per_modulus: work.per_modulus as u32,
            bounds: [items.start, items.end, steps.start, steps.end].map(|bound| bound as u32),
            first_thread: threads as u64,
        });
        threads += (items.len() * item_threads).next_multiple_of(WARP);
    }

    let arguments: &[u64] = cast_slice(&slices);
    let address = stream.reserve_arguments(arguments.len())?;
    let block = BIG_THREADS.max(item_threads as u32);
    let blocks = (threads.div_ceil(block as usize) as u32, 1, 1);
    let grid = Grid { blocks, threads: block, shared_bytes: 0 };
    stream.submit(
        arguments,
        // However little it costs, a stage is a long chain, or waits for room behind one.
        |_| SLICE,
        // SAFETY: these kernels take only the batch. `Recorder` sized each buffer for its stage,
        // and the batch outlives the wait.
        |queue| unsafe { queue.launch(function, grid, [address, slices.len() as u64], &0u8) },
    )
}
