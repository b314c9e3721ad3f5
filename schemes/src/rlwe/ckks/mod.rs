//! CKKS. Each slot of the phase is scale·value + error, and the ledger bounds both parts.
//!
//! A product keeps its squared scale until another product needs it rescaled, so sums of products
//! are rescaled once. A fractional constant only changes the scale, so it costs a level only if a
//! later sum has to make two scales meet.

mod domain;
mod estimate;
mod fourier;
mod scales;
mod unit;

pub use domain::Domain;
pub use estimate::{Estimate, TAIL};
pub(crate) use fourier::Fourier;
use hearth_kernels::ring::Modulus;
pub(crate) use scales::{forget_primes, rescale, rescaled_limbs, usable};
pub use unit::PRIVACY_STEP_BITS;
pub(crate) use unit::unit_of_result;

use self::scales::{SAME_ORDER, SPARE_SCALE, weighted};
use self::unit::{NEAR_ONE, coarse_unit, nominal_scale, unit_after};
use crate::compile::{Aligned, Lowering, Rules, SlotRules, Value};
use crate::ir::{Gain, Number};
use crate::rlwe::{Bound, Context, Encryption, LedgerEntry, Op};
use crate::units::missing_bits;
use crate::{Result, ensure, refusal};

pub(crate) struct Ckks;

/// Relative error of encoding or decoding in `f64`, over sixteen stages and a spread of √N.
const TRANSFORM_ERROR: f64 = 1.0 / (1u64 << 42) as f64;

/// The deviation that such an error really has.
const TRANSFORM_DEVIATION: f64 = 4.0 * f64::EPSILON;

/// How far output noise and rounding can move a value, in raw errors: √2 for noise of up to one in
/// each part, and half of that for rounding.
pub const OUTPUT_NOISE: f64 = 2.2;

/// Relative error of one operation on a scale.
const SCALE_ERROR: f64 = 2.0 * f64::EPSILON;

/// Whether a scale or a unit is far enough from zero and from infinity to compute with.
pub(crate) fn is_usable(factor: f64) -> bool {
    (1e-290..1e290).contains(&factor)
}

/// The scaled values' bound. Without a declared range it is unknown, and the entry has a warning.
fn message(entry: &LedgerEntry) -> Bound {
    Bound::from(entry.range.unwrap_or(1.0)) * entry.scale
}

pub(crate) fn error_bound(entry: &LedgerEntry) -> f64 {
    ((entry.noise + (message(entry) + entry.noise) * TRANSFORM_ERROR) / entry.scale).bits().exp2()
}

/// The smaller of the bound and the estimate, with what decoding adds.
pub(crate) fn raw_error(entry: &LedgerEntry) -> f64 {
    let decoding = TAIL * TRANSFORM_DEVIATION * entry.range.unwrap_or(1.0);
    error_bound(entry).min(entry.estimate.error() + decoding)
}

/// The error of encoding values of up to `largest` at this scale. Rounding each coefficient moves
/// the slots by N/√8 at most, in the Euclidean norm.
pub(crate) fn encoding_estimate(context: &Context, largest: f64, scale: f64) -> Estimate {
    let rounding = context.noise.degree / 8f64.sqrt() / TAIL;
    Estimate::independent(rounding / scale + largest * TRANSFORM_DEVIATION)
}

pub(crate) fn fresh_estimate(
    context: &Context,
    entry: &LedgerEntry,
    encryption: Encryption,
) -> Estimate {
    let noise = Estimate::independent(context.noise.encryption_deviation(encryption) / entry.scale);
    noise.plus(encoding_estimate(context, entry.range.unwrap_or(1.0), entry.scale))
}

pub(crate) fn check_decrypts(context: &Context, entry: &LedgerEntry) -> Result<()> {
    let range = entry.range.ok_or_else(|| {
        refusal!(InvalidInput, "no range was declared, so overflow and error cannot be checked")
    })?;
    let budget = context.noise_budget(entry);
    ensure!(
        budget > 0.0,
        NoiseExhausted,
        "the modulus runs out, by {}, for values that may reach {range:.1e}",
        missing_bits(-budget)
    );
    let error = raw_error(entry);
    ensure!(
        error < range.max(entry.unit),
        NoiseExhausted,
        "precision runs out: the error may reach {error:.1e}, and the values only {range:.1e}"
    );
    Ok(())
}

/// The product with a constant, by a change of scale alone.
fn relabel(lowering: &mut Lowering, value: &Value, factor: f64) -> Result<Value> {
    let LedgerEntry { limbs, scale, unit, .. } = value.entry;
    let mut product = weighted(lowering, value, limbs, factor.signum(), scale / factor.abs())?;
    // One small constant may leave the unit at 1, but a chain of them must not.
    let orders = product.entry.scale.log(lowering.context.fresh_scale());
    let drift = lowering.context.fresh_scale().powf(orders.round() - orders);
    product.entry.unit = match NEAR_ONE.contains(&drift) {
        true => unit_after(unit, factor.abs(), false),
        false => unit * factor.abs(),
    };
    Ok(product)
}

impl Rules for Ckks {
    fn fresh_noise(&self, context: &Context, entry: &LedgerEntry, encryption: Encryption) -> Bound {
        context.noise.encryption(encryption)
            + self.plaintext_noise(context, entry, entry.range.unwrap_or(1.0))
    }

    fn budget(&self, context: &Context, entry: &LedgerEntry) -> f64 {
        context.modulus(entry.limbs).bits() - 1.0 - (message(entry) + entry.noise).bits()
    }

    fn multiply(&self, lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
        let [a, b] = scales::align_factors(lowering, a, b)?;
        let [x, y] = [&a.entry, &b.entry];
        let limbs = x.limbs;
        let noise = message(x) * y.noise
            + (message(y) + y.noise) * x.noise
            + message(x) * message(y) * SCALE_ERROR
            + lowering.context.noise.key_switch(limbs);
        let scale = usable(x.scale * y.scale)?;
        let [left, right] = [x, y].map(|entry| (entry.estimate, entry.range.unwrap_or(1.0)));
        let estimate = Estimate::product(left, right)
            .with_noise(lowering.context.noise.key_switch_deviation(limbs) / scale);
        let entry =
            LedgerEntry { noise, estimate, scale, unit: usable(x.unit * y.unit)?, ..x.clone() };
        lowering.product([&a, &b], entry, |switch, _| Op::Multiply(switch))
    }

    fn slots(&self) -> Option<&dyn SlotRules> {
        Some(self)
    }
}

impl SlotRules for Ckks {
    fn align(&self, lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Aligned> {
        scales::align_terms(lowering, a, b)
    }

    fn dropped(&self, context: &Context, entry: &LedgerEntry) -> LedgerEntry {
        let prime = context.last_prime(entry.limbs) as f64;
        let noise = (entry.noise + message(entry) * SCALE_ERROR) / prime + context.noise.rounding();
        let scale = entry.scale / prime;
        let estimate = entry.estimate.with_noise(context.noise.rounding_deviation() / scale);
        LedgerEntry { limbs: entry.limbs - 1, scale, noise, estimate, ..entry.clone() }
    }

    fn rotation_noise(&self, context: &Context, entry: &LedgerEntry) -> Bound {
        context.noise.key_switch(entry.limbs)
    }

    fn plaintext_noise(&self, context: &Context, entry: &LedgerEntry, largest: f64) -> Bound {
        Bound::from(largest) * entry.scale * TRANSFORM_ERROR + context.noise.degree / 2.0
    }

    fn scale(&self, lowering: &mut Lowering, value: &Value, scalar: Number) -> Result<Value> {
        let factor = scalar.complex();
        ensure!(
            factor.im == 0.0,
            Unsupported,
            "a scalar must be real; give a complex factor as a vector"
        );
        let factor = factor.re;
        let LedgerEntry { limbs, scale, unit, .. } = value.entry;
        let product = if factor.fract() == 0.0 && factor.abs() <= SPARE_SCALE {
            let mut product = weighted(lowering, value, limbs, factor, scale)?;
            // Only a small unit follows the weight, so a large one never costs a level.
            product.entry.unit = unit_after(unit, factor.abs(), lowering.hides).min(unit.max(1.0));
            product
        } else if lowering.hides {
            // A change of scale would show the constant in the ledger.
            let (value, plain_scale) =
                self.prepare(lowering, value, &Gain::diagonal(factor.abs()))?;
            let LedgerEntry { limbs, scale, .. } = value.entry;
            weighted(lowering, &value, limbs, factor * plain_scale, scale * plain_scale)?
        } else {
            relabel(lowering, value, factor)?
        };
        usable(product.entry.unit).map(|_| product)
    }

    fn prepare(&self, lowering: &mut Lowering, value: &Value, gain: &Gain) -> Result<(Value, f64)> {
        let mut value = rescale(lowering, value, 1)?;
        let fresh = lowering.context.fresh_scale();
        // At the vector's own scale, the product's matches that of a product of ciphertexts.
        let nominal = nominal_scale(&value.entry);
        let base = if (0.25..4.0).contains(&(nominal / fresh)) { nominal } else { fresh };
        let unit = usable(unit_after(value.entry.unit, gain.typical, lowering.hides))?;
        let most = (Modulus::LARGEST / 4) as f64 / gain.largest;
        let scale = (base * value.entry.unit / unit).min((most.log2().floor()).exp2());
        usable(value.entry.scale * scale)?;
        value.entry.unit = unit;
        Ok((value, scale))
    }

    fn prepare_addend(
        &self,
        lowering: &mut Lowering,
        value: &Value,
        largest: f64,
    ) -> Result<Value> {
        let unit = coarse_unit(largest);
        let fresh = lowering.context.fresh_scale();
        let mut value = value.clone();
        // Beside so large an addend the values are below the noise, and would only use up modulus.
        if largest > 0.0 && unit / value.entry.unit > fresh * SAME_ORDER * SAME_ORDER {
            let LedgerEntry { limbs, scale, .. } = value.entry;
            value = weighted(lowering, &value, limbs, fresh / unit / scale, fresh / unit)?;
        }
        if largest > 0.0 {
            value.entry.unit = value.entry.unit.max(unit);
        }
        Ok(value)
    }

    fn product_noise(
        &self,
        context: &Context,
        entry: &LedgerEntry,
        largest: f64,
        _: usize,
        scale: f64,
    ) -> Bound {
        let rounding = Bound::from(largest * scale * TRANSFORM_ERROR) + context.noise.degree / 2.0;
        entry.noise * (rounding + largest * scale) + message(entry) * rounding
    }

    /// Forgetting primes loses no precision, unlike rescaling.
    fn shrink(&self, lowering: &mut Lowering, value: &Value) -> Result<Value> {
        let context = lowering.context;
        let entry = &value.entry;
        let fits = |&limbs: &usize| {
            entry.range.is_some()
                && context.noise_budget(&LedgerEntry { limbs, ..entry.clone() }) > 0.0
        };
        let Some(limbs) = (1..entry.limbs).find(fits) else { return Ok(value.clone()) };
        lowering.adjust(
            value,
            Op::Scale { input_limbs: entry.limbs, limbs, weight: 1 },
            LedgerEntry { limbs, ..entry.clone() },
        )
    }

    /// A value that is not due for rescaling keeps its scale, and only loses the prime.
    fn switch_modulus(&self, lowering: &mut Lowering, value: &Value) -> Result<Value> {
        match value.entry.limbs {
            1 => self.drop_prime(lowering, value),
            _ if scales::wants_rescaling(lowering.context, &value.entry) => {
                scales::rescale_once(lowering, value)
            }
            limbs => scales::forget_primes(lowering, value, limbs - 1),
        }
    }

    fn rescale_to(&self, lowering: &mut Lowering, value: &Value, scale: f64) -> Result<Value> {
        scales::rescale_to(lowering, value, scale)
    }
}
