//! The functions that CKKS applies to each value of a real vector.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use strum::IntoStaticStr;

use super::{Interval, MAX_MAGNITUDE, Real};
use crate::{Result, ensure};

/// The highest degree of a Chebyshev series.
pub const MAX_SERIES_DEGREE: usize = 1023;

/// A function of one real value. `proto/hearth/v1/program.proto` defines each.
#[derive(Clone, Debug, Hash)]
#[allow(missing_docs)]
pub enum Function {
    Smooth(Smooth),
    Series(Arc<Series>),
    Sign { gap: Real },
    Abs,
    Relu,
    CoarseRelu,
}

/// A function to which the ledger fits a series, on the interval of its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Smooth {
    Sigmoid,
    Tanh,
    Gelu,
    Exp,
    Log,
    Inverse,
    Sqrt,
    InverseSqrt,
}

impl Function {
    /// The word for it in refusals.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Smooth(smooth) => smooth.into(),
            Self::Series(_) => "series",
            Self::Sign { .. } => "sign",
            Self::Abs => "abs",
            Self::Relu | Self::CoarseRelu => "relu",
        }
    }
}

/// A Chebyshev series that stands for some function.
#[derive(Clone, Debug)]
pub struct Series {
    /// Where it holds. This interval is mapped onto that from −1 to 1.
    pub interval: Interval,
    /// The weights of T₀, T₁ and so on.
    pub coefficients: Vec<f64>,
    /// How far it is from its function there, at most.
    pub error: f64,
}

impl Series {
    /// Refuses a series that cannot be evaluated.
    pub(crate) fn check(&self) -> Result<()> {
        self.interval.check()?;
        ensure!(
            self.interval.radius() > 0.0 && !self.coefficients.is_empty(),
            InvalidInput,
            "a series needs a coefficient, and an interval of more than one point"
        );
        let degree = self.coefficients.len() - 1;
        ensure!(
            degree <= MAX_SERIES_DEGREE,
            LimitExceeded,
            "the degree is {degree}; the limit is {MAX_SERIES_DEGREE}"
        );
        let is_moderate = |number: &f64| number.abs() <= MAX_MAGNITUDE;
        ensure!(
            self.coefficients.iter().chain([&self.error]).all(is_moderate) && self.error >= 0.0,
            InvalidInput,
            "a series' coefficients and error are finite and at most {MAX_MAGNITUDE:e}, and its error \
             is not negative"
        );
        Ok(())
    }
}

impl Hash for Series {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (self.interval, Real(self.error), self.coefficients.len()).hash(state);
        self.coefficients.iter().for_each(|&coefficient| Real(coefficient).hash(state));
    }
}
