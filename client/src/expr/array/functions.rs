//! Functions and comparisons of CKKS arrays. They close any gaps first, since a gap must hold zero.

use hearth_schemes::ensure;

use super::{Array, Shape, Side};
use crate::{Element, Expr, Operand, Result};

impl<T: Element> Array<T> {
    /// The same values with no gaps between them.
    pub fn compact(&self) -> Result<Self> {
        if self.shape.is_dense() {
            return Ok(self.clone());
        }
        let dense = Shape::dense(self.shape.lengths().into())?;
        Ok(self.derive(self.moved_to(&dense)?, dense))
    }

    /// The array that a `function` of each value gives, such as [`Expr::exp`].
    pub fn map(&self, function: impl FnOnce(&Expr<T>) -> Expr<T>) -> Result<Self> {
        let dense = self.compact()?;
        Ok(dense.derive(function(&dense.numerators), dense.shape.clone()))
    }

    /// The same array, whose values the caller knows to be real, and asserts to be from `low` to `high`.
    pub fn within(&self, low: f64, high: f64) -> Result<Self> {
        self.map(|x| x.cast::<f64>().within(low, high).cast())
    }

    /// The array that a `function` of each value and its counterpart gives, such as [`Expr::maximum`].
    pub fn zip_with(
        &self,
        other: Side<T>,
        function: impl FnOnce(&Expr<T>, Operand<T>) -> Expr<T>,
    ) -> Result<Self> {
        self.check_session(other)?;
        let shape = self.shape.common(other.shape())?;
        let operand = match other {
            Side::Encrypted(array) => array.factor(&shape)?.into(),
            Side::Plain(plain) => plain.factor(&shape),
        };
        Ok(self.derive(function(&self.factor(&shape)?, operand), shape))
    }

    /// The one value that a `function` of all values gives, such as [`Expr::max`].
    pub fn reduce(&self, function: impl FnOnce(&Expr<T>) -> Expr<T>) -> Result<Self> {
        Ok(self.derive(function(&self.compact()?.numerators), Shape::SCALAR))
    }

    /// Replaces each value by the total along one `axis`. A negative axis counts from the last.
    pub fn broadcast_sum(&self, axis: isize) -> Result<Self> {
        let lengths = &self.shape.lengths()[self.shape.axis(axis)?..];
        ensure!(
            lengths.iter().all(|length| length.is_power_of_two()),
            InvalidInput,
            "axis {axis} of the shape {}, and those after it, must be powers of two; pad them with zeros",
            self.shape
        );
        self.map(|x| x.broadcast_sum(lengths[0], lengths[1..].iter().product()))
    }
}
