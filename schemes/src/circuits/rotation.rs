//! Moving slots.

use crate::compile::{Lowering, Value};
use crate::ir::{Matrix, Weights};
use crate::rlwe::{EvaluationKey, Fill, LedgerEntry, Op, Scheme};
use crate::{Result, refusal};

impl Lowering<'_> {
    /// The deviation of the error that one key switch adds to each value.
    fn switch_deviation(&self, entry: &LedgerEntry) -> f64 {
        match self.is_approximate() {
            true => self.context.noise.key_switch_deviation(entry.limbs) / entry.scale,
            false => 0.0,
        }
    }

    /// The deviation of the error that any rotation so far has added to each value.
    pub(crate) fn rotation_deviation(&self, entry: &LedgerEntry) -> f64 {
        (self.router.most_hops as f64).sqrt() * self.switch_deviation(entry)
    }

    /// The entry after one key switch.
    pub(crate) fn switched(&self, entry: &LedgerEntry) -> Result<LedgerEntry> {
        Ok(LedgerEntry {
            noise: entry.noise + self.slot_rules()?.rotation_noise(self.context, entry),
            estimate: entry.estimate.with_noise(self.switch_deviation(entry)),
            ..entry.clone()
        })
    }

    /// The Galois element of a key that moves slots.
    pub(crate) fn galois(&self, key: EvaluationKey) -> Result<u64> {
        self.context.galois_element(key)?.ok_or_else(|| refusal!(Internal, "{key} moves no slots"))
    }

    /// Moves the slots as `key` does, with that key or with others that the session has.
    pub(crate) fn automorphism(&mut self, value: &Value, key: EvaluationKey) -> Result<Value> {
        self.slot_rules()?;
        let limbs = value.entry.limbs;
        self.router.route(key, limbs)?.into_iter().try_fold(value.clone(), |value, hop| {
            let galois = self.galois(hop)?;
            let key = self.key(hop, limbs)?;
            self.build(&value, self.switched(&value.entry)?, |lowering, index, _| {
                let op = Op::Automorphism { switch: key.switch, galois };
                lowering.op(op, &[value.nodes[index], key.node])
            })
        })
    }

    /// Values move into spare slots, so the result is as long as its ciphertexts.
    fn moved(&mut self, value: &Value, key: EvaluationKey) -> Result<Value> {
        if value.entry.fill == Fill::Repeated {
            return Ok(value.clone());
        }
        let mut moved = self.automorphism(value, key)?;
        moved.entry.length = value.chunks() * self.context.slot_count();
        Ok(moved)
    }

    /// Moves every row of every ciphertext `steps` slots left.
    pub(crate) fn rotate_rows(&mut self, value: &Value, steps: i64) -> Result<Value> {
        self.slot_rules()?;
        match steps.rem_euclid(self.context.row_length() as i64) as u32 {
            0 if value.entry.fill == Fill::Zeros => {
                let length = value.chunks() * self.context.slot_count();
                Ok(Value { entry: LedgerEntry { length, ..value.entry.clone() }, ..value.clone() })
            }
            steps => self.moved(value, EvaluationKey::Rotation(steps)),
        }
    }

    pub(crate) fn swap_rows(&mut self, value: &Value) -> Result<Value> {
        match self.context.scheme() {
            Scheme::Ckks => self.automorphism(value, EvaluationKey::RowSwap),
            _ => self.moved(value, EvaluationKey::RowSwap),
        }
    }

    /// Moves the values `steps` places left, cyclically over the vector's own length.
    pub(crate) fn rotate(&mut self, value: &Value, steps: i64) -> Result<Value> {
        self.slot_rules()?;
        let length = value.entry.length;
        match steps.rem_euclid(length as i64) as usize {
            0 => Ok(value.clone()),
            steps if length == self.context.row_length() => {
                let mut rotated = self.rotate_rows(value, steps as i64)?;
                rotated.entry.length = length;
                Ok(rotated)
            }
            steps => {
                let weights = Weights::Inline(Matrix::rotation(length, steps)?.into());
                self.linear_transform(&weights, value)
            }
        }
    }
}
