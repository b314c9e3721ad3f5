//! Plaintext operands of encrypted arrays.

use hearth_schemes::formula::Rational;
use hearth_schemes::ir::Number;
use hearth_schemes::{Result, ensure};
use num_bigint::{BigInt, BigUint};
use num_traits::{One, Zero};

use super::Shape;
use crate::expr::fraction::weight;
use crate::{Element, Operand};

/// An array in the clear: numerators in row-major order, over one denominator.
#[derive(Clone)]
pub struct PlainArray<T> {
    pub(super) numerators: Vec<T>,
    pub(super) shape: Shape,
    pub(super) unit: Rational,
}

/// The unit that numerators over this `denominator` count.
pub(super) fn unit_of<T: Element>(denominator: BigUint) -> Result<Rational> {
    ensure!(
        denominator.is_one() || (T::IS_EXACT && !denominator.is_zero()),
        InvalidInput,
        "a denominator is above zero, and is 1 unless the numerators are integers"
    );
    Ok(Rational::new(BigInt::one(), denominator.into()))
}

impl<T: Element> PlainArray<T> {
    /// An array whose axes have these `lengths`.
    pub fn new(numerators: Vec<T>, lengths: Vec<usize>, denominator: BigUint) -> Result<Self> {
        let shape = Shape::dense(lengths)?;
        let count = numerators.len();
        ensure!(
            count == shape.size(),
            InvalidInput,
            "{count} values do not have the shape {shape}"
        );
        Ok(Self { numerators, shape, unit: unit_of::<T>(denominator)? })
    }

    /// One value, whose numerator counts this `unit`.
    pub(super) fn scalar(numerator: T, unit: Rational) -> Self {
        Self { numerators: vec![numerator], shape: Shape::SCALAR, unit }
    }

    /// The only numerator, if there is just one and it is real.
    pub(super) fn as_scalar(&self) -> Option<T> {
        let &[only] = &self.numerators[..] else { return None };
        (only.to_number().complex().im == 0.0).then_some(only)
    }

    /// The same values, counted in a `unit` that divides their own.
    pub(super) fn in_unit(&self, unit: &Rational) -> Result<Self> {
        if *unit == self.unit {
            return Ok(self.clone());
        }
        let factor = (&self.unit / unit).to_integer();
        let scaled = |numerator: &T| weight(&(&factor * numerator.to_number().integer()?));
        let numerators = self.numerators.iter().map(scaled).collect::<Result<_>>()?;
        Ok(Self { numerators, shape: self.shape.clone(), unit: unit.clone() })
    }

    /// The numerators, broadcast to the positions of `target`.
    pub(super) fn spread(&self, target: &Shape) -> Vec<T> {
        let mut vector = vec![T::from_number(Number::ZERO); target.span()];
        let sources = self.shape.broadcast_positions(target);
        for (position, source) in target.positions().into_iter().zip(sources) {
            vector[position] = self.numerators[source];
        }
        vector
    }

    /// The operand of a product with a vector that is laid out as `target`.
    pub(super) fn factor(&self, target: &Shape) -> Operand<T> {
        self.as_scalar().map_or_else(|| (&self.spread(target)).into(), Operand::from)
    }

    /// The operand of a sum with such a vector. A scalar would fill its gaps.
    pub(super) fn addend(&self, target: &Shape) -> Operand<T> {
        if target.is_dense() { self.factor(target) } else { (&self.spread(target)).into() }
    }
}
