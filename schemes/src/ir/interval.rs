//! Closed intervals of real numbers.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::Real;
use crate::{Result, ensure};

/// The real numbers from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The least of them.
    pub low: f64,
    /// The greatest of them.
    pub high: f64,
}

impl Interval {
    /// From −1 to 1, where Chebyshev polynomials stay small.
    pub const STANDARD: Self = Self::symmetric(1.0);

    /// The interval from `-magnitude` to `magnitude`.
    pub const fn symmetric(magnitude: f64) -> Self {
        Self { low: -magnitude, high: magnitude }
    }

    /// Refuses ends that are not finite, or not in order.
    pub fn check(self) -> Result<()> {
        let Self { low, high } = self;
        ensure!(
            low.is_finite() && high.is_finite() && low <= high,
            InvalidInput,
            "an interval goes from a finite number up to another, and not from {low} to {high}"
        );
        Ok(())
    }

    /// The smallest interval that holds all of the `values`, of which there must be one. What has
    /// overflowed counts as the largest float.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let empty = Self { low: f64::MAX, high: f64::MIN };
        values.into_iter().fold(empty, |interval, value| match value.clamp(f64::MIN, f64::MAX) {
            value if value.is_nan() => Self::symmetric(f64::MAX),
            value => Self { low: interval.low.min(value), high: interval.high.max(value) },
        })
    }

    /// The largest magnitude in the interval.
    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// Its two ends.
    pub(crate) fn ends(self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// The point halfway between its ends.
    pub fn centre(self) -> f64 {
        self.low / 2.0 + self.high / 2.0
    }

    /// Half of its length.
    pub fn radius(self) -> f64 {
        self.high / 2.0 - self.low / 2.0
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The interval with `margin` more at each end.
    pub fn widened(self, margin: f64) -> Self {
        Self::around([self.low - margin, self.high + margin])
    }

    /// The smallest interval that holds this one and `value`.
    pub fn including(self, value: f64) -> Self {
        Self::around([self.low, self.high, value])
    }

    /// The image under a function that never turns back.
    pub fn map(self, monotone: impl Fn(f64) -> f64) -> Self {
        Self::around(self.ends().map(monotone))
    }

    /// Where `value` lands when this interval is mapped onto [`Self::STANDARD`].
    pub(crate) fn standardise(self, value: f64) -> f64 {
        (value - self.centre()) / self.radius()
    }
}

impl Hash for Interval {
    fn hash<State: Hasher>(&self, state: &mut State) {
        self.ends().map(Real).hash(state);
    }
}

/// Each end has up to four digits.
impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = self.ends().map(|end| format!("{end:.3e}").parse().unwrap_or(end) + 0.0);
        write!(formatter, "{low:?} to {high:?}")
    }
}
