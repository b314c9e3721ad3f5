//! The best fit in the worst case, on a finite set of points, by Remez's exchange.

const MAX_EXCHANGES: usize = 500;

/// The exchange stops once no error is more than this share above the reference's.
const LEVELLED: f64 = 1e-6;

/// One point of a fit. Its weight has been multiplied into both parts.
pub(crate) struct Sample {
    /// The value of each basis function.
    pub basis: Vec<f64>,
    pub target: f64,
}

impl Sample {
    fn error(&self, coefficients: &[f64]) -> f64 {
        self.target - self.basis.iter().zip(coefficients).map(|(a, b)| a * b).sum::<f64>()
    }
}

/// The coefficients whose largest error over the `samples` is least. The samples are in order along the
/// line, and there are more of them than basis functions.
pub(crate) fn minimax(samples: &[Sample]) -> Vec<f64> {
    let unknowns = samples[0].basis.len();
    let mut reference: Vec<_> =
        (0..=unknowns).map(|i| i * (samples.len() - 1) / unknowns).collect();
    let mut coefficients = Vec::new();
    for _ in 0..MAX_EXCHANGES {
        // At the reference, the errors have one size and alternate.
        let equation = |(&index, sign): (&usize, f64)| {
            [&samples[index].basis[..], &[sign, samples[index].target]].concat()
        };
        let signs = [1.0, -1.0].into_iter().cycle();
        coefficients = solve(reference.iter().zip(signs).map(equation).collect());
        let level = coefficients.pop().unwrap_or_default();

        let errors = samples.iter().map(|sample| sample.error(&coefficients)).enumerate();
        let (worst, error) =
            errors.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).unwrap_or_default();
        if error.abs() <= level.abs() * (1.0 + LEVELLED) || reference.contains(&worst) {
            break;
        }
        exchange(&mut reference, worst, error * level >= 0.0);
    }
    coefficients
}

/// Brings the `worst` point into the reference, so that the errors still alternate. Its error has the
/// sign of the first point's if `is_like_first`.
fn exchange(reference: &mut Vec<usize>, worst: usize, is_like_first: bool) {
    let is_like = |place: usize| place.is_multiple_of(2) == is_like_first;
    let place = reference.partition_point(|&index| index < worst);
    if place < reference.len() && is_like(place) {
        reference[place] = worst;
    } else if place > 0 && is_like(place - 1) {
        reference[place - 1] = worst;
    } else if place == 0 {
        reference.pop();
        reference.insert(0, worst);
    } else {
        reference.remove(0);
        reference.push(worst);
    }
}

/// Solves linear equations, each given by its factors and then its right side.
fn solve(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    let count = rows.len();
    for column in 0..count {
        let size = |row: &usize| rows[*row][column].abs();
        let pivot = (column..count).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(column);
        rows.swap(column, pivot);
        let (done, later) = rows.split_at_mut(column + 1);
        for row in later {
            let factor = row[column] / done[column][column];
            row.iter_mut().zip(&done[column]).for_each(|(own, above)| *own -= factor * above);
        }
    }
    let mut solution = vec![0.0; count];
    for (index, row) in rows.iter().enumerate().rev() {
        let known: f64 = row.iter().zip(&solution).skip(index + 1).map(|(a, b)| a * b).sum();
        solution[index] = (row[count] - known) / row[index];
    }
    solution
}

#[test]
fn the_best_fit_to_a_power_leaves_a_chebyshev_polynomial() {
    let points = (0..=2000).map(|step| f64::from(step) / 1000.0 - 1.0);
    let sample = |x: f64| Sample { basis: vec![1.0, x, x * x, x.powi(3)], target: x.powi(4) };
    let found = minimax(&Vec::from_iter(points.map(sample)));
    // T₄/8 = x⁴ − x² + 1/8.
    assert!(
        found.iter().zip([-0.125, 0.0, 1.0, 0.0]).all(|(a, b)| (a - b).abs() < 1e-5),
        "{found:?}"
    );
}
