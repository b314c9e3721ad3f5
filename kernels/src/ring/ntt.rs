//! The negacyclic number-theoretic transform on the host, in constant time.

use super::{Factor, Modulus, is_prime};
use crate::secrecy::trim;
use crate::{Error, Result};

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
        let table = |root| {
            let mut table = vec![modulus.factor(1); degree as usize];
            let mut power = 1;
            for exponent in 0..table.len() {
                table[bit_reverse(exponent, log_degree)] = modulus.factor(power);
                power = modulus.multiply(power, root);
            }
            table
        };
        Ok(Self {
            modulus,
            roots: table(root),
            inverse_roots: table(modulus.invert(root)),
            degree_inverse: modulus.invert(degree),
        })
    }

    /// The prime.
    #[inline]
    pub fn modulus(&self) -> Modulus {
        self.modulus
    }

    pub(super) fn degree_inverse(&self) -> u64 {
        self.degree_inverse
    }

    /// Coefficients to evaluations, in place.
    pub fn forward(&self, limb: &mut [u64]) {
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
        self.inverse_scaled(limb, self.degree_inverse);
    }

    /// The inverse transform with `scale` in place of 1/N.
    pub(crate) fn inverse_scaled(&self, limb: &mut [u64], scale: u64) {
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
