//! The launches of the tasks on byte tables.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::driver::Grid;
use super::stream::CudaStream;
use crate::scan::{Block, DEGREE, KEY_ROWS, MAX_QUERIES, ScanWork, Task};
use crate::{Buffer, Result};

/// Mirrored in `cuda/scan`.
const THREADS: usize = 256;
const TRANSFORM_THREADS: usize = 512;
const PRODUCT_THREADS: usize = 288;
const TILE_COLUMNS: usize = 128;
const STAGES_BYTES: u32 = 4 * (48 << 10);

/// The kernels that multiply, for up to half of [`MAX_QUERIES`] and for more.
const PRODUCTS: [&str; 2] = ["multiply_32", "multiply_64"];

/// The kernels that pack, in order, with the thread blocks that each takes for one block of the table.
const PACKING: [(&str, usize); 5] = [
    ("transform_across", DEGREE),
    ("fold_chain", 2),
    ("make_mask", 1),
    ("transform_back", DEGREE),
    ("make_key_rows", DEGREE),
];

const OTHERS: [&str; 6] =
    ["make_hints", "revise_hints", "split_queries", "round_sums", "read_rows", "patch"];

fn shared_bytes(name: &str, has_warpgroups: bool) -> u32 {
    if has_warpgroups && PRODUCTS.contains(&name) { STAGES_BYTES } else { 0 }
}

/// Each kernel, with the shared memory that it is launched with.
pub(super) fn kernels(has_warpgroups: bool) -> Vec<(&'static str, u32)> {
    let names = PRODUCTS.into_iter().chain(PACKING.map(|(name, _)| name)).chain(OTHERS);
    names.map(|name| (name, shared_bytes(name, has_warpgroups))).collect()
}

/// Mirrored in `cuda/scan/layout.cuh`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Job {
    constants: u64,
    changes: u64,
    previous_hints: u64,
    list: u64,
    planes: u64,
    scratch: u64,
    output: u64,
    count: u32,
    height: u32,
    groups: u32,
    body_bits: u32,
    first: u32,
    total_blocks: u32,
}

/// A block, as `cuda/scan/layout.cuh` has it.
fn describe_block(block: &Block) -> Result<[u64; 5]> {
    let Block { group, bytes, hints, key_rows, mask } = block;
    Ok([bytes.address()?, hints.address()?, key_rows.address()?, mask.address()?, *group as u64])
}

struct Launch {
    name: &'static str,
    blocks: [usize; 2],
    threads: usize,
}

impl Launch {
    /// A launch of a thread for each of these `items`, in each of these `rows`.
    fn elementwise(name: &'static str, items: usize, rows: usize) -> Self {
        Self { name, blocks: [items.div_ceil(THREADS), rows], threads: THREADS }
    }

    fn of_transforms(name: &'static str, blocks: [usize; 2]) -> Self {
        Self { name, blocks, threads: TRANSFORM_THREADS }
    }
}

/// A task's launches, and what they all take.
#[derive(Default)]
struct Launches<'a> {
    launches: Vec<Launch>,
    job: Job,
    blocks: &'a [Block],
    list: Vec<u64>,
    scratch_words: usize,
}

fn describe(ScanWork { task, table, range }: &ScanWork) -> Result<Launches<'_>> {
    let geometry = table.geometry;
    let items = range.len();
    let mut job = Job {
        constants: table.constants.address()?,
        height: geometry.height as u32,
        groups: geometry.groups as u32,
        body_bits: geometry.body_bits,
        first: range.start as u32,
        total_blocks: table.blocks.len() as u32,
        ..Job::default()
    };
    let mut all = Launches { blocks: &table.blocks, ..Launches::default() };
    match task {
        Task::Hints => all.launches.push(Launch::of_transforms("make_hints", [items, 1])),
        Task::ReviseHints { previous, changes, own } => {
            job.previous_hints = previous.as_ref().map_or(Ok(0), Buffer::address)?;
            job.changes = changes.address()? + 8 * own.start as u64;
            job.count = own.len() as u32;
            all.launches.push(Launch::of_transforms("revise_hints", [items, 1]));
        }
        Task::Pack => {
            all.blocks = &table.blocks[range.clone()];
            all.scratch_words = items * (DEGREE + 2) * DEGREE;
            all.launches.extend(PACKING.map(|(name, x)| Launch::of_transforms(name, [x, items])));
        }
        Task::Answer { queries, words, bodies } => {
            let count = queries.len();
            job.planes = words.address()?;
            job.output = bodies.address()?;
            job.count = count as u32;
            all.blocks = &table.blocks[range.clone()];
            all.list = queries.iter().map(Buffer::address).collect::<Result<_>>()?;
            all.scratch_words = count * items * DEGREE / 2;
            if range.start == 0 {
                let rows = KEY_ROWS + geometry.groups * geometry.height;
                all.launches.push(Launch::elementwise("split_queries", rows / 4, count));
            }
            all.launches.push(Launch {
                name: PRODUCTS[usize::from(count > MAX_QUERIES / 2)],
                blocks: [items * DEGREE / TILE_COLUMNS, 1 + geometry.height.div_ceil(KEY_ROWS)],
                threads: PRODUCT_THREADS,
            });
            let body_words = items * geometry.body_bytes() / 8;
            all.launches.push(Launch::elementwise("round_sums", body_words, count));
        }
        Task::Read { rows, output } => {
            job.output = output.address()?;
            all.list = rows.iter().map(|&row| row as u64).collect();
            all.launches.push(Launch::elementwise("read_rows", table.width(), rows.len()));
        }
        Task::Patch(changes) => {
            job.changes = changes.address()? + 8 * range.start as u64;
            job.count = items as u32;
            all.launches.push(Launch::elementwise("patch", items, 1));
        }
    }
    Ok(Launches { job, ..all })
}

pub(super) fn run(stream: &mut CudaStream, work: &ScanWork) -> Result<Duration> {
    let shared = stream.shared.clone();
    let variant = shared.kernels.scan_variant();
    let module = shared.kernels.module(variant)?;
    let Launches { launches, mut job, blocks, list, scratch_words } = describe(work)?;
    let scratch = stream.scratch(scratch_words)?;
    job.scratch = scratch.address()?;
    let mut arguments = blocks.iter().map(describe_block).collect::<Result<Vec<_>>>()?.concat();
    let start = stream.reserve_arguments(arguments.len() + list.len())?;
    job.list = start + 8 * arguments.len() as u64;
    arguments.extend(list);

    stream.submit(
        &arguments,
        |device| work.cost(device),
        |queue| {
            if matches!(work.task, Task::Answer { .. }) {
                // SAFETY: the scratch has that many words, and outlives the wait.
                unsafe { queue.clear(job.scratch, 8 * scratch_words) }?;
            }
            launches.iter().try_for_each(|&Launch { name, blocks: [x, y], threads }| {
                let shared_bytes = shared_bytes(name, shared.kernels.has_warpgroups(variant));
                let grid =
                    Grid { blocks: (x as u32, y as u32, 1), threads: threads as u32, shared_bytes };
                // SAFETY: these kernels take blocks and a job. `Table` checked the operands' sizes,
                // and the work holds them past the wait.
                unsafe {
                    queue.launch(module.function(name)?, grid, [start, blocks.len() as u64], &job)
                }
            })
        },
    )
}
