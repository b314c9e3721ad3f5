//! Ciphertexts and keys as bytes.
//!
//! Each limb is packed at its modulus's bit length, least significant bits first. In the *seeded*
//! form a 32-byte seed comes first and stands for the second polynomial, which is uniform.

use std::sync::Arc;

use hearth_kernels::bits;
use hearth_kernels::ring::mersenne;
use rayon::prelude::*;
use shake::Shake128;
use shake::digest::{ExtendableOutput, Update, XofReader};

use super::{Context, EvaluationKey, KeyShape, LedgerEntry, Scheme};
use crate::circuits::GUARD_LIMBS;
use crate::{Result, ensure};

const SEED_BYTES: usize = 32;

/// The layout of one ciphertext, or of one digit of a key.
#[derive(Clone)]
pub struct WireFormat {
    degree: usize,
    /// The largest word that each limb of a polynomial may hold.
    largest: Vec<u64>,
    /// YASHE has one polynomial, whose two limbs are the halves of its coefficients.
    polys: usize,
    seeded: bool,
}

impl Context {
    /// The format of a ciphertext of `limbs` limbs.
    pub fn ciphertext_format(&self, limbs: usize, seeded: bool) -> Result<WireFormat> {
        let degree = self.degree();
        if self.scheme() == Scheme::Yashe {
            ensure!(!seeded, InvalidInput, "yashe has no seeded form");
            return Ok(WireFormat {
                degree,
                largest: vec![u64::MAX, u64::MAX >> 1],
                polys: 1,
                seeded,
            });
        }
        let primes = self.parameters().primes.iter().chain(&self.parameters().special_primes);
        Ok(WireFormat {
            degree,
            largest: primes.take(limbs).map(|prime| prime - 1).collect(),
            polys: 2,
            seeded,
        })
    }

    /// The format of each of a vector's ciphertexts, and then that of its guard if it has one.
    pub fn vector_formats(
        &self,
        entry: &LedgerEntry,
        seeded: bool,
    ) -> Result<Vec<Arc<WireFormat>>> {
        let format = Arc::new(self.ciphertext_format(entry.limbs, seeded)?);
        let mut formats = vec![format; self.ciphertext_count(entry)];
        if entry.guards > 0 {
            formats.push(self.ciphertext_format(GUARD_LIMBS, seeded)?.into());
        }
        Ok(formats)
    }

    /// The format of each digit of a whole evaluation key, and their number.
    pub fn key_format(&self, seeded: bool) -> Result<(WireFormat, usize)> {
        self.shaped_key_format(self.key_shape(EvaluationKey::Relinearization.into()), seeded)
    }

    /// The format of each digit of a key of this `shape`, and their number.
    pub(super) fn shaped_key_format(
        &self,
        shape: KeyShape,
        seeded: bool,
    ) -> Result<(WireFormat, usize)> {
        let mut format = self.ciphertext_format(shape.limbs, seeded)?;
        if self.scheme() == Scheme::Yashe {
            return Ok((format, mersenne::DIGITS));
        }
        let special = &self.parameters().special_primes[..shape.special];
        format.largest.extend(special.iter().map(|prime| prime - 1));
        Ok((format, shape.limbs.div_ceil(shape.digit_width)))
    }
}

fn bit_length(word: u64) -> usize {
    word.ilog2() as usize + 1
}

impl WireFormat {
    /// Words in the unpacked form.
    pub fn words(&self) -> usize {
        self.polys * self.largest.len() * self.degree
    }

    /// Bytes in the packed form.
    pub fn bytes(&self) -> usize {
        let limbs = self.packed_limbs().map(|largest| bit_length(largest) * self.degree / 8);
        limbs.sum::<usize>() + if self.seeded { SEED_BYTES } else { 0 }
    }

    fn packed_limbs(&self) -> impl Iterator<Item = u64> {
        std::iter::repeat_n(&self.largest, self.polys - usize::from(self.seeded)).flatten().copied()
    }

    /// Appends the packed polynomials. In the seeded form the caller has appended the seed.
    pub fn pack(&self, words: &[u64], bytes: &mut Vec<u8>) {
        bytes.reserve(self.bytes());
        for (limb, largest) in words.chunks_exact(self.degree).zip(self.packed_limbs()) {
            bits::pack(limb.iter().copied(), bit_length(largest) as u32, bytes);
        }
    }

    /// Reads exactly [`Self::bytes`] bytes, and checks that every residue is reduced.
    pub fn unpack(&self, bytes: &[u8]) -> Result<Vec<u64>> {
        ensure!(
            bytes.len() == self.bytes(),
            InvalidInput,
            "a ciphertext has {} bytes, not {}",
            self.bytes(),
            bytes.len()
        );
        let (seed, mut packed) = bytes.split_at(if self.seeded { SEED_BYTES } else { 0 });
        let mut words = Vec::with_capacity(self.words());
        for largest in self.packed_limbs() {
            let limb;
            (limb, packed) = packed.split_at(bit_length(largest) * self.degree / 8);
            words.extend(bits::unpack(limb, bit_length(largest) as u32));
            let reduced = words[words.len() - self.degree..].iter().all(|&word| word <= largest);
            ensure!(
                reduced,
                InvalidInput,
                "a residue is not below its modulus {}",
                u128::from(largest) + 1
            );
        }
        if self.polys == 1 {
            let reduced =
                (0..self.degree).all(|index| mersenne::coefficient(&words, index) < mersenne::Q);
            ensure!(reduced, InvalidInput, "a coefficient is not below its modulus 2^127 - 1");
        }
        if self.seeded {
            words.extend(self.expand(seed));
        }
        Ok(words)
    }

    /// The polynomial that a seed stands for.
    pub fn expand(&self, seed: &[u8]) -> Vec<u64> {
        expand_seed(seed, &self.largest, self.degree)
    }
}

/// Up to 256 uniform limbs of this `degree`, each with its `largest` residue. Limb i takes the little-endian
/// words of SHAKE128(seed ‖ i), with i as one byte, cuts each to its bit length and keeps the residues.
pub(crate) fn expand_seed(seed: &[u8], largest: &[u64], degree: usize) -> Vec<u64> {
    let mut words = vec![0; largest.len() * degree];
    words.par_chunks_exact_mut(degree).zip(largest).enumerate().for_each(
        |(index, (limb, &largest))| {
            let mut stream = Shake128::default().chain(seed).chain([index as u8]).finalize_xof();
            let blocks = std::iter::repeat_with(|| {
                let mut block = [[0; 8]; 21];
                stream.read(block.as_flattened_mut());
                block
            });
            let candidates = blocks
                .flatten()
                .map(|word| u64::from_le_bytes(word) & u64::MAX >> largest.leading_zeros());
            limb.iter_mut()
                .zip(candidates.filter(|&word| word <= largest))
                .for_each(|(word, residue)| *word = residue);
        },
    );
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rlwe::Parameters;

    fn format(scheme: Scheme, seeded: bool) -> WireFormat {
        let context = Context::new(Parameters::preset(scheme, 4096).unwrap(), true).unwrap();
        context.ciphertext_format(2, seeded).unwrap()
    }

    #[test]
    fn both_forms_survive_a_round_trip() {
        let full = format(Scheme::Bgv, false);
        let seeded = format(Scheme::Bgv, true);
        let words = [full.expand(&[1; 32]), full.expand(&[2; 32])].concat();
        for (format, mut bytes, length) in
            [(full, vec![], 4 * 35 * 512), (seeded, vec![2; 32], 2 * 35 * 512 + 32)]
        {
            format.pack(&words, &mut bytes);
            assert_eq!(bytes.len(), length);
            assert!(format.unpack(&bytes).unwrap() == words);
        }
    }

    #[test]
    fn unreduced_residues_and_wrong_lengths_are_refused() {
        for format in [format(Scheme::Bgv, false), format(Scheme::Yashe, false)] {
            assert!(
                format
                    .unpack(&vec![0xff; format.bytes()])
                    .unwrap_err()
                    .message
                    .contains("not below")
            );
            assert!(format.unpack(&[0; 100]).unwrap_err().message.contains("not 100"));
        }
    }
}
