//! Plaintext values.

use std::hash::{Hash, Hasher};

use num_complex::Complex64;

use crate::{Result, ensure, refusal};

/// Keeps every product of a number and a scale finite.
pub(crate) const MAX_MAGNITUDE: f64 = 1e30;

/// A float in a program, which is told from others by its bits.
#[derive(Clone, Copy, Debug)]
pub struct Real(pub f64);

impl Hash for Real {
    fn hash<State: Hasher>(&self, state: &mut State) {
        self.0.to_bits().hash(state);
    }
}

/// A plaintext value. The exact schemes take only whole ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer.
    Integer(i128),
    /// A real or complex number.
    Complex(Complex64),
}

impl Default for Number {
    fn default() -> Self {
        Self::ZERO
    }
}

impl zeroize::DefaultIsZeroes for Number {}

impl Hash for Number {
    fn hash<State: Hasher>(&self, state: &mut State) {
        match *self {
            Self::Integer(value) => (0u8, value).hash(state),
            Self::Complex(value) => (1u8, value.re.to_bits(), value.im.to_bits()).hash(state),
        }
    }
}

impl Number {
    /// Zero.
    pub const ZERO: Self = Self::Integer(0);
    /// One.
    pub const ONE: Self = Self::Integer(1);

    /// The value, if it is whole.
    pub fn integer(self) -> Result<i128> {
        match self {
            Self::Integer(value) => Ok(value),
            Self::Complex(Complex64 { re, im: 0.0 })
                if re.fract() == 0.0 && re.abs() <= MAX_MAGNITUDE =>
            {
                Ok(re as i128)
            }
            Self::Complex(_) => {
                Err(refusal!(InvalidInput, "this scheme takes only integers; ckks takes fractions"))
            }
        }
    }

    /// The value, rounded if it is a large integer.
    pub fn complex(self) -> Complex64 {
        match self {
            Self::Integer(value) => (value as f64).into(),
            Self::Complex(value) => value,
        }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.complex() == Complex64::ZERO
    }

    /// The value with its sign changed.
    pub fn negated(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.saturating_neg()),
            Self::Complex(value) => Self::Complex(-value),
        }
    }

    /// At least the absolute value. Refuses NaN and what is absurdly large.
    pub fn magnitude(self) -> Result<f64> {
        let magnitude = self.complex().norm();
        ensure!(
            magnitude <= MAX_MAGNITUDE || matches!(self, Self::Integer(_)),
            InvalidInput,
            "a number is not finite, or is above {MAX_MAGNITUDE:e}"
        );
        Ok(round_up(magnitude))
    }

    /// The largest magnitude among `numbers`.
    pub fn largest(numbers: &[Self]) -> Result<f64> {
        numbers.iter().try_fold(0.0, |largest, number| Ok(number.magnitude()?.max(largest)))
    }
}

/// Makes up for the rounding of one operation on whole numbers, which are exact below 2^53.
pub(crate) fn round_up(magnitude: f64) -> f64 {
    if magnitude < 9e15 { magnitude } else { magnitude.next_up().min(f64::MAX) }
}
