//! Where the true values of a CKKS vector lie, as far as the server may know, and the arithmetic on that.

use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg};

use crate::ir::{Interval, Number};

/// An interval of the real line, or a disc around zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// The values are real, and lie in this interval.
    Real(Interval),
    /// The values may be complex, and no magnitude exceeds this.
    Complex(f64),
}

impl Domain {
    /// The interval that the values' real parts lie in.
    pub fn interval(self) -> Interval {
        match self {
            Self::Real(interval) => interval,
            Self::Complex(radius) => Interval::symmetric(radius),
        }
    }

    /// The largest magnitude of a value.
    pub fn magnitude(self) -> f64 {
        self.interval().magnitude()
    }

    /// Whether the values are known to be real.
    pub fn is_real(self) -> bool {
        matches!(self, Self::Real(_))
    }

    /// The domain of every value of up to this `magnitude`, which is real if this one is.
    pub(crate) fn up_to(self, magnitude: f64) -> Self {
        match self {
            Self::Real(_) => Self::Real(Interval::symmetric(magnitude.min(f64::MAX))),
            Self::Complex(_) => Self::disc(magnitude),
        }
    }

    fn disc(radius: f64) -> Self {
        Self::Complex(radius.min(f64::MAX))
    }

    pub(crate) fn point(value: f64) -> Self {
        Self::Real(Interval::around([value]))
    }

    /// The smallest domain that holds these plaintext `values`.
    pub(crate) fn around(values: &[Number]) -> Self {
        let values = values.iter().map(|value| value.complex());
        match values.clone().all(|value| value.im == 0.0) {
            true => Self::Real(Interval::around(values.map(|value| value.re))),
            false => Self::disc(values.map(|value| value.norm()).fold(0.0, f64::max)),
        }
    }

    /// The smallest domain that holds this one and `other`.
    pub(crate) fn hull(self, other: Self) -> Self {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) => Self::Real(a.including(b.low).including(b.high)),
            _ => Self::disc(self.magnitude().max(other.magnitude())),
        }
    }

    /// The domain of each value's product with itself.
    pub(crate) fn square(self) -> Self {
        let Self::Real(interval) = self else { return self * self };
        let nearest = 0f64.clamp(interval.low, interval.high);
        Self::Real(Interval::around([nearest, interval.magnitude()].map(|x| x * x)))
    }

    /// The domain of a sum of this many values.
    pub(crate) fn total(self, count: usize) -> Self {
        self * Self::point(count as f64)
    }

    /// The domain of a sum of values, each times one of the `weights`.
    pub(crate) fn weighted_total(self, weights: impl Iterator<Item = Number>) -> Self {
        weights.fold(Self::point(0.0), |total, weight| total + self * Self::around(&[weight]))
    }
}

impl Add for Domain {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) => {
                Self::Real(Interval::around([a.low + b.low, a.high + b.high]))
            }
            _ => Self::disc(self.magnitude() + other.magnitude()),
        }
    }
}

impl Mul for Domain {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) => {
                let corners = a.ends().map(|x| b.ends().map(|y| x * y));
                Self::Real(Interval::around(corners.into_iter().flatten()))
            }
            _ => Self::disc(self.magnitude() * other.magnitude()),
        }
    }
}

impl Neg for Domain {
    type Output = Self;

    fn neg(self) -> Self {
        self * Self::point(-1.0)
    }
}

impl Hash for Domain {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (self.is_real(), self.interval()).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A domain, with a value in it.
    fn members() -> impl Strategy<Value = (Domain, f64)> {
        any::<[i8; 3]>().prop_map(|values| {
            let values = values.map(f64::from);
            (Domain::Real(Interval::around(values)), values[0])
        })
    }

    proptest! {
        #[test]
        fn every_result_lies_in_its_domain((a, x) in members(), (b, y) in members()) {
            let weights = [3, -2].map(Number::Integer).into_iter();
            let results = [
                (a + b, x + y),
                (a * b, x * y),
                (-a, -x),
                (a.square(), x * x),
                (a.hull(b).weighted_total(weights), 3.0 * x - 2.0 * y),
            ];
            for (domain, value) in results {
                prop_assert!(domain.is_real() && domain.interval().contains(Interval::around([value])));
            }
            prop_assert!(a.square().interval().low >= 0.0);
        }
    }

    #[test]
    fn overflow_stays_finite() {
        let huge = (0..20).fold(Domain::point(-4.0).hull(Domain::point(3.0)), |x, _| x * x + -x);
        assert_eq!(huge.interval(), Interval::symmetric(f64::MAX));
        assert_eq!((huge * Domain::Complex(2.0)).magnitude(), f64::MAX);
    }
}
