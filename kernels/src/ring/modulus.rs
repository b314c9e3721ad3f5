//! Arithmetic modulo one word. No branch, address or division depends on a residue, so the client
//! may pass secrets; moduli and exponents are public.

use crate::secrecy::{sign_mask, trim};

#[inline(always)]
pub(super) fn mul_high(a: u64, b: u64) -> u64 {
    (u128::from(a).wrapping_mul(b.into()) >> 64) as u64
}

/// An odd modulus from 3 to 2^60, with its reduction constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Modulus {
    value: u64,
    /// value⁻¹ mod 2^64.
    inverse: u64,
    /// 2^128 mod value.
    radix_squared: u64,
    /// floor(2^64 / value).
    reciprocal: u64,
}

/// A public multiplier with Shoup's precomputed quotient.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Factor {
    pub(crate) value: u64,
    quotient: u64,
}

/// `odd`⁻¹ mod 2^64, by Newton's iteration: three correct bits, doubled five times.
pub(crate) fn word_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))))
}

impl Modulus {
    /// The most bits a modulus may have.
    pub const MAX_BITS: u32 = 60;

    /// The largest modulus. Lifting from it recovers any integer of magnitude below 2^59.
    pub const LARGEST: u64 = (1 << Self::MAX_BITS) - 1;

    /// `None` unless `value` is odd and in range.
    pub fn new(value: u64) -> Option<Self> {
        (value % 2 == 1 && (3..=Self::LARGEST).contains(&value)).then(|| Self {
            value,
            inverse: word_inverse(value),
            radix_squared: ((u128::MAX % u128::from(value)) as u64 + 1) % value,
            reciprocal: u64::MAX / value,
        })
    }

    /// The modulus itself.
    #[inline]
    pub fn value(self) -> u64 {
        self.value
    }

    /// a + b, for residues.
    #[inline]
    pub fn add(self, a: u64, b: u64) -> u64 {
        trim(a.wrapping_add(b), self.value)
    }

    /// a − b, for residues.
    #[inline]
    pub fn subtract(self, a: u64, b: u64) -> u64 {
        trim(a.wrapping_add(self.value).wrapping_sub(b), self.value)
    }

    /// −a, for a residue.
    #[inline]
    pub fn negate(self, a: u64) -> u64 {
        self.subtract(0, a)
    }

    /// a · b, for a product below 2^127.
    #[inline]
    pub fn multiply(self, a: u64, b: u64) -> u64 {
        self.reduce_wide(u128::from(a).wrapping_mul(b.into()))
    }

    /// The residue of any word.
    #[inline]
    pub fn reduce(self, word: u64) -> u64 {
        self.scale(word, Factor { value: 1, quotient: self.reciprocal })
    }

    /// The residue of a value below 2^127.
    #[inline]
    pub fn reduce_wide(self, wide: u128) -> u64 {
        let divided = self.divide_by_radix(wide);
        let restored = u128::from(divided).wrapping_mul(self.radix_squared.into());
        trim(self.divide_by_radix(restored), self.value)
    }

    /// The residue of a signed value of magnitude below 2^127.
    #[inline]
    pub fn reduce_signed(self, value: i128) -> u64 {
        let mask = sign_mask((value >> 64) as u64);
        let wide_mask = i128::from(mask as i64);
        let residue = self.reduce_wide((value ^ wide_mask).wrapping_sub(wide_mask) as u128);
        residue ^ (mask & (residue ^ self.negate(residue)))
    }

    /// The representative of a residue nearest zero.
    #[inline]
    pub fn centre(self, residue: u64) -> i64 {
        let above_half = sign_mask((self.value >> 1).wrapping_sub(residue));
        residue.wrapping_sub(self.value & above_half) as i64
    }

    /// The residue of the centred form of a residue modulo `source`.
    #[inline]
    pub fn lift(self, residue: u64, source: Self) -> u64 {
        let above_half = sign_mask((source.value >> 1).wrapping_sub(residue));
        self.subtract(self.reduce(residue), self.reduce(source.value) & above_half)
    }

    /// Prepares a public residue for [`Self::scale`].
    pub fn factor(self, value: u64) -> Factor {
        Factor { value, quotient: ((u128::from(value) << 64) / u128::from(self.value)) as u64 }
    }

    /// word · factor, for any word.
    #[inline]
    pub fn scale(self, word: u64, factor: Factor) -> u64 {
        trim(self.scale_lazy(word, factor), self.value)
    }

    /// word · factor, in [0, 2·modulus).
    #[inline]
    pub(super) fn scale_lazy(self, word: u64, factor: Factor) -> u64 {
        let quotient = mul_high(word, factor.quotient);
        word.wrapping_mul(factor.value).wrapping_sub(quotient.wrapping_mul(self.value))
    }

    /// base^exponent.
    pub fn power(self, base: u64, exponent: u64) -> u64 {
        (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, |result, bit| {
            let square = self.multiply(result, result);
            if exponent >> bit & 1 == 1 { self.multiply(square, base) } else { square }
        })
    }

    /// The inverse of a non-multiple of a prime modulus.
    pub fn invert(self, word: u64) -> u64 {
        self.power(self.reduce(word), self.value - 2)
    }

    /// The product of `moduli`.
    pub fn product_of<'a>(self, moduli: impl IntoIterator<Item = &'a Self>) -> u64 {
        moduli.into_iter().fold(1, |product, other| self.multiply(product, other.value))
    }

    /// Montgomery's reduction: wide / 2^64, at most the high word plus the modulus.
    #[inline]
    fn divide_by_radix(self, wide: u128) -> u64 {
        let multiple = mul_high((wide as u64).wrapping_mul(self.inverse), self.value);
        ((wide >> 64) as u64).wrapping_add(self.value).wrapping_sub(multiple)
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;
    use proptest::prelude::*;

    use super::*;

    fn moduli() -> impl Strategy<Value = Modulus> {
        let any_size = (2..=60u32, any::<u64>()).prop_map(|(bits, word)| word >> (64 - bits) | 3);
        prop_oneof![any_size, Just(3), Just(Modulus::LARGEST)].prop_filter_map("odd", Modulus::new)
    }

    fn residue(value: impl Into<BigInt>, modulus: Modulus) -> u64 {
        u64::try_from((value.into() % modulus.value + modulus.value) % modulus.value).unwrap()
    }

    proptest! {
        #[test]
        fn residue_arithmetic_matches_big_integers(m in moduli(), a: u64, b: u64) {
            prop_assert_eq!(m.reduce(a), residue(a, m));
            prop_assert_eq!(m.scale(a, m.factor(b % m.value)), residue(BigInt::from(a) * b, m));
            let (a, b) = (a % m.value, b % m.value);
            prop_assert_eq!(m.add(a, b), residue(a + b, m));
            prop_assert_eq!(m.subtract(a, b), residue(BigInt::from(a) - b, m));
            prop_assert_eq!(m.multiply(a, b), residue(BigInt::from(a) * b, m));
            let power = BigInt::from(a).modpow(&b.into(), &m.value.into());
            prop_assert_eq!(m.power(a, b), residue(power, m));
        }

        #[test]
        fn wide_and_signed_values_reduce(m in moduli(), value in -i128::MAX..=i128::MAX) {
            prop_assert_eq!(m.reduce_signed(value), residue(value, m));
        }

        #[test]
        fn lifting_is_centred(m in moduli(), source in moduli(), word: u64) {
            for a in [word % source.value, source.value / 2, source.value / 2 + 1] {
                let centred = source.centre(a);
                prop_assert!(centred.unsigned_abs() <= source.value / 2);
                prop_assert_eq!(residue(centred, source), a);
                prop_assert_eq!(m.lift(a, source), residue(centred, m));
            }
        }
    }
}
