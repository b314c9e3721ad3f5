//! The noise that a ciphertext really has, measured with the secret key and big integers.

use hearth_client::{Ciphertext, Scheme, SecretKey};
use hearth_kernels::ring::mersenne;
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use crate::kernels::oracle::centre;

fn log2(value: &BigInt) -> f64 {
    let shift = value.bits().saturating_sub(64);
    (value >> shift).to_f64().unwrap().log2() + shift as f64
}

/// log2 of the largest noise in any coefficient, in the ledger's terms. Not for CKKS, whose noise
/// is its error.
pub fn measured_bits<T>(key: &SecretKey, ciphertext: &Ciphertext<T>) -> f64 {
    let parameters = key.parameters().ring().unwrap();
    let phases = key.reveal_phases(ciphertext).unwrap();
    let (modulus, weights): (BigInt, Vec<BigInt>) = if parameters.scheme == Scheme::Yashe {
        (mersenne::Q.into(), vec![1.into(), BigInt::from(1) << 64])
    } else {
        let primes = &parameters.primes[..ciphertext.description().primes as usize];
        let modulus: BigInt = primes.iter().copied().product();
        let weight =
            |&prime: &u64| &modulus / prime * (&modulus / prime).modinv(&prime.into()).unwrap();
        (modulus.clone(), primes.iter().map(weight).collect())
    };

    let is_invariant = parameters.scheme != Scheme::Bgv;
    let mut largest = BigInt::ZERO;
    for (phases, &plain) in
        phases.chunks(phases.len() / parameters.plain_moduli.len()).zip(&parameters.plain_moduli)
    {
        for (phase, index) in
            phases.iter().flat_map(|phase| (0..parameters.degree).map(move |index| (phase, index)))
        {
            let value: BigInt = phase[index..]
                .iter()
                .step_by(parameters.degree)
                .zip(&weights)
                .map(|(&residue, weight)| weight * residue)
                .sum();
            largest = largest
                .max(centre(&(value * if is_invariant { plain } else { 1 }), &modulus).abs());
        }
    }
    log2(&largest) - if is_invariant { log2(&modulus) } else { 0.0 }
}
