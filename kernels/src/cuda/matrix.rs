//! The matrix tasks' launches.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::compile::Variant;
use super::driver::{Function, Grid};
use super::stream::CudaStream;
use crate::Result;
use crate::matrix::{MatrixWork, Rows, Task};

/// Mirrored in `cuda/matrix.cu`.
const THREADS: usize = 128;
const BLOCK_ROWS: usize = 16;

/// The kernels that multiply, by the vectors that each takes through the matrix at once.
const MULTIPLIERS: [(usize, &str); 3] = [(1, "multiply_1"), (4, "multiply_4"), (8, "multiply_8")];

/// Each kernel, with the shared memory that it is launched with.
pub(super) fn kernels() -> Vec<(&'static str, u32)> {
    let others = ["decompose", "expand", "combine", "reconstruct"];
    MULTIPLIERS.map(|(_, name)| name).into_iter().chain(others).map(|name| (name, 0)).collect()
}

/// [`Rows`], as `cuda/matrix/job.cuh` has them. An absent operand is all zeros.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Lines {
    address: u64,
    count: u32,
    columns: u32,
    stride: u32,
    moduli: u32,
}

impl Lines {
    fn new(rows: &Rows) -> Result<Self> {
        let [count, columns, stride, moduli] =
            [rows.count, rows.columns, rows.stride(), rows.basis.count()].map(|n| n as u32);
        Ok(Self { address: rows.buffer.address()?, count, columns, stride, moduli })
    }
}

/// Mirrored in `cuda/matrix/job.cuh`. Each task uses the fields that it has.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Job {
    divisors: u64,
    numbers: u64,
    subject: Lines,
    /// Source, weights, addend and offsets.
    parts: [Lines; 4],
    seed: [u32; 8],
    first_row: u32,
    end_row: u32,
    first: u32,
    words: u32,
    step: u32,
    product_stride: u32,
}

struct Launch<'a> {
    function: &'a Function,
    blocks: (u32, u32, u32),
    job: Job,
    /// Where its vectors' addresses start among the arguments, and how many vectors it has.
    vectors: [usize; 2],
    /// A copy that must come first: from, to, and bytes.
    copy: Option<(u64, u64, usize)>,
}

/// The rows of a pinned tile that a product must first copy to the device.
fn streamed_bytes(work: &MatrixWork) -> usize {
    let is_streamed = matches!(work.task, Task::Multiply { .. }) && work.subject.buffer.is_pinned();
    usize::from(is_streamed) * work.rows.len() * work.subject.row_words() * 4
}

/// The job, its kernel, and its blocks for each modulus. A product adds its vectors to `addresses`.
fn describe(
    work: &MatrixWork,
    addresses: &mut Vec<u64>,
) -> Result<(Job, &'static str, [usize; 2])> {
    let MatrixWork { task, subject, rows } = work;
    let (first_row, end_row, divisors) =
        (rows.start as u32, rows.end as u32, subject.basis.divisors.address()?);
    let mut job =
        Job { divisors, subject: Lines::new(subject)?, first_row, end_row, ..Job::default() };
    let blocks =
        |row_threads: usize| [(rows.len() * row_threads).div_ceil(THREADS), subject.basis.count()];
    let (name, blocks) = match task {
        Task::Decompose { numbers, words, first } => {
            (job.numbers, job.words, job.first) =
                (numbers.address()?, *words as u32, *first as u32);
            ("decompose", blocks(subject.stride()))
        }
        Task::Expand { seed, first } => {
            (job.seed, job.first) = (bytemuck::cast(*seed), *first as u32);
            ("expand", blocks(subject.stride().div_ceil(16)))
        }
        Task::Combine(parts) => {
            let operands = [
                Some(&parts.source),
                Some(&parts.weights),
                parts.addend.as_ref(),
                parts.offsets.as_ref(),
            ];
            for (lines, rows) in job.parts.iter_mut().zip(operands) {
                *lines = rows.map(Lines::new).transpose()?.unwrap_or_default();
            }
            job.step = parts.step as u32;
            ("combine", blocks(subject.stride() / 4))
        }
        Task::Reconstruct(numbers) => {
            job.numbers = numbers.address()?;
            ("reconstruct", [blocks(subject.columns)[0], 1])
        }
        Task::Multiply { pairs, first } => {
            for pair in pairs.iter() {
                job.product_stride = pair[1].stride() as u32;
                for (row, rows) in
                    (0..pair[0].count).flat_map(|row| pair.iter().map(move |rows| (row, rows)))
                {
                    addresses.push(rows.buffer.address()? + (4 * row * rows.row_words()) as u64);
                }
            }
            job.first = *first as u32;
            let (group, name) = MULTIPLIERS
                .into_iter()
                .find(|&(group, _)| group >= work.jobs())
                .unwrap_or(MULTIPLIERS[2]);
            (
                name,
                [
                    rows.len().div_ceil(BLOCK_ROWS) * work.jobs().div_ceil(group),
                    subject.basis.count(),
                ],
            )
        }
    };
    Ok((job, name, blocks))
}

pub(super) fn run(stream: &mut CudaStream, batch: &[&MatrixWork]) -> Result<Duration> {
    let (shared, mut addresses, mut launches) = (stream.shared.clone(), Vec::new(), Vec::new());
    let module = shared.kernels.module(Variant::MATRIX)?;
    let staging =
        stream.scratch(batch.iter().map(|work| streamed_bytes(work) / 8).max().unwrap_or(0))?;
    for work in batch {
        let start = addresses.len();
        let (mut job, name, [x, y]) = describe(work, &mut addresses)?;
        let (bytes, skipped) =
            (streamed_bytes(work), (4 * work.rows.start * work.subject.row_words()) as u64);
        let copy =
            (bytes > 0).then_some((job.subject.address + skipped, staging.address()?, bytes));
        // The rows keep their numbers, so the tile seems to begin before the copy.
        job.subject.address =
            copy.map_or(job.subject.address, |(_, to, _)| to.wrapping_sub(skipped));
        let (function, vectors) = (module.function(name)?, [start, (addresses.len() - start) / 2]);
        launches.push(Launch { function, blocks: (x as u32, y as u32, 1), job, vectors, copy });
    }

    let arguments = stream.reserve_arguments(addresses.len())?;
    stream.submit(
        &addresses,
        |device| batch.iter().map(|work| work.cost(device)).sum(),
        |queue| {
            launches.iter().try_for_each(
                |Launch { function, blocks, job, vectors: [start, count], copy }| {
                    let grid = Grid { blocks: *blocks, threads: THREADS as u32, shared_bytes: 0 };
                    // SAFETY: these kernels take the vectors and a job. `Rows` checked the operands' sizes,
                    // the staging holds the largest copy, and all of them outlive the wait.
                    unsafe {
                        copy.map_or(Ok(()), |(from, to, bytes)| queue.copy(from, to, bytes))?;
                        queue.launch(
                            function,
                            grid,
                            [arguments + 8 * *start as u64, *count as u64],
                            job,
                        )
                    }
                },
            )
        },
    )
}
