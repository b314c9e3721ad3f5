//! Polynomials modulo X^N + 1, held as one *limb* of N residues for each prime.
//!
//! A primitive, such as a product with its key switch, is a [`KernelPlan`]: a short list of fused
//! passes. It is written once, and each device implements only the passes.

mod combination;
mod conversion;
mod float;
mod hoisting;
mod kernel_plan;
mod key_switch;
mod limb;
pub mod mersenne;
mod modulus;
mod ntt;
pub(crate) mod pass;
mod primes;
mod primitives;
mod work;

pub use combination::{Combination, Weight};
pub use conversion::Conversion;
pub(crate) use conversion::ConversionView;
pub use hoisting::{BabyStep, HoistedSums};
#[cfg(feature = "cuda")]
pub(crate) use kernel_plan::MAX_FUSED_SOURCES;
pub use kernel_plan::{KernelPlan, RingShape};
pub use key_switch::KeySwitch;
pub(crate) use limb::Limbs;
pub(crate) use modulus::word_inverse;
pub use modulus::{Factor, Modulus};
pub use ntt::{Ntt, bit_reverse};
pub use primes::{is_prime, ntt_primes};
pub use primitives::Form;
pub use work::{LoadedRing, RingWork};

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::Result;
use crate::error::require;

/// The ring degrees that have kernels, as powers of two.
pub const LOG_DEGREES: std::ops::RangeInclusive<u32> = 12..=16;

/// Data and special primes together. Keeps lazy sums of 120-bit products below 2^127.
pub const MAX_PRIMES: usize = 64;

/// Auxiliary primes at most, for the same reason.
const MAX_AUXILIARY_PRIMES: usize = 90;

/// Primes below this can use FP64 butterflies.
pub const FLOAT_LIMIT: u64 = 1 << 50;

/// A degree with its primes: data, then special (for key switching), then auxiliary (for
/// products over the integers).
pub struct Ring {
    log_degree: u32,
    data: usize,
    special: usize,
    transforms: Arc<[Ntt]>,
}

impl Ring {
    /// Builds the tables. The primes must be distinct, below 2^60 and 1 modulo 2N.
    pub fn new(log_degree: u32, data: &[u64], special: &[u64], auxiliary: &[u64]) -> Result<Self> {
        require(LOG_DEGREES.contains(&log_degree), "an unsupported ring degree")?;
        require(!data.is_empty() && data.len() + special.len() <= MAX_PRIMES, "prime count")?;
        require(auxiliary.len() <= MAX_AUXILIARY_PRIMES, "auxiliary prime count")?;
        let primes = [data, special, auxiliary].concat();
        let distinct = primes.iter().enumerate().all(|(i, prime)| !primes[..i].contains(prime));
        require(distinct, "a repeated prime")?;
        let transforms = primes.par_iter().map(|&prime| Ntt::new(prime, log_degree));
        let transforms = transforms.collect::<Result<Vec<_>>>()?.into();
        Ok(Self { log_degree, data: data.len(), special: special.len(), transforms })
    }

    /// The same ring, for keys that have only its first special prime.
    pub fn with_one_special_prime(&self) -> Self {
        Self { special: self.special.min(1), transforms: self.transforms.clone(), ..*self }
    }

    /// N.
    pub fn degree(&self) -> usize {
        1 << self.log_degree
    }

    /// log2(N).
    pub fn log_degree(&self) -> u32 {
        self.log_degree
    }

    /// Indices of the data primes. A polynomial of `n` limbs uses the first `n`.
    pub fn data(&self) -> Range<usize> {
        0..self.data
    }

    /// Indices of the special primes.
    pub fn special(&self) -> Range<usize> {
        self.data..self.data + self.special
    }

    /// Indices of the auxiliary primes.
    pub fn auxiliary(&self) -> Range<usize> {
        self.data + self.special..self.transforms.len()
    }

    /// Each prime's transform, by index.
    pub fn transforms(&self) -> &[Ntt] {
        &self.transforms
    }

    /// The prime at `index`.
    pub fn modulus(&self, index: usize) -> Modulus {
        self.transforms[index].modulus()
    }

    /// The primes at `indices`.
    pub fn moduli(&self, indices: impl IntoIterator<Item = usize>) -> Vec<Modulus> {
        indices.into_iter().map(|index| self.modulus(index)).collect()
    }

    /// The primes of each key-switching digit at `limbs` limbs: as many as there are special ones.
    pub fn digits(&self, limbs: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let width = self.special.max(1);
        (0..limbs).step_by(width).map(move |first| first..limbs.min(first + width))
    }

    /// Words in a switching key, ordered by digit, component, prime and position.
    pub fn key_words(&self) -> usize {
        self.digits(self.data).len() * 2 * self.special().end * self.degree()
    }

    /// Where position `index` of a(X^galois) is found in the transform of a(X).
    pub fn permuted_index(&self, index: usize, galois: u64) -> usize {
        let exponent = (2 * bit_reverse(index, self.log_degree) + 1) * galois as usize;
        bit_reverse((exponent >> 1) & (self.degree() - 1), self.log_degree)
    }

    pub(crate) fn fits_float(&self) -> bool {
        self.transforms.iter().all(|ntt| ntt.modulus().value() < FLOAT_LIMIT)
    }
}
