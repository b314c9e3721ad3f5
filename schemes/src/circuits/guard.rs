//! Ranges that a caller asserts, and the guard that lets the key's holder check them.
//!
//! With the asserted interval mapped onto that from −1 to 1, the square of a Chebyshev polynomial is at
//! most 1 inside it, and soars outside. A program adds all such squares into one ciphertext of two limbs,
//! its *guard*, which travels with every result. The server cannot read it.

use hearth_kernels::ring::Combination;

use super::combination::{Scaled, Sum};
use super::conceal::cannot_conceal;
use crate::compile::{Lowering, NodeId, Value};
use crate::ir::Interval;
use crate::rlwe::ckks::{Domain, Estimate, TAIL, forget_primes, rescale};
use crate::rlwe::{Bound, Context};
use crate::{Result, ensure};

/// The most assertions that one guard can add up, counting each ciphertext.
pub const MAX_GUARDS: u32 = 1 << 16;

/// A guard passes up to this many times its assertions, which leaves room for its noise.
const ALLOWANCE: f64 = 1.25;

/// The limbs of a guard. Its last product is not rescaled, which leaves it room for large values.
pub const GUARD_LIMBS: usize = 2;

/// What a guard's values are multiplied by.
pub const GUARD_SCALE: f64 = (1u64 << 50) as f64;

/// The fewest bits in a guard's primes. A value that wraps around those has so much noise that it cannot
/// come out small in every slot, even if all of them hold it.
const LEAST_BITS: f64 = 83.9;

/// The polynomial's degree is two to one of these powers. A higher one watches more closely.
const DOUBLINGS: std::ops::RangeInclusive<usize> = 4..=8;

/// A guard is sure to pass values that are outside their interval by this share of its margin.
const SLACK_SHARE: f64 = 1.0 / 24.0;

impl Context {
    /// The most that a slot of a guard holds, if all of this many `assertions` are true.
    pub fn guard_limit(&self, assertions: u32) -> f64 {
        ALLOWANCE * f64::from(assertions.min(MAX_GUARDS))
    }
}

/// How one assertion is guarded.
pub(super) struct Watch {
    doublings: usize,
    /// What is mapped onto the interval from −1 to 1.
    watched: Interval,
    /// Where the values lie if the guard passes, however many assertions it has.
    pub proven: Interval,
}

impl Watch {
    fn with_doublings(asserted: Interval, doublings: usize) -> Self {
        let most = (ALLOWANCE * ALLOWANCE * f64::from(MAX_GUARDS)).sqrt();
        let margin = (most.acosh() / (1 << doublings) as f64).cosh() - 1.0;
        let watched = asserted.widened(SLACK_SHARE * margin * asserted.radius());
        Self { doublings, watched, proven: watched.widened(margin * watched.radius()) }
    }

    /// The cheapest watch, unless that would lose an assertion that values keep away from zero.
    pub fn new(asserted: Interval) -> Self {
        let distance = |interval: Interval| interval.low.max(-interval.high).max(0.0);
        let keeps_away = |watch: &Self| distance(watch.proven) >= distance(asserted) / 2.0;
        let mut watches = DOUBLINGS.map(|doublings| Self::with_doublings(asserted, doublings));
        watches.find(keeps_away).unwrap_or_else(|| Self::with_doublings(asserted, *DOUBLINGS.end()))
    }

    /// The levels that it takes: to standardise, to double, and one that its square keeps.
    pub fn depth(&self) -> usize {
        self.doublings + 2
    }
}

impl Lowering<'_> {
    /// The same vector, whose values the caller says are real and lie in the `asserted` interval.
    pub(crate) fn within(&mut self, value: &Value, asserted: Interval) -> Result<Value> {
        asserted.check()?;
        ensure!(asserted.radius() > 0.0, InvalidInput, "the interval must be more than one point");
        let known = value.entry.domain.unwrap_or(Domain::Real(Interval::symmetric(f64::MAX)));
        ensure!(
            known.is_real(),
            InvalidInput,
            "it takes only real values, and these may be complex"
        );
        let known = known.interval();
        if asserted.contains(known) {
            return Ok(value.clone());
        }
        ensure!(
            known.low <= asserted.high && asserted.low <= known.high,
            RangeExceeded,
            "the values are from {known}, so none is from {asserted}"
        );
        if self.hides {
            return Err(cannot_conceal(
                "a guard holds a function of the values that it watches",
                "a declared bound",
            ));
        }
        let watch = Watch::new(asserted);
        let squares = self.watch(value, &watch)?;
        self.guard.count = self.guard.count.saturating_add(squares.len() as u32);
        self.guard.terms.extend(squares);
        self.limbs_needed = watch.depth() + 1;

        let proven = Interval {
            low: watch.proven.low.max(known.low),
            high: watch.proven.high.min(known.high),
        };
        let mut narrowed = value.clone().lying_in(proven);
        narrowed.entry.range = value.entry.range.map(|range| range.min(proven.magnitude()));
        Ok(narrowed)
    }

    /// The squared polynomial of each ciphertext. It is computed on the last few limbs, where that is
    /// cheapest.
    fn watch(&mut self, value: &Value, watch: &Watch) -> Result<Vec<NodeId>> {
        let rescaled = rescale(self, value, 1)?;
        self.check_levels(rescaled.entry.limbs, watch.depth())?;
        ensure!(
            self.context.modulus(GUARD_LIMBS).bits() >= LEAST_BITS,
            NoiseExhausted,
            "the modulus runs out: a guard needs {LEAST_BITS:.0} bits in the key's first two primes"
        );
        let limbs = watch.depth() + 1;
        let low = forget_primes(self, &rescaled, limbs)?;
        // The vector's own range may be far wider than what is asserted, and is no concern of the guard's.
        let before = self.violation.take();
        let centred = self.add_real(&low, -watch.watched.centre())?;
        self.violation = before;

        let first_scale =
            self.scale_before_doubling(watch.doublings, GUARD_LIMBS, GUARD_SCALE.sqrt());
        let radius = watch.watched.radius();
        let square = |index| {
            let input = Scaled { bound: radius, ..centred.scaled(index) };
            let x = self.combine(
                &Sum::default().plus(radius.recip(), input),
                limbs,
                limbs - 1,
                first_scale,
            )?;
            ensure!(
                TAIL * x.deviation * ((1 << watch.doublings) as f64).powi(2) < 0.1,
                NoiseExhausted,
                "precision runs out: the vector's scale is too far from what a guard needs"
            );
            let root = self.double_angles(x, watch.doublings)?;
            let square = Sum::default().plus_product(1.0, root, root);
            Ok(self.combine(&square, GUARD_LIMBS, GUARD_LIMBS, GUARD_SCALE)?.node)
        };
        (0..value.nodes.len()).map(square).collect()
    }

    /// The program's guard: the sum of its inputs' guards and of its own assertions, if there are any.
    pub(crate) fn whole_guard(&mut self) -> Result<Option<NodeId>> {
        let mut terms = std::mem::take(&mut self.guard.terms);
        let term = |&node: &NodeId| Scaled {
            node,
            limbs: GUARD_LIMBS,
            scale: 1.0,
            bound: 1.0,
            deviation: 0.0,
        };
        while terms.len() > 1 {
            let add = |some: &[NodeId]| {
                let sum =
                    some.iter().map(term).fold(Sum::default(), |sum, term| sum.plus(1.0, term));
                Ok(self.combine(&sum, GUARD_LIMBS, GUARD_LIMBS, 1.0)?.node)
            };
            terms = terms.chunks(Combination::MAX_TERMS).map(add).collect::<Result<_>>()?;
        }
        Ok(terms.pop())
    }

    /// The same vector, whose values the caller says are within `error` of the true ones. Nothing checks
    /// that.
    pub(crate) fn assume_error(&mut self, value: &Value, error: f64) -> Result<Value> {
        ensure!(
            error > 0.0 && error.is_finite(),
            InvalidInput,
            "an error is above 0, and cannot be {error}"
        );
        ensure!(
            !self.hides,
            Unsupported,
            "a guest cannot assume an error, since that lowers the noise that hides the owner's key"
        );
        let mut value = value.clone();
        let entry = &mut value.entry;
        // No assumption makes the noise of the last rounding go away.
        let rounding = TAIL * self.context.noise.rounding_deviation() * entry.unit
            / self.context.fresh_scale();
        let error = error.max(rounding);
        let assumed = Estimate::within(error, entry.length);
        entry.estimate =
            Estimate { spare: entry.estimate.spare, ..entry.estimate.zip(assumed, f64::min) };
        entry.noise = entry.noise.min(Bound::from(error) * entry.scale);
        Ok(value)
    }
}

#[test]
fn a_value_past_what_is_proven_fails_the_fullest_guard() {
    for (low, high) in [(-4.0, 4.0), (0.0, 1.0), (1.0, 100.0), (-1.0, -0.001)] {
        let asserted = Interval { low, high };
        let Watch { doublings, watched, proven } = Watch::new(asserted);
        let square =
            |x: f64| (0..doublings).fold(watched.standardise(x), |y, _| 2.0 * y * y - 1.0).powi(2);
        assert!(asserted.ends().map(square).iter().all(|&square| square <= 1.0));
        let limit = ALLOWANCE * f64::from(MAX_GUARDS);
        assert!(proven.ends().map(square).iter().all(|&square| square > 1.2 * limit));
        assert!(proven.radius() < 1.1 * asserted.radius());
        assert_eq!(proven.low * proven.high > 0.0, low * high > 0.0);
    }
}
