//! How precise an approximate answer must be.

use hearth_schemes::ensure;

use crate::Result;

/// The error that a caller accepts: `atol` + `rtol` times the largest magnitude among the values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
}

impl Tolerance {
    /// The relative part of the default.
    pub const RTOL: f64 = 1e-3;

    /// The absolute part of the default.
    pub const ATOL: f64 = 1e-6;

    /// A tolerance with these relative and absolute parts.
    pub fn new(rtol: f64, atol: f64) -> Result<Self> {
        for (name, part) in [("rtol", rtol), ("atol", atol)] {
            ensure!(part >= 0.0, InvalidInput, "{name} must be 0 or more, not {part}");
        }
        Ok(Self { rtol, atol })
    }

    /// The error that is accepted in values whose largest magnitude is `largest`.
    pub fn allowed(self, largest: f64) -> f64 {
        self.atol + (self.rtol * largest).max(0.0)
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { rtol: Self::RTOL, atol: Self::ATOL }
    }
}
