//! Polynomials modulo q = 2^127 − 1. That modulus has no negacyclic transform, so products are
//! taken over the integers, in a ring of small primes, and reconstructed.
//!
//! A polynomial is two limbs: the low words of its coefficients, then the high words. The host
//! functions run in constant time.

use bytemuck::{Pod, Zeroable, cast_slice};
use num_bigint::BigUint;
use zeroize::Zeroizing;

use super::conversion::{Source, split};
use super::kernel_plan::Builder;
use super::pass::{Gather, KeyProduct, Map, Pass, Polys, Target, Term, WideSum};
use super::{KernelPlan, Modulus, Ring, ntt_primes};
use crate::Result;
use crate::secrecy::opaque;

/// The modulus.
pub const Q: u128 = (1 << 127) - 1;

/// Digits in a key switch.
pub const DIGITS: usize = 4;

/// Bits in each digit.
pub const DIGIT_BITS: u32 = 32;

/// Six 49-bit primes hold N·q²/4, a product of two polynomials, with room to spare.
const PRODUCT_PRIMES: usize = 6;

/// Four of them hold the digits' products with a key.
const KEY_PRIMES: usize = DIGITS;

/// 1 and the residue if `value` is at least q, else 0 and `value`. Needs `value` < 2q.
#[inline]
fn wrap(value: u128) -> (u64, u128) {
    let wrapped = opaque((value.wrapping_add(1) >> 127) as u64);
    (wrapped, value.wrapping_add(wrapped.into()) & Q)
}

/// a + b modulo q, for values up to q.
#[inline]
pub fn add(a: u128, b: u128) -> u128 {
    wrap(a.wrapping_add(b)).1
}

/// −a modulo q, for a residue.
#[inline]
pub fn negate(a: u128) -> u128 {
    wrap(a ^ Q).1
}

/// The residue of a value of magnitude below q.
#[inline]
pub fn from_signed(value: i128) -> u128 {
    (value as u128).wrapping_sub(opaque((value as u128 >> 127) as u64).into()) & Q
}

/// The representative of a residue nearest zero.
#[inline]
pub fn centre(residue: u128) -> i128 {
    let above_half = u128::from(opaque((residue >> 126) as u64));
    residue.wrapping_sub(above_half << 127).wrapping_add(above_half) as i128
}

/// The quotient and remainder of `word`·`residue` by q.
#[inline]
pub fn divide_product(word: u64, residue: u128) -> (u64, u128) {
    let low = u128::from(word).wrapping_mul((residue as u64).into());
    let high = u128::from(word).wrapping_mul(residue >> 64).wrapping_add(low >> 64);
    // h·2^127 + l = h·q + (h + l).
    let above = (high >> 63) as u64;
    let below = (high << 64 | u128::from(low as u64)) & Q;
    let (carry, remainder) = wrap(below.wrapping_add(above.into()));
    (above.wrapping_add(carry), remainder)
}

/// a·b modulo q.
pub fn multiply(a: u128, b: u128) -> u128 {
    let shifted = (b << 64 | b >> 63) & Q;
    add(divide_product(a as u64, b).1, divide_product((a >> 64) as u64, shifted).1)
}

/// Coefficient `index` of a polynomial.
#[inline]
pub fn coefficient(poly: &[u64], index: usize) -> u128 {
    u128::from(poly[poly.len() / 2 + index]) << 64 | u128::from(poly[index])
}

/// Lays coefficients out as a polynomial.
pub fn to_limbs(coefficients: &[u128]) -> Vec<u64> {
    let words = |shift: u32| coefficients.iter().map(move |&value| (value >> shift) as u64);
    words(0).chain(words(64)).collect()
}

/// Centred digit `index` of the centred form of a residue.
pub(crate) fn digit(residue: u128, index: usize) -> i128 {
    let mut rest = centre(residue);
    for _ in 0..index {
        rest = (rest - i128::from(rest as i32)) >> DIGIT_BITS;
    }
    (rest as i32).into()
}

/// One term of a reconstruction, as floor(weight/q) mod q and weight mod q. Mirrored in
/// `cuda/ring/mersenne.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Weight {
    whole: [u64; 2],
    fraction: [u64; 2],
}

/// Recovers a centred integer x from its residues, as round(x·numerator/q) modulo q. A numerator
/// of q gives x itself.
pub(crate) struct Reconstruction<'a> {
    sources: &'a [Source],
    weights: &'a [Weight],
}

impl<'a> Reconstruction<'a> {
    fn constants(sources: &[Modulus], numerator: u128) -> Vec<u64> {
        let product: BigUint = sources.iter().map(|source| source.value()).product();
        let q_squared = BigUint::from(Q) * Q;
        let scaled = product * numerator;
        let cofactors = sources.iter().map(|source| &scaled / source.value() % &q_squared);
        let negated = (&q_squared - &scaled % &q_squared) % &q_squared;
        let words = |value: BigUint| [0, 1].map(|i| value.iter_u64_digits().nth(i).unwrap_or(0));
        let weights: Vec<_> = (cofactors.chain([negated]))
            .map(|weight| Weight { whole: words(&weight / Q), fraction: words(weight % Q) })
            .collect();
        let sources: Vec<_> = (0..sources.len()).map(|i| Source::new(sources, i, 1)).collect();
        [cast_slice::<_, u64>(&sources), cast_slice(&weights)].concat()
    }

    pub(crate) fn new(constants: &'a [u64], sources: usize) -> Self {
        let (source_words, rest) = constants.split_at(sources * size_of::<Source>() / 8);
        let weights = &rest[..(sources + 1) * size_of::<Weight>() / 8];
        Self { sources: cast_slice(source_words), weights: cast_slice(weights) }
    }

    pub(crate) fn apply(&self, limbs: &[u64]) -> Zeroizing<Vec<u128>> {
        let degree = limbs.len() / self.sources.len();
        let parts = split(self.sources, limbs);
        let reconstruct = |position: usize| {
            let (mut whole, mut fraction) = (0, Q / 2);
            for (&part, weight) in parts[position..].iter().step_by(degree).zip(self.weights) {
                let (quotient, remainder) = divide_product(part, coefficient(&weight.fraction, 0));
                let carry;
                (carry, fraction) = wrap(fraction.wrapping_add(remainder));
                whole = add(whole, divide_product(part, coefficient(&weight.whole, 0)).1);
                whole = add(whole, quotient.wrapping_add(carry).into());
            }
            whole
        };
        Zeroizing::new((0..degree).map(reconstruct).collect())
    }
}

/// The ring that carries products modulo q, with its primitives.
pub struct MersenneRing(std::sync::Arc<Ring>);

impl MersenneRing {
    /// Builds the tables.
    pub fn new(log_degree: u32) -> Result<Self> {
        let primes: Vec<_> = ntt_primes(49, log_degree).take(PRODUCT_PRIMES).collect();
        Ok(Self(Ring::new(log_degree, &primes, &[], &[])?.into()))
    }

    /// The ring to load on a device.
    pub fn ring(&self) -> &std::sync::Arc<Ring> {
        &self.0
    }

    /// The product of two polynomials, on the host.
    pub fn product(&self, a: &[u128], b: &[u128]) -> Zeroizing<Vec<u128>> {
        let mut limbs = Zeroizing::new(Vec::with_capacity(PRODUCT_PRIMES * a.len()));
        for ntt in self.0.transforms() {
            let prime = ntt.modulus();
            let [mut a, b] = [a, b].map(|poly| {
                let residues = poly.iter().map(|&value| prime.reduce_signed(centre(value)));
                let mut limb = Zeroizing::new(residues.collect::<Vec<_>>());
                ntt.forward(&mut limb);
                limb
            });
            a.iter_mut().zip(b.iter()).for_each(|(a, &b)| *a = prime.multiply(*a, b));
            ntt.inverse(&mut a);
            limbs.extend(a.iter());
        }
        let constants = Reconstruction::constants(&self.0.moduli(0..PRODUCT_PRIMES), Q);
        Reconstruction::new(&constants, PRODUCT_PRIMES).apply(&limbs)
    }

    /// The sum or difference of two polynomials.
    pub fn add(&self, subtract: bool) -> KernelPlan {
        let (mut builder, target) = Builder::new(&self.0, 1, 0..2);
        let (a, b) = (builder.operand(1, 2), builder.operand(1, 2));
        builder.push(Pass::WideSum(WideSum { target, a, b, subtract: subtract.into() }));
        builder.finish("add")
    }

    /// Turns [`DIGITS`] polynomials into the key that [`Self::multiply`] takes.
    pub fn prepare_key(&self) -> KernelPlan {
        let (mut builder, output) = Builder::new(&self.0, DIGITS, 0..KEY_PRIMES);
        let key = builder.operand(DIGITS, 2);
        builder.spread(output, key);
        builder.finish("transform")
    }

    /// Σ digit_i(round(`numerator`·a·b/q))·key_i. Operands: a, b, key.
    pub fn multiply(&self, numerator: u64) -> KernelPlan {
        let (mut builder, output) = Builder::new(&self.0, 1, 0..2);
        let operands = [builder.operand(1, 2), builder.operand(1, 2)];
        let key = builder.operand(DIGITS, KEY_PRIMES);
        let [a, b] = operands.map(|operand| {
            let transformed = builder.temporary(1, 0..PRODUCT_PRIMES);
            builder.spread(transformed, operand);
            transformed.place
        });
        let digits = builder.temporary(1, 0..DIGITS);
        let product = Term { count: 1, ..Term::tensor(a, b) };
        builder.gather(digits, (product, PRODUCT_PRIMES), numerator.into());

        // The key has one component, so a stride of 0 serves it as both and the second is ignored.
        let sums = builder.temporary(2, 0..KEY_PRIMES);
        builder.push(Pass::KeyProduct(KeyProduct {
            target: sums,
            data_limbs: sums.basis.limbs,
            digits: digits.place,
            digit_count: digits.basis.limbs,
            digit_width: 1,
            key: Polys { stride: 0, ..key },
            key_digit_stride: key.stride,
            ..Zeroable::zeroed()
        }));
        builder.gather(output, (Term::plain(sums.place, 1), KEY_PRIMES), Q);
        builder.finish("multiply_scaled")
    }
}

impl Builder<'_> {
    /// Writes the transform of centred polynomials modulo q.
    fn spread(&mut self, target: Target, input: Polys) {
        let residues = self.temporary(target.polys as usize, target.basis);
        self.push(Pass::Spread(Map { target: residues, input }));
        self.forward(target, residues.place);
    }

    /// Reconstructs a transformed polynomial: into digits, if the target has a limb for each.
    fn gather(&mut self, target: Target, (input, primes): (Term, usize), numerator: u128) {
        let residues = self.temporary(1, 0..primes);
        self.inverse(residues, input, |_| 1);
        let constants = Reconstruction::constants(&self.ring.moduli(0..primes), numerator);
        let constants = self.constants(&constants);
        let as_digits = (target.basis.len() == DIGITS).into();
        let (input, sources) = (residues.place, residues.basis.limbs);
        self.push(Pass::Gather(Gather { target, input, sources, constants, as_digits }));
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;
    use proptest::prelude::*;

    use super::*;

    fn residues() -> impl Strategy<Value = u128> {
        prop_oneof![0..Q, Just(0), Just(Q - 1), Just(Q / 2), Just(Q / 2 + 1)]
    }

    proptest! {
        #[test]
        fn arithmetic_matches_big_integers(a in residues(), b in residues(), word: u64) {
            let big = BigUint::from(a);
            prop_assert_eq!(BigUint::from(add(a, b)), (&big + b) % Q);
            prop_assert_eq!(add(a, negate(a)), 0);
            prop_assert_eq!(BigUint::from(multiply(a, b)), &big * b % Q);
            let (quotient, remainder) = divide_product(word, a);
            prop_assert!(remainder < Q);
            prop_assert_eq!(BigUint::from(quotient) * Q + remainder, big * word);
        }

        #[test]
        fn digits_rebuild_the_centred_value(a in residues()) {
            prop_assert!(centre(a).unsigned_abs() <= Q / 2);
            prop_assert_eq!(from_signed(centre(a)), a);
            let rebuilt: BigInt = (0..DIGITS).map(|i| BigInt::from(digit(a, i)) << (32 * i)).sum();
            prop_assert_eq!(rebuilt, BigInt::from(centre(a)));
        }
    }
}
