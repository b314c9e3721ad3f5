//! Centred conversion of residues from one set of moduli to another (Halevi, Polyakov and Shoup).
//!
//! With Q the product of the sources and y_i = x_i·(Q/q_i)⁻¹ mod q_i, the centred value is
//! Σ y_i·(Q/q_i) − v·Q, where v = round(Σ y_i/q_i). That sum is taken in fixed point, so every
//! device rounds alike. A value within 2^-47·Q of ±Q/2 may come out as the other representative.

use bytemuck::{Pod, Zeroable, cast_slice};
use zeroize::Zeroizing;

use super::modulus::mul_high;
use super::{Factor, Limbs, Modulus};
use crate::Simd;

const FRACTION_BITS: u32 = 55;

/// Mirrored in `cuda/ring/conversion.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Source {
    modulus: Modulus,
    weight: Factor,
    /// floor(2^(bits + FRACTION_BITS) / modulus).
    reciprocal: u64,
    /// 64 − bits.
    shift: u64,
}

impl Source {
    /// The constants of `sources[index]`, for converting `multiplier` times the input.
    pub(super) fn new(sources: &[Modulus], index: usize, multiplier: u64) -> Self {
        let modulus = sources[index];
        // A lone source need not be prime, and its cofactor is 1.
        let inverse = modulus.invert(cofactor(sources, index, modulus));
        let shift = modulus.value().leading_zeros();
        let reciprocal = (1u128 << (64 - shift + FRACTION_BITS)) / u128::from(modulus.value());
        Self {
            modulus,
            weight: modulus.factor(modulus.multiply(inverse, multiplier)),
            reciprocal: reciprocal as u64,
            shift: shift.into(),
        }
    }
}

/// Q/q_index modulo `target`.
fn cofactor(sources: &[Modulus], index: usize, target: Modulus) -> u64 {
    target.product_of(sources[..index].iter().chain(&sources[index + 1..]))
}

/// The limbs y_i, followed by one limb of v.
pub(super) fn split(sources: &[Source], limbs: &[u64]) -> Zeroizing<Vec<u64>> {
    let degree = limbs.len() / sources.len();
    let mut parts = Zeroizing::new(vec![0; limbs.len() + degree]);
    let (weighted, wraps) = parts.split_at_mut(limbs.len());
    let pairs = weighted.chunks_exact_mut(degree).zip(limbs.chunks_exact(degree));
    for (source, (weighted, limb)) in sources.iter().zip(pairs) {
        for ((y, &x), sum) in weighted.iter_mut().zip(limb).zip(wraps.iter_mut()) {
            *y = source.modulus.scale(x, source.weight);
            *sum = sum.wrapping_add(mul_high(*y << source.shift, source.reciprocal));
        }
    }
    wraps.iter_mut().for_each(|v| *v = v.wrapping_add(1 << (FRACTION_BITS - 1)) >> FRACTION_BITS);
    parts
}

/// Constants for one conversion. It runs in constant time.
pub struct Conversion {
    /// A [`Source`] each; then for each target its modulus and the weights of every y_i and of v.
    words: Vec<u64>,
    sources: usize,
}

impl Conversion {
    /// Converts x to `after(target)`·[`before(source)`·x]_Q. Several sources must all be prime.
    pub fn new(
        sources: &[Modulus],
        targets: &[Modulus],
        before: impl Fn(Modulus) -> u64,
        after: impl Fn(Modulus) -> u64,
    ) -> Self {
        let mut words = Vec::new();
        for (index, &source) in sources.iter().enumerate() {
            words.extend(cast_slice::<_, u64>(&[Source::new(sources, index, before(source))]));
        }
        for &target in targets {
            let scale = after(target);
            words.extend(cast_slice::<_, u64>(&[target]));
            let cofactors = (0..sources.len()).map(|index| cofactor(sources, index, target));
            let weights = cofactors.chain([target.negate(target.product_of(sources))]);
            words.extend(weights.map(|weight| target.multiply(weight, scale)));
        }
        Self { words, sources: sources.len() }
    }

    /// Converts one limb per source into one limb per target.
    pub fn apply(&self, limbs: &[u64], output: &mut [u64]) {
        let view = ConversionView::new(&self.words, self.sources);
        let parts = view.split(limbs);
        for (target, limb) in output.chunks_exact_mut(limbs.len() / self.sources).enumerate() {
            view.combine(Simd::detect(), &parts, target, limb);
        }
    }

    pub(super) fn sources(&self) -> usize {
        self.sources
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.words
    }
}

/// A [`Conversion`] read back from a kernel plan's constants.
pub(crate) struct ConversionView<'a> {
    sources: &'a [Source],
    targets: &'a [u64],
}

const MODULUS_WORDS: usize = size_of::<Modulus>() / 8;

impl<'a> ConversionView<'a> {
    pub(crate) fn new(words: &'a [u64], sources: usize) -> Self {
        let (sources, targets) = words.split_at(sources * size_of::<Source>() / 8);
        Self { sources: cast_slice(sources), targets }
    }

    pub(crate) fn split(&self, limbs: &[u64]) -> Zeroizing<Vec<u64>> {
        split(self.sources, limbs)
    }

    /// Writes the limb of one target.
    pub(crate) fn combine(&self, simd: Simd, parts: &[u64], target: usize, limb: &mut [u64]) {
        let stride = MODULUS_WORDS + self.sources.len() + 1;
        let (modulus, weights) = self.targets[target * stride..][..stride].split_at(MODULUS_WORDS);
        let limbs = Limbs { modulus: cast_slice(modulus)[0], simd };
        let limbs = self.sources.iter().fold(limbs, |limbs, source| limbs.reading(source.modulus));
        let terms: Vec<_> = parts.chunks_exact(limb.len()).zip(weights.iter().copied()).collect();
        limbs.sum_products(&terms, limb);
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;
    use proptest::prelude::*;

    use super::*;
    use crate::ring::ntt_primes;

    fn residues(value: &BigInt, moduli: &[Modulus]) -> Vec<u64> {
        let residue = |m: u64| u64::try_from((value % m + m) % m).unwrap();
        moduli.iter().map(|modulus| residue(modulus.value())).collect()
    }

    proptest! {
        #[test]
        fn recovers_the_centred_value(
            bits in 30..=60u32,
            count in 1..12usize,
            fraction in -499_999_999..=499_999_999i64,
        ) {
            let primes: Vec<_> =
                ntt_primes(bits, 12).take(count + 2).filter_map(Modulus::new).collect();
            let (sources, targets) = primes.split_at(count);
            let product: BigInt = sources.iter().map(|source| source.value()).product();
            let value = product * fraction / 1_000_000_000;
            let mut output = [0; 2];
            Conversion::new(sources, targets, |_| 1, |_| 7)
                .apply(&residues(&value, sources), &mut output);
            prop_assert_eq!(output.to_vec(), residues(&(value * 7), targets));
        }
    }
}
