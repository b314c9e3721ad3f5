//! The error that CKKS values are likely to have. The ledger's bound is the worst case, and is often
//! 2^30 too large to judge a result by.
//!
//! Errors are tracked as deviations, in the values' own units. A new, independent source adds as a
//! variance. Operands may be correlated, so they add as deviations, and so does all rounding.

use crate::ir::Gain;

/// A complex Gaussian passes this many deviations with probability e^-36.
pub const TAIL: f64 = 6.0;

/// The deviations of a vector's errors.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// Of the worst slot.
    pub slot: f64,
    /// Of the worst weighted sum of slots whose weights have norm 1. It equals `slot` while the
    /// slots' errors are independent.
    pub spread: f64,
    /// The same as `spread`, over the spare slots alone.
    pub spare: f64,
}

impl Estimate {
    /// What is known of `slots` errors that are each at most `bound`, and no more.
    pub fn within(bound: f64, slots: usize) -> Self {
        let slot = bound / TAIL;
        let spread = slot * (slots as f64).sqrt();
        Self { slot, spread, spare: spread }
    }

    /// Errors of one deviation, independent from slot to slot.
    pub(crate) fn independent(deviation: f64) -> Self {
        Self { slot: deviation, spread: deviation, spare: deviation }
    }

    /// The largest error that is likely in any slot.
    pub fn error(self) -> f64 {
        TAIL * self.slot
    }

    pub(crate) fn is_valid(self) -> bool {
        [self.slot, self.spread, self.spare].iter().all(|&deviation| deviation >= 0.0)
    }

    /// Applies `combine` to each pair of deviations. An overflow, and so a NaN, counts as the most.
    pub(crate) fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let combine = |a, b| combine(a, b).min(f64::MAX);
        Self {
            slot: combine(self.slot, other.slot),
            spread: combine(self.spread, other.spread),
            spare: combine(self.spare, other.spare),
        }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        self.zip(other, f64::max)
    }

    /// The sum with errors that may be correlated with these.
    pub(crate) fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    /// The sum with new noise of this deviation.
    pub(crate) fn with_noise(self, deviation: f64) -> Self {
        self.zip(Self::independent(deviation), f64::hypot)
    }

    /// The sum with an error of at most `bound` in each of `length` values, and none beside them.
    pub(crate) fn with_bias(self, bound: f64, length: usize) -> Self {
        self.plus(Self { spare: 0.0, ..Self::within(bound, length) })
    }

    /// The errors after a product with a constant of this magnitude.
    pub(crate) fn times(self, magnitude: f64) -> Self {
        self.zip(self, |deviation, _| deviation * magnitude)
    }

    /// The errors of the product of two vectors, each given with its largest magnitude.
    pub(crate) fn product((x, x_range): (Self, f64), (y, y_range): (Self, f64)) -> Self {
        let product = y.times(x_range).plus(x.times(y_range + y.error()));
        Self { spare: (TAIL * x.spare * y.spare).min(f64::MAX), ..product }
    }

    /// The errors of a total of magnitude `range`, seen as `length` values among `slots`. Its spare
    /// slots hold the total, which counts as their error.
    pub(crate) fn broadcast(self, range: f64, length: usize, slots: usize) -> Self {
        let spare = if length < slots { self.slot + range / TAIL } else { 0.0 };
        Self { slot: self.slot, spread: self.slot * (length as f64).sqrt(), spare }
    }

    /// The errors of the total of `length` values among `slots`, repeated in `row` slots. Each
    /// rotation adds noise of deviation `rotation`, which the later ones add up.
    pub(crate) fn total(self, [length, slots, row]: [usize; 3], rotation: f64) -> Self {
        let root = |count: usize| (count as f64).sqrt();
        let values = (root(length) * self.spread).min(length as f64 * self.slot);
        let slot = (values + root(slots - length) * self.spare).hypot(root(row) * rotation);
        Self::within(TAIL * slot, row)
    }

    /// The errors after each value is copied into `copies` places, by adding spare slots to it. Each
    /// rotation adds noise of deviation `rotation`, which the later ones add up.
    pub(crate) fn replicated(self, copies: usize, rotation: f64) -> Self {
        let root = (copies as f64).sqrt();
        self.plus(Self::independent(root * self.spare)).with_noise(root * rotation)
    }

    /// The errors after a matrix with this gain and this many rows. It has no spare slots' errors.
    pub(crate) fn transformed(self, gain: &Gain, rows: usize) -> Self {
        let slot = (gain.row_sum * self.slot).min(gain.row_norm * self.spread);
        let spread = (gain.operator * self.spread).min((rows as f64).sqrt() * slot);
        Self { slot, spread, spare: 0.0 }
    }
}
