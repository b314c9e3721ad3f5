//! Matrix products of arrays.

use hearth_schemes::{Refusal, ensure};

use super::moves::{FEW_VALUES, check_entries};
use super::{Array, PlainArray, Shape, Side};
use crate::{Element, Expr, PublishedMatrix, Result};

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
    /// Moves the values `steps` places left, cyclically and in row-major order.
    pub fn rotate(&self, steps: i64) -> Result<Self> {
        let dense = Shape::dense(self.shape.lengths().into())?;
        Ok(match steps.rem_euclid(dense.size() as i64) {
            0 => self.clone(),
            steps => self.derive(self.moved_to(&dense)?.rotate(steps), dense),
        })
    }

    /// The matrix product with `other` on the right.
    pub fn matmul(&self, other: Side<T>) -> Result<Self> {
        check_product(&self.shape, other.shape(), other.shape())?;
        let last = self.shape.lengths().len() - 1;
        let inputs = self.shape.lengths()[last];
        let columns = other.shape().lengths().get(1).copied();
        match other {
            _ if last == 0 && columns.is_none() => self.dot(other),
            Side::Plain(weights) => {
                let width = columns.unwrap_or(1);
                let term =
                    |output, input| Some((input, weights.numerators[input * width + output]));
                self.contract(last, columns, inputs, term)?.over_both(other)
            }
            Side::Encrypted(_) if columns.is_none() => self.multiply(other)?.sum(Some(-1)),
            Side::Encrypted(right) if last == 0 => {
                let column = self.take(vec![inputs, 1], &Vec::from_iter((0..inputs).map(Some)))?;
                column.multiply(Side::Encrypted(right))?.sum(Some(0))
            }
            Side::Encrypted(right) => self.outer_products(right)?.over_both(other),
        }
    }

    /// The sum of the products of each column of this array with that row of the matrix on the `right`.
    fn outer_products(&self, right: &Self) -> Result<Self> {
        self.check_session(Side::Encrypted(right))?;
        let last = self.shape.lengths().len() - 1;
        let [inputs, columns] = [0, 1].map(|axis| right.shape.lengths()[axis]);
        let lengths = |width| self.shape.resized(last, width).lengths().to_vec();
        // Rows that stay in their places take few diagonals.
        let target = Shape::dense(lengths(inputs.max(columns)))?.resized(last, columns);
        check_entries(target.size().saturating_mul(2 * inputs))?;
        let product = |input: usize| -> Result<Expr<T>> {
            let picks = (input..self.shape.size()).step_by(inputs).map(Some);
            let column = self.take(lengths(1), &Vec::from_iter(picks))?;
            let picks = (input * columns..).take(columns).map(Some);
            let row = right.take(vec![columns], &Vec::from_iter(picks))?;
            Ok(column.moved_to(&target)? * row.moved_to(&target)?)
        };
        let total =
            (1..inputs).try_fold(product(0)?, |total, input| product(input).map(|x| total + x))?;
        Ok(self.derive(total, target))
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
        let term = |output, input| Some((input, weights.numerators[output * width + input]));
        self.contract(axis, rows, width, term)?.over_both(Side::Plain(weights))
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

    /// Applies a matrix along one `axis`. It has this many `rows`, or is a single row that takes the axis
    /// away. A row has up to this many `terms`, and `term` gives the column and the value of each.
    ///
    /// Where it can, each result stays in the place of its first term. The whole then has only the
    /// matrix's own diagonals, however long the other axes are.
    pub(super) fn contract(
        &self,
        axis: usize,
        rows: Option<usize>,
        terms: usize,
        term: impl Fn(usize, usize) -> Option<(usize, T)>,
    ) -> Result<Self> {
        let inputs = self.shape.lengths()[axis];
        let outputs = rows.unwrap_or(1);
        check_entries((self.shape.size() / inputs).saturating_mul(outputs).saturating_mul(terms))?;
        let mut target = self.shape.resized(axis, outputs);
        if !self.is_in_a_ring() || outputs > inputs || target.size() <= FEW_VALUES {
            target = Shape::dense(target.lengths().into())?;
        }

        let source = self.unrepeated_source();
        let dense = Shape::dense(self.shape.lengths().into())?;
        let mut entries = Vec::new();
        let starts = target.without(axis).positions().into_iter();
        for (first_row, first) in starts.zip(dense.without(axis).positions()) {
            for output in 0..outputs {
                let row = first_row + output * target.strides()[axis];
                let entry = |(input, value): (usize, T)| {
                    Some((row, source.positions[first + input * dense.strides()[axis]]?, value))
                };
                entries.extend((0..terms).filter_map(|index| entry(term(output, index)?)));
            }
        }
        let product = source.vector.sparse_product(target.span(), source.span, &entries);
        Ok(self.derive(product, if rows.is_some() { target } else { target.without(axis) }))
    }
}
