//! Smooth functions of one value. An exporter may spell one out in several nodes, as with GELU.

use std::sync::Arc;

use hearth_schemes::{Result, ensure};

/// The most operations in one curve.
const MAX_OPERATIONS: usize = 256;

/// Two curves that agree at these points are taken to be the same.
const PROBES: [f64; 10] = [-900.0, -31.0, -4.3, -0.7, -0.01, 0.02, 0.6, 2.9, 47.0, 1100.0];

#[derive(Clone)]
pub(crate) struct Curve {
    function: Arc<dyn Fn(f64) -> f64 + Send + Sync>,
    operations: usize,
}

pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Curve {
    pub fn new(function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), operations: 1 }
    }

    pub fn at(&self, x: f64) -> f64 {
        (self.function)(x)
    }

    /// The curve that applies `outer` to this one's value.
    pub fn then(self, outer: Self) -> Result<Self> {
        let operations = self.operations + outer.operations;
        Self::new(move |x| outer.at(self.at(x))).counting(operations)
    }

    /// The curve that combines this one's value with the `other`'s.
    pub fn with(self, other: Self, combine: fn(f64, f64) -> f64) -> Result<Self> {
        let operations = self.operations + other.operations;
        Self::new(move |x| combine(self.at(x), other.at(x))).counting(operations)
    }

    fn counting(self, operations: usize) -> Result<Self> {
        ensure!(
            operations <= MAX_OPERATIONS,
            LimitExceeded,
            "an activation may be made of {MAX_OPERATIONS} operations"
        );
        Ok(Self { operations, ..self })
    }

    pub fn is(&self, other: impl Fn(f64) -> f64) -> bool {
        PROBES.iter().all(|&x| (self.at(x) - other(x)).abs() <= 1e-9 * (1.0 + other(x).abs()))
    }

    /// The `[a, h, k]` for which the curve is a·(x − h)² + k, if there are any. It then takes one level.
    pub fn as_parabola(&self) -> Option<[f64; 3]> {
        let constant = self.at(0.0);
        let a = (self.at(1.0) + self.at(-1.0)) / 2.0 - constant;
        let slope = (self.at(1.0) - self.at(-1.0)) / 2.0;
        let h = -slope / (2.0 * a);
        let k = constant - a * h * h;
        (h.abs() < 64.0 && self.is(|x| a * (x - h) * (x - h) + k)).then_some([a, h, k])
    }
}

#[test]
fn only_a_quadratic_is_a_parabola() {
    assert_eq!(Curve::new(|x| 2.0 * x * x - 4.0 * x + 5.0).as_parabola(), Some([2.0, 1.0, 3.0]));
    for other in [|x| x, |x| x * x * x, f64::cosh, f64::abs, f64::ln, |_| 1.0] {
        assert_eq!(Curve::new(other).as_parabola(), None);
    }
}
