//! Plaintext matrices.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use num_complex::Complex64;

use super::{MAX_PLAIN_VALUES, Number, Summary};
use crate::{Refusal, Result, ensure};

/// The most rows, and the most columns.
const MAX_SIDE: usize = 1 << 24;

/// The matrix of a matrix product.
#[derive(Clone, Debug, Hash)]
pub enum Weights {
    /// It travels with the program, and is encoded for each request.
    Inline(Arc<Matrix>),
    /// It is in the server's catalog, and is encoded once.
    Published(Arc<Published>),
}

/// One version of a matrix in the catalog, as far as the ledger needs to know it.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    /// Its name in the catalog.
    pub name: String,
    /// It rises with each change.
    pub version: u64,
    /// A random number, which tells this version from any other that ever had its name and number.
    pub stamp: u64,
    /// Its shape and its norms.
    pub summary: Summary,
}

impl Hash for Published {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (&self.name, self.stamp).hash(state);
    }
}

impl Weights {
    /// Refuses a vector whose `length` is not that of a row.
    pub(crate) fn check_columns(&self, length: usize) -> Result<()> {
        let columns = match self {
            Self::Inline(matrix) => matrix.columns,
            Self::Published(published) => published.summary.columns,
        };
        ensure!(
            length == columns,
            InvalidInput,
            "the matrix has {columns} columns, and the vector {length} values"
        );
        Ok(())
    }

    pub(crate) fn summary(&self) -> Result<&Summary> {
        match self {
            Self::Inline(matrix) => matrix.summary(),
            Self::Published(published) => Ok(&published.summary),
        }
    }
}

/// A long list of plaintext values, in less memory than [`Number`]s take.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Integers.
    Integers(Vec<i128>),
    /// Real or complex numbers.
    Reals {
        /// The real parts.
        real: Vec<f64>,
        /// Empty, or one for each real part.
        imaginary: Vec<f64>,
    },
}

impl Values {
    /// The number of values.
    pub fn count(&self) -> usize {
        match self {
            Self::Integers(integers) => integers.len(),
            Self::Reals { real, .. } => real.len(),
        }
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Integers(integers) => size_of_val(&integers[..]),
            Self::Reals { real, imaginary } => size_of::<f64>() * (real.len() + imaginary.len()),
        }
    }

    pub(crate) fn at(&self, index: usize) -> Number {
        match self {
            Self::Integers(integers) => Number::Integer(integers[index]),
            Self::Reals { real, imaginary } => Number::Complex(Complex64::new(
                real[index],
                imaginary.get(index).copied().unwrap_or(0.0),
            )),
        }
    }

    /// The values in order.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + Clone {
        (0..self.count()).map(|index| self.at(index))
    }

    /// Integers if all of the `numbers` are, and otherwise reals.
    pub fn of(numbers: impl Iterator<Item = Number> + Clone) -> Self {
        let integer = |number| if let Number::Integer(value) = number { Some(value) } else { None };
        if let Some(integers) = numbers.clone().map(integer).collect() {
            return Self::Integers(integers);
        }
        let parts = numbers.map(Number::complex);
        let is_complex = parts.clone().any(|value| value.im != 0.0);
        let imaginary = is_complex.then(|| parts.clone().map(|value| value.im).collect());
        Self::Reals {
            real: parts.map(|value| value.re).collect(),
            imaginary: imaginary.unwrap_or_default(),
        }
    }
}

/// Where a matrix's values are.
#[derive(Debug, Hash)]
pub(super) enum Pattern {
    /// Row by row, in every place.
    Dense,
    /// At these ascending positions, each `row·columns + column`. All other entries are zero.
    Sparse(Vec<u64>),
    /// Row i has a one in column i + `steps`, counted cyclically. There is no list of values.
    Rotation { steps: usize },
}

/// A plaintext matrix.
#[derive(Debug)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    pub(super) pattern: Pattern,
    values: Values,
    summary: OnceLock<Result<Summary>>,
}

impl Hash for Matrix {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (self.rows, self.columns, &self.pattern, self.values.count()).hash(state);
        self.values.numbers().for_each(|number| number.hash(state));
    }
}

impl Matrix {
    fn new(rows: usize, columns: usize, pattern: Pattern, values: Values) -> Result<Self> {
        Self::check_shape(rows, columns)?;
        Ok(Self { rows, columns, pattern, values, summary: OnceLock::new() })
    }

    /// Refuses a shape that no matrix may have.
    pub fn check_shape(rows: usize, columns: usize) -> Result<()> {
        ensure!(rows > 0 && columns > 0, InvalidInput, "a matrix needs a row and a column");
        ensure!(
            rows.max(columns) <= MAX_SIDE,
            LimitExceeded,
            "the matrix is {rows} by {columns}; the limit is {MAX_SIDE} on each side"
        );
        Ok(())
    }

    /// A matrix whose `values` are given row by row.
    pub fn dense(columns: usize, values: Values) -> Result<Self> {
        let count = values.count();
        ensure!(
            count > 0 && count.checked_rem(columns) == Some(0),
            InvalidInput,
            "{count} entries do not make rows of {columns}"
        );
        Self::new(count / columns, columns, Pattern::Dense, values)
    }

    /// A matrix that is zero but for its `values`. Their `positions` ascend, and each is
    /// `row·columns + column`.
    pub fn sparse(
        rows: usize,
        columns: usize,
        positions: Vec<u64>,
        values: Values,
    ) -> Result<Self> {
        Self::check_shape(rows, columns)?;
        let count = values.count();
        ensure!(
            positions.len() == count,
            InvalidInput,
            "the matrix has {count} entries, and {} positions for them",
            positions.len()
        );
        ensure!(
            positions.is_sorted_by(|a, b| a < b)
                && positions.last() < Some(&(rows as u64 * columns as u64)),
            InvalidInput,
            "a matrix's positions must ascend, and lie within its {rows} rows of {columns}"
        );
        Self::new(rows, columns, Pattern::Sparse(positions), values)
    }

    /// The matrix that moves `length` values `steps` places left, cyclically.
    pub(crate) fn rotation(length: usize, steps: usize) -> Result<Self> {
        ensure!(
            length <= MAX_PLAIN_VALUES,
            LimitExceeded,
            "it has {length} entries; the limit is {MAX_PLAIN_VALUES}"
        );
        Self::new(length, length, Pattern::Rotation { steps }, Values::Integers(Vec::new()))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of each row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The values that the matrix was given.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The positions of those values, if the matrix is sparse.
    pub fn positions(&self) -> Option<&[u64]> {
        if let Pattern::Sparse(positions) = &self.pattern { Some(positions) } else { None }
    }

    /// The matrix's shape and norms, which are worked out once. It refuses entries that are not
    /// finite.
    pub fn summary(&self) -> Result<&Summary> {
        self.summary.get_or_init(|| Summary::of(self)).as_ref().map_err(Refusal::clone)
    }

    /// One entry. It is zero outside the matrix.
    pub(crate) fn at(&self, row: usize, column: usize) -> Number {
        if row >= self.rows || column >= self.columns {
            return Number::ZERO;
        }
        let position = row * self.columns + column;
        match &self.pattern {
            Pattern::Dense => self.values.at(position),
            Pattern::Sparse(positions) => (positions.binary_search(&(position as u64)))
                .map_or(Number::ZERO, |index| self.values.at(index)),
            Pattern::Rotation { steps } if column == (row + steps) % self.columns => Number::ONE,
            Pattern::Rotation { .. } => Number::ZERO,
        }
    }

    /// Every entry, row by row.
    pub(crate) fn dense_entries(&self) -> Result<Vec<Number>> {
        let count = self.rows * self.columns;
        ensure!(
            count <= MAX_PLAIN_VALUES,
            LimitExceeded,
            "this takes a matrix of {count} entries, and the limit is {MAX_PLAIN_VALUES}"
        );
        Ok((0..count).map(|index| self.at(index / self.columns, index % self.columns)).collect())
    }

    /// The indices of the values of each row that has some.
    pub(crate) fn row_spans(&self) -> Vec<Range<usize>> {
        let columns = self.columns;
        let Pattern::Sparse(positions) = &self.pattern else {
            let starts = (0..self.values.count()).step_by(columns);
            return starts.map(|start| start..start + columns).collect();
        };
        let rows = positions.chunk_by(|a, b| a / columns as u64 == b / columns as u64);
        let span = |end: &mut usize, row: &[u64]| {
            *end += row.len();
            Some(*end - row.len()..*end)
        };
        rows.scan(0, span).collect()
    }

    /// The product with a vector that has a value for each column, in floating point.
    pub(crate) fn times(&self, vector: &[Complex64]) -> Vec<Complex64> {
        let mut product = vec![Complex64::ZERO; self.rows];
        let positions = self.positions();
        for (index, value) in self.values.numbers().enumerate() {
            let position = positions.map_or(index, |positions| positions[index] as usize);
            product[position / self.columns] += value.complex() * vector[position % self.columns];
        }
        product
    }
}
