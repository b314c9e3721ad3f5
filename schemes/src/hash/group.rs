//! The derivation of a group from its seed.

use hearth_kernels::Simd;
use hearth_kernels::big::Montgomery;
use num_bigint::BigUint;
use num_traits::One;
use rayon::prelude::*;
use shake::Shake256;
use shake::digest::{ExtendableOutput, Update, XofReader};

use super::primality::{has_small_factor, passes_miller_rabin};
use super::{HashParameters, check};
use crate::{Result, ensure};

/// Generators of the subgroup of prime order q modulo the prime p.
#[derive(Clone)]
pub struct Group {
    /// The modulus.
    pub p: BigUint,
    /// The order, of 257 bits, so that every word is below it.
    pub q: BigUint,
    /// One for each word of a block.
    pub generators: Vec<BigUint>,
}

fn derive_number(parameters: &HashParameters, tag: u8, [i, j]: [u32; 2], bytes: u32) -> BigUint {
    let counters = [parameters.bits, i, j].map(u32::to_be_bytes);
    let shake = Shake256::default().chain(b"kfm-v1").chain([tag]).chain(parameters.seed);
    let mut output = vec![0; bytes as usize];
    shake.chain(counters.as_flattened()).finalize_xof().read(&mut output);
    BigUint::from_bytes_be(&output)
}

/// The first candidate that is prime. Each round is short, so other work gets the threads too.
fn first_prime(
    candidate: impl Fn(u32) -> Option<BigUint> + Sync,
    go_on: &impl Fn() -> Result<()>,
) -> Result<BigUint> {
    let round = 8 * rayon::current_num_threads() as u32;
    let mut first = 0;
    loop {
        go_on()?;
        let likely: Vec<_> = (first..first + round)
            .into_par_iter()
            .filter_map(&candidate)
            .filter(|number| !has_small_factor(number) && passes_miller_rabin(number, 1))
            .collect();
        // Each round lets a composite through with probability at most 1/4.
        if let Some(prime) = likely.into_iter().find(|number| passes_miller_rabin(number, 64)) {
            return Ok(prime);
        }
        first += round;
    }
}

impl Group {
    /// Derives only q, which is quick, and all that coding needs.
    pub fn derive_order(parameters: &HashParameters) -> Result<BigUint> {
        let fixed_bits = (BigUint::one() << 256) + 1u8;
        first_prime(|i| Some(derive_number(parameters, b'q', [i, 0], 32) | &fixed_bits), &|| Ok(()))
    }

    /// Derives the group, which takes up to seconds. It gives up once `is_wanted` turns false.
    pub fn derive(parameters: &HashParameters, is_wanted: impl Fn() -> bool) -> Result<Self> {
        check(parameters, true)?;
        let go_on = || {
            ensure!(is_wanted(), DeadlineExceeded, "the hash group is no longer wanted");
            Ok(())
        };
        let bits = parameters.bits;
        let one = BigUint::one();
        let q = Self::derive_order(parameters)?;
        let p_candidate = |i| {
            let x = derive_number(parameters, b'p', [i, 0], bits / 8) | (&one << (bits - 1));
            Some(&x - &x % (&q * 2u8) + 1u8).filter(|p: &BigUint| p.bits() == u64::from(bits))
        };
        let p = first_prime(p_candidate, &go_on)?;

        let modulus = Montgomery::new(&p, Simd::detect())?;
        let cofactor = (&p - 1u8) / &q;
        let generator = |&k: &u32| {
            let powers = (0..).map(|j| {
                modulus.power(&derive_number(parameters, b'g', [k, j], bits / 8 + 16), &cofactor)
            });
            powers.into_iter().find(|power| *power > one)
        };
        let mut generators = Vec::new();
        for round in (0..parameters.words).collect::<Vec<_>>().chunks(rayon::current_num_threads())
        {
            go_on()?;
            generators.par_extend(round.par_iter().filter_map(generator));
        }
        Ok(Self { p, q, generators })
    }
}
