//! CKKS ciphertexts at exact scales, and weighted sums of them and of their products.
//!
//! Series, comparisons and bootstraps are built from these. They choose every scale themselves, so that
//! no level is spent on making two scales meet.

use std::sync::Arc;

use hearth_kernels::ring::{Combination, Weight};
use num_complex::Complex64;

use crate::compile::{Lowering, NodeId, Value};
use crate::rlwe::ckks::{Estimate, TAIL, usable};
use crate::rlwe::{Bound, EvaluationKey, LedgerEntry, Op};
use crate::{Result, ensure};

/// After a step that goes by the estimate, the bound on the error is this many times that estimate.
const BOUND_IN_ESTIMATES: f64 = 4.0;

/// One CKKS ciphertext within a circuit.
#[derive(Clone, Copy)]
pub(super) struct Scaled {
    pub node: NodeId,
    pub limbs: usize,
    pub scale: f64,
    /// The largest magnitude of its values.
    pub bound: f64,
    /// The deviation of the error that the circuit has added to them.
    pub deviation: f64,
}

/// A weighted sum of products, of ciphertexts and of a constant, which every slot gets.
#[derive(Default)]
pub(super) struct Sum {
    products: Vec<(f64, [Scaled; 2])>,
    terms: Vec<(Complex64, Scaled)>,
    constant: f64,
}

impl Sum {
    pub fn plus_product(mut self, weight: f64, a: Scaled, b: Scaled) -> Self {
        self.products.push((weight, [a, b]));
        self
    }

    /// Adds a term. An imaginary weight is one in the order of slots that a bootstrap uses.
    pub fn plus(mut self, weight: impl Into<Complex64>, term: Scaled) -> Self {
        self.terms.push((weight.into(), term));
        self
    }

    pub fn plus_constant(self, constant: f64) -> Self {
        Self { constant: self.constant + constant, ..self }
    }

    pub fn is_constant(&self) -> bool {
        self.products.is_empty() && self.terms.is_empty()
    }
}

impl Value {
    /// The ciphertext at `index`, as a circuit's input.
    pub(super) fn scaled(&self, index: usize) -> Scaled {
        let LedgerEntry { limbs, scale, range, .. } = self.entry;
        Scaled {
            node: self.nodes[index],
            limbs,
            scale,
            bound: range.unwrap_or(1.0),
            deviation: 0.0,
        }
    }

    /// The same vector with this `estimate`, and with a bound that follows from it. A worst case would
    /// pass any modulus within a few functions.
    pub(super) fn with_estimate(mut self, estimate: Estimate) -> Self {
        self.entry.estimate = estimate;
        self.entry.noise = Bound::from(estimate.error()) * BOUND_IN_ESTIMATES * self.entry.scale;
        self
    }
}

impl Lowering<'_> {
    /// The product of the primes that a ciphertext loses on its way from `limbs` limbs to `kept`.
    pub(super) fn divisor(&self, limbs: usize, kept: usize) -> f64 {
        (kept + 1..=limbs).map(|limbs| self.context.last_prime(limbs) as f64).product()
    }

    /// Refuses a vector of `limbs` limbs that cannot go down this many `levels`.
    pub(super) fn check_levels(&self, limbs: usize, levels: usize) -> Result<()> {
        ensure!(
            limbs > levels,
            NoiseExhausted,
            "the modulus runs out: this takes {levels} more levels, and {} are left",
            limbs - 1
        );
        Ok(())
    }

    /// Computes a `sum` on `limbs` limbs, and rescales it to `kept` limbs and exactly this `scale`.
    pub(super) fn combine(
        &mut self,
        sum: &Sum,
        limbs: usize,
        kept: usize,
        scale: f64,
    ) -> Result<Scaled> {
        let raised = usable(scale * self.divisor(limbs, kept))?;
        let mut bound = sum.constant.abs();
        let mut deviation = 0.0;
        let mut weigh = |weight: Complex64, own_scale: f64, own_bound: f64, own_deviation: f64| {
            let ratio = usable(raised / own_scale)?;
            let ideal = weight * ratio;
            let whole = Complex64::new(ideal.re.round(), ideal.im.round());
            usable(whole.norm().max(1.0))?;
            let rounding = (ideal - whole).norm() / ratio * own_bound;
            bound += weight.norm() * own_bound;
            deviation += weight.norm() * own_deviation + rounding / TAIL;
            Result::Ok(Weight { real: whole.re, imaginary: whole.im })
        };

        let mut combination =
            Combination { limbs, dropped: limbs - kept, ..Combination::default() };
        let mut operands = Vec::new();
        for &(weight, [a, b]) in &sum.products {
            let carried = a.bound * b.deviation + b.bound * a.deviation;
            let weight = weigh(weight.into(), a.scale * b.scale, a.bound * b.bound, carried)?;
            combination.products.push((weight, [a.limbs, b.limbs]));
            operands.extend([a.node, b.node]);
        }
        for &(weight, term) in &sum.terms {
            let weight = weigh(weight, term.scale, term.bound, term.deviation)?;
            combination.pairs.push((weight, term.limbs));
            operands.push(term.node);
        }
        usable((sum.constant * raised).abs().max(1.0))?;
        combination.constant = Weight::whole((sum.constant * raised).round());

        let noise = &self.context.noise;
        if kept < limbs {
            deviation += noise.rounding_deviation() / scale;
        }
        if !sum.products.is_empty() {
            deviation += noise.key_switch_deviation(limbs) / raised;
            let key = self.key(EvaluationKey::Relinearization, limbs)?;
            combination.key_limbs = key.switch.key_limbs;
            operands.push(key.node);
        }
        let node = self.op(Op::Combine(Arc::new(combination)), &operands)?;
        Ok(Scaled { node, limbs: kept, scale, bound, deviation })
    }

    /// Doubles an angle this many `times`: each takes y to 2y² − 1, and one level. The input must have
    /// the scale that [`Self::scale_before_doubling`] gives.
    pub(super) fn double_angles(&mut self, cosine: Scaled, times: usize) -> Result<Scaled> {
        (0..times).try_fold(cosine, |y, _| {
            let scale = y.scale * y.scale / 2.0 / self.divisor(y.limbs, y.limbs - 1);
            let sum = Sum::default().plus_product(2.0, y, y).plus_constant(-1.0);
            Ok(Scaled { bound: 1.0, ..self.combine(&sum, y.limbs, y.limbs - 1, scale)? })
        })
    }

    /// The scale from which doubling an angle this many `times` lands on `scale` at `limbs` limbs.
    pub(super) fn scale_before_doubling(&self, times: usize, limbs: usize, scale: f64) -> f64 {
        let before = |after: f64, kept| (2.0 * after * self.divisor(kept + 1, kept)).sqrt();
        (limbs..limbs + times).fold(scale, before)
    }

    /// A vector like `like`, with the ciphertext that `make` gives for each index. Its estimate has only
    /// what `make` adds.
    pub(super) fn map_scaled(
        &mut self,
        like: &Value,
        mut make: impl FnMut(&mut Self, usize) -> Result<Scaled>,
    ) -> Result<Value> {
        let results = (0..like.nodes.len()).map(|index| make(self, index));
        let results = results.collect::<Result<Vec<_>>>()?;
        let Scaled { limbs, scale, deviation, .. } = results[0];
        let entry = LedgerEntry { limbs, scale, ..like.entry.clone() };
        let nodes = results.iter().map(|result| result.node).collect();
        Ok(Value { entry, nodes }.with_estimate(Estimate::independent(deviation)))
    }
}
