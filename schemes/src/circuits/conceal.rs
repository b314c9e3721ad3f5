//! Hiding a guest's plaintext operands from the key's holder, who should learn only a result's values.
//!
//! A fresh encryption of zero hides the ciphertext's bits. Under BGV and BFV its noise is 2^40 times
//! what the program's may be, which hides that too. The ledger entry is replaced by a coarse one.

use hearth_kernels::ring::Modulus;
use rand::RngExt;

use crate::compile::{Lowering, Plaintext, Value};
use crate::rlwe::ckks::{Domain, Estimate, PRIVACY_STEP_BITS};
use crate::rlwe::noise::random_norm;
use crate::rlwe::{
    Bound, Context, ERROR_BITS, Encryption, EvaluationKey, LedgerEntry, Op, Scheme, coarse_ceiling,
};
use crate::units::missing_bits;
use crate::{Refusal, Result, ensure, refusal};

/// What is hidden is within a statistical distance of two to the minus this power.
pub(crate) const HIDING_BITS: f64 = 40.0;

/// A concealed result's error is given in steps of two to this power.
pub(crate) const ERROR_STEP_BITS: u32 = 8;

/// What stands for a concealed result's warning, whose own figures would tell of the operands.
pub(crate) const CONCEALED_WARNING: &str = "a guest's program might decrypt wrongly";

/// The budget that flooding leaves, so that a few concealed results can still be added up.
const BUDGET_LEFT: f64 = 4.0;

/// The share of the plaintext space that a coarse range may take. Flooded noise shows little at
/// decryption, so a fault must show in the values that it sends to the rest.
const CHECKED_SHARE: f64 = 63.0 / 64.0;

/// Keeps a flooding coefficient within an `i128`.
const MAX_FLOOD_BITS: f64 = 125.0;

/// The refusal of a guest's result that cannot be concealed, for this `cause`, though it could be
/// under the `better_key`.
pub(crate) fn cannot_conceal(cause: &str, better_key: &str) -> Refusal {
    refusal!(
        Unsupported,
        "{cause}, so the result would show its plaintext operands to the key's owner. Accept that \
         with public_operands, or have the owner use {better_key}"
    )
}

/// What a concealed result's `range` is given as: a coarse step, which gives way at `most`.
pub(crate) fn coarse_range(range: f64, unit: f64, most: f64) -> f64 {
    coarse_ceiling(range.max(2.0 * unit), PRIVACY_STEP_BITS).min(most).max(range)
}

/// The noise that floods a ciphertext of one level.
struct Flood {
    /// Each coefficient is uniform in ±2^`bits`.
    bits: u32,
    /// The budget that a result must have left, for the flood to hide its noise.
    needed_budget: f64,
}

impl Flood {
    fn new(context: &Context, entry: &LedgerEntry) -> Self {
        let degree = context.degree() as f64;
        let room =
            context.modulus(entry.limbs).bits() - 1.0 - context.largest_plain_modulus(entry).log2();
        let canonical = random_norm(degree, 1.0 / 3.0).log2();
        let bits = (room - canonical - BUDGET_LEFT - 0.1).floor().clamp(0.0, MAX_FLOOD_BITS);
        Self { bits: bits as u32, needed_budget: room - bits + HIDING_BITS + degree.log2() / 2.0 }
    }
}

/// The entry of a fresh vector at the lowest level that can be flooded. Every concealed result is
/// brought to its level and its correction factor.
fn flooded_level(context: &Context, moduli: u8) -> Result<Option<LedgerEntry>> {
    let fresh = context.admit(context.fresh_entry(1, None, moduli), Encryption::PublicKey, true)?;
    let mut levels = (1..=fresh.limbs).map(|limbs| context.shrunk(&fresh, limbs));
    Ok(levels
        .find(|entry| context.noise_budget(entry) > Flood::new(context, entry).needed_budget + 2.0))
}

impl Lowering<'_> {
    /// The same values, in a ciphertext and under an entry that show little of how they were made.
    pub(crate) fn conceal(&mut self, value: &Value) -> Result<Value> {
        let mut concealed = match self.context.scheme() {
            Scheme::Yashe => return Err(cannot_conceal("yashe cannot be re-randomised", "bfv")),
            Scheme::Ckks => self.conceal_approximate(value)?,
            _ => self.conceal_exact(value)?,
        };
        concealed.entry.depth = 0;
        if concealed.entry.warning.is_some() {
            concealed.entry.warning = Some(CONCEALED_WARNING.into());
        }
        Ok(concealed)
    }

    fn conceal_exact(&mut self, value: &Value) -> Result<Value> {
        let context = self.context;
        let level = flooded_level(context, value.entry.moduli)?.ok_or_else(|| {
            cannot_conceal("the session's key has no room for flooding noise", "a larger key")
        })?;
        let value = self.with_correction(value, &level)?;
        let value = self.slot_rules()?.drop_to(self, &value, level.limbs)?;
        let flood = Flood::new(context, &level);
        let missing = flood.needed_budget - context.noise_budget(&value.entry);
        ensure!(
            missing < 0.0 && value.entry.limbs == level.limbs,
            NoiseExhausted,
            "the noise budget is {} short of hiding the result's plaintext operands from \
             the key's owner, which public_operands would skip",
            missing_bits(missing)
        );
        let mut flooded = self.add_zero(&value, flood.bits)?;
        let entry = &mut flooded.entry;
        let whole = context.noise_budget(&LedgerEntry { noise: 1.0.into(), ..entry.clone() });
        entry.noise = Bound::from_bits(whole - BUDGET_LEFT);
        let most = (CHECKED_SHARE * context.capacity(entry) as f64).floor();
        entry.range = entry.range.map(|range| coarse_range(range, 1.0, most));
        Ok(flooded)
    }

    /// Scales a BGV vector so that dropping it to `level` gives that level's correction factor.
    fn with_correction(&mut self, value: &Value, level: &LedgerEntry) -> Result<Value> {
        let dropped = self.context.shrunk(&value.entry, level.limbs);
        if dropped.correction == level.correction {
            return Ok(value.clone());
        }
        let plain = self.context.plain_modulus(0)?;
        let ratio = plain.multiply(level.correction, plain.invert(dropped.correction));
        let weight = plain.centre(ratio);
        let entry = LedgerEntry {
            noise: value.entry.noise * weight as f64,
            correction: plain.multiply(value.entry.correction, ratio),
            ..value.entry.clone()
        };
        let limbs = entry.limbs;
        self.adjust(value, Op::Scale { input_limbs: limbs, limbs, weight: weight.into() }, entry)
    }

    fn conceal_approximate(&mut self, value: &Value) -> Result<Value> {
        let context = self.context;
        let mut result = self.add_zero(value, 0)?;
        let entry = &mut result.entry;
        let noise = entry.noise + context.noise.undivided();
        let step = f64::from(PRIVACY_STEP_BITS);
        // The coarse figures give way where they would not fit the modulus.
        let room = context.modulus(entry.limbs).bits() - 2.01;
        entry.noise = noise.max(Bound::from_bits(((noise.bits() / step).ceil() * step).min(room)));
        let most = (room - entry.scale.log2()).exp2();
        entry.range = entry.range.map(|range| coarse_range(range, entry.unit, most));
        let coarse =
            |domain: Domain| domain.up_to(coarse_range(domain.magnitude(), entry.unit, most));
        entry.domain = entry.domain.map(coarse);
        let estimate = entry.estimate.with_noise(context.noise.undivided_deviation() / entry.scale);
        let error = coarse_ceiling(estimate.error(), ERROR_STEP_BITS);
        let slots = context.chunk_count(entry) * context.slot_count();
        entry.estimate = Estimate::within(error, slots);
        Ok(self.checked(result))
    }

    /// Adds a fresh public-key encryption of zero to each ciphertext, with further noise that is
    /// uniform in ±2^`flood_bits`. The entry is left as it was.
    fn add_zero(&mut self, value: &Value, flood_bits: u32) -> Result<Value> {
        let context = self.context;
        let limbs = value.entry.limbs;
        let input_limbs = context.extended_limbs(context.top_limbs());
        let key = self.key(EvaluationKey::Public, limbs)?.node;
        let key = self.op(Op::Scale { input_limbs, limbs, weight: 1 }, &[key])?;
        let add = Op::Add { limbs, b_polys: 2, weights: [1, 1] };
        self.build(value, value.entry.clone(), |lowering, index, _| {
            let zero = lowering.times_factor(key, Plaintext::Blinding, Modulus::LARGEST, limbs)?;
            let errors = lowering.addend(Plaintext::Errors { limbs, flood_bits }, 2, limbs)?;
            let zero = lowering.op(add.clone(), &[zero, errors])?;
            lowering.op(add.clone(), &[value.nodes[index], zero])
        })
    }
}

/// A random polynomial of −1, 0 and 1, modulo [`Modulus::LARGEST`].
pub(crate) fn ternary(degree: usize) -> Vec<u64> {
    let mut rng = rand::rng();
    (0..degree).map(|_| [Modulus::LARGEST - 1, 0, 1][rng.random_range(0..3)]).collect()
}

/// The residues of an encryption's two errors. The first is flooded.
pub(crate) fn errors(context: &Context, limbs: usize, flood_bits: u32) -> Result<Vec<u64>> {
    let mut rng = rand::rng();
    let mut residues = Vec::with_capacity(2 * limbs * context.degree());
    for flood in [(1i128 << flood_bits) - 1, 0] {
        let mut coefficient = |_| {
            let [plus, minus] =
                rng.random::<[u32; 2]>().map(|word| (word >> (32 - ERROR_BITS)).count_ones());
            i128::from(plus) - i128::from(minus) + rng.random_range(-flood..=flood)
        };
        let poly: Vec<_> = (0..context.degree()).map(&mut coefficient).collect();
        for prime in context.ring()?.moduli(0..limbs) {
            let multiple = prime.factor(prime.reduce_signed(context.noise_multiple().into()));
            residues.extend(
                poly.iter().map(|&error| prime.scale(prime.reduce_signed(error), multiple)),
            );
        }
    }
    Ok(residues)
}
