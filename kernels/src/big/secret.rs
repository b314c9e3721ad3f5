//! Arithmetic modulo a large odd number on the calling thread. No branch or address depends on the
//! modulus, a residue or an exponent, so the client may pass secrets; only lengths are public.

use zeroize::Zeroizing;

use super::width::{DIGIT_BITS, DIGIT_MASK, pack, unpack};
use super::{Constant, Width, multiply};
use crate::Simd;
use crate::ring::word_inverse;
use crate::secrecy::sign_mask;

/// A number below its modulus, in Montgomery form. It is wiped when dropped.
#[derive(Clone)]
pub struct SecretResidue(Zeroizing<Vec<u64>>);

/// An odd modulus above 1. It is wiped when dropped.
pub struct SecretModulus {
    record: Zeroizing<Vec<u64>>,
    simd: Simd,
}

/// Adds `sign`·`other` to `digits` where `mask` is set. Returns all ones if that goes below zero.
fn accumulate(digits: &mut [u64], other: &[u64], sign: i64, mask: u64) -> u64 {
    let mut carry = 0i64;
    for (digit, &other) in digits.iter_mut().zip(other) {
        carry = carry
            .wrapping_add(*digit as i64)
            .wrapping_add(sign.wrapping_mul((other & mask) as i64));
        (*digit, carry) = (carry as u64 & DIGIT_MASK, carry >> DIGIT_BITS);
    }
    sign_mask(carry as u64)
}

impl SecretModulus {
    /// The modulus is in 64-bit limbs, least significant first, and must fit `width`.
    pub fn new(limbs: &[u64], width: Width) -> Self {
        let (digits, simd) = (width.digits(), Simd::detect());
        let mut modulus = Self { record: vec![0; Constant::COUNT * digits].into(), simd };
        unpack(limbs.iter().copied(), &mut modulus.record[..digits]);
        let words = &mut modulus.record[Constant::Words as usize * digits..];
        words[1..].iter_mut().zip(limbs).for_each(|(word, &limb)| *word = limb);
        words[0] = word_inverse(words[1]).wrapping_neg();

        // Dividing by the modulus would branch on it, so 1 is doubled up to R, and then up to R².
        let mut power = modulus.zero();
        power.0[0] = 1;
        for constant in [Constant::PlainOne, Constant::One, Constant::RadixSquared] {
            modulus.record[constant as usize * digits..][..digits].copy_from_slice(&power.0);
            let doublings =
                if constant == Constant::RadixSquared { 0 } else { DIGIT_BITS * digits };
            (0..doublings).for_each(|_| power = modulus.add(&power, &power));
        }
        modulus
    }

    fn constant(&self, constant: Constant) -> SecretResidue {
        SecretResidue(constant.of(&self.record).to_vec().into())
    }

    /// Zero.
    pub fn zero(&self) -> SecretResidue {
        SecretResidue(vec![0; self.record.len() / Constant::COUNT].into())
    }

    /// One.
    pub fn one(&self) -> SecretResidue {
        self.constant(Constant::One)
    }

    /// `value` − `other`, which must be at least −m and below m.
    fn difference(&self, mut value: SecretResidue, other: &[u64]) -> SecretResidue {
        let is_negative = accumulate(&mut value.0, other, -1, u64::MAX);
        accumulate(&mut value.0, Constant::Modulus.of(&self.record), 1, is_negative);
        value
    }

    /// Takes a value below 2m to below m.
    fn trim(&self, value: SecretResidue) -> SecretResidue {
        self.difference(value, Constant::Modulus.of(&self.record))
    }

    /// a + b.
    pub fn add(&self, a: &SecretResidue, b: &SecretResidue) -> SecretResidue {
        let mut sum = a.clone();
        accumulate(&mut sum.0, &b.0, 1, u64::MAX);
        self.trim(sum)
    }

    /// a − b.
    pub fn subtract(&self, a: &SecretResidue, b: &SecretResidue) -> SecretResidue {
        self.difference(a.clone(), &b.0)
    }

    /// The product of all of `factors`.
    pub fn product<const N: usize>(&self, factors: [&SecretResidue; N]) -> SecretResidue {
        let mut product = factors.first().map_or_else(|| self.one(), |&first| first.clone());
        for factor in factors.iter().skip(1) {
            multiply(&mut product.0, Some(&factor.0), &self.record, self.simd);
        }
        self.trim(product)
    }

    /// `base`^`exponent`, by four-bit windows. The exponent is in limbs.
    pub fn power(&self, base: &SecretResidue, exponent: &[u64]) -> SecretResidue {
        let powers =
            std::iter::successors(Some(self.one()), |power| Some(self.product([power, base])));
        let (powers, mut result, mut chosen) =
            (powers.take(16).collect::<Vec<_>>(), self.one(), self.zero());
        for window in
            exponent.iter().rev().flat_map(|limb| (0..16).rev().map(move |k| limb >> (4 * k) & 15))
        {
            chosen.0.fill(0);
            for (index, power) in (0..).zip(&powers) {
                let mask = sign_mask((window ^ index).wrapping_sub(1));
                chosen
                    .0
                    .iter_mut()
                    .zip(&*power.0)
                    .for_each(|(digit, other)| *digit |= other & mask);
            }
            (0..4).for_each(|_| multiply(&mut result.0, None, &self.record, self.simd));
            multiply(&mut result.0, Some(&chosen.0), &self.record, self.simd);
        }
        self.trim(result)
    }

    /// The residue of a number of any length, in limbs.
    pub fn reduce(&self, limbs: &[u64]) -> SecretResidue {
        let radix = self.constant(Constant::RadixSquared);
        let count = (64 * limbs.len()).div_ceil(DIGIT_BITS).next_multiple_of(radix.0.len());
        let mut digits = Zeroizing::new(vec![0; count]);
        unpack(limbs.iter().copied(), &mut digits);
        // One factor may be as large as R, if the other is below m.
        digits.rchunks(radix.0.len()).fold(self.zero(), |high, low| {
            let low = SecretResidue(low.to_vec().into());
            self.add(&self.product([&high, &radix]), &self.product([&low, &radix]))
        })
    }

    /// The plain value, in limbs.
    pub fn retrieve(&self, value: &SecretResidue) -> Zeroizing<Vec<u64>> {
        let mut limbs = Zeroizing::new(vec![0; (DIGIT_BITS * value.0.len()).div_ceil(64)]);
        pack(&self.product([value, &self.constant(Constant::PlainOne)]).0, 0, &mut limbs);
        limbs
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn big(limbs: &[u64]) -> BigUint {
        BigUint::from_bytes_le(
            &limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect::<Vec<_>>(),
        )
    }

    fn limbs(length: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u64>> {
        prop_oneof![vec(any::<u64>(), length.clone()), vec(Just(u64::MAX), length)]
    }

    proptest! {
        #[test]
        fn arithmetic_matches_num_bigint(
            mut modulus in limbs(1..26),
            [a, b] in [limbs(0..70), limbs(0..70)],
            exponent in limbs(0..3),
        ) {
            modulus[0] |= 3;
            let (m, x, y) = (big(&modulus), big(&a), big(&b));
            for simd in Simd::available() {
                let ring = SecretModulus { simd, ..SecretModulus::new(&modulus, Width::for_bits(m.bits()).unwrap()) };
                let (a, b) = (ring.reduce(&a), ring.reduce(&b));
                let found = [ring.add(&a, &b), ring.subtract(&a, &b), ring.product([&a, &b, &a]), ring.power(&a, &exponent)];
                let expected = [&x + &y, &x + &y * (&m - 1u8), &x * &y * &x, x.modpow(&big(&exponent), &m)];
                prop_assert_eq!(found.map(|value| big(&ring.retrieve(&value))), expected.map(|value| value % &m));
            }
        }
    }
}
