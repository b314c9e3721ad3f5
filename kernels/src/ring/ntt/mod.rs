//! The negacyclic number-theoretic transform on the host, in constant time.

mod vector;

use std::sync::OnceLock;

use self::vector::VectorNtt;
use super::{Factor, Modulus, is_prime};
use crate::secrecy::trim;
use crate::{Error, Result, Simd};

/// Reverses the low `bits` bits of `index`.
#[inline]
pub fn bit_reverse(index: usize, bits: u32) -> usize {
    index.reverse_bits() >> (usize::BITS - bits)
}

/// Tables for one prime. With ψ the smallest primitive 2N-th root, position i of a transform holds
/// a(ψ^(2·bit_reverse(i) + 1)), as in Microsoft SEAL.
pub struct Ntt {
    modulus: Modulus,
    /// ψ^bit_reverse(i) at i.
    pub(crate) roots: Vec<Factor>,
    /// Their inverses.
    pub(crate) inverse_roots: Vec<Factor>,
    degree_inverse: u64,
    /// For a prime that doubles can hold. It is made on first use, since a GPU server has none for
    /// most primes.
    vector: OnceLock<Option<VectorNtt>>,
}

fn smallest_root(modulus: Modulus, degree: u64) -> Option<u64> {
    let minus_one = modulus.value() - 1;
    let root = (2..modulus.value())
        .map(|base| modulus.power(base, minus_one / (2 * degree)))
        .find(|&root| modulus.power(root, degree) == minus_one)?;
    let square = modulus.multiply(root, root);
    let odd_powers = std::iter::successors(Some(root), |&x| Some(modulus.multiply(x, square)));
    odd_powers.take(degree as usize).min()
}

impl Ntt {
    /// Builds the tables for a prime that is 1 modulo 2N.
    pub fn new(prime: u64, log_degree: u32) -> Result<Self> {
        let degree = 1u64 << log_degree;
        let (modulus, root) = Modulus::new(prime)
            .filter(|_| prime % (2 * degree) == 1 && is_prime(prime))
            .and_then(|modulus| Some((modulus, smallest_root(modulus, degree)?)))
            .ok_or(Error::Malformed("a modulus with no transform of this degree"))?;
        let [roots, inverse_roots] = [root, modulus.invert(root)].map(|root| {
            let mut table = vec![modulus.factor(1); degree as usize];
            let mut power = 1;
            for exponent in 0..table.len() {
                table[bit_reverse(exponent, log_degree)] = modulus.factor(power);
                power = modulus.multiply(power, root);
            }
            table
        });
        let vector = OnceLock::new();
        Ok(Self { modulus, roots, inverse_roots, degree_inverse: modulus.invert(degree), vector })
    }

    /// The prime.
    #[inline]
    pub fn modulus(&self) -> Modulus {
        self.modulus
    }

    pub(super) fn degree_inverse(&self) -> u64 {
        self.degree_inverse
    }

    fn vector(&self, simd: Simd) -> Option<&VectorNtt> {
        let new = || VectorNtt::new(self.modulus, [&self.roots, &self.inverse_roots]);
        simd.has_vectors().then(|| self.vector.get_or_init(new))?.as_ref()
    }

    /// Coefficients to evaluations, in place.
    pub fn forward(&self, limb: &mut [u64]) {
        self.forward_with(Simd::detect(), limb);
    }

    pub(crate) fn forward_with(&self, simd: Simd, limb: &mut [u64]) {
        if let Some(vector) = self.vector(simd) {
            return simd.vectorise(
                #[inline(always)]
                || vector.forward(limb),
            );
        }
        let (modulus, twice) = (self.modulus, 2 * self.modulus.value());
        // Harvey's butterflies keep values in [0, 4p).
        for stage in 0..limb.len().ilog2() {
            for_each_pair(limb, &self.roots, stage, |x, y, root| {
                let (base, product) = (trim(x, twice), modulus.scale_lazy(y, root));
                (base.wrapping_add(product), base.wrapping_add(twice).wrapping_sub(product))
            });
        }
        limb.iter_mut().for_each(|x| *x = trim(trim(*x, twice), modulus.value()));
    }

    /// Evaluations to coefficients, in place.
    pub fn inverse(&self, limb: &mut [u64]) {
        self.inverse_scaled(Simd::detect(), limb, self.degree_inverse);
    }

    /// The inverse transform with `scale` in place of 1/N.
    pub(crate) fn inverse_scaled(&self, simd: Simd, limb: &mut [u64], scale: u64) {
        if let Some(vector) = self.vector(simd) {
            return simd.vectorise(
                #[inline(always)]
                || vector.inverse(limb, self.modulus.centre(scale)),
            );
        }
        let (modulus, twice) = (self.modulus, 2 * self.modulus.value());
        // Values stay in [0, 2p).
        for stage in (0..limb.len().ilog2()).rev() {
            for_each_pair(limb, &self.inverse_roots, stage, |x, y, root| {
                let difference = x.wrapping_add(twice).wrapping_sub(y);
                (trim(x.wrapping_add(y), twice), modulus.scale_lazy(difference, root))
            });
        }
        let scale = modulus.factor(scale);
        limb.iter_mut().for_each(|x| *x = modulus.scale(*x, scale));
    }
}

#[inline(always)]
fn for_each_pair(
    limb: &mut [u64],
    roots: &[Factor],
    stage: u32,
    butterfly: impl Fn(u64, u64, Factor) -> (u64, u64),
) {
    let half = limb.len() >> (stage + 1);
    for (block, &root) in limb.chunks_exact_mut(2 * half).zip(&roots[1 << stage..]) {
        let (low, high) = block.split_at_mut(half);
        for (x, y) in low.iter_mut().zip(high) {
            (*x, *y) = butterfly(*x, *y, root);
        }
    }
}

#[test]
fn vectors_match_words_at_every_size_of_prime() {
    let shapes = [(17, 12), (36, 13), (49, 14), (50, 12), (50, 15), (50, 16)];
    for (bits, log_degree) in shapes {
        let prime = super::ntt_primes(bits, log_degree).next().unwrap();
        let ntt = Ntt::new(prime, log_degree).unwrap();
        // The first two make the sums and the differences grow fastest.
        let patterns: [&dyn Fn(u64) -> u64; 3] =
            [&|_| prime - 1, &|i| u64::from(i.count_ones() % 2) * (prime - 1), &|i| {
                (i * i).wrapping_mul(0x9e37_79b9_7f4a_7c15) % prime
            }];
        for input in patterns.map(|pattern| Vec::from_iter((0..1 << log_degree).map(pattern))) {
            let both_ways = |simd| {
                let (mut forward, mut inverse) = (input.clone(), input.clone());
                ntt.forward_with(simd, &mut forward);
                ntt.inverse_scaled(simd, &mut inverse, prime / 2);
                (forward, inverse)
            };
            for simd in Simd::available() {
                assert!(both_ways(simd) == both_ways(Simd::PORTABLE), "{prime}, {simd:?}");
            }
        }
    }
}
