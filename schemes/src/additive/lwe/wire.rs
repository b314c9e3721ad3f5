//! Ciphertexts as bytes. Residues are little-endian, in four bytes each.
//!
//! In full, a ciphertext is one line of n + 1 residues for each prime. A seeded vector is a seed,
//! whose matrix has one ciphertext in each row, and then the residues to add to each one's c₀.

use hearth_kernels::matrix::{Combination, Rows, Seed};
use hearth_kernels::{Device, Slices};

use super::Context;
use crate::{Result, ensure, refusal};

impl Context {
    /// The bytes in a ciphertext as it is sent in full.
    pub fn ciphertext_bytes(&self) -> usize {
        4 * self.parameters.moduli.len() * self.columns()
    }

    /// The bytes in a seeded vector of `length` values.
    pub fn seeded_bytes(&self, length: usize) -> usize {
        size_of::<Seed>() + 4 * self.parameters.moduli.len() * length
    }

    /// Reads lines of `columns` residues, one for each prime in turn, and refuses one that is not reduced.
    pub fn unpack(&self, bytes: &[u8], columns: usize) -> Result<Vec<u32>> {
        let residues: Vec<_> =
            bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let mut lines = residues.chunks(columns).zip(self.parameters.moduli.iter().cycle());
        let is_reduced = lines.all(|(line, prime)| line.iter().max() < Some(prime));
        ensure!(is_reduced, InvalidInput, "a residue is not below its prime");
        Ok(residues)
    }

    /// Puts uploaded bytes into `rows`: whole ciphertexts from `first` on, or without that a whole
    /// seeded vector.
    pub fn load(
        &self,
        device: &dyn Device,
        rows: &Rows,
        first: Option<usize>,
        bytes: &[u8],
    ) -> Result<Slices> {
        if let Some(first) = first {
            rows.write(device, first, &self.unpack(bytes, self.columns())?)?;
            return Ok(Slices::from_iter([]));
        }
        let (&seed, offsets) = bytes
            .split_first_chunk()
            .ok_or_else(|| refusal!(InvalidInput, "the seed is missing"))?;
        let allocate =
            |count, columns| Rows::allocate(device.arena(), rows.basis(), count, columns);
        let source = allocate(rows.count(), self.columns())?;
        let weights = allocate(1, 1)?;
        let added = allocate(rows.count(), 1)?;
        weights.write(device, 0, &vec![1; self.parameters.moduli.len()])?;
        added.write(device, 0, &self.unpack(offsets, 1)?)?;
        let expansion = source.expand(device.info(), seed, 0);
        let combination =
            Combination { source, weights, step: 1, addend: None, offsets: Some(added) };
        Ok(Slices::from_iter([expansion, rows.combine(device.info(), combination)?]))
    }
}
