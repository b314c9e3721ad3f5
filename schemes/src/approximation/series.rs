//! Fitting a Chebyshev series to a smooth function.

use super::chebyshev::{evaluate, grid, interpolate};
use crate::ir::{Interval, MAX_MAGNITUDE, MAX_SERIES_DEGREE, Series};
use crate::{Refusal, Result, ensure};

/// The most points that a function is interpolated at. It is checked at as many more.
const MAX_NODES: usize = 2048;

/// A function that is known to have no narrow features is first tried at this many.
const FEW_NODES: usize = 128;

/// A caller's own function is fitted to this many bits of its largest value.
const DEFAULT_BITS: f64 = 21.0;

/// A coefficient below this share of the largest value is only the rounding of a zero.
const NEGLIGIBLE: f64 = 1e-14;

/// A caller's function that no series follows to this share of its variation is not smooth.
const ROUGHEST: f64 = 1.0 / 64.0;

/// A function at the points of a [`grid`], and the polynomial through every other one of them.
struct Interpolant {
    coefficients: Vec<f64>,
    /// The largest error at the other points.
    residual: f64,
    largest: f64,
}

impl Interpolant {
    fn new<Error: From<Refusal>>(
        function: &mut impl FnMut(f64) -> std::result::Result<f64, Error>,
        interval: Interval,
        nodes: usize,
    ) -> std::result::Result<Self, Error> {
        let mut values = Vec::with_capacity(2 * nodes + 1);
        for x in grid(interval, 2 * nodes) {
            let value = function(x)?;
            ensure!(
                value.abs() <= MAX_MAGNITUDE,
                RangeExceeded,
                "the values may be from {interval}, and at {x:.4e} the function is {value:.1e}"
            );
            values.push(value);
        }
        let coefficients = interpolate(&Vec::from_iter(values.iter().copied().skip(1).step_by(2)));
        let checks = grid(Interval::STANDARD, 2 * nodes).zip(&values).step_by(2);
        let errors = checks.map(|(x, value)| evaluate(&coefficients, x) - value);
        let residual = Interval::around(errors).magnitude();
        Ok(Self { coefficients, residual, largest: Interval::around(values).magnitude() })
    }

    /// The shortest part that leaves out at most `tolerance`, or else the part up to `max_degree`.
    fn truncated(self, interval: Interval, tolerance: f64, max_degree: usize) -> Series {
        let Self { mut coefficients, residual, largest } = self;
        let mut left_out = 0.0;
        while let [_, .., last] = coefficients[..]
            && (left_out + last.abs() <= tolerance || coefficients.len() > max_degree + 1)
        {
            left_out += last.abs();
            coefficients.pop();
        }
        // An odd or an even function then needs only half of the powers.
        for coefficient in &mut coefficients {
            if coefficient.abs() < NEGLIGIBLE * largest {
                left_out += std::mem::take(coefficient).abs();
            }
        }
        Series { interval, coefficients, error: left_out + 2.0 * residual + NEGLIGIBLE * largest }
    }
}

impl Series {
    /// The series of a smooth `function` on `interval`. Its error is measured at 4097 points, so it
    /// cannot know of a spike that lies between two of them.
    pub fn fit<Error: From<Refusal>>(
        mut function: impl FnMut(f64) -> std::result::Result<f64, Error>,
        interval: Interval,
    ) -> std::result::Result<Self, Error> {
        interval.check()?;
        let interval = match interval.radius() {
            0.0 => interval.widened(interval.magnitude().max(1.0) / 1024.0),
            _ => interval,
        };
        let interpolant = Interpolant::new(&mut function, interval, MAX_NODES)?;
        let largest = interpolant.largest;
        let variation: f64 = interpolant.coefficients[1..].iter().map(|weight| weight.abs()).sum();
        let series =
            interpolant.truncated(interval, largest / DEFAULT_BITS.exp2(), MAX_SERIES_DEGREE);
        ensure!(
            series.error
                <= (ROUGHEST * variation.min(largest)).max(2.0 * largest / DEFAULT_BITS.exp2()),
            InvalidInput,
            "the function is not smooth from {interval}, or that is too wide: a series of degree {MAX_SERIES_DEGREE} is \
             still {:.1e} away from it",
            series.error
        );
        Ok(series)
    }

    /// The shortest series that is within `tolerance` of a `function` with no narrow features, or else
    /// the one of `max_degree`.
    pub fn fit_within(
        function: impl Fn(f64) -> f64,
        interval: Interval,
        tolerance: f64,
        max_degree: usize,
    ) -> Result<Self> {
        let mut function = |x| Ok::<_, Refusal>(function(x));
        let mut nodes = FEW_NODES;
        loop {
            let interpolant = Interpolant::new(&mut function, interval, nodes)?;
            if interpolant.residual <= tolerance / 64.0 || nodes == MAX_NODES {
                return Ok(interpolant.truncated(interval, tolerance, max_degree));
            }
            nodes *= 4;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(function: fn(f64) -> f64, low: f64, high: f64) -> Result<Series> {
        Series::fit(|x| Ok(function(x)), Interval { low, high })
    }

    #[test]
    fn the_stated_error_covers_points_that_were_not_sampled() {
        let functions: [fn(f64) -> f64; 4] =
            [|x| (5.0 * x).sin(), |x| (-900.0 * x * x).exp(), f64::abs, |x| x.powi(3)];
        for function in functions {
            let series = fit(function, -1.0, 2.0).unwrap();
            for x in (0..=9999).map(|step| 3.0 * f64::from(step) / 9999.0 - 1.0) {
                let found = evaluate(&series.coefficients, series.interval.standardise(x));
                assert!((found - function(x)).abs() <= series.error, "at {x}");
            }
        }
        assert_eq!(fit(|x| x.powi(3), -1.0, 2.0).unwrap().coefficients.len(), 4);
    }

    #[test]
    fn jumps_and_poles_are_refused() {
        assert!(fit(f64::signum, -1.0, 2.0).unwrap_err().message.contains("not smooth"));
        assert!(fit(f64::floor, 99_990.0, 100_010.0).unwrap_err().message.contains("not smooth"));
        assert!(fit(f64::ln, -1.0, 2.0).unwrap_err().message.contains("the function is NaN"));
    }
}
