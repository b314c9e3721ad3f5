//! Montgomery products on the host. A product takes constant time; all else here is for public
//! values only.

use num_bigint::BigUint;
use num_traits::One;

use super::Width;
use super::width::{DIGIT_BITS, DIGIT_MASK, from_digits};
use crate::cpu::Multiplier;
use crate::error::require;
use crate::ring::word_inverse;
use crate::{Error, Result, Simd};

const MAX_DIGITS: usize = 480;

/// The numbers in a modulus's *record*, in order. Mirrored in `cuda/big/montgomery.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constant {
    Modulus,
    /// R² mod m. A product with it enters Montgomery form.
    RadixSquared,
    /// A product with it leaves Montgomery form, and is at most m.
    PlainOne,
    /// R mod m.
    One,
    /// √R mod m, which is the twin of `One`.
    TwinOfOne,
    /// −m⁻¹ mod 2^64, then m in 64-bit limbs.
    Words,
}

impl Constant {
    pub const COUNT: usize = 6;

    pub fn of(self, record: &[u64]) -> &[u64] {
        let digits = record.len() / Self::COUNT;
        &record[self as usize * digits..][..digits]
    }
}

pub(super) fn push_record(width: Width, modulus: &BigUint, words: &mut Vec<u64>) -> Result<()> {
    require(modulus.bit(0) && (2..=width.max_bits()).contains(&modulus.bits()), "a bad modulus")?;
    let end = words.len() + Constant::COUNT * width.digits();
    let radix_bits = width.digits() * DIGIT_BITS;
    let radix = (BigUint::one() << radix_bits) % modulus;
    let root = (BigUint::one() << (radix_bits / 2)) % modulus;
    for value in [modulus, &(&radix * &radix % modulus), &BigUint::one(), &radix, &root] {
        width.push_digits(value, words);
    }
    words.extend(modulus.iter_u64_digits().take(1).map(|low| word_inverse(low).wrapping_neg()));
    words.extend(modulus.iter_u64_digits());
    words.resize(end, 0);
    Ok(())
}

/// Replaces `value` with `value`·`factor`/R, or with its square over R if there is no factor.
/// The output is below 2m, and so are the inputs unless they were made with twins.
#[allow(unsafe_code)]
pub(crate) fn multiply(value: &mut [u64], factor: Option<&[u64]>, record: &[u64], simd: Simd) {
    let (modulus, words) = (Constant::Modulus.of(record), Constant::Words.of(record));
    match simd.multiplier() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `Simd` names only instructions that it has detected.
        Multiplier::Ifma => unsafe { super::ifma::multiply(value, factor, modulus, words[0]) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        Multiplier::Adx => unsafe { super::adx::multiply(value, factor, &words[1..], words[0]) },
        _ => multiply_portable(value, factor, modulus, words[0]),
    }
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
        let constant = |constant: Constant| constant.of(&self.record);
        let product = |a: &[u64], b: &[u64]| {
            let mut result = a.to_vec();
            multiply(&mut result, Some(b), &self.record, self.simd);
            result
        };
        let mut plain = Vec::new();
        self.width.push_digits(&(base % &self.modulus), &mut plain);
        let base = product(&plain, constant(Constant::RadixSquared));
        let powers = std::iter::successors(Some(constant(Constant::One).to_vec()), |power| {
            Some(product(power, &base))
        });
        let powers: Vec<_> = powers.take(16).collect();

        let mut result = powers[0].clone();
        for window in exponent.to_radix_be(16) {
            (0..4).for_each(|_| multiply(&mut result, None, &self.record, self.simd));
            multiply(&mut result, Some(&powers[usize::from(window)]), &self.record, self.simd);
        }
        from_digits(&product(&result, constant(Constant::PlainOne))) % &self.modulus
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
                for simd in Simd::available() {
                    let power = Montgomery::new(&modulus, simd).unwrap().power(&base, &exponent.into());
                    prop_assert_eq!(&power, &expected);
                }
            }
        }
    }
}
