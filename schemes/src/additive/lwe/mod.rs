//! BGV over plain LWE. A ciphertext holds one value, as n + 1 numbers modulo M: the vector c₁, and
//! then c₀. Its phase c₀ + c₁·s is the value plus a multiple of t.
//!
//! Errors are bounded outright, so the ledger's bounds hold always and not just almost always.

mod lower;
mod wire;

use std::sync::Arc;

use hearth_kernels::matrix::Basis;
use hearth_kernels::ring::is_prime;
pub use lower::{Op, lower};

use crate::rlwe::{Bound, ERROR_BITS, Encryption};
use crate::units::missing_bits;
use crate::{Result, additive, ensure, matvec};

/// The most values in one vector.
const MAX_LENGTH: usize = 1 << 16;

const MAX_DIMENSION: usize = 32_768;

/// The most modulus bits at 128-bit security, by the 2018 standard. Between rows they are interpolated.
const ACCEPTED_BITS: [(f64, f64); 6] = [
    (1024.0, 27.0),
    (2048.0, 54.0),
    (4096.0, 109.0),
    (8192.0, 218.0),
    (16_384.0, 438.0),
    (32_768.0, 881.0),
];

/// Start from the default, and change any field. They are checked when they are used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LweParameters {
    /// n: the length of the secret, up to 32768.
    pub dimension: usize,
    /// Distinct odd primes, whose product is M.
    pub moduli: Vec<u32>,
    /// The plaintext modulus t is 2 to this power, from 1 to 128.
    pub plain_bits: u32,
}

impl LweParameters {
    /// This dimension, with the largest `primes` primes below 2^32 and t = 2^96.
    pub fn new(dimension: usize, primes: usize) -> Self {
        Self {
            dimension,
            moduli: matvec::largest_primes(primes.min(Basis::MAX_MODULI + 1)),
            plain_bits: 96,
        }
    }

    fn accepted_bits(&self) -> f64 {
        let n = self.dimension as f64;
        let rows = ACCEPTED_BITS.array_windows().find(|[low, high]| (low.0..=high.0).contains(&n));
        rows.map_or(0.0, |[low, high]| low.1 + (high.1 - low.1) * (n - low.0) / (high.0 - low.0))
    }
}

impl Default for LweParameters {
    /// Dimension 9326 with seven primes, for 128-bit security.
    fn default() -> Self {
        Self::new(9326, 7)
    }
}

/// What the ledger tracks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// On the phase.
    pub noise: Bound,
    /// No value's magnitude exceeds this. Without it, values may wrap around.
    pub range: Option<f64>,
}

/// The ledger's record of one encrypted vector.
pub type LedgerEntry = additive::LedgerEntry<Bounds>;

/// Checked parameters.
pub struct Context {
    /// The parameters.
    pub parameters: LweParameters,
    /// The primes.
    pub basis: Arc<Basis>,
    modulus_bits: f64,
}

impl Context {
    /// Refuses parameters that are malformed, or weak without the opt-in.
    pub fn new(parameters: LweParameters, allow_insecure: bool) -> Result<Self> {
        let LweParameters { dimension, ref moduli, plain_bits } = parameters;
        let basis = matvec::basis(moduli)?.into();
        for &modulus in moduli {
            ensure!(
                modulus > 2 && is_prime(modulus.into()),
                InvalidInput,
                "{modulus} is not an odd prime"
            );
        }
        ensure!(
            (1..=MAX_DIMENSION).contains(&dimension),
            LimitExceeded,
            "the dimension is {dimension}; it must be from 1 to {MAX_DIMENSION}"
        );
        ensure!(
            (1..=128).contains(&plain_bits),
            InvalidInput,
            "plain_bits is {plain_bits}; it must be from 1 to 128"
        );
        let modulus_bits = moduli.iter().map(|&prime| f64::from(prime).log2()).sum();
        let limit = parameters.accepted_bits();
        ensure!(
            allow_insecure || modulus_bits <= limit,
            Insecure,
            "a modulus of {modulus_bits:.0} bits is weak at dimension {dimension}, where the limit is \
             {limit:.0}; use fewer primes, or allow insecure parameters on both client and server \
             (--allow-insecure)"
        );
        Ok(Self { parameters, basis, modulus_bits })
    }

    /// The numbers in a ciphertext.
    pub fn columns(&self) -> usize {
        self.parameters.dimension + 1
    }

    /// The number congruent to `value` modulo t that is nearest to zero. It takes constant time.
    pub fn centre(&self, value: i128) -> i128 {
        let spare = 128 - self.parameters.plain_bits;
        value << spare >> spare
    }

    fn plain_modulus(&self) -> Bound {
        Bound::from_bits(self.parameters.plain_bits.into())
    }

    /// Refuses an entry that no ciphertext could have.
    pub fn check_entry(&self, entry: &LedgerEntry) -> Result<()> {
        let is_sound = entry.bounds.range.is_none_or(|range| range.is_finite() && range >= 0.0);
        ensure!(is_sound, InvalidInput, "the range must be finite and not negative");
        entry.check_length(MAX_LENGTH)
    }

    /// Checks an upload's claims, and raises its noise to at least that of a fresh encryption.
    pub fn admit(
        &self,
        mut entry: LedgerEntry,
        encryption: Encryption,
        warn: bool,
    ) -> Result<LedgerEntry> {
        self.check_entry(&entry)?;
        let errors =
            if encryption == Encryption::SecretKey { 1 } else { 2 * self.parameters.dimension + 1 };
        let fresh = self.plain_modulus() * (0.5 + f64::from(ERROR_BITS) * errors as f64);
        entry.bounds.noise = entry.bounds.noise.max(fresh);
        entry.judge(self.check_decrypts(&entry.bounds), warn)?;
        Ok(entry)
    }

    /// The bits of growth that are left before decryption may fail.
    pub fn noise_budget(&self, bounds: &Bounds) -> f64 {
        self.modulus_bits - 1.0 - 1e-9 - bounds.noise.bits()
    }

    fn check_decrypts(&self, bounds: &Bounds) -> Result<()> {
        let budget = self.noise_budget(bounds);
        let range = bounds.range.unwrap_or(0.0);
        let bits = self.parameters.plain_bits;
        ensure!(
            range < f64::from(bits - 1).exp2(),
            RangeExceeded,
            "values may reach ±{range:.3e} and would wrap around, since t is 2^{bits}; that takes {:.0} \
             plain bits, or else a tighter range",
            range.log2().floor() + 2.0
        );
        ensure!(
            budget > 0.0,
            NoiseExhausted,
            "the noise budget runs out, by {}; use fewer plain bits, or a larger dimension with more primes",
            missing_bits(-budget)
        );
        Ok(())
    }
}
