//! Primality tests for large public numbers.

use std::sync::LazyLock;

use hearth_kernels::Simd;
use hearth_kernels::big::Montgomery;
use num_bigint::BigUint;
use num_traits::{One, Zero};
use rayon::prelude::*;

/// Removes seven in eight odd candidates, for far less than one exponentiation.
static SMALL_PRIMES: LazyLock<Vec<u32>> =
    LazyLock::new(|| (3..8000u32).filter(|&n| hearth_kernels::ring::is_prime(n.into())).collect());

pub(super) fn has_small_factor(number: &BigUint) -> bool {
    SMALL_PRIMES.iter().any(|&prime| (number % prime).is_zero())
}

/// Miller-Rabin with random bases, for a number above 3.
pub(super) fn passes_miller_rabin(number: &BigUint, rounds: usize) -> bool {
    let Ok(modulus) = Montgomery::new(number, Simd::detect()) else { return false };
    let minus_one = number - 1u8;
    let twos = minus_one.trailing_zeros().unwrap_or(0);
    (0..rounds).into_par_iter().all(|_| {
        let random: Vec<u8> = rand::random_iter().take(number.bits() as usize / 8 + 16).collect();
        let base = BigUint::from_bytes_le(&random) % (number - 3u8) + 2u8;
        let first = modulus.power(&base, &(&minus_one >> twos));
        first.is_one()
            || std::iter::successors(Some(first), |x| Some(x * x % number))
                .take(twos as usize)
                .any(|x| x == minus_one)
    })
}

#[test]
fn tells_primes_from_carmichael_numbers() {
    let mersenne = |bits: u32| (BigUint::one() << bits) - 1u8;
    assert!(passes_miller_rabin(&mersenne(521), 64));
    assert!(!passes_miller_rabin(&(mersenne(521) * mersenne(127)), 64));
    assert!(!passes_miller_rabin(&BigUint::from(3_825_123_056_546_413_051u64), 64));
}
