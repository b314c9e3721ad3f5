//! The Montgomery product on AVX-512 IFMA, eight digits to a register.

use std::arch::x86_64::{
    __m512i, _mm_extract_epi64, _mm512_alignr_epi64, _mm512_castsi512_si128, _mm512_madd52hi_epu64,
    _mm512_madd52lo_epu64, _mm512_mask_set1_epi64, _mm512_set1_epi64, _mm512_setzero_si512,
};

use bytemuck::{cast_slice, cast_slice_mut};

use super::width::{DIGIT_BITS, DIGIT_MASK};

/// Dispatches on the register count, so that the loops over registers unroll.
#[target_feature(enable = "avx512f,avx512ifma")]
pub(super) fn multiply(value: &mut [u64], factor: Option<&[u64]>, modulus: &[u64], inverse: u64) {
    macro_rules! dispatch {
        ($($registers:literal)*) => {
            match value.len().div_ceil(8) {
                $(..=$registers => product::<$registers>(value, factor, modulus, inverse),)*
                _ => product::<60>(value, factor, modulus, inverse),
            }
        };
    }
    #[allow(clippy::match_overlapping_arm)]
    {
        dispatch!(2 3 4 5 8 10 15 20 26 30 40)
    }
}

#[target_feature(enable = "avx512f,avx512ifma")]
fn product<const REGISTERS: usize>(
    value: &mut [u64],
    factor: Option<&[u64]>,
    modulus: &[u64],
    inverse: u64,
) {
    let zero = _mm512_setzero_si512();
    let load = |digits: &[u64]| {
        let mut registers = [zero; REGISTERS];
        cast_slice_mut::<__m512i, u64>(&mut registers)[..digits.len()].copy_from_slice(digits);
        registers
    };
    let (a, m) = (load(value), load(modulus));

    // A column gains four 52-bit halves a step, so 480 steps stay below 2^63. The lowest one is
    // kept in a word as well, which shortens the wait for each quotient.
    let (mut columns, mut lowest) = ([zero; REGISTERS], 0u64);
    for &digit in factor.unwrap_or(value) {
        let partial = u128::from(value[0]).wrapping_mul(digit.into()).wrapping_add(lowest.into());
        let quotient = (partial as u64).wrapping_mul(inverse) & DIGIT_MASK;
        let cleared = u128::from(modulus[0]).wrapping_mul(quotient.into()).wrapping_add(partial);
        let (b, q) = (_mm512_set1_epi64(digit as i64), _mm512_set1_epi64(quotient as i64));
        let with_low_halves = |column, i: usize| {
            _mm512_madd52lo_epu64(_mm512_madd52lo_epu64(column, a[i], b), m[i], q)
        };
        let mut own = with_low_halves(columns[0], 0);
        let second = _mm_extract_epi64::<1>(_mm512_castsi512_si128(own)) as u64;
        lowest = second.wrapping_add((cleared >> DIGIT_BITS) as u64);
        for i in 0..REGISTERS {
            let above =
                if i + 1 < REGISTERS { with_low_halves(columns[i + 1], i + 1) } else { zero };
            let shifted = _mm512_alignr_epi64::<1>(above, own);
            columns[i] = _mm512_madd52hi_epu64(_mm512_madd52hi_epu64(shifted, a[i], b), m[i], q);
            own = above;
        }
    }

    columns[0] = _mm512_mask_set1_epi64(columns[0], 1, lowest as i64);
    let (columns, mut carry) = (columns, 0);
    for (digit, &column) in value.iter_mut().zip(cast_slice::<__m512i, u64>(&columns)) {
        *digit = (column + carry) & DIGIT_MASK;
        carry = (column + carry) >> DIGIT_BITS;
    }
}
