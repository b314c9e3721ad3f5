//! Magnitudes as base-2 logarithms, since moduli outgrow `f64`.

use std::ops::{Add, Div, Mul};

/// Covers the rounding of one operation on a logarithm below 2^12.
const ROUNDING: f64 = 1e-11;

/// Far beyond any modulus. Stopping here keeps infinities, and so NaN, out.
const CEILING: f64 = 1e9;

/// A non-negative quantity whose arithmetic rounds upward.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Bound(f64);

impl Bound {
    /// Nothing.
    pub const ZERO: Self = Self(f64::NEG_INFINITY);

    /// 2^`bits`. NaN counts as the largest bound.
    pub fn from_bits(bits: f64) -> Self {
        Self(bits.min(CEILING))
    }

    /// The base-2 logarithm.
    pub fn bits(self) -> f64 {
        self.0
    }

    /// The smaller of the two.
    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    /// The larger of the two.
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl From<f64> for Bound {
    fn from(value: f64) -> Self {
        Self::from_bits(value.abs().log2())
    }
}

impl<T: Into<Self>> Add<T> for Bound {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let larger = self.0.max(other.0);
        let smaller = self.0.min(other.0);
        if smaller == f64::NEG_INFINITY {
            return Self(larger);
        }
        Self::from_bits(larger + (1.0 + (smaller - larger).exp2()).log2() + ROUNDING)
    }
}

impl<T: Into<Self>> Mul<T> for Bound {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        Self::from_bits(self.0 + other.into().0 + ROUNDING)
    }
}

impl<T: Into<Self>> Div<T> for Bound {
    type Output = Self;

    fn div(self, other: T) -> Self {
        Self::from_bits(self.0 - other.into().0 + ROUNDING)
    }
}

/// The least power of 2^`step_bits` that is at least `value`. It tells little about `value`.
pub fn coarse_ceiling(value: f64, step_bits: u32) -> f64 {
    let step = f64::from(step_bits);
    let power = ((value.log2() / step).ceil() * step).exp2();
    // The logarithm may have rounded down.
    if power < value { power * step.exp2() } else { power }.min(f64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn results_are_just_above_the_truth(a in 1e-30..1e30f64, b in 1e-30..1e30f64) {
            let x = Bound::from(a);
            for (bound, truth) in [(x + b, a + b), (x * b, a * b), (x / b, a / b)] {
                prop_assert!((truth..truth * (1.0 + 1e-9)).contains(&bound.bits().exp2()));
            }
        }
    }

    #[test]
    fn zero_and_overflow_stay_ordered() {
        let huge = (0..2000).fold(Bound::from(4.0), |x, _| x * x);
        assert_eq!(huge.bits(), CEILING);
        assert_eq!(huge * 0.0, Bound::ZERO);
        assert_eq!(Bound::ZERO + Bound::ZERO, Bound::ZERO);
    }
}
