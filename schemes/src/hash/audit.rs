//! A client's check of all of a server's hashes. Under secret random weights z, it compares
//! H(Σ z·block) with ∏ hash^z. That takes about 500 products a block, where hashing takes
//! thousands.

use hearth_kernels::Simd;
use hearth_kernels::big::Montgomery;
use num_bigint::BigUint;
use parking_lot::Mutex;
use rayon::prelude::*;
use shake::Shake256;
use shake::digest::ExtendableOutput;

use super::scalar::{MAX_TERMS, Scalar, Sum};
use super::{Group, WORD_BYTES};
use crate::Result;

/// Takes the data and its hashes as two streams, in constant memory.
pub struct Audit {
    group: Group,
    modulus: Montgomery,
    seed: [u8; 32],
    /// The blocks so far, and their weighted sum.
    data: Mutex<(u64, Vec<Sum>)>,
    /// The hashes so far, and their weighted product: zero once one is outside the group.
    hashes: Mutex<(u64, BigUint)>,
}

impl Audit {
    /// Draws the weights.
    pub fn new(group: Group) -> Result<Self> {
        Ok(Self {
            modulus: Montgomery::new(&group.p, Simd::detect())?,
            seed: rand::random(),
            data: Mutex::new((0, vec![Sum::default(); group.generators.len()])),
            hashes: Mutex::new((0, 1u8.into())),
            group,
        })
    }

    fn weight(&self, block: u64) -> [u8; 16] {
        let mut weight = [0; 16];
        Shake256::digest_xof([&self.seed[..], &block.to_le_bytes()].concat(), &mut weight);
        weight
    }

    fn product(&self, factors: impl ParallelIterator<Item = BigUint>) -> BigUint {
        factors.reduce(|| 1u8.into(), |a, b| a * b % &self.group.p)
    }

    /// Takes the next whole blocks. Only the last call's data may end in a short one.
    pub fn add_data(&self, data: &[u8]) {
        let (count, sums) = &mut *self.data.lock();
        for block in data.chunks(sums.len() * WORD_BYTES) {
            let weight = Scalar::from_bytes(&self.weight(*count));
            *count += 1;
            for (sum, bytes) in sums.iter_mut().zip(block.chunks(WORD_BYTES)) {
                let mut word = [0; WORD_BYTES];
                word[..bytes.len()].copy_from_slice(bytes);
                if count.is_multiple_of(MAX_TERMS as u64 / 2) {
                    let reduced = Scalar::new(&std::mem::take(sum).reduce(&self.group.q));
                    sum.add_product(Scalar::ONE, reduced);
                }
                sum.add_product(weight, Scalar::from_bytes(&word));
            }
        }
    }

    /// Takes the next hashes.
    pub fn add_hashes(&self, hashes: &[BigUint]) {
        let (count, product) = &mut *self.hashes.lock();
        let power = |(index, hash): (usize, &BigUint)| {
            // Outside the group, an error of small order would vanish under many weights.
            let is_member = *hash < self.group.p
                && self.modulus.power(hash, &self.group.q) == BigUint::from(1u8);
            let weight = BigUint::from_bytes_be(&self.weight(*count + index as u64));
            if is_member { self.modulus.power(hash, &weight) } else { BigUint::ZERO }
        };
        *product =
            &*product * self.product(hashes.par_iter().enumerate().map(power)) % &self.group.p;
        *count += hashes.len() as u64;
    }

    /// Whether the hashes are those of the data. Wrong ones pass with probability 2^-128.
    pub fn passes(&self) -> bool {
        let (blocks, sums) = &*self.data.lock();
        let (hashes, product) = &*self.hashes.lock();
        let pairs = self.group.generators.par_iter().zip(sums);
        let powers =
            pairs.map(|(generator, sum)| self.modulus.power(generator, &sum.reduce(&self.group.q)));
        blocks == hashes && self.product(powers) == *product
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::HashParameters;

    #[test]
    fn any_one_wrong_hash_fails() {
        let group =
            Group::derive(&HashParameters { seed: [1; 32], bits: 512, words: 1 }, || true).unwrap();
        let data: Vec<u8> = (0..3 * 32).collect();
        let hash =
            |word: &[u8]| group.generators[0].modpow(&BigUint::from_bytes_be(word), &group.p);
        let right: Vec<_> = data.chunks(32).map(hash).collect();
        let passes = |hashes: &[BigUint]| {
            let audit = Audit::new(group.clone()).unwrap();
            data.chunks(64).for_each(|blocks| audit.add_data(blocks));
            hashes.chunks(2).for_each(|hashes| audit.add_hashes(hashes));
            audit.passes()
        };
        assert!(passes(&right) && !passes(&right[..2]));
        // A negated hash would pass half of the time without the test of membership.
        for wrong in [right[0].clone(), &right[2] + &group.p, BigUint::ZERO]
            .into_iter()
            .chain(vec![&group.p - &right[2]; 20])
        {
            assert!(!passes(&[right[0].clone(), right[1].clone(), wrong]));
        }
    }
}
