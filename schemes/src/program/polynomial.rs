//! Polynomials with plaintext coefficients, at the least multiplicative depth.

use super::{Graph, MAX_POLYNOMIAL_DEGREE, Value};
use crate::rlwe::Number;
use crate::{Result, ensure, refusal};

impl Graph<'_> {
    /// `coefficients` start with the constant term.
    pub(super) fn polynomial(&mut self, coefficients: &[Number], value: &Value) -> Result<Value> {
        let (&constant, rest) = coefficients
            .split_first()
            .ok_or_else(|| refusal!(InvalidInput, "a polynomial needs a coefficient"))?;
        let degree = rest.len();
        ensure!(
            degree <= MAX_POLYNOMIAL_DEGREE,
            LimitExceeded,
            "the degree is {degree}; the limit is {MAX_POLYNOMIAL_DEGREE}"
        );
        let mut powers = vec![None; degree + 2];
        powers[1] = Some(value.clone());

        let mut sum = None;
        for (exponent, &coefficient) in coefficients.iter().enumerate().skip(1) {
            if coefficient.magnitude()? != 0.0 {
                let power = self.power(exponent, &mut powers)?;
                let term = self.scale(&power, coefficient)?;
                sum = Some(match sum {
                    Some(sum) => self.add(&sum, &term, false)?,
                    None => term,
                });
            }
        }
        let sum = sum.map_or_else(|| self.scale(value, Number::ZERO), Ok)?;
        self.add_scalar(&sum, constant)
    }

    fn power(&mut self, exponent: usize, known: &mut [Option<Value>]) -> Result<Value> {
        if let Some(power) = &known[exponent] {
            return Ok(power.clone());
        }
        let high = exponent.next_power_of_two() / 2;
        let (a, b) = (self.power(high, known)?, self.power(exponent - high, known)?);
        Ok(known[exponent].insert(self.multiply(&a, &b)?).clone())
    }
}
