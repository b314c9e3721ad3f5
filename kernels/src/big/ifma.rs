//! The Montgomery product on AVX-512 IFMA, eight digits to a register.

use std::arch::x86_64::{
    __m512i, _mm_cvtsi128_si64, _mm512_add_epi64, _mm512_alignr_epi64, _mm512_castsi512_si128,
    _mm512_madd52hi_epu64, _mm512_madd52lo_epu64, _mm512_maskz_srli_epi64, _mm512_set1_epi64,
    _mm512_setzero_si512,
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

    // A column gains four 52-bit halves a step, so 480 steps stay below 2^63.
    let mut columns = [zero; REGISTERS];
    for &digit in factor.unwrap_or(value) {
        let lowest = _mm_cvtsi128_si64(_mm512_castsi512_si128(columns[0])) as u64;
        let quotient = value[0].wrapping_mul(digit).wrapping_add(lowest).wrapping_mul(inverse);
        // The multipliers read only the low 52 bits of each operand.
        let (b, q) = (_mm512_set1_epi64(digit as i64), _mm512_set1_epi64(quotient as i64));
        for i in 0..REGISTERS {
            columns[i] = _mm512_madd52lo_epu64(_mm512_madd52lo_epu64(columns[i], a[i], b), m[i], q);
        }
        let mut carry = _mm512_maskz_srli_epi64::<{ DIGIT_BITS as u32 }>(1, columns[0]);
        for i in 0..REGISTERS {
            let high = _mm512_madd52hi_epu64(_mm512_madd52hi_epu64(zero, a[i], b), m[i], q);
            let above = if i + 1 < REGISTERS { columns[i + 1] } else { zero };
            let shifted = _mm512_add_epi64(_mm512_alignr_epi64::<1>(above, columns[i]), carry);
            columns[i] = _mm512_add_epi64(shifted, high);
            carry = zero;
        }
    }

    let (columns, mut carry) = (columns, 0);
    for (digit, &column) in value.iter_mut().zip(cast_slice::<__m512i, u64>(&columns)) {
        *digit = (column + carry) & DIGIT_MASK;
        carry = (column + carry) >> DIGIT_BITS;
    }
}
