//! Resident rows of residues, and the work that fills them.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use super::{Basis, MatrixWork, Seed, Task};
use crate::error::require;
use crate::{Arena, Buffer, Device, DeviceInfo, Result, Slices};

/// Kernels count rows and columns in 32 bits, with room to spare.
const MAX_SIDE: usize = 1 << 24;

/// A basis whose constants are on a device.
#[derive(Clone)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub struct LoadedBasis {
    pub(crate) host: Arc<Basis>,
    pub(crate) divisors: Buffer,
}

impl LoadedBasis {
    /// Uploads the constants.
    pub fn new(device: &dyn Device, host: Arc<Basis>) -> Result<Self> {
        let words: Vec<u64> = cast_slice(host.divisors()).to_vec();
        Ok(Self { divisors: device.upload(&words)?, host })
    }

    /// The moduli.
    pub fn basis(&self) -> &Basis {
        &self.host
    }

    pub(crate) fn count(&self) -> usize {
        self.host.divisors().len()
    }
}

/// Rows of numbers. A row has one *line* of 32-bit residues for each modulus, and a line is padded.
#[derive(Clone)]
pub struct Rows {
    pub(crate) basis: LoadedBasis,
    pub(crate) buffer: Buffer,
    pub(crate) count: usize,
    pub(crate) columns: usize,
}

/// Row r of the result is Σ weight(r, t)·source(r·`step` + t), over the columns t of `weights`, plus
/// row r of `addend`, plus `offsets`(r, 0) in the last column. Each part starts again after its last
/// row.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Combination {
    pub source: Rows,
    pub weights: Rows,
    pub step: usize,
    pub addend: Option<Rows>,
    pub offsets: Option<Rows>,
}

impl Rows {
    /// The words in a line. Long ones start on a cache line.
    pub fn stride_for(columns: usize) -> usize {
        columns.next_multiple_of(if columns < 256 { 4 } else { 32 })
    }

    /// The memory of one row.
    pub fn row_bytes(basis: &Basis, columns: usize) -> usize {
        4 * basis.divisors().len() * Self::stride_for(columns)
    }

    /// Room for `count` rows. All must be written before they are used.
    pub fn allocate(
        arena: &Arena,
        basis: &LoadedBasis,
        count: usize,
        columns: usize,
    ) -> Result<Self> {
        require(
            [count, columns].iter().all(|side| (1..=MAX_SIDE).contains(side)),
            "a matrix's size",
        )?;
        let buffer = arena.allocate(count * Self::row_bytes(&basis.host, columns) / 8)?;
        Ok(Self { basis: basis.clone(), buffer, count, columns })
    }

    /// Uploads rows from `first` on, given as their lines without padding. Residues must be reduced.
    pub fn write(&self, device: &dyn Device, first: usize, residues: &[u32]) -> Result<()> {
        let mut padded = vec![0; residues.len().div_ceil(self.columns) * self.stride()];
        for (line, residues) in padded.chunks_mut(self.stride()).zip(residues.chunks(self.columns))
        {
            line[..residues.len()].copy_from_slice(residues);
        }
        device.write(&self.buffer, first * 4 * self.row_words(), cast_slice(&padded))
    }

    /// Some rows, as their lines without padding.
    pub fn read(&self, device: &dyn Device, rows: Range<usize>) -> Result<Vec<u32>> {
        let words = device.read_part(
            &self.buffer,
            rows.start * self.row_words() / 2..rows.end * self.row_words() / 2,
        )?;
        Ok(cast_slice(&words)
            .chunks(self.stride())
            .flat_map(|line| &line[..self.columns])
            .copied()
            .collect())
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Their memory.
    pub fn bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// Their moduli.
    pub fn basis(&self) -> &LoadedBasis {
        &self.basis
    }

    pub(crate) fn stride(&self) -> usize {
        Self::stride_for(self.columns)
    }

    pub(crate) fn row_words(&self) -> usize {
        self.basis.count() * self.stride()
    }

    pub(super) fn work(&self, task: Task, rows: Range<usize>, device: &DeviceInfo) -> Slices {
        MatrixWork { task, subject: self.clone(), rows }.slices(device)
    }

    /// Uploads whole rows of big-endian numbers of `width` bytes. The work reduces them into the rows
    /// from `first` on.
    pub fn decompose(
        &self,
        device: &dyn Device,
        first: usize,
        bytes: &[u8],
        width: usize,
    ) -> Result<Slices> {
        let (count, words) =
            (bytes.len().checked_div(width * self.columns).unwrap_or(0), width.div_ceil(4));
        require(
            count * width * self.columns == bytes.len() && first + count <= self.count,
            "ragged rows",
        )?;
        let numbers = device.arena().allocate((count * self.columns * words).div_ceil(2))?;
        if width == 4 * words {
            device.write(&numbers, 0, bytes)?;
        } else {
            let mut padded = vec![0; bytes.len() / width * 4 * words];
            for (field, number) in padded.chunks_mut(4 * words).zip(bytes.chunks(width)) {
                field[4 * words - width..].copy_from_slice(number);
            }
            device.write(&numbers, 0, &padded)?;
        }
        Ok(self.work(
            Task::Decompose { numbers, words, first },
            first..first + count,
            device.info(),
        ))
    }

    /// Fills them with the rows of a seed's matrix, from `first` on.
    pub fn expand(&self, device: &DeviceInfo, seed: Seed, first: usize) -> Slices {
        self.work(Task::Expand { seed, first }, 0..self.count, device)
    }

    /// The work writes every entry to the buffer, big-endian in four bytes for each modulus.
    pub fn reconstruct(&self, device: &dyn Device) -> Result<(Slices, Buffer)> {
        let numbers = device
            .arena()
            .allocate((self.count * self.columns * self.basis.count()).div_ceil(2))?;
        // An odd count of words would leave half of the last one unwritten.
        device.write(
            &numbers,
            numbers.bytes() - 8,
            &[0; 8][..8 * (self.count * self.columns * self.basis.count() % 2)],
        )?;
        Ok((self.work(Task::Reconstruct(numbers.clone()), 0..self.count, device.info()), numbers))
    }

    /// Fills them with a combination of other rows.
    pub fn combine(&self, device: &DeviceInfo, combination: Combination) -> Result<Slices> {
        let Combination { source, weights, step, addend, offsets } = &combination;
        let parts: Vec<_> = [source, weights].into_iter().chain(addend).chain(offsets).collect();
        require(
            parts.iter().all(|part| self.is_compatible(part)),
            "a combination's moduli or buffers",
        )?;
        require(
            [source].into_iter().chain(addend).all(|part| part.columns == self.columns),
            "a row's length",
        )?;
        require(*step <= MAX_SIDE, "a combination's step")?;
        Ok(self.work(Task::Combine(combination.into()), 0..self.count, device))
    }

    /// Whether one work may write the one and read the other.
    pub(super) fn is_compatible(&self, other: &Self) -> bool {
        self.basis.host == other.basis.host && !self.buffer.is(&other.buffer)
    }
}
