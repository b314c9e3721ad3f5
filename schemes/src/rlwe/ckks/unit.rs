//! Units, which make CKKS treat 10^-10 and 10^12 as it treats 1.
//!
//! A vector's *unit* is a public guess at its magnitude. Its *nominal scale* is its scale times its
//! unit, and that is what the choice of levels and scales looks at.

use std::ops::RangeInclusive;

use crate::rlwe::{Context, LedgerEntry, coarse_ceiling};

/// The server learns an undeclared magnitude only in steps of two to this power.
pub const PRIVACY_STEP_BITS: u32 = 16;

/// Inputs are encrypted at up to this many units. A fourth power of that fits `ckks-8192`.
const MOST_UNITS: f64 = 2048.0;

/// A vector whose unit is this near to 1 may well hold values near 1.
pub(super) const NEAR_ONE: RangeInclusive<f64> = 1.0 / 1024.0..=64.0;

pub(super) fn nominal_scale(entry: &LedgerEntry) -> f64 {
    entry.scale * entry.unit
}

/// The power of 2^16 that brings `magnitude` to between 2^-5 and 2^11.
pub(super) fn coarse_unit(magnitude: f64) -> f64 {
    if magnitude == 0.0 { 1.0 } else { coarse_ceiling(magnitude / MOST_UNITS, PRIVACY_STEP_BITS) }
}

/// The unit of a product with a plaintext of this `gain`. With `is_hidden`, it shows that gain only
/// coarsely.
pub(super) fn unit_after(unit: f64, gain: f64, is_hidden: bool) -> f64 {
    let product = unit * if is_hidden { coarse_unit(32.0 * gain) } else { gain };
    match gain {
        0.0 => unit,
        _ if NEAR_ONE.contains(&product) => 1.0,
        _ => product,
    }
}

/// The unit of a result whose scale is free to choose, and whose values may reach this `magnitude`.
pub(crate) fn unit_of_result(magnitude: f64) -> f64 {
    match magnitude {
        0.0 => 1.0,
        ..1.0 => coarse_ceiling(magnitude, 1),
        _ => coarse_ceiling(magnitude / MOST_UNITS, 1).max(1.0),
    }
}

impl Context {
    /// Gives a fresh CKKS entry the unit that suits its declared range. Ranges from 2^-5 to 2^11 have
    /// the unit 1.
    pub fn with_declared_unit(&self, entry: LedgerEntry) -> LedgerEntry {
        let range = entry.range.unwrap_or(1.0);
        let unit = match coarse_unit(range) {
            1.0 => 1.0,
            // The values may be far below their bound, so it takes the most units.
            coarse if coarse > 1.0 => coarse_ceiling(range / MOST_UNITS, 1),
            _ => coarse_ceiling(range, 1),
        };
        LedgerEntry { scale: self.fresh_scale() / unit, unit, ..entry }
    }

    /// Gives a fresh CKKS entry a unit that shows its range only coarsely, and the largest range of
    /// that unit.
    pub fn with_coarse_unit(&self, entry: LedgerEntry) -> LedgerEntry {
        let unit = coarse_unit(entry.range.unwrap_or(1.0));
        LedgerEntry {
            scale: self.fresh_scale() / unit,
            unit,
            range: Some(MOST_UNITS * unit),
            ..entry
        }
    }
}

#[test]
fn coarse_units_change_only_in_steps_of_sixteen_bits() {
    let units = [0.0, 0.032, 1.0, 2048.0, 2049.0, 52_000.0, 1e-10].map(coarse_unit);
    assert_eq!(units.map(f64::log2), [0.0, 0.0, 0.0, 0.0, 16.0, 16.0, -32.0]);
}
