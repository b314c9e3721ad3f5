//! Polynomials in the Chebyshev basis, given by the weights of T₀, T₁ and so on.

use std::f64::consts::PI;

use crate::ir::Interval;

/// The value at `x`, by Clenshaw's recurrence.
pub(crate) fn evaluate(coefficients: &[f64], x: f64) -> f64 {
    let Some((constant, others)) = coefficients.split_first() else { return 0.0 };
    let step = |[next, after]: [f64; 2], weight: &f64| [weight + 2.0 * x * next - after, next];
    let [next, after] = others.iter().rfold([0.0; 2], step);
    constant + x * next - after
}

/// T₀(x), T₁(x) and so on.
pub(crate) fn basis(x: f64) -> impl Iterator<Item = f64> {
    let step = move |&[own, next]: &[f64; 2]| Some([next, 2.0 * x * next - own]);
    std::iter::successors(Some([1.0, x]), step).map(|[own, _]| own)
}

/// The coefficients without the leading zeros, but at least one.
pub(crate) fn trimmed(coefficients: &[f64]) -> &[f64] {
    &coefficients[..=coefficients.iter().rposition(|&weight| weight != 0.0).unwrap_or(0)]
}

pub(crate) fn derivative(coefficients: &[f64]) -> Vec<f64> {
    let mut slopes = vec![0.0; coefficients.len() + 1];
    for degree in (1..coefficients.len()).rev() {
        slopes[degree - 1] = slopes[degree + 1] + 2.0 * degree as f64 * coefficients[degree];
    }
    slopes[0] /= 2.0;
    trimmed(&slopes).into()
}

/// The quotient and the remainder of a division by T at `degree`, which is at least half of their own.
pub(crate) fn divide(coefficients: &[f64], degree: usize) -> [Vec<f64>; 2] {
    let (low, high) = coefficients.split_at(degree);
    let mut quotient = high.to_vec();
    let mut remainder = low.to_vec();
    // T(m + k) = 2·T(m)·T(k) − T(m − k).
    for (offset, weight) in high.iter().enumerate().skip(1) {
        quotient[offset] *= 2.0;
        remainder[degree - offset] -= weight;
    }
    [quotient, remainder]
}

/// The ends of an interval and the points between that cut it into this many `steps`, ascending. They
/// crowd towards the ends, as a polynomial's extremes do.
pub(crate) fn grid(interval: Interval, steps: usize) -> impl Iterator<Item = f64> {
    (0..=steps).map(move |step| {
        let point = interval.centre() - interval.radius() * (PI * step as f64 / steps as f64).cos();
        point.clamp(interval.low, interval.high)
    })
}

/// An interval that holds all of a polynomial's values on `interval`. It is sampled `density` times for
/// each degree, and the bound of Ehlich and Zeller covers what lies between the samples.
pub(crate) fn image(coefficients: &[f64], interval: Interval, density: usize) -> Interval {
    let points = grid(interval, density * coefficients.len());
    let sampled = Interval::around(points.map(|x| evaluate(coefficients, x)));
    sampled.widened(sampled.radius() * (1.0 / (PI / 2.0 / density as f64).cos() - 1.0))
}

/// The polynomial that has these `values` at the roots of a Chebyshev polynomial, in ascending order.
pub(crate) fn interpolate(values: &[f64]) -> Vec<f64> {
    let count = values.len();
    let turn = 4 * count;
    let cosines: Vec<_> = (0..turn).map(|i| (2.0 * PI * i as f64 / turn as f64).cos()).collect();
    let coefficient = |degree: usize| {
        let angles = (1..).step_by(2).map(|odd| degree * odd % turn);
        let sum: f64 = values.iter().rev().zip(angles).map(|(y, angle)| y * cosines[angle]).sum();
        sum / count as f64 * if degree == 0 { 1.0 } else { 2.0 }
    };
    (0..count).map(coefficient).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(coefficients: &[f64], x: f64) -> f64 {
        (0..).zip(coefficients).map(|(k, weight)| weight * (f64::from(k) * x.acos()).cos()).sum()
    }

    proptest! {
        #[test]
        fn the_algebra_agrees_with_cosines(
            series in prop::collection::vec(-1.0..1.0f64, 9..=16),
            x in -0.99..0.99f64,
        ) {
            let value = by_definition(&series, x);
            prop_assert!((evaluate(&series, x) - value).abs() < 1e-12);
            let bounds = image(&series, Interval::STANDARD, 4);
            prop_assert!(bounds.low <= value && value <= bounds.high);

            let rise = by_definition(&series, x + 1e-6) - by_definition(&series, x - 1e-6);
            prop_assert!((evaluate(&derivative(&series), x) - rise / 2e-6).abs() < 1e-5);

            let [quotient, remainder] = divide(&series, 8).map(|part| evaluate(&part, x));
            prop_assert!((quotient * basis(x).nth(8).unwrap() + remainder - value).abs() < 1e-12);

            let roots = grid(Interval::STANDARD, 32).skip(1).step_by(2);
            let found = interpolate(&Vec::from_iter(roots.map(|x| by_definition(&series, x))));
            prop_assert!(found.iter().zip(&series).all(|(a, b)| (a - b).abs() < 1e-12));
        }
    }
}
