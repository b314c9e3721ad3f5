//! Arithmetic on whole limbs, in constant time: in vector lanes where the primes and the processor
//! allow, and otherwise in words.

use super::float::{FloatModulus, to_float};
use super::{FLOAT_LIMIT, Modulus};
use crate::Simd;

/// Positions that are summed at once.
const RUN: usize = 32;

/// Each product is within 3p/4, so this many and a reduced sum stay below 2^53.
const LAZY_TERMS: usize = 8;

/// The second factor of a term: a limb, or one residue for every position.
pub(crate) trait Multiplier: Copy {
    fn run(self, start: usize) -> [u64; RUN];
    fn at(self, position: usize) -> u64;
}

impl Multiplier for u64 {
    #[inline(always)]
    fn run(self, _: usize) -> [u64; RUN] {
        [self; RUN]
    }

    #[inline(always)]
    fn at(self, _: usize) -> u64 {
        self
    }
}

impl Multiplier for &[u64] {
    #[inline(always)]
    fn run(self, start: usize) -> [u64; RUN] {
        self[start..].first_chunk().copied().unwrap_or([0; RUN])
    }

    #[inline(always)]
    fn at(self, position: usize) -> u64 {
        self[position]
    }
}

/// A modulus, with the instructions that may be used under it.
#[derive(Clone, Copy)]
pub(crate) struct Limbs {
    pub modulus: Modulus,
    pub simd: Simd,
}

impl Limbs {
    /// For inputs that are residues modulo `source` too.
    pub fn reading(self, source: Modulus) -> Self {
        if source.value() < FLOAT_LIMIT { self } else { Self { simd: Simd::PORTABLE, ..self } }
    }

    fn float(self, length: usize) -> Option<FloatModulus> {
        FloatModulus::new(self.modulus)
            .filter(|_| self.simd.has_vectors() && length.is_multiple_of(RUN))
    }

    /// Writes the sum of up to 128 products.
    pub fn sum_products(self, terms: &[(&[u64], impl Multiplier)], out: &mut [u64]) {
        if let Some(prime) = self.float(out.len()) {
            return self.simd.vectorise(
                #[inline(always)]
                || sum_in_lanes(prime, terms, out),
            );
        }
        for (position, word) in out.iter_mut().enumerate() {
            *word = self.modulus.reduce_wide(terms.iter().fold(0, |sum, (a, b)| {
                u128::from(a[position]).wrapping_mul(b.at(position).into()).wrapping_add(sum)
            }));
        }
    }

    /// Writes the residues of the centred forms of residues modulo `source`.
    pub fn lift(self, input: &[u64], source: Modulus, out: &mut [u64]) {
        let pairs = input.iter().zip(out);
        match self.reading(source).float(input.len()) {
            Some(prime) => self.simd.vectorise(
                #[inline(always)]
                || {
                    let whole = source.value() as f64;
                    for (&word, out) in pairs {
                        let x = to_float(word);
                        let centred = x - f64::from(u8::from(x > whole / 2.0)) * whole;
                        *out = prime.to_word(prime.reduce(centred));
                    }
                },
            ),
            None => pairs.for_each(|(&word, out)| *out = self.modulus.lift(word, source)),
        }
    }
}

#[inline(always)]
fn sum_in_lanes(prime: FloatModulus, terms: &[(&[u64], impl Multiplier)], out: &mut [u64]) {
    for (index, out) in out.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
        let mut sums = [0.0; RUN];
        for terms in terms.chunks(LAZY_TERMS) {
            for (a, b) in terms {
                let (a, b) = (a.run(index * RUN), b.run(index * RUN));
                for lane in 0..RUN {
                    sums[lane] += prime.multiply(to_float(a[lane]), to_float(b[lane]));
                }
            }
            for sum in &mut sums {
                *sum = prime.reduce(*sum);
            }
        }
        for lane in 0..RUN {
            out[lane] = prime.to_word(sums[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn moduli() -> impl Strategy<Value = Modulus> {
        let any_size = (2..=60u32, any::<u64>()).prop_map(|(bits, word)| word >> (64 - bits) | 3);
        prop_oneof![any_size, Just(FLOAT_LIMIT - 1)].prop_filter_map("odd", Modulus::new)
    }

    /// The extremes come first.
    fn limb(modulus: Modulus, words: &[u64]) -> Vec<u64> {
        let (value, half) = (modulus.value(), modulus.value() / 2);
        let residues = words.iter().map(|word| word % value);
        [0, half, half + 1, value - 1].into_iter().chain(residues).take(RUN).collect()
    }

    proptest! {
        #[test]
        fn every_instruction_set_matches_wide_integers(
            modulus in moduli(),
            source in moduli(),
            words in prop::collection::vec(any::<[[u64; RUN]; 2]>(), 1..40),
        ) {
            let pairs: Vec<_> = words.iter().map(|[a, b]| (limb(source, a), limb(modulus, b))).collect();
            let terms: Vec<_> = pairs.iter().map(|(a, b)| (&a[..], &b[..])).collect();
            let residue = |wide: i128| wide.rem_euclid(modulus.value().into()) as u64;
            let sum = |i: usize| terms.iter().map(|(a, b)| i128::from(a[i]) * i128::from(b[i])).sum();
            for simd in Simd::available() {
                let (limbs, mut out) = (Limbs { modulus, simd }.reading(source), [0; RUN]);
                limbs.sum_products(&terms, &mut out);
                prop_assert_eq!(out, std::array::from_fn(|i| residue(sum(i))));
                limbs.lift(terms[0].0, source, &mut out);
                prop_assert_eq!(out, std::array::from_fn(|i| residue(source.centre(terms[0].0[i]).into())));
            }
        }
    }
}
