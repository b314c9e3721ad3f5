//! Uniform residues from a public seed. Mirrored in `cuda/matrix/expansion.cuh`.

use chacha20::ChaCha8Rng;
use chacha20::rand_core::{Rng, SeedableRng};

/// What a uniform matrix is expanded from.
pub type Seed = [u8; 32];

/// Fills one row's residues for the modulus at `index`.
///
/// Column c takes word c of the ChaCha8 stream whose nonce is row + 2^32·index + 2^40·attempt, times
/// the modulus. The high half is the residue, unless the low half is below 2^32 mod the modulus; then
/// the next attempt decides. So every column can be computed on its own.
pub fn expand(seed: &Seed, row: usize, (index, modulus): (usize, u32), residues: &mut [u32]) {
    let (mut generator, threshold) =
        (ChaCha8Rng::from_seed(*seed), modulus.wrapping_neg() % modulus);
    let nonce = |attempt: u64| row as u64 | (index as u64) << 32 | attempt << 40;
    generator.set_stream(nonce(0));
    generator.fill_bytes(bytemuck::cast_slice_mut(residues));
    let is_rejected = |word: u32| u32::from_le(word).wrapping_mul(modulus) < threshold;
    let mut redrawn = Vec::new();
    for attempt in 1.. {
        if !residues.iter().fold(false, |any, &word| any | is_rejected(word)) {
            break;
        }
        redrawn.resize(residues.len(), 0);
        generator.set_stream(nonce(attempt));
        generator.fill_bytes(bytemuck::cast_slice_mut(&mut redrawn));
        residues
            .iter_mut()
            .zip(&redrawn)
            .filter(|(word, _)| is_rejected(**word))
            .for_each(|(word, &new)| *word = new);
    }
    residues.iter_mut().for_each(|word| *word = u32::from_le(*word).carrying_mul(modulus, 0).1);
}
