//! The same results by num-bigint alone, to check the server's against.

use hearth_client::{BigUint, MultiExp};
use hearth_schemes::hash::{Group, WORD_BYTES};

pub fn multi_exp(case: &MultiExp) -> BigUint {
    let powers = case
        .bases
        .iter()
        .zip(&case.exponents)
        .map(|(base, exponent)| base.modpow(exponent, &case.modulus));
    powers.fold(1u8.into(), |product: BigUint, power| product * power % &case.modulus)
}

/// The hash of one block, which may be short. It takes one byte of every word at a time, since
/// a load test checks hundreds of blocks.
pub fn hash(Group { p, generators, .. }: &Group, block: &[u8]) -> BigUint {
    let one = BigUint::from(1u8);
    (0..WORD_BYTES).fold(one.clone(), |hash, place| {
        let mut by_byte = vec![one.clone(); 256];
        for (generator, &byte) in
            generators.iter().zip(block.iter().skip(place).step_by(WORD_BYTES))
        {
            by_byte[usize::from(byte)] = &by_byte[usize::from(byte)] * generator % p;
        }
        // The product for byte b is in the last b of the running products.
        let mut hash = hash.modpow(&256u32.into(), p);
        let mut running = one.clone();
        for product in by_byte[1..].iter().rev() {
            running = running * product % p;
            hash = hash * &running % p;
        }
        hash
    })
}

pub fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rand::fill(&mut bytes[..]);
    bytes
}

/// Numbers of exactly `bits` bits.
pub fn random_numbers(bits: u32, count: usize) -> Vec<BigUint> {
    let number = |_| {
        let mut number = BigUint::from_bytes_le(&random_bytes(bits.div_ceil(8) as usize))
            >> (bits.next_multiple_of(8) - bits);
        number.set_bit(u64::from(bits) - 1, true);
        number
    };
    (0..count).map(number).collect()
}

/// A case whose modulus and exponents have exactly `bits` bits.
pub fn random_case(bits: u32, count: usize) -> MultiExp {
    let modulus = random_numbers(bits, 1).swap_remove(0) | BigUint::from(1u8);
    let bases = random_numbers(bits, count).into_iter().map(|base| base % &modulus).collect();
    MultiExp { modulus, bases, exponents: random_numbers(bits, count) }
}
