//! A bootstrap as primitives, and as one step for the ledger: its input's error passes through, and its
//! own is a share of the vector's range. So it restores levels, and never precision.

use std::sync::Arc;

use hearth_kernels::ring::{BabyStep, HoistedSums};
use num_complex::Complex64;

use super::chain::LEAST_LIMBS;
use super::factor::Factor;
use super::sine::{DOUBLE_ANGLES, QUARTER_TURN, REACH};
use super::{Bootstrapper, EVAL_MOD_BITS, POWER_BITS, SLOTS_TO_COEFFS_BITS};
use crate::circuits::combination::{Scaled, Sum};
use crate::circuits::function::unknown_domain;
use crate::circuits::series::Descent;
use crate::compile::{Leaf, Lowering, NodeId, Value};
use crate::rlwe::ckks::{Estimate, rescaled_limbs, unit_of_result};
use crate::rlwe::{Context, EvaluationKey, LedgerEntry, Op};
use crate::{Result, ensure, refusal};

/// A vector's range is taken to be at least this share of its unit.
const LEAST_RANGE: f64 = 1.0 / 1024.0;

/// A weight of at least this much wastes little of the range, so no prime is spent on a larger one.
const FINE_WEIGHT: f64 = 64.0;

/// The slope of EvalMod is at most this.
const SLOPE: f64 = 1.0001;

/// log2 of the scale at which the sine enters its cubic, and of that of its square.
const CURVED_BITS: f64 = 45.85;
const CUBIC_POWER_BITS: f64 = 42.0;

impl Context {
    /// The levels that a vector may still use before it must be bootstrapped. It is negative once that is
    /// too late.
    pub(crate) fn levels_left(&self, entry: &LedgerEntry) -> i32 {
        rescaled_limbs(self, entry) as i32 - LEAST_LIMBS as i32
    }

    /// Whether this many `products` of a vector might take a bootstrap.
    pub fn may_bootstrap(&self, entry: &LedgerEntry, products: usize) -> bool {
        self.bootstraps() && i64::from(self.levels_left(entry)) <= products as i64
    }
}

/// How a vector is brought to the level and the scale that a bootstrap starts from.
struct Entrance {
    /// The limbs that it is weighted on.
    limbs: usize,
    /// Its range, rounded up so that the weight is whole.
    range: f64,
}

/// One bootstrap while it is lowered.
struct Bootstrap<'a, 'b> {
    lowering: &'a mut Lowering<'b>,
    bootstrapper: &'b Bootstrapper,
    /// The index of the next factor's first diagonal.
    next_diagonal: usize,
}

impl Lowering<'_> {
    /// The vector as it is if it has this many `levels` left or cannot get them, and else bootstrapped.
    pub(crate) fn with_levels(&mut self, value: &Value, levels: usize) -> Result<Value> {
        let left = self.context.levels_left(&value.entry);
        match self.context.bootstraps() && (0..levels as i32).contains(&left) {
            true => self.bootstrap(value),
            false => Ok(value.clone()),
        }
    }

    pub(crate) fn bootstrap(&mut self, value: &Value) -> Result<Value> {
        let context = self.context;
        let bootstrapper = context.bootstrapper()?;
        let domain = value.entry.domain.ok_or_else(unknown_domain)?;
        let magnitude = domain.magnitude().max(LEAST_RANGE * value.entry.unit);
        let Entrance { limbs, range } = self.entrance(&value.entry, magnitude)?;
        let unit = unit_of_result(magnitude);
        let scale = context.fresh_scale() / unit;

        // Two real ciphertexts share a bootstrap, as its real and its imaginary part.
        let inputs: Vec<_> = (0..value.nodes.len()).map(|index| value.scaled(index)).collect();
        let mut nodes = Vec::with_capacity(inputs.len());
        for inputs in inputs.chunks(if domain.is_real() { 2 } else { 1 }) {
            let weights = [Complex64::ONE, Complex64::I].map(|part| part / range);
            let sum = (weights.into_iter().zip(inputs))
                .fold(Sum::default(), |sum, (w, &x)| sum.plus(w, x));
            let first =
                self.combine(&sum, limbs, LEAST_LIMBS, SLOTS_TO_COEFFS_BITS[0].exp2())?.node;
            let count = if domain.is_real() { inputs.len() } else { 2 };
            let mut bootstrap = Bootstrap { lowering: self, bootstrapper, next_diagonal: 0 };
            let mut parts = bootstrap.run(first, count, scale * range)?;
            if let (false, &[real, imaginary]) = (domain.is_real(), &parts[..]) {
                let sum = Sum::default().plus(1.0, real).plus(Complex64::I, imaginary);
                parts = vec![self.combine(&sum, real.limbs, real.limbs, real.scale)?];
            }
            self.note_bootstrap(first, parts[0].node);
            nodes.extend(parts.iter().map(|part| part.node));
        }

        if value.entry.estimate.error() > range {
            self.violate(refusal!(
                NoiseExhausted,
                "precision runs out: before a bootstrap, the error may reach {:.1e}, and the values only \
                 {range:.1e}",
                value.entry.estimate.error()
            ));
        }
        let parts = if domain.is_real() { 1f64 } else { 2f64 }.sqrt();
        let own = Estimate::independent(bootstrapper.deviation(context, scale * range))
            .with_bias(bootstrapper.sine.curve_error, value.entry.length)
            .times(parts * range);
        let entry = LedgerEntry { limbs: context.top_limbs(), scale, unit, ..value.entry.clone() };
        Ok(Value { entry, nodes: nodes.into() }
            .with_estimate(value.entry.estimate.times(SLOPE).plus(own)))
    }

    fn entrance(&self, entry: &LedgerEntry, magnitude: f64) -> Result<Entrance> {
        ensure!(
            self.context.levels_left(entry) >= 0,
            NoiseExhausted,
            "the modulus runs out: the vector has too few primes left to be bootstrapped"
        );
        let weight_at = |limbs: usize| {
            SLOTS_TO_COEFFS_BITS[0].exp2() * self.divisor(limbs, LEAST_LIMBS)
                / entry.scale
                / magnitude
        };
        let most = entry.limbs.min(LEAST_LIMBS + 2);
        let limbs =
            (LEAST_LIMBS..most).find(|&limbs| weight_at(limbs) >= FINE_WEIGHT).unwrap_or(most);
        let weight = weight_at(limbs);
        ensure!(
            weight >= 1.0,
            NoiseExhausted,
            "precision runs out: values that may reach {magnitude:.1e} are too large to be bootstrapped"
        );
        Ok(Entrance { limbs, range: magnitude * (weight / weight.floor()) })
    }
}

impl Bootstrap<'_, '_> {
    /// The real parts of a ciphertext that has entered, and then the imaginary ones if the `count` is two.
    /// Each is given over its range, at this `scale`.
    fn run(&mut self, input: NodeId, count: usize, scale: f64) -> Result<Vec<Scaled>> {
        let bootstrapper = self.bootstrapper;
        let mut node = input;
        for factor in bootstrapper.factors() {
            node = self.apply(factor, node)?;
        }
        let limbs = bootstrapper.eval_mod_limbs[0];
        let key = self.lowering.key(EvaluationKey::RowSwap, limbs)?;
        let galois = self.lowering.galois(EvaluationKey::RowSwap)?;
        let conjugate =
            self.lowering.op(Op::Automorphism { switch: key.switch, galois }, &[node, key.node])?;

        let half =
            |node| Scaled { node, limbs, scale: EVAL_MOD_BITS.exp2(), bound: 1.0, deviation: 0.0 };
        let part = |weight: &Complex64| {
            let sum = Sum::default().plus(*weight, half(node)).plus(weight.conj(), half(conjugate));
            let sum = sum.plus_constant(-QUARTER_TURN / REACH);
            let x = self.lowering.combine(&sum, limbs, limbs, EVAL_MOD_BITS.exp2())?;
            self.eval_mod(x, scale)
        };
        [Complex64::ONE, -Complex64::I][..count].iter().map(part).collect()
    }

    /// One factor, with double hoisting. The first of CoeffsToSlots also raises the modulus.
    fn apply(&mut self, factor: &Factor, input: NodeId) -> Result<NodeId> {
        let Factor { limbs, is_raised, .. } = *factor;
        let lowering = &mut *self.lowering;
        let pair_and_digits = if is_raised {
            let key = lowering.key(EvaluationKey::ToSparse, 1)?;
            let sparse = lowering.op(Op::ToSparse, &[input, key.node])?;
            let first = lowering.op(Op::ModRaise { limbs }, &[sparse])?;
            [first, first + 1]
        } else {
            [input, lowering.op(Op::ModUp { limbs }, &[input])?]
        };

        let mut steps = Vec::new();
        let mut operands = Vec::new();
        for step in 0..factor.baby_steps() {
            if step == 0 && !is_raised {
                steps.push(BabyStep::Stay);
                operands.push(input);
                continue;
            }
            let key = lowering.named_key(factor.key(step), limbs)?;
            steps.push(BabyStep::Rotate {
                galois: factor.galois(step),
                key_limbs: key.switch.key_limbs,
            });
            operands.extend(pair_and_digits.into_iter().chain([key.node]));
        }
        let mut sums = vec![0; factor.giant_steps().count()];
        for offset in factor.offsets() {
            let giant = offset.div_euclid(factor.baby_steps()) - factor.giant_steps().start;
            sums[giant as usize] |= 1 << offset.rem_euclid(factor.baby_steps());
            operands.push(lowering.leaf(Leaf::BootstrapDiagonal(self.next_diagonal))?);
            self.next_diagonal += 1;
        }
        let diagonal_shift = factor.diagonal_shift();
        let hoisted =
            HoistedSums { limbs, steps, sums, is_weighted: true, diagonal_shift, is_raised };
        let first_sum = lowering.op(Op::HoistedSums(Arc::new(hoisted)), &operands)?;
        let total = self.add_giant_steps(factor, first_sum)?;
        self.lowering.op(Op::ModDownAndRescale { limbs, is_raised }, &[total])
    }

    /// Adds up a factor's sums by Horner's rule from both ends, so that each direction needs one key.
    fn add_giant_steps(&mut self, factor: &Factor, first_sum: NodeId) -> Result<NodeId> {
        let giants = factor.giant_steps();
        let sum = |giant: i64| first_sum + (giant - giants.start) as usize;
        let mut total = sum(0);
        for (direction, count) in [(1, giants.end - 1), (-1, -giants.start)] {
            let strides = direction * factor.baby_steps();
            let mut far = sum(direction * count);
            for giant in (0..count).rev() {
                let near = if giant == 0 { total } else { sum(direction * giant) };
                let key = self.lowering.named_key(factor.key(strides), factor.limbs)?;
                let op = Op::GiantStep {
                    switch: key.switch,
                    galois: factor.galois(strides),
                    has_addend: true,
                };
                far = self.lowering.op(op, &[far, key.node, near])?;
            }
            if count > 0 {
                total = far;
            }
        }
        Ok(total)
    }

    /// Takes (t − 1/4) over the reach to the message in t, at this `scale`.
    fn eval_mod(&mut self, x: Scaled, scale: f64) -> Result<Scaled> {
        let Bootstrapper { sine, eval_mod_limbs: limbs, .. } = self.bootstrapper;
        let lowering = &mut *self.lowering;
        let curved_scale = if sine.straightening.is_some() { CURVED_BITS.exp2() } else { scale };
        let sine_scale = curved_scale * sine.amplitude;
        let last = limbs[limbs.len() - 1];
        let descent = Descent {
            limbs: &limbs[1..limbs.len() - DOUBLE_ANGLES],
            power_scale: POWER_BITS.exp2(),
            scale: lowering.scale_before_doubling(DOUBLE_ANGLES, last, sine_scale),
        };
        let square = lowering.double_angles(x, 1)?;
        let cosine = lowering.chebyshev(&sine.cosine, square, &descent)?;
        let y = lowering.double_angles(cosine, DOUBLE_ANGLES - 1)?;
        let sum = Sum::default()
            .plus_product(2.0, y, y)
            .plus_constant(-1.0 - sine.offset / sine.amplitude);
        let curved =
            Scaled { scale: curved_scale, ..lowering.combine(&sum, y.limbs, last, sine_scale)? };
        let Some(cubic) = &sine.straightening else { return Ok(curved) };
        let limbs = &[last, last - 1, last - 2];
        lowering.chebyshev(
            cubic,
            curved,
            &Descent { limbs, power_scale: CUBIC_POWER_BITS.exp2(), scale },
        )
    }
}
