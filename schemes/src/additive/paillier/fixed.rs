//! Plaintext operands in binary fixed point, and bounds that round upward.

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::ir::Number;
use crate::{Result, ensure, refusal};

/// Covers the rounding of one operation, unless it was on small whole numbers and so exact.
fn round_up(value: f64, operands: [f64; 2]) -> f64 {
    let is_exact = value < 9e15 && operands.iter().all(|operand| operand.fract() == 0.0);
    if is_exact || value == 0.0 { value } else { value.next_up().min(f64::MAX) }
}

pub(super) fn sum(a: f64, b: f64) -> f64 {
    round_up(a + b, [a, b])
}

pub(super) fn product(a: f64, b: f64) -> f64 {
    round_up(a * b, [a, b])
}

/// What rounding to `scale_bits` can cost. With none the values are integers, and exact.
pub(super) fn rounding_error(scale_bits: u32) -> f64 {
    if scale_bits == 0 { 0.0 } else { 0.5f64.powi(scale_bits as i32 + 1) }
}

/// A number as a multiple of a power of two.
pub(super) struct Fixed {
    pub mantissa: BigInt,
    /// At least the true number's magnitude.
    pub magnitude: f64,
    /// The distance from the true number.
    pub error: f64,
}

impl Fixed {
    pub fn new(number: Number, scale_bits: u32) -> Result<Self> {
        let magnitude = number.magnitude()?;
        let scale = 2f64.powi(scale_bits as i32);
        let value = match number {
            Number::Integer(value) => {
                return Ok(Self {
                    mantissa: BigInt::from(value) << scale_bits,
                    magnitude,
                    error: 0.0,
                });
            }
            Number::Complex(value) => value,
        };
        ensure!(
            value.im == 0.0,
            InvalidInput,
            "paillier takes only real numbers; ckks takes complex ones"
        );
        let rounded = (value.re * scale).round();
        let mantissa = BigInt::from_f64(rounded).ok_or_else(|| {
            refusal!(RangeExceeded, "{:e} is too large for the vector's scale", value.re)
        })?;
        Ok(Self { mantissa, magnitude, error: (rounded / scale - value.re).abs() })
    }
}

/// The fewest bits after the point, up to `most`, that hold all of `numbers` exactly.
pub(super) fn exact_bits(numbers: &[Number], most: u32) -> u32 {
    numbers.iter().fold(0, |bits, number| {
        let is_whole = |bits: &u32| (number.complex().re * 2f64.powi(*bits as i32)).fract() == 0.0;
        (bits..most).find(is_whole).unwrap_or(most)
    })
}

/// The bits after the point that give the largest factor `significant` bits, or fewer if all are
/// exact. Large factors with a fraction keep one.
pub(super) fn factor_bits(factors: &[Number], significant: u32) -> Result<u32> {
    let wanted = f64::from(significant) - Number::largest(factors)?.log2().ceil();
    Ok(exact_bits(factors, wanted.clamp(1.0, 256.0) as u32))
}
