//! The polynomials of EvalMod, which take t = I + z/ρ to z for any whole I that ModRaise can leave.
//!
//! An even polynomial of degree 30 gives cos(2π(t − 1/4)/8), and three double angles make that sin 2πt.
//! The sine is nearly straight where z lies, and an odd polynomial straightens it further.

use std::f64::consts::TAU;

use super::SPARSE_WEIGHT;
use crate::approximation::chebyshev::{basis, evaluate};
use crate::approximation::{Sample, minimax};
use crate::ir::Interval;

/// The largest magnitude of I, which is a rounded sum of one more term within ±1/2 than the sparse secret
/// has coefficients. Every integer up to it is fitted, so a bootstrap cannot fail.
const MAX_OVERFLOW: i32 = SPARSE_WEIGHT as i32 / 2;

/// What t is divided by, to bring it between −1 and 1.
pub(super) const REACH: f64 = MAX_OVERFLOW as f64 + 0.5;

/// The shift that makes a cosine of the sine.
pub(super) const QUARTER_TURN: f64 = 0.25;

pub(super) const DOUBLE_ANGLES: usize = 3;

/// The coefficients of the cosine's series in T₂.
const COSINE_TERMS: usize = 16;

pub(super) struct Sine {
    /// The cosine, as a series in T₂ of (t − 1/4) over [`REACH`].
    pub cosine: Vec<f64>,
    /// ρ/2π, or the constant that is best in its place: the sine times this is about z.
    pub amplitude: f64,
    /// A series that takes that product nearer to z, if there is one.
    pub straightening: Option<Vec<f64>>,
    /// The mean error of the product over all I. It is taken off, since a sum of slots would add it up.
    pub offset: f64,
    /// The largest error that depends on I.
    pub fit_error: f64,
    /// The largest error that the sine's curve leaves.
    pub curve_error: f64,
}

fn square_of(t: f64) -> f64 {
    2.0 * ((t - QUARTER_TURN) / REACH).powi(2) - 1.0
}

/// Points of z from −1 to 1.
fn messages(steps: i32) -> impl Iterator<Item = f64> + Clone {
    (-steps..=steps).map(move |step| f64::from(step) / f64::from(steps))
}

fn overflows() -> impl Iterator<Item = f64> + Clone {
    (-MAX_OVERFLOW..=MAX_OVERFLOW).map(f64::from)
}

/// The best series near the integers alone, with each error weighed by how the double angles amplify it.
fn fit_cosine(ratio: f64) -> Vec<f64> {
    let mut points: Vec<_> =
        overflows().flat_map(|i| messages(2).map(move |z| i + z / ratio)).collect();
    points.sort_by(|&a, &b| square_of(a).total_cmp(&square_of(b)));
    let sample = |t: f64| {
        let angle = TAU * (t - QUARTER_TURN) / (1 << DOUBLE_ANGLES) as f64;
        let weight = angle.sin().abs().recip();
        let basis = basis(square_of(t)).take(COSINE_TERMS).map(|value| value * weight).collect();
        Sample { basis, target: angle.cos() * weight }
    };
    minimax(&Vec::from_iter(points.into_iter().map(sample)))
}

impl Sine {
    /// The polynomials for this message `ratio`, with a cubic if it `straightens`.
    pub fn new(ratio: f64, straightens: bool) -> Self {
        let straight = ratio / TAU;
        let curve = |z: f64| (z / straight).sin() * straight;
        let terms = if straightens { 2 } else { 1 };
        let sample = |z: f64| Sample {
            basis: basis(curve(z)).skip(1).step_by(2).take(terms).collect(),
            target: z,
        };
        let odd = minimax(&Vec::from_iter(messages(256).filter(|&z| z > 0.0).map(sample)));
        let undoing: Vec<_> = odd.iter().flat_map(|&weight| [0.0, weight]).collect();
        let left = messages(1000).map(|z| evaluate(&undoing, curve(z)) - z);

        let mut sine = Self {
            cosine: fit_cosine(ratio),
            amplitude: if straightens { straight } else { straight * odd[0] },
            curve_error: Interval::around(left).magnitude(),
            straightening: straightens.then_some(undoing),
            offset: 0.0,
            fit_error: 0.0,
        };
        let error = |i: f64, z: f64| (sine.at(i + z / ratio) - (z / straight).sin()) * straight;
        // I is nearly Gaussian.
        let variance = (SPARSE_WEIGHT + 1) as f64 / 12.0;
        let chance = |i: f64| (-i * i / variance / 2.0).exp() / (TAU * variance).sqrt();
        let offset = overflows().map(|i| chance(i) * error(i, 0.0)).sum();
        let errors = overflows().flat_map(|i| messages(16).map(move |z| error(i, z) - offset));
        sine.fit_error = Interval::around(errors).magnitude();
        sine.offset = offset;
        sine
    }

    /// The polynomial that stands for sin 2πt.
    fn at(&self, t: f64) -> f64 {
        (0..DOUBLE_ANGLES).fold(evaluate(&self.cosine, square_of(t)), |y, _| 2.0 * y * y - 1.0)
    }
}

#[test]
fn every_overflow_that_can_happen_is_removed() {
    for (ratio, straightens, bits) in [(1024.0, false, 19.0), (128.0, true, 22.5)] {
        let sine = Sine::new(ratio, straightens);
        let stated = sine.fit_error + sine.curve_error;
        assert!(stated < f64::exp2(-bits), "{stated:e} at a ratio of {ratio}");
        for overflow in -16..=16 {
            for z in messages(50) {
                let curved =
                    sine.at(f64::from(overflow) + z / ratio) * sine.amplitude - sine.offset;
                let found =
                    sine.straightening.as_ref().map_or(curved, |series| evaluate(series, curved));
                assert!((found - z).abs() <= 1.01 * stated, "{found} for {z} beside {overflow}");
            }
        }
    }
}
