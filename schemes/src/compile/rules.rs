//! What each scheme decides for itself: noise, levels and scales. Lengths, ranges and depth are
//! the same for all, and are left to the caller.

use super::{Lowering, Value};
use crate::ir::{Gain, Number};
use crate::rlwe::{Bound, Context, Encryption, LedgerEntry, Op, Scheme};
use crate::{Result, ensure, refusal};

/// The budget that shrinking leaves to BFV, so that a fault shows in the noise at decryption. Its
/// ciphertexts are not transformed, so a fault may change one coefficient alone.
const CHECKING_BITS: f64 = 24.0;

pub(crate) trait Rules: Sync {
    /// The noise of a new encryption with this entry's level and range.
    fn fresh_noise(&self, context: &Context, entry: &LedgerEntry, encryption: Encryption) -> Bound;

    /// Bits left before decryption may fail.
    fn budget(&self, context: &Context, entry: &LedgerEntry) -> f64;

    /// The relinearized product, after whatever change of level suits it.
    fn multiply(&self, lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Value>;

    /// The other operations, for schemes that have slots.
    fn slots(&self) -> Option<&dyn SlotRules>;
}

/// Operands at one level, whose sum under `weights` adds their values.
pub(crate) struct Aligned {
    pub operands: [Value; 2],
    pub weights: [i128; 2],
    /// The sum's entry.
    pub entry: LedgerEntry,
}

impl Aligned {
    /// Bounds add: the operands may be correlated in ways that cannot be seen.
    pub fn new(operands: [Value; 2], weights: [i128; 2]) -> Self {
        let [a, b] = [0, 1].map(|side| operands[side].entry.noise * weights[side] as f64);
        let [first, second] = [&operands[0].entry, &operands[1].entry];
        let entry = LedgerEntry {
            noise: a + b,
            estimate: first.estimate.plus(second.estimate),
            unit: first.unit.max(second.unit),
            ..first.clone()
        };
        Self { entry, operands, weights }
    }
}

/// The provided methods are those of the exact schemes.
pub(crate) trait SlotRules {
    fn align(&self, lowering: &mut Lowering, a: &Value, b: &Value) -> Result<Aligned>;

    /// The entry after dividing by the last prime.
    fn dropped(&self, context: &Context, entry: &LedgerEntry) -> LedgerEntry;

    /// What a rotation adds.
    fn rotation_noise(&self, context: &Context, entry: &LedgerEntry) -> Bound;

    /// What adding a plaintext of magnitude `largest` adds.
    fn plaintext_noise(&self, context: &Context, entry: &LedgerEntry, largest: f64) -> Bound;

    /// The product with a scalar.
    fn scale(&self, lowering: &mut Lowering, value: &Value, scalar: Number) -> Result<Value> {
        let context = lowering.context;
        let scalar = scalar.integer()?;
        let limbs = value.entry.limbs;
        let weight =
            |modulus| context.plain_modulus(modulus).map(|t| t.centre(t.reduce_signed(scalar)));
        let mut noise = Bound::ZERO;
        for modulus in value.entry.modulus_indices() {
            noise = noise.max(value.entry.noise * weight(modulus)? as f64);
        }
        lowering.build(
            value,
            LedgerEntry { noise, ..value.entry.clone() },
            |lowering, index, modulus| {
                lowering.op(
                    Op::Scale { input_limbs: limbs, limbs, weight: weight(modulus)?.into() },
                    &[value.nodes[index]],
                )
            },
        )
    }

    /// The value as it should be for a product with plaintexts of this gain, and the scale to
    /// encode those at.
    fn prepare(&self, _: &mut Lowering, value: &Value, _: &Gain) -> Result<(Value, f64)> {
        Ok((value.clone(), 1.0))
    }

    /// The value as it should be for a sum with plaintexts of magnitude `largest`.
    fn prepare_addend(&self, _: &mut Lowering, value: &Value, _largest: f64) -> Result<Value> {
        Ok(value.clone())
    }

    /// The same values at exactly this scale.
    fn rescale_to(&self, lowering: &mut Lowering, _: &Value, _scale: f64) -> Result<Value> {
        Err(refusal!(Unsupported, "{} has no scale", lowering.context.scheme()))
    }

    /// The noise of the product of a ciphertext under `entry` with a plaintext. That has values of up
    /// to `largest`, which repeat every `period` slots, and is encoded at `scale`.
    fn product_noise(
        &self,
        context: &Context,
        entry: &LedgerEntry,
        _largest: f64,
        period: usize,
        _scale: f64,
    ) -> Bound {
        entry.noise * context.factor_norm(context.largest_plain_modulus(entry), period)
    }

    /// The same values at the lowest level that is safe.
    fn shrink(&self, lowering: &mut Lowering, value: &Value) -> Result<Value> {
        let context = lowering.context;
        let mut value = value.clone();
        let margin = if context.scheme() == Scheme::Bfv { CHECKING_BITS } else { 0.0 };
        while value.entry.limbs > 1
            && context.noise_budget(&self.dropped(context, &value.entry)) > margin
        {
            value = self.drop_prime(lowering, &value)?;
        }
        Ok(value)
    }

    /// The same values with one prime fewer, as a program asks for it.
    fn switch_modulus(&self, lowering: &mut Lowering, value: &Value) -> Result<Value> {
        self.drop_prime(lowering, value)
    }

    fn drop_prime(&self, lowering: &mut Lowering, value: &Value) -> Result<Value> {
        let limbs = value.entry.limbs;
        ensure!(limbs > 1, NoiseExhausted, "only one prime is left, so none can be dropped");
        let entry = self.dropped(lowering.context, &value.entry);
        lowering.adjust(value, Op::DropPrime { limbs }, entry)
    }

    fn drop_to(&self, lowering: &mut Lowering, value: &Value, limbs: usize) -> Result<Value> {
        (limbs..value.entry.limbs)
            .try_fold(value.clone(), |value, _| self.drop_prime(lowering, &value))
    }
}
