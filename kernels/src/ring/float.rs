//! Arithmetic modulo a prime below 2^50 in doubles, which the compiler spreads over vector lanes.
//!
//! Values are whole, signed and not fully reduced. None is ever subnormal, so the time that they
//! take says nothing about them. Use it only within [`crate::Simd::vectorise`], where `mul_add` is
//! one instruction.

use super::Modulus;

/// Adding it rounds a magnitude below 2^51 to a whole number, which the low bits then hold.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// For a word below 2^51.
#[inline(always)]
pub(super) fn to_float(word: u64) -> f64 {
    f64::from_bits(ROUNDER.to_bits() | word) - ROUNDER
}

#[derive(Clone, Copy)]
pub(super) struct FloatModulus {
    word: u64,
    value: f64,
    reciprocal: f64,
}

impl FloatModulus {
    /// `None` unless it is below [`super::FLOAT_LIMIT`].
    pub fn new(modulus: Modulus) -> Option<Self> {
        let (word, value) = (modulus.value(), modulus.value() as f64);
        (word < super::FLOAT_LIMIT).then_some(Self { word, value, reciprocal: 1.0 / value })
    }

    /// Takes off the nearest multiple of p. For |x| < 2^51·p the result is exact, and within
    /// p/2 + |x|/2^53.
    #[inline(always)]
    pub fn reduce(self, x: f64) -> f64 {
        (ROUNDER - x.mul_add(self.reciprocal, ROUNDER)).mul_add(self.value, x)
    }

    /// For |a·b| < 2^51·p the result is within p/2 + |a·b|/2^52.
    #[inline(always)]
    pub fn multiply(self, a: f64, b: f64) -> f64 {
        let rounded = a * b;
        self.reduce(rounded) + a.mul_add(b, -rounded)
    }

    /// The residue of an x with |x| < p.
    #[inline(always)]
    pub fn to_word(self, x: f64) -> u64 {
        let signed = (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
        signed.wrapping_add(self.word & (signed as i64 >> 63) as u64)
    }
}
