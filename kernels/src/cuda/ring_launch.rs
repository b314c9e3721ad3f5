//! The kernel and the grid of each ring pass.

use bytemuck::Pod;

use super::compile::Tiles;
use super::driver::{Grid, Queue};
use super::kernels::LoadedModule;
use crate::Result;
use crate::ring::pass::{Convert, DiagonalSums, KeyProduct, Pass};
use crate::ring::{MAX_FUSED_SOURCES, MAX_PRIMES};

/// Positions that a thread holds in a transform.
pub(super) const PER_THREAD: usize = 16;
const ELEMENTWISE_THREADS: u32 = 256;
/// Small enough for the parts of the largest conversion to fit 96 KB. The kernels assume it.
const CONVERT_THREADS: u32 = 64;
/// A block of a fused conversion has four warps, which each take 128 positions of every limb.
const TENSOR_THREADS: u32 = 128;
const TENSOR_POSITIONS: u32 = 512;
const _: () = assert!(MAX_PRIMES <= TENSOR_THREADS as usize, "each limb needs a thread");
/// A block of `diagonal_sums` has eight warps, which all take the same positions.
const HOISTING_THREADS: u32 = 256;
const HOISTING_POSITIONS: u32 = 32;

/// The fused conversions, for each further four sources.
const FUSED_CONVERT: [&str; MAX_FUSED_SOURCES / 4] =
    ["fused_convert_4", "fused_convert_8", "fused_convert_12"];

/// Shared memory for a tile of words, with two words of padding in 32.
fn tile_bytes(log_tile: u32) -> u32 {
    (8 << log_tile) / 16 * 17
}

/// The key switch keeps one of its sums behind the tile.
fn key_bytes(log_tile: u32) -> u32 {
    tile_bytes(log_tile) + (8 << log_tile)
}

/// A fused conversion keeps eight words for each source and target, with both in groups of four.
fn byte_table_bytes(sources: u32, targets: u32) -> u32 {
    64 * sources.next_multiple_of(4) * targets.next_multiple_of(4)
}

/// Each kernel, with the most shared memory that it is launched with.
pub(super) fn kernels(tiles: Tiles) -> Vec<(&'static str, u32)> {
    let mut kernels = vec![
        ("forward", tile_bytes(tiles.whole)),
        ("inverse", tile_bytes(tiles.whole)),
        ("key_product", key_bytes(tiles.key)),
        ("bare_key_product", key_bytes(tiles.key)),
        ("key_quotient", key_bytes(tiles.key)),
        ("convert", 96 << 10),
    ];
    if let Some(tile) = tiles.fused_tile {
        let keyed = ["fused_key_product", "fused_key_inverse", "fused_key_quotient"];
        let table_bytes = byte_table_bytes(MAX_FUSED_SOURCES as u32, MAX_PRIMES as u32);
        kernels.extend(["fused_forward", "fused_inverse"].map(|name| (name, tile_bytes(tile))));
        kernels.extend(keyed.map(|name| (name, key_bytes(tile))));
        kernels.extend(FUSED_CONVERT.map(|name| (name, table_bytes)));
    }
    let others = [
        "inverse_outer",
        "linear",
        "dot",
        "combine",
        "diagonal_sums",
        "one_sum",
        "two_sums",
        "four_sums",
        "substitute",
        "spread",
        "gather",
        "wide_sum",
    ];
    kernels.extend(others.map(|name| (name, 0)));
    kernels
}

/// Jobs that run each pass in one launch.
pub(super) struct Round<'a> {
    pub passes: &'a [Pass],
    pub module: &'a LoadedModule,
    pub tiles: Tiles,
    pub degree: u32,
    /// The address of the first job's row of arguments.
    pub first_row: u64,
    pub row_words: u64,
    pub jobs: u32,
}

impl Round<'_> {
    pub fn launch(&self, queue: &Queue) -> Result<()> {
        let launcher = Launcher { round: self, queue };
        let mut passes = self.passes.iter().peekable();
        while let Some(pass) = passes.next() {
            match self.tiles.fused_tile.filter(|_| pass.is_fused()) {
                None => launcher.separate(pass)?,
                Some(tile) => {
                    // A fused key product also does the work of an inverse transform that follows it.
                    let is_key_product = matches!(pass, Pass::KeyProduct(_));
                    let next =
                        passes.next_if(|next| is_key_product && matches!(next, Pass::Inverse(_)));
                    launcher.fused(pass, next, tile)?;
                }
            }
        }
        Ok(())
    }

    /// A grid with a thread for each of the `columns` of each polynomial.
    fn grid(&self, columns: u32, polys: u32, threads: u32, shared_bytes: u32) -> Grid {
        Grid { blocks: (columns / threads, polys, self.jobs), threads, shared_bytes }
    }
}

struct Launcher<'a> {
    round: &'a Round<'a>,
    queue: &'a Queue,
}

impl Launcher<'_> {
    fn separate(&self, pass: &Pass) -> Result<()> {
        let round = self.round;
        let Round { tiles, degree, .. } = *round;
        let polys = pass.target().polys;
        let limbs = pass.target().basis.limbs;
        let positions = limbs * degree;
        let tiled = |log_tile: u32, polys, shared_bytes| {
            let per_thread = PER_THREAD as u32;
            round.grid(positions / per_thread, polys, (1 << log_tile) / per_thread, shared_bytes)
        };
        let whole = tiled(tiles.whole, polys, tile_bytes(tiles.whole));
        let keyed = tiled(tiles.key, 1, key_bytes(tiles.key));
        let flat = |columns| round.grid(columns, polys, ELEMENTWISE_THREADS, 0);
        match pass {
            Pass::Forward(pass) => self.kernel("forward", whole, pass),
            Pass::Inverse(pass) => {
                self.kernel("inverse", whole, pass)?;
                if tiles.clustered || degree == 1 << tiles.whole {
                    return Ok(());
                }
                self.kernel("inverse_outer", flat(limbs << tiles.whole), pass)
            }
            Pass::KeyProduct(pass) if pass.prologue.limbs == 0 => {
                self.kernel("bare_key_product", keyed, pass)
            }
            Pass::KeyProduct(pass) => self.kernel("key_product", keyed, pass),
            Pass::KeyQuotient(pass) => self.kernel("key_quotient", keyed, pass),
            Pass::Convert(pass) => {
                let shared_bytes = 16 * (pass.sources + 1) * CONVERT_THREADS;
                self.kernel(
                    "convert",
                    round.grid(degree / 2, polys, CONVERT_THREADS, shared_bytes),
                    pass,
                )
            }
            Pass::Linear(pass) => self.kernel("linear", flat(positions / 2), pass),
            Pass::Dot(pass) => self.kernel("dot", flat(positions / 2), pass),
            Pass::Combine(pass) => {
                self.kernel("combine", round.grid(positions, 1, ELEMENTWISE_THREADS, 0), pass)
            }
            Pass::DiagonalSums(pass) => self.diagonal_sums(pass, positions),
            Pass::Substitute(pass) => self.kernel("substitute", flat(positions / 4), pass),
            Pass::Spread(pass) => self.kernel("spread", flat(positions), pass),
            Pass::Gather(pass) => self.kernel("gather", flat(degree), pass),
            Pass::WideSum(pass) => self.kernel("wide_sum", flat(degree), pass),
        }
    }

    fn diagonal_sums(&self, pass: &DiagonalSums, positions: u32) -> Result<()> {
        let name = match pass.sum_count {
            1 => "one_sum",
            2 => "two_sums",
            3 | 4 => "four_sums",
            _ => {
                let columns = positions / HOISTING_POSITIONS * HOISTING_THREADS;
                let grid = self.round.grid(columns, 1, HOISTING_THREADS, 0);
                return self.kernel("diagonal_sums", grid, pass);
            }
        };
        self.kernel(name, self.round.grid(positions, 1, ELEMENTWISE_THREADS, 0), pass)
    }

    /// Launches a pass of a fused conversion. A key product takes the `inverse` transform along.
    fn fused(&self, pass: &Pass, inverse: Option<&Pass>, log_tile: u32) -> Result<()> {
        let target = pass.target();
        let columns = (target.basis.limbs * self.round.degree) >> log_tile;
        let tiled = |polys, shared_bytes| Grid {
            blocks: (polys, self.round.jobs, columns),
            threads: (1 << log_tile) / PER_THREAD as u32,
            shared_bytes,
        };
        let whole = tiled(target.polys, tile_bytes(log_tile));
        let keyed = tiled(1, key_bytes(log_tile));
        match (pass, inverse) {
            (Pass::Forward(pass), _) => self.kernel("fused_forward", whole, pass),
            (Pass::Inverse(pass), _) => self.kernel("fused_inverse", whole, pass),
            (Pass::KeyProduct(pass), None) => self.kernel("fused_key_product", keyed, pass),
            (Pass::KeyProduct(pass), Some(inverse)) => {
                let pass = KeyProduct { target: inverse.target(), ..*pass };
                self.kernel("fused_key_inverse", keyed, &pass)
            }
            (Pass::KeyQuotient(pass), _) => self.kernel("fused_key_quotient", keyed, pass),
            (Pass::Convert(pass), _) => self.fused_convert(pass),
            _ => self.separate(pass),
        }
    }

    fn fused_convert(&self, pass: &Convert) -> Result<()> {
        let columns = self.round.degree / TENSOR_POSITIONS * TENSOR_THREADS;
        let shared_bytes = byte_table_bytes(pass.sources, pass.target.basis.limbs);
        let grid = self.round.grid(columns, pass.target.polys, TENSOR_THREADS, shared_bytes);
        self.kernel(FUSED_CONVERT[(pass.sources as usize - 1) / 4], grid, pass)
    }

    fn kernel(&self, name: &str, grid: Grid, pass: &impl Pod) -> Result<()> {
        let Round { module, first_row, row_words, .. } = *self.round;
        // SAFETY: each kernel takes a batch and the pass of its name. A pass stays within the
        // buffer sizes of its kernel plan, which `RingWork::new` checked, and the batch outlives the
        // wait.
        unsafe { self.queue.launch(module.function(name)?, grid, [first_row, row_words], pass) }
    }
}
