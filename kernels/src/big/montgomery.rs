//! Montgomery products on the host. Variable time: for public values only.

use num_bigint::BigUint;
use num_traits::One;

use super::Width;
use super::width::{DIGIT_BITS, DIGIT_MASK, from_digits};
use crate::error::require;
use crate::ring::word_inverse;
use crate::{Error, Result, Simd};

const MAX_DIGITS: usize = 480;

/// Appends a modulus's *record*: the digits of m, R² mod m and 1, then −m⁻¹ mod 2^52.
pub(super) fn push_record(width: Width, modulus: &BigUint, words: &mut Vec<u64>) -> Result<()> {
    require(modulus.bit(0) && (2..=width.max_bits()).contains(&modulus.bits()), "a bad modulus")?;
    let radix_squared = (BigUint::one() << (2 * width.digits() * DIGIT_BITS)) % modulus;
    let start = words.len();
    for value in [modulus, &radix_squared, &BigUint::one()] {
        width.push_digits(value, words);
    }
    words.push(word_inverse(words[start]).wrapping_neg() & DIGIT_MASK);
    Ok(())
}

/// Replaces `value` with `value`·`factor`/R, or with its square over R if there is no factor.
/// Inputs and output are below 2m.
pub(crate) fn multiply(value: &mut [u64], factor: Option<&[u64]>, record: &[u64], simd: Simd) {
    let (modulus, inverse) = (&record[..value.len()], record[3 * value.len()]);
    #[cfg(target_arch = "x86_64")]
    if simd.has_ifma() {
        #[allow(unsafe_code)]
        // SAFETY: `Simd` reports IFMA only after detecting it.
        return unsafe { super::ifma::multiply(value, factor, modulus, inverse) };
    }
    let _ = simd;
    multiply_portable(value, factor, modulus, inverse);
}

/// Σ a[i]·b[len − 1 − i].
#[inline]
fn convolve(a: &[u64], b: &[u64]) -> u128 {
    let pairs = a.iter().zip(b.iter().rev());
    pairs.fold(0, |sum, (&a, &b)| u128::from(a).wrapping_mul(b.into()).wrapping_add(sum))
}

/// Product scanning: a column of 104-bit products never overflows its accumulator. Output digit k
/// is written once no later column reads that digit of the input.
fn multiply_portable(value: &mut [u64], factor: Option<&[u64]>, modulus: &[u64], inverse: u64) {
    let digits = value.len();
    let mut quotient = [0; MAX_DIGITS];
    let mut column = 0u128;
    for k in 0..digits {
        column += convolve(&value[..=k], &factor.unwrap_or(value)[..=k]);
        column += convolve(&quotient[..k], &modulus[1..=k]);
        quotient[k] = (column as u64).wrapping_mul(inverse) & DIGIT_MASK;
        column = (column + u128::from(quotient[k]) * u128::from(modulus[0])) >> DIGIT_BITS;
    }
    for k in 1..=digits {
        column += convolve(&value[k..], &factor.unwrap_or(value)[k..]);
        column += convolve(&quotient[k..digits], &modulus[k..]);
        value[k - 1] = column as u64 & DIGIT_MASK;
        column >>= DIGIT_BITS;
    }
}

/// Exponentiation on the calling thread, for one odd modulus.
pub struct Montgomery {
    modulus: BigUint,
    width: Width,
    record: Vec<u64>,
    simd: Simd,
}

impl Montgomery {
    /// Prepares an odd modulus above 1 that fits a [`Width`].
    pub fn new(modulus: &BigUint, simd: Simd) -> Result<Self> {
        let width =
            Width::for_bits(modulus.bits()).ok_or(Error::Malformed("too wide a modulus"))?;
        let mut record = Vec::new();
        push_record(width, modulus, &mut record)?;
        Ok(Self { modulus: modulus.clone(), width, record, simd })
    }

    /// base^exponent, by four-bit windows.
    pub fn power(&self, base: &BigUint, exponent: &BigUint) -> BigUint {
        let digits = self.width.digits();
        let (radix_squared, one) = self.record[digits..3 * digits].split_at(digits);
        let product = |a: &[u64], b: &[u64]| {
            let mut result = a.to_vec();
            multiply(&mut result, Some(b), &self.record, self.simd);
            result
        };
        let mut plain = Vec::new();
        self.width.push_digits(&(base % &self.modulus), &mut plain);
        let base = product(&plain, radix_squared);
        let powers = std::iter::successors(Some(product(one, radix_squared)), |power| {
            Some(product(power, &base))
        });
        let powers: Vec<_> = powers.take(16).collect();

        let mut result = powers[0].clone();
        for window in exponent.to_radix_be(16) {
            (0..4).for_each(|_| multiply(&mut result, None, &self.record, self.simd));
            multiply(&mut result, Some(&powers[usize::from(window)]), &self.record, self.simd);
        }
        from_digits(&product(&result, one)) % &self.modulus
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(96))]
        #[test]
        fn powers_match_num_bigint(
            width in prop::sample::select(&Width::ALL[..]),
            slack in prop_oneof![Just(0), 0..400u64],
            all_ones: bool,
            bytes in vec(any::<u8>(), 6400),
            exponent: u32,
        ) {
            let bound = BigUint::one() << (width.max_bits() - slack);
            let (low, high) = bytes.split_at(3200);
            let random = (BigUint::from_bytes_le(low) % &bound) | BigUint::from(3u8);
            let modulus = if all_ones { bound - 1u8 } else { random };
            for base in [BigUint::from_bytes_le(high), &modulus - 1u8, modulus.clone()] {
                let expected = base.modpow(&exponent.into(), &modulus);
                for simd in [Simd::PORTABLE, Simd::detect()] {
                    let power = Montgomery::new(&modulus, simd).unwrap().power(&base, &exponent.into());
                    prop_assert_eq!(&power, &expected);
                }
            }
        }
    }
}
