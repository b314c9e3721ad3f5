//! Hiding the partial sums beside a total, and how a ciphertext was computed.
//!
//! Each ciphertext is multiplied by (1 + n)^M·r^(n^s), where r is random and M has a random mask in
//! each slot that holds a partial sum.

use num_bigint::{BigInt, BigUint};
use rand::RngExt;

use super::lower::{Lowering, Value};
use super::{Bounds, Op};
use crate::Result;
use crate::additive::Scheme;
use crate::circuits::conceal::{ERROR_STEP_BITS, HIDING_BITS, cannot_conceal, coarse_range};
use crate::rlwe::ckks::PRIVACY_STEP_BITS;
use crate::rlwe::coarse_ceiling;

/// A number that is uniform below 2^`bits`.
fn random_number(bits: u32) -> BigUint {
    let mut words = vec![0u32; bits.div_ceil(32) as usize];
    rand::rng().fill(&mut words[..]);
    BigUint::new(words) >> (bits.next_multiple_of(32) - bits)
}

impl Lowering<'_> {
    pub fn has_partial_sums(&self, x: &Value) -> bool {
        !x.bounds.packed && self.context.parameters.slots > 1
    }

    /// The size of a mask that hides any partial sum, or else takes half of the room that is left.
    fn mask_bits(&self, bounds: &Bounds) -> u32 {
        let wanted = f64::from(self.context.parameters.slot_bits) + HIDING_BITS;
        wanted.min(self.context.free_room(bounds).max(1.0).log2() - 1.0) as u32
    }

    /// The same values, re-randomised and with their partial sums masked.
    pub fn mask(&mut self, x: &Value) -> Result<Value> {
        let level = &self.context.level;
        let count = self.ciphertexts(x);
        self.builder.charge(2 * count * level.ciphertext_bytes())?;
        // A number this far past n is all but uniform modulo n, and all but surely a unit.
        let unit = |_| random_number(level.n.bits() as u32 + 128) % &level.n;
        let units = self.builder.push(Op::Numbers((0..count).map(unit).collect()));
        let exponents = std::iter::repeat_n(BigInt::from(level.plain_modulus.clone()), count);
        let bits = level.plain_modulus.bits() as usize;
        let zeros = self.unsigned_powers(units, count, count, bits, exponents)?;
        let mut node = self.builder.push(Op::Product { sides: [x.node, zeros], repeat: 1, count });
        let mut bounds = x.bounds;
        if self.has_partial_sums(x) {
            let bits = self.mask_bits(&bounds);
            let masks = (0..count).map(|_| self.random_masks(bits)).collect();
            let masks = self.builder.push(Op::Constant(masks));
            node = self.builder.push(Op::Product { sides: [node, masks], repeat: 1, count });
            bounds.mask += f64::from(bits).exp2() - 1.0;
        }
        Ok(Value { node, length: x.length, bounds })
    }

    /// A plaintext with a mask of `bits` bits in each slot on either side of the value's.
    fn random_masks(&self, bits: u32) -> BigUint {
        let slots = self.context.parameters.slots as usize;
        let mask = |slot| if slot == slots - 1 { BigInt::ZERO } else { random_number(bits).into() };
        self.plaintext(&(0..2 * slots - 1).map(mask).collect::<Vec<_>>(), 0)
    }

    /// A guest's result, masked and under coarse bounds.
    pub fn conceal(&mut self, x: &Value) -> Result<Value> {
        let x = self.rescaled(x, x.bounds.scale_bits.next_multiple_of(PRIVACY_STEP_BITS))?;
        let Bounds { range, error, scale_bits, .. } = x.bounds;
        let value_bits = f64::from(self.context.parameters.slot_bits - 1) - f64::from(scale_bits);
        let most = (value_bits - 0.01).exp2();
        let bounds = Bounds {
            range: coarse_range(range, 1.0, most),
            error: coarse_ceiling(error, ERROR_STEP_BITS),
            ..x.bounds
        };
        self.check_decrypts(&bounds)?;
        let hidden_bits = f64::from(self.mask_bits(&bounds)) - HIDING_BITS;
        if self.has_partial_sums(&x) && hidden_bits < bounds.scaled_range().log2() {
            return Err(cannot_conceal(
                "the session's key has no room to mask partial sums",
                "a new key",
            ));
        }
        self.mask(&Value { bounds, ..x })
    }
}
