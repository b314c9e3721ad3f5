//! Word-sized primes that admit a negacyclic transform.

use super::Modulus;

/// Miller-Rabin with these bases is exact below 2^64.
const WITNESSES: [u64; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];

/// Whether `candidate` is an odd prime below 2^60.
pub fn is_prime(candidate: u64) -> bool {
    let Some(modulus) = Modulus::new(candidate) else { return false };
    let twos = (candidate - 1).trailing_zeros();
    WITNESSES.iter().filter(|&&witness| witness % candidate != 0).all(|&witness| {
        let first = modulus.power(witness % candidate, (candidate - 1) >> twos);
        let squares = std::iter::successors(Some(first), |&x| Some(modulus.multiply(x, x)));
        first == 1 || squares.take(twos as usize).any(|x| x == candidate - 1)
    })
}

/// The primes of exactly `bits` bits that are 1 modulo 2N, from the largest down.
pub fn ntt_primes(bits: u32, log_degree: u32) -> impl Iterator<Item = u64> {
    let step = 2u64 << log_degree;
    let top = if (2..=Modulus::MAX_BITS).contains(&bits) { (1 << bits) / step } else { 0 };
    (top / 2..top).rev().map(move |multiple| multiple * step + 1).filter(|&n| is_prime(n))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_trial_division() {
        for n in 3..20_000u64 {
            assert_eq!(is_prime(n), (2..=n.isqrt()).all(|d| n % d != 0), "{n}");
        }
    }

    #[test]
    fn rejects_strong_pseudoprimes() {
        for n in [3_215_031_751, 2_152_302_898_747, 341_550_071_728_321] {
            assert!(!is_prime(n), "{n}");
        }
    }

    #[test]
    fn finds_the_primes_that_seal_uses_at_degree_4096() {
        assert_eq!(ntt_primes(36, 12).take(2).collect::<Vec<_>>(), [0xffffee001, 0xffffc4001]);
        assert_eq!(ntt_primes(37, 12).next(), Some(0x1ffffe0001));
    }
}
