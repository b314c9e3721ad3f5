//! Polynomials with plaintext coefficients. Splitting p as high·x^(2^k) + low folds the
//! coefficients into the shallowest factors, so degree d takes only log2(d + 1) levels, rounded up.

use crate::compile::{Lowering, Value};
use crate::ir::{MAX_POLYNOMIAL_DEGREE, Number};
use crate::{Result, ensure};

/// The coefficients without the leading zeros, but at least one.
fn trimmed(coefficients: &[Number]) -> &[Number] {
    &coefficients[..=coefficients.iter().rposition(|number| !number.is_zero()).unwrap_or(0)]
}

impl Lowering<'_> {
    /// `coefficients` start with the constant term.
    pub(crate) fn polynomial(&mut self, coefficients: &[Number], value: &Value) -> Result<Value> {
        ensure!(!coefficients.is_empty(), InvalidInput, "a polynomial needs a coefficient");
        let degree = coefficients.len() - 1;
        ensure!(
            degree <= MAX_POLYNOMIAL_DEGREE,
            LimitExceeded,
            "the degree is {degree}; the limit is {MAX_POLYNOMIAL_DEGREE}"
        );
        let coefficients = match trimmed(coefficients) {
            &[constant] => &[constant, Number::ZERO],
            coefficients => coefficients,
        };
        let mut squares = vec![value.clone()];
        for index in 0..(coefficients.len() - 1).ilog2() as usize {
            squares.push(self.multiply(&squares[index], &squares[index])?);
        }
        self.split_polynomial(coefficients, &squares)
    }

    /// Takes at least two coefficients, and x^(2^k) at each k.
    fn split_polynomial(&mut self, coefficients: &[Number], squares: &[Value]) -> Result<Value> {
        let k = (coefficients.len() - 1).ilog2() as usize;
        let (low, high) = coefficients.split_at(1 << k);
        let product = match trimmed(high) {
            &[constant] => self.scale(&squares[k], constant)?,
            high => self
                .split_polynomial(high, squares)
                .and_then(|high| self.multiply(&high, &squares[k]))?,
        };
        match trimmed(low) {
            [constant] if constant.is_zero() => Ok(product),
            &[constant] => self.add_scalar(&product, constant),
            low => {
                self.split_polynomial(low, squares).and_then(|low| self.add(&product, &low, false))
            }
        }
    }
}
