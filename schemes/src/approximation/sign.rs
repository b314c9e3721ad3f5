//! The sign function as a chain of odd polynomials, each the best fit on the image of the one before
//! (Lee, Lee, No and Kim, ePrint 2020/834).

use std::sync::{LazyLock, OnceLock};

use super::chebyshev::{basis, evaluate, grid, image};
use super::{Sample, minimax};
use crate::ir::Interval;

/// The degree of every stage but the last, which is the most that four levels allow.
const DEGREE: usize = 15;

/// The highest degree of a last stage. It takes one more level, where another stage would take two.
const MAX_LAST_DEGREE: usize = 31;

/// How far a chain for a given gap may be from ±1, outside that gap.
const TOLERANCE: f64 = 1.0 / (1 << 21) as f64;

/// The most error that a stage's input may have. Past 1, a polynomial grows without bound.
const MAX_NOISE: f64 = 1.0 / 512.0;

/// A stage's input may also be off by only this share of its smallest magnitude.
const NOISE_SHARE: f64 = 1.0 / 16.0;

/// Gaps are rounded down to one of this many sizes in each halving, so that their chains can be kept.
const GAPS_IN_A_BIT: usize = 4;

const SAMPLES: usize = 1024;

/// One polynomial of a chain.
pub(crate) struct Stage {
    /// In the Chebyshev basis.
    pub coefficients: Vec<f64>,
    /// The error that its input may have, if a stage comes before it.
    pub tolerance: f64,
}

/// Polynomials that, one after another, give the sign of a value from −1 to 1.
pub(crate) struct SignChain {
    pub stages: Vec<Stage>,
    /// How far the result is from ±1 outside the gap, at most. Within it, the result lies between them.
    pub error: f64,
    /// How far a value's product with the result is from its magnitude, at most.
    pub magnitude_error: f64,
}

/// The odd polynomial of this `degree` that is nearest to 1 from `low` up to 1, and its image.
fn nearest_to_one(low: f64, degree: usize) -> (Vec<f64>, Interval) {
    let odd = |x: f64| basis(x).take(degree + 1).skip(1).step_by(2).collect();
    let squares = grid(Interval { low: low * low, high: 1.0 }, SAMPLES);
    let samples: Vec<_> = squares.map(|y| Sample { basis: odd(y.sqrt()), target: 1.0 }).collect();
    let coefficients: Vec<_> = minimax(&samples).into_iter().flat_map(|odd| [0.0, odd]).collect();
    let image = image(&coefficients, Interval { low, high: 1.0 }, SAMPLES);
    (coefficients, image)
}

fn distance_from_one(image: Interval) -> f64 {
    image.map(|value| value - 1.0).magnitude()
}

impl SignChain {
    /// The smallest gap is two to the minus this power.
    pub const MAX_GAP_BITS: usize = 16;

    /// The chain for magnitudes of at least `gap`, unless that is too small.
    pub fn for_gap(gap: f64) -> Option<&'static Self> {
        const SIZES: usize = SignChain::MAX_GAP_BITS * GAPS_IN_A_BIT + 1;
        static CHAINS: [OnceLock<SignChain>; SIZES] = [const { OnceLock::new() }; SIZES];
        let size = (-gap.min(0.5).log2() * GAPS_IN_A_BIT as f64).ceil();
        let last_degree = |_, low: f64| {
            let is_enough =
                |&degree: &usize| distance_from_one(nearest_to_one(low, degree).1) <= TOLERANCE;
            // No last stage is enough for values that are still this far apart.
            (low > 0.25).then(|| (3..=MAX_LAST_DEGREE).step_by(2).find(is_enough)).flatten()
        };
        let build = || Self::new((-size / GAPS_IN_A_BIT as f64).exp2(), last_degree);
        CHAINS.get(size as usize).map(|chain| chain.get_or_init(build))
    }

    /// The chain of twelve levels whose [`Self::magnitude_error`] is least.
    pub fn coarse() -> &'static Self {
        static CHAIN: LazyLock<SignChain> = LazyLock::new(|| SignChain::of_length(3, 8.3));
        &CHAIN
    }

    /// The chain of sixteen levels whose [`Self::magnitude_error`] is least.
    pub fn fine() -> &'static Self {
        static CHAIN: LazyLock<SignChain> = LazyLock::new(|| SignChain::of_length(4, 11.4));
        &CHAIN
    }

    fn of_length(length: usize, gap_bits: f64) -> Self {
        Self::new((-gap_bits).exp2(), |before, _| (before + 1 == length).then_some(DEGREE))
    }

    /// Adds stages until `last_degree` gives one for the last. It is told the number of stages so far,
    /// and the smallest magnitude that they leave.
    fn new(gap: f64, last_degree: impl Fn(usize, f64) -> Option<usize>) -> Self {
        let mut stages = Vec::new();
        let mut low = gap;
        let mut tolerance = f64::INFINITY;
        let error = loop {
            if let Some(degree) = last_degree(stages.len(), low) {
                let (coefficients, image) = nearest_to_one(low, degree);
                stages.push(Stage { coefficients, tolerance });
                break distance_from_one(image);
            }
            let (mut coefficients, image) = nearest_to_one(low, DEGREE);
            let shrinkage = (1.0 - MAX_NOISE) / image.high;
            coefficients.iter_mut().for_each(|coefficient| *coefficient *= shrinkage);
            stages.push(Stage { coefficients, tolerance });
            tolerance = MAX_NOISE.min(image.low * shrinkage * NOISE_SHARE);
            low = image.low * shrinkage - tolerance;
        };
        let mut chain = Self { stages, error, magnitude_error: 0.0 };
        let in_the_gap = grid(Interval { low: 0.0, high: gap }, SAMPLES);
        let shortfall = Interval::around(in_the_gap.map(|x| x * (1.0 - chain.at(x)))).magnitude();
        // Noise between the stages moves a value by a small share of the gap.
        chain.magnitude_error = error.max(shortfall * (1.0 + NOISE_SHARE));
        chain
    }

    /// The chain's value.
    pub fn at(&self, x: f64) -> f64 {
        self.stages.iter().fold(x, |value, stage| evaluate(&stage.coefficients, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Points from `low` to 1, evenly spaced in their logarithms.
    fn points(low: f64) -> impl Iterator<Item = f64> {
        (0..=20_000).map(move |step| low.powf(f64::from(step) / 20_000.0))
    }

    #[test]
    fn a_chain_is_near_one_outside_its_gap_and_between_the_signs_inside() {
        for bits in [1, 3, 8, 11, 16] {
            let gap = 0.5f64.powi(bits);
            let chain = SignChain::for_gap(gap).unwrap();
            assert!(chain.error < f64::exp2(-20.2));
            assert!(points(gap).all(|x| (chain.at(x) - 1.0).abs() <= chain.error), "{bits} bits");
            assert!(points(1e-9).all(|x| (0.0..=1.0 + chain.error).contains(&chain.at(x))));
            assert_eq!(chain.at(-0.7), -chain.at(0.7));
        }
        assert!(SignChain::for_gap(1e-5).is_none());
    }

    #[test]
    fn the_chains_for_magnitudes_have_their_precision() {
        for (chain, relu_bits) in [(SignChain::coarse(), 12.1), (SignChain::fine(), 15.0)] {
            let errors = points(1e-9).map(|x| x * chain.at(x) - x);
            assert!(Interval::around(errors).magnitude() <= chain.magnitude_error);
            assert!(
                chain.magnitude_error / 2.0 < f64::exp2(-relu_bits),
                "{}",
                chain.magnitude_error
            );
        }
    }
}
