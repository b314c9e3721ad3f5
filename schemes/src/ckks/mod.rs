//! CKKS. Each slot of the phase is scale·value + error, and the ledger bounds both parts.
//!
//! A product keeps its squared scale until another product needs it rescaled, so sums of products
//! are rescaled once. Operands are lowered, and plaintexts encoded, at the scale that the level
//! already has; so scales normally match exactly, and any mismatch is charged to the error.

mod fourier;

pub(crate) use fourier::Fourier;
use hearth_kernels::ring::Modulus;

use crate::program::{Aligned, Graph, Multiplier, Rules, SlotRules, Value};
use crate::rlwe::{Bound, Context, Encryption, Entry, Number, Op};
use crate::{Result, ensure};

pub(crate) struct Ckks;

/// Relative error of encoding or decoding in `f64`, over sixteen stages and a spread of √N.
const TRANSFORM_ERROR: f64 = 1.0 / (1u64 << 42) as f64;

/// Relative error of one operation on a scale.
const SCALE_ERROR: f64 = 2.0 * f64::EPSILON;

/// Rescaling waits if it would leave less than this share of a fresh scale.
const LOWEST_SCALE: f64 = 1.0 / 1024.0;

/// Keeps weights within an `i128`.
const MAX_WEIGHT: f64 = 1e37;

/// The scaled values' bound. Without a declared range it is unknown, and the entry has a warning.
fn message(entry: &Entry) -> Bound {
    Bound::from(entry.range.unwrap_or(1.0)) * entry.scale
}

pub(crate) fn error_bound(entry: &Entry) -> f64 {
    ((entry.noise + (message(entry) + entry.noise) * TRANSFORM_ERROR) / entry.scale).bits().exp2()
}

pub(crate) fn check_decrypts(context: &Context, entry: &Entry) -> Result<()> {
    let (budget, range, error) =
        (context.noise_budget(entry), entry.range.unwrap_or(1.0), error_bound(entry));
    ensure!(
        budget > 0.0,
        NoiseExhausted,
        "the modulus runs out, by {:.0} bits, for values up to {range:.3e} at a scale of 2^{:.0}",
        (-budget).ceil(),
        entry.scale.log2()
    );
    ensure!(
        error < range.max(1.0),
        NoiseExhausted,
        "precision runs out: the error may reach {error:.3e}, and the values only {range:.3e}{}",
        if entry.range.is_none() { "; if they are larger, declare their range" } else { "" }
    );
    Ok(())
}

/// The nearest weight to `ideal`, and the error that using it adds to the vector of `entry`.
fn nearest_weight(entry: &Entry, ideal: f64) -> Result<(i128, Bound)> {
    ensure!(
        ideal.abs() < MAX_WEIGHT,
        NoiseExhausted,
        "the modulus runs out: a scale or a factor has grown past {MAX_WEIGHT:e}"
    );
    let slack = (ideal - ideal.round()).abs() + ideal.abs() * SCALE_ERROR;
    Ok((ideal.round() as i128, message(entry) * slack))
}

fn finite(scale: f64) -> Result<f64> {
    ensure!(
        scale.is_finite(),
        NoiseExhausted,
        "the modulus runs out: the scale has grown past 2^1024"
    );
    Ok(scale)
}

impl Ckks {
    fn wants_rescaling(&self, context: &Context, entry: &Entry) -> bool {
        entry.limbs > 1
            && entry.scale / context.last_prime(entry.limbs) as f64
                >= context.fresh_scale() * LOWEST_SCALE
    }

    /// Rescales for as long as that is due, but not below `floor` limbs.
    fn rescale(&self, graph: &mut Graph, value: &Value, floor: usize) -> Result<Value> {
        let mut value = value.clone();
        while value.entry.limbs > floor && self.wants_rescaling(graph.context, &value.entry) {
            value = self.drop_prime(graph, &value)?;
        }
        Ok(value)
    }

    /// Keeps `limbs` limbs, and multiplies by about `factor`; the caller says what scale that
    /// makes.
    fn weighted(
        &self,
        graph: &mut Graph,
        value: &Value,
        limbs: usize,
        factor: f64,
        scale: f64,
    ) -> Result<Value> {
        let (weight, error) = nearest_weight(&value.entry, factor)?;
        let noise = value.entry.noise * weight as f64 + error;
        let entry = Entry { limbs, noise, scale: finite(scale)?, ..value.entry.clone() };
        graph.adjust(value, Op::Scale { input_limbs: value.entry.limbs, limbs, weight }, entry)
    }

    /// Brings `value` down to the level of `other`, and to its scale if that is a plain one.
    fn lower(&self, graph: &mut Graph, value: &Value, other: &Entry) -> Result<Value> {
        let (context, limbs) = (graph.context, other.limbs);
        let value = self.rescale(graph, value, limbs)?;
        if value.entry.limbs <= limbs {
            return Ok(value);
        }
        let (scale, raised) =
            (value.entry.scale, other.scale * context.last_prime(limbs + 1) as f64);
        if !(LOWEST_SCALE..1.0 / LOWEST_SCALE).contains(&(other.scale / scale))
            || other.scale == scale
        {
            return self.weighted(graph, &value, limbs, 1.0, scale);
        }
        let raised = self.weighted(graph, &value, limbs + 1, raised / scale, raised)?;
        let mut lowered = self.drop_prime(graph, &raised)?;
        lowered.entry.scale = other.scale;
        Ok(lowered)
    }

    /// Whether the ratio of two scales is near enough to a whole number to be used as one.
    fn is_whole(&self, context: &Context, [a, b]: [&Value; 2]) -> bool {
        let ratio = (a.entry.scale / b.entry.scale).max(b.entry.scale / a.entry.scale);
        (ratio - ratio.round()).abs() / ratio
            <= (16.0 / context.fresh_scale() / LOWEST_SCALE).max(8.0 * SCALE_ERROR)
    }

    fn at_one_level(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<[Value; 2]> {
        Ok([self.lower(graph, a, &b.entry)?, self.lower(graph, b, &a.entry)?])
    }

    fn rescaled_to_one_level(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<[Value; 2]> {
        let (a, b) = (self.rescale(graph, a, 1)?, self.rescale(graph, b, 1)?);
        self.at_one_level(graph, &a, &b)
    }
}

impl Rules for Ckks {
    fn fresh_noise(&self, context: &Context, entry: &Entry, encryption: Encryption) -> Bound {
        context.noise.encryption(encryption)
            + self.plaintext_noise(context, entry, entry.range.unwrap_or(1.0))
    }

    fn budget(&self, context: &Context, entry: &Entry) -> f64 {
        context.modulus(entry.limbs).bits() - 1.0 - (message(entry) + entry.noise).bits()
    }

    fn multiply(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<Value> {
        let [a, b] = self.rescaled_to_one_level(graph, a, b)?;
        let (x, y, limbs) = (&a.entry, &b.entry, a.entry.limbs);
        let (x_message, y_message) = (message(x), message(y));
        let noise = x_message * y.noise
            + (y_message + y.noise) * x.noise
            + x_message * y_message * SCALE_ERROR
            + graph.context.noise.key_switch(limbs);
        let entry = Entry { noise, scale: finite(x.scale * y.scale)?, ..x.clone() };
        graph.product([&a, &b], entry, |_| Op::Multiply { limbs })
    }

    fn slots(&self) -> Option<&dyn SlotRules> {
        Some(self)
    }
}

impl SlotRules for Ckks {
    fn align(&self, graph: &mut Graph, a: &Value, b: &Value) -> Result<Aligned> {
        if (a.entry.limbs, a.entry.scale) == (b.entry.limbs, b.entry.scale) {
            return Ok(Aligned::new([a.clone(), b.clone()], [1, 1]));
        }
        let context = graph.context;
        let mut operands = self.at_one_level(graph, a, b)?;
        if !self.is_whole(context, operands.each_ref()) {
            operands = self.rescaled_to_one_level(graph, &operands[0], &operands[1])?;
        }
        // As a last resort both are raised to a squared scale, which will cost a level.
        let raise =
            if self.is_whole(context, operands.each_ref()) { 1.0 } else { context.fresh_scale() };
        let scale = finite(operands[0].entry.scale.max(operands[1].entry.scale) * raise)?;
        let [a, b] = operands
            .each_ref()
            .map(|value| nearest_weight(&value.entry, scale / value.entry.scale));
        let ((a_weight, a_error), (b_weight, b_error)) = (a?, b?);
        let mut aligned = Aligned::new(operands, [a_weight, b_weight]);
        (aligned.entry.scale, aligned.entry.noise) =
            (scale, aligned.entry.noise + a_error + b_error);
        Ok(aligned)
    }

    fn dropped(&self, context: &Context, entry: &Entry) -> Entry {
        let prime = context.last_prime(entry.limbs) as f64;
        let noise = (entry.noise + message(entry) * SCALE_ERROR) / prime + context.noise.rounding();
        Entry { limbs: entry.limbs - 1, scale: entry.scale / prime, noise, ..entry.clone() }
    }

    fn rotation_noise(&self, context: &Context, entry: &Entry) -> Bound {
        context.noise.key_switch(entry.limbs)
    }

    fn plaintext_noise(&self, context: &Context, entry: &Entry, largest: f64) -> Bound {
        Bound::from(largest) * entry.scale * TRANSFORM_ERROR + context.noise.degree / 2.0
    }

    fn scale(&self, graph: &mut Graph, value: &Value, scalar: Number) -> Result<Value> {
        let factor = scalar.complex();
        ensure!(
            factor.im == 0.0,
            Unsupported,
            "a scalar must be real; give a complex factor as a vector"
        );
        if factor.re.fract() == 0.0 {
            return self.weighted(graph, value, value.entry.limbs, factor.re, value.entry.scale);
        }
        let value = self.rescale(graph, value, 1)?;
        let scale = value.entry.scale.min(graph.context.fresh_scale() / LOWEST_SCALE);
        self.weighted(
            graph,
            &value,
            value.entry.limbs,
            factor.re * scale,
            value.entry.scale * scale,
        )
    }

    fn prepare(&self, graph: &mut Graph, value: &Value, largest: f64) -> Result<(Value, f64)> {
        let value = self.rescale(graph, value, 1)?;
        let scale = value.entry.scale.min((Modulus::LARGEST / 4) as f64 / largest.max(1.0));
        ensure!(
            scale >= 1.0,
            LimitExceeded,
            "a plaintext factor must be below 2^58, and one is {largest:e}"
        );
        finite(value.entry.scale * scale)?;
        Ok((value, scale))
    }

    fn multiplier(
        &self,
        context: &Context,
        entry: &Entry,
        values: &[Number],
        _: usize,
        scale: f64,
    ) -> Result<Multiplier> {
        let largest = Number::largest(values)?;
        let rounding = Bound::from(largest * scale * TRANSFORM_ERROR) + context.noise.degree / 2.0;
        let residue = |&coefficient: &i64| coefficient.rem_euclid(Modulus::LARGEST as i64) as u64;
        Ok(Multiplier {
            residues: context.encode_complex(values, scale)?.iter().map(residue).collect(),
            modulus: Modulus::LARGEST,
            noise: entry.noise * (rounding + largest * scale) + message(entry) * rounding,
        })
    }

    /// Forgetting primes loses no precision, unlike rescaling.
    fn shrink(&self, graph: &mut Graph, value: &Value) -> Result<Value> {
        let (context, entry) = (graph.context, &value.entry);
        let fits = |&limbs: &usize| {
            entry.range.is_some() && context.noise_budget(&Entry { limbs, ..entry.clone() }) > 0.0
        };
        let Some(limbs) = (1..entry.limbs).find(fits) else { return Ok(value.clone()) };
        graph.adjust(
            value,
            Op::Scale { input_limbs: entry.limbs, limbs, weight: 1 },
            Entry { limbs, ..entry.clone() },
        )
    }

    /// A value that is not due for rescaling keeps its scale, and only loses the prime.
    fn switch_modulus(&self, graph: &mut Graph, value: &Value) -> Result<Value> {
        let Entry { limbs, scale, .. } = value.entry;
        if limbs == 1 || self.wants_rescaling(graph.context, &value.entry) {
            return self.drop_prime(graph, value);
        }
        self.weighted(graph, value, limbs - 1, 1.0, scale)
    }
}
