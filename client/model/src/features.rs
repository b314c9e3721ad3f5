//! How features become the values that are encrypted.

use hearth_schemes::ir::Interval;

/// The digits of one feature. Each is a byte.
pub(crate) const DIGITS: usize = 4;

/// The largest digit.
pub(crate) const MAX_DIGIT: f64 = 255.0;

/// A feature is accepted this many times as far from its centre as it was in calibration, at most.
const REACH: f64 = 16.0;

/// Centres are rounded to this share of their radius, so that they tell little of the calibration data.
const CENTRE_STEP: f64 = 1.0 / 16.0;

const SIGN_BIT: u32 = 1 << 31;

/// An integer that is ordered as floats are. Both zeros have the same one.
pub(crate) fn ordinal(x: f32) -> u32 {
    let bits = (x + 0.0).to_bits();
    if bits & SIGN_BIT == 0 { bits | SIGN_BIT } else { !bits }
}

/// The float that has this [`ordinal`].
pub(crate) fn from_ordinal(ordinal: u32) -> f32 {
    f32::from_bits(if ordinal & SIGN_BIT == 0 { !ordinal } else { ordinal ^ SIGN_BIT })
}

/// The digits of each of an example's `features`, the highest first.
pub(crate) fn digits(features: &[f64]) -> impl Iterator<Item = f64> {
    features.iter().flat_map(|&x| ordinal(x as f32).to_be_bytes().map(f64::from))
}

/// The least power of two that is at least `x`.
pub(crate) fn power_above(x: f64) -> f64 {
    x.log2().ceil().exp2()
}

/// The interval in which each feature is accepted. It is twice as wide as all of the features' values
/// together were in these `rows`, but a feature that kept to a small part of that gets less, and more bits.
pub(crate) fn accepted_intervals(rows: &[&[f64]]) -> Vec<Interval> {
    let features = rows.first().map_or(0, |row| row.len());
    let seen = |feature: usize| Interval::around(rows.iter().map(|row| row[feature]));
    let seen: Vec<_> = (0..features).map(seen).collect();
    let all = Interval::around(seen.iter().flat_map(|own| [own.low, own.high]));
    let all = all.widened(if all.radius() > 0.0 { all.radius() } else { all.magnitude().max(1.0) });
    let accepted = |own: &Interval| {
        let covering = all.map(|end| end - own.centre()).magnitude();
        let wanted = if own.radius() > 0.0 { covering.min(REACH * own.radius()) } else { covering };
        let radius = power_above(wanted * (1.0 + CENTRE_STEP));
        let centre = (own.centre() / radius / CENTRE_STEP).round() * radius * CENTRE_STEP;
        Interval { low: centre - radius, high: centre + radius }
    };
    seen.iter().map(accepted).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn ordinals_are_ordered_as_floats_are(a in any::<f32>(), b in any::<f32>()) {
            prop_assert_eq!(a.partial_cmp(&b), Some(ordinal(a).cmp(&ordinal(b))));
            prop_assert_eq!(from_ordinal(ordinal(a)), a);
        }

        #[test]
        fn twice_each_calibrated_range_is_accepted(rows in any::<[[i16; 3]; 2]>()) {
            let rows = rows.map(|row| row.map(f64::from));
            for (feature, accepted) in accepted_intervals(&[&rows[0], &rows[1]]).iter().enumerate() {
                let seen = Interval::around(rows.map(|row| row[feature]));
                let doubled = seen.widened(seen.radius());
                prop_assert!(accepted.low <= doubled.low && doubled.high <= accepted.high);
            }
        }
    }
}
