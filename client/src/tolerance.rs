//! How precise an approximate answer must be.

use hearth_schemes::{Imprecision, ensure};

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

    /// The tolerance that accepts any error.
    pub const ANY: Self = Self { rtol: 0.0, atol: f64::INFINITY };

    /// A tolerance with these relative and absolute parts.
    pub fn new(rtol: f64, atol: f64) -> Result<Self> {
        for (name, part) in [("rtol", rtol), ("atol", atol)] {
            ensure!(part >= 0.0, InvalidInput, "{name} must be 0 or more, not {part}");
        }
        Ok(Self { rtol, atol })
    }

    /// Rejects values that may be `error` from the true ones, if that is too far. `largest` is the
    /// largest magnitude among them as they were decrypted.
    pub(crate) fn check(self, error: f64, largest: f64) -> Result<(), Imprecision> {
        let largest = largest.min(f64::MAX);
        let allowed = self.atol + (self.rtol * (largest - error)).max(0.0);
        if error <= allowed { Ok(()) } else { Err(Imprecision { error, allowed }) }
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { rtol: Self::RTOL, atol: Self::ATOL }
    }
}
