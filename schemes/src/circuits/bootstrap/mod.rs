//! CKKS bootstrapping: a vector that has run out of levels gets them all back.
//!
//! | Stage | Does |
//! |---|---|
//! | SlotsToCoeffs | Moves the values into the coefficients, far below the first prime q. |
//! | ModRaise | Switches to a sparse secret, and reads the pair modulo every prime. Each coefficient gains a small multiple of q. |
//! | CoeffsToSlots | Moves the coefficients back into slots. Its first factor's keys also switch back from the sparse secret. |
//! | EvalMod | Takes off the multiples of q with a sine, in the real parts and in the imaginary ones. |
//!
//! SlotsToCoeffs comes first so that it has few limbs, and so that EvalMod's noise goes straight to the
//! slots. The sparse secret is that of Bossuat, Troncoso-Pastoriza and Hubaux, ePrint 2022/024.

pub(crate) mod chain;
mod circuit;
mod factor;
mod sine;

use std::f64::consts::TAU;
use std::ops::Range;

use self::chain::{EVAL_MOD_DROPS, LEAST_LIMBS, RAISED_FACTORS};
use self::factor::Factor;
use self::sine::{REACH, Sine};
use crate::rlwe::ckks::TAIL;
use crate::rlwe::{Bootstrapping, Context, EvaluationKey, KeyName};
use crate::{Result, refusal};

/// The number of non-zero coefficients in the sparse secret.
pub const SPARSE_WEIGHT: usize = 32;

/// log2 of the scale of the values over their range: as SlotsToCoeffs takes them, and after each of its
/// factors but the last. The first is large so that a whole weight can bring any vector to it.
const SLOTS_TO_COEFFS_BITS: [f64; 3] = [60.0, 52.0, 47.0];

/// log2 of the scale at which EvalMod starts. Its squarings then reach 2^50.5 with no weight.
const EVAL_MOD_BITS: f64 = 54.9375;

/// log2 of the most scale that EvalMod weights its later powers up to.
const POWER_BITS: f64 = 50.9;

/// How many roundings at a scale of 2^50 the noise of EvalMod's sine amounts to, with room to spare.
const SINE_NOISE_GAIN: f64 = 64.0;

/// The deviation that the rounding of the factors' diagonals adds, as a share of the message ratio.
const DIAGONAL_NOISE: f64 = 1.0 / (1u64 << 33) as f64;

/// SlotsToCoeffs has small keys, so it takes more baby steps than CoeffsToSlots does.
const LOW_BABY_STEPS: i64 = 16;
const HIGH_BABY_STEPS: i64 = 8;

/// What a bootstrap under one set of parameters is made of.
pub struct Bootstrapper {
    slots_to_coeffs: Vec<Factor>,
    coeffs_to_slots: Vec<Factor>,
    sine: Sine,
    ratio: f64,
    /// The limbs at the start of EvalMod, and after each of its levels.
    eval_mod_limbs: Vec<usize>,
    keys: Vec<KeyName>,
    /// The levels that a bootstrap leaves.
    pub(crate) levels: usize,
}

/// Cuts `bits` into this many runs, with the longer ones first.
fn split(bits: Range<u32>, count: u32) -> impl DoubleEndedIterator<Item = Range<u32>> {
    let end = move |run: u32| bits.start + (run * bits.len() as u32).div_ceil(count);
    (0..count).map(move |run| end(run)..end(run + 1))
}

fn slots_to_coeffs(context: &Context, ratio: f64) -> Vec<Factor> {
    let slots = context.slot_count();
    // The transform's factors are unitary, so the slots end √slots times as large as the coefficients.
    let last = context.last_prime(1) as f64 / ratio * (slots as f64).sqrt();
    let scales: Vec<_> = SLOTS_TO_COEFFS_BITS.map(f64::exp2).into_iter().chain([last]).collect();
    let factor = |(index, bits)| {
        let limbs = LEAST_LIMBS - index;
        let scale = scales[index + 1] * context.last_prime(limbs) as f64 / scales[index];
        let most_baby_steps = LOW_BABY_STEPS;
        Factor { bits, is_inverse: false, is_raised: false, most_baby_steps, limbs, scale, slots }
    };
    split(0..slots.ilog2(), LEAST_LIMBS as u32 - 1).enumerate().map(factor).collect()
}

/// The first factor has the most stages, since its keys have only one digit.
fn coeffs_to_slots(context: &Context) -> Vec<Factor> {
    let slots = context.slot_count();
    let lower_bits = slots.ilog2() - slots.ilog2().div_ceil(3);
    let lower = split(0..lower_bits, RAISED_FACTORS as u32 - 1).rev();
    let runs = std::iter::once(lower_bits..slots.ilog2()).chain(lower);
    // Adding the conjugate will double each part.
    let raised_scale = context.last_prime(1) as f64 * (slots as f64).sqrt();
    let gain =
        (EVAL_MOD_BITS.exp2() / (2.0 * REACH * raised_scale)).powf(1.0 / RAISED_FACTORS as f64);
    let factor = |(index, bits)| {
        let limbs = context.parameters().primes.len() - index;
        let is_raised = index == 0;
        let most_baby_steps = if is_raised { i64::MAX } else { HIGH_BABY_STEPS };
        let scale = gain * context.last_prime(limbs) as f64;
        Factor { bits, is_inverse: true, is_raised, most_baby_steps, limbs, scale, slots }
    };
    runs.enumerate().map(factor).collect()
}

impl Bootstrapper {
    pub(crate) fn new(context: &Context) -> Result<Self> {
        let preset = context.parameters().bootstrapping.ok_or_else(|| {
            refusal!(Unsupported, "this key cannot bootstrap; make one with a bootstrapping preset")
        })?;
        let ratio = chain::message_ratio(preset);
        let mut eval_mod_limbs = vec![context.parameters().primes.len() - RAISED_FACTORS];
        for dropped in EVAL_MOD_DROPS {
            eval_mod_limbs.push(eval_mod_limbs[eval_mod_limbs.len() - 1] - dropped);
        }
        let mut bootstrapper = Self {
            slots_to_coeffs: slots_to_coeffs(context, ratio),
            coeffs_to_slots: coeffs_to_slots(context),
            sine: Sine::new(ratio, preset == Bootstrapping::Precise),
            ratio,
            eval_mod_limbs,
            keys: Vec::new(),
            levels: chain::levels(preset),
        };
        let upper = [EvaluationKey::Relinearization, EvaluationKey::RowSwap];
        let mut keys: Vec<_> = bootstrapper.factors().flat_map(Factor::keys).collect();
        keys.extend(upper.map(|key| bootstrapper.eval_mod_key(key)));
        keys.push(EvaluationKey::ToSparse.into());
        keys.sort_unstable();
        bootstrapper.keys = keys;
        Ok(bootstrapper)
    }

    /// The evaluation keys that a bootstrap needs, in order. Each is trimmed to the level that uses it.
    pub fn keys(&self) -> &[KeyName] {
        &self.keys
    }

    /// The form of a key that serves EvalMod.
    pub(crate) fn eval_mod_key(&self, key: EvaluationKey) -> KeyName {
        KeyName { key, primes: Some(self.eval_mod_limbs[0] as u32) }
    }

    fn factors(&self) -> impl Iterator<Item = &Factor> {
        self.slots_to_coeffs.iter().chain(&self.coeffs_to_slots)
    }

    /// Each diagonal of each factor, with its offset.
    fn diagonals(&self) -> impl Iterator<Item = (&Factor, i64)> {
        self.factors().flat_map(|factor| factor.offsets().map(move |offset| (factor, offset)))
    }

    /// The length of each of the diagonals that a bootstrap reads. They depend on no key.
    pub fn diagonal_words(&self, context: &Context) -> Vec<usize> {
        self.diagonals().map(|(factor, _)| factor.diagonal_words(context)).collect()
    }

    /// The diagonal at `index`, as a device holds it.
    pub fn encode_diagonal(&self, context: &Context, index: usize) -> Result<Vec<u64>> {
        let diagonal = self.diagonals().nth(index);
        let (factor, offset) = diagonal.ok_or_else(|| refusal!(Internal, "no diagonal {index}"))?;
        factor.encode(context, offset)
    }

    /// The deviation of the noise that a bootstrap adds to one part of a value, over the vector's range.
    /// `scale` is that of the result, times its range.
    pub(crate) fn deviation(&self, context: &Context, scale: f64) -> f64 {
        let rounding = context.noise.rounding_deviation();
        let sine = SINE_NOISE_GAIN * rounding / 50f64.exp2() * self.ratio / TAU;
        let noise = sine.hypot(rounding / scale).hypot(DIAGONAL_NOISE * self.ratio);
        noise + self.sine.fit_error / TAIL
    }
}
