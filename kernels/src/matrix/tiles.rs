//! A large matrix, as tiles of rows on the device or in host memory.

use std::sync::Arc;

use super::{LoadedBasis, Rows, Seed, Task};
use crate::error::require;
use crate::{Device, DeviceInfo, Result, Slices};

/// A GPU reads this much in about one slice, and large launches waste least at their ends.
const RESIDENT_TILE_BYTES: usize = 12 << 30;

/// A GPU takes about one slice to copy this much, and a stream's scratch holds it.
const STREAMED_TILE_BYTES: usize = 192 << 20;

/// Where a matrix lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the device's memory.
    Resident,
    /// In pinned host memory. Each product copies it through the device, tile by tile.
    Streamed,
}

/// A matrix of residues.
pub struct Matrix {
    tiles: Vec<Rows>,
    tile_rows: usize,
    rows: usize,
}

impl Matrix {
    /// Room for it. Every row must be written before it is used.
    pub fn allocate(
        device: &dyn Device,
        basis: &LoadedBasis,
        [rows, columns]: [usize; 2],
        placement: Placement,
    ) -> Result<Self> {
        require(rows > 0 && columns > 0, "an empty matrix")?;
        let (arena, tile_bytes) = match placement {
            Placement::Resident => (device.arena(), RESIDENT_TILE_BYTES),
            Placement::Streamed => {
                (device.host_arena(), STREAMED_TILE_BYTES.min(device.arena().budget() / 64))
            }
        };
        let row_bytes = Rows::row_bytes(basis.basis(), columns);
        let tile_rows = rows.div_ceil(rows.div_ceil((tile_bytes / row_bytes).max(1)));
        // Pinning is slow, so a matrix that cannot fit is refused before any of it.
        arena.check_room(rows.div_ceil(tile_rows), tile_rows * row_bytes / 8)?;
        let tile =
            |first: usize| Rows::allocate(arena, basis, tile_rows.min(rows - first), columns);
        Ok(Self {
            tiles: (0..rows).step_by(tile_rows).map(tile).collect::<Result<_>>()?,
            tile_rows,
            rows,
        })
    }

    /// Its moduli.
    pub fn basis(&self) -> &LoadedBasis {
        &self.tiles[0].basis
    }

    fn each_tile(&self) -> impl Iterator<Item = (usize, &Rows)> {
        (0..).step_by(self.tile_rows).zip(&self.tiles)
    }

    /// As [`Rows::decompose`].
    pub fn decompose(
        &self,
        device: &dyn Device,
        mut first: usize,
        mut bytes: &[u8],
        width: usize,
    ) -> Result<Slices> {
        let (row_bytes, mut parts) = (width * self.tiles[0].columns, Vec::new());
        require(
            row_bytes > 0 && first + bytes.len().div_ceil(row_bytes) <= self.rows,
            "too many rows",
        )?;
        while !bytes.is_empty() {
            let (tile, row) = (&self.tiles[first / self.tile_rows], first % self.tile_rows);
            let (part, rest) = bytes.split_at(bytes.len().min((tile.count - row) * row_bytes));
            parts.push(tile.decompose(device, row, part, width)?);
            (first, bytes) = (first + tile.count - row, rest);
        }
        Ok(parts.into_iter().collect())
    }

    /// Fills it from a seed.
    pub fn expand(&self, device: &DeviceInfo, seed: Seed) -> Slices {
        self.each_tile().map(|(first, tile)| tile.expand(device, seed, first)).collect()
    }

    /// One pass over the matrix. In each pair, every row of the first is a vector, and the same row
    /// of the second takes its product. The slices may run in any order, and at once.
    pub fn multiply(&self, device: &DeviceInfo, pairs: Vec<[Rows; 2]>) -> Result<Slices> {
        let fits = |[vectors, products]: &[Rows; 2]| {
            let (sizes, tile) =
                ([vectors.columns, products.columns, products.count], &self.tiles[0]);
            sizes == [tile.columns, self.rows, vectors.count]
                && products.is_compatible(tile)
                && products.is_compatible(vectors)
        };
        require(!pairs.is_empty() && pairs.iter().all(fits), "vectors that do not fit the matrix")?;
        let pairs: Arc<[_]> = pairs.into();
        let part = |(first, tile): (usize, &Rows)| {
            tile.work(Task::Multiply { pairs: pairs.clone(), first }, 0..tile.count, device)
        };
        Ok(self.each_tile().map(part).collect())
    }
}
