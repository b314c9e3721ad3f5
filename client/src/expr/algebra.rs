//! Powers and statistics, for any kind of value that can be added and multiplied.

use hearth_schemes::formula::Rational;
use hearth_schemes::{Result, ensure};
use num_traits::One;

/// The highest power.
const MAX_EXPONENT: u32 = 255;

/// The repeated squares of `base` whose product is `base` to the `exponent`, the lowest first.
pub(crate) fn factors_of_power<Value: Clone>(
    base: &Value,
    exponent: u32,
    mut multiply: impl FnMut(&Value, &Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    let mut factors = Vec::new();
    let mut square = base.clone();
    for bit in 0..u32::BITS - exponent.leading_zeros() {
        if bit > 0 {
            square = multiply(&square, &square)?;
        }
        factors.extend((exponent >> bit & 1 == 1).then(|| square.clone()));
    }
    Ok(factors)
}

/// `base` to the `exponent`. Multiplying from the lowest square up gives the least depth.
pub(crate) fn power<Value: Clone>(
    base: &Value,
    exponent: u32,
    mut multiply: impl FnMut(&Value, &Value) -> Result<Value>,
) -> Result<Value> {
    ensure!(
        (1..=MAX_EXPONENT).contains(&exponent),
        InvalidInput,
        "the power must be from 1 to {MAX_EXPONENT}, not {exponent}"
    );
    let factors = factors_of_power(base, exponent, &mut multiply)?;
    factors[1..].iter().try_fold(factors[0].clone(), |product, factor| multiply(&product, factor))
}

/// What a front end must be able to do with its values, to get their statistics.
pub(crate) trait Statistics {
    type Value: Clone;

    fn add(&mut self, x: &Self::Value, y: &Self::Value) -> Result<Self::Value>;

    fn multiply(&mut self, x: &Self::Value, y: &Self::Value) -> Result<Self::Value>;

    /// `weight` times the mean of `x`, over the positions at which `beside` has a value too.
    fn mean_beside(
        &mut self,
        x: &Self::Value,
        beside: &Self::Value,
        weight: &Rational,
    ) -> Result<Self::Value>;

    /// `weight` times the mean of `x`.
    fn mean(&mut self, x: &Self::Value, weight: &Rational) -> Result<Self::Value> {
        self.mean_beside(x, x, weight)
    }

    /// `weight` times the population covariance. That of a value with itself is its variance.
    fn covariance(
        &mut self,
        x: &Self::Value,
        y: &Self::Value,
        weight: &Rational,
    ) -> Result<Self::Value> {
        let product = self.multiply(x, y)?;
        let joint = self.mean(&product, weight)?;
        let left = self.mean_beside(x, y, &-weight)?;
        let right = self.mean_beside(y, x, &Rational::one())?;
        let apart = self.multiply(&left, &right)?;
        self.add(&joint, &apart)
    }
}

#[test]
fn every_power_is_right_at_the_least_depth() {
    // A value is its exponent and its depth.
    let multiply = |a: &(u32, u32), b: &(u32, u32)| Ok((a.0 + b.0, a.1.max(b.1) + 1));
    for exponent in 1..=MAX_EXPONENT {
        let least_depth = exponent.next_power_of_two().ilog2();
        assert_eq!(power(&(1, 0), exponent, multiply), Ok((exponent, least_depth)));
    }
    assert!(power(&(1, 0), 0, multiply).is_err());
}
