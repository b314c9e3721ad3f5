//! Changing a CKKS vector's level and scale, while its values stay.
//!
//! Scales are changed by whole weights and by dividing by primes. Any mismatch that a weight's
//! rounding leaves is charged to the error.

use super::unit::nominal_scale;
use super::{Ckks, SCALE_ERROR, is_usable, message};
use crate::compile::{Aligned, Lowering, SlotRules, Value};
use crate::rlwe::{Context, LedgerEntry, Op};
use crate::{Result, ensure};

/// Scales within this factor of each other are of one order: both fresh, or both squared.
pub(super) const SAME_ORDER: f64 = 1024.0;

/// A vector carries a nominal scale of up to this many fresh ones into a product. Whole constants up
/// to this are weights.
pub(super) const SPARE_SCALE: f64 = (1 << 20) as f64;

/// Keeps weights within an `i128`.
const MAX_WEIGHT: f64 = 1e37;

pub(crate) fn usable(scale: f64) -> Result<f64> {
    ensure!(
        is_usable(scale),
        NoiseExhausted,
        "the modulus runs out: the values, or their scale, are past what a float can hold"
    );
    Ok(scale)
}

/// The nearest weight to `ideal`, and the entry of the product with it, which has this `scale`.
fn weigh(entry: &LedgerEntry, ideal: f64, scale: f64) -> Result<(i128, LedgerEntry)> {
    ensure!(
        ideal.abs() < MAX_WEIGHT,
        NoiseExhausted,
        "the modulus runs out: a scale or a factor has grown past {MAX_WEIGHT:e}"
    );
    let weight = ideal.round();
    let slack = (ideal - weight).abs() + ideal.abs() * SCALE_ERROR;
    let shrinkage = entry.scale / usable(scale)?;
    let bias = entry.range.unwrap_or(1.0) * slack * shrinkage;
    let weighted = LedgerEntry {
        noise: entry.noise * weight + message(entry) * slack,
        estimate: entry.estimate.times(weight.abs() * shrinkage).with_bias(bias, entry.length),
        scale,
        ..entry.clone()
    };
    Ok((weight as i128, weighted))
}

/// Keeps `limbs` limbs, and multiplies by about `factor`. The caller says what scale that makes.
pub(super) fn weighted(
    lowering: &mut Lowering,
    value: &Value,
    limbs: usize,
    factor: f64,
    scale: f64,
) -> Result<Value> {
    let input_limbs = value.entry.limbs;
    let (weight, entry) = weigh(&value.entry, factor, scale)?;
    if weight == 1 && limbs == input_limbs {
        return Ok(Value { entry, nodes: value.nodes.clone() });
    }
    lowering.adjust(value, Op::Scale { input_limbs, limbs, weight }, LedgerEntry { limbs, ..entry })
}

/// Keeps `limbs` limbs, at the same scale.
pub(crate) fn forget_primes(lowering: &mut Lowering, value: &Value, limbs: usize) -> Result<Value> {
    weighted(lowering, value, limbs, 1.0, value.entry.scale)
}

/// Brings `value` to exactly `scale` on `limbs` limbs, by a weight and a division by the next prime.
fn divide_to(lowering: &mut Lowering, value: &Value, limbs: usize, scale: f64) -> Result<Value> {
    let raised = scale * lowering.context.last_prime(limbs + 1) as f64;
    let raised = weighted(lowering, value, limbs + 1, raised / value.entry.scale, raised)?;
    let mut lowered = Ckks.drop_prime(lowering, &raised)?;
    lowered.entry.scale = scale;
    Ok(lowered)
}

pub(super) fn wants_rescaling(context: &Context, entry: &LedgerEntry) -> bool {
    let excess = nominal_scale(entry) / context.fresh_scale();
    entry.limbs > 1
        && excess >= SPARE_SCALE.min(context.last_prime(entry.limbs) as f64 / SAME_ORDER)
}

/// The limbs that a vector has once it is rescaled for as long as that is due.
pub(crate) fn rescaled_limbs(context: &Context, entry: &LedgerEntry) -> usize {
    let mut entry = entry.clone();
    while wants_rescaling(context, &entry) {
        entry.scale /= context.last_prime(entry.limbs) as f64;
        entry.limbs -= 1;
    }
    entry.limbs
}

/// Divides by the last prime. If that would leave far less than a fresh scale, a weight comes first.
pub(super) fn rescale_once(lowering: &mut Lowering, value: &Value) -> Result<Value> {
    let LedgerEntry { limbs, scale, .. } = value.entry;
    let left = nominal_scale(&value.entry) / lowering.context.last_prime(limbs) as f64;
    let weight = (lowering.context.fresh_scale() / left).floor();
    if weight < 4.0 {
        return Ckks.drop_prime(lowering, value);
    }
    let raised = weighted(lowering, value, limbs, weight, scale * weight)?;
    Ckks.drop_prime(lowering, &raised)
}

/// Rescales for as long as that is due, but not below `floor` limbs.
pub(crate) fn rescale(lowering: &mut Lowering, value: &Value, floor: usize) -> Result<Value> {
    let mut value = value.clone();
    while value.entry.limbs > floor && wants_rescaling(lowering.context, &value.entry) {
        value = rescale_once(lowering, &value)?;
    }
    Ok(value)
}

/// How far `ratio` is from a whole number, as a share of it.
fn mismatch(ratio: f64) -> f64 {
    (ratio - ratio.round()).abs() / ratio
}

/// Whether a weight can stand for `ratio` at about the precision of a fresh ciphertext.
fn is_whole(context: &Context, ratio: f64) -> bool {
    mismatch(ratio) <= (16.0 * SAME_ORDER / context.fresh_scale()).max(8.0 * SCALE_ERROR)
}

/// Brings `value` to exactly `scale`. That takes a prime or two, unless a weight can do it.
pub(super) fn rescale_to(lowering: &mut Lowering, value: &Value, scale: f64) -> Result<Value> {
    const CLOSE_ENOUGH: f64 = 1.0 / 65_536.0;
    ensure!(is_usable(scale), InvalidInput, "ckks cannot have a scale of {scale:e}");
    let context = lowering.context;
    let mut value = value.clone();
    value.entry.unit = 1.0;
    loop {
        let limbs = value.entry.limbs;
        let ratio = scale / value.entry.scale;
        if is_whole(context, ratio) {
            return weighted(lowering, &value, limbs, ratio, scale);
        }
        ensure!(limbs > 1, NoiseExhausted, "the modulus runs out: no prime is left to rescale by");
        let weight = ratio * context.last_prime(limbs) as f64;
        if mismatch(weight) <= CLOSE_ENOUGH || (limbs == 2 && weight >= 0.5) {
            return divide_to(lowering, &value, limbs - 1, scale);
        }
        // An exact weight keeps the scale from falling below the wanted one, and precision with it.
        let weight = weight.ceil();
        let raised = weighted(lowering, &value, limbs, weight, value.entry.scale * weight)?;
        value = Ckks.drop_prime(lowering, &raised)?;
    }
}

/// Brings `value` down to `limbs` limbs. A prime that is left over buys the scale that `wanted`
/// asks for.
fn lower(
    lowering: &mut Lowering,
    value: &Value,
    limbs: usize,
    wanted: impl Fn(&LedgerEntry) -> Option<f64>,
) -> Result<Value> {
    let value = rescale(lowering, value, limbs)?;
    match wanted(&value.entry) {
        _ if value.entry.limbs <= limbs => Ok(value),
        Some(scale) if !is_whole(lowering.context, scale / value.entry.scale) => {
            divide_to(lowering, &value, limbs, scale)
        }
        _ => forget_primes(lowering, &value, limbs),
    }
}

/// Two factors, rescaled and at one level. Their nominal scales match where that is free, so that
/// like products have like scales.
pub(super) fn align_factors(lowering: &mut Lowering, a: &Value, b: &Value) -> Result<[Value; 2]> {
    let a = rescale(lowering, a, 1)?;
    let b = rescale(lowering, b, 1)?;
    let mut lower_to = |value: &Value, other: &LedgerEntry| {
        lower(lowering, value, other.limbs, |entry| {
            let ratio = nominal_scale(other) / nominal_scale(entry);
            (1.0 / SAME_ORDER..SAME_ORDER).contains(&ratio).then_some(entry.scale * ratio)
        })
    };
    Ok([lower_to(&a, &b.entry)?, lower_to(&b, &a.entry)?])
}

/// Two terms at one level, and at one scale where that is free.
fn terms_at_one_level(lowering: &mut Lowering, a: &Value, b: &Value) -> Result<[Value; 2]> {
    let mut lower_to = |value: &Value, other: &LedgerEntry| {
        lower(lowering, value, other.limbs, |entry| {
            let nominal_sum = other.scale * other.unit.max(entry.unit);
            (nominal_sum * SAME_ORDER >= nominal_scale(entry)).then_some(other.scale)
        })
    };
    Ok([lower_to(a, &b.entry)?, lower_to(b, &a.entry)?])
}

/// The larger of two terms' scales, if a whole weight brings the other to it at little cost.
fn common_scale(context: &Context, [a, b]: &[Value; 2]) -> Option<f64> {
    let scale = a.entry.scale.max(b.entry.scale);
    let weight = scale / a.entry.scale.min(b.entry.scale);
    let nominal = scale * a.entry.unit.max(b.entry.unit);
    let is_cheap = weight <= SPARE_SCALE || nominal <= context.fresh_scale().powi(2) * SPARE_SCALE;
    (is_whole(context, weight) && is_cheap).then_some(scale)
}

/// Two terms at one level, with the weights that give them one scale.
pub(super) fn align_terms(lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Aligned> {
    if a.entry.limbs == b.entry.limbs && a.entry.scale == b.entry.scale {
        return Ok(Aligned::new([a.clone(), b.clone()], [1, 1]));
    }
    let context = lowering.context;
    let mut terms = terms_at_one_level(lowering, a, b)?;
    if common_scale(context, &terms).is_none() {
        let a = rescale(lowering, &terms[0], 1)?;
        let b = rescale(lowering, &terms[1], 1)?;
        terms = terms_at_one_level(lowering, &a, &b)?;
    }
    // As a last resort both are raised to a squared scale, which will cost a level.
    let raised = terms[0].entry.scale.min(terms[1].entry.scale) * context.fresh_scale();
    let scale = common_scale(context, &terms).unwrap_or(raised);
    let [a, b] = terms.each_ref().map(|term| weigh(&term.entry, scale / term.entry.scale, scale));
    let (a_weight, a) = a?;
    let (b_weight, b) = b?;
    let entry = LedgerEntry {
        noise: a.noise + b.noise,
        estimate: a.estimate.plus(b.estimate),
        unit: a.unit.max(b.unit),
        ..a
    };
    Ok(Aligned { operands: terms, weights: [a_weight, b_weight], entry })
}
