//! Sums, matrix products and moves of arrays.

use hearth_schemes::ir::{MAX_PLAIN_VALUES, Number};
use hearth_schemes::{Refusal, ensure, refusal};

use super::{Array, PlainArray, Shape, Side};
use crate::{Element, Expr, PublishedMatrix, Result};

/// A result with at most this many values has its gaps closed, since that takes few rotations.
const FEW_VALUES: usize = 32;

/// The axis of the right side that a matrix product sums over: the last but one, if there are two.
fn inner_axis(right: &Shape) -> usize {
    right.lengths().len().saturating_sub(2)
}

/// Refuses sides that make no matrix product, or whose `weights` are a stack of matrices.
fn check_product(left: &Shape, right: &Shape, weights: &Shape) -> Result<(), Refusal> {
    let inner = right.lengths().get(inner_axis(right));
    ensure!(
        inner.is_some() && left.lengths().last() == inner,
        InvalidInput,
        "the shapes {left} and {right} do not make a matrix product"
    );
    ensure!(
        weights.lengths().len() <= 2,
        Unsupported,
        "@ multiplies an encrypted array by a vector or a matrix, and not by the shape {weights}"
    );
    Ok(())
}

impl<T: Element> Array<T> {
    /// The total of all values, or the totals along one `axis`. A negative axis counts from the last.
    pub fn sum(&self, axis: Option<isize>) -> Result<Self> {
        match axis.map(|axis| self.shape.axis(axis)).transpose()? {
            Some(axis) if self.shape.lengths().len() > 1 => {
                self.contract(axis, None, |_, _| T::from_number(Number::ONE))
            }
            _ => Ok(self.derive(self.numerators.sum(), Shape::SCALAR)),
        }
    }

    /// The mean of all values, or the means along one `axis`.
    pub fn mean(&self, axis: Option<isize>) -> Result<Self> {
        let sums = self.sum(axis)?;
        sums.divide(self.shape.size() / sums.shape.size())
    }

    /// Moves the values `steps` places left, cyclically and in row-major order.
    pub fn rotate(&self, steps: i64) -> Result<Self> {
        let dense = Shape::dense(self.shape.lengths().into())?;
        Ok(match steps.rem_euclid(dense.size() as i64) {
            0 => self.clone(),
            steps => self.derive(self.moved_to(&dense)?.rotate(steps), dense),
        })
    }

    /// The matrix product with `other` on the right. Both may be encrypted only if both are vectors.
    pub fn matmul(&self, other: Side<T>) -> Result<Self> {
        check_product(&self.shape, other.shape(), other.shape())?;
        let last = self.shape.lengths().len() - 1;
        let columns = other.shape().lengths().get(1).copied();
        match other {
            _ if last == 0 && columns.is_none() => self.dot(other),
            Side::Plain(weights) => {
                let width = columns.unwrap_or(1);
                let entry = |output, input| weights.numerators[input * width + output];
                self.contract(last, columns, entry)?.over_both(other)
            }
            Side::Encrypted(_) => Err(refusal!(
                Unsupported,
                "both sides of @ can be encrypted only if both are vectors"
            )
            .into()),
        }
    }

    /// The matrix product with `weights` on the left.
    pub fn left_matmul(&self, weights: &PlainArray<T>) -> Result<Self> {
        check_product(&weights.shape, &self.shape, &weights.shape)?;
        let rows = weights.shape.lengths().iter().rev().nth(1).copied();
        let axis = inner_axis(&self.shape);
        let width = self.shape.lengths()[axis];
        if self.shape.lengths().len() == 1 && rows.is_none() {
            return self.dot(Side::Plain(weights));
        }
        let entry = |output, input| weights.numerators[output * width + input];
        self.contract(axis, rows, entry)?.over_both(Side::Plain(weights))
    }

    /// The product of a matrix in the catalog with this vector.
    pub fn published_product(&self, matrix: &PublishedMatrix) -> Result<Self> {
        let weights = Shape::dense(vec![matrix.rows(), matrix.columns()])?;
        check_product(&weights, &self.shape, &weights)?;
        ensure!(
            self.shape.lengths().len() == 1,
            Unsupported,
            "a published matrix multiplies only a vector, and not an array of shape {}",
            self.shape
        );
        let vector = self.moved_to(&Shape::dense(vec![matrix.columns()])?)?;
        Ok(self.derive(vector.published_product(matrix), Shape::dense(vec![matrix.rows()])?))
    }

    fn dot(&self, other: Side<T>) -> Result<Self> {
        let shape = self.common_shape(other)?;
        let product = match other {
            Side::Encrypted(array) => self.factor(&shape)?.dot(array.factor(&shape)?),
            Side::Plain(plain) => self.factor(&shape)?.dot(plain.factor(&shape)),
        };
        self.derive(product, Shape::SCALAR).over_both(other)
    }

    /// The numerators at the positions of `target`, which has as many values.
    pub(super) fn moved_to(&self, target: &Shape) -> Result<Expr<T>> {
        if self.shape.is_dense() && target.is_dense() {
            return Ok(self.numerators.clone());
        }
        let one = T::from_number(Number::ONE);
        let moves = target.positions().into_iter().zip(self.shape.positions());
        let entries: Vec<_> = moves.map(|(to, from)| (to, from, one)).collect();
        Ok(match entries.iter().all(|(to, from, _)| to == from) {
            true => self.numerators.clone(),
            false => self.numerators.sparse_product(target.span(), self.shape.span(), &entries),
        })
    }

    /// Applies a matrix along one `axis`. It has this many `rows`, or is a single row that takes the
    /// axis away, and `entry` gives its value in each row and column.
    ///
    /// Where it can, each result stays in the place of its first term. The whole then has only the
    /// matrix's own diagonals, however long the other axes are.
    fn contract(
        &self,
        axis: usize,
        rows: Option<usize>,
        entry: impl Fn(usize, usize) -> T,
    ) -> Result<Self> {
        let inputs = self.shape.lengths()[axis];
        let outputs = rows.unwrap_or(1);
        let count = self.shape.size().saturating_mul(outputs);
        ensure!(
            count <= MAX_PLAIN_VALUES,
            LimitExceeded,
            "this takes a matrix of {count} entries, and the limit is {MAX_PLAIN_VALUES}; split the \
             array, or publish the matrix"
        );
        let mut target = self.shape.resized(axis, outputs);
        if !self.is_in_a_ring() || outputs > inputs || target.size() <= FEW_VALUES {
            target = Shape::dense(target.lengths().into())?;
        }

        let mut entries = Vec::with_capacity(count);
        let starts = target.without(axis).positions().into_iter();
        for (first_row, first_column) in starts.zip(self.shape.without(axis).positions()) {
            for output in 0..outputs {
                let row = first_row + output * target.strides()[axis];
                let column = |input| first_column + input * self.shape.strides()[axis];
                entries.extend((0..inputs).map(|input| (row, column(input), entry(output, input))));
            }
        }
        let product = self.numerators.sparse_product(target.span(), self.shape.span(), &entries);
        Ok(self.derive(product, if rows.is_some() { target } else { target.without(axis) }))
    }
}
