//! The public arithmetic of one Damgård–Jurik level s: plaintexts modulo n^s, and ciphertexts
//! modulo n^(s+1).

use hearth_kernels::big::Width;
use num_bigint::BigUint;
use num_integer::Integer;
use num_traits::One;
use rayon::prelude::*;

use crate::multiexp::{MAX_MODULUS_BITS, check_modulus};
use crate::{Result, ensure, refusal};

const MIN_BITS: u64 = 256;

/// Smaller moduli give under 112 bits of security.
const SECURE_BITS: u64 = 2048;

/// A modulus at one level.
#[derive(Clone)]
pub struct Level {
    /// The public key.
    pub n: BigUint,
    /// n^s.
    pub plain_modulus: BigUint,
    /// n^(s+1).
    pub modulus: BigUint,
    /// The size of a resident ciphertext.
    pub width: Width,
    /// The inverses of 1 to s, modulo n^(s+1).
    pub reciprocals: Vec<BigUint>,
}

impl Level {
    /// The highest level whose ciphertexts fit the largest modulus.
    pub fn highest(bits: u64) -> u32 {
        (MAX_MODULUS_BITS / bits.max(1)).saturating_sub(1) as u32
    }

    /// Refuses sizes that are out of range, or weak without the opt-in.
    pub fn check_size(bits: u64, level: u32, allow_insecure: bool) -> Result<()> {
        let most = MAX_MODULUS_BITS / 2;
        let highest = Self::highest(bits);
        ensure!(
            (MIN_BITS..=most).contains(&bits),
            LimitExceeded,
            "the key has {bits} bits; it must have from {MIN_BITS} to {most}"
        );
        ensure!(
            (1..=highest).contains(&level),
            LimitExceeded,
            "the level is {level}; with a {bits}-bit key it must be from 1 to {highest}"
        );
        ensure!(
            allow_insecure || bits >= SECURE_BITS,
            Insecure,
            "a {bits}-bit key is weak; use at least {SECURE_BITS} bits, or allow insecure parameters \
             on both client and server (--allow-insecure)"
        );
        Ok(())
    }

    /// Level `s` of the modulus `n`.
    pub fn new(n: BigUint, s: u32) -> Result<Self> {
        Self::check_size(n.bits(), s, true)?;
        let plain_modulus = n.pow(s);
        let modulus = &plain_modulus * &n;
        let width = check_modulus(&modulus)?;
        let reciprocal = |k: u32| {
            let inverse = BigUint::from(k).modinv(&modulus);
            inverse.ok_or_else(|| refusal!(InvalidInput, "the modulus shares a factor with {k}"))
        };
        let reciprocals = (1..=s).map(reciprocal).collect::<Result<_>>()?;
        Ok(Self { n, plain_modulus, modulus, width, reciprocals })
    }

    /// The bytes in a ciphertext as it is sent.
    pub fn ciphertext_bytes(&self) -> usize {
        (self.n.bits() as usize * (self.reciprocals.len() + 1)).div_ceil(8)
    }

    /// (1 + n)^`plaintext`, by the binomial theorem: a ciphertext with no randomness.
    pub fn embed(&self, plaintext: &BigUint) -> BigUint {
        let mut term = BigUint::one();
        let mut total = BigUint::one();
        for (k, reciprocal) in (0u32..).zip(&self.reciprocals) {
            term = term * &self.n * (plaintext + &self.modulus - k) * reciprocal % &self.modulus;
            total += &term;
        }
        total % &self.modulus
    }

    /// Refuses anything but units below the modulus. Messages count from `first`.
    pub fn check_ciphertexts(&self, ciphertexts: &[BigUint], first: usize) -> Result<()> {
        if let Some(index) = ciphertexts.iter().position(|value| *value >= self.modulus) {
            return Err(refusal!(
                InvalidInput,
                "ciphertext {} is not below the modulus",
                first + index
            ));
        }
        // One greatest common divisor clears a whole run.
        let are_units = |values: &[BigUint]| {
            let product =
                values.iter().fold(BigUint::one(), |product, value| product * value % &self.n);
            product.gcd(&self.n).is_one()
        };
        const RUN: usize = 64;
        let Some(run) = ciphertexts.par_chunks(RUN).position_first(|run| !are_units(run)) else {
            return Ok(());
        };
        let units = ciphertexts[run * RUN..].chunks(1).take_while(|value| are_units(value)).count();
        let index = first + run * RUN + units;
        Err(refusal!(
            InvalidInput,
            "ciphertext {index} is not a unit modulo n, so it encrypts nothing"
        ))
    }
}
