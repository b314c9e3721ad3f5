//! The Montgomery product on AVX-512 IFMA, eight digits to a register.

use std::arch::x86_64::{
    __m512i, _mm_extract_epi64, _mm512_alignr_epi64, _mm512_and_si512, _mm512_castsi512_si128,
    _mm512_madd52hi_epu64, _mm512_madd52lo_epu64, _mm512_mask_set1_epi64, _mm512_mask_slli_epi64,
    _mm512_maskz_loadu_epi64, _mm512_or_si512, _mm512_set1_epi64, _mm512_setzero_si512,
    _mm512_slli_epi64, _mm512_srli_epi64,
};
use std::hint::black_box;

use bytemuck::cast_slice;
use seq_macro::seq;

use super::width::{DIGIT_BITS, DIGIT_MASK};

/// Wider columns spill, and then the bands of a square cost more than they save.
const MOST_SQUARED_REGISTERS: usize = 20;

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
    let (a, m) = (load::<REGISTERS>(value), load(modulus));
    let mut sum = Sum { columns: [_mm512_setzero_si512(); REGISTERS], lowest: 0, m: &m, inverse };
    if factor.is_none() && const { REGISTERS <= MOST_SQUARED_REGISTERS } {
        let mut row = doubled(&a);
        seq!(BAND in 0..10 { sum.add_band::<BAND>(&a, &mut row, value); });
    } else {
        sum.add_rows::<0>(&a, factor.unwrap_or(value));
    }

    sum.columns[0] = _mm512_mask_set1_epi64(sum.columns[0], 1, sum.lowest as i64);
    let (columns, mut carry) = (sum.columns, 0);
    for (digit, &column) in value.iter_mut().zip(cast_slice::<__m512i, u64>(&columns)) {
        *digit = (column + carry) & DIGIT_MASK;
        carry = (column + carry) >> DIGIT_BITS;
    }
}

#[target_feature(enable = "avx512f")]
#[allow(unsafe_code)]
fn load<const REGISTERS: usize>(digits: &[u64]) -> [__m512i; REGISTERS] {
    let mut registers = [_mm512_setzero_si512(); REGISTERS];
    for (register, digits) in registers.iter_mut().zip(digits.chunks(8)) {
        // SAFETY: the mask covers only the digits that there are.
        *register =
            unsafe { _mm512_maskz_loadu_epi64(0xff >> (8 - digits.len()), digits.as_ptr().cast()) };
    }
    registers
}

/// The digits of twice a number that is below R/2.
#[target_feature(enable = "avx512f")]
fn doubled<const REGISTERS: usize>(number: &[__m512i; REGISTERS]) -> [__m512i; REGISTERS] {
    let (mut twice, mut previous) = (*number, _mm512_setzero_si512());
    for own in &mut twice {
        let below = _mm512_alignr_epi64::<7>(*own, std::mem::replace(&mut previous, *own));
        let digits = _mm512_or_si512(_mm512_slli_epi64::<1>(*own), _mm512_srli_epi64::<51>(below));
        *own = _mm512_and_si512(digits, _mm512_set1_epi64(DIGIT_MASK as i64));
    }
    twice
}

/// A column gains four 52-bit halves a step, so 480 steps stay below 2^63.
struct Sum<'a, const REGISTERS: usize> {
    columns: [__m512i; REGISTERS],
    /// The lowest column is kept in a word, which shortens the wait for each quotient.
    lowest: u64,
    m: &'a [__m512i; REGISTERS],
    inverse: u64,
}

impl<const REGISTERS: usize> Sum<'_, REGISTERS> {
    /// A square is cut into ten bands of registers. This is where one starts.
    const fn start(band: usize) -> usize {
        (band * REGISTERS).div_ceil(10)
    }

    /// A band's digits meet themselves once, and the bands above twice. `row` starts as 2a.
    #[target_feature(enable = "avx512f,avx512ifma")]
    fn add_band<const BAND: usize>(
        &mut self,
        a: &[__m512i; REGISTERS],
        row: &mut [__m512i; REGISTERS],
        digits: &[u64],
    ) {
        let (start, end) = (Self::start(BAND), Self::start(BAND + 1));
        if start < end && 8 * start < digits.len() {
            row[start..end].copy_from_slice(&a[start..end]);
            if let Some(above) = row.get_mut(end) {
                // It loses the bit that doubling carried out of this band.
                *above = _mm512_mask_slli_epi64::<1>(*above, 1, a[end]);
            }
            self.add_rows::<BAND>(row, &digits[8 * start..digits.len().min(8 * end)]);
        }
    }

    /// For each digit, adds its product with `row` from `BAND` up, and divides by 2^52 modulo m.
    #[inline(never)]
    #[target_feature(enable = "avx512f,avx512ifma")]
    fn add_rows<const BAND: usize>(&mut self, row: &[__m512i; REGISTERS], digits: &[u64]) {
        let Self { mut columns, mut lowest, m, inverse } = *self;
        let start = Self::start(BAND);
        let lowest_of = |number| u128::from(cast_slice::<__m512i, u64>(number)[0]);
        for &digit in digits {
            // Loading wide numbers before a short loop would only copy them to the stack.
            let (row, m) = if BAND > 0 && REGISTERS > 10 { black_box((row, m)) } else { (row, m) };
            let term = if start == 0 { lowest_of(row).wrapping_mul(digit.into()) } else { 0 };
            let partial = term.wrapping_add(lowest.into());
            let quotient = (partial as u64).wrapping_mul(inverse) & DIGIT_MASK;
            let cleared = lowest_of(m).wrapping_mul(quotient.into()).wrapping_add(partial);
            let (b, q) = (_mm512_set1_epi64(digit as i64), _mm512_set1_epi64(quotient as i64));
            let with_low_halves = |sum, i: usize| {
                let sum = if i >= start { _mm512_madd52lo_epu64(sum, row[i], b) } else { sum };
                _mm512_madd52lo_epu64(sum, m[i], q)
            };
            let mut own = with_low_halves(columns[0], 0);
            let second = _mm_extract_epi64::<1>(_mm512_castsi512_si128(own)) as u64;
            lowest = second.wrapping_add((cleared >> DIGIT_BITS) as u64);
            // The compiler would leave a long loop rolled, with its columns in memory.
            seq!(INDEX in 0..60 {
                if let Some(i) = (INDEX..REGISTERS).next() {
                    let above = match columns.get(i + 1) {
                        Some(&column) => with_low_halves(column, i + 1),
                        None => _mm512_setzero_si512(),
                    };
                    let sum = _mm512_alignr_epi64::<1>(above, std::mem::replace(&mut own, above));
                    let sum = if i >= start { _mm512_madd52hi_epu64(sum, row[i], b) } else { sum };
                    columns[i] = _mm512_madd52hi_epu64(sum, m[i], q);
                }
            });
        }
        (self.columns, self.lowest) = (columns, lowest);
    }
}
