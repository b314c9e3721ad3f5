//! What the ledger needs to know of a plaintext operand: its norms, and where a matrix is not zero.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::matrix::Pattern;
use super::number::MAX_MAGNITUDE;
use super::{Matrix, Values};
use crate::{Result, ensure};

/// Sums are kept in this many parts, so that they fit vector instructions.
const LANES: usize = 8;

/// How much a plaintext operand can amplify values and errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    /// The largest magnitude of an entry.
    pub largest: f64,
    /// The largest sum of a row's magnitudes.
    pub row_sum: f64,
    /// The largest Euclidean norm of a row.
    pub row_norm: f64,
    /// The operator norm.
    pub operator: f64,
    /// What the largest result is likely to be, for values of about 1.
    pub typical: f64,
}

impl Gain {
    /// The gain of a product with a vector, or of a permutation.
    pub fn diagonal(largest: f64) -> Self {
        Self { largest, row_sum: largest, row_norm: largest, operator: largest, typical: largest }
    }
}

/// A matrix without its entries.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// The number of rows.
    pub rows: usize,
    /// The length of each row.
    pub columns: usize,
    /// Whether every entry is an integer, as the exact schemes need.
    pub is_whole: bool,
    /// Its norms.
    pub gain: Gain,
    /// Ascending runs of `column − row`, outside which every entry is zero.
    pub bands: Vec<Range<i64>>,
}

impl Summary {
    pub(super) fn of(matrix: &Matrix) -> Result<Self> {
        let rows = matrix.rows();
        let columns = matrix.columns();
        if let Pattern::Rotation { steps } = matrix.pattern {
            let bands = runs([steps as i64 - columns as i64, steps as i64]);
            return Ok(Self { rows, columns, is_whole: true, gain: Gain::diagonal(1.0), bands });
        }
        let (real, imaginary) = match matrix.values() {
            Values::Integers(integers) => (integers.iter().map(|&x| x as f64).collect(), &[][..]),
            Values::Reals { real, imaginary } => (Cow::from(real), &imaginary[..]),
        };
        // Only the size of each matters, so real entries can keep their signs.
        let magnitudes: Cow<[f64]> = match imaginary.is_empty() {
            true => Cow::from(&*real),
            false => real.iter().zip(imaginary).map(|(re, &im)| re.hypot(im)).collect(),
        };
        let gain = gain(matrix, &real, imaginary, &magnitudes);
        let is_integers = matches!(matrix.values(), Values::Integers(_));
        ensure!(
            is_integers || (gain.row_sum.is_finite() && gain.largest <= MAX_MAGNITUDE),
            InvalidInput,
            "a number is not finite, or is above {MAX_MAGNITUDE:e}"
        );
        // A larger float may have been rounded from the integer that was meant.
        let is_exact = |part: f64| part.abs() < 2f64.powi(f64::MANTISSA_DIGITS as i32);
        let is_whole = is_integers
            || (real.iter().all(|&part| part.fract() == 0.0 && is_exact(part))
                && imaginary.iter().all(|&part| part == 0.0));
        Ok(Self { rows, columns, is_whole, gain, bands: bands(matrix, &magnitudes) })
    }

    /// Refuses a summary that no matrix could have.
    pub fn check(&self) -> Result<()> {
        Matrix::check_shape(self.rows, self.columns)?;
        let Gain { largest, row_sum, row_norm, operator, typical } = self.gain;
        let norms = [largest, row_sum, row_norm, operator, typical];
        let ends = self.bands.iter().flat_map(|band| [band.start, band.end]);
        let limits = [-(self.rows as i64)].into_iter().chain(ends).chain([self.columns as i64 + 1]);
        ensure!(
            norms.iter().all(|norm| (0.0..=f64::MAX).contains(norm))
                && limits.is_sorted_by(|a, b| a < b),
            InvalidInput,
            "a matrix's summary is malformed"
        );
        Ok(())
    }

    /// The number of differences `column − row` at which the matrix is not zero.
    pub(crate) fn width(&self) -> usize {
        self.bands.iter().map(|band| (band.end - band.start) as usize).sum()
    }
}

/// Joins ascending numbers into runs.
fn runs(numbers: impl IntoIterator<Item = i64>) -> Vec<Range<i64>> {
    let mut runs = Vec::<Range<i64>>::new();
    for number in numbers {
        match runs.last_mut() {
            Some(run) if number <= run.end => run.end = number + 1,
            _ => runs.push(number..number + 1),
        }
    }
    runs
}

fn bands(matrix: &Matrix, magnitudes: &[f64]) -> Vec<Range<i64>> {
    let rows = matrix.rows();
    let columns = matrix.columns();
    if let Some(positions) = matrix.positions() {
        let used = positions.iter().zip(magnitudes).filter(|&(_, &magnitude)| magnitude != 0.0);
        let difference = |position: i64| position % columns as i64 - position / columns as i64;
        let mut differences: Vec<_> =
            used.map(|(&position, _)| difference(position as i64)).collect();
        differences.sort_unstable();
        return runs(differences);
    }
    let mut is_used = vec![false; rows + columns];
    for (row, magnitudes) in magnitudes.chunks(columns).enumerate() {
        for (is_used, &magnitude) in is_used[rows - row..].iter_mut().zip(magnitudes) {
            *is_used |= magnitude != 0.0;
        }
    }
    runs((-(rows as i64)..).zip(is_used).filter_map(|(band, is_used)| is_used.then_some(band)))
}

/// The sum of `term` over the pairs of values from `a` and `b`.
fn sum_over(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (a_lanes, a_rest) = a.as_chunks::<LANES>();
    let (b_lanes, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).chain(sums).sum()
}

fn norm(vector: &[f64]) -> f64 {
    sum_over(vector, vector, |a, b| a * b).sqrt()
}

fn gain(matrix: &Matrix, real: &[f64], imaginary: &[f64], magnitudes: &[f64]) -> Gain {
    let spans = matrix.row_spans();
    let mut gain = Gain::diagonal(0.0);
    for span in &spans {
        let total =
            |parts: &[f64]| parts.get(span.clone()).map_or(0.0, |x| sum_over(x, x, |x, _| x));
        let row = &magnitudes[span.clone()];
        let row_sum = sum_over(row, row, |x, _| x.abs());
        gain.row_sum = if row_sum.is_nan() { f64::INFINITY } else { gain.row_sum.max(row_sum) };
        gain.row_norm = gain.row_norm.max(norm(row));
        gain.typical = gain.typical.max(total(real).hypot(total(imaginary)));
        gain.largest =
            row.iter().fold(gain.largest, |most, x| if x.abs() > most { x.abs() } else { most });
    }
    // Whole numbers and their sums are exact up to here, and may have been rounded down past it.
    let rounded_up = |norm: f64| match norm < 9e15 {
        true => norm,
        false => norm * (1.0 + 2.0 * matrix.columns() as f64 * f64::EPSILON),
    };
    let parts = [real, imaginary].into_iter().filter(|part| !part.is_empty());
    let operator: f64 = parts.map(|part| operator_norm(matrix, &spans, part)).sum();
    Gain {
        largest: rounded_up(gain.largest),
        row_sum: rounded_up(gain.row_sum),
        row_norm: gain.row_norm,
        operator: operator.max(gain.row_norm),
        typical: gain.typical.max(gain.row_norm),
    }
}

/// The largest singular value of the real matrix with these `values`, by power iteration. A start with
/// a share of 1/√columns along its vector gets within columns^(1/32) of it, which the result allows for.
fn operator_norm(matrix: &Matrix, spans: &[Range<usize>], values: &[f64]) -> f64 {
    const ROUNDS: usize = 8;
    const MAX_PARTS: usize = 8;
    let columns = matrix.columns();
    // The parts do not depend on the number of threads, so every machine gets the same figure.
    let parts = (values.len() / columns.max(1 << 16)).clamp(1, MAX_PARTS);
    let rows_in_a_part = spans.len().div_ceil(parts).max(1);
    // Quadratic phases are near to no pattern that a matrix is likely to have.
    let mut vector: Vec<_> = (0..columns).map(|i| ((i * i) as f64).cos()).collect();
    for _ in 0..ROUNDS {
        let length = norm(&vector).max(f64::MIN_POSITIVE);
        let part = |rows| transposed_product(matrix, rows, values, &vector, length);
        let parts: Vec<_> = spans.par_chunks(rows_in_a_part).map(part).collect();
        vector = (0..columns).map(|column| parts.iter().map(|part| part[column]).sum()).collect();
    }
    norm(&vector).sqrt() * (columns as f64).powf(1.0 / (4 * ROUNDS) as f64)
}

/// AᵀA times `vector` over `length`, where A has the rows whose `values` lie in these `spans`.
fn transposed_product(
    matrix: &Matrix,
    spans: &[Range<usize>],
    values: &[f64],
    vector: &[f64],
    length: f64,
) -> Vec<f64> {
    let columns = matrix.columns();
    let mut product = vec![0.0; columns];
    for span in spans {
        let row = &values[span.clone()];
        let Some(positions) = matrix.positions() else {
            let dot = sum_over(row, vector, |a, x| a * x) / length;
            product.iter_mut().zip(row).for_each(|(sum, a)| *sum += a * dot);
            continue;
        };
        let entries = positions[span.clone()].iter().map(|&at| at as usize % columns).zip(row);
        let dot = entries.clone().map(|(column, a)| a * vector[column]).sum::<f64>() / length;
        entries.for_each(|(column, a)| product[column] += a * dot);
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reals(real: Vec<f64>) -> Values {
        Values::Reals { real, imaginary: Vec::new() }
    }

    #[test]
    fn the_operator_norm_is_just_above_the_largest_singular_value() {
        type Entries = fn(usize, usize) -> f64;
        let cases: [(Entries, f64); 3] = [
            (|_, _| 0.5, 32.0),
            (|row, column| if row == column { row as f64 } else { 0.0 }, 63.0),
            (|row, column| if (row & column).count_ones() % 2 == 0 { 1.0 } else { -1.0 }, 8.0),
        ];
        for (entry, expected) in cases {
            let entries = (0..64 * 64).map(|index| entry(index / 64, index % 64)).collect();
            let found = Matrix::dense(64, reals(entries)).unwrap().summary().unwrap().gain.operator;
            assert!((expected..1.2 * expected).contains(&found), "{found} for {expected}");
        }
    }

    #[test]
    fn a_sparse_matrix_has_the_summary_of_its_dense_form() {
        let dense = Matrix::dense(4, reals(vec![0., 3., -4., 0., 0., 0., 0., 0., 1., 0., 0., 2.]));
        let sparse = Matrix::sparse(3, 4, vec![1, 2, 5, 8, 11], reals(vec![3., -4., 0., 1., 2.]));
        for matrix in [dense.unwrap(), sparse.unwrap()] {
            let Summary { bands, gain, is_whole, .. } = matrix.summary().unwrap();
            assert_eq!(bands[..], [-2..-1, 1..3]);
            assert_eq!([gain.largest, gain.row_sum, gain.row_norm], [4.0, 7.0, 5.0]);
            assert!((5.0..5.3).contains(&gain.operator) && *is_whole);
            matrix.summary().unwrap().check().unwrap();
        }
    }

    #[test]
    fn entries_that_are_not_finite_are_refused() {
        for entry in [f64::NAN, f64::INFINITY, 1e31] {
            let matrix = Matrix::dense(1, reals(vec![entry, 1.0])).unwrap();
            assert!(matrix.summary().unwrap_err().message.contains("not finite"));
        }
    }
}
